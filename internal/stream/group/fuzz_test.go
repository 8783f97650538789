package group

import (
	"bytes"
	"encoding/base64"
	"testing"

	"weir/internal/wire"
	"weir/internal/wire/wiretest"
	"weir/store"
)

func FuzzReceipt(f *testing.F) {
	wiretest.Format[Receipt]{
		Encode: func(r Receipt) []byte { return []byte(r.String()) },
		Decode: func(text []byte) (Receipt, error) { return ParseReceipt(string(text)) },
	}.Fuzz(f, Receipt{70_000, 1 << 60})
}

// FuzzPosition reads what an operator carries from another node.
func FuzzPosition(f *testing.F) {
	r := newRig(f, 2)
	r.publish(jobs(0, 20, 3)...)
	g := r.add(Definition{Name: "workers"}, Start{})
	lanes, _ := r.store.Lanes()
	seed := position{}
	for lane := range lanes {
		seed[lane] = lanePosition{15, []store.Range{{First: 2, End: 4}}, []store.Range{{First: 9, End: 10}}}
	}
	f.Add(seed.append(wire.AppendUint(nil, g.selection.stream)))
	f.Fuzz(func(t *testing.T, body []byte) {
		from, o, err := g.locateCarried(positionPrefix + base64.RawURLEncoding.EncodeToString(wire.Seal(body[:len(body):len(body)], 0)))
		if err != nil {
			return
		}
		// Nothing that is unsettled may lie before where the group starts.
		page, err := r.store.Read(store.Query{Select: g.selection.inStream})
		check(t, err)
		for _, b := range page.Blocks {
			for i := range b.Events {
				if seq := b.First + store.Seq(i); b.Pos+store.Pos(i) < from && o.carried.unsettled(b.Lane, store.Range{First: seq, End: seq + 1}) != none {
					t.Fatalf("%v starts at %d, which passes over event %d", o.carried, from, seq)
				}
			}
		}
	})
}

func FuzzEntry(f *testing.F) {
	b := newBook(4, 0, 0)
	wiretest.Format[*entry]{
		Encode: func(e *entry) []byte { return appendEntry(nil, e) },
		Decode: wiretest.Whole(func(r *wire.Reader) *entry { return b.readEntry(r, 0) }),
		// Flags that contradict each other are settled at the first writing.
		Equal: func(x, y *entry) bool {
			return x.pos == y.pos && x.track == y.track && x.key == y.key && x.failures == y.failures && x.since == y.since &&
				x.expires == y.expires && x.reason == y.reason && x.serial == y.serial && x.redriven == y.redriven && (x.state == y.state || x.extended)
		},
	}.Fuzz(f,
		&entry{pos: 3, track: b.tracks[1], key: 7, failures: 2, since: 1000, expires: 9000, state: resting, due: 2000},
		&entry{pos: 63, track: b.tracks[3], expires: never, state: dying, reason: "bad", redriven: true})
}

func FuzzDelays(f *testing.F) {
	wiretest.Format[delays]{
		Encode: func(d delays) []byte { return new(Group).delayChange(&track{delays: d}).Value },
		Decode: wiretest.Whole(func(r *wire.Reader) delays {
			d := readDelays(r)
			if len(d.spans) == 0 {
				r.Fail() // such a record is deleted, not written
			}
			return d
		}),
	}.Fuzz(f, delays{cut: moment{1, 2}, next: moment{3, 4}, releasing: true, released: 5, spans: []span{{5, 9, 2, moment{3, 4}}}})
}

// FuzzDefinition reads what a start finds of a group.
func FuzzDefinition(f *testing.F) {
	r := newRig(f, 3)
	plain := r.add(Definition{Name: "plain"}, Start{})
	r.publish(jobs(0, 5, 2)...)
	carried, err := plain.Position()
	check(f, err)
	settings := Settings{MaxAttempts: Unlimited, Paused: true}
	wiretest.Format[*Group]{
		Encode: func(g *Group) []byte { return g.definitionChange(0, &g.def, &g.selection.origin).Value },
		Decode: wiretest.Whole(func(in *wire.Reader) *Group {
			g := r.newGroup(0)
			g.readDefinition(in)
			return g
		}),
		Equal: func(x, y *Group) bool {
			a, b := &x.selection, &y.selection
			return x.def == y.def && x.key == y.key && x.letterStream == y.letterStream && len(x.tracks) == len(y.tracks) && a.stream == b.stream &&
				a.from == b.from && a.sinceUnixMilli == b.sinceUnixMilli && a.sinceEnd == b.sinceEnd && bytes.Equal(a.carried.append(nil), b.carried.append(nil))
		},
	}.Fuzz(f, plain,
		r.add(Definition{Name: "keyed", Filter: "jobs/+", KeyOrder: true, Settings: settings}, Start{From: "1h"}),
		r.add(Definition{Name: "moved", Mode: Queue}, Start{Position: carried}))
}
