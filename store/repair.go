package store

import (
	"math/rand/v2"
	"slices"
	"sort"

	"weir/internal/wire"
)

// maxOldLosses keeps the losses that nobody has had a copy of for a week from crowding out new ones, or filling a thin link.
const maxOldLosses = 64

// Losses returns ranges that the disk is known to have lost and that Repair would take, and a channel that is closed
// when there may be others. They are all that count as unrepaired, and a few of the older ones, picked at random.
func (s *Store) Losses() (map[Lane][]Range, <-chan struct{}) {
	w, floor, now := &s.wanted, s.Floor(), s.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.listed == 0 {
		return nil, w.news.wait()
	}
	lost, old := map[Lane][]Range{}, []Gap{}
	for lane, losses := range w.lost.lanes {
		for _, l := range losses {
			if l.isMissed(floor, now) {
				lost[lane] = append(lost[lane], l.Range)
			} else {
				old = append(old, Gap{Lane: lane, Range: l.Range})
			}
		}
	}
	for _, i := range rand.Perm(len(old))[:min(len(old), maxOldLosses)] {
		lost[old[i].Lane] = append(lost[old[i].Lane], old[i].Range)
	}
	for lane, ranges := range lost {
		lost[lane] = merged(ranges)
	}
	return lost, w.news.wait()
}

// Repair appends another node's copy of a block that this disk has lost, with Late and
// Repaired set. It ignores any other block. It does not wait for room, but returns ErrFull.
func (s *Store) Repair(b *Block) error {
	w, repair := &s.wanted, Gap{b.Lane, Range{b.First, b.EndSeq()}, GapDamaged}
	if !w.wants(repair) {
		return nil
	}
	size, repaired := int64(b.Size()+eventOverheadBytes+3*lossRecordBytes), *b
	repaired.Repaired = true
	s.queue.Lock()
	defer s.queue.Unlock()
	if err := s.admit(size, s.sizes.keptFromLinks); err != nil {
		return err
	}
	// Another neighbour's copy may have come while this one waited.
	if changes := w.take(repair); changes != nil {
		d := s.queue.open.newDraft()
		d.received, d.late = &repaired, true
		s.enqueue(size, changes, w.settle)
	}
	return nil
}

func (w *wantedList) wants(repair Gap) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, _, ok := w.covering(repair)
	return ok
}

// covering returns the run of a lane's losses that has all of a repair.
func (w *wantedList) covering(repair Gap) (from, to int, ok bool) {
	losses := w.lost.lanes[repair.Lane]
	from = sort.Search(len(losses), func(i int) bool { return losses[i].End > repair.First })
	to = from + sort.Search(len(losses)-from, func(i int) bool { return losses[from+i].First >= repair.End })
	return from, to, w.listed > 0 && len(without(repair.Range, rangesOf(losses[from:to]))) == 0
}

// take returns the changes that go with a repair, or nil if it is not wanted.
func (w *wantedList) take(repair Gap) []Change {
	w.mu.Lock()
	defer w.mu.Unlock()
	from, to, ok := w.covering(repair)
	if !ok {
		return nil
	}
	var rest []loss
	for _, l := range w.lost.lanes[repair.Lane][from:to] {
		rest = l.appendParts(rest, without(l.Range, []Range{repair.Range}))
	}
	w.coming, w.repaired = append(w.coming, repair), w.repaired+repair.Len()
	return append(w.lost.splice(repair.Lane, from, to, rest), Change{metaTable, repairedKey, wire.AppendUint(nil, w.repaired)})
}

// settle is told of each repair's commit, in order. If that has failed, so has the store.
func (w *wantedList) settle(err error) {
	if err != nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.coming = slices.Delete(w.coming, 0, 1)
}
