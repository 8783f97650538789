package group

import (
	"math"
	"time"

	"weir/internal/wire"
	"weir/store"
)

// Every key begins with the group's id. A record may grow at its end: what this release does not know, it skips.
// An entry in a list grows by a new flag, which this release refuses.
const (
	// The definition, and what the last seek leaves out.
	definitionTable store.Table = "group.definitions"
	// The cursors and counts.
	progressTable store.Table = "group.progress"
	// The entries of one chunk of positions, whose first follows the id in the key.
	entryTable store.Table = "group.entries"
	// The delays of one track, whose index follows the id in the key.
	delayTable store.Table = "group.delays"
)

// ProgressTables is for store.Options.Progress. A cursor passes events once they are among the entries or the delays,
// and those are written only when they change.
func ProgressTables() []store.Table { return []store.Table{progressTable, entryTable, delayTable} }

func recordKey(id uint64) string { return string(wire.AppendFixed(nil, id)) }

func (g *Group) partKey(part uint64) string {
	return string(wire.AppendUint(wire.AppendFixed(nil, g.id), part))
}

const (
	flagQueue = 1 << iota
	flagKeyOrder
	flagPaused
)

func (g *Group) definitionChange(id uint64, d *Definition, o *origin) store.Change {
	var b []byte
	for _, field := range [...]string{d.Tenant, d.Name, d.Stream, d.Filter, d.DeadLetters, g.key.Property} {
		b = wire.AppendBytes(b, field)
	}
	b = wire.AppendUint(b, wire.Flag(d.Mode == Queue, flagQueue)|wire.Flag(d.KeyOrder, flagKeyOrder)|wire.Flag(d.Paused, flagPaused))
	b = wire.AppendUint(wire.AppendInt(b, int64(d.MaxAttempts)), d.Prefetch)
	b = wire.AppendInt(wire.AppendInt(wire.AppendInt(b, d.AckTimeout), d.Backoff), d.MaxBackoff)
	b = wire.AppendUint(wire.AppendUint(b, g.selection.stream), g.letterStream)
	b = wire.AppendUint(wire.AppendUint(b, len(g.tracks)), g.key.Level)
	b = o.carried.append(wire.AppendUint(wire.AppendInt(b, o.sinceUnixMilli), o.sinceEnd))
	return store.Change{Table: definitionTable, Key: recordKey(id), Value: wire.AppendUint(b, o.from)}
}

func (g *Group) readDefinition(r *wire.Reader) {
	d, s := &g.def, &g.selection
	d.Tenant, d.Name, d.Stream, d.Filter, d.DeadLetters, g.key.Property = r.Text(), r.Text(), r.Text(), r.Text(), r.Text(), r.Text()
	flags := r.Uint()
	if d.Mode, d.KeyOrder, d.Paused = Ordered, flags&flagKeyOrder != 0, flags&flagPaused != 0; flags&flagQueue != 0 {
		d.Mode = Queue
	}
	d.MaxAttempts, d.Prefetch = int(r.Int()), int(r.UpTo(math.MaxInt32))
	d.AckTimeout, d.Backoff, d.MaxBackoff = time.Duration(r.Int()), time.Duration(r.Int()), time.Duration(r.Int())
	s.stream, g.letterStream = store.StreamID(r.Uint()), store.StreamID(r.Uint())
	tracks := max(int(r.UpTo(math.MaxUint16)), 1)
	g.key.Level = int(r.UpTo(math.MaxInt32))
	if s.origin = (origin{sinceUnixMilli: r.Int(), sinceEnd: store.Pos(r.Uint()), carried: readPosition(r)}); r.More() {
		s.from = store.Pos(r.Uint())
	}
	g.book = newBook(tracks, s.from, g.service.now())
}

// flagUnderway ends the record of a group's progress only if its count of letters does not show the redrive.
const flagUnderway uint64 = 1

func progressChange(id uint64, b *book, t Totals, l letters) store.Change {
	out := wire.AppendUint(nil, b.tally)
	for _, t := range b.tracks {
		out = wire.AppendUint(wire.AppendUint(out, b.tally-t.cursor), t.ahead)
	}
	for _, n := range [...]uint64{t.Acked, t.Failed, t.DeadLettered, t.Expired, t.Lost,
		uint64(l.cursor), uint64(l.until), l.dead, l.redriving, uint64(l.keptFrom), uint64(l.eraFrom)} {
		out = wire.AppendUint(out, n)
	}
	if out = wire.AppendInt(out, l.eraBegan); l.underway && l.redriving == 0 {
		out = wire.AppendUint(out, flagUnderway)
	}
	return store.Change{Table: progressTable, Key: recordKey(id), Value: out}
}

