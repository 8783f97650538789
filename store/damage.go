package store

import (
	"math"
	"slices"
	"sync"

	"weir/internal/wire"
)

const (
	damageKey       = "damage"
	overtakenKey    = "damage.overtaken"
	maxDamageRanges = 4096
)

// damageReport counts what the disk has lost, each event once however often it is missed.
type damageReport struct {
	mu      sync.Mutex
	ranges  []posRange // sorted and apart
	earlier uint64     // events in ranges that have left the disk
	// overtaken is how many of the events below the floor, at least, are neither repaired nor listed. They are missed no more, since they would be gone by now.
	overtaken uint64
	edits     uint64 // commits whose state changes were lost
	dirty     bool
}

func (s *Store) noteDamage(from, to Pos) {
	if s.damage.add(posRange{from, to}) {
		s.log.Error("events on disk are damaged and cannot be read; check the disk", "events", uint64(to-from), "first_position", uint64(from))
		s.damageBell.Ring()
		s.commitBell.Ring()
	}
}

// passDamage brings the report up to date with retention.
func (s *Store) passDamage() {
	s.view.RLock()
	start, floor := s.view.chain[0].start, s.view.floor
	s.view.RUnlock()
	if s.damage.pass(start, floor, s.wanted.tally(floor, s.Now())) {
		s.commitBell.Ring()
	}
}

// add reports whether any of r is news.
func (d *damageReport) add(r posRange) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	before := d.eventsLocked()
	first := 0
	for first < len(d.ranges) && d.ranges[first].to < r.from {
		first++
	}
	last := first
	for ; last < len(d.ranges) && d.ranges[last].from <= r.to; last++ {
		r = posRange{min(r.from, d.ranges[last].from), max(r.to, d.ranges[last].to)}
	}
	d.ranges = slices.Replace(d.ranges, first, last, r)
	news := d.eventsLocked() > before
	d.dirty = d.dirty || news
	return news
}

func (d *damageReport) touches(from, to Pos) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(d.ranges, func(r posRange) bool { return r.from < to && from < r.to })
}

// leadingTo returns the start of the damage that ends at pos, or pos if there is none.
func (d *damageReport) leadingTo(pos Pos) Pos {
	d.mu.Lock()
	defer d.mu.Unlock()
	if i := slices.IndexFunc(d.ranges, func(r posRange) bool { return r.to == pos }); i >= 0 {
		return d.ranges[i].from
	}
	return pos
}

// end returns a position that all damage lies before, unless retention has passed it.
func (d *damageReport) end() Pos {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.ranges) == 0 {
		return 0
	}
	return d.ranges[len(d.ranges)-1].to
}

func (d *damageReport) eventsLocked() uint64 { return d.eventsBefore(math.MaxUint64) }

// eventsBefore is called with the report locked.
func (d *damageReport) eventsBefore(pos Pos) uint64 {
	n := d.earlier
	for _, r := range d.ranges {
		if r.to <= pos {
			n += r.len()
		}
	}
	return n
}

func (d *damageReport) counts() (events, edits uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.eventsLocked(), d.edits
}

// lossTally counts the damaged events that are known by lane and number: each is repaired or listed, and some of the listed are still missed.
type lossTally struct{ repaired, listed, missed uint64 }

// unrepaired counts the damaged events that are not back, and that are still missed. Those known only
// by position are missed until retention passes them. A repair names no position, so that goes by the totals.
func (d *damageReport) unrepaired(floor Pos, t lossTally) uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	all := d.eventsLocked()
	unlisted := all - min(all, t.repaired+t.listed+d.overtaken)
	return min(all, t.missed+min(all-d.eventsBefore(floor), unlisted))
}

// pass reports whether there is something to save. A range is kept until the log starts
// after it, since the scrubber and the audit read below the floor and would count it again.
func (d *damageReport) pass(start, floor Pos, t lossTally) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for len(d.ranges) > 0 && (d.ranges[0].to <= start || len(d.ranges) > maxDamageRanges) {
		d.earlier, d.ranges, d.dirty = d.earlier+d.ranges[0].len(), d.ranges[1:], true
	}
	if passed, named := d.eventsBefore(floor), t.repaired+t.listed; passed > named+d.overtaken {
		d.overtaken, d.dirty = passed-named, true
	}
	return d.dirty
}

// unsaved returns the changes that store the report, if it has changed.
func (d *damageReport) unsaved() []Change {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.dirty {
		return nil
	}
	d.dirty = false
	b := wire.AppendUint(wire.AppendUint(nil, d.earlier), d.edits)
	for _, r := range d.ranges {
		b = wire.AppendUint(wire.AppendUint(b, r.from), r.to)
	}
	return []Change{{metaTable, damageKey, b}, {metaTable, overtakenKey, wire.AppendUint(nil, d.overtaken)}}
}

func (d *damageReport) load(meta map[string][]byte) error {
	if meta[damageKey] == nil {
		return nil
	}
	d.overtaken = wire.NewReader(meta[overtakenKey]).Uint()
	r := wire.NewReader(meta[damageKey])
	for d.earlier, d.edits = r.Uint(), r.Uint(); r.More(); {
		d.ranges = append(d.ranges, posRange{Pos(r.Uint()), Pos(r.Uint())})
	}
	return r.Err()
}
