package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"weir/internal/wire"
)

const (
	// The wantedList may take an eighth of the budget for state, at about lossRecordBytes for each record.
	lossRecordBytes = 100
	maxLossRecords  = 1 << 17
	// listPatience is how long retention waits for the list to be synced. A commit can itself be waiting for retention.
	listPatience = 5 * time.Second
)

func (s *sizes) lossRecords() int { return int(min(s.state/8/lossRecordBytes, maxLossRecords)) }

var errUnlisted = errors.New("cannot work out which events the disk has lost")

// awaitList comes before retention frees or hides anything, and after it has asked
// the readers: one that has passed over damage has noted it by then.
func (w *sweeper) awaitList() error {
	if err := w.listLosses(context.Background(), false); errors.Is(err, ErrClosed) {
		return err
	} else if err != nil {
		return fmt.Errorf("%w: %w", errUnlisted, err)
	}
	w.wanted.mu.Lock()
	saved := w.wanted.saved
	w.wanted.mu.Unlock()
	if saved != w.awaited {
		w.awaited = saved
		select {
		case <-saved:
		case <-time.After(listPatience):
		}
	}
	return nil
}

// isListingDue reports whether there is news of damage or, with always, any damage at all.
func (s *Store) isListingDue(always bool) (damaged uint64, due bool) {
	damaged, _ = s.damage.counts()
	s.wanted.mu.Lock()
	defer s.wanted.mu.Unlock()
	return damaged, damaged != s.wanted.listed || always && damaged > 0
}

// listLosses brings the list up to date with the log.
func (s *Store) listLosses(ctx context.Context, always bool) error {
	if _, due := s.isListingDue(always); !due {
		return nil
	}
	w := &s.wanted
	w.listing.Lock()
	defer w.listing.Unlock()
	damaged, due := s.isListingDue(always)
	if !due {
		return nil
	}
	lanes, err := s.findLosses(ctx)
	if err != nil {
		return err
	}
	chain, floor := s.snapshot()
	r := revision{w, lanes, chain[0].start, floor, s.Now()}

	s.queue.Lock()
	defer s.queue.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.queue.stopped != nil {
		return s.queue.stopped
	}
	if changes := r.apply(s.sizes.lossRecords()); len(changes) > 0 || w.listed != damaged {
		saved := make(chan struct{})
		s.enqueue(0, append(changes, Change{metaTable, listedKey, wire.AppendUint(nil, damaged)}), func(error) { close(saved) })
		w.listed, w.saved = damaged, saved
		w.news.fire()
	}
	return nil
}

// revision is what one census does to the list, which is locked.
type revision struct {
	*wantedList
	lanes map[Lane]*census
	// start and floor are the log's.
	start, floor Pos
	now          Instant
}

// apply leaves the list with no more than so many records. A new loss that finds no room is left for a later census.
// Retention does not wait for that, or a failing disk would stop the node for good.
func (r revision) apply(most int) []Change {
	needed := 0
	for _, c := range r.lanes {
		needed += 2 * len(c.news)
	}
	changes := r.dropRefuted()
	changes = append(changes, r.forgetOldest(r.lost.count+r.judged.count+needed-most)...)
	for lane, c := range r.lanes {
		news := c.news[:min(len(c.news), max(0, most-r.lost.count-r.judged.count)/2)]
		for i := range news {
			news[i].found = r.now
		}
		changes = append(append(changes, r.lost.add(lane, news)...), r.judged.add(lane, news)...)
	}
	return changes
}

// dropRefuted takes off the list what the log has after all, and the judgements of that and of generations that have gone.
func (r revision) dropRefuted() []Change {
	refuted := map[Lane][]Range{}
	changes := r.lost.revise(func(lane Lane, losses []loss) (rest []loss) {
		for _, l := range setApart(losses) {
			var left []Range
			if c := r.lanes[lane]; c != nil {
				left = c.unrefuted(l.Range)
			}
			// After a lost change, what has turned up is a repair, and the judgement stands.
			if rest = l.appendParts(rest, left); r.listed > 0 {
				refuted[lane] = append(refuted[lane], without(l.Range, left)...)
			}
		}
		return rest
	})
	return append(changes, r.judged.revise(func(lane Lane, losses []loss) (rest []loss) {
		for _, l := range losses {
			if l.before > r.start {
				rest = l.appendParts(rest, without(l.Range, refuted[lane]))
			}
		}
		sortLosses(rest)
		return rest
	})...)
}

// forgetOldest takes off the list at least so many of the losses that are missed no more, or all of them.
func (r revision) forgetOldest(count int) []Change {
	var found []Instant
	for _, losses := range r.lost.lanes {
		for _, l := range losses {
			if !l.isMissed(r.floor, r.now) {
				found = append(found, l.found)
			}
		}
	}
	if count = min(count, len(found)); count <= 0 {
		return nil
	}
	slices.Sort(found)
	return r.lost.revise(func(_ Lane, losses []loss) []loss {
		return slices.DeleteFunc(losses, func(l loss) bool { return l.found <= found[count-1] && !l.isMissed(r.floor, r.now) })
	})
}
