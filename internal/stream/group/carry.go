package group

import (
	"encoding/base64"
	"maps"
	"slices"
	"sort"
	"strings"

	"weir/internal/wire"
	"weir/store"
)

// Position returns text from which a group at another node goes on with nothing skipped. It can be some hundred KB.
func (g *Group) Position() (string, error) {
	g.work.Lock()
	defer g.work.Unlock()
	g.mu.Lock()
	open := slices.Sorted(maps.Keys(g.entries))
	redriving := g.letters.underway || slices.ContainsFunc(open, func(pos store.Pos) bool { return g.entries[pos].redriven })
	g.mu.Unlock()
	if g.gone != nil {
		return "", g.gone
	} else if redriving {
		return "", invalid("group %q is working through dead letters, which only this node has: take its position after that", g.name)
	}
	// The lanes' ends come first: whatever arrives after that is beyond them, or fills a gap.
	p := position{}
	lanes, _ := g.service.store.Lanes()
	for lane, r := range lanes {
		if lane.Stream != g.selection.stream || !g.selection.fromSite(lane) || g.selection.passesBy(lane) {
			continue
		}
		l := lanePosition{end: r.End}
		for _, gap := range g.service.store.Position(lane).Gaps {
			l.unseen = append(l.unseen, gap.Range)
		}
		l.unseen = coarsen(l.unseen)
		p[lane] = l
	}
	if err := g.markOwed(p, open); err != nil {
		return "", err
	}
	for lane, carried := range g.selection.carried {
		p[lane] = p[lane].with(carried)
	}
	sealed := wire.Seal(p.append(wire.AppendUint(nil, g.selection.stream)), 0)
	if len(sealed) > maxPositionBytes {
		return "", invalid("the position of group %q is larger than %d KB: start the other group from a time", g.name, maxPositionBytes>>10)
	}
	return positionPrefix + base64.RawURLEncoding.EncodeToString(sealed), nil
}

// markOwed goes by the blocks' headers as far as any track has read, and by the store's summaries beyond that.
func (g *Group) markOwed(p position, open []store.Pos) error {
	owe := func(lane store.Lane, r store.Range) {
		if l, ok := p[lane]; ok && r.First < min(r.End, l.end) {
			if l.owed = append(l.owed, store.Range{First: r.First, End: min(r.End, l.end)}); len(l.owed) > 64*maxLaneRanges {
				l.owed = coarsen(l.owed)
			}
			p[lane] = l
		}
	}
	q, read := store.Query{From: g.lowestCursor(), Select: g.selection.inStream}, store.Pos(0)
	if len(open) > 0 {
		q.From = min(q.From, open[0])
	}
	for _, t := range g.tracks {
		if read = max(read, t.cursor); len(t.delays.spans) > 0 {
			q.From = min(q.From, t.delays.spans[0].from)
		}
	}
	q.To = read
	for _, e := range g.service.store.Extents(func(lane store.Lane) bool { return lane.Stream == g.selection.stream }) {
		if e.From >= read && g.selection.site == "" {
			owe(e.Lane, e.Range)
		} else {
			q.To = max(q.To, e.To)
		}
	}
	q.Want = func(h *store.Header) bool {
		between := func(from, to store.Pos) {
			if from, to = max(from, h.Pos), min(to, h.End()); from < to {
				owe(h.Lane, store.Range{First: h.First + store.Seq(from-h.Pos), End: h.First + store.Seq(to-h.Pos)})
			}
		}
		if g.selection.block(h) == none {
			return false
		}
		t := g.trackOf(h.Partition)
		between(t.cursor, noPos)
		for i, _ := slices.BinarySearch(open, h.Pos); i < len(open) && open[i] < h.End(); i++ {
			between(open[i], open[i]+1)
		}
		spans := t.delays.spans
		for i := sort.Search(len(spans), func(i int) bool { return spans[i].to > h.Pos }); i < len(spans) && spans[i].from < h.End(); i++ {
			between(spans[i].from, spans[i].to)
		}
		return false
	}
	for q.From < q.To {
		page, err := g.service.store.Read(q)
		if err != nil {
			return err
		}
		q.From = page.Next
	}
	for lane, l := range p {
		l.owed = coarsen(l.owed)
		p[lane] = l
	}
	return nil
}

// locateCarried finds the first event here that a position has not settled. It refuses one that is owed events which this node will never have.
func (g *Group) locateCarried(text string) (store.Pos, origin, error) {
	encoded, ok := strings.CutPrefix(strings.TrimSpace(text), positionPrefix)
	sealed, decodeErr := base64.RawURLEncoding.DecodeString(strings.Join(strings.Fields(encoded), ""))
	body, sealErr := wire.Unseal(sealed)
	if !ok || decodeErr != nil || sealErr != nil || len(sealed) > maxPositionBytes {
		return 0, origin{}, invalid("%.40q is not a whole position, as `weir group position` prints it", text)
	}
	r := wire.NewReader(body)
	id, p := store.StreamID(r.Uint()), readPosition(r)
	if r.End() != nil || id != g.selection.stream {
		return 0, origin{}, invalid("that position is not one in stream %q", g.streamName)
	}
	st := g.service.store
	from, floor, held := st.Head(), st.Floor(), map[store.Lane][]store.Range{}
	ends, _ := st.Lanes()
	for _, e := range st.Extents(func(lane store.Lane) bool { return lane.Stream == id }) {
		if p.unsettled(e.Lane, e.Range) == none {
			continue
		}
		if from = min(from, max(e.From, floor)); e.From < floor {
			e.From, e.End = floor, e.End+1 // not dense, so that Runs looks at the blocks
		}
		runs, err := st.Runs(e)
		if err != nil {
			return 0, origin{}, err
		}
		for _, run := range runs {
			held[e.Lane] = append(held[e.Lane], run.Range)
		}
	}
	for lane, l := range p {
		if g.willLack(lane, l, ends[lane].End, held[lane]) {
			return 0, origin{}, invalid("the group is owed events from site %q that this node does not hold and will not get: "+
				"let it finish those where it is, or start from a time", g.service.streams.Site(lane))
		}
	}
	return from, origin{carried: p}, nil
}

// willLack takes the lane's end at this node, and the ranges of it that are held.
func (g *Group) willLack(lane store.Lane, l lanePosition, end store.Seq, held []store.Range) bool {
	if !g.selection.fromSite(lane) {
		return false
	} else if g.selection.passesBy(lane) {
		return len(l.owed) > 0
	}
	self := g.service.store.Origin().Node
	comes := lane.Reach == store.ReachEverywhere || lane.Reach == store.ReachUp && g.service.registry.Topology().Hears(self, lane.Node)
	held = slices.Concat(held, l.unseen)
	slices.SortFunc(held, byFirst)
	// The group is also owed whatever has followed the position.
	return !covers(held, store.Range{First: l.end, End: end}) || slices.ContainsFunc(l.owed, func(owed store.Range) bool {
		return owed.End > end && !comes || !covers(held, owed.Intersection(store.Range{End: end}))
	})
}
