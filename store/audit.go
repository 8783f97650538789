package store

import (
	"context"
	"errors"
	"fmt"

	"weir/store/internal/kv"
)

// LaneAudit accounts for one lane. On a sound node, Arrived and the gaps add up to End.
type LaneAudit struct {
	Position
	// Arrived counts the events that were ever committed here, and Late those
	// of them that are marked so. Both are counted apart from End and Gaps, and
	// are remembered after retention.
	Arrived, Late uint64
	// Held counts the events that were read back intact, and Damaged those that
	// the disk has lost and that have not been repaired, even once retention has passed their place.
	Held, Damaged uint64
}

// Audit reads and checks every block that was committed before the call and is
// still on disk, without holding up writers or retention.
func (s *Store) Audit(ctx context.Context) (map[Lane]LaneAudit, error) {
	v := &s.view
	v.RLock()
	lanes := make(map[Lane]LaneAudit, len(v.total.lanes))
	for key, n := range v.total.lanes {
		lane := key.lane()
		lanes[lane] = LaneAudit{Position: Position{n.end, v.gaps[lane]}, Arrived: n.all, Late: n.late}
	}
	chain, head := v.sight(), v.total.end
	v.RUnlock()

	// The newest go first, and each is counted only once it has been read to
	// its end, so that one which is thinned meanwhile can be begun again.
	for checked := head; len(chain) > 0; {
		g := &chain[len(chain)-1]
		held, err := s.auditGeneration(ctx, g, checked)
		if errors.Is(err, errRemoved) {
			chain, _ = s.snapshot()
			for len(chain) > 0 && chain[len(chain)-1].start >= checked {
				chain = chain[:len(chain)-1]
			}
			continue
		} else if err != nil {
			return nil, fmt.Errorf("auditing %s: %w", g.dir, err)
		}
		for _, e := range g.extents {
			if n, ok := lanes[e.lane.Value()]; ok {
				found := held[e.lane.Value()]
				n.Held, n.Damaged = n.Held+found.before, n.Damaged+e.events-min(e.events, found.all)
				lanes[e.lane.Value()] = n
			}
		}
		checked, chain = min(checked, g.start), chain[:len(chain)-1]
	}
	return lanes, s.countLosses(ctx, lanes)
}

// countLosses replaces what the summaries say is damaged with what is still lost.
func (s *Store) countLosses(ctx context.Context, lanes map[Lane]LaneAudit) error {
	if events, _ := s.damage.counts(); events == 0 {
		return nil
	}
	found, err := s.findLosses(ctx)
	for lane, c := range found {
		if n, ok := lanes[lane]; ok {
			named := eventsIn(c.unrefuted(c.wanted...)) + eventsIn(rangesOf(c.news))
			n.Damaged = max(named, min(named+c.unnamed, n.Arrived-min(n.Arrived, n.Held)))
			lanes[lane] = n
		}
	}
	return err
}

// intactEvents counts a lane's events in a generation, and those of them before some position.
type intactEvents struct{ all, before uint64 }

func (s *Store) auditGeneration(ctx context.Context, g *sighting, before Pos) (map[Lane]intactEvents, error) {
	gone, err := s.holesOf(g.generation)
	if err != nil {
		return nil, err
	}
	held, page := map[Lane]intactEvents{}, Page{Next: g.start}
	for rec, err := range s.records(g.generation, g.start, g.end, true) {
		if errors.Is(err, kv.ErrDamaged) {
			break
		} else if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		if _, err := rec.unpack(); err == nil {
			s.passMissing(&page, gone, rec.Pos)
			n := held[rec.Lane]
			if n.all += uint64(rec.Count); rec.Pos < before {
				n.before += uint64(rec.Count)
			}
			held[rec.Lane], page.Next = n, rec.End()
		}
	}
	s.passMissing(&page, gone, g.end)
	return held, ctx.Err()
}
