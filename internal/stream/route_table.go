package stream

import (
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"weir/internal/registry"
	"weir/internal/route"
	"weir/internal/topic"
	"weir/store"
)

// router has the routes in force, and the readers of those that run from a cursor.
type router struct {
	tables atomic.Pointer[routeTables]

	mu      sync.Mutex
	readers map[routeKey]*routeReader
	// running means that a new reader starts at once.
	running bool
	ended   sync.WaitGroup

	// windowBytes is the state that open windows take, and windowShares each tenant's part.
	windowBytes  atomic.Int64
	windowShares Ledger
}

// routeKey tells a route from an earlier one of its name. It is a key of the stored state.
type routeKey string

func keyOfRoute(def registry.Route) routeKey {
	return routeKey(def.Tenant + "/" + def.Name + "/" + def.ID)
}

// routeTables is what one topology says, and never changes.
type routeTables struct {
	topology *registry.Topology
	// since is the head of the log when they were first used.
	since store.Pos
	byKey map[routeKey]*liveRoute
	// accepting has a table for each tenant with a route that runs as an event is accepted.
	accepting map[string]*routeTable
}

type routeTable struct {
	byFilter topic.Index[*liveRoute]
}

type liveRoute struct {
	registry.Route
	// program is nil if this release cannot run the rule.
	program *route.Program
	// routeCounters outlast changes to the rule.
	*routeCounters
}

func (r *liveRoute) followsLog() bool { return r.Node != 0 || r.Action == route.Downsample }

func (r *liveRoute) runsAt(node store.NodeID) bool {
	return r.program != nil && (r.Node == 0 || r.Node == node)
}

// reading returns a route if this node runs it from a cursor.
func (t *routeTables) reading(key routeKey, node store.NodeID) *liveRoute {
	if r := t.byKey[key]; r != nil && r.followsLog() && r.runsAt(node) {
		return r
	}
	return nil
}

// routes returns the routes in force. A new one has its cursor by then, and so sees every event that is accepted afterwards.
func (s *Service) routes() *routeTables {
	r := &s.router
	if known := r.tables.Load(); known.topology == s.registry.Topology() {
		return known
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	known, t := r.tables.Load(), s.registry.Topology()
	if known.topology != t {
		known = s.compileRoutes(t, known)
		s.addReaders(known, known.since)
		r.tables.Store(known)
	}
	return known
}

// compileRoutes leaves alone the tenants whose routes have not changed, since publishers wait for it.
func (s *Service) compileRoutes(t *registry.Topology, old *routeTables) *routeTables {
	next := &routeTables{t, s.store.Head(), old.byKey, old.accepting}
	tenants := t.ReroutedSince(old.topology)
	if len(tenants) > 0 {
		next.byKey, next.accepting = maps.Clone(old.byKey), maps.Clone(old.accepting)
		maps.DeleteFunc(next.byKey, func(_ routeKey, r *liveRoute) bool { return tenants[r.Tenant] })
	}
	for tenant := range tenants {
		delete(next.accepting, tenant)
		for _, def := range t.Routes(tenant) {
			r := old.byKey[keyOfRoute(def)]
			if r == nil || r.Route != def {
				r = s.compileRoute(def, r)
			}
			next.add(r)
		}
	}
	return next
}

func (t *routeTables) add(r *liveRoute) {
	if t.byKey[keyOfRoute(r.Route)] = r; r.program == nil || r.followsLog() {
		return
	}
	if t.accepting[r.Tenant] == nil {
		t.accepting[r.Tenant] = new(routeTable)
	}
	t.accepting[r.Tenant].byFilter.Add(r.Filter, r)
}

func (s *Service) compileRoute(def registry.Route, old *liveRoute) *liveRoute {
	r := &liveRoute{Route: def, routeCounters: new(routeCounters)}
	if old != nil {
		r.routeCounters = old.routeCounters
	}
	var err error
	if r.program, err = route.Compile(def.Rule); err != nil {
		r.fail(fmt.Errorf("this node cannot run it: %w", err))
		s.log.Error("cannot run a route", "tenant", def.Tenant, "route", def.Name, "reason", err)
	}
	return r
}
