package stream

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"weir/internal/auth"
	"weir/internal/topic"
	"weir/internal/units"
	"weir/store"
)

// ErrInvalidStart reports text that names no point in the log.
var ErrInvalidStart = errors.New("give start, now, a duration ago such as 12h, a time such as 2026-01-31T09:00:00Z, or an event id")

// Start is where a replay begins.
type Start struct {
	Pos store.Pos
	// SinceUnixMilli leaves out older events that arrived after Pos, as a site's backlog does.
	SinceUnixMilli int64
}

// Locate finds the point that a user has named.
func (s *Service) Locate(from string) (start Start, err error) {
	start.SinceUnixMilli = math.MinInt64
	from = strings.TrimSpace(from)
	if strings.EqualFold(from, "start") {
		start.Pos = s.store.Floor()
	} else if strings.EqualFold(from, "now") {
		start.Pos = s.store.Head()
	} else if id, idErr := store.ParseEventID(from); idErr == nil {
		start.Pos, err = s.store.SeekEvent(id)
	} else if since, ok := parseTime(from); ok {
		start.SinceUnixMilli = since.UnixMilli()
		start.Pos, err = s.store.SeekTime(since)
	} else {
		err = fmt.Errorf("cannot start from %q: %w", from, ErrInvalidStart)
	}
	return start, err
}

// OldestUnlapsed returns where a stream's events begin that are not past its age. It must be asked
// before a reader claims the stream, which would bring back those that retention has yet to free.
func (s *Service) OldestUnlapsed(id store.StreamID) (store.Pos, error) {
	def, _ := s.registry.Topology().Stream(id, s.store.Origin().Node)
	oldest := s.store.Head()
	for i := range def.Partitions {
		first, err := s.store.SeekOldest(store.Partition{Stream: id, Index: uint16(i)})
		if err != nil {
			return 0, fmt.Errorf("finding the oldest event of stream %q: %w", def.Name, err)
		}
		oldest = min(oldest, first.Pos)
	}
	// That search bisects, and so may pass events that a reader claims among lapsed ones.
	for _, e := range s.store.Extents(func(lane store.Lane) bool { return lane.Stream == id }) {
		if e.To = min(e.To, oldest); e.From >= e.To || s.store.Lapsed(ancient(e)) {
			continue
		}
		if first, err := s.firstUnlapsed(e); err != nil {
			return 0, fmt.Errorf("finding the oldest event of stream %q: %w", def.Name, err)
		} else if first < e.To {
			oldest = first
		}
	}
	return oldest, nil
}

// ancient returns a block that covers an extent, and is lapsed only if nothing in that is claimed.
func ancient(e store.Extent) *store.Block {
	count := max(e.Len(), uint64(e.To-e.From))
	return &store.Block{Header: store.Header{Lane: e.Lane, First: e.First, Count: int(count), Pos: e.From, Stored: math.MinInt64}}
}

// firstUnlapsed reads an extent's headers. It returns the extent's end if all of it has lapsed.
func (s *Service) firstUnlapsed(e store.Extent) (store.Pos, error) {
	var headers []store.Header
	q := store.Query{From: e.From, To: e.To, Want: func(h *store.Header) bool {
		if h.Lane == e.Lane {
			headers = append(headers, *h)
		}
		return false
	}}
	for q.From < q.To {
		page, err := s.store.Read(q)
		if err != nil {
			return 0, err
		}
		for _, h := range headers {
			if !s.store.Lapsed(&store.Block{Header: h}) {
				return h.Pos, nil
			}
		}
		q.From, headers = page.Next, headers[:0]
	}
	return e.To, nil
}

func parseTime(text string) (time.Time, bool) {
	if ago, err := units.ParseDuration(text); err == nil {
		return time.Now().Add(-ago), true
	}
	t, err := parseRFC3339(text)
	return t, err == nil
}

// parseRFC3339 takes a space and lower case, which the standard allows and Go's layout does not.
func parseRFC3339(text string) (time.Time, error) {
	return time.Parse(time.RFC3339, strings.ToUpper(strings.Replace(text, " ", "T", 1)))
}

// Selection is the part of a stream to replay.
type Selection struct {
	Stream store.StreamID
	Start
	// Filter is a topic filter, or "" for every topic. It is matched with what Service.Topic returns.
	Filter string
	// Follow goes on into events that are committed after the replay began.
	Follow bool
	// Resumed means that it goes on from an earlier replay, so that what has lapsed since is missed.
	Resumed bool
	// Reader, if set, is shown only the topics of its tenant that it may subscribe to and receive at the time.
	Reader *auth.Identity
}

