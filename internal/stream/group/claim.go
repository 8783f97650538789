package group

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"weir/internal/registry"
	"weir/store"
)

type stretch struct{ from, to store.Pos }

// claim is what retention must keep for a group. It follows what is on disk, so that a crash finds its events.
type claim struct {
	// stretches are sorted and apart. The last has no end.
	stretches []stretch
	// letters is where the dead letters begin that may yet be sent back.
	letters store.Pos
	// redriven means that some of the stretches are for dead letters.
	redriven bool
}

// currentClaim is called with the group locked.
func (g *Group) currentClaim(l letters) *claim {
	c := &claim{letters: noPos}
	if l.underway {
		c.letters = l.cursor
	} else if l.dead > 0 {
		c.letters = max(l.cursor, l.keptFrom)
	}
	parts := []stretch{{g.lowestCursor(), noPos}}
	chunks := map[store.Pos]stretch{}
	for pos, e := range g.entries {
		part, ok := chunks[chunkOf(pos)]
		if !ok {
			part.from = pos
		}
		chunks[chunkOf(pos)], c.redriven = stretch{min(part.from, pos), max(part.to, pos+1)}, c.redriven || e.redriven
	}
	parts = slices.AppendSeq(parts, maps.Values(chunks))
	for _, t := range g.tracks {
		for _, s := range t.delays.spans {
			parts = append(parts, stretch{s.from, s.to})
		}
	}
	slices.SortFunc(parts, func(a, b stretch) int { return cmp.Compare(a.from, b.from) })
	for _, part := range parts {
		if last := len(c.stretches) - 1; last >= 0 && part.from <= c.stretches[last].to {
			c.stretches[last].to = max(c.stretches[last].to, part.to)
		} else {
			c.stretches = append(c.stretches, part)
		}
	}
	return c
}

func (c *claim) touches(e store.Extent) bool {
	i := sort.Search(len(c.stretches), func(i int) bool { return c.stretches[i].to > e.From })
	return i < len(c.stretches) && c.stretches[i].from < e.To
}

// keep answers retention. It takes no lock.
func (g *Group) keep(e store.Extent) (store.Claim, string) {
	c, streams := g.claim.Load(), g.service.streams
	if e.Lane.Stream == g.selection.stream && c.touches(e) && (g.selection.site == "" || streams.Site(e.Lane) == g.selection.site) {
		if def, _ := g.service.registry.Topology().Stream(e.Lane.Stream, e.Lane.Node); def.WhenFull == registry.DropOldest {
			return store.Wanted, g.holder
		}
		return store.Owed, g.holder
	}
	if e.Lane.Stream == g.letterStream && streams.Local(e.Lane) && (e.To > c.letters || c.redriven && c.touches(e)) {
		return store.Wanted, g.holder
	}
	return store.Unclaimed, ""
}

func (g *Group) claimAll() { g.claim.Store(&claim{stretches: []stretch{{0, noPos}}}) }
