package bridge

import (
	"cmp"
	"crypto/rand"
	"slices"

	"weir/internal/registry"
	"weir/internal/stream"
	"weir/store"
)

// Start says where a bridge is to begin, or begin again. An empty field leaves a direction where it is, and starts a new one from now.
type Start struct {
	// Out names a point in this node's log, as for a replay.
	Out string
	// In is start, now or a sequence number of the JetStream stream.
	In string
}

// planOut returns what a change does to the position in the log. planIn is the same for the other side.
func (s *Service) planOut(p *plan, old Definition, from string) (func(*outRecord), error) {
	if from != "" && len(p.Out) == 0 {
		return nil, invalid("--from says where --out begins, and the bridge has none")
	} else if from != "" || len(old.Out) == 0 || len(p.Out) == 0 {
		start, err := s.opts.Streams.Locate(cmp.Or(from, "now"))
		if err != nil {
			return nil, err
		}
		aged, err := s.lapsedFrom(start.Pos, p.Tenant)
		return func(r *outRecord) {
			r.restart(start.Pos)
			r.Scope, r.LossesTo, r.Lapsed = "bridge-"+rand.Text(), nil, aged
		}, err
	}
	return func(r *outRecord) {
		if !slices.Equal(p.Out, old.Out) || p.URL != old.URL || p.RemoteName != old.RemoteName {
			if slices.ContainsFunc(r.Spans, func(owed span) bool { return s.mayHaveDropped(owed, r.Cursor) }) {
				r.lose(0, "their stream drops the oldest when full, and the bridge was changed before it could count them")
			}
			r.restart(r.Cursor)
		}
	}, nil
}

// lapsed has, for some streams, the position before which their events are past their age. It never changes.
type lapsed map[store.StreamID]store.Pos

func (l lapsed) has(m stream.Message) bool { return m.Pos < l[m.Lane.Stream] }

// lapsedFrom finds a tenant's events, from a position on, that a replay would not show.
func (s *Service) lapsedFrom(from store.Pos, tenant string) (lapsed, error) {
	found, asked := lapsed{}, map[store.StreamID]bool{}
	for _, e := range s.opts.Store.Extents(func(lane store.Lane) bool { return s.opts.Streams.Audience(lane) == tenant }) {
		if id := e.Lane.Stream; e.To > from && !asked[id] {
			oldest, err := s.opts.Streams.OldestUnlapsed(id)
			if asked[id] = true; err != nil {
				return nil, err
			} else if oldest > from {
				found[id] = oldest
			}
		}
	}
	return found, nil
}

// mayHaveDropped reports whether a stream that drops its oldest events now begins after the first that is owed.
func (s *Service) mayHaveDropped(owed span, cursor store.Pos) bool {
	def, _ := s.opts.Registry.Topology().Stream(owed.Stream, s.opts.Key.ID)
	left := s.opts.Store.Extents(func(lane store.Lane) bool { return lane.Stream == owed.Stream })
	return owed.Events > 0 && def.WhenFull == registry.DropOldest &&
		!slices.ContainsFunc(left, func(e store.Extent) bool { return e.From <= max(owed.From, cursor) })
}

// restart forgets which events are owed, so that they are looked for again.
func (r *outRecord) restart(from store.Pos) { r.Cursor, r.Scanned, r.Spans = from, from, nil }

func planIn(p *plan, old Definition, from string) (func(*inRecord), error) {
	if from != "" && (len(p.In) == 0 || p.protocol != overJetStream) {
		return nil, invalid("--in-from says where --in begins in a JetStream stream, and the bridge reads none")
	}
	next, err := parseSequence(from)
	return func(r *inRecord) {
		if from != "" || len(p.In) == 0 || p.ClientID != old.ClientID || p.RemoteStream != old.RemoteStream {
			if len(r.Subscribed) > 0 && len(p.In) > 0 {
				r.lose(0, "its client id was changed, so whatever waited in the old session is gone")
			}
			*r = inRecord{Counts: r.Counts, Next: next}
		}
	}, err
}
