package stream

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"weir/internal/registry"
	"weir/internal/route"
	"weir/internal/topic"
	"weir/internal/wire"
	"weir/store"
)

var errStopped = errors.New("the node is stopping")

// routeReader runs one route over the log.
//
// Each of its writes has the cursor, the events that it has made and the windows that it has changed
// since the write before. So whatever write is the last to survive a crash, what is stored
// accounts for exactly the events before that cursor, and reading on counts none twice.
type routeReader struct {
	*Service
	key    routeKey
	tenant string
	// live has no program until a reader that was loaded has found its route.
	live *liveRoute
	// until, unless zero, is where the route was changed or removed. What came before is read under the old rule.
	until store.Pos
	pin   *store.Pin

	// pos is that of the first event that batch and windows do not account for.
	pos   store.Pos
	batch Batch
	windows
	// basis is the rule under which the open windows were counted.
	basis basis

	unsaved   bool
	readBytes int // since savedAt
	savedAt   time.Time
	// yielding means that the pin has been given up until the reader is next at the head. See awaitRoom.
	yielding atomic.Bool

	shownPos, shownWindows atomic.Uint64
}

func (s *Service) newReader(key routeKey, pos store.Pos) *routeReader {
	tenant, _, _ := strings.Cut(string(key), "/")
	r := &routeReader{
		Service: s, key: key, tenant: tenant, live: &liveRoute{routeCounters: new(routeCounters)},
		pin: s.store.Pin(routesPin, pos), pos: pos, windows: newWindows(), savedAt: time.Now(),
	}
	r.shownPos.Store(uint64(pos))
	return r
}

// run returns nil once the route has gone, and has left nothing behind.
func (r *routeReader) run() error {
	defer r.batch.room.resize(0)
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for {
		// In this order, no event before head came after a change that tables lacks.
		now, head := r.store.Now(), r.store.Head()
		tables := r.routes()
		var err error
		switch live := r.inForce(tables); {
		case live == r.live:
			r.until = 0
			err = r.step(tables.topology, head, now)
		case r.live.program != nil && r.pos < cmp.Or(r.until, tables.since):
			r.until = cmp.Or(r.until, tables.since)
			err = r.step(tables.topology, r.until, 0)
		case live == nil:
			return r.retire()
		default:
			err = r.adopt(live)
		}
		if err != nil {
			return err
		} else if r.until != 0 && r.pos >= r.until {
			continue
		}
		select {
		case <-r.store.Await(r.pos):
		case <-ticker.C:
		case <-tables.topology.Outdated():
		case <-r.follower.stop:
			return errStopped
		}
	}
}

func (r *routeReader) inForce(tables *routeTables) *liveRoute {
	return tables.reading(r.key, r.store.Origin().Node)
}

// adopt ends the open windows if the rule has changed, so that no summary mixes two.
func (r *routeReader) adopt(live *liveRoute) error {
	r.live, r.until = live, 0
	if next := basisOf(live.Rule); next != r.basis {
		if err := r.close(r.oldest(len(r.open))); err != nil {
			return err
		}
		r.basis, r.unsaved = next, true
	}
	return nil
}

func (r *routeReader) retire() error {
	r.pin.Release()
	if err := r.close(r.oldest(len(r.open))); err != nil {
		return err
	}
	return r.commit(store.Change{Table: cursorTable, Key: string(r.key)})
}

// step reads a page towards head. Once there, it closes the windows that were due by now.
func (r *routeReader) step(t *registry.Topology, head store.Pos, now store.Instant) error {
	page, err := r.store.Read(store.Query{From: r.pos, To: max(head, 1), Want: func(h *store.Header) bool { return !h.Repaired && r.wants(t, h.Lane) }})
	if err != nil {
		return err
	}
	r.live.missed.Add(page.Expired + page.Damaged)
	for _, b := range page.Blocks {
		if err := r.see(b, siteOf(t, b.Lane)); err != nil {
			return err
		}
	}
	if page.Next > r.pos {
		r.pos, r.unsaved = page.Next, true
	}
	if r.pos >= head {
		if err := r.closeDue(now); err != nil {
			return err
		} else if r.yielding.Swap(false) {
			r.pin.Move(r.pos)
		}
	}
	if r.saveIsDue() {
		err = r.commit(r.cursor())
	}
	r.shownPos.Store(uint64(r.pos))
	r.shownWindows.Store(uint64(len(r.open)))
	return err
}

