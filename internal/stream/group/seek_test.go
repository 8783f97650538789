package group

import (
	"testing"
	"time"

	"weir/internal/registry"
	"weir/internal/stream"
	"weir/store"
)

func TestSeekToTheStartATimeOrAnEvent(t *testing.T) {
	r := newRig(t, 1)
	events := jobs(0, 4, 1)
	for i, hours := range []time.Duration{5, 1, 4, 0} {
		events[i].UnixMilli = time.Now().Add(-hours * time.Hour).UnixMilli()
	}
	r.publish(events...)
	g := r.add(queue(Settings{}), Start{})
	m := r.join(g, 10)
	held := r.take(m)
	check(t, g.Sync(t.Context()))
	for from, want := range map[string]string{"start": "0 1 2 3", "2h": "1 3", held[2].Lane.ID(held[2].Seq).String(): "2 3", "now": ""} {
		check(t, g.Seek(Start{From: from}))
		refused(t, m.Answer(Answer{Receipt: held[0].Receipt}), ErrStale, "")
		equal(t, "from "+from, payloads(r.take(m)), want)
		r.crash()
		g = r.group("g")
		m = r.join(g, 10)
		equal(t, "after a crash", payloads(r.take(m)), want)
	}
	refused(t, g.Seek(Start{From: "yesterday"}), registry.ErrInvalid, "a duration ago")
	check(t, g.Seek(Start{From: "now"}))
	equal(t, "records", [...]int{r.records(definitionTable), r.records(entryTable)}, [...]int{1, 0})
}

func TestAPositionLeavesOutExactlyWhatIsSettled(t *testing.T) {
	r := newRig(t, 4)
	g := r.add(Definition{Name: "g", KeyOrder: true}, Start{})
	r.publish(job("x", "later", stream.DelayProperty, "1h"))
	r.publish(jobs(0, 5000, 50)...)
	m := r.join(g, 20)
	for round := range 30 {
		got := r.take(m)
		r.answer(m, Ack, got[min(round, 1):]...)
		r.answer(m, Release, got[:min(round, 1)]...)
	}
	text, err := g.Position()
	check(t, err)
	r.add(Definition{Name: "heir"}, Start{Position: " " + text[:40] + "\n" + text[40:] + "\n"})
	r.publish(job("x", "new"))
	r.restart()
	r.pass(2 * time.Hour)
	owed := map[string]bool{}
	for _, d := range r.drain(r.join(r.group("g"), 100)) {
		owed[string(d.Payload)] = true
	}
	got := r.drain(r.join(r.group("heir"), 100))
	equal(t, "events", len(got), len(owed))
	for _, d := range got {
		equal(t, "event "+string(d.Payload)+" was owed", owed[string(d.Payload)], true)
	}

	refused(t, r.group("g").Seek(Start{Position: text[:len(text)-3]}), registry.ErrInvalid, "not a whole position")
	_, err = r.Add(Definition{Name: "lost", Stream: registry.EventsName}, Start{Position: text})
	refused(t, err, registry.ErrInvalid, `not one in stream "events"`)
	_, err = newRig(t, 4).Add(Definition{Name: "stranger", Stream: "jobs"}, Start{Position: text})
	refused(t, err, registry.ErrInvalid, "does not hold and will not get")
}

func TestRetentionIsToldOfWhatIsUnsettledOnDisk(t *testing.T) {
	r := newRig(t, 1)
	g := r.add(queue(Settings{}), Start{})
	r.publish(jobs(0, 200, 1)...)
	m := r.join(g, 100)
	got := r.take(m)
	claimOn := func(d Delivery) store.Claim {
		claim, _ := g.keep(store.Extent{Lane: d.Lane, From: d.Pos, To: d.Pos + 1})
		return claim
	}
	r.answer(m, Ack, got[1:]...)
	equal(t, "acknowledged, not yet saved", claimOn(got[5]), store.Owed)
	check(t, g.Sync(t.Context()))
	equal(t, "acknowledged", claimOn(got[5]), store.Unclaimed)
	equal(t, "in flight", claimOn(got[0]), store.Owed)
	_, err := r.registry.SetStream(registry.DefaultTenant, "jobs", func(s *registry.Stream) { s.WhenFull = registry.DropOldest })
	check(t, err)
	equal(t, "in a stream that drops its oldest", claimOn(got[0]), store.Wanted)
}
