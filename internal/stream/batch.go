package stream

import (
	"slices"
	"strings"

	"weir/internal/auth"
	"weir/store"
)

// Batch gathers one publisher's events for one write. It borrows their bytes until it is submitted or detached.
// It holds the room for its retained values, so one that is given up must be Reset.
type Batch struct {
	entries  []store.Entry
	bytes    int
	room     retainedRoom
	detached int // how many entries own their bytes

	retains bool // some entry is retained, and so needs a version
	dedupes bool // some entry's stream removes resends

	// These are the same for a publisher's every event.
	who  *auth.Identity
	hash uint32

	// routes is nil if none runs as the tenant's events are accepted. It is settled at the first entry, so that Full can leave room.
	routes *routeTable
	// marks has one for each entry, or none if no route has a part in the batch.
	marks []routeMark

	// run is set by Direct.
	run *liveRun
}

// Len returns the number of events that were added, whatever routes have made of them.
func (b *Batch) Len() int {
	n := len(b.entries)
	for _, m := range b.marks {
		if m.follows {
			n--
		}
	}
	return n
}

// Full reports whether the batch should be submitted before anything more is added.
// One that cannot be divided may go on to store.MaxEntries events, whatever routes add.
func (b *Batch) Full() bool {
	return len(b.entries) >= store.MaxEntries || b.bytes >= batchBytes || b.routes != nil && len(b.entries)+maxRouted >= store.MaxEntries
}

// Reset empties the batch, for any publisher.
func (b *Batch) Reset() {
	clear(b.entries)
	b.room.resize(0)
	*b = Batch{entries: b.entries[:0], marks: b.marks[:0]}
}

// Hold prepares a batch to wait for room on the disk. It copies the events, and
// drops those at QoS 0, whose number it returns.
func (b *Batch) Hold() (dropped int) {
	before, marks := b.Len(), b.marks[:0]
	for i, m := range b.marks {
		if b.entries[i].QoS > 0 {
			marks = append(marks, m)
		}
	}
	b.marks = marks
	b.entries = slices.DeleteFunc(b.entries, func(e store.Entry) bool { return e.QoS == 0 })
	b.bytes, b.retains = 0, false
	var retained int64
	for i := range b.entries {
		e := &b.entries[i].Event
		if b.count(e); e.Retain {
			retained += reservation(e)
		}
		if i < b.detached {
			continue
		}
		if e.Topic = strings.Clone(e.Topic); len(b.marks) > 0 && b.marks[i].follows {
			// A route's copies go on sharing, or a held publisher would take many times the memory that it has sent.
			e.Payload, e.Properties, e.Envelope = b.entries[i-1].Payload, b.entries[i-1].Properties, b.entries[i-1].Envelope
		} else {
			e.Payload, e.Properties, e.Envelope = slices.Clone(e.Payload), slices.Clone(e.Properties), slices.Clone(e.Envelope)
		}
	}
	b.detached = len(b.entries)
	b.room.resize(retained)
	return before - b.Len()
}

func (b *Batch) count(e *store.Event) {
	b.bytes, b.retains = b.bytes+size(e), b.retains || e.Retain
}

func size(e *store.Event) int {
	return len(e.Topic) + len(e.Device) + len(e.Client) + len(e.Payload) + len(e.Properties) + len(e.Envelope)
}

// meteredSize is what counts against a quota of bytes: the part that the publisher chose to send.
func meteredSize(e *store.Event) int {
	return len(e.Topic) + len(e.Payload) + len(e.Properties) + len(e.Envelope)
}

// MeteredBytes returns what the events that were added count against a quota of bytes.
func (b *Batch) MeteredBytes() (bytes int) {
	for i := range b.entries {
		if len(b.marks) == 0 || !b.marks[i].follows {
			bytes += meteredSize(&b.entries[i].Event)
		}
	}
	return bytes
}

// Cap returns how many events the batch keeps memory for.
func (b *Batch) Cap() int { return cap(b.entries) }