func (r *routeReader) wants(t *registry.Topology, lane store.Lane) bool {
	return lane.Reach != store.ReachSite && (r.live.Node != 0 || r.Local(lane)) && tenantOf(t, lane) == r.tenant
}

func (r *routeReader) see(b *store.Block, site string) error {
	if err := r.closeDue(b.Stored); err != nil {
		return err
	}
	r.readBytes += b.Size()
	for r.pos = max(r.pos, b.Pos); r.pos < b.End(); r.pos, r.unsaved = r.pos+1, true {
		m := At(b, r.pos)
		if !topic.Match(r.live.Filter, m.Topic) || r.Repeats(m) {
			continue
		}
		var err error
		switch in := inputOf(m.Event, site); {
		case !r.live.takes(in):
		case m.Routing.Hops >= maxHops:
			r.live.looped.Add(1)
		case r.live.Action == route.Downsample:
			err = r.sample(m, in)
		default:
			err = r.copy(m, in)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *routeReader) copy(m Message, in *route.Input) error {
	if _, live := r.Remaining(m); m.Expires && !live {
		return nil
	} else if err := r.makeRoom(); err != nil {
		return err
	}
	e := *m.Event
	if e.Retain, e.Version, e.Routing = false, 0, (store.Routing{Hops: m.Routing.Hops + 1}); r.live.To == "" {
		e.Routing.Repeats, e.Routing.FirstReach = true, r.reachFromHere(m.Lane)
	}
	entry, err := r.redirect(r.live, in, e)
	if err == nil {
		err = r.add(entry)
	}
	if err != nil {
		r.live.failAt(m.Topic, err)
	}
	return nil
}

// add takes an event through the routes that run as this node accepts one.
func (r *routeReader) add(e store.Entry) error {
	if len(r.batch.entries) == 0 {
		r.batch.routes = r.routes().accepting[r.tenant]
	}
	return r.addRouted(&r.batch, r.tenant, e, r.live)
}

// makeRoom comes before add, and before the event in hand has left any trace.
func (r *routeReader) makeRoom() error {
	if r.batch.Full() {
		return r.commit(r.cursor())
	}
	return nil
}

func (r *routeReader) cursor() store.Change {
	value := wire.AppendBytes(wire.AppendFixed(wire.AppendUint(nil, r.pos), r.basis.digest), r.basis.stream)
	return store.Change{Table: cursorTable, Key: string(r.key), Value: value}
}

// saveIsDue lets a bare cursor and open windows wait as the follower's position does: the log can tell them again.
func (r *routeReader) saveIsDue() bool {
	since := time.Since(r.savedAt)
	return len(r.batch.entries) > 0 || r.unsaved && (since >= markInterval || r.readBytes >= markBytes ||
		since >= tickInterval/2 && r.disk.awaitsFollower.Load())
}

func (r *routeReader) commit(cursor store.Change) error {
	pos := r.pos
	w := store.Write{Entries: r.batch.entries, Changes: append(r.edits(r.key), cursor), Done: func(err error) {
		if err == nil && !r.yielding.Load() {
			r.pin.Move(pos)
		}
	}}
	for began := time.Now(); ; {
		room := r.store.Room()
		if err := r.store.Submit(w); err == nil {
			break
		} else if !errors.Is(err, store.ErrFull) {
			return fmt.Errorf("cannot store its events: %w", err)
		} else if err := r.awaitRoom(room, began); err != nil {
			return err
		}
	}
	r.batch.tallyRoutes()
	r.batch.Reset()
	clear(r.changed)
	r.unsaved, r.readBytes, r.savedAt = false, 0, time.Now()
	return nil
}

// routePatience is how long a route waits on a disk that its own backlog has filled.
const routePatience = 30 * time.Second

// awaitRoom ends a deadlock: a route must write to get on, so a disk that is full of what it has yet to
// read would never drain. Its backlog then becomes history, of which retention frees what it must. So does a removed route's.
func (r *routeReader) awaitRoom(room <-chan struct{}, since time.Time) error {
	if r.yielding.Load() || r.inForce(r.routes()) == nil || time.Since(since) >= routePatience && r.store.Stats().HeldBy == routesPin {
		if r.pin.Move(r.store.Head()); !r.yielding.Swap(true) {
			r.log.Warn("the disk is full of what a route has yet to read, so it may miss some: raise --max-disk", "tenant", r.tenant, "route", r.live.Name)
		}
	}
	select {
	case <-room:
	case <-time.After(tickInterval):
	case <-r.follower.stop:
		return errStopped
	}
	return nil
}
