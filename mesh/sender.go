package mesh

import (
	"context"
	"maps"
	"math"
	"sync/atomic"

	"weir/internal/registry"
	"weir/internal/wake"
	"weir/mesh/internal/frame"
	"weir/store"
)

const (
	pageBytes = 256 << 10
	// blockMarginBytes is what a block's header adds to its events.
	blockMarginBytes = 512
)

// sender carries the lanes of one class over one link, in the order of the log.
// A node whose queue has no credit is left behind at its own position, and is
// served from there when it has some again.
type sender struct {
	*link
	class class
	bell  wake.Bell
	// waiting means that some queue is behind, so news of credit should ring the bell.
	waiting atomic.Bool
	// requested is the other end's latest request for repairs, until it becomes the search.
	requested atomic.Pointer[search]

	// These belong to run.
	briefing *briefing
	// stalled is the briefing that did not know the next block's lane.
	stalled *briefing
	pos     store.Pos
	behind  map[store.NodeID]store.Pos
	// sent is how far this channel has carried each lane. It never skips a number, so the receiver sees no hole.
	sent       map[store.Lane]store.Seq
	out        packer
	reconciler reconciler
	search     *search
}

func newSender(l *link, c class) *sender {
	return &sender{
		link: l, class: c, bell: wake.NewBell(), behind: map[store.NodeID]store.Pos{}, sent: map[store.Lane]store.Seq{},
		out: packer{to: stopwatch{link: l.conn.Channel(1 + int(c))}, strongTaken: &l.packingHard},
	}
}

func (s *sender) run(ctx context.Context) error {
	s.out.downward = s.Relation == registry.Site
	defer s.out.release()
	for {
		err := s.bell.Await(ctx)
		for more := true; more && err == nil; {
			var searching bool
			if more, err = s.step(ctx); err == nil {
				searching, err = s.sendSpares()
			}
			if more = more || searching; err == nil {
				err = s.out.endPage(more)
			}
		}
		if err != nil {
			return err
		}
	}
}

// step sends a page for the queues that are behind and one for the rest, and reports whether there may be more.
func (s *sender) step(ctx context.Context) (more bool, err error) {
	if !s.orient() {
		return false, nil
	}
	if more, err = s.serveBehind(); err != nil {
		return false, err
	}
	if head := s.store.Head(); s.pos < head && s.stalled != s.briefing {
		more = true
		s.pos, err = s.sendPage(s.pos, head, func(node store.NodeID, _ store.Pos) bool { _, late := s.behind[node]; return !late })
	}
	for node := range s.briefing.tails {
		if pos, late := s.behind[node]; err == nil && late {
			err = s.sendTails(node, pos)
		} else if err == nil {
			err = s.sendTails(node, s.pos)
		}
	}
	if err == nil && s.class == normal {
		err = s.reconcile(ctx)
	}
	return more && s.stalled != s.briefing, err
}

// orient takes up the latest briefing, and reports whether there is anything to be done under it.
func (s *sender) orient() bool {
	latest := s.briefer.latest.Load()
	if latest == nil {
		return false
	}
	if s.outlook.takeRewind(s.class) {
		s.pos = 0
		clear(s.behind)
	} else if s.briefing == nil || s.briefing.plan != latest.plan {
		s.pos = latest.starts[s.class]
		clear(s.behind)
	}
	s.briefing = latest
	return s.stalled != latest
}

func (s *sender) serveBehind() (more bool, err error) {
	s.waiting.Store(len(s.behind) > 0)
	from, ready := store.Pos(math.MaxUint64), map[store.NodeID]store.Pos{}
	for node, pos := range s.behind {
		if s.outlook.hasRoom(queue{node, s.class}) {
			from, ready[node] = min(from, pos), pos
		}
	}
	if len(ready) == 0 {
		return false, nil
	}
	maps.DeleteFunc(s.behind, func(node store.NodeID, _ store.Pos) bool { _, ok := ready[node]; return ok })
	next := from
	if from < s.pos {
		next, err = s.sendPage(from, s.pos, func(node store.NodeID, end store.Pos) bool {
			pos, ok := ready[node]
			_, stopped := s.behind[node]
			return ok && !stopped && end > pos
		})
	}
	for node, pos := range ready {
		if _, stopped := s.behind[node]; !stopped && next < s.pos {
			s.behind[node] = max(pos, next)
		}
	}
	return true, err
}

// sendPage sends the next blocks of some nodes, and returns where to go on. serves is asked with the position at which an extent ends.
func (s *sender) sendPage(from, to store.Pos, serves func(store.NodeID, store.Pos) bool) (store.Pos, error) {
	page, err := s.store.Read(store.Query{From: from, To: to, MaxBytes: pageBytes, Select: func(e store.Extent) bool {
		return serves(e.Lane.Node, e.To) && s.wants(e.Lane, e.Range)
	}})
	if err != nil {
		return from, err
	}
	for _, b := range page.Blocks {
		switch node := b.Lane.Node; {
		case !serves(node, b.End()) || !s.wants(b.Lane, store.Range{First: b.First, End: b.EndSeq()}):
		case !s.outlook.of(b.Lane).answered || s.sent[b.Lane] == 0 && s.isOutdated():
			// The briefing that asks about a new lane also tells what is lost of the epoch before it, and whether to carry that.
			s.stalled = s.briefing
			s.briefer.bell.Ring()
			return b.Pos, nil
		case !s.outlook.hasRoom(queue{node, s.class}):
			s.behind[node] = b.Pos
		default:
			if err := s.sendBlock(b); err != nil {
				return from, err
			}
		}
	}
	return page.Next, nil
}

func (s *sender) isOutdated() bool {
	return s.briefing != s.briefer.latest.Load() || s.briefing.plan != s.plan.Load()
}

func (s *sender) carries(lane store.Lane) bool {
	r := s.briefing.route(lane)
	return r.class == s.class && r.duties[s.ID] == carry
}

// next returns the number that the other end will expect in a lane.
func (s *sender) next(lane store.Lane, theirs laneOutlook) store.Seq {
	return max(s.sent[lane], theirs.End, theirs.heard)
}

// wants reports whether the other end may lack any of a range: past its end, or in one of its gaps.
func (s *sender) wants(lane store.Lane, r store.Range) bool {
	if !s.carries(lane) {
		return false
	}
	theirs := s.outlook.of(lane)
	if theirs.refused || r.End <= s.next(lane, theirs) && len(overlapping(theirs.Gaps, r)) == 0 {
		return false
	}
	return lane.Reach != store.ReachSite || r.End > s.ledger.entry(s.ID, lane).excused
}

func (s *sender) sendBlock(b *store.Block) error {
	if err := s.sendTails(b.Lane.Node, b.Pos); err != nil {
		return err
	} else if err := s.sendLoss(b.Lane, b.First); err != nil {
		return err
	}
	if b.Size()+blockMarginBytes > s.terms.MaxBlockBytes {
		return s.setAside(b)
	}
	encoded, _ := b.AppendBinary(make([]byte, 0, b.Size()+blockMarginBytes)) // never fails
	s.sent[b.Lane] = max(s.sent[b.Lane], b.EndSeq())
	s.outlook.launch(queue{b.Lane.Node, s.class}, b)
	s.owner.events.Add(uint64(b.Count))
	return s.out.write(frame.KindBlock, encoded)
}
