// Package store is a node's log of events and its mutable state, on disk.
//
// Events are packed into blocks, and the blocks and state changes that arrive
// during one sync are written together by the next. Every reader is a position
// in this one log. The log is a chain of small Badger instances, called
// generations, of which the newest is writable. Retention removes those in
// which nothing is claimed, and thins those in which little is.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"weir/internal/wake"
)

const metaTable Table = "store.meta"

const logDirName = "log"

// Options configures a store.
type Options struct {
	// Dir is created if it is missing.
	Dir  string
	Node NodeID
	// MaxDisk bounds the size of Dir. Zero means 80% of what its file system can give.
	MaxDisk int64
	// MaxAge is how long an event that nobody is owed stays, unless its stream has a limit. Zero means until the disk is needed.
	MaxAge time.Duration
	// Progress names the tables that say how far readers have got. A change to one relies on every change before it, so
	// a start that finds a change lost takes none of theirs after it. Those readers then go back, as after a crash.
	Progress []Table
	// Log is slog.Default if nil.
	Log *slog.Logger
}

// Store is safe for concurrent use. The locks of its queue and its view are never held together.
type Store struct {
	dir    string
	origin Origin
	maxAge time.Duration
	sizes  sizes
	log    *slog.Logger
	lock   *os.File
	clock  steadyClock
	steps  clockSteps

	queue queue
	view  view

	open                  generationCache
	checkpoints           checkpoints
	witness               witness
	ballast, startBallast ballast
	damage                damageReport
	wanted                wantedList
	holds                 holds

	used, stateBytes, checkpointBytes, diskFree atomic.Int64

	// syncingSince is nil between commits. syncNanos adds up the time that they have taken.
	syncingSince atomic.Pointer[time.Time]
	syncNanos    atomic.Int64

	limits  atomic.Pointer[streamLimits]
	budgets atomic.Pointer[Budgets]
	// spared is the bytes past each budget that the last sweep found not worth a rewrite.
	spared atomic.Pointer[map[string]int64]

	// checkpointWanted asks the sweeper for one that is not otherwise due.
	checkpointWanted atomic.Bool

	damageBell            wake.Bell
	commitBell, sweepBell wake.Bell
	closing, failed       chan struct{}
	failure               error // set before failed is closed
	failOnce              sync.Once
	close                 func() error
	workers               sync.WaitGroup
}

// queue is the writers' side of the store: what is admitted but not yet committed.
type queue struct {
	sync.Mutex
	open     *batch
	lanes    positions
	space    space
	gate     gate
	sweeping bool
	stopped  error

	taken, committed, swept, room signal
}

// view is the readers' side of the store: what has been synced.
type view struct {
	sync.RWMutex
	total     totals
	lastHeld  map[Lane]Pos // no event of the lane is at or after this
	state     state
	editBytes int64 // since the last checkpoint
	gaps      map[Lane][]Gap
	missing   uint64        // events in gaps that are losses
	chain     []*generation // oldest first; the last is writable
	floor     Pos           // only grows
	tail      tail
	pins      map[*Pin]struct{}
	keepers   []*keeper // replaced, never changed
	commits   uint64
	grown     signal
}

// Open recovers the store in a directory, or creates one. It frees nothing until StartRetention.
func Open(opts Options) (*Store, error) {
	s, err := open(opts)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", opts.Dir, err)
	}
	return s, nil
}

func open(opts Options) (_ *Store, err error) {
	if opts.MaxDisk != 0 && opts.MaxDisk < MinDisk {
		return nil, fmt.Errorf("a cap of %d bytes is too small: the least is %dMB", opts.MaxDisk, MinDisk/1_000_000)
	}
	s := &Store{
		dir: opts.Dir, origin: Origin{opts.Node, Epoch(rand.Uint64())}, maxAge: opts.MaxAge, log: cmp.Or(opts.Log, slog.Default()),
		queue:       queue{open: newBatch(), lanes: positions{map[laneKey]Seq{}, map[Lane][]Gap{}}, gate: newGate()},
		view:        view{lastHeld: map[Lane]Pos{}, gaps: map[Lane][]Gap{}, pins: map[*Pin]struct{}{}},
		checkpoints: checkpoints{dir: opts.Dir}, witness: witness{dir: opts.Dir},
		ballast: ballast{path: filepath.Join(opts.Dir, ballastFile)}, startBallast: ballast{path: filepath.Join(opts.Dir, startBallastFile)},
		damageBell: wake.NewBell(), commitBell: wake.NewBell(), sweepBell: wake.NewBell(), closing: make(chan struct{}), failed: make(chan struct{}),
	}
	s.SetStreamLimits(nil)
	if s.lock, err = claim(s.dir); err != nil {
		return nil, err
	}
	if opts.MaxDisk == 0 {
		if opts.MaxDisk, err = defaultMaxDisk(s.dir); err != nil {
			return nil, errors.Join(err, s.release())
		}
	}
	s.sizes = sizesFor(opts.MaxDisk)
	c, err := s.recover(opts.Progress)
	if err != nil {
		return nil, errors.Join(err, s.release())
	}
	s.close = sync.OnceValue(func() error { return errors.Join(s.finish(c), s.release()) })
	s.workers.Go(c.run)
	return s, nil
}

func (s *Store) logDir() string { return filepath.Join(s.dir, logDirName) }

// Origin returns the origin of the events that this process accepts.
func (s *Store) Origin() Origin { return s.origin }

// Failed returns a channel that is closed if a write to the disk fails. After a
// failed sync nothing is known about the files, so the store takes no more
// writes: the process should end, and recover at its next start.
func (s *Store) Failed() <-chan struct{} { return s.failed }

// Err returns why the store has failed, or nil.
func (s *Store) Err() error {
	select {
	case <-s.failed:
		return s.failure
	default:
		return nil
	}
}

func (s *Store) fail(err error) error {
	s.failOnce.Do(func() {
		s.failure = fmt.Errorf("the store has failed: %w", err)
		close(s.failed)
		s.stop(s.failure)
	})
	return s.failure
}

// stop refuses further writes. The committer answers those already admitted, and ends.
func (s *Store) stop(reason error) {
	s.queue.Lock()
	defer s.queue.Unlock()
	s.queue.stopped = cmp.Or(s.queue.stopped, reason)
	s.queue.taken.fire()
	s.queue.committed.fire()
	s.queue.swept.fire()
	s.queue.room.fire()
	s.commitBell.Ring()
}

// Close commits what has been submitted and releases the directory.
func (s *Store) Close() error { return s.close() }

func (s *Store) finish(c *committer) error {
	s.stop(ErrClosed)
	close(s.closing)
	s.workers.Wait()
	if err := s.Err(); err != nil {
		return err
	}
	if err := c.awaitDisk(0); err != nil {
		return err
	}
	_, err := c.active.seal(&c.growing.counters)
	return err
}

func (s *Store) release() (err error) {
	for _, g := range s.view.chain {
		err = errors.Join(err, g.close(ErrClosed))
	}
	return errors.Join(err, s.witness.close(), s.lock.Close())
}
