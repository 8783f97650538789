package store

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"
	"unique"

	"weir/internal/wire"
	"weir/internal/wire/wiretest"
)

var (
	sampleLane    = Lane{Origin{7, 9}, Destination{3, ReachSite, "branch"}}
	sampleChanges = []Change{{"mqtt.sessions", "a", []byte("value")}, {"mqtt.wills", "b", nil}, {"group.progress", "", []byte{}}}
)

func sampleCounters() counters {
	c := newCounters()
	c.add(&Header{Lane: sampleLane, Count: 5, Partition: 2}, arrivals{5, 1})
	c.add(&Header{Lane: foreignLane(2), Count: 300}, arrivals{300, 0})
	return c
}

func FuzzEventID(f *testing.F) {
	f.Add(sampleLane.ID(12).String())
	f.Add(sampleLane.ID(maxSeq).String())
	f.Fuzz(func(t *testing.T, text string) {
		id, err := ParseEventID(text)
		if err != nil {
			return
		}
		if again, err := ParseEventID(id.String()); again != id || err != nil || id.seq > maxSeq || !strings.EqualFold(text[:17], id.String()[:17]) {
			t.Errorf("%q was read as %v, and that as %v (%v)", text, id, again, err)
		}
	})
}

func FuzzLane(f *testing.F) {
	wiretest.Format[Lane]{Encode: func(l Lane) []byte { return appendLane(nil, l) }, Decode: wiretest.Whole(readLane)}.Fuzz(f, sampleLane, foreignLane(2))
}

func FuzzCheckpoint(f *testing.F) {
	seed := checkpoint{totals{305, 4, 1000, sampleCounters()}, newState()}
	for _, c := range sampleChanges {
		seed.state.apply(c)
	}
	wiretest.Format[checkpoint]{
		Sealed: true,
		Encode: func(c checkpoint) []byte {
			var file bytes.Buffer
			must(c.WriteTo(&file))
			return file.Bytes()
		},
		Decode: func(data []byte) (c checkpoint, err error) {
			c, err = readCheckpoint(bytes.NewReader(data), int64(len(data)))
			// A table that has been emptied is not written.
			maps.DeleteFunc(c.state.tables, func(_ Table, table map[string][]byte) bool { return len(table) == 0 })
			return c, err
		},
	}.Fuzz(f, seed)
}

func FuzzEditRecord(f *testing.F) {
	type edit struct {
		number  uint64
		changes []Change
	}
	wiretest.Format[edit]{
		Sealed: true,
		Encode: func(e edit) []byte { return appendEditRecord(nil, e.number, e.changes) },
		Decode: func(data []byte) (e edit, err error) {
			e.number, e.changes, err = parseEditRecord(data)
			return e, err
		},
	}.Fuzz(f, edit{41, sampleChanges})
}

func FuzzSeal(f *testing.F) {
	type seal struct {
		summary
		counters
	}
	seed := seal{summary{end: 305, endEdit: 4, events: 5, blockBytes: 99, pieces: []extent{}}, sampleCounters()}
	seed.extents, seed.summary.offsets = []extent{{unique.Make(sampleLane), Range{0, 5}, 300, 305, 5, 99}}, seed.counters.offsets
	wiretest.Format[seal]{
		Sealed: true,
		Encode: func(s seal) []byte { return appendSeal(nil, &s.summary, &s.counters) },
		Decode: func(data []byte) (s seal, err error) {
			s.summary, s.counters, err = parseSeal(data)
			return s, err
		},
	}.Fuzz(f, seed)
}

func FuzzHoles(f *testing.F) {
	wiretest.Format[holes]{Sealed: true, Encode: func(h holes) []byte { return appendHoles(nil, h) }, Decode: parseHoles}.Fuzz(f, holes{{3, 5}, {900, 70_000}})
}

// FuzzStoredBlock reads what is on disk, which may be compressed. FuzzBlock reads what comes over a link.
func FuzzStoredBlock(f *testing.F) {
	for _, b := range append(siteBlocks(f, 2), foreignBlock(f, sampleLane, Range{0, 40}, 10)) {
		body, err := wire.Unseal(appendBlockRecord(nil, b))
		check(f, err)
		f.Add(body)
	}
	read := func(value []byte) (*Block, error) {
		rec, err := parseBlockRecord(value)
		if err != nil {
			return nil, err
		}
		return rec.unpack()
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := read(wire.Seal(bytes.Clone(data), 0))
		if err != nil {
			return
		}
		again, err := read(appendBlockRecord(nil, b))
		check(t, err)
		if len(b.Events) != b.Count || again.Header != b.Header || !slices.EqualFunc(again.Events, b.Events, sameEvent) {
			t.Errorf("stored %+v, read %+v", b, again)
		}
	})
}
