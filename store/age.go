package store

import (
	"errors"
	"time"

	"weir/store/internal/kv"
)

// agedSealInterval keeps a stream whose age is shorter than its pauses from costing a generation and two checkpoints for each event.
const agedSealInterval = time.Minute

// findAged notes which events are too old to keep.
func (w *sweeper) findAged() error {
	now := w.Now()
	if w.maxAge == 0 || now < w.due {
		return nil
	}
	cutoff := now.Add(-w.maxAge)
	h, err := w.find(w.aged,
		func(s *summary) bool { return s.latest >= cutoff },
		func(h *Header) bool { return h.Stored >= cutoff })
	if err != nil {
		return err
	}
	// Damage has no date. It ages with the event that follows it, or it would be passed before it could be repaired.
	if w.aged, w.due = max(w.aged, w.damage.leadingTo(h.Pos)), h.Stored.Add(w.maxAge); h.Count == 0 {
		w.due = now.Add(w.maxAge)
	}
	return nil
}

// hideAged raises the floor past the aged events, up to the first that is claimed.
func (w *sweeper) hideAged() error {
	c := w.claims()
	limit := min(w.aged, c.pinned)
	if limit <= c.floor {
		return nil
	}
	chain, _ := w.snapshot()
	c = c.sparing(w.horizons(chain))
	if claim, _ := c.on(w.obstacle); claim > Unclaimed && w.obstacle.From <= c.floor {
		return nil
	}
	floor, err := w.firstClaimed(c, limit)
	if err != nil || floor <= c.floor {
		return err
	}
	return w.raiseFloor(c, floor)
}

// firstClaimed returns the first position before limit that a keeper claims, or limit.
func (w *sweeper) firstClaimed(c *claims, limit Pos) (Pos, error) {
	// The pins are in limit already, which may lie inside a block.
	keepers := c.withoutPins()
	chain, _ := w.snapshot()
	for i := range chain {
		g := &chain[i]
		if g.start >= limit {
			break
		} else if !keepers.onAny(g) {
			continue
		}
		for rec, err := range w.records(g.generation, max(g.start, c.floor), min(g.end, limit), false) {
			if errors.Is(err, kv.ErrDamaged) {
				return g.start, nil
			} else if err != nil {
				return 0, err
			}
			e := rec.extent(rec.diskBytes)
			if claim, _ := keepers.on(e); claim > Unclaimed {
				w.obstacle = e
				return e.From, nil
			}
		}
	}
	return limit, nil
}

func (w *sweeper) raiseFloor(c *claims, floor Pos) error {
	if err := w.awaitList(); err != nil {
		return err
	}
	v := &w.view
	v.RLock()
	g := v.chain[v.indexOf(floor)]
	v.RUnlock()
	gone, err := w.holesOf(g)
	if err != nil {
		return err
	}
	v.Lock()
	defer v.Unlock()
	if c.stillAllow(v, floor) {
		v.floor, g.hidden = floor, gone.spare(g.start, floor)
	}
	return nil
}

// freeAged frees what is unclaimed in the generations that have aged as a whole for some stream,
// and removes those that have no events to show. It stops after one rewrite, so
// that making room never waits long, and rings for the next.
func (w *sweeper) freeAged() error {
	c := w.claims()
	chain, _ := w.snapshot()
	h := w.horizons(chain)
	c = c.sparing(h)
	for i := range chain {
		g := &chain[i]
		eventless := g.end == g.start
		young := !eventless && g.end > max(w.aged, c.floor)
		if eventless && !g.sealed || young && g.end > h.furthest {
			continue
		}
		if len(h.own) > 0 && g.end > c.floor && g.blockBytes > 0 {
			if aged := h.agedBytes(g); aged == 0 || aged < g.blockBytes && aged+g.editBytes < g.worthwhileGain() {
				continue
			}
		}
		a := c.appraise(g, nil)
		// Claims that are lapsing fast will soon free the whole, with no rewrite.
		steady := a.likely[Unclaimed] == g.hindsight.agedGain
		g.hindsight.agedGain = a.likely[Unclaimed]
		if !steady && a.strongest > Unclaimed {
			continue
		}
		if !g.sealed {
			worthwhile := a.strongest == Unclaimed || a.likely[Unclaimed]-g.editBytes >= g.worthwhileGain()
			if worthwhile && (!young || time.Since(w.agedSealAt) >= agedSealInterval) {
				w.agedSealAt = time.Now()
				w.sealEarly(g.generation)
			}
			continue
		}
		done, err := w.reclaim(c, &a, Unclaimed, g.worthwhileGain(), true)
		if err != nil {
			return err
		} else if done && a.strongest > Unclaimed {
			w.sweepBell.Ring()
			break
		}
	}
	return nil
}
