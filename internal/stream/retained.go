package stream

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"weir/internal/topic"
	"weir/store"
)

// saveBytes is the size after which a write of records ends with its topic.
const saveBytes = 64 << 10

// retainedValues holds, for each topic, each site's latest value and each node's
// latest tombstones. retained_rules.go decides which those are; this file keeps
// them, within their budget.
type retainedValues struct {
	mu sync.RWMutex
	// tenants is by local topic, so no client's filter can select a command that is only passing.
	tenants map[string]*topic.Tree[*topicRecords]
	topics  int // that have a live value
	// bytes counts every record, and liveBytes those that cannot be evicted.
	bytes, liveBytes, maxBytes int64
	refused                    uint64
	// coming is the size of the values that are in a batch here, or submitted and not yet applied.
	coming atomic.Int64
	// reserving makes one step of finding room and taking it.
	reserving sync.Mutex
	// shares has each tenant's part of liveBytes and coming, and topicsOf its part of topics.
	shares   Ledger
	topicsOf map[string]int

	// spent has the tombstones and dead values, oldest first.
	spent    itemHeap[*record]
	expiring map[*record]struct{}
	unsaved  map[string][]byte // by key; nil deletes

	nextMerged    store.Pos
	merged        chan struct{}
	unsavedMerges bool // which the log cannot tell again
}

type topicRecords struct {
	all  []*record
	live int
}

func (v *record) before(other *record) bool { return byRank(v, other) < 0 }

func byRank(a, b *record) int { return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.key, b.key)) }

func (r *retainedValues) load(st *store.Store) error {
	r.tenants, r.unsaved, r.expiring = map[string]*topic.Tree[*topicRecords]{}, map[string][]byte{}, map[*record]struct{}{}
	r.maxBytes, r.nextMerged, r.merged = st.MaxStateBytes()/2, firstMerged, make(chan struct{})
	r.topicsOf = map[string]int{}
	for key, stored := range st.State(retainedTable) {
		v, err := parseRecord(key, stored)
		if err != nil {
			return fmt.Errorf("reading the retained value %q: %w", key, err)
		}
		r.add(v)
		r.nextMerged = max(r.nextMerged, v.Pos+1)
	}
	r.unsaved = map[string][]byte{}
	return nil
}

// of returns a topic's records. The slice is good until the next change.
func (r *retainedValues) of(tenant, name string) []*record {
	if tree := r.tenants[tenant]; tree != nil {
		if records, ok := tree.Get(name); ok {
			return records.all
		}
	}
	return nil
}

func (r *retainedValues) add(v *record) {
	if r.tenants[v.tenant] == nil {
		r.tenants[v.tenant] = new(topic.Tree[*topicRecords])
	}
	records, ok := r.tenants[v.tenant].Get(v.topic)
	if !ok {
		records = new(topicRecords)
		r.tenants[v.tenant].Set(v.topic, records)
	}
	records.all, r.unsaved[v.key] = append(records.all, v), v.stored
	if r.bytes += retainedSize(v.Event); !v.live() {
		r.spent.add(v)
		return
	}
	if records.live++; records.live == 1 {
		r.topics++
		r.topicsOf[v.tenant]++
	}
	r.shares.Add(v.tenant, retainedSize(v.Event))
	if r.liveBytes += retainedSize(v.Event); v.Expires {
		r.expiring[v] = struct{}{}
	}
}

func (r *retainedValues) remove(v *record) {
	records, _ := r.tenants[v.tenant].Get(v.topic)
	i := slices.Index(records.all, v)
	if records.all, r.unsaved[v.key] = slices.Delete(records.all, i, i+1), nil; len(records.all) == 0 {
		r.tenants[v.tenant].Delete(v.topic)
	}
	if r.bytes -= retainedSize(v.Event); !v.live() {
		r.spent.remove(v)
		return
	}
	if records.live--; records.live == 0 {
		r.topics--
		r.topicsOf[v.tenant]--
	}
	r.shares.Add(v.tenant, -retainedSize(v.Event))
	r.liveBytes -= retainedSize(v.Event)
	delete(r.expiring, v)
}

