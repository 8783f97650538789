package stream

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"weir/internal/wire"
	"weir/store"
)

const (
	followerTable store.Table = "stream.follower"

	followerPin = "subscriptions"

	tickInterval = time.Second
	// The follower's position is stored when either of these has passed. They
	// bound what it reads again after a crash, and how much disk it pins.
	markInterval  = 5 * time.Second
	markBytes     = 8 << 20
	fullMarkBytes = 1 << 20
)

// ProgressTables is for store.Options.Progress. The follower's position vouches for the backlogs and retained values
// that were saved before it. Those need not go back with it, since each knows what it has seen.
func ProgressTables() []store.Table { return []store.Table{followerTable} }

// Listener is told of every committed event that has an audience here, in log order.
// Its methods are never called at the same time as one another, or as a function
// given to Hold.
type Listener interface {
	// See takes the events of a block from a position on. After a crash it is
	// shown again what came after the last Save with all set.
	See(tenant string, b *store.Block, from store.Pos)
	// Seen follows a run of calls to See.
	Seen()
	// Save submits what the listener has made of the events before pos. Unless
	// all is set, it may leave out what seeing them again would bring back.
	Save(pos store.Pos, all bool) error
}

// follower is the one reader that looks at every event. What it derives, the
// retained values and each session's backlog, is saved now and then and not with
// each commit, because the log can always tell it again.
type follower struct {
	*Service
	listener Listener
	pin      *store.Pin

	mu  sync.Mutex
	pos store.Pos // of the next event to see

	marked      store.Pos
	markedAt    time.Time
	unmarked    int // bytes seen since
	stop, ended chan struct{}
	err         error // set before ended is closed
	upkeep      sync.WaitGroup
}

func (f *follower) load(s *Service) error {
	f.Service, f.stop, f.ended = s, make(chan struct{}), make(chan struct{})
	for _, value := range s.store.State(followerTable) {
		r := wire.NewReader(value)
		if f.pos = min(store.Pos(r.Uint()), s.store.Head()); r.End() != nil {
			return fmt.Errorf("reading the position of the subscriptions: %w", r.Err())
		}
	}
	f.marked, f.markedAt, f.pin = f.pos, time.Now(), s.store.Pin(followerPin, f.pos)
	return nil
}

// Follow shows the listener what it has missed, and then goes on in the background until Unfollow.
func (s *Service) Follow(l Listener) error {
	f := &s.follower
	f.mu.Lock()
	f.listener = l
	f.mu.Unlock()
	if err := s.Hold(func(store.Pos) {}); err != nil {
		return err
	}
	go func() {
		defer close(f.ended)
		f.err = f.run()
	}()
	f.upkeep.Go(func() { s.keepUp(f.stop) })
	f.upkeep.Go(s.surveyor.run)
	f.upkeep.Go(func() { s.runRoutes(f.stop) })
	return nil
}

// Unfollow saves what has been seen, and stops.
func (s *Service) Unfollow() error {
	close(s.follower.stop)
	<-s.follower.ended
	s.follower.upkeep.Wait()
	return s.follower.err
}

// Stopped returns a channel that is closed when the follower has ended. Before
// Unfollow that means the log cannot be read, and Unfollow will say why.
func (s *Service) Stopped() <-chan struct{} { return s.follower.ended }

// Hold calls fn at a point in the log that is after everything committed so far.
// The listener and the retained values have seen exactly the events before pos.
func (s *Service) Hold(fn func(pos store.Pos)) error {
	f := &s.follower
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.listener == nil {
		return errors.New("the log is not being followed yet: call Follow first")
	}
	for head := s.store.Head(); f.pos < head; {
		if err := f.step(); err != nil {
			return err
		}
	}
	fn(f.pos)
	return nil
}

func (f *follower) run() error {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for next, stopping := store.Pos(0), false; !stopping; {
		ticked := false
		select {
		case <-f.store.Await(next):
		case <-ticker.C:
			ticked = true
		case <-f.stop:
			stopping = true
		}
		f.mu.Lock()
		err := f.step()
		if all := stopping || f.markIsDue(ticked); err == nil && (all || ticked) {
			err = f.save(all)
		}
		next = f.pos
		f.mu.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

// markIsDue keeps the pin close behind on a full disk, where links have little room
// that is not the follower's to give back, and while a disk quota waits for it.
func (f *follower) markIsDue(ticked bool) bool {
	if f.unmarked >= markBytes || ticked && time.Since(f.markedAt) >= markInterval {
		return true
	}
	return f.pos != f.marked && (ticked || f.unmarked >= fullMarkBytes) && (f.disk.awaitsFollower.Load() || f.store.Stats().Full)
}

func (f *follower) step() error {
	page, err := f.store.Read(store.Query{From: f.pos})
	if err != nil {
		return err
	}
	for _, b := range page.Blocks {
		t, from := f.registry.Topology(), max(f.pos, b.Pos)
		// Subscribers have had their turn at a repaired block, and a command must not be carried out twice.
		if tenant := tenantOf(t, b.Lane); tenant != "" && !b.Repaired {
			if f.retain(t, tenant, b, from); !passing(t, b.Lane.Destination) {
				f.listener.See(tenant, b, from)
			}
		}
		f.unmarked += b.Size()
	}
	f.pos = page.Next
	f.listener.Seen()
	return nil
}

// save needs no transaction: the log is ordered, so the position is never
// stored without everything that was submitted before it.
func (f *follower) save(all bool) error {
	err := f.listener.Save(f.pos, all)
	if all {
		f.unmarked, f.markedAt = 0, time.Now()
		f.dropExpiredRetained()
		if err = errors.Join(err, f.retained.save(f.store)); err == nil {
			err = f.mark()
		}
	} else if f.retained.hasUnsavedMerges() {
		err = errors.Join(err, f.retained.save(f.store))
	}
	if errors.Is(err, store.ErrFull) {
		return nil // all of it is still to be saved, and the pin has not moved
	}
	return err
}

func (f *follower) mark() error {
	pos := f.pos
	if pos == f.marked {
		return nil
	}
	err := f.store.Submit(store.Write{
		Changes: []store.Change{{Table: followerTable, Value: wire.AppendUint(nil, pos)}},
		Done: func(err error) {
			if err == nil {
				f.pin.Move(pos)
			}
		},
	})
	if err == nil {
		f.marked = pos
	}
	return err
}
