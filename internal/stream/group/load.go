package group

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"weir/internal/wire"
	"weir/store"
)

// load reads every group from the store, and deletes what a seek or a removal left behind.
func (s *Service) load() error {
	groups, entries := map[uint64]*Group{}, map[*Group][]*entry{}
	progressed := map[*Group]bool{}
	var orphans []store.Change
	for _, table := range [...]store.Table{definitionTable, progressTable, delayTable, entryTable} {
		for key, value := range s.store.State(table) {
			k, r := wire.NewReader([]byte(key)), wire.NewReader(value)
			id := k.Fixed()
			switch g := groups[id]; {
			case table == definitionTable:
				groups[id] = s.newGroup(id)
				groups[id].readDefinition(r)
			case g == nil:
				orphans = append(orphans, store.Change{Table: table, Key: key})
				continue
			case table == progressTable:
				g.readProgress(r)
				progressed[g] = true
			case table == delayTable:
				g.tracks[k.UpTo(uint64(len(g.tracks)-1))].delays = readDelays(r)
			default:
				chunk := store.Pos(k.Uint())
				for g.stored[chunk] = struct{}{}; r.More(); {
					entries[g] = append(entries[g], g.readEntry(r, chunk))
				}
			}
			if err := cmp.Or(k.End(), r.Err()); err != nil {
				return fmt.Errorf("reading record %x of %s: %w", key, table, err)
			}
		}
	}
	// A lost seek or removal can leave two of one name. The later has no progress, which stops at the loss. In doubt, the one behind stays.
	named := map[groupKey]*Group{}
	for _, g := range slices.SortedFunc(maps.Values(groups), func(a, b *Group) int {
		return cmp.Or(cmp.Compare(wire.Flag(progressed[a], 1), wire.Flag(progressed[b], 1)), cmp.Compare(a.lowestCursor(), b.lowestCursor()))
	}) {
		if key := (groupKey{g.def.Tenant, g.def.Name}); named[key] == nil {
			named[key] = g
		} else {
			orphans = append(append(orphans, g.recordDeletions()...), g.partDeletions()...)
		}
	}
	if len(orphans) > 0 {
		if err := s.submit(orphans, store.Write{}); err != nil {
			return err
		}
	}
	for _, g := range named {
		g.restore(entries[g])
		g.charge(len(g.entries))
		g.derive()
		g.claim.Store(g.currentClaim(g.letters))
		s.publish(g)
	}
	return nil
}

// restore puts stored entries back in their lines.
func (g *Group) restore(entries []*entry) {
	// An extended event was first in its key's line, which may also have a delayed one from earlier in the log.
	waits := func(e *entry) uint64 { return wire.Flag(!g.def.KeyOrder || !e.extended, 1) }
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Or(cmp.Compare(waits(a), waits(b)), cmp.Compare(a.pos, b.pos)) })
	var early []*entry
	for _, e := range entries {
		// A save that was cut short stored this and not the cursor. It would overtake the events before it, so it is read again.
		if !e.redriven && e.pos >= e.track.cursor {
			early = append(early, e)
		} else {
			g.admit(e, g.service.now())
		}
	}
	clear(g.dirty)
	for _, e := range early {
		g.touch(e)
	}
}
