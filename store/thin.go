package store

import (
	"errors"
	"slices"

	"weir/store/internal/kv"
)

// survey is what a rewrite would keep, decided block by block.
type survey struct {
	sources []*generation // neighbours in the chain
	holes   holes
	events  uint64 // kept
	bytes   int64  // kept
	gain    int64
	// lost is the claimed events that the disk has lost. They stay in the
	// summary, and out of the holes, so that they go on counting as damage.
	lost []Extent
	wear wear // of the copy
}

// sieve decides what a rewrite keeps. It is shown a generation's blocks in order, and then what the disk has lost of it.
type sieve func(*generation, Extent) (keep bool)

// thin replaces a sealed generation with a copy that has only the blocks whose
// claim is stronger than level, if that gains least.
func (w *sweeper) thin(c *claims, a *appraisal, level Claim, least int64) (bool, error) {
	sift := func(_ *generation, e Extent) bool {
		claim, _ := c.on(e)
		return claim > level
	}
	sv, err := w.survey(sift, a.generation)
	if err != nil {
		return false, err
	}
	a.hindsight.surveyed[level], a.hindsight.excess[level] = true, a.likely[level]-sv.gain
	sv.wear.thinnings++
	return w.shed(c, sift, sv, least)
}

// shed leaves of a generation only what its survey keeps, if that is nothing or gains least.
func (w *sweeper) shed(c *claims, sift sieve, sv *survey, least int64) (bool, error) {
	g := sv.sources[0]
	if sv.events == 0 && len(sv.lost) == 0 {
		return w.remove(c, g)
	}
	if sv.gain < least {
		return false, nil
	}
	// A waiting command in every generation would otherwise leave a trail of
	// them, each with more bytes in Badger's own files than in events.
	if before := w.remnantBefore(g); before != nil && sv.bytes < w.sizes.remnant && w.canRewrite(2*w.sizes.remnant) {
		first, err := w.survey(sift, before)
		if err != nil {
			return false, err
		}
		sv = first.join(sv)
	}
	if err := w.awaitList(); err != nil {
		return false, err
	}
	if !w.reserveRewrite(sv.bytes) {
		return false, nil
	}
	defer w.releaseRewrite()
	if err := w.coverByCheckpoints(g); err != nil {
		return false, err
	}
	thinned, err := w.rewrite(sv)
	if errors.Is(err, errSourceChanged) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return w.replace(c, sv.sources, thinned)
}

func (w *sweeper) survey(sift sieve, g *generation) (*survey, error) {
	sv := &survey{sources: []*generation{g}, gain: g.summary.editBytes, wear: g.summary.wear}
	old, err := w.holesOf(g)
	if err != nil {
		return nil, err
	}
	next, found := g.start, map[Lane]uint64{}
	passTo := func(pos Pos) {
		for r, isHole := range old.split(next, pos) {
			if isHole {
				sv.holes.add(r.from, r.to)
			} else {
				w.noteDamage(r.from, r.to)
			}
		}
	}
	for rec, err := range w.records(g, g.start, g.summary.end, false) {
		if errors.Is(err, kv.ErrDamaged) {
			sv.gain = 0
			break
		} else if err != nil {
			return nil, err
		}
		passTo(rec.Pos)
		next, found[rec.Lane] = rec.End(), found[rec.Lane]+uint64(rec.Count)
		if sift(g, rec.extent(rec.diskBytes)) {
			sv.events, sv.bytes = sv.events+uint64(rec.Count), sv.bytes+rec.diskBytes
		} else {
			sv.holes.add(rec.Pos, rec.End())
			sv.gain += rec.diskBytes
		}
	}
	passTo(g.summary.end)
	for _, held := range g.summary.extents {
		if e := held.export(); found[e.Lane] < e.Events {
			if e.Events, e.Bytes = e.Events-found[e.Lane], 0; sift(g, e) {
				sv.lost = append(sv.lost, e)
			}
		}
	}
	return sv, nil
}

// join adds the survey of the next generation in the chain.
func (sv *survey) join(next *survey) *survey {
	sv.holes.add(sv.sources[len(sv.sources)-1].summary.end, next.sources[0].start)
	for _, r := range next.holes {
		sv.holes.add(r.from, r.to)
	}
	sv.sources, sv.lost = append(sv.sources, next.sources...), append(sv.lost, next.lost...)
	sv.events, sv.bytes, sv.gain = sv.events+next.events, sv.bytes+next.bytes, sv.gain+next.gain
	// A remnant is copied at every join, so its own trims would soon rule out any for the events that join it.
	sv.wear = wear{max(sv.wear.thinnings, next.wear.thinnings), next.wear.costlyTrims}
	return sv
}

// remnantBefore returns the generation before g, if thinning has left little of it.
func (w *sweeper) remnantBefore(g *generation) *generation {
	v := &w.view
	v.RLock()
	defer v.RUnlock()
	if i := slices.Index(v.chain, g); i > 0 && v.chain[i-1].thinned() && v.chain[i-1].summary.blockBytes < w.sizes.remnant {
		return v.chain[i-1]
	}
	return nil
}

// coverByCheckpoints makes sure that recovery needs nothing from g or before it.
func (w *sweeper) coverByCheckpoints(g *generation) error {
	for !w.checkpoints.previous.covers(g.summary.mark()) {
		if err := w.checkpoint(); err != nil {
			return err
		}
	}
	return nil
}

// remove frees a sealed generation, unless someone has just come to claim it.
func (w *sweeper) remove(c *claims, g *generation) (bool, error) {
	if err := w.awaitList(); err != nil {
		return false, err
	}
	if err := w.coverByCheckpoints(g); err != nil {
		return false, err
	}
	return w.replace(c, []*generation{g}, nil)
}

// replace takes neighbouring generations out of the chain and off the disk, and
// puts their thinned copy, if there is one, in their place.
func (w *sweeper) replace(c *claims, old []*generation, thinned *generation) (bool, error) {
	var with []*generation
	if thinned != nil {
		with = append(with, thinned)
		w.used.Add(thinned.bytes)
	}
	last := old[len(old)-1]
	v := &w.view
	v.Lock()
	allowed := last.summary.end == old[0].start || c.stillAllow(v, last.summary.end)
	if allowed {
		v.splice(old, with)
	} else {
		old = with
	}
	v.Unlock()
	for _, g := range old {
		if err := w.holds.remove(g, w.sizes.lingering); err != nil {
			return false, err
		}
		w.used.Add(-g.bytes)
	}
	if w.obstacle.To <= last.summary.end {
		w.obstacle = Extent{}
	}
	return allowed, nil
}

func (v *view) splice(old, with []*generation) {
	i, end := slices.Index(v.chain, old[0]), old[len(old)-1].summary.end
	v.chain = slices.Replace(v.chain, i, i+len(old), with...)
	v.floor = max(v.floor, v.chain[0].firstHeld())
	if end > old[0].start {
		v.tail.dropBefore(end)
	}
	// The lanes whose last events have gone may have earlier ones.
	orphans := map[Lane]bool{}
	for _, g := range old {
		for _, e := range g.summary.extents {
			if lane := e.lane.Value(); v.lastHeld[lane] == e.to {
				delete(v.lastHeld, lane)
				orphans[lane] = true
			}
		}
	}
	for i += len(with) - 1; i >= 0 && len(orphans) > 0; i-- {
		for _, e := range v.chain[i].summary.extents {
			if lane := e.lane.Value(); orphans[lane] {
				v.lastHeld[lane] = e.to
				delete(orphans, lane)
			}
		}
	}
}
