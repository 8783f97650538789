package coordinator

import (
	"weir/internal/wire"
	"weir/store"
)

const offsetTable store.Table = "kafka.offsets"

// markOverheadBytes is about what a mark takes of the state besides its texts.
const markOverheadBytes = 80

// Offset is what a consumer has committed for one partition. A negative Next stands for none.
type Offset struct {
	Next     int64
	Metadata string
}

// mark is a group's place in one partition. It is replaced and never changed, so a survey can tell that it is stale.
type mark struct {
	Offset
	// device committed it. What that may not read is no lag, or the mark would hold it for ever.
	device string

	place place
	// moved is when Next last changed. used is also renewed while a member wants the stream.
	moved, used store.Instant
}

// place is where the first event lies that a group has yet to read. It is no further than that, and exactly there if found.
type place struct {
	offset store.Offset
	pos    store.Pos
	// stored is when the event that was last found arrived here.
	stored store.Instant
	// sought means that pos was looked up for this offset, and surveyed that it was for this or an earlier one.
	found, sought, surveyed bool
}

func markKey(name Name, p store.Partition) string {
	b := wire.AppendBytes(wire.AppendBytes(nil, name.Tenant), name.Group)
	return string(wire.AppendUint(wire.AppendFixed(b, p.Stream), p.Index))
}

func (m *mark) encode() []byte {
	return wire.AppendBytes(wire.AppendBytes(wire.AppendInt(nil, m.Next), m.Metadata), m.device)
}

func decodeMark(key string, value []byte) (Name, store.Partition, mark, error) {
	k, v := wire.NewReader([]byte(key)), wire.NewReader(value)
	name, p := Name{k.Text(), k.Text()}, store.Partition{Stream: store.StreamID(k.Fixed()), Index: uint16(k.Uint())}
	m := mark{Offset: Offset{v.Int(), v.Text()}, device: v.Text()}
	if err := k.End(); err != nil {
		return name, p, m, err
	}
	return name, p, m, v.Err()
}

// bytesOf counts nil as nothing.
func (g *group) bytesOf(m *mark) int {
	if m == nil {
		return 0
	}
	return markOverheadBytes + len(g.name.Tenant) + len(g.name.Group) + len(m.Metadata) + len(m.device)
}

// put takes a mark that is on disk, and reports whether the group now claims all of its stream until the next survey.
func (g *group) put(p store.Partition, m mark) (unplaced bool) {
	old, now := g.marks[p], g.of.opts.Store.Now()
	// A negative offset becomes one that no partition reaches.
	m.place, m.moved, m.used = place{offset: store.Offset(m.Next)}, now, now
	switch {
	case old == nil || old.Next < 0 || m.Next < old.Next:
		unplaced = true
	case m.place.offset <= old.place.offset && m.device == old.device:
		if m.place = old.place; m.Next == old.Next {
			m.moved = old.moved
		}
	case m.place.offset >= old.place.offset:
		m.place.pos, m.place.stored, m.place.surveyed = old.place.pos, old.place.stored, old.place.surveyed
	default:
		unplaced = true
	}
	g.of.offsets.Add(g.name.Tenant, int64(g.bytesOf(&m)-g.bytesOf(old)))
	g.marks[p] = &m
	return unplaced
}
