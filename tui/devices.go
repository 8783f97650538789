package tui

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"weir/internal/units"
	"weir/node/api/client"
)

const (
	maxPageItems = 500
	expiringSoon = 14 * 24 * time.Hour
	// recentSeconds is how long a refusal is shown as trouble.
	recentSeconds = 600
	// surveyRest spares thin links, since an order by activity takes a page from every site.
	surveyRest = 15 * time.Second
)

// deviceOrders has the API's name for each column that it sorts by.
var deviceOrders = map[string]string{"": "name", "EV/S": "rate", "LAST REFUSAL": "refused", "SEEN": "seen", "EXPIRES": "expires"}

// devicesScreen holds one page, however large the fleet is: the node filters, sorts and pages.
type devicesScreen struct {
	table[client.DeviceActivity]
	m    *model
	site string
	// pages has the cursor of each page after the first, up to this one. They are for the filter in searched.
	pages    []string
	searched string
	page     client.Activity
	// landing is the row to go to when a page has come.
	landing int
	rates   trends
}

func deviceKey(d client.DeviceActivity) string { return d.Site + "/" + d.Tenant + "/" + d.Name }

func newDevices(m *model, site string) *devicesScreen {
	s := &devicesScreen{m: m, site: site}
	s.key, s.empty = deviceKey, "Loading."
	s.columns = []column[client.DeviceActivity]{
		{name: "DEVICE", cell: func(d client.DeviceActivity) line { return plain.say(qualified(d.Tenant, d.Name)) }},
		{name: "SITE", cell: func(d client.DeviceActivity) line { return plain.say(d.Site) }, widest: 20},
		{name: "STATE", cell: deviceState},
		{name: "SEEN", cell: seenCell, figure: true},
		{name: "EV/S", cell: deviceRate, figure: true},
		{name: "RATE" + strings.Repeat(" ", 26), spare: 3, cell: func(d client.DeviceActivity) line { return s.rates[deviceKey(d)].spark(30) }},
		{name: "EVENTS", cell: func(d client.DeviceActivity) line { return ifKnown(d, count(plain, d.Events)) }, figure: true, spare: 4},
		{name: "EXPIRES", cell: func(d client.DeviceActivity) line { return expiry(d.Expires, m.now) }, figure: true},
		{name: "LAST REFUSAL", wants: 40, rest: func(d client.DeviceActivity, _ int) line { return refusalCell(d) }},
	}
	return s
}

func deviceState(d client.DeviceActivity) line {
	switch {
	case d.State == client.DeviceUnknown:
		return uneasy.say("unknown")
	case d.Throttled:
		return uneasy.say("throttled")
	case d.State == client.DeviceOnline:
		return good.say("online")
	}
	return faint.say(string(d.State))
}

func ifKnown(d client.DeviceActivity, figure line) line {
	if d.State == client.DeviceUnknown {
		return unknown
	}
	return figure
}

func deviceRate(d client.DeviceActivity) line {
	if d.Rate == 0 {
		return ifKnown(d, faint.say("0"))
	}
	return plain.say(rate(d.Rate))
}

func seenCell(d client.DeviceActivity) line {
	if d.State == client.DeviceOnline {
		return plain.say("now")
	} else if d.SeenSeconds == nil {
		return ifKnown(d, none)
	}
	return plain.say(age(*d.SeenSeconds) + " ago")
}

func expiry(at, now time.Time) line {
	switch left := at.Sub(now); {
	case at.IsZero():
		return none
	case left <= 0:
		return bad.say("expired")
	case left < expiringSoon:
		return uneasy.say(age(left.Seconds()))
	default:
		return plain.say(fmt.Sprintf("%dd", left/(24*time.Hour)))
	}
}

func refusalCell(d client.DeviceActivity) line {
	r := d.LastRefusal
	if r == nil {
		return nil
	}
	t := uneasy
	if r.AgeSeconds > recentSeconds {
		t = faint
	}
	return join(t.say(r.Attempt+" "+age(r.AgeSeconds)+" ago"), plain.say(": "+r.Reason))
}

func (*devicesScreen) title() string { return "Devices" }

func (s *devicesScreen) pageSize() int { return min(max(s.m.bodyHeight()-2, 1), maxPageItems) }

