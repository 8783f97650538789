package group

import (
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"weir/internal/stream"
	"weir/store"
)

// The methods that read the log are called with the work lock, and without the group's. Only they move
// cursors and spans, so they may look at those unlocked.

const (
	noPos = store.Pos(math.MaxUint64)
	// catchUpSteps bounds the reading that a request does for itself.
	catchUpSteps = 16
)

// scan takes one step in each kind of reading, and reports whether any got somewhere.
func (g *Group) scan() (bool, error) {
	counted, countErr := g.countMore()
	read, readErr := g.readTracks()
	released, releaseErr := g.releaseDelayed()
	redriven, redriveErr := g.readLetters()
	err := errors.Join(countErr, readErr, releaseErr, redriveErr)
	now := g.lock()
	defer g.unlock(now)
	g.troubles[reading] = err
	g.charge(len(g.entries))
	g.unread = g.letters.underway || slices.ContainsFunc(g.tracks, func(t *track) bool { return t.ahead > 0 || t.delays.releasing })
	return err == nil && (counted || read || released || redriven), err
}

// catchUp lets a request see the events that were committed before it, unless they are very many.
func (g *Group) catchUp() {
	g.work.Lock()
	defer g.work.Unlock()
	for range catchUpSteps {
		if g.gone != nil {
			return
		} else if more, _ := g.scan(); !more { // an error stays in the group's troubles
			break
		}
	}
	g.poke()
}

// countMore moves the tally on. A block that is selected whole is counted by its header.
func (g *Group) countMore() (bool, error) {
	type count struct {
		pos       store.Pos
		partition uint16
		events    int
	}
	var counts []count
	q := store.Query{From: g.tally, To: g.service.store.Head(), Select: g.selection.inStream}
	if q.From >= q.To {
		return false, nil
	}
	q.Want = func(h *store.Header) bool {
		first := max(h.Pos, q.From)
		for len(counts) > 0 && counts[len(counts)-1].pos >= first {
			counts = counts[:len(counts)-1] // the store has begun the page again
		}
		share := g.selection.block(h)
		if share == all {
			counts = append(counts, count{first, h.Partition, int(h.End() - first)})
		}
		return share == some
	}
	page, err := g.service.store.Read(q)
	if err != nil {
		return false, err
	}
	for _, b := range page.Blocks {
		c := count{pos: noPos, partition: b.Partition}
		for m := range g.selection.each(b, q.From, page.Next) {
			c.pos, c.events = min(c.pos, m.Pos), c.events+1
		}
		counts = append(counts, c)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, t := range g.tracks {
		if t.ahead == 0 {
			t.cursor = page.Next
		}
	}
	for _, c := range counts {
		if t := g.trackOf(c.partition); c.pos < page.Next {
			t.cursor, t.ahead = min(t.cursor, c.pos), t.ahead+uint64(c.events)
		}
	}
	g.tally, g.moved = page.Next, true
	return true, nil
}

// runningLow reports whether a track should read on. With order per key, many entries may wait for few keys.
func (g *Group) runningLow(t *track) bool {
	available := t.available
	if g.def.KeyOrder {
		available = g.ready.Len()
	}
	return available <= g.readAhead()/2 && g.hasRoom(t)
}

// plan picks the next track that is running low, and says how many events it and the ones after it in the log can use.
func (g *Group) plan() (lead *track, needs []int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i := range g.tracks {
		if t := g.tracks[(g.lead+1+i)%len(g.tracks)]; t.ahead > 0 && g.runningLow(t) {
			lead, g.lead = t, t.index
			break
		}
	}
	if lead == nil {
		return nil, nil
	}
	needs = make([]int, len(g.tracks))
	for i, t := range g.tracks {
		if t.ahead > 0 && t.cursor >= lead.cursor && g.runningLow(t) {
			needs[i] = min(g.readAhead(), g.window()-t.idle)
		}
	}
	return lead, needs
}

// readTracks turns the next events of the tracks that are running low into entries.
func (g *Group) readTracks() (bool, error) {
	lead, needs := g.plan()
	if lead == nil {
		return false, nil
	}
	// A track's stop is the first position that it did not take.
	stops := make([]store.Pos, len(needs))
	for i, t := range g.tracks {
		if stops[i] = g.tally; needs[i] == 0 {
			stops[i] = t.cursor
		}
	}
	page, err := g.service.store.Read(store.Query{
		From: lead.cursor, To: g.tally, Select: g.selection.inStream,
		Enough: func() bool { return needs[lead.index] <= 0 },
		Want: func(h *store.Header) bool {
			t := g.trackOf(h.Partition)
			if h.End() <= t.cursor || max(h.Pos, t.cursor) >= stops[t.index] {
				return false
			}
			share := g.selection.block(h)
			if share == none {
				return false
			} else if needs[t.index] <= 0 {
				stops[t.index] = max(h.Pos, t.cursor)
				return false
			}
			if share == all {
				needs[t.index] -= h.Count
			} else {
				needs[t.index] -= 1 + h.Count/4
			}
			return true
		},
	})
	if err != nil {
		return false, err
	}
	for _, b := range page.Blocks {
		t := g.trackOf(b.Partition)
		stops[t.index] = g.readBlock(t, b, stops[t.index])
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for i, t := range g.tracks {
		if t.cursor = max(t.cursor, min(stops[i], page.Next)); t.cursor == g.tally || t.ahead == 0 {
			g.totals.Lost, t.cursor, t.ahead = g.totals.Lost+t.ahead, g.tally, 0
		}
	}
	g.moved = true
	return true, nil
}

// readBlock admits a block's events before stop, and returns an earlier stop if the track fills up.
func (g *Group) readBlock(t *track, b *store.Block, stop store.Pos) store.Pos {
	g.service.blocks.add(b)
	now := g.lock()
	defer g.unlock(now)
	limit := g.idleLimit(blockSlack)
	for m := range g.selection.each(b, t.cursor, stop) {
		if t.idle >= limit {
			return m.Pos
		}
		t.cursor, t.ahead = m.Pos+1, t.ahead-min(t.ahead, 1)
		due, isDelayed := g.dueOf(m)
		if isDelayed && t.delays.hold(m.Pos, due, g.maxSpans(), g.horizon(now)) {
			g.spansChanged(t)
		} else {
			g.admitEvent(t, m, due, isDelayed, now)
		}
	}
	return stop
}

func (g *Group) admitEvent(t *track, m stream.Message, due moment, isDelayed bool, now store.Instant) {
	e := g.entryFor(t, m)
	if m.Expires {
		left, live := g.service.streams.Remaining(m)
		if !live {
			g.totals.Expired++
			return
		}
		e.expires = now.Add(time.Duration(max(left, 1)) * time.Second)
	}
	if isDelayed {
		if e.due = due.instant(now); e.due > now {
			e.state = delayed
		}
		e.since = max(e.since, e.due)
	}
	g.admit(e, now)
}

func (g *Group) entryFor(t *track, m stream.Message) *entry {
	e := &entry{pos: m.Pos, track: t, since: m.Stored, expires: never, immortal: strings.HasPrefix(m.Topic, stream.DeadLevel+"/")}
	if g.def.KeyOrder {
		e.key = stream.KeyHash(m.Event, g.key)
	}
	return e
}
