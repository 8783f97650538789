package group

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"weir/internal/stream"
	"weir/store"
)

func TestDelayedEventsComeOnceEachAtTheirTimeInBoundedMemory(t *testing.T) {
	r := newRig(t, 64)
	r.add(Definition{Name: "g"}, Start{})
	const hours, count = 5, 30_000
	random, events, want := rand.New(rand.NewPCG(1, 2)), make([]store.Event, count), make([]int, hours)
	for i := range events {
		hour := random.IntN(hours)
		events[i] = job("a", strconv.Itoa(hour), stream.DelayProperty, strconv.Itoa(hour)+"h")
		want[hour]++
	}
	r.publish(events...)
	left := count
	for hour := range hours {
		r.restart()
		g := r.group("g")
		got := r.drain(r.join(g, 100))
		for _, d := range got {
			equal(t, "the event's hour", string(d.Payload), strconv.Itoa(hour))
		}
		equal(t, "delivered", len(got), want[hour])
		left -= len(got)
		s := g.Status()
		equal(t, "delayed, lag, lost and entries", [...]uint64{s.Delayed, s.Lag, s.Lost, uint64(len(g.entries))}, [...]uint64{uint64(left), 0, 0, 0})
		if spans := len(g.trackOf(got[0].Partition).delays.spans); spans > g.maxSpans() {
			t.Fatalf("%d spans", spans)
		}
		r.pass(time.Hour)
	}
}

func TestATimeOfDeliveryFollowsTheCalendar(t *testing.T) {
	r := newRig(t, 1)
	g := r.add(queue(Settings{}), Start{})
	at := func(d time.Duration) string { return time.Now().Add(d).Format(time.RFC3339) }
	r.publish(job("a", "tomorrow", stream.DeliverAtProperty, at(24*time.Hour)), job("a", "past", stream.DeliverAtProperty, at(-time.Hour)))
	m := r.join(g, 5)
	equal(t, "now", payloads(r.drain(m)), "past")
	r.pass(366*24*time.Hour - time.Hour)
	equal(t, "when only the steady clock has moved", payloads(r.drain(m)), "")
	r.pass(time.Hour)
	equal(t, "at the latest", payloads(r.drain(m)), "tomorrow")
}

func TestADelayOf366DaysEndsOnTime(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		m := r.join(r.add(queue(Settings{}), Start{}), 1)
		r.publish(job("a", "p", stream.DelayProperty, "366d"))
		r.pass(366*24*time.Hour - time.Millisecond)
		equal(t, "just before", payloads(r.drain(m)), "")
		r.pass(time.Millisecond)
		equal(t, "at its time", payloads(r.drain(m)), "p")
	})
}
