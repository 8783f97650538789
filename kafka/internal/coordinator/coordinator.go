// Package coordinator holds a node's Kafka groups: their members, their committed offsets, and their claims on the log.
//
// Offsets are stored. Members are not: after a restart they are told that they are unknown, and join again.
package coordinator

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"

	"weir/internal/auth"
	"weir/internal/registry"
	"weir/internal/stream"
	"weir/internal/wake"
	"weir/kafka/internal/code"
	"weir/store"
)

const (
	maxTenantGroups = 1000
	maxGroups       = 4000
	maxNameBytes    = 255
	// maxMemberBytes bounds the memory of all members, and maxOffsetBytes the state of all offsets.
	maxMemberBytes = 64 << 20
	maxOffsetBytes = 32 << 20
)

// Options is the parts of a node that groups need.
type Options struct {
	Store     *store.Store
	Registry  *registry.Registry
	Streams   *stream.Service
	Directory *auth.Directory
	Log       *slog.Logger
	// Taken reports whether a group of another kind has a name.
	Taken func(Name) bool
}

// Name is a group's.
type Name struct{ Tenant, Group string }

// Coordinator is safe for concurrent use.
type Coordinator struct {
	opts             Options
	members, offsets *stream.Allowance
	// bell asks for a survey.
	bell    wake.Bell
	closing chan struct{}
	running sync.WaitGroup

	mu       sync.Mutex
	groups   map[Name]*group
	byTenant map[string]int
}

// Open loads the offsets and claims what follows them. Call it before the store's StartRetention.
func Open(opts Options) (*Coordinator, error) {
	c := &Coordinator{opts: opts, bell: wake.NewBell(), closing: make(chan struct{}), groups: map[Name]*group{}, byTenant: map[string]int{}}
	c.members, c.offsets = opts.Streams.Allow(maxMemberBytes), opts.Streams.Allow(min(opts.Store.MaxStateBytes()/8, maxOffsetBytes))
	for key, value := range opts.Store.State(offsetTable) {
		name, partition, m, err := decodeMark(key, value)
		if err != nil {
			return nil, fmt.Errorf("reading an offset of a Kafka group: %w", err)
		} else if c.groups[name] == nil {
			c.add(name)
		}
		c.groups[name].put(partition, m)
	}
	for _, g := range c.groups {
		g.reclaim()
	}
	c.running.Go(c.keepUp)
	return c, nil
}

// Close stops the timers. The claims stay, since retention may still be running.
func (c *Coordinator) Close() {
	close(c.closing)
	c.running.Wait()
	for _, g := range c.list(registry.All) {
		g.timer.Stop()
	}
}

// CheckName leaves out what could not be shown, or named in a URL.
func CheckName(name string) error {
	unfit := func(r rune) bool { return !unicode.IsGraphic(r) || r == utf8.RuneError }
	if len(name) > maxNameBytes || strings.Trim(name, "./") == "" || strings.ContainsFunc(name, unfit) {
		return code.Errorf(kerr.InvalidGroupID, "%.80q cannot name a group: give up to %d bytes of printable text", name, maxNameBytes)
	}
	return nil
}

// get returns nil if there is no such group.
func (c *Coordinator) get(name Name) *group {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.groups[name]
}

func (c *Coordinator) getOrAdd(name Name) (*group, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch g := c.groups[name]; {
	case g != nil:
		return g, nil
	case c.opts.Taken(name):
		return nil, code.Errorf(kerr.InvalidGroupID, "group %q was made by `weir group add`, and is not for Kafka clients: choose another group.id", name.Group)
	case len(c.groups) >= maxGroups || c.byTenant[name.Tenant] >= maxTenantGroups:
		return nil, code.Errorf(kerr.PolicyViolation, "a tenant has at most %d Kafka groups at a node, and a node %d: remove some", maxTenantGroups, maxGroups)
	}
	return c.add(name), nil
}

func (c *Coordinator) add(name Name) *group {
	g := newGroup(c, name)
	c.groups[name] = g
	c.byTenant[name.Tenant]++
	return g
}

func (c *Coordinator) forget(name Name) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.groups, name)
	if c.byTenant[name.Tenant]--; c.byTenant[name.Tenant] == 0 {
		delete(c.byTenant, name.Tenant)
	}
}

func (c *Coordinator) list(tenant string) []*group {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(c.groups)), func(g *group) bool { return tenant != registry.All && g.name.Tenant != tenant })
}

// Names lists a tenant's groups in order, or with registry.All every one.
func (c *Coordinator) Names(tenant string) (names []Name) {
	for _, g := range c.list(tenant) {
		names = append(names, g.name)
	}
	slices.SortFunc(names, func(a, b Name) int { return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Group, b.Group)) })
	return names
}
