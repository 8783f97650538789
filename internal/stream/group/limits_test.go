package group

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"testing"
	"time"

	"weir/internal/stream"
	"weir/internal/testkit"
	"weir/store"
)

// neighbour returns another key of the partition that has the key "0".
func neighbour(partitions int) string {
	partitionOf := func(key string) int { return int(crc32.ChecksumIEEE([]byte(key)) % uint32(partitions)) }
	for i := 1; ; i++ {
		if key := strconv.Itoa(i); partitionOf(key) == partitionOf("0") {
			return key
		}
	}
}

// looksPast reports whether a new group with order per key finds another key behind so many events that wait for one.
func (r *rig) looksPast(waiting, partitions int) (found bool, entries int) {
	g := r.add(Definition{Name: "probe", KeyOrder: true}, Start{From: "now"})
	defer func() { check(r.t, r.Remove("", g.name)) }()
	m := r.join(g, 10)
	r.publish(jobs(0, 1+waiting, 1)...)
	equal(r.t, "what the member holds", payloads(r.take(m)), "0")
	r.publish(job(neighbour(partitions), "other"))
	return payloads(r.take(m)) == "other", len(g.entries) - 1
}

func TestKeyOrderLooksPast12288EventsAndAtLeast192OfAPartition(t *testing.T) {
	if testkit.RanCapped(t, 150) {
		return
	}
	for _, c := range []struct{ partitions, past, most int }{{1, 12_288, 16_384}, {8, 1536, 2048}, {64, 192, 256}, {256, 192, 256}} {
		t.Run(fmt.Sprint(c.partitions, " partitions"), func(t *testing.T) {
			r := newRig(t, c.partitions)
			for _, waiting := range []int{c.past, c.past + 1, 5 * c.most, 50_000} {
				found, entries := r.looksPast(waiting, c.partitions)
				if found != (waiting == c.past) || entries > c.most+1024 {
					t.Errorf("with %d waiting, the other key is found: %v, and there are %d entries", waiting, found, entries)
				}
			}
		})
	}
}

func TestAQueueReadsOnUntilMoreThan12288EventsBackOff(t *testing.T) {
	if testkit.RanCapped(t, 150) {
		return
	}
	const limit, prefetch = 12_288, 1000
	for _, events := range []int{limit, limit + 1, 100_000} {
		r := newRig(t, 1)
		g := r.add(queue(Settings{Backoff: time.Hour, MaxBackoff: time.Hour}), Start{})
		m := r.join(g, prefetch)
		r.publish(jobs(0, events, 1)...)
		for got := r.take(m); len(got) > 0; got = r.take(m) {
			r.answer(m, Reject, got...)
		}
		if entries := len(g.entries); entries < limit || entries > 16_384+1024+prefetch {
			t.Errorf("%d of %d events back off", entries, events)
		}
		r.publish(job("a", "next"))
		equal(t, fmt.Sprint("it reads past ", events), payloads(r.take(m)) == "next", events == limit)
		if events == limit+1 {
			r.pass(time.Hour)
			equal(t, "delivered after the back-off", len(r.drain(m)), events+1)
		}
	}
}

// publishBlocks makes blocks of 4,096 events, which is the most.
func (r *rig) publishBlocks(events []store.Event) {
	for block := range slices.Chunk(events, 4096) {
		var b stream.Batch
		for i := range block {
			check(r.t, r.streams.Add(&b, r.who, &block[i]))
		}
		check(r.t, errors.Join(r.streams.Submit(&b, nil, nil), r.store.Apply()))
	}
}

// fillLookAhead adds groups that would together look four times as far ahead as the limit.
func fillLookAhead(t testing.TB, disk int64, limit int) *rig {
	const each = 12_288
	r := newNode(t, "here", disk)
	r.addJobs(1)
	r.publishBlocks(jobs(0, each, 1))
	total := 0
	for i := range 4 * limit / each {
		g := r.add(Definition{Name: strconv.Itoa(i), KeyOrder: true}, Start{})
		r.pass(0)
		if total += len(g.entries); i < limit/each {
			equal(t, "how far a group looks within the limit", len(g.entries), each)
		} else if i == limit/each && (total < limit || total > limit+4096) {
			t.Fatalf("the groups stop at %d events", total)
		} else if i > limit/each && len(g.entries) > 256 {
			t.Fatalf("past the limit, a group looks %d events ahead", len(g.entries))
		}
	}
	for waiting, want := range map[int]bool{63: true, 64: false} {
		found, _ := r.looksPast(waiting, 1)
		equal(t, fmt.Sprint("past the limit, a group reads past ", waiting), found, want)
	}
	return r
}