func (r *retainedValues) restate(v *record, st standing) {
	r.remove(v)
	r.add(v.with(st))
}

func (r *retainedValues) evict() {
	for r.bytes > r.maxBytes && len(r.spent) > 0 {
		r.remove(r.spent[0])
	}
}

// reserve holds a value's room for as long as it is in a batch, so that no other publisher is given the same.
func (s *Service) reserve(b *Batch, tenant, name string, e *store.Event) bool {
	s.retained.reserving.Lock()
	defer s.retained.reserving.Unlock()
	if !s.hasRoom(tenant, name, e) {
		return false
	}
	b.room.values, b.room.tenant = &s.retained, tenant
	b.room.resize(b.room.bytes + reservation(e))
	return true
}

// retainedRoom is the part of the retained values' budget that one batch holds.
type retainedRoom struct {
	values *retainedValues
	tenant string
	bytes  int64
}

func (r *retainedRoom) resize(bytes int64) {
	if bytes != r.bytes {
		r.values.expect(r.tenant, bytes-r.bytes)
		r.bytes = bytes
	}
}

// hasRoom lets a publisher clear or replace a value even when there is none.
func (s *Service) hasRoom(tenant, name string, e *store.Event) bool {
	r := &s.retained
	r.mu.RLock()
	defer r.mu.RUnlock()
	if len(e.Payload) == 0 || s.Fits(&r.shares, tenant, retainedSize(e), r.maxBytes-r.liveBytes-r.coming.Load(), r.maxBytes) {
		return true
	}
	needed := size(e)
	return slices.ContainsFunc(r.of(tenant, name), func(v *record) bool { return v.site == "" && v.live() && size(v.Event) >= needed })
}

// expect notes the room for a value that is coming, or with a negative number gives it back.
func (r *retainedValues) expect(tenant string, bytes int64) {
	r.coming.Add(bytes)
	r.shares.Add(tenant, bytes)
}

// RetainedTopics returns how many of a tenant's topics have a retained value.
func (s *Service) RetainedTopics(tenant string) int {
	s.retained.mu.RLock()
	defer s.retained.mu.RUnlock()
	return s.retained.topicsOf[tenant]
}

func (s *Service) dropExpiredRetained() {
	r := &s.retained
	r.mu.Lock()
	defer r.mu.Unlock()
	for v := range r.expiring {
		if _, live := s.Remaining(v.Message); !live {
			r.restate(v, standing{v.rank, true})
		}
	}
}

func (r *retainedValues) hasUnsavedMerges() bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.unsavedMerges
}

// save is for the follower alone, so an older record never follows a newer. It
// holds no lock while the store makes it wait.
func (r *retainedValues) save(st *store.Store) error {
	r.mu.Lock()
	unsaved, merges := r.unsaved, r.unsavedMerges
	r.unsaved, r.unsavedMerges = map[string][]byte{}, false
	r.mu.Unlock()
	for keys := slices.Sorted(maps.Keys(unsaved)); len(keys) > 0; {
		changes := nextChanges(keys, unsaved, st.MaxWriteBytes())
		if err := st.Submit(store.Write{Changes: changes}); err != nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			maps.Copy(unsaved, r.unsaved)
			r.unsaved, r.unsavedMerges = unsaved, r.unsavedMerges || merges
			return err
		}
		for _, c := range changes {
			delete(unsaved, c.Key)
		}
		keys = keys[len(changes):]
	}
	return nil
}

// nextChanges keeps a topic's records in one write where they fit, so that a
// crash does not part a tombstone from what it cleared.
func nextChanges(keys []string, unsaved map[string][]byte, maxBytes int) (changes []store.Change) {
	const overheadBytes = 128 // more than the store adds to a change
	bytes := 0
	for i, key := range keys {
		next := len(key) + len(unsaved[key]) + overheadBytes
		if i > 0 && (bytes+next > maxBytes || bytes >= saveBytes && topicPart(key) != topicPart(keys[i-1])) {
			break
		}
		bytes, changes = bytes+next, append(changes, store.Change{Table: retainedTable, Key: key, Value: unsaved[key]})
	}
	return changes
}
