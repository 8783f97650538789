package store

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"weir/internal/disk"
)

const (
	sweepInterval = time.Second
	// Keepers change their answers without notice, so a store that is stuck
	// looks again after stuckInterval, or after waitingInterval if a write waits.
	// It rests at least restFactor times as long as the last look took.
	stuckInterval   = 100 * time.Millisecond
	waitingInterval = 20 * time.Millisecond
	restFactor      = 20
	// A checkpoint is due when replaying edits would take longer than loading
	// one, and there are at least this many bytes of them.
	minCheckpointEditBytes = 4 << 20
)

// sweeper is the one goroutine that frees disk and writes checkpoints.
type sweeper struct {
	*Store
	// Events before aged are too old to keep, and no other will be until due.
	aged Pos
	due  Instant
	// obstacle is the claimed block at the floor. While it stays claimed, no other need be read.
	obstacle Extent
	heldBy   string
	// rest is the time until the next sweep, if nothing rings.
	rest, lookTook time.Duration
	wasFull        bool
	roomFired      time.Time
	// A budget last had a generation sealed at sealedAt, and must wait sealRest for the next.
	sealedAt time.Time
	sealRest time.Duration
	// agedSealAt is when age last had one sealed.
	agedSealAt time.Time
	// awaited is the last save of the list of losses that a sweep has waited for.
	awaited <-chan struct{}
	// unlisted limits the warnings that a list could not be made.
	unlisted rate.Sometimes
}

// StartRetention lets the store free old events, and look for damage. Call it once, after every
// reader that is owed events has set its pin or its keeper.
func (s *Store) StartRetention() error {
	w := &sweeper{Store: s, sealRest: sealInterval, unlisted: rate.Sometimes{Interval: retryInterval}}
	if err := w.sweep(); err != nil {
		return err
	}
	s.queue.Lock()
	defer s.queue.Unlock()
	s.queue.sweeping = true
	s.workers.Go(w.run)
	s.workers.Go((&scrubber{Store: s}).run)
	return nil
}

func (w *sweeper) run() {
	for {
		select {
		case <-time.After(w.rest):
		case <-w.sweepBell:
		case <-w.closing:
			return
		}
		if err := w.sweep(); errors.Is(err, ErrClosed) {
			return
		} else if err != nil {
			_ = w.fail(fmt.Errorf("freeing disk space: %w", err)) // Failed and Err report it
			return
		}
	}
}

func (w *sweeper) sweep() error {
	w.queue.Lock()
	wanted, commits := w.queue.space.wanted, w.queue.space.commits
	w.queue.space.wanted = 0
	w.queue.Unlock()

	stuck, err := w.free(wanted)
	if errors.Is(err, errUnlisted) {
		w.unlisted.Do(func() { w.log.Warn("retention is waiting, and trying again", "reason", err) })
		stuck, err = true, nil
	}
	if err == nil {
		err = errors.Join(w.keepRecords(), w.open.closeResting())
	}
	if errors.Is(err, syscall.ENOSPC) {
		// Another program has taken the room. The next sweep tries again.
		stuck = true
		_, err = w.ballast.release()
	}
	if err != nil {
		return err
	}
	w.excuseFreedLanes()
	w.conclude(stuck, commits)
	if w.rest = sweepInterval; stuck {
		if w.rest = stuckInterval; wanted > 0 {
			w.rest = waitingInterval
		}
		w.rest = min(max(w.rest, restFactor*w.lookTook), sweepInterval)
	}
	return nil
}

// free frees what has aged or is past a budget, and then makes room for the writers, of whom the
// largest that waits has wanted bytes. It reports whether claims left them short.
func (w *sweeper) free(wanted int64) (stuck bool, err error) {
	for _, step := range []func() error{w.findAged, w.hideAged, w.measureDisk, w.freeAged, w.keepBudgets} {
		if err := step(); err != nil {
			return false, err
		}
	}
	result := freed
	for result == freed {
		if err := w.measureDisk(); err != nil {
			return false, err
		}
		// Keeping a generation ahead of the writers means that they never wait for us.
		short := shortage{w.freeBytes(), wanted}
		if short.free >= w.sizes.keptFromPublishers+w.sizes.generation+wanted {
			break
		}
		// Where the file system is the bound, freeing gains nothing while a snapshot keeps what is freed.
		if w.diskFree.Load() < w.sizes.disk-w.usedBytes() {
			if yielded, err := w.holds.yield(crowdedLingerBytes, errCrowded); err != nil {
				return false, err
			} else if yielded {
				continue
			}
		}
		began := time.Now()
		if result, err = w.makeRoom(short); err != nil {
			return false, err
		}
		if w.lookTook = time.Since(began); result == freed {
			w.conclude(false, 0) // so that nobody waits for the next rewrite too
		}
	}
	// Sealing rings for another sweep, unless the disk is too full even for that.
	free := w.diskFree.Load()
	return result == nothingToFree || result == sealing && free < badgerSlackBytes, w.restoreBallasts(free)
}

func (w *sweeper) measureDisk() error {
	free, err := disk.Free(w.dir)
	if err == nil {
		w.diskFree.Store(free)
	}
	return err
}

// keepRecords writes down what the next start needs in order to be quick and right.
func (w *sweeper) keepRecords() error {
	w.passDamage()
	if changes := w.noteStep(time.Now()); len(changes) > 0 {
		w.queue.Lock()
		w.enqueue(0, changes, nil)
		w.queue.Unlock()
	}
	w.view.RLock()
	due := w.view.editBytes >= max(minCheckpointEditBytes, w.checkpointBytes.Load())
	// Replay opens every generation that has an edit since the checkpoint.
	if n := len(w.view.chain) - 1 - maxOpenGenerations; n >= 0 {
		due = due || w.view.chain[n].summary.endEdit > w.checkpoints.current.edit
	}
	w.view.RUnlock()
	if w.checkpointWanted.Swap(false) || due {
		return w.checkpoint()
	}
	return nil
}

// conclude tells admission what the sweep achieved.
func (w *sweeper) conclude(stuck bool, commits uint64) {
	w.queue.Lock()
	sp := &w.queue.space
	sp.free, sp.stuck, sp.sweptCommits, sp.heldBy = w.freeBytes(), stuck, commits, w.heldBy
	sp.full = sp.low(&w.sizes) && (sp.full || stuck)
	full := sp.full
	w.queue.swept.fire()
	// Thousands of publishers may be waiting, and while the store is full only state changes can hope.
	if !full || time.Since(w.roomFired) >= sweepInterval {
		w.queue.room.fire()
		w.roomFired = time.Now()
	}
	w.queue.Unlock()

	if full && !w.wasFull {
		stats := w.Stats()
		w.log.Warn("the disk is full: holding publishers back", "used", stats.DiskUsed, "max", stats.MaxDisk, "held_by", stats.HeldBy)
	} else if w.wasFull && !full {
		w.log.Info("the disk has room again")
	}
	w.wasFull = full
}
