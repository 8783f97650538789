package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
)

// Damage is known by position, and a neighbour knows events by lane and number.
// A number that has arrived and is in no intact block is either lost or freed by
// retention, and to fetch a freed one would bring it back to life. So it counts
// as lost only where one of two things proves that:
//
//   - an extent lacks no more numbers than it has lost events, or
//   - retention has freed nothing that arrived after an earlier block of the lane.
//
// All of this is worked out from the log, so nothing of it is stored.

// laneLoss is what the disk has lost of one lane and not got back.
type laneLoss struct {
	// ranges are sorted and apart.
	ranges []Range
	// uncertain means that there may be more.
	uncertain bool
}

func (l laneLoss) events() (n uint64) {
	for _, r := range l.ranges {
		n += r.Len()
	}
	return n
}

// census is what the log has of one lane.
type census struct {
	Position
	// accounted has the numbers that are intact or in gaps.
	accounted []Range
	// maimed has the extents that lack events, each with the number that it lacks as its Events.
	maimed []Extent
}

// findLosses has an entry for each lane that has been damaged, even if all of it is repaired.
func (s *Store) findLosses(ctx context.Context) (map[Lane]laneLoss, error) {
	lanes, unfreed, err := s.takeCensus(ctx)
	for errors.Is(err, errRemoved) {
		lanes, unfreed, err = s.takeCensus(ctx)
	}
	if err != nil {
		return nil, err
	}
	losses := map[Lane]laneLoss{}
	for lane, c := range lanes {
		from, err := s.unfreedFrom(lane, c, unfreed)
		if err != nil {
			return nil, err
		}
		loss := laneLoss{ranges: without(Range{from, c.End}, c.accounted)}
		for _, e := range c.maimed {
			if absent := (laneLoss{ranges: without(e.Range, c.accounted)}); absent.events() <= e.Events {
				loss.ranges = append(loss.ranges, absent.ranges...)
			} else if e.First < from {
				loss.uncertain = true
			}
		}
		if loss.ranges = merged(loss.ranges); len(loss.ranges)+len(c.maimed) > 0 {
			losses[lane] = loss
		}
	}
	return losses, nil
}

// takeCensus also returns the position from which retention has freed nothing.
func (s *Store) takeCensus(ctx context.Context) (lanes map[Lane]*census, unfreed Pos, _ error) {
	v := &s.view
	v.RLock()
	chain, floor := v.sight(), v.floor
	lanes = make(map[Lane]*census, len(v.total.lanes))
	for key, n := range v.total.lanes {
		lanes[key.lane()] = &census{Position: Position{n.end, v.gaps[key.lane()]}}
	}
	v.RUnlock()

	var end Pos
	for i := range chain {
		g := &chain[i]
		if g.thinned() {
			unfreed = g.end
		} else if g.start != end {
			unfreed = g.start
		}
		if err := errors.Join(ctx.Err(), s.countIn(g, floor, lanes)); err != nil {
			return nil, 0, err
		}
		end = g.end
	}
	for _, c := range lanes {
		c.settle()
	}
	return lanes, max(unfreed, floor), nil
}

// countIn reads a generation only if its summary does not say which numbers it has.
func (s *Store) countIn(g *sighting, floor Pos, lanes map[Lane]*census) error {
	if !slices.ContainsFunc(g.extents, func(e extent) bool { return !s.Dense(e.export()) }) {
		for _, e := range g.extents {
			lanes[e.lane.Value()].account(e.Range)
		}
		return nil
	}
	intact := map[Lane]uint64{}
	err := s.eachIntact(g, func(rec *blockRecord) bool {
		lanes[rec.Lane].account(Range{rec.First, rec.EndSeq()})
		intact[rec.Lane] += uint64(rec.Count)
		return true
	})
	for _, held := range g.extents {
		if e := held.export(); intact[e.Lane] < e.Events && e.To > floor {
			e.Events -= intact[e.Lane]
			lanes[e.Lane].maimed = append(lanes[e.Lane].maimed, e)
		}
	}
	return err
}

func (c *census) account(r Range) {
	if n := len(c.accounted) - 1; n >= 0 && c.accounted[n].End == r.First {
		c.accounted[n].End = r.End
	} else {
		c.accounted = append(c.accounted, r)
	}
}

// settle adds the gaps to what is accounted for, and puts that in order.
func (c *census) settle() {
	for _, g := range c.Gaps {
		c.accounted = append(c.accounted, g.Range)
	}
	c.accounted = merged(c.accounted)
}

// unfreedFrom returns a number from which all of a lane arrived at or after a position.
func (s *Store) unfreedFrom(lane Lane, c *census, pos Pos) (Seq, error) {
	if pos == 0 {
		return 0, nil
	} else if len(c.accounted) == 0 {
		return c.End, nil
	} else if only := c.accounted[0]; only.End == c.End {
		return only.First, nil // nothing is absent from there on, whenever it came
	}
	// Whatever has a higher number than a block that came in order has come after it.
	h, err := s.find(pos,
		func(sum *summary) bool {
			return slices.ContainsFunc(sum.extents, func(e extent) bool { return e.lane.Value() == lane })
		},
		func(h *Header) bool { return h.Lane == lane && !h.Late })
	if h.Count == 0 {
		return c.End, err
	}
	return h.First, err
}

// merged sorts ranges in place, and joins those that touch.
func merged(ranges []Range) []Range {
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.First, b.First) })
	out := ranges[:0]
	for _, r := range ranges {
		if n := len(out) - 1; n >= 0 && r.First <= out[n].End {
			out[n].End = max(out[n].End, r.End)
		} else {
			out = append(out, r)
		}
	}
	return out
}

// without returns what some sorted ranges leave of r.
func without(r Range, taken []Range) (rest []Range) {
	for _, t := range taken {
		if !t.Overlaps(r) {
			continue
		}
		if t.First > r.First {
			rest = append(rest, Range{r.First, t.First})
		}
		r.First = t.End
	}
	if r.Len() > 0 {
		rest = append(rest, r)
	}
	return rest
}
