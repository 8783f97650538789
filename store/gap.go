package store

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"weir/internal/wire"
)

// gapsTable is keyed by lane and first number.
const gapsTable Table = "store.gaps"

// GapReason says why a range of a lane did not arrive.
type GapReason uint8

// The values are stored, and sent between nodes.
const (
	GapExpired   GapReason = 1 // the sender's retention had freed it
	GapDamaged   GapReason = 2 // the sender's disk had lost it
	GapTooLarge  GapReason = 3 // the receiver could not take it
	GapDropped   GapReason = 4 // its stream drops the oldest when full
	GapElsewhere GapReason = 5 // it went by another link, and may still come
	GapBefore    GapReason = 6 // it is from before this node was owed it
)

func (r GapReason) String() string {
	switch r {
	case GapExpired:
		return "retention had freed them"
	case GapDamaged:
		return "a disk had lost them"
	case GapTooLarge:
		return "they were too large"
	case GapDropped:
		return "their stream drops the oldest when full"
	case GapElsewhere:
		return "they went by another link, and may still come"
	case GapBefore:
		return "they are from before this node was owed them"
	}
	return fmt.Sprintf("reason %d", uint8(r))
}

// Lost reports whether a gap with this reason is a loss.
func (r GapReason) Lost() bool { return r != GapElsewhere && r != GapBefore }

// Gap is a range of a lane that this node lacks although it has gone on with
// what follows. It stays on record so that it can be filled.
type Gap struct {
	Lane Lane
	Range
	Reason GapReason
}

// Position says which events of a lane this node has ever had: those before End
// that are in no gap.
type Position struct {
	End Seq
	// Gaps are sorted and do not overlap. They are shared: do not change them.
	Gaps []Gap
}

// Position returns a lane's position as of the last commit.
func (s *Store) Position(lane Lane) Position {
	s.view.RLock()
	defer s.view.RUnlock()
	return Position{s.view.total.lanes[lane.key()].end, s.view.gaps[lane]}
}

// Gaps returns every recorded gap, with those of each lane together and in order.
func (s *Store) Gaps() (all []Gap) {
	s.view.RLock()
	defer s.view.RUnlock()
	for _, gaps := range s.view.gaps {
		all = append(all, gaps...)
	}
	return all
}

// skip adds a gap that begins at End, and returns the change that records it.
func (p *Position) skip(g Gap) Change {
	if n := len(p.Gaps); n > 0 && p.Gaps[n-1].End == g.First && p.Gaps[n-1].Reason == g.Reason {
		g.First, p.Gaps = p.Gaps[n-1].First, p.Gaps[:n-1]
	}
	p.End, p.Gaps = g.End, append(p.Gaps, g)
	return g.change()
}

// covering returns the run of gaps that has every number of r. It is empty if there is none.
func (p *Position) covering(r Range) (first, end int) {
	first = sort.Search(len(p.Gaps), func(i int) bool { return p.Gaps[i].End > r.First })
	for end = first; r.First < r.End; end++ {
		if end == len(p.Gaps) || p.Gaps[end].First > r.First {
			return 0, 0
		}
		r.First = p.Gaps[end].End
	}
	return first, end
}

// fill takes r out of the gaps that cover it, and returns the changes that record that.
func (p *Position) fill(r Range) (changes []Change) {
	first, end := p.covering(r)
	for _, g := range p.Gaps[first:end] {
		changes = append(changes, Change{Table: gapsTable, Key: g.key()})
	}
	before, after := p.Gaps[first], p.Gaps[end-1]
	before.End, after.First = r.First, r.End
	rest := slices.DeleteFunc([]Gap{before, after}, func(g Gap) bool { return g.Len() == 0 })
	for _, g := range rest {
		changes = append(changes, g.change())
	}
	p.Gaps = slices.Replace(p.Gaps, first, end, rest...)
	return changes
}

func (g Gap) key() string { return string(wire.AppendUint(appendLane(nil, g.Lane), g.First)) }

func (g Gap) change() Change {
	return Change{gapsTable, g.key(), wire.AppendUint(wire.AppendUint(nil, g.End), g.Reason)}
}

func (v *view) loadGaps() error {
	lanes := map[Lane][]Gap{}
	for key, value := range v.state.tables[gapsTable] {
		r := wire.NewReader(append([]byte(key), value...))
		g := Gap{readLane(r), Range{Seq(r.Uint()), Seq(r.Uint())}, GapReason(r.Uint())}
		if r.Err() != nil {
			return fmt.Errorf("reading the record of gaps: %w", r.Err())
		}
		lanes[g.Lane] = append(lanes[g.Lane], g)
	}
	for lane, gaps := range lanes {
		slices.SortFunc(gaps, func(a, b Gap) int { return cmp.Compare(a.First, b.First) })
		v.setGaps(lane, v.setApart(gaps))
	}
	return nil
}

// setApart cuts from sorted gaps, and from their records, what an earlier one covers. A lost
// fill leaves a gap beside what later ones have made of it, and no node takes such a position.
func (v *view) setApart(gaps []Gap) (apart []Gap) {
	var end Seq
	var moved []Change
	for _, g := range gaps {
		if g.First < end {
			v.state.apply(Change{Table: gapsTable, Key: g.key()})
			if g.First = end; g.End <= end {
				continue
			}
			moved = append(moved, g.change())
		}
		apart, end = append(apart, g), g.End
	}
	// These come last, since one may take the key of another that has been cut.
	for _, c := range moved {
		v.state.apply(c)
	}
	return apart
}

// setGaps replaces a lane's gaps with a slice that will never change.
func (v *view) setGaps(lane Lane, gaps []Gap) {
	v.missing += lostEvents(gaps) - lostEvents(v.gaps[lane])
	if len(gaps) == 0 {
		delete(v.gaps, lane)
		return
	}
	v.gaps[lane] = slices.Clip(gaps)
	v.total.raise(lane.key(), laneCounter{end: gaps[len(gaps)-1].End})
}

func lostEvents(gaps []Gap) (n uint64) {
	for _, g := range gaps {
		if g.Reason.Lost() {
			n += g.Len()
		}
	}
	return n
}
