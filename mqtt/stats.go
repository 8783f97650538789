package mqtt

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"

	"weir/internal/wire"
	"weir/store"
)

// counters are those that are not kept by tenant.
type counters struct {
	refusedLogins, refusedPublishes, refusedSubscriptions atomic.Uint64
	refusedFull, droppedFull, tooLarge, lost              atomic.Uint64
	// savedDroppedFull is droppedFull as it was last stored. It belongs to the follower.
	savedDroppedFull uint64
}

// countTable has the counts that are the only trace of an event, by name.
const countTable store.Table = "mqtt.counts"

const droppedFullKey = "dropped_full"

func (b *Broker) saveCounts() error {
	c := &b.counters
	dropped := c.droppedFull.Load()
	if dropped == c.savedDroppedFull {
		return nil
	}
	err := b.submit([]store.Change{{Table: countTable, Key: droppedFullKey, Value: wire.AppendUint(nil, dropped)}})
	if err == nil {
		c.savedDroppedFull = dropped
	}
	return err
}

func (l *loader) count(key string, record []byte) error {
	r := wire.NewReader(record)
	if key == droppedFullKey {
		l.counters.savedDroppedFull = r.Uint()
		l.counters.droppedFull.Store(l.counters.savedDroppedFull)
	}
	return r.Err()
}

// Stats is the broker's condition. Its totals count from the start of the process.
type Stats struct {
	Connected, Sessions, Subscriptions int
	// Received and Sent count PUBLISH packets.
	Received, Sent                                        uint64
	RefusedLogins, RefusedPublishes, RefusedSubscriptions uint64
	// On a full disk, MQTT 5 publishes are refused and QoS 0 publishes are dropped.
	// DroppedFull alone is stored, and goes on across restarts.
	RefusedFull, DroppedFull uint64
	// TooLarge counts events that a subscriber did not get because of its own size limit.
	TooLarge uint64
	// Backlog counts the events that wait for sessions and shares. Lost counts
	// those that retention took first, with what the present sessions had lost before the start.
	Backlog, Lost uint64
	// Behind has the sessions that have lost the most or, after those, have the most waiting.
	Behind []SessionStats
}

// SessionStats describes one session that is behind.
type SessionStats struct {
	Tenant, Device, Client string
	Connected              bool
	Backlog, Lost          uint64
}

const maxBehind = 10

// Stats takes time in proportion to the number of sessions.
func (b *Broker) Stats() Stats {
	st, c := b.survey(), &b.counters
	st.Connected, st.Lost = int(b.connections.Used()), c.lost.Load()
	for _, stored := range b.tenants.Range {
		t := stored.(*tenant)
		st.Subscriptions, st.Received, st.Sent = st.Subscriptions+int(t.subscriptions.Load()), st.Received+t.received.Load(), st.Sent+t.sent.Load()
	}
	st.RefusedLogins, st.RefusedPublishes, st.RefusedSubscriptions = c.refusedLogins.Load(), c.refusedPublishes.Load(), c.refusedSubscriptions.Load()
	st.RefusedFull, st.DroppedFull, st.TooLarge = c.refusedFull.Load(), c.droppedFull.Load(), c.tooLarge.Load()
	return st
}

// survey counts what waits, and what retention has taken from readers that are not there to notice.
func (b *Broker) survey() (st Stats) {
	held := holdingsOf(b.store)
	b.mu.Lock()
	sessions := slices.Collect(maps.Values(b.sessions))
	b.mu.Unlock()
	st.Sessions = len(sessions)
	for _, s := range sessions {
		one := s.survey(held)
		if st.Backlog += one.Backlog; one.Backlog+one.Lost > 0 {
			i, _ := slices.BinarySearchFunc(st.Behind, one, furtherBehind)
			st.Behind = slices.Insert(st.Behind, i, one)
			st.Behind = st.Behind[:min(len(st.Behind), maxBehind)]
		}
	}
	b.router.mu.Lock()
	shares := slices.Collect(maps.Values(b.router.shares))
	b.router.mu.Unlock()
	for _, sh := range shares {
		st.Backlog += sh.survey(held)
	}
	return st
}

func furtherBehind(a, b SessionStats) int {
	return cmp.Or(cmp.Compare(b.Lost, a.Lost), cmp.Compare(b.Backlog, a.Backlog), cmp.Compare(a.Client, b.Client))
}

func (s *session) survey(held *holdings) SessionStats {
	s.mu.Lock()
	defer s.mu.Unlock()
	backlog := uint64(len(s.window.flights))
	for f := range s.allFeeds {
		s.lose(held.prune(f))
		backlog += f.backlog.Owed()
	}
	return SessionStats{s.key.tenant, s.key.device, s.key.client, s.conn != nil, backlog, s.lost}
}

func (sh *share) survey(held *holdings) (backlog uint64) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.lose(held.prune(&sh.feed))
	return sh.feed.backlog.Owed() + uint64(len(sh.returned))
}

// Connected returns how many connections a device has.
func (b *Broker) Connected(tenant, device string) int { return b.streams.Connected(tenant, device) }

// Brief returns the clients connected and the events dropped or lost, in constant time.
func (b *Broker) Brief() (connected int, dropped uint64) {
	return int(b.connections.Used()), b.counters.droppedFull.Load() + b.counters.lost.Load()
}
