package store

import (
	"context"
	"errors"
	"time"

	"weir/store/internal/kv"
)

const (
	// The first pass lets a node that has just started get on with its clients.
	scrubDelay    = 5 * time.Second
	scrubInterval = 24 * time.Hour
	// After each scrubStepBytes the scrubber rests scrubRest, or restFactor times as long as they took.
	scrubStepBytes = 1 << 20
	scrubRest      = 100 * time.Millisecond
	// retryInterval follows a failure to read that is not damage, such as a shortage of descriptors.
	retryInterval = time.Minute
)

// scrubber is the one goroutine that looks for damage, and works out what it has cost.
// Damage that waited for a reader might be found only after every neighbour had freed its copy.
type scrubber struct {
	*Store
	// It has read unrested bytes since restedAt.
	unrested int64
	restedAt time.Time
}

func (w *scrubber) run() {
	pass := time.NewTimer(scrubDelay)
	defer pass.Stop()
	// What an earlier run found is no news, and would otherwise not be asked for until a whole pass had ended.
	if w.Stats().UnrepairedEvents > 0 {
		w.damageBell.Ring()
	}
	for {
		var err error
		select {
		case <-pass.C:
			err = w.pass()
			pass.Reset(scrubInterval)
		case <-w.damageBell:
			err = w.takeStock()
		case <-w.closing:
			return
		}
		if errors.Is(err, ErrClosed) {
			return
		} else if err != nil {
			w.log.Warn("cannot check the log for damage; trying again in a minute", "reason", err)
			pass.Reset(retryInterval)
		}
	}
}

// pass reads the sealed generations. The newest go first: a node that is often restarted may never finish, and those are the likeliest to have a copy.
func (w *scrubber) pass() error {
	chain, _ := w.snapshot()
	w.restedAt = time.Now()
	for i := len(chain) - 2; i >= 0; i-- {
		// A thinned copy was checked as it was made.
		if err := w.scrub(&chain[i]); err != nil && !errors.Is(err, errRemoved) {
			return err
		}
		select {
		case <-w.damageBell:
			if err := w.takeStock(); err != nil {
				return err
			}
		default:
		}
	}
	return w.takeStock()
}

func (w *scrubber) scrub(g *sighting) error {
	var restErr error
	err := w.eachIntact(g, func(rec *blockRecord) bool {
		if w.unrested += rec.diskBytes; w.unrested >= scrubStepBytes {
			restErr = w.rest()
		}
		return restErr == nil
	})
	return errors.Join(err, restErr)
}

func (w *scrubber) rest() error {
	select {
	case <-time.After(max(scrubRest, min(restFactor*time.Since(w.restedAt), retryInterval))):
	case <-w.closing:
		return ErrClosed
	}
	w.unrested, w.restedAt = 0, time.Now()
	return nil
}

// takeStock also has the state saved afresh. It is whole in memory, whatever has become of its edits and its checkpoint on disk.
func (w *scrubber) takeStock() error {
	w.checkpointWanted.Store(true)
	w.sweepBell.Ring()
	return w.listLosses(context.Background(), true)
}

// eachIntact visits the headers of a generation's blocks that pass their checksums, until visit returns false. It notes the rest as damage.
func (s *Store) eachIntact(g *sighting, visit func(*blockRecord) bool) error {
	gone, err := s.holesOf(g.generation)
	if err != nil {
		return err
	}
	page := Page{Next: g.start}
	for rec, err := range s.records(g.generation, g.start, g.end, false) {
		if errors.Is(err, kv.ErrDamaged) {
			break
		} else if err != nil {
			return err
		}
		s.passMissing(&page, gone, rec.Pos)
		if page.Next = rec.End(); !visit(rec) {
			return nil
		}
	}
	s.passMissing(&page, gone, g.end)
	return nil
}
