// Package registry holds what a node knows about the mesh and its users: nodes,
// the edges between them, invitations, API tokens, streams, tenants, roles, routes and
// issuers. Each is a signed, versioned record in one table of the store. Devices
// are in that table too, as entries that merge, and travel by an Exchange. Reads
// come from memory, and a write is durable before anyone can see it.
package registry

import (
	"fmt"
	"iter"
	"os"
	"sync"
	"sync/atomic"

	"weir/store"
)

const table store.Table = "registry"

// Storage is the part of *store.Store that the registry uses.
type Storage interface {
	Apply(changes ...store.Change) error
	State(store.Table) iter.Seq2[string, []byte]
	StateRoom() int64
}

// Registry is safe for concurrent use. The slices inside the values that it
// returns are shared, and must not be changed.
type Registry struct {
	storage Storage
	key     Key
	watcher atomic.Pointer[watcher]

	// writing admits one writer at a time, who may read the fields below without
	// mu and takes mu only to publish. Readers thus never wait for the disk.
	writing sync.Mutex
	// applying is held from publishing a batch until the watcher has acted on it.
	// Exchanges read under it, and so never confirm what is not yet in force.
	applying  sync.RWMutex
	exchanges map[*Exchange]bool // guarded by applying
	// browsing is for long reads, which thus delay the next writer and not, behind it, every login.
	browsing sync.RWMutex
	mu       sync.RWMutex
	// shared is nil outside a region.
	shared  *sharing
	records map[kind]map[string]*record
	books   books
	// undo has the notes of a batch that is partly written, by stored key.
	undo map[string][]byte
	// topology can be read with no lock. Under mu it agrees with records.
	topology atomic.Pointer[Topology]
	// said has the name in each node record.
	said map[store.NodeID]string
	// unused has the invitations that can still be spent, by node name.
	unused  map[string]*record
	tokens  tokenIndex
	changed chan struct{}
}

// Open loads the registry of the node that has key. An empty name keeps the
// node's name, which at first start is the host's; any other is as for Rename.
// Signatures were checked when records arrived, and are not checked again.
func Open(storage Storage, key Key, name string) (*Registry, error) {
	r, err := open(storage, key)
	if err != nil {
		return nil, err
	}
	if err := r.establish(name); err != nil {
		return nil, err
	}
	return r, nil
}

// OpenShared is Open for a node of a region. A journal that is empty gets what this node has.
// The name counts only if the region has none yet.
func OpenShared(storage Storage, key Key, name string, journal Journal) (*Registry, error) {
	r, err := open(storage, key)
	if err != nil {
		return nil, err
	}
	if err := r.checkOwner(); err != nil {
		return nil, err
	}
	for _, n := range r.Topology().Neighbours() {
		if n.Relation != Site {
			return nil, Refuse(ErrInvalid, "a region has only sites, and %q is a %s of this node\nfirst start without --jetstream, and run `weir node remove %[1]s`", n.Name, n.Relation)
		}
	}
	r.shared = &sharing{Journal: journal}
	if name, err = nameOrHost(name); err != nil {
		return nil, err
	}
	return r, r.update(func(b *batch) error {
		if r.ownRecord() == nil {
			put(b, kindNode, idKey(key.ID), nodeBody{Name: name, Key: key.Public})
		}
		return nil
	})
}

func open(storage Storage, key Key) (*Registry, error) {
	r := &Registry{
		storage:   storage,
		key:       key,
		records:   map[kind]map[string]*record{},
		exchanges: map[*Exchange]bool{},
		books:     books{},
		undo:      map[string][]byte{},
		said:      map[store.NodeID]string{},
		unused:    map[string]*record{},
		tokens:    newTokenIndex(),
		changed:   make(chan struct{}),
	}
	r.topology.Store(emptyTopology(key))
	return r, r.load()
}

func (r *Registry) load() error {
	b := r.newBatch()
	var nodes []*record
	err := r.stored(func(stored string, signed []byte) error {
		if r.books.load(stored, signed) {
			return nil
		}
		rec, err := decodeRecord(signed)
		switch {
		case err != nil:
		case rec.kind == kindNode:
			nodes = append(nodes, rec)
		default:
			err = b.reflect(rec)
			b.records = append(b.records, rec)
		}
		if err != nil {
			return fmt.Errorf("cannot read the registry's record %q: %w", stored, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	// A node's own record chooses among the names that its edges give it, so it comes last.
	for _, rec := range nodes {
		if err := b.reflect(rec); err != nil {
			return fmt.Errorf("cannot read the registry's record %q: %w", rec.storedKey(), err)
		}
	}
	b.records = append(b.records, nodes...)
	return r.publish(b)
}

// establish sees to it that this node has a record of its own.
func (r *Registry) establish(name string) error {
	if err := r.checkOwner(); err != nil || r.ownRecord() != nil && name == "" {
		return err
	}
	name, err := nameOrHost(name)
	if err != nil {
		return err
	}
	return r.Rename(name)
}

func (r *Registry) checkOwner() error {
	if r.ownRecord() == nil && len(r.records) > 0 {
		return fmt.Errorf("the stored data belongs to a node with another key, or the disk has lost this node's own record\n"+
			"restore keys/%s, or after damage the whole node, from a backup, or start in an empty data directory", keyFile)
	}
	return nil
}

func nameOrHost(name string) (string, error) {
	if name != "" {
		return name, CheckNodeName(name)
	}
	host, err := os.Hostname()
	if err != nil {
		return "", fmt.Errorf("cannot read the host name: %w\nname this node with --name", err)
	}
	return NameFromHost(host), nil
}

// Topology returns the present nodes, edges and definitions. It takes no lock.
func (r *Registry) Topology() *Topology { return r.topology.Load() }

// Changed returns a channel that is closed at the next change to any record but
// a device's. Call it before RecordsFor, so as to miss nothing.
func (r *Registry) Changed() <-chan struct{} {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.changed
}

// publish shows a batch that is durable.
func (r *Registry) publish(b *batch) error {
	next := b.topology()
	r.browsing.Lock()
	defer r.browsing.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	if old := r.topology.Swap(next); old != next {
		close(old.outdated)
	}
	if len(b.records) > 0 {
		close(r.changed)
		r.changed = make(chan struct{})
	}
	for p, encoded := range b.entries {
		r.books.put(p, encoded)
	}
	for _, rec := range b.records {
		if err := r.index(rec); err != nil {
			return err
		}
	}
	return nil
}

// index makes rec the current record of its key.
func (r *Registry) index(rec *record) error {
	if r.records[rec.kind] == nil {
		r.records[rec.kind] = map[string]*record{}
	}
	r.records[rec.kind][rec.key] = rec
	switch rec.kind {
	case kindNode:
		node, err := decodeBody[nodeBody](rec)
		r.said[rec.author] = node.Name
		return err
	case kindInvitation:
		return r.indexInvitation(rec)
	case kindToken:
		return r.tokens.add(rec)
	}
	return nil
}
