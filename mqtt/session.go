package mqtt

import (
	"log/slog"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"weir/internal/auth"
	"weir/store"
)

const neverExpires = math.MaxUint32

// sessionKey includes the device, so that no device can take over another's session by guessing its client id.
type sessionKey struct{ tenant, device, client string }

// session is what MQTT remembers about a client, in one connection or across many.
type session struct {
	broker *Broker
	key    sessionKey
	who    *auth.Identity
	tenant *tenant
	// narrowed means that a subscription reaches past the present grants, so each event is checked against them.
	narrowed atomic.Bool
	// serial keys the session's records. It is random, so none that an earlier
	// session of the same name left behind can be taken for this one's.
	serial uint64
	// durable means that it can outlive a connection, and so is stored.
	durable bool

	// received has the QoS 2 ids that await a PUBREL. The lock of the connection's inbox guards it.
	received map[uint16]bool

	// These are guarded by the broker's lock.
	expiry      uint32 // seconds
	absentSince store.Instant
	will        *will
	timer       *time.Timer // for the will or the expiry, whichever is next

	mu sync.Mutex
	// conn is nil while the client is absent. Changing it takes the broker's lock too.
	conn          *conn
	subscriptions subscriptions
	// feeds are those of the ordinary subscriptions. Each form has its own, so an
	// event that is wanted in both is simply in two.
	feeds  [forms]feed
	pace   pace
	window window
	// flightRoomBytes is what the session has of the broker's allowance for flights.
	flightRoomBytes int64
	// snapshots are the retained values that new subscriptions have yet to get, oldest first.
	snapshots []*snapshot
	lost      uint64
	staleness staleness
	ended     bool
}

func newSession(b *Broker, key sessionKey, who *auth.Identity, durable bool) *session {
	return &session{broker: b, key: key, who: who, tenant: b.tenantNamed(key.tenant), serial: rand.Uint64(), durable: durable}
}

func (s *session) noteReceived(id uint16) {
	if s.received == nil {
		s.received = map[uint16]bool{}
	}
	s.received[id] = true
}

// touch notes that the stored progress is out of date. The session is locked.
func (s *session) touch(level staleness) {
	if s.durable && s.staleness < level {
		s.staleness = level
		s.broker.saver.note(s, level)
	}
}

// lose counts events that the log no longer has. The session is locked.
func (s *session) lose(events uint64) {
	if events == 0 {
		return
	}
	s.lost += events
	s.touch(moved)
	s.broker.counters.lost.Add(events)
	s.tenant.dropped.Add(events)
	s.broker.log.Complain("retention has overtaken a session",
		slog.String("client", s.key.client), slog.String("device", s.key.device), slog.Uint64("events_lost", events))
}

// allFeeds yields the session's own feeds. The session is locked.
func (s *session) allFeeds(yield func(*feed) bool) {
	for i := range s.feeds {
		if !yield(&s.feeds[i]) {
			return
		}
	}
	for _, sub := range s.subscriptions.replays {
		if !yield(&sub.replay.feed) {
			return
		}
	}
}

// plugIn gives the session to a connection, whose deliveries are paused until its CONNACK.
func (s *session) plugIn(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conn, c.session = c, s
	c.sender.pauses, c.sender.since, c.sender.owesRetained = 1, s.broker.store.Head(), len(s.snapshots) > 0
	if s.window.releasesFirst(); len(s.subscriptions.byText)+len(s.window.flights) > 0 {
		s.broker.keeper.pacer.watch(s)
	}
	for _, sub := range s.subscriptions.byText {
		if sub.reported = nil; sub.share != nil {
			sub.share.join(sub, c)
		}
	}
}

// unplug gives back to their shares the events that another member may have.
func (s *session) unplug() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sub := range s.subscriptions.byText {
		if sub.share != nil {
			sub.share.leave(sub)
		}
	}
	for _, a := range append(s.conn.sender.assigned, s.conn.takeAssigned()...) {
		a.via.share.giveBack(a.pos)
	}
	for _, f := range s.window.rewind() {
		f.via.share.giveBack(f.pos)
	}
	s.trimFlightRoom()
	for _, snap := range s.snapshots {
		snap.values = nil
	}
	s.conn = nil
	s.broker.keeper.pacer.forget(s)
}

// dissolve takes an absent session out of the router and its shares.
func (s *session) dissolve() {
	r := &s.broker.router
	r.mu.Lock()
	defer r.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	s.trimFlightRoom()
	delete(r.strays, s)
	// The client may have had these, so no other member can [MQTT-4.8.2-5].
	for i := range s.window.flights {
		s.window.flights[i].settle()
	}
	for _, sub := range s.subscriptions.byText {
		r.remove(sub)
	}
}

func (s *session) stopTimer() {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}