func (g *Group) readProgress(r *wire.Reader) {
	g.tally = store.Pos(r.Uint())
	for _, t := range g.tracks {
		t.cursor, t.ahead = g.tally-store.Pos(r.UpTo(uint64(g.tally))), r.Uint()
	}
	g.totals = Totals{r.Uint(), r.Uint(), r.Uint(), r.Uint(), r.Uint()}
	l := &g.letters
	l.cursor, l.until, l.dead, l.redriving = store.Pos(r.Uint()), store.Pos(r.Uint()), r.Uint(), r.Uint()
	l.keptFrom, l.eraFrom, l.eraBegan = store.Pos(r.Uint()), store.Pos(r.Uint()), store.Instant(r.Int())
	l.underway = l.redriving > 0 || r.More() && r.Uint()&flagUnderway != 0
}

const (
	entryRedriven = 1 << iota
	entryImmortal
	entryAbandoned
	entryExpires
	entryResting
	entryDelayed
	entryDying
	entryExtended
	entryFlagsEnd
)

// appendEntry stores a lease as if it had not been given, unless it was extended: then the
// event rests until the lease would have ended, and its receipt stays good.
func appendEntry(b []byte, e *entry) []byte {
	flags := wire.Flag(e.redriven, entryRedriven) | wire.Flag(e.immortal, entryImmortal) | wire.Flag(e.abandoned, entryAbandoned) |
		wire.Flag(e.expires != never, entryExpires) | wire.Flag(e.state == resting || e.extended, entryResting) |
		wire.Flag(e.state == delayed, entryDelayed) | wire.Flag(e.state == dying, entryDying) | wire.Flag(e.extended, entryExtended)
	b = wire.AppendUint(wire.AppendUint(wire.AppendUint(b, e.pos%chunkPositions), flags), e.track.index)
	b = wire.AppendInt(wire.AppendUint(wire.AppendUint(b, e.key), e.failures), e.since)
	if flags&entryExpires != 0 {
		b = wire.AppendInt(b, e.expires-e.since)
	}
	if flags&(entryResting|entryDelayed) != 0 {
		b = wire.AppendInt(b, e.due-e.since)
	}
	if flags&entryDying != 0 {
		b = wire.AppendBytes(b, e.reason)
	}
	if flags&entryExtended != 0 {
		b = wire.AppendFixed(b, e.serial)
	}
	return b
}

func (b *book) readEntry(r *wire.Reader, chunk store.Pos) *entry {
	e := &entry{pos: chunk + store.Pos(r.UpTo(chunkPositions-1)), expires: never}
	flags := r.UpTo(entryFlagsEnd - 1)
	e.redriven, e.immortal, e.abandoned = flags&entryRedriven != 0, flags&entryImmortal != 0, flags&entryAbandoned != 0
	e.track = b.tracks[r.UpTo(uint64(len(b.tracks)-1))]
	e.key, e.failures, e.since = uint32(r.UpTo(math.MaxUint32)), uint32(r.UpTo(math.MaxUint32)), store.Instant(r.Int())
	if flags&entryExpires != 0 {
		e.expires = e.since + store.Instant(r.Int())
	}
	if flags&(entryResting|entryDelayed) != 0 {
		if e.state, e.due = resting, e.since+store.Instant(r.Int()); flags&entryDelayed != 0 {
			e.state = delayed
		}
	}
	if flags&entryDying != 0 {
		e.state, e.reason = dying, r.Text()
	}
	if flags&entryExtended != 0 {
		e.extended, e.serial = true, r.Fixed()
	}
	return e
}

func appendMoment(b []byte, m moment) []byte {
	return wire.AppendInt(wire.AppendInt(b, m.steady), m.unixMilli)
}

func readMoment(r *wire.Reader) moment { return moment{store.Instant(r.Int()), r.Int()} }

func (g *Group) delayChange(t *track) store.Change {
	c, d := store.Change{Table: delayTable, Key: g.partKey(uint64(t.index))}, &t.delays
	if len(d.spans) == 0 {
		return c
	}
	b := wire.AppendUint(wire.AppendUint(appendMoment(appendMoment(nil, d.cut), d.next), wire.Flag(d.releasing, 1)), d.released)
	b = wire.AppendUint(b, len(d.spans))
	for _, s := range d.spans {
		b = appendMoment(wire.AppendUint(wire.AppendUint(wire.AppendUint(b, s.from), s.to-s.from), s.pending), s.soonest)
	}
	c.Value = b
	return c
}

func readDelays(r *wire.Reader) delays {
	d := delays{cut: readMoment(r), next: readMoment(r), releasing: r.UpTo(1) == 1, released: store.Pos(r.Uint())}
	d.spans = make([]span, r.Count())
	for i := range d.spans {
		from := store.Pos(r.Uint())
		d.spans[i] = span{from, from + store.Pos(r.Uint()), r.Uint(), readMoment(r)}
	}
	return d
}
