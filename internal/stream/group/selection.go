package group

import (
	"iter"
	"strings"

	"weir/internal/stream"
	"weir/internal/topic"
	"weir/store"
)

// selection says which events of the log are a group's. Its answer for an event must not change,
// since each is counted once and read later.
type selection struct {
	streams      *stream.Service
	stream       store.StreamID
	site, filter string
	// own, unless empty, begins the topics of the group's own dead letters, which are in its stream.
	own string
	origin
}

// origin is what a seek leaves out.
type origin struct {
	// from is its position. The group begins there again if the disk has cost it every record of its progress.
	from store.Pos
	// Events before sinceEnd count only from a time on. The ones that come later all count,
	// or a site whose clock is wrong would lose them unseen.
	sinceUnixMilli int64
	sinceEnd       store.Pos
	// carried is what the group had settled at another node.
	carried position
}

type share uint8

const (
	none share = iota
	some
	all
)

func (s *selection) inStream(e store.Extent) bool { return e.Lane.Stream == s.stream }

func (s *selection) fromSite(lane store.Lane) bool {
	return s.site == "" || s.streams.Site(lane) == s.site
}

// passesBy reports whether a lane has commands that this node only carries.
func (s *selection) passesBy(lane store.Lane) bool {
	return lane.Reach == store.ReachSite && s.streams.Audience(lane) == ""
}

// block says how much of a block is selected, without unpacking it.
func (s *selection) block(h *store.Header) share {
	early := h.Pos < s.sinceEnd
	if h.Lane.Stream != s.stream || early && h.NewestUnixMilli < s.sinceUnixMilli || !s.fromSite(h.Lane) || s.passesBy(h.Lane) {
		return none
	}
	unsettled := s.carried.unsettled(h.Lane, store.Range{First: h.First, End: h.EndSeq()})
	if early || s.filter != "" || s.own != "" {
		return min(unsettled, some)
	}
	return unsettled
}

// event decides for an event of a block of which some are selected.
func (s *selection) event(m stream.Message) bool {
	return (m.Pos >= s.sinceEnd || m.UnixMilli >= s.sinceUnixMilli) &&
		(s.filter == "" || topic.Match(s.filter, m.Topic)) &&
		(s.own == "" || !strings.HasPrefix(m.Topic, s.own)) &&
		s.carried.unsettled(m.Lane, store.Range{First: m.Seq, End: m.Seq + 1}) == all
}

// each yields a block's selected events from one position up to another.
func (s *selection) each(b *store.Block, from, to store.Pos) iter.Seq[stream.Message] {
	return func(yield func(stream.Message) bool) {
		share := s.block(&b.Header)
		for pos := max(from, b.Pos); pos < min(to, b.End()) && share != none; pos++ {
			if m := stream.At(b, pos); (share == all || s.event(m)) && !yield(m) {
				return
			}
		}
	}
}
