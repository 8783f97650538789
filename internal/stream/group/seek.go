package group

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"weir/internal/registry"
	"weir/internal/stream"
	"weir/store"
)

// Seek forgets what is in flight and begins again, durably.
func (g *Group) Seek(start Start) error {
	g.work.Lock()
	defer g.work.Unlock()
	if g.gone != nil {
		return g.gone
	} else if err := g.service.store.Apply(); err != nil { // no earlier save may narrow the claim after this
		return err
	}
	oldest, err := g.service.streams.OldestUnlapsed(g.selection.stream)
	if err != nil {
		return err
	}
	before := g.claim.Load()
	g.claimAll()
	leftovers := g.partDeletions()
	if err := g.begin(start, min(oldest, before.stretches[0].from), g.recordDeletions()); err != nil {
		g.claim.Store(before)
		return err
	}
	return g.service.submit(leftovers, store.Write{})
}

// begin stores a new position under a new id, together with some other changes, and then takes it up.
// Only a position from another node, which says what it is owed, may lie before oldest.
func (g *Group) begin(start Start, oldest store.Pos, changes []store.Change) error {
	from, o, err := g.locate(start)
	if err != nil {
		return err
	} else if start.Position == "" {
		from = max(from, oldest)
	}
	o.from = from
	now := g.lock()
	id, b := rand.Uint64(), newBook(len(g.tracks), from, now)
	letters := g.letters.withoutRedrive()
	changes = append(changes, g.definitionChange(id, &g.def, &o), progressChange(id, b, g.totals, letters))
	g.unlock(now)
	if err := g.service.store.Apply(changes...); err != nil {
		return fmt.Errorf("saving group %q: %w", g.name, err)
	}
	now = g.lock()
	defer g.unlock(now)
	g.id, g.book, g.selection.origin, g.stored = id, b, o, map[store.Pos]struct{}{}
	g.letters, g.trend = letters, trend{next: never}
	g.claim.Store(g.currentClaim(g.letters))
	for _, m := range g.members {
		m.leases, m.untaken, m.solo, m.tracks = entryList{}, nil, nil, nil
	}
	g.rebalance()
	g.stirAll()
	g.checkBy(now)
	g.poke()
	return nil
}

func (g *Group) locate(start Start) (store.Pos, origin, error) {
	if start.Position != "" && start.From != "" {
		return 0, origin{}, invalid("give a group a position or somewhere to start from, not both")
	} else if start.Position != "" && g.service.store.StateRoom() < stateMargin+int64(min(len(start.Position), maxPositionBytes)) {
		return 0, origin{}, registry.Refuse(registry.ErrNoRoom, "this node has no room for that position in its state: raise --max-disk")
	} else if start.Position != "" {
		return g.locateCarried(start.Position)
	}
	head := g.service.store.Head()
	at, err := g.service.streams.Locate(cmp.Or(start.From, "start"))
	if errors.Is(err, stream.ErrInvalidStart) || errors.Is(err, store.ErrUnknownEvent) {
		return 0, origin{}, fmt.Errorf("%w%w", err, invalid(""))
	} else if err != nil || at.SinceUnixMilli == math.MinInt64 {
		return at.Pos, origin{}, err
	}
	return at.Pos, origin{sinceUnixMilli: at.SinceUnixMilli, sinceEnd: head}, nil
}

// recordDeletions make a group cease to exist. What partDeletions lists can follow, or else goes at the next start.
func (g *Group) recordDeletions() []store.Change {
	return []store.Change{{Table: definitionTable, Key: recordKey(g.id)}, {Table: progressTable, Key: recordKey(g.id)}}
}

func (g *Group) partDeletions() (changes []store.Change) {
	for chunk := range g.stored {
		changes = append(changes, store.Change{Table: entryTable, Key: g.partKey(uint64(chunk))})
	}
	for _, t := range g.tracks {
		changes = append(changes, store.Change{Table: delayTable, Key: g.partKey(uint64(t.index))})
	}
	return changes
}
