package mesh

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"weir/internal/registry"
	"weir/store"
)

// failoverGrace is how long a hub may be away before the next takes its place.
// The next may be sent all that this node holds, which a redial is not worth.
const failoverGrace = 2 * time.Second

// replan brings the plan, the neighbours and the diallers up to date.
func (m *Mesh) replan() error {
	m.joining.Lock()
	defer m.joining.Unlock()
	return m.replanLocked()
}

func (m *Mesh) replanLocked() error {
	if m.stopping() {
		return nil
	}
	old, t := m.plan.Load(), m.registry.Topology()
	members := m.members(t)
	now := m.observe(members)
	var err error
	if old == nil || old.Topology != t || !old.equal(now) || !old.has(members) {
		p := newPlan(t, members, now)
		// What the new plan claims must be in force before the books say what was freed until now.
		m.plan.Store(p)
		err = m.ledger.adjust(m.store, old, p)
		if m.seat(p); old != nil {
			close(old.replaced)
		}
	}
	m.steerDiallers()
	m.steerGate()
	return err
}

func (p *plan) has(members []registry.Neighbour) bool {
	return len(members) == len(p.members) && !slices.ContainsFunc(members, func(n registry.Neighbour) bool { return p.members[n.ID].Relation != n.Relation })
}

// members returns the nodes that this one has joined or is joining, in that order, and then its other neighbours.
func (m *Mesh) members(t *registry.Topology) (members []registry.Neighbour) {
	linked := map[store.NodeID]registry.Neighbour{}
	for _, n := range t.Neighbours() {
		linked[n.ID] = n
	}
	for _, c := range m.contactsInOrder() {
		if n, ok := linked[c.id()]; ok {
			members = append(members, n)
			delete(linked, n.ID)
		} else if c.stage == pending {
			members = append(members, c.neighbour())
		}
	}
	return append(members, slices.SortedFunc(maps.Values(linked), func(a, b registry.Neighbour) int { return cmp.Compare(a.Name, b.Name) })...)
}

func (m *Mesh) observe(members []registry.Neighbour) (now situation) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, member := range members {
		n := m.neighbours[member.ID]
		up := n != nil && len(n.links) > 0
		switch {
		case member.Relation == registry.Hub && n != nil && !up && time.Since(n.since) >= failoverGrace:
			now.absentHubs = append(now.absentHubs, member.ID)
		case member.Relation == registry.Twin && up:
			// The link of a run that was killed can outlast that of the next.
			if now.twinUp = true; n.newest().terms.Epoch == n.told.epoch && m.reports.hasHub(member.ID) {
				now.twinCarries = store.Origin{Node: member.ID, Epoch: n.told.epoch}
			}
		}
	}
	return now
}

// seat gives each member of a plan its neighbour, and ends the links of those that are members no more.
func (m *Mesh) seat(p *plan) {
	var ended []*link
	m.mu.Lock()
	for id, n := range m.neighbours {
		if member, ok := p.members[id]; !ok || member.Relation != n.Relation {
			ended = append(ended, n.links...)
			delete(m.neighbours, id)
		}
	}
	for id, member := range p.members {
		if m.neighbours[id] == nil {
			m.neighbours[id] = &neighbour{Neighbour: member, since: time.Now()}
		}
	}
	m.mu.Unlock()
	for _, l := range ended {
		l.conn.Close(refusal(errors.New("this link was removed or replaced at " + p.self.Name)))
	}
}
