package tui

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"weir/internal/units"
	"weir/node/api/client"
)

type deviceScreen struct {
	pager
	m        *model
	activity client.DeviceActivity
	record   client.Device
	rates    series
}

func (s *deviceScreen) title() string { return qualified(s.activity.Tenant, s.activity.Name) }

func (s *deviceScreen) bindings() []binding {
	return []binding{
		action("d", "disconnect", func() { s.m.disconnect(s.activity) }),
		action("R", "revoke", func() { s.m.revoke(s.activity) }),
	}
}

func (s *deviceScreen) load() request {
	c, name := s.m.in(s.activity.Tenant, s.activity.Site), s.activity.Name
	return func(ctx context.Context) (outcome, error) {
		record, err := c.Device(ctx, name)
		if err != nil {
			return nil, err
		}
		page, err := c.Activity(ctx, client.ActivityQuery{Name: name, Limit: 1})
		return func() {
			if s.record = record; len(page.Devices) > 0 {
				s.activity = page.Devices[0]
				s.rates.add(s.activity.Rate)
			}
		}, err
	}
}

func (s *deviceScreen) draw(width, height int) []line {
	f := facts{width: width}
	s.describeActivity(&f)
	s.describeRecord(&f)
	if left := min(height-len(f.lines)-1, maxChartHeight); left >= 3 && s.activity.State != client.DeviceUnknown {
		return slices.Concat(f.lines, []line{nil}, s.rates.chart("Events/s", rate, width, left))
	}
	return s.show(f.lines, height)
}

func (s *deviceScreen) describeActivity(f *facts) {
	d := &s.activity
	f.add("site", plain, d.Site)
	switch {
	case d.State == client.DeviceUnknown:
		f.add("state", uneasy, "unknown, since its site does not answer")
		return
	case d.State == client.DeviceOnline:
		f.add("state", good, "online, with "+units.Quantity(d.Connections, "connection"))
	case d.SeenSeconds != nil:
		f.add("state", plain, "offline, last seen "+age(*d.SeenSeconds)+" ago")
	default:
		f.add("state", plain, "offline, and not seen since its node started")
	}
	if f.add("published", plain, units.Quantity(d.Events, "event")+" since its node started"); d.Throttled {
		f.add("throttled", uneasy, "a quota of its own or of its tenant holds it back")
	}
	if r := d.LastRefusal; r != nil {
		f.add("refused", uneasy, fmt.Sprintf("to %s, %s ago; %s in all", strings.Replace(r.Attempt, "login", "log in", 1), age(r.AgeSeconds), units.Quantity(d.Refusals, "refusal")))
		f.add("because", uneasy, r.Reason)
	}
}

func (s *deviceScreen) describeRecord(f *facts) {
	d := &s.record
	if d.Revocation != nil {
		f.add("revocation", bad, "pending at "+strings.Join(d.Revocation.PendingAt, ", "))
	}
	for _, c := range d.Credentials {
		about, t := strings.TrimSpace(string(c.Kind)+" "+c.ID+" "+c.Detail), plain
		if !c.Expires.IsZero() {
			left := expiry(c.Expires, s.m.now)
			about, t = fmt.Sprintf("%s, until %s (%s)", about, c.Expires.Local().Format("2006-01-02 15:04"), left), left[0].tone
		}
		f.add("credential", t, about)
	}
	if f.add("roles", plain, strings.Join(d.Roles, "  ")); d.InForce == nil {
		return
	}
	r := d.InForce
	f.add("problem", bad, r.Problem)
	for _, list := range []struct {
		name  string
		items []string
	}{{"may publish", r.Publish}, {"  except", r.DenyPublish}, {"may subscribe", r.Subscribe}, {"  except", r.DenySubscribe}, {"may read", r.Streams}, {"may consume", r.Groups}} {
		f.add(list.name, plain, strings.Join(list.items, "  "))
	}
	f.add("quota", plain, describeQuota(r.Quota))
}

func describeQuota(q client.Quota) string {
	var parts []string
	add := func(limit int64, format func(int64) string, unit string) {
		if limit > 0 {
			parts = append(parts, format(limit)+unit)
		}
	}
	add(q.MaxRate, units.Count, " events/s")
	add(q.MaxBandwidth, units.Size, "/s")
	add(q.MaxConnections, units.Count, " connections")
	add(q.MaxDiskBytes, units.Size, " of backlog")
	return strings.Join(parts, ", ")
}
