package mesh

import (
	"slices"
	"sync"

	"weir/internal/registry"
	"weir/store"
)

// class is a stream's priority, and the index of the sender that carries it.
type class uint8

const (
	high class = iota
	normal
	low
	classes
)

// plan says where each lane must go. It is a pure function of its inputs, and is replaced when they change.
type plan struct {
	*registry.Topology
	situation
	self registry.Node
	// members has every neighbour, even one that has yet to accept this node.
	members            map[store.NodeID]registry.Neighbour
	hubs, peers, sites []store.NodeID // hubs in order of preference
	twin               store.NodeID
	// replaced is closed when there is a newer plan.
	replaced chan struct{}

	mu     sync.Mutex
	routes map[store.Lane]*route
}

// situation is the little that routing needs to know about the state of links.
type situation struct {
	// absentHubs have been away for long enough to pass them over.
	absentHubs []store.NodeID
	twinUp     bool
	// twinCarries is the twin's present run if that has a link to a hub, so that its events need not go up from
	// here too. Those of its earlier runs must, since it may have come from a backup that lacks them.
	// It is never a run that another has followed, whose events would overtake it.
	twinCarries store.Origin
}

func (s situation) equal(other situation) bool {
	return slices.Equal(s.absentHubs, other.absentHubs) && s.twinUp == other.twinUp && s.twinCarries == other.twinCarries
}

// newPlan takes the neighbours in order of preference.
func newPlan(t *registry.Topology, members []registry.Neighbour, now situation) *plan {
	p := &plan{
		Topology: t, situation: now, self: t.Self(), members: map[store.NodeID]registry.Neighbour{},
		replaced: make(chan struct{}), routes: map[store.Lane]*route{},
	}
	for _, n := range members {
		switch p.members[n.ID] = n; n.Relation {
		case registry.Hub:
			p.hubs = append(p.hubs, n.ID)
		case registry.Peer:
			p.peers = append(p.peers, n.ID)
		case registry.Site:
			p.sites = append(p.sites, n.ID)
		case registry.Twin:
			p.twin = n.ID
		}
	}
	return p
}

// route is what a plan makes of one lane.
type route struct {
	class      class
	dropOldest bool
	debts      []debt
	duties     map[store.NodeID]duty
	// awaited means that the lane is for a site that has been invited and has not come.
	awaited bool
	// onlyByTwin means that it has commands for another site, to which this node has no link of its own.
	onlyByTwin bool
}

// debt is the neighbours of which one must confirm a lane: this node's hubs, a pair of twins, or a single node.
type debt []store.NodeID

// duty is what the link to one neighbour does about a lane.
type duty uint8

const (
	ignore duty = iota
	// watch asks how far the neighbour has the lane, which is reaching it another way.
	watch
	carry
)

func (p *plan) route(lane store.Lane) *route {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.routes[lane]
	if r == nil {
		r = p.work(lane)
		p.routes[lane] = r
	}
	return r
}

func (p *plan) work(lane store.Lane) *route {
	def, _ := p.Stream(lane.Stream, lane.Node)
	r := &route{class: classOf(def.Priority), dropOldest: def.WhenFull == registry.DropOldest, duties: map[store.NodeID]duty{}}
	if p.twin != 0 && p.twin != lane.Node {
		r.debts, r.duties[p.twin] = append(r.debts, debt{p.twin}), carry
	}
	switch lane.Reach {
	case store.ReachEverywhere:
		p.oweEach(r, lane, p.sites)
		fallthrough
	case store.ReachUp:
		p.oweEach(r, lane, p.peers)
		p.oweHubs(r, lane)
	case store.ReachSite:
		hops := p.NextHops(lane.Site)
		p.oweEach(r, lane, hops)
		r.awaited = len(hops) == 0 && p.Invited(lane.Site)
		r.onlyByTwin = len(hops) == 0 && lane.Site != p.self.Site
	case store.ReachLocal:
	}
	if !p.knows(lane) {
		clear(r.duties) // the neighbour could not be told whose it is
	}
	return r
}

func (p *plan) knows(lane store.Lane) bool { return known(p.Topology, lane) }

func known(t *registry.Topology, lane store.Lane) bool {
	_, node := t.Node(lane.Node)
	_, stream := t.Stream(lane.Stream, lane.Node)
	return node && stream
}

func classOf(p registry.Priority) class {
	switch p {
	case registry.PriorityHigh:
		return high
	case registry.PriorityLow:
		return low
	}
	return normal
}

// oweEach counts twins as one, since each passes on to the other what it gets.
func (p *plan) oweEach(r *route, lane store.Lane, nodes []store.NodeID) {
	for _, id := range nodes {
		twin, paired := p.Twin(id)
		if id == lane.Node || paired && twin == lane.Node || r.duties[id] != ignore {
			continue
		}
		d := debt{id}
		if paired && slices.Contains(nodes, twin) {
			d = append(d, twin)
		}
		for _, member := range d {
			r.duties[member] = carry
		}
		r.debts = append(r.debts, d)
	}
}

// oweHubs sends a lane to the first hub that is there. Only the lanes of this site, and of those below it, go up.
func (p *plan) oweHubs(r *route, lane store.Lane) {
	d := debt(slices.DeleteFunc(slices.Clone(p.hubs), func(id store.NodeID) bool { return id == lane.Node }))
	if len(d) == 0 || !p.Under(lane.Node, p.self.ID) {
		return
	}
	r.debts = append(r.debts, d)
	if i := slices.IndexFunc(d, p.present); i >= 0 && lane.Origin == p.twinCarries {
		r.duties[d[i]] = watch
	} else if i >= 0 {
		r.duties[d[i]] = carry
	}
}

func (p *plan) present(hub store.NodeID) bool { return !slices.Contains(p.absentHubs, hub) }

// standsBy reports whether a hub is passed over for one that is preferred.
func (p *plan) standsBy(id store.NodeID) bool {
	i := slices.Index(p.hubs, id)
	return i > 0 && slices.ContainsFunc(p.hubs[:i], p.present)
}

// accepts reports whether a neighbour may give this node a lane. A site can forge no other site's.
func accepts(t *registry.Topology, from registry.Neighbour, lane store.Lane) bool {
	if !known(t, lane) {
		return false
	}
	switch from.Relation {
	case registry.Site:
		return (lane.Reach == store.ReachUp || lane.Reach == store.ReachEverywhere) && t.Under(lane.Node, from.ID)
	case registry.Hub:
		return lane.Reach == store.ReachEverywhere || lane.Reach == store.ReachSite
	case registry.Peer:
		return lane.Reach != store.ReachLocal
	}
	return true
}
