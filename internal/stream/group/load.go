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
	named, settling := s.settleNames(groups, progressed)
	if changes := append(orphans, settling...); len(changes) > 0 {
		if err := s.submit(changes, store.Write{}); err != nil {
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

// settleNames leaves one group of each name, where a lost seek or removal has left more. The later has no progress,
// which stops at the loss. If that does not tell them apart, the one behind keeps the name and the other gets a new one.
func (s *Service) settleNames(groups map[uint64]*Group, progressed map[*Group]bool) (named map[groupKey]*Group, changes []store.Change) {
	named = map[groupKey]*Group{}
	for _, g := range slices.SortedFunc(maps.Values(groups), func(a, b *Group) int {
		return cmp.Or(cmp.Compare(wire.Flag(progressed[a], 1), wire.Flag(progressed[b], 1)), cmp.Compare(a.lowestCursor(), b.lowestCursor()))
	}) {
		d := &g.def
		if first := named[groupKey{d.Tenant, d.Name}]; first != nil && progressed[first] != progressed[g] {
			changes = append(append(changes, g.recordDeletions()...), g.partDeletions()...)
			continue
		} else if first != nil {
			// A name has at most 64 characters.
			d.Name = fmt.Sprintf("%.47s-%016x", d.Name, g.id)
			changes = append(changes, g.definitionChange(g.id, d, &g.selection.origin))
			s.log.Warn("damage has left two groups of one name: remove the one that is not wanted", "tenant", d.Tenant, "group", first.def.Name, "other", d.Name)
		}
		named[groupKey{d.Tenant, d.Name}] = g
	}
	return named, changes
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
