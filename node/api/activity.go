package api

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
	"math"
	"net/http"
	"slices"
	"time"

	"weir/internal/registry"
	"weir/node/api/client"
)

func (s *Server) activity(r *http.Request) (client.Activity, error) {
	q, err := activityQueryOf(r)
	site := cmp.Or(scopeOf(r).site, client.Every)
	if err = cmp.Or(err, s.checkSite(site)); err != nil {
		return client.Activity{}, err
	}
	listed := s.opts.Registry.Browse(site, q.Tenant, q.wants)
	found, err := s.gather(r.Context(), q, listed)
	page := client.Activity{Devices: []client.DeviceActivity{}, Matched: len(listed)}
	if err == nil && len(found) >= q.Limit {
		var last []byte
		found = found[:q.Limit-1]
		last, err = json.Marshal(found[len(found)-1].rank())
		page.Next = base64.RawURLEncoding.EncodeToString(last)
	}
	for _, d := range found {
		page.Devices = append(page.Devices, d.DeviceActivity)
	}
	return page, err
}

// gather merges each site's own page. This node's records stand in for a site that does not answer.
func (s *Server) gather(ctx context.Context, q activityQuery, listed []registry.Listed) (found []rankedDevice, err error) {
	sites := map[string]bool{}
	if q.byRecord() {
		if found, err = s.rankDevices(ctx, q, listed); err != nil {
			return nil, err
		}
		for _, d := range found {
			sites[d.Site] = true
		}
	} else {
		for _, d := range listed {
			sites[d.Site] = true
		}
	}
	told, answered := askActivity(ctx, q, slices.Collect(maps.Keys(sites)), s.ask)
	if !q.byRecord() {
		delete(answered, s.ownSite()) // that was only the twin
		if found, err = s.rankDevices(ctx, q, slices.DeleteFunc(listed, func(d registry.Listed) bool { return answered[d.Site] })); err != nil {
			return nil, err
		}
	}
	return q.merge(found, told), nil
}

// merge keeps one account of each device. A site may lack a record that this node has, so an order of records is this node's alone.
func (q *activityQuery) merge(own, told []rankedDevice) []rankedDevice {
	merged := map[registry.DeviceName]rankedDevice{}
	for _, d := range own {
		merged[d.name()] = d
	}
	for _, d := range told {
		other, known := merged[d.name()]
		if q.byRecord() {
			d.Value, d.Expires = other.Value, other.Expires
		}
		if known {
			merged[d.name()] = oneAccount(other, d)
		} else if !q.byRecord() {
			merged[d.name()] = d
		}
	}
	return slices.SortedFunc(maps.Values(merged), func(a, b rankedDevice) int { return a.rank().compare(b.rank()) })
}

// oneAccount keeps the latest refusal, which need not be from the twin that the device uses.
func oneAccount(kept, other rankedDevice) rankedDevice {
	if livelier(&other, &kept) {
		kept, other = other, kept
	}
	if r := other.LastRefusal; r != nil && (kept.LastRefusal == nil || r.AgeSeconds < kept.LastRefusal.AgeSeconds) {
		kept.LastRefusal, kept.Refusals = r, max(kept.Refusals, other.Refusals)
	}
	return kept
}

// livelier chooses between two accounts of a device, such as those of twins.
func livelier(a, b *rankedDevice) bool {
	never := new(math.Inf(1))
	return b.State == client.DeviceUnknown ||
		cmp.Or(cmp.Compare(a.Connections, b.Connections), cmp.Compare(*cmp.Or(b.SeenSeconds, never), *cmp.Or(a.SeenSeconds, never)), cmp.Compare(a.Refusals, b.Refusals)) > 0
}

func expiryOf(d registry.Device) (last time.Time) {
	certificates := slices.DeleteFunc(slices.Clone(d.Credentials), func(c registry.Credential) bool { return client.CredentialKind(c.Kind) != client.CredentialCertificate })
	if len(certificates) == 0 {
		certificates = d.Credentials
	}
	for _, c := range certificates {
		if c.Expires.IsZero() {
			return time.Time{}
		} else if c.Expires.After(last) {
			last = c.Expires
		}
	}
	return last
}

func (s *Server) activityOf(d registry.Device, now time.Time) client.DeviceActivity {
	shown := client.DeviceActivity{Name: d.Name, Tenant: d.Tenant, Site: d.Site, State: client.DeviceUnknown, Expires: expiryOf(d)}
	if d.Site != s.ownSite() {
		return shown
	}
	a := s.opts.Streams.Activity(d.Tenant, d.Name, now)
	shown.Connections, shown.Events, shown.Rate, shown.Throttled, shown.Refusals = a.Connections, a.Events, math.Round(a.Rate*100)/100, a.Throttled, a.Refusals
	if shown.State = client.DeviceOffline; a.Connections > 0 {
		shown.State = client.DeviceOnline
	}
	if !a.Seen.IsZero() {
		shown.SeenSeconds = new(seconds(max(now.Sub(a.Seen), 0)))
	}
	if r := a.Refusal; r != nil {
		shown.LastRefusal = &client.Refusal{Attempt: string(r.Attempt), Reason: r.Reason, AgeSeconds: seconds(max(now.Sub(r.At), 0))}
	}
	return shown
}
