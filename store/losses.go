package store

import (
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
// Neither proof outlasts retention, so what they find goes on the wantedList.

// maimed is an extent that lacks events, with the number that it lacks as its Events.
type maimed struct {
	Extent
	// judged has the numbers, sorted and apart, that an earlier census has found to be among those.
	judged []Range
}

// census is what the log has of one lane.
type census struct {
	Position
	// accounted has the numbers that are intact or in gaps.
	accounted []Range
	maimed    []maimed
	knowledge
	// news is what the log proves to be lost and the list did not know, sorted and apart.
	// unnamed counts the further events that are lost, but whose numbers cannot be told.
	news    []loss
	unnamed uint64
}

// judge finds the news, given the number from which retention has freed nothing and a position that all damage lies before.
func (c *census) judge(unfreed Seq, damageEnd Pos) {
	certain := without(Range{unfreed, c.End}, c.accounted)
	var proved []loss
	for _, e := range c.maimed {
		absent := withoutAll(without(e.Range, c.accounted), e.judged)
		lacking := e.Events - min(e.Events, e.Len()-eventsIn(without(e.Range, e.judged)))
		if eventsIn(absent) > lacking {
			absent = withoutAll(absent, []Range{{0, unfreed}})
			c.unnamed += lacking - min(lacking, eventsIn(absent))
		}
		if eventsIn(absent) <= lacking {
			proved = loss{before: e.To}.appendParts(proved, absent)
		}
	}
	proved = loss{before: damageEnd}.appendParts(proved, withoutAll(certain, merged(rangesOf(proved))))
	sortLosses(proved)
	for _, l := range setApart(proved) {
		c.news = l.appendParts(c.news, without(l.Range, c.wanted))
	}
}

// unrefuted returns what is left of some earlier losses without what the log has now, or has never had.
func (c *census) unrefuted(ranges ...Range) (rest []Range) {
	for _, r := range ranges {
		rest = append(rest, without(Range{r.First, min(r.End, c.End)}, c.accounted)...)
	}
	return rest
}

// findLosses has an entry for every lane.
func (s *Store) findLosses(ctx context.Context) (map[Lane]*census, error) {
	lanes, unfreed, err := s.takeCensus(ctx)
	for errors.Is(err, errRemoved) {
		lanes, unfreed, err = s.takeCensus(ctx)
	}
	if err != nil {
		return nil, err
	}
	for lane, c := range lanes {
		from, err := s.unfreedFrom(lane, c, unfreed)
		if err != nil {
			return nil, err
		}
		c.judge(from, s.damage.end())
	}
	return lanes, nil
}

// takeCensus also returns the position from which retention has freed nothing.
func (s *Store) takeCensus(ctx context.Context) (lanes map[Lane]*census, unfreed Pos, _ error) {
	// The list is read first, so that a repair is either on it or in the log.
	v, known := &s.view, s.wanted.known()
	v.RLock()
	chain, floor := v.sight(), v.floor
	lanes = make(map[Lane]*census, len(v.total.lanes))
	for key, n := range v.total.lanes {
		lanes[key.lane()] = &census{Position: Position{n.end, v.gaps[key.lane()]}, knowledge: known[key.lane()]}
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
		e := held.export()
		expired := e.To <= floor || e.From < floor && !s.damage.touches(floor, e.To)
		if c := lanes[e.Lane]; intact[e.Lane] < e.Events && !expired {
			e.Events -= intact[e.Lane]
			c.maimed = append(c.maimed, maimed{e, c.judgedIn(g)})
		}
	}
	return err
}

func (k *knowledge) judgedIn(g *sighting) (ranges []Range) {
	for _, l := range k.judged {
		if g.start < l.before && l.before <= g.end {
			ranges = append(ranges, l.Range)
		}
	}
	return merged(ranges)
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
