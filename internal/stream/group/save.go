package group

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"weir/store"
)

const (
	// saveInterval is the longest that an answer waits for its write. Only the lists of entries that have
	// changed are written, so an event that is settled within it costs no write of its own.
	saveInterval = 100 * time.Millisecond
	// driftInterval applies when the cursors have only passed other events.
	driftInterval = 5 * time.Second
	// pieceBytes bounds the lists of entries in one write.
	pieceBytes = 128 << 10
)

// snapshot is what a save writes. Lists of entries may go ahead in writes of their own: a crash
// between them can only repeat events. The rest must be written together.
type snapshot struct {
	ahead, last []store.Change
	dirty       map[store.Pos]struct{}
	emptied     []store.Pos
	spans       []*track
	letters     letters
	claim       *claim
}

// chunkChange lists the entries of a chunk, but for some that are being buried.
func (g *Group) chunkChange(chunk store.Pos, without []*entry) store.Change {
	c := store.Change{Table: entryTable, Key: g.partKey(uint64(chunk))}
	for pos := chunk; pos < chunk+chunkPositions; pos++ {
		if e := g.entries[pos]; e != nil && (e.state != dying || !slices.Contains(without, e)) {
			c.Value = appendEntry(c.Value, e)
		}
	}
	return c
}

func (g *Group) takeSnapshot(buried []*entry, now store.Instant) snapshot {
	s, totals := snapshot{dirty: g.dirty, letters: g.letters}, g.totals
	g.dirty, g.changed, g.moved, g.savedAt = map[store.Pos]struct{}{}, false, false, now
	final := map[store.Pos]bool{}
	for _, e := range buried {
		final[chunkOf(e.pos)], s.dirty[chunkOf(e.pos)] = true, struct{}{}
	}
	for chunk := range s.dirty {
		c := g.chunkChange(chunk, buried)
		_, stored := g.stored[chunk]
		if c.Value == nil && !stored {
			continue
		} else if final[chunk] {
			s.last = append(s.last, c)
		} else {
			s.ahead = append(s.ahead, c)
		}
		if c.Value == nil {
			s.emptied = append(s.emptied, chunk)
		} else {
			g.stored[chunk] = struct{}{}
		}
	}
	for _, t := range g.tracks {
		if t.spansDirty {
			s.last, s.spans, t.spansDirty = append(s.last, g.delayChange(t)), append(s.spans, t), false
		}
	}
	if len(buried) > 0 {
		s.letters.add(len(buried), g.service.store.Head(), now)
		totals.DeadLettered += uint64(len(buried))
	}
	s.last, s.claim = append(s.last, progressChange(g.id, g.book, totals, s.letters)), g.currentClaim(s.letters)
	return s
}

// save submits what has changed, with some dead letters or none. It is called with the work lock.
// If it fails, all of it is written by the next.
func (g *Group) save(b burial) error {
	now := g.lock()
	s := g.takeSnapshot(b.entries, now)
	g.unlock(now)
	err := g.service.submit(s.ahead, store.Write{Entries: b.letters, Changes: s.last, Reserved: true, Done: func(err error) {
		if err == nil {
			g.claim.Store(s.claim)
		}
	}})

	now = g.lock()
	defer g.unlock(now)
	if len(b.letters) == 0 {
		g.troubles[saving] = err
	}
	if err != nil {
		maps.Copy(g.dirty, s.dirty)
		for _, t := range s.spans {
			t.spansDirty = true
		}
		g.changed = true
		return fmt.Errorf("saving group %q: %w", g.name, err)
	}
	for _, chunk := range s.emptied {
		delete(g.stored, chunk)
	}
	g.letters = s.letters
	for _, e := range b.entries {
		g.settle(e, &g.totals.DeadLettered, now)
	}
	return nil
}

// submit writes ahead in pieces, and the last of them with w. A failure of the store after
// that stops the node, and is reported to whoever waits with Apply.
func (s *Service) submit(ahead []store.Change, w store.Write) error {
	from, bytes := 0, 0
	for i, c := range ahead {
		if bytes += len(c.Key) + len(c.Value) + 64; bytes >= pieceBytes {
			if err := s.store.Submit(store.Write{Changes: ahead[from : i+1]}); err != nil {
				return err
			}
			from, bytes = i+1, 0
		}
	}
	w.Changes = append(w.Changes, ahead[from:]...)
	return s.store.Submit(w)
}

// saveNow is called with the work lock.
func (g *Group) saveNow() error {
	if err := g.save(burial{}); err != nil {
		return err
	}
	return g.service.store.Apply()
}

// nextSave is called with the group locked.
func (g *Group) nextSave() store.Instant {
	switch {
	case g.changed || len(g.dirty) > 0:
		return g.savedAt.Add(saveInterval)
	case g.moved:
		return g.savedAt.Add(driftInterval)
	}
	return never
}

// Sync returns once every answer so far is on disk.
func (g *Group) Sync(ctx context.Context) error {
	if err := g.submitChanges(); err != nil {
		return err
	}
	done := make(chan error, 1)
	if err := g.service.store.Submit(store.Write{Done: func(err error) { done <- err }}); err != nil {
		return err
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *Group) submitChanges() error {
	g.work.Lock()
	defer g.work.Unlock()
	g.mu.Lock()
	changed := g.changed || len(g.dirty) > 0
	g.mu.Unlock()
	if g.gone != nil || !changed {
		return g.gone
	}
	return g.save(burial{})
}
