package group

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"weir/internal/registry"
	"weir/internal/stream"
	"weir/store"
)

const (
	maxTenantGroups = 1000
	maxGroups       = 4000
)

// Service holds the groups of one node. It is safe for concurrent use, and so are Group and Member.
type Service struct {
	store    *store.Store
	registry *registry.Registry
	streams  *stream.Service
	log      *slog.Logger
	now      func() store.Instant
	// launch gives a group its goroutine.
	launch func(*Group)
	blocks blockCache
	// ledger has what each tenant's entries take of the state, and chargedBytes the sum.
	ledger       stream.Ledger
	chargedBytes atomic.Int64

	closing chan struct{}
	running sync.WaitGroup

	// defining is held to add or remove a group, and to close.
	defining sync.Mutex
	mu       sync.Mutex
	// These two change under both locks.
	groups    map[groupKey]*Group
	perTenant map[string]int
}

type groupKey struct{ tenant, name string }

func newService(st *store.Store, reg *registry.Registry, streams *stream.Service, log *slog.Logger) *Service {
	s := &Service{
		store: st, registry: reg, streams: streams, log: cmp.Or(log, slog.Default()), now: st.Now,
		blocks: blockCache{store: st}, closing: make(chan struct{}), groups: map[groupKey]*Group{}, perTenant: map[string]int{},
	}
	s.launch = func(g *Group) { s.running.Go(g.run) }
	return s
}

// Open loads the groups and claims what they are owed. Call it before the store's StartRetention.
func Open(st *store.Store, reg *registry.Registry, streams *stream.Service, log *slog.Logger) (*Service, error) {
	s := newService(st, reg, streams, log)
	if err := s.load(); err != nil {
		return nil, err
	}
	s.running.Go(s.followTenants)
	return s, nil
}

// followTenants removes the groups of a removed tenant, which would otherwise hold its events for ever.
func (s *Service) followTenants() {
	for {
		t := s.registry.Topology()
		s.mu.Lock()
		tenants := slices.Collect(maps.Keys(s.perTenant))
		s.mu.Unlock()
		for _, tenant := range tenants {
			if t.RemovedTenant(tenant) {
				s.removeAll(tenant)
			}
		}
		select {
		case <-t.Outdated():
		case <-s.closing:
			return
		}
	}
}

func (s *Service) removeAll(tenant string) {
	for _, g := range s.List(tenant) {
		if err := s.Remove(tenant, g.name); err != nil && !errors.Is(err, registry.ErrNotFound) && !errors.Is(err, store.ErrClosed) {
			s.log.Error("cannot remove a removed tenant's group", "tenant", tenant, "group", g.name, "error", err)
		}
	}
}

// Close saves every group and stops. The claims stay, since retention may still be running.
func (s *Service) Close() error {
	s.defining.Lock()
	if s.closed() {
		s.defining.Unlock()
		return nil
	}
	close(s.closing)
	var errs []error
	for _, g := range s.List(registry.All) {
		g.work.Lock()
		errs = append(errs, g.save(burial{}))
		g.stop(store.ErrClosed)
		g.work.Unlock()
	}
	s.defining.Unlock()
	s.running.Wait()
	return cmp.Or(cmp.Or(errs...), s.store.Apply())
}

func (s *Service) closed() bool {
	select {
	case <-s.closing:
		return true
	default:
		return false
	}
}

// Add defines a group, durably.
func (s *Service) Add(def Definition, start Start) (*Group, error) {
	def = def.withDefaults()
	s.defining.Lock()
	defer s.defining.Unlock()
	source, err := s.checkNew(def)
	if err != nil {
		return nil, err
	}
	letters, err := s.deadLetterStream(def.Tenant, def.DeadLetters)
	if err != nil {
		return nil, fmt.Errorf("making the stream for dead letters: %w", err)
	}
	oldest, err := s.streams.OldestUnlapsed(source.ID)
	if err != nil {
		return nil, err
	}
	g, tracks := s.newGroup(0), source.Partitions
	if def.Mode == Queue && !def.KeyOrder {
		tracks = 1
	}
	g.def, g.key, g.selection.stream, g.letterStream, g.book = def, source.Key, source.ID, letters.ID, newBook(tracks, 0, s.now())
	g.derive()
	if err := g.begin(start, oldest, nil); err != nil {
		g.unclaim()
		return nil, err
	}
	s.publish(g)
	return g, nil
}

func (s *Service) checkNew(def Definition) (registry.Stream, error) {
	t := s.registry.Topology()
	source, found := t.StreamByName(def.Tenant, def.Stream)
	_, absent := s.Get(def.Tenant, def.Name)
	_, inForce := t.Tenant(def.Tenant)
	err := def.check()
	switch {
	case err != nil:
	case s.closed():
		err = store.ErrClosed
	case absent == nil:
		err = registry.Refuse(registry.ErrExists, "group %q already exists\nchange it with `weir group set %s`", def.Name, def.Name)
	case !inForce:
		err = registry.Refuse(registry.ErrNotFound, "there is no tenant %.80q at this node\n`weir tenant list` shows them all", def.Tenant)
	case !found:
		err = registry.Refuse(registry.ErrNotFound, "there is no stream %.80q\n`weir stream list` shows them all", def.Stream)
	case s.perTenant[def.Tenant] >= maxTenantGroups || len(s.groups) >= maxGroups:
		err = invalid("a tenant has at most %d groups at a node, and a node %d\nremove one with `weir group remove`", maxTenantGroups, maxGroups)
	case s.store.StateRoom() < stateMargin:
		err = registry.Refuse(registry.ErrNoRoom, "this node has no room for another group's state: raise --max-disk")
	}
	return source, err
}

func (s *Service) publish(g *Group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.groups[groupKey{g.def.Tenant, g.name}] = g
	s.perTenant[g.def.Tenant]++
	s.launch(g)
}

// Get finds a group, or fails with registry.ErrNotFound.
func (s *Service) Get(tenant, name string) (*Group, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.groups[groupKey{cmp.Or(tenant, registry.DefaultTenant), name}]; g != nil {
		return g, nil
	}
	return nil, noGroup(name)
}

// List returns a tenant's groups, or with registry.All every one, by tenant and name.
func (s *Service) List(tenant string) (list []*Group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var keys []groupKey
	for key := range s.groups {
		if tenant == registry.All || key.tenant == cmp.Or(tenant, registry.DefaultTenant) {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b groupKey) int { return cmp.Or(cmp.Compare(a.tenant, b.tenant), cmp.Compare(a.name, b.name)) })
	for _, key := range keys {
		list = append(list, s.groups[key])
	}
	return list
}

// Remove deletes a group and its position. Its members are woken, and their next Take fails.
func (s *Service) Remove(tenant, name string) error {
	s.defining.Lock()
	defer s.defining.Unlock()
	g, err := s.Get(tenant, name)
	if err != nil {
		return err
	}
	g.work.Lock()
	defer g.work.Unlock()
	if g.gone != nil {
		return g.gone
	} else if err := s.store.Apply(g.recordDeletions()...); err != nil {
		return fmt.Errorf("removing group %q: %w", name, err)
	}
	s.mu.Lock()
	delete(s.groups, groupKey{g.def.Tenant, name})
	if s.perTenant[g.def.Tenant]--; s.perTenant[g.def.Tenant] == 0 {
		delete(s.perTenant, g.def.Tenant)
	}
	s.mu.Unlock()
	g.stop(registry.Refuse(registry.ErrNotFound, "group %q has been removed", name))
	g.unclaim()
	return s.submit(g.partDeletions(), store.Write{})
}