func TestGroupsLookAheadWithinHalfOfTheStateAndThenPast63Events(t *testing.T) {
	if testkit.RanCapped(t, 150) {
		return
	}
	r := fillLookAhead(t, 64_000_000, 64_000_000/16/2/16)
	const events = 4096
	// drain also requires that a block which is taken in parts comes whole and in order.
	drain := func(what string, g *Group, m *Member, verdict Verdict) {
		var all []Delivery
		for r.pass(0); len(all) < events; {
			equal(t, what+": at most 256 wait", g.tracks[0].idle <= 256, true)
			got := r.take(m)
			equal(t, what+": more come", len(got) > 0, true)
			r.answer(m, verdict, got...)
			all = append(all, got...)
		}
		for i, d := range all {
			equal(t, what, string(d.Payload), strconv.Itoa(i))
		}
	}
	g := r.add(queue(Settings{}), Start{From: "now"})
	m, delayed := r.join(g, 100), jobs(0, events, 1)
	r.publishBlocks(jobs(0, events, 1))
	drain("new events", g, m, DeadLetter)
	r.pass(time.Second)
	_, err := g.Redrive()
	check(t, err)
	drain("dead letters", g, m, Ack)
	for i := range delayed {
		delayed[i].Properties = stream.AppendUserProperty(nil, stream.DelayProperty, "1h")
	}
	r.publishBlocks(delayed)
	r.pass(0)
	r.pass(time.Hour)
	drain("delayed events", g, m, Ack)
}

// BenchmarkLimitOfLookAhead has a disk whose state has room for eight times as much. It fails as a test would.
func BenchmarkLimitOfLookAhead(b *testing.B) {
	if testkit.RanCapped(b, 1000) {
		return
	}
	for b.Loop() {
		fillLookAhead(b, 8<<30, 2_097_152)
	}
}

func TestDelayedEventsTake1024StretchesAndAtLeast16OfAPartition(t *testing.T) {
	for partitions, limit := range map[int]int{1: 1024, 8: 128, 64: 16, 256: 16} {
		g := &Group{book: newBook(partitions, 0, 0)}
		for _, events := range []int{limit, limit + 1, 10 * limit} {
			var d delays
			for i := range events {
				d.hold(store.Pos(i)*1_000_000, lastMoment, g.maxSpans(), moment{})
			}
			equal(t, fmt.Sprint("stretches and events, of ", partitions, " partitions"), [...]int{len(d.spans), int(d.pending())}, [...]int{limit, events})
		}
	}
}

func TestAPositionRepeatsNothingAmong64ScatteredEventsAndNeverSkipsOne(t *testing.T) {
	for _, unsettled := range []int{64, 65, 5000} {
		r := newRig(t, 1)
		g := r.add(queue(Settings{Prefetch: MaxPrefetch}), Start{})
		m := r.join(g, MaxPrefetch)
		r.publish(jobs(0, 2*unsettled, 1)...)
		owed := map[string]bool{}
		for got := r.take(m); len(got) > 0; got = r.take(m) {
			for _, d := range got {
				if d.Seq%2 == 0 {
					r.answer(m, Ack, d)
				} else {
					owed[string(d.Payload)] = true
				}
			}
		}
		equal(t, "unsettled", len(owed), unsettled)
		again := r.drain(r.join(r.add(Definition{Name: "heir", Settings: Settings{Prefetch: 1000}}, r.position(g)), 1000))
		for _, d := range again {
			delete(owed, string(d.Payload))
		}
		equal(t, "skipped", len(owed), 0)
		equal(t, fmt.Sprint("some are repeated among ", unsettled), len(again) > unsettled, unsettled > 64)
	}
}