func (s *devicesScreen) load() request {
	if s.searched != s.filter {
		s.searched, s.pages = s.filter, nil
	}
	q := client.ActivityQuery{Search: s.filter, Sort: deviceOrders[s.sorted], Limit: s.pageSize()}
	if len(s.pages) > 0 {
		q.Cursor = s.pages[len(s.pages)-1]
	}
	c := s.m.in(client.Every, cmp.Or(s.site, client.Every))
	return func(ctx context.Context) (outcome, error) {
		page, err := c.Activity(ctx, q)
		return func() {
			s.page, s.empty = page, "No devices. `weir device add NAME` adds one."
			s.rates = trendsOf(s.rates, page.Devices, func(d client.DeviceActivity) (string, float64) { return deviceKey(d), d.Rate })
			if s.set(page.Devices); s.landing != 0 {
				s.moveTo(s.landing - 1)
				s.landing = 0
			}
		}, err
	}
}

func (s *devicesScreen) leastRest() time.Duration {
	if order := deviceOrders[s.sorted]; order == "name" || order == "expires" || s.site != "" || len(s.m.nodes[0].mesh) < 2 {
		return 0
	}
	return surveyRest
}

// move turns the page at either end of it.
func (s *devicesScreen) move(key string) {
	to := s.cursor + distance(key, len(s.rows), 0)
	switch {
	case s.landing != 0 && s.m.loading.err == nil:
	case (key == "home" || key == "g") && len(s.pages) > 0:
		s.turn(nil, 0)
	case to >= len(s.rows) && s.page.Next != "":
		s.turn(append(s.pages, s.page.Next), to-len(s.rows))
	case (to < 0 || len(s.rows) == 0) && len(s.pages) > 0:
		s.turn(s.pages[:len(s.pages)-1], max(to+s.pageSize(), 0))
	default:
		s.table.move(key)
	}
}

func (s *devicesScreen) turn(pages []string, row int) {
	s.pages, s.landing, s.page.Next = pages, row+1, ""
	s.m.reload()
}

func (s *devicesScreen) bindings() []binding {
	return []binding{
		view("enter", "open", s.with(func(d client.DeviceActivity) { s.m.open(&deviceScreen{m: s.m, activity: d}) })),
		view("s", "sort", func() {
			s.sorted = after([]string{"", "EV/S", "LAST REFUSAL", "SEEN", "EXPIRES"}, s.sorted)
			s.turn(nil, 0)
		}),
		action("d", "disconnect", s.with(s.m.disconnect)),
		action("R", "revoke", s.with(s.m.revoke)),
	}
}

func (s *devicesScreen) draw(width, height int) []line {
	lines := fill(s.table.draw(width, height-1), height-1)
	if len(s.rows) == 0 {
		return lines
	}
	summary := units.Quantity(s.page.Matched, "device")
	if pages := (s.page.Matched + s.pageSize() - 1) / s.pageSize(); pages > 1 {
		summary = fmt.Sprintf("page %d of %s, %s", len(s.pages)+1, units.Count(pages), summary)
	}
	note := line(nil)
	if d := s.rows[s.cursor]; d.State == client.DeviceUnknown {
		note = uneasy.say(d.Site + " does not answer")
	} else if d.LastRefusal != nil {
		note = uneasy.say(d.LastRefusal.Reason)
	}
	return append(lines, join(spaces(markerWidth), note.left(width-markerWidth-len(summary)-gutter), spaces(gutter), faint.say(summary)))
}

func (m *model) disconnect(d client.DeviceActivity) {
	name := qualified(d.Tenant, d.Name)
	m.confirm("Disconnect "+name+" at "+d.Site+"?", "Its MQTT connections end and its will is sent. It may connect again.", func(ctx context.Context) (string, error) {
		ended, err := m.in(d.Tenant, d.Site).DisconnectDevice(ctx, d.Name)
		return "ended " + units.Quantity(ended.Connections, "connection") + " of " + name, err
	})
}

func (m *model) revoke(d client.DeviceActivity) {
	name := qualified(d.Tenant, d.Name)
	m.confirm("Revoke "+name+" at "+d.Site+"?", "Its credentials, connections and sessions end for good. This cannot be undone.", func(ctx context.Context) (string, error) {
		revocations, err := m.in(d.Tenant, d.Site).RevokeDevice(ctx, d.Name)
		for _, r := range revocations {
			if r.State == client.RevocationPending {
				return "revoked " + name + ", but it has access until " + r.Site + " is linked", err
			}
		}
		return "revoked " + name, err
	})
}
