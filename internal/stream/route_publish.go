package stream

import (
	"cmp"
	"fmt"
	"slices"

	"weir/internal/registry"
	"weir/internal/route"
	"weir/store"
)

const (
	// maxRouted is how many times routes may act on one event and on what they make of it.
	maxRouted = 16
	// maxHops is how many routes that follow the log may have had a part in an event.
	maxHops = 4
)

// A whole batch fits one write, with all that routes can add to it.
const _ = uint(store.MaxAtomicEntries - store.MaxEntries*(1+maxRouted))

// routeMark goes with an entry of a batch whose tenant has routes.
type routeMark struct {
	// by is nil for an event as it was published.
	by *liveRoute
	// follows means that it comes of the same publish as the entry before it.
	follows bool
}

// trip takes one event through the routes that run as it is accepted.
type trip struct {
	*Service
	batch  *Batch
	tenant string
	// input is made when a filter first matches.
	input *route.Input
	// path has the routes that led to the entry in hand, none of which may take it again.
	path   []*liveRoute
	routed int
}

func inputOf(e *store.Event, site string) *route.Input {
	return &route.Input{Topic: e.Topic, Device: e.Device, Site: site, Payload: e.Payload, Properties: e.Properties, EachProperty: eachUserProperty}
}

// addRouted puts in a batch all that routes make of an entry, or nothing. by is the route that made the entry, if any.
func (s *Service) addRouted(b *Batch, tenant string, e store.Entry, by *liveRoute) error {
	from, bytes, retained, retains := len(b.entries), b.bytes, b.room.bytes, b.retains
	t := trip{Service: s, batch: b, tenant: tenant}
	t.send(e, by, e.Reach != store.ReachSite && !e.Routing.Repeats)
	err := s.admitRouted(b, tenant, from)
	if err != nil {
		b.entries, b.marks = slices.Delete(b.entries, from, len(b.entries)), b.marks[:from]
		b.bytes, b.retains = bytes, retains
		b.room.resize(retained)
	}
	return err
}

func (s *Service) admitRouted(b *Batch, tenant string, from int) error {
	t := s.registry.Topology()
	for i := from; i < len(b.entries); i++ {
		e := &b.entries[i]
		if e.Retain && !s.reserve(b, tenant, localTopic(t, e.Destination, e.Topic), &e.Event) {
			return ErrRetainedFull
		}
		b.count(&e.Event)
		b.marks[i].follows, b.dedupes = i > from, b.dedupes || s.dedupeWindow(t, e.Stream) > 0
	}
	// Anything else is within the limit on one event.
	grown := len(b.entries) > from+1 || b.marks[from].by != nil
	if limit := min(s.store.MaxWriteBytes(), cmp.Or(int(s.twinWriteBytes.Load()), store.MaxBlockBytes)); grown && b.bytes+batchBytes > limit {
		return fmt.Errorf("with what routes add, it is %w or its twin's: send less at once, or raise --max-disk", store.ErrTooLarge)
	}
	return nil
}

// send adds an entry, unless some route moves it, and then what each route makes of it.
// A route that fails leaves the entry as it is, so an event is never lost to one.
func (t *trip) send(e store.Entry, by *liveRoute, further bool) {
	b, at := t.batch, len(t.batch.entries)
	b.entries, b.marks = append(b.entries, e), append(b.marks, routeMark{by: by})
	if !further || b.routes == nil {
		return
	}
	var scratch [8]*liveRoute
	// same has the places of the entries that keep the topic. The first stands for the event.
	var same []int
	moved, placed := false, false
	for _, r := range b.routes.byFilter.Match(e.Topic, scratch[:0]) {
		next, ok := t.take(r, &e)
		if !ok {
			continue
		}
		if moved = moved || r.Action == route.Move; r.To == "" && r.Action == route.Move && !placed {
			same, placed = slices.Insert(same, 0, len(b.entries)), true
		} else if r.To == "" {
			same, next.Retain = append(same, len(b.entries)), false
		}
		t.path = append(t.path, r)
		t.send(next, r, r.To != "")
		t.path = t.path[:len(t.path)-1]
	}
	if moved && len(same) > 0 {
		markRepeats(b.entries, same[0], same[1:])
	} else {
		markRepeats(b.entries, at, same)
	}
	if moved {
		b.entries, b.marks = slices.Delete(b.entries, at, at+1), slices.Delete(b.marks, at, at+1)
	}
}

func (t *trip) take(r *liveRoute, e *store.Entry) (next store.Entry, ok bool) {
	if t.input == nil {
		t.input = inputOf(&e.Event, t.Here())
	}
	if t.input.Topic = e.Topic; !r.takes(t.input) {
		return next, false
	} else if slices.Contains(t.path, r) {
		r.looped.Add(1)
		return next, false
	}
	next, err := t.redirect(r, t.input, e.Event)
	if t.routed == maxRouted {
		err = fmt.Errorf("other routes have taken the event %d times already, which is the limit", maxRouted)
	}
	if err != nil {
		r.failAt(e.Topic, err)
		return next, false
	}
	t.routed++
	return next, true
}

// takes counts an event that the filter selects as matched, failed or neither.
func (r *liveRoute) takes(in *route.Input) bool {
	taken, err := r.program.Takes(in)
	if err != nil {
		r.failAt(in.Topic, err)
	} else if taken {
		r.matched.Add(1)
	}
	return taken
}

// redirect gives an event the route's topic and stream.
func (s *Service) redirect(r *liveRoute, in *route.Input, e store.Event) (entry store.Entry, err error) {
	if e.Topic, err = r.program.Topic(in); err != nil {
		return entry, err
	}
	return s.entryIn(r.Tenant, r.Stream, e)
}

// entryIn places an event in a tenant's stream, or with no name in the one that captures its topic.
func (s *Service) entryIn(tenant, stream string, e store.Event) (store.Entry, error) {
	t := s.registry.Topology()
	def, ok := t.Capture(tenant, e.Topic)
	if ok && stream != "" {
		def, _ = t.StreamByName(tenant, stream)
	}
	if !def.Captures || def.ID == registry.SecurityID {
		return store.Entry{}, fmt.Errorf("there is no stream %.80q to write to", cmp.Or(stream, registry.EventsName))
	}
	entry := store.Entry{Destination: store.Destination{Stream: def.ID, Reach: def.Reach()}, Event: e}
	Place(&entry, &def)
	return entry, nil
}

// publishAt returns the range of the entries that come of the same publish as one.
func (b *Batch) publishAt(i int) (from, to int) {
	for from = i; len(b.marks) > 0 && b.marks[from].follows; from-- {
	}
	for to = i + 1; to < len(b.marks) && b.marks[to].follows; to++ {
	}
	return from, to
}

func (b *Batch) tallyRoutes() {
	for _, m := range b.marks {
		if m.by != nil {
			m.by.written.Add(1)
		}
	}
}
