package group

import (
	"math"
	"slices"
	"time"

	"weir/internal/stream"
	"weir/store"
)

const (
	// delayHorizon is how long before its time a delayed event becomes an entry.
	delayHorizon = 5 * time.Second
	// spanPositions is the width at which a span is closed while the track may have more of them.
	// Retention keeps all of the stream that lies in a span, and a release reads it.
	spanPositions = 1024
	groupSpans    = 1024
	minTrackSpans = 16
)

// moment is a reading of both clocks. An event is due once either has reached its moment:
// a delay follows the steady clock, and a time of day the system's.
type moment struct {
	steady    store.Instant
	unixMilli int64
}

var lastMoment = moment{never, math.MaxInt64}

func (m moment) after(cut moment) bool { return m.steady > cut.steady && m.unixMilli > cut.unixMilli }

func earliest(a, b moment) moment {
	return moment{min(a.steady, b.steady), min(a.unixMilli, b.unixMilli)}
}

func latest(a, b moment) moment {
	return moment{max(a.steady, b.steady), max(a.unixMilli, b.unixMilli)}
}

func (m moment) instant(now store.Instant) store.Instant {
	if m.unixMilli == math.MaxInt64 {
		return m.steady
	}
	return min(m.steady, now+store.Instant(m.unixMilli-time.Now().UnixMilli()))
}

func (g *Group) horizon(now store.Instant) moment {
	return moment{now.Add(delayHorizon), time.Now().Add(delayHorizon).UnixMilli()}
}

// dueOf gives the same answer for an event every time. One with a delay that makes no sense has none.
func (g *Group) dueOf(m stream.Message) (due moment, isDelayed bool) {
	wait, until, err := stream.Delay(m.Event)
	switch {
	case err != nil || wait == 0 && until.IsZero():
		return due, false
	case wait == 0:
		return moment{m.Stored.Add(stream.MaxDelay), until.UnixMilli()}, true
	}
	wait = min(wait, stream.MaxDelay)
	due = moment{m.Stored.Add(wait), math.MaxInt64}
	if sent := time.UnixMilli(m.UnixMilli); !g.service.streams.Local(m.Lane) && store.ClockIsSet(sent) {
		due.unixMilli = sent.Add(wait).UnixMilli() // its time on the way here counts
	}
	return due, true
}

// delays remembers any number of a track's delayed events in bounded memory, as the spans of the log where they lie.
// An event in a span is pending if it is due after the cut. The cut moves on by a release, which reads the spans
// that have events before the next cut. While that is under way, the next cut holds for the positions before released.
type delays struct {
	spans     []span
	cut, next moment
	releasing bool
	released  store.Pos
}

type span struct {
	from, to store.Pos
	pending  uint64
	// soonest is no later than any pending event.
	soonest moment
}

func (g *Group) maxSpans() int { return max(groupSpans/len(g.tracks), minTrackSpans) }

// hold takes an event that lies after every span, unless it is due too soon.
func (d *delays) hold(pos store.Pos, due moment, limit int, horizon moment) bool {
	if len(d.spans) == 0 {
		d.cut, d.releasing = horizon, false
	}
	if !due.after(d.cut) {
		return false
	}
	last := len(d.spans) - 1
	if last >= 0 && pos-d.spans[last].from < spanPositions && (!d.releasing || d.spans[last].from >= d.released) {
		d.spans[last].add(span{pos, pos + 1, 1, due})
	} else if d.spans = append(d.spans, span{pos, pos + 1, 1, due}); len(d.spans) > limit {
		d.mergeSmallest()
	}
	return true
}

func (s *span) add(later span) {
	s.to, s.pending, s.soonest = later.to, s.pending+later.pending, earliest(s.soonest, later.soonest)
}