// Sink takes a replay. An error from any of its methods ends the replay.
type Sink interface {
	Event(b *store.Block, m Message) error
	// Missed reports events that were gone when the replay came to them. Those by which retention has overtaken
	// the replay, and damaged ones whose stream the store cannot tell, may be of any stream.
	// At least repaired of the damaged ones are further on in the log.
	Missed(expired, damaged, repaired uint64) error
	// CaughtUp is called before waiting for more.
	CaughtUp() error
}

// Replay hands the selected events to sink in log order.
func (s *Service) Replay(ctx context.Context, sel Selection, sink Sink) error {
	holes, began := holeCounter{next: map[store.Lane]store.Seq{}}, s.store.Head()
	blame := s.store.Blame(sel.Stream)
	q := store.Query{From: sel.Pos, To: began, Want: func(h *store.Header) bool {
		if h.Lane.Stream != sel.Stream {
			return false
		}
		holes.see(h)
		return h.NewestUnixMilli >= sel.SinceUnixMilli
	}}
	if sel.Resumed {
		began = sel.Pos
	}
	for ctx.Err() == nil {
		if q.From < q.To {
			page, err := s.store.Read(q)
			if err == nil {
				overtaken := min(page.Expired, uint64(max(s.store.Floor(), q.From)-q.From))
				page.Expired = overtaken + holes.own(page.Expired-overtaken)
				s.dropLapsed(&page, q.From, &began)
				err = tellMissed(ctx, blame, page, q, sink)
			}
			if err == nil {
				err = s.pour(&sel, page, q, sink)
			}
			if err != nil {
				return err
			}
			q.From = page.Next
			continue
		}
		if err := sink.CaughtUp(); err != nil || !sel.Follow {
			return err
		}
		select {
		case <-s.store.Await(q.From):
			q.To = s.store.Head()
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// dropLapsed takes the blocks that are past their age out of a page. As with the floor, they count as missed only
// if the replay had begun: from the first block that it has kept, or else from where the log then ended.
func (s *Service) dropLapsed(page *store.Page, from store.Pos, began *store.Pos) {
	page.Blocks = slices.DeleteFunc(page.Blocks, func(b *store.Block) bool {
		lapsed := s.store.Lapsed(b)
		if !lapsed {
			*began = min(*began, b.Pos)
		} else if b.Pos >= *began {
			page.Expired += uint64(b.End() - max(from, b.Pos))
		}
		return lapsed
	})
}

// holeCounter tells a stream's own part of the holes in the log, by the jumps in its lanes' numbers.
type holeCounter struct {
	next map[store.Lane]store.Seq
	// freed counts the holes of every stream that are not yet explained.
	freed, jumped uint64
}

func (c *holeCounter) see(h *store.Header) {
	if next, seen := c.next[h.Lane]; seen && h.First > next {
		c.jumped += uint64(h.First - next)
	}
	c.next[h.Lane] = max(c.next[h.Lane], h.EndSeq())
}

// own takes the holes that a page has passed. A jump with no hole is a range that never came here.
func (c *holeCounter) own(freed uint64) uint64 {
	own := min(c.jumped, c.freed+freed)
	c.freed, c.jumped = c.freed+freed-own, 0
	return own
}

func (s *Service) selects(sel *Selection, m Message) bool {
	return m.UnixMilli >= sel.SinceUnixMilli && (sel.Filter == "" || topic.Match(sel.Filter, s.Topic(m))) &&
		(sel.Reader == nil || s.readable(sel.Reader, m))
}

func tellMissed(ctx context.Context, blame *store.Blame, page store.Page, q store.Query, sink Sink) error {
	damaged, repaired, err := blame.Share(ctx, q, page)
	if err != nil || page.Expired+damaged == 0 {
		return err
	}
	return sink.Missed(page.Expired, damaged, repaired)
}

func (s *Service) pour(sel *Selection, page store.Page, q store.Query, sink Sink) error {
	for _, b := range page.Blocks {
		for pos := max(q.From, b.Pos); pos < b.End(); pos++ {
			if m := At(b, pos); s.selects(sel, m) {
				if err := sink.Event(b, m); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
