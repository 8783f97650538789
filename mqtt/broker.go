// Package mqtt is an MQTT 3.1, 3.1.1 and 5 broker whose only queue is the log.
//
// A publish goes to the store and is acknowledged after the sync. The router
// then sees it, once, and notes its position in the backlog of each session that
// wants it. A connection's writer reads those positions back as fast as its
// client takes them. Live and overdue events thus follow one path, and a client
// that is slow or away costs a few numbers in memory.
//
// Locks are taken from the outside in: broker, follower, saver, router, session,
// share, connection. Only the last is ever taken on the store's committer.
// Retention takes those from the router on, so nobody who holds one of them may
// wait for the store. A tenant's deferrals are locked after the broker or an inbox, and before the follower.
// A consumer group is called with none of those held but an inbox, and wakes a connection under its own lock.
package mqtt

import (
	"cmp"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"weir/internal/auth"
	"weir/internal/lobby"
	"weir/internal/stream"
	"weir/internal/stream/group"
	"weir/internal/throttle"
	"weir/internal/units"
	"weir/store"
)

// Options configures a broker. Zero limits take their defaults.
type Options struct {
	Store     *store.Store
	Streams   *stream.Service
	Groups    *group.Service
	Directory *auth.Directory
	Log       *slog.Logger
	// Files counts the sockets of all the node's ports. With none, they have no limit.
	Files *lobby.Files
	// Version is what $SYS/broker/version reports.
	Version string
	// Restored means that the store has just come from a backup, or lost a change of state.
	Restored bool

	MaxPacketBytes int
	MaxConnections int
	// MaxKeepAlive is imposed on MQTT 5 clients. Older ones cannot be told, so they keep their own.
	MaxKeepAlive time.Duration
}

// Broker is safe for concurrent use.
type Broker struct {
	opts     Options
	store    *store.Store
	streams  *stream.Service
	log      *throttle.Log
	counters counters

	door    door
	router  router
	keeper  keeper
	saver   saver
	wills   wills
	started time.Time

	tenants sync.Map // of *tenant, by name
	// The tenants share the connections, the memory for parked publishes, the state for flights, and the budget for state.
	connections, parked, flights *stream.Allowance
	state                        stream.Ledger
	// promisedStateBytes is what connections have been allowed and have yet to commit.
	promisedStateBytes atomic.Int64
	// arrivals numbers the CONNECTs.
	arrivals atomic.Uint64

	// mu is held while a session begins, changes hands or ends, which keeps its records in that order.
	mu       sync.Mutex
	sessions map[sessionKey]*session
	owned    map[owner]map[*session]struct{}
	// seats has the latest connection for each client id, even before it has its session.
	seats map[sessionKey]*conn

	closing chan struct{}
	workers sync.WaitGroup
}

// New restores the stored sessions, and publishes the wills of the clients that
// were connected when the node stopped.
func New(opts Options) (*Broker, error) {
	opts.MaxPacketBytes = cmp.Or(opts.MaxPacketBytes, defaultPacketBytes)
	opts.MaxConnections = cmp.Or(opts.MaxConnections, defaultConnections)
	opts.Files = cmp.Or(opts.Files, lobby.NewFiles(lobby.Unlimited))
	if err := opts.Check(); err != nil {
		return nil, err
	}
	if fits := opts.Streams.MaxEventBytes(); opts.MaxPacketBytes > fits {
		return nil, fmt.Errorf("packets of %s do not fit this node's disk, which takes up to %s\n"+
			"raise --max-disk to nine times the packet size, or lower --max-packet-size", units.Size(int64(opts.MaxPacketBytes)), units.Size(int64(fits)))
	}
	b := &Broker{
		opts: opts, store: opts.Store, streams: opts.Streams, log: throttle.NewLog(cmp.Or(opts.Log, slog.Default())),
		sessions: map[sessionKey]*session{}, owned: map[owner]map[*session]struct{}{}, seats: map[sessionKey]*conn{},
		connections: opts.Streams.Allow(int64(min(opts.MaxConnections, opts.Files.Clients()))),
		parked:      opts.Streams.Allow(maxAllParkedBytes),
		flights:     opts.Streams.Allow(opts.Store.MaxStateBytes() / flightsShareOfState),
		started:     time.Now(), closing: make(chan struct{}),
	}
	b.door.init(opts.Files)
	b.router.init(b)
	b.keeper.init(b)
	b.saver.init(b.store)
	b.wills.init(b)
	if err := b.load(); err != nil {
		return nil, fmt.Errorf("cannot restore the MQTT sessions: %w", err)
	}
	opts.Directory.OnRevoke(b.evict)
	opts.Directory.OnChange(b.followRights)
	b.workers.Go(b.keepHouse)
	b.workers.Go(b.keeper.pacer.run)
	return b, nil
}

// Check reports a limit that is out of range.
func (o Options) Check() error {
	switch {
	case o.MaxPacketBytes != 0 && (o.MaxPacketBytes < minPacketBytes || o.MaxPacketBytes > maxPacketBytes):
		return fmt.Errorf("a packet size of %d bytes is out of range: give 1KiB to 64MiB", o.MaxPacketBytes)
	case o.MaxConnections < 0:
		return fmt.Errorf("a limit of %d connections is impossible", o.MaxConnections)
	case o.MaxKeepAlive != 0 && (o.MaxKeepAlive < time.Second || o.MaxKeepAlive > maxKeepAlive):
		return fmt.Errorf("a keep-alive of %v is out of range: give 1s to 18h", o.MaxKeepAlive)
	}
	return nil
}

func (b *Broker) keepHouse() {
	ticker := time.NewTicker(sysInterval)
	defer ticker.Stop()
	for gone := uint64(0); ; {
		select {
		case <-ticker.C:
			for _, t := range b.tenants.Range {
				b.publishSys(t.(*tenant))
			}
			if log := b.store.Stats(); uint64(log.Head)-log.Events != gone {
				gone = uint64(log.Head) - log.Events
				b.survey()
			}
		case <-b.wills.retry():
			b.wills.publishOverdue()
		case <-b.closing:
			return
		}
	}
}

// Close ends every connection and saves the sessions. Wills stay on disk for the next start.
func (b *Broker) Close() error {
	b.mu.Lock()
	close(b.closing)
	b.mu.Unlock()
	b.door.shut()
	b.mu.Lock()
	for _, s := range b.sessions {
		s.stopTimer()
	}
	b.mu.Unlock()
	b.router.stopShares()
	b.workers.Wait()
	return b.streams.Unfollow()
}

func (b *Broker) isClosing() bool {
	select {
	case <-b.closing:
		return true
	default:
		return false
	}
}
