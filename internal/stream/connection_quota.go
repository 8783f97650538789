package stream

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"weir/internal/auth"
)

// ErrConnections reports that a tenant or a device has all the connections that its quota allows.
var ErrConnections = errors.New("too many connections")

// over reports whether the quota is passed with so many more connections.
func (d *deviceMeter) over(more int) error {
	return overLimit("device", d.who.Name, len(d.publishers)+more, d.who.Quota().Connections)
}

func (m *tenantMeter) over(more int) error {
	return overLimit("tenant", m.name, m.connections+more, m.quota().Connections)
}

func overLimit(what, name string, connections int, limit int64) error {
	if limit == 0 || int64(connections) <= limit {
		return nil
	}
	return fmt.Errorf("%w: %s %q has a quota of %d", ErrConnections, what, name, limit)
}

// discount reports whether the publisher was still counted.
func (m *tenantMeter) discount(p *Publisher) bool {
	_, counted := p.device.publishers[p]
	if counted {
		delete(p.device.publishers, p)
		m.connections--
		p.activity.connect(-1)
	}
	return counted
}

// shed ends the newest of some publishers until they are within a quota.
func (m *tenantMeter) shed(publishers []*Publisher, over func(more int) error) {
	slices.SortFunc(publishers, func(a, b *Publisher) int { return cmp.Compare(b.arrival, a.arrival) })
	for _, p := range publishers {
		reason := over(0)
		if reason == nil {
			return
		}
		m.discount(p)
		p.end(reason)
	}
}

// LimitDevice applies a device's quota of connections to those that it has. Call it when the quota may have changed.
func (s *Service) LimitDevice(who *auth.Identity) {
	m := s.meterOf(who.Tenant)
	m.mu.Lock()
	defer m.mu.Unlock()
	if d := m.devices[who.Name]; d != nil && d.over(0) != nil {
		m.shed(slices.Collect(maps.Keys(d.publishers)), d.over)
	}
}

func (s *Service) limitTenants() {
	for _, stored := range s.meters.Range {
		m := stored.(*tenantMeter)
		m.mu.Lock()
		if m.over(0) != nil {
			var all []*Publisher
			for _, d := range m.devices {
				all = slices.AppendSeq(all, maps.Keys(d.publishers))
			}
			m.shed(all, m.over)
		}
		m.mu.Unlock()
	}
}
