package store

import (
	"context"
	"errors"
	"slices"
)

// Blame tells one reader, page by page, how much of the damage that it passes may be of its stream.
//
// Damage is known by position, and a damaged block cannot say whose it was. But a generation's summary
// counts each lane's events, so the intact blocks show how many each lane lacks. If that explains all
// of the generation's damage, the other streams have lost nothing there. What it does not explain,
// such as a lost end of the log, counts against every stream.
//
// Which of several damaged ranges was the stream's is not known, so the first are taken for it. A reader
// may thus be told of a loss early, or of one just outside what it reads, but is never told of too few.
type Blame struct {
	store  *Store
	stream StreamID
	// verdict is on the last generation in which the reader has met damage.
	verdict verdict
}

// verdict is what a stream may have lost in one generation.
type verdict struct {
	end Pos
	// damage is that of every stream, in order. The stream's own lies within suspect.
	damage  []posRange
	suspect posRange
	// lost events, at most, are still to be told of, and unrepaired of them have no copy.
	lost, unrepaired uint64
}

// Blame returns one for a reader that goes through a stream in log order.
func (s *Store) Blame(stream StreamID) *Blame { return &Blame{store: s, stream: stream} }

// Share takes the answer to a query that has a To and no Select. It returns how many of the page's damaged
// events may be the stream's, and how many of those, at least, have an intact copy before To.
// The first damage in a generation has it read that generation's headers.
func (b *Blame) Share(ctx context.Context, q Query, page Page) (damaged, repaired uint64, err error) {
	if page.Damaged == 0 {
		return 0, 0, nil
	}
	// All of a page's damage is in the generation where it ends.
	v, passed := &b.verdict, posRange{q.From, page.Next}
	if passed.to > v.end {
		if *v, err = b.judge(ctx, passed.to-1, q.To); errors.Is(err, errRemoved) {
			return b.Share(ctx, q, page) // the chain has changed
		} else if err != nil {
			return 0, 0, err
		}
	}
	if v.damagedIn(passed) != page.Damaged {
		return page.Damaged, 0, nil // the disk has not answered the same twice, so the verdict proves nothing
	}
	damaged = min(v.lost, v.damagedIn(passed.intersection(v.suspect)))
	missing := min(v.unrepaired, damaged)
	v.lost, v.unrepaired = v.lost-damaged, v.unrepaired-missing
	return damaged, damaged - missing, nil
}

func (v *verdict) damagedIn(r posRange) (n uint64) {
	for _, d := range v.damage {
		n += d.intersection(r).len()
	}
	return n
}

// judge returns the verdict on the generation that has a position. Only copies before head count.
func (b *Blame) judge(ctx context.Context, pos, head Pos) (verdict, error) {
	chain, _ := b.store.snapshot()
	i := slices.IndexFunc(chain, func(g sighting) bool { return g.start <= pos && pos < g.end })
	if i < 0 {
		return verdict{}, nil
	}
	g := &chain[i]
	damage, intact, own, err := b.examine(ctx, g)
	if err != nil {
		return verdict{}, err
	}
	v := verdict{end: g.end, damage: damage, suspect: posRange{g.end, g.start}}
	var explained uint64
	for _, held := range g.extents {
		e := held.export()
		e.Events -= min(e.Events, intact[e.Lane])
		if explained += e.Events; e.Events > 0 && e.Lane.Stream == b.stream {
			v.lost, v.suspect = v.lost+e.Events, posRange{min(v.suspect.from, e.From), max(v.suspect.to, e.To)}
			if c := own[e.Lane]; c != nil {
				c.maimed = append(c.maimed, maimed{Extent: e})
			} else {
				v.unrepaired += e.Events
			}
		}
	}
	uncopied, err := b.store.countUncopied(ctx, own, g.end, head)
	if err != nil {
		return verdict{}, err
	}
	v.unrepaired += uncopied
	whole := posRange{g.start, g.end}
	if all := v.damagedIn(whole); explained < all {
		v.suspect, v.lost, v.unrepaired = whole, v.lost+all-explained, v.unrepaired+all-explained
	} else if explained > all { // the summary is at odds with the holes
		v.suspect, v.lost, v.unrepaired = whole, all, all
	}
	return v, nil
}

// examine reads a generation for its damage, the count of each lane's intact events, and the numbers of the stream's.
// It leaves out the numbers of a lane that came out of order. A summary that was made again may then have a loss
// outside its range and another generation's inside, so that no copy proves anything.
func (b *Blame) examine(ctx context.Context, g *sighting) (damage []posRange, intact map[Lane]uint64, own map[Lane]*census, _ error) {
	gone, err := b.store.holesOf(g.generation)
	if err != nil {
		return nil, nil, nil, err
	}
	intact, own = map[Lane]uint64{}, map[Lane]*census{}
	for _, e := range g.extents {
		if lane := e.lane.Value(); lane.Stream == b.stream {
			own[lane] = &census{}
		}
	}
	next := g.start
	passTo := func(pos Pos) {
		for r, isHole := range gone.split(next, pos) {
			if !isHole {
				damage = append(damage, r)
			}
		}
	}
	err = b.store.eachIntact(g, func(rec *blockRecord) bool {
		passTo(rec.Pos)
		next, intact[rec.Lane] = rec.End(), intact[rec.Lane]+uint64(rec.Count)
		if rec.Late || rec.arrivals.late > 0 {
			delete(own, rec.Lane)
		} else if c := own[rec.Lane]; c != nil {
			c.account(Range{rec.First, rec.EndSeq()})
		}
		return ctx.Err() == nil
	})
	passTo(g.end)
	return damage, intact, own, errors.Join(err, ctx.Err())
}

// countUncopied returns how many, at most, of the events that a generation has lost have no copy between its end and head.
// Copies must be found, because the range in a summary that was made again may leave out a lost number.
// And no number may be absent, because a copy within the range may be for another generation's loss.
func (s *Store) countUncopied(ctx context.Context, lanes map[Lane]*census, end, head Pos) (n uint64, _ error) {
	q, copies := Query{To: head}, map[Lane]uint64{}
	q.Select = func(e Extent) bool {
		c := lanes[e.Lane]
		return c != nil && slices.ContainsFunc(c.maimed, func(m maimed) bool { return m.Overlaps(e.Range) })
	}
	q.Want = func(h *Header) bool {
		lanes[h.Lane].account(Range{h.First, h.EndSeq()})
		if h.Repaired && h.Pos >= end {
			copies[h.Lane] += uint64(h.Count)
		}
		return false
	}
	for q.From < q.To {
		page, err := s.Read(q)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return 0, err
		}
		q.From = page.Next
	}
	for lane, c := range lanes {
		c.Position = s.Position(lane)
		c.settle()
		for _, e := range c.maimed {
			absent := eventsIn(without(e.Range, c.accounted))
			n += max(min(e.Events, absent), e.Events-min(e.Events, copies[lane]))
		}
	}
	return n, nil
}
