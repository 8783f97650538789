package store

import (
	"cmp"
	"fmt"
	"slices"

	"weir/internal/wire"
)

// loss is a range of a lane that the disk has lost.
type loss struct {
	Range
	found Instant
	// before is a position that its events lay before. It is in their generation, or at its end, if that is known.
	before Pos
}

// appendParts appends a loss like l for each of some ranges.
func (l loss) appendParts(losses []loss, ranges []Range) []loss {
	for _, l.Range = range ranges {
		losses = append(losses, l)
	}
	return losses
}

func (l loss) key(lane Lane) string {
	return string(wire.AppendUint(wire.AppendUint(appendLane(nil, lane), l.First), l.before))
}

func rangesOf(losses []loss) []Range {
	ranges := make([]Range, len(losses))
	for i, l := range losses {
		ranges[i] = l.Range
	}
	return ranges
}

func sortLosses(losses []loss) {
	slices.SortFunc(losses, func(a, b loss) int { return cmp.Or(cmp.Compare(a.First, b.First), cmp.Compare(a.before, b.before)) })
}

// setApart trims sorted losses in place, so that what several have stays with the first. Some may become empty.
func setApart(losses []loss) []loss {
	var end Seq
	for i, l := range losses {
		losses[i].First, end = max(l.First, end), max(l.End, end)
	}
	return losses
}

// lossSet is a table of the state that has a record for each loss. Its methods return the changes that keep the two alike.
type lossSet struct {
	table Table
	lanes map[Lane][]loss // sorted
	count int
}

func (s *lossSet) load(table Table, st *state) error {
	*s = lossSet{table, map[Lane][]loss{}, len(st.tables[table])}
	for key, value := range st.tables[table] {
		r := wire.NewReader(append([]byte(key), value...))
		lane, first, before := readLane(r), Seq(r.Uint()), Pos(r.Uint())
		if s.lanes[lane] = append(s.lanes[lane], loss{Range{first, Seq(r.Uint())}, Instant(r.Int()), before}); r.Err() != nil {
			return fmt.Errorf("reading the list of lost events: %w", r.Err())
		}
	}
	for _, losses := range s.lanes {
		sortLosses(losses)
	}
	return nil
}

// splice replaces a lane's losses from one index up to another.
func (s *lossSet) splice(lane Lane, from, to int, with []loss) (changes []Change) {
	for _, l := range s.lanes[lane][from:to] {
		changes = append(changes, Change{Table: s.table, Key: l.key(lane)})
	}
	for _, l := range with {
		changes = append(changes, Change{s.table, l.key(lane), wire.AppendInt(wire.AppendUint(nil, l.End), l.found)})
	}
	s.count += len(with) - (to - from)
	if s.lanes[lane] = slices.Replace(s.lanes[lane], from, to, with...); len(s.lanes[lane]) == 0 {
		delete(s.lanes, lane)
	}
	return changes
}

// revise gives each lane's losses to edit, and keeps what that returns.
func (s *lossSet) revise(edit func(Lane, []loss) []loss) (changes []Change) {
	for lane, old := range s.lanes {
		if losses := edit(lane, slices.Clone(old)); !slices.Equal(losses, old) {
			changes = append(changes, s.splice(lane, 0, len(old), losses)...)
		}
	}
	return changes
}

func (s *lossSet) add(lane Lane, losses []loss) []Change {
	changes := s.splice(lane, 0, 0, losses)
	sortLosses(s.lanes[lane])
	return changes
}
