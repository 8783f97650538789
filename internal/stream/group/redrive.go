package group

import (
	"time"

	"weir/internal/stream"
	"weir/store"
)

// letterEra is the least time for which a dead letter that has not been sent back is kept, and half of the most.
const letterEra = 14 * 24 * time.Hour

// letters says where the group's dead letters are. Those from cursor up to until are being sent back, and later ones can be.
type letters struct {
	cursor, until   store.Pos
	dead, redriving uint64
	// underway lasts until the cursor is at until. The count can run out before, if a lost change has taken it back.
	underway bool
	// blocked is the track that had no room for the letter at the cursor.
	blocked *track
	// The letters before keptFrom are claimed no longer, and those before eraFrom are next.
	keptFrom, eraFrom store.Pos
	eraBegan          store.Instant
}

// Redrive sends the group's dead letters back to it alone, durably, and returns their number.
func (g *Group) Redrive() (uint64, error) {
	g.work.Lock()
	defer g.work.Unlock()
	if g.gone != nil {
		return 0, g.gone
	} else if err := g.service.store.Apply(); err != nil { // so that the head is past every letter
		return 0, err
	}
	g.mu.Lock()
	l := &g.letters
	n := l.dead
	l.until, l.redriving, l.dead = g.service.store.Head(), l.redriving+n, 0
	l.underway = l.underway || n > 0
	g.changed = true
	g.mu.Unlock()
	g.poke()
	return n, g.saveNow()
}

// readLetters turns a page of the dead letters that are being sent back into entries.
func (g *Group) readLetters() (bool, error) {
	l := &g.letters
	g.mu.Lock()
	full := l.blocked != nil && !g.hasRoom(l.blocked)
	g.mu.Unlock()
	if !l.underway || full {
		return false, nil
	}
	page, err := g.service.store.Read(store.Query{From: l.cursor, To: l.until, Select: func(e store.Extent) bool {
		return e.Lane.Stream == g.letterStream && g.service.streams.Local(e.Lane)
	}})
	if err != nil {
		return false, err
	}
	now := g.lock()
	defer g.unlock(now)
	g.changed, l.blocked = true, nil
	for _, b := range page.Blocks {
		limit := g.idleLimit(0)
		for l.cursor = max(l.cursor, b.Pos); l.cursor < min(b.End(), l.until); l.cursor++ {
			d, ours := g.original(stream.At(b, l.cursor))
			if !ours {
				continue
			}
			t := g.trackOf(d.Partition)
			if t.idle >= limit {
				l.blocked = t
				return true, nil
			}
			e := g.entryFor(t, d.Message)
			e.redriven, e.since, l.redriving = true, now, l.redriving-min(l.redriving, 1)
			g.service.blocks.add(b)
			g.admit(e, now)
		}
	}
	if l.cursor = page.Next; l.cursor >= l.until {
		g.totals.Lost, l.redriving, l.underway = g.totals.Lost+l.redriving, 0, false
	}
	return true, nil
}

// add counts letters that have just been submitted, when the log ended at head.
func (l *letters) add(n int, head store.Pos, now store.Instant) {
	if l.dead == 0 {
		l.keptFrom, l.eraFrom, l.eraBegan = head, head, now
		if !l.underway {
			l.cursor = head
		}
	}
	l.dead += uint64(n)
}

// withoutRedrive passes over the letters that have yet to come back.
func (l *letters) withoutRedrive() letters {
	rest := *l
	rest.cursor, rest.redriving, rest.underway, rest.blocked = max(l.cursor, l.until), 0, false, nil
	return rest
}

// age gives up the claim on the dead letters that nobody has sent back for a whole era. They
// can still be sent back for as long as their stream keeps them.
func (l *letters) age(now store.Instant, head store.Pos) (changed bool) {
	if now < l.eraEnd() {
		return false
	}
	l.keptFrom, l.eraFrom, l.eraBegan = l.eraFrom, head, now
	return true
}

func (l *letters) eraEnd() store.Instant {
	if l.dead == 0 {
		return never
	}
	return l.eraBegan.Add(letterEra)
}