// mergeSmallest joins the two neighbours that make the narrowest span, but none across the position that a release has reached.
func (d *delays) mergeSmallest() {
	best, size := 0, noPos
	for i := range len(d.spans) - 1 {
		a, b := d.spans[i], d.spans[i+1]
		if b.to-a.from < size && (!d.releasing || b.from < d.released || a.from >= d.released) {
			best, size = i, b.to-a.from
		}
	}
	d.spans[best].add(d.spans[best+1])
	d.spans = slices.Delete(d.spans, best+1, best+2)
}

func (d *delays) pending() (n uint64) {
	for _, s := range d.spans {
		n += s.pending
	}
	return n
}

// nextRelease returns when to begin one, which is a second before it is needed.
func (d *delays) nextRelease(now store.Instant) store.Instant {
	if len(d.spans) == 0 || d.releasing {
		return never
	}
	soonest := lastMoment
	for _, s := range d.spans {
		soonest = earliest(soonest, s.soonest)
	}
	return soonest.instant(now).Add(-time.Second)
}

// nextSpan begins a release if it is time, and returns the next span that it must read, or -1.
func (g *Group) nextSpan(t *track, now store.Instant) int {
	d := &t.delays
	if d.nextRelease(now) <= now {
		d.next, d.releasing, d.released = latest(d.cut, g.horizon(now)), true, 0
	}
	if !d.releasing {
		return -1
	}
	i := slices.IndexFunc(d.spans, func(s span) bool { return s.from >= d.released && !s.soonest.after(d.next) })
	if i < 0 {
		d.cut, d.releasing = d.next, false
		g.spansChanged(t)
	} else if !g.hasRoom(t) {
		return -1
	}
	return i
}

// releaseDelayed reads one page for each track that has events which are soon due.
func (g *Group) releaseDelayed() (progressed bool, err error) {
	for _, t := range g.tracks {
		if len(t.delays.spans) == 0 {
			continue
		}
		now := g.lock()
		i := g.nextSpan(t, now)
		if g.unlock(now); i < 0 {
			continue
		}
		s := t.delays.spans[i]
		page, err := g.service.store.Read(store.Query{From: s.from, To: s.to, Select: g.selection.inStream, Want: func(h *store.Header) bool {
			return g.trackOf(h.Partition) == t && g.selection.block(h) != none
		}})
		if err != nil {
			return false, err
		}
		g.release(t, i, page)
		progressed = true
	}
	return progressed, nil
}

// release divides a span into what stays of the part that has been read, and the rest.
func (g *Group) release(t *track, i int, page store.Page) {
	now := g.lock()
	defer g.unlock(now)
	d := &t.delays
	rest, stays, stop := d.spans[i], span{from: noPos, soonest: lastMoment}, page.Next
	for _, b := range page.Blocks {
		limit := g.idleLimit(blockSlack)
		for m := range g.selection.each(b, rest.from, stop) {
			due, isDelayed := g.dueOf(m)
			if !isDelayed || !due.after(d.cut) {
				continue
			} else if due.after(d.next) {
				stays.from = min(stays.from, m.Pos)
				stays.add(span{m.Pos, m.Pos + 1, 1, due})
			} else if t.idle >= limit {
				stop = m.Pos
				break
			} else {
				g.service.blocks.add(b)
				g.admitEvent(t, m, due, true, now)
			}
			rest.pending -= min(rest.pending, 1)
		}
	}
	var parts []span
	if stays.pending > 0 {
		parts = append(parts, stays)
	}
	if rest.from, d.released = stop, stop; rest.from >= rest.to {
		g.totals.Lost += rest.pending
	} else if rest.pending > 0 {
		parts = append(parts, rest)
	}
	if d.spans = slices.Replace(d.spans, i, i+1, parts...); len(d.spans) > g.maxSpans() {
		d.mergeSmallest()
	}
	d.releasing = len(d.spans) > 0
	g.spansChanged(t)
}

func (g *Group) spansChanged(t *track) { t.spansDirty, g.changed = true, true }
