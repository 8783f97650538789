package group

import (
	"strconv"
	"testing"
	"time"

	"weir/internal/registry"
	"weir/internal/stream"
	"weir/store"
)

func TestEventsRejectedOnlyToKeepOrderUseNoAttemptOnceTheFirstIsDead(t *testing.T) {
	r := newRig(t, 1)
	g := r.add(Definition{Name: "g", Settings: Settings{MaxAttempts: 1}}, Start{})
	r.publish(jobs(0, 3, 1)...)
	m := r.join(g, 3)
	for _, d := range r.take(m) {
		r.answer(m, Reject, d)
		r.pass(0)
	}
	equal(t, "dead letters", len(r.deadLetters(0)), 1)
	got := r.take(m)
	equal(t, "what comes again", payloads(got), "1 2")
	r.answer(m, Reject, got[0])
	r.pass(0)
	equal(t, "dead letters, once the next has failed by itself", len(r.deadLetters(0)), 2)
}

func TestAnExtensionEndsWithTheEventsThatItWasFor(t *testing.T) {
	r := newRig(t, 1)
	g := r.add(queue(Settings{AckTimeout: time.Hour}), Start{})
	r.publish(jobs(0, 2, 1)...)
	m := r.join(g, 1)
	long := r.take(m)
	check(t, m.Extend(MaxWait))
	r.pass(2 * time.Hour)
	r.answer(m, Ack, long...)
	equal(t, "the next", payloads(r.take(m)), "1")
	other := r.join(g, 1)
	r.pass(2 * time.Hour)
	equal(t, "taken over", payloads(r.take(other)), "1")
}

func TestASilentMemberHasItsTimeoutOrWhatItHasAskedFor(t *testing.T) {
	for _, c := range []struct {
		extends      bool
		asked, lasts time.Duration
	}{{false, 0, 20 * time.Second}, {true, 0, 30 * time.Second}, {true, time.Minute, time.Minute}} {
		liveInBubble(t, func(t *testing.T, r *rig) {
			g := r.add(queue(Settings{}), Start{})
			m := r.join(g, 1)
			r.publish(job("a", "p"))
			r.handed(m)
			if time.Sleep(10 * time.Second); c.extends {
				check(t, m.Extend(c.asked))
			}
			comesAfter(t, c.lasts, "suspect", func() bool { return g.Status().Members[0].Suspect })
		})
	}
}

func TestAnExtensionCanLastSevenDays(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		g := r.add(queue(Settings{}), Start{})
		r.publish(job("a", "p"))
		m := r.join(g, 1)
		r.take(m)
		check(t, m.Extend(7*24*time.Hour))
		other := r.join(g, 1)
		r.pass(7*24*time.Hour - time.Second)
		equal(t, "taken over just before", payloads(r.take(other)), "")
		r.pass(time.Second)
		equal(t, "taken over", payloads(r.take(other)), "p")
	})
}

func TestABackOffDoublesFromASecondToAMinute(t *testing.T) {
	liveInBubble(t, func(t *testing.T, r *rig) {
		g := r.add(queue(Settings{MaxAttempts: Unlimited}), Start{})
		m := r.join(g, 1)
		r.publish(job("a", "p"))
		for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 32, 60, 60} {
			r.answer(m, Reject, r.handed(m)...)
			comesAfter(t, seconds*time.Second, "in flight", func() bool { return g.Status().InFlight == 1 })
		}
	})
}

func TestALoweredTimeoutHoldsFromTheNextEvent(t *testing.T) {
	r := newRig(t, 1)
	g := r.add(queue(Settings{AckTimeout: MaxWait}), Start{})
	r.publish(jobs(0, 3, 1)...)
	m := r.join(g, 1)
	r.answer(m, Ack, r.take(m)...)
	second := r.take(m)
	check(t, g.Set(func(s *Settings) { s.AckTimeout = time.Hour }))
	r.answer(m, Ack, second...)
	r.take(m)
	other := r.join(g, 1)
	r.pass(2 * time.Hour)
	equal(t, "taken over", payloads(r.take(other)), "2")
}

func TestAGroupReadsOnAtOnceWhenAllThatItHadReadExpires(t *testing.T) {
	r := newRig(t, 1)
	g := r.add(Definition{Name: "g", Settings: Settings{Backoff: MaxWait, Prefetch: 1}}, Start{})
	events := jobs(0, 200, 1)
	for i := range events {
		events[i].Expires, events[i].Expiry = true, 3600
	}
	r.publish(events...)
	m := r.join(g, 1)
	r.answer(m, Reject, r.take(m)...)
	r.publish(job("a", "lasting"))
	r.pass(time.Second)
	r.skipped += 2 * time.Hour
	for more := true; more; {
		var err error
		more, _, _, err = g.step()
		check(t, err)
	}
	got, err := m.Take(nil, 1)
	check(t, err)
	equal(t, "delivered before the group sleeps", payloads(got), "lasting")
}

func TestASeekForgetsTheDeadLettersOnTheirWayBack(t *testing.T) {
	r := newRig(t, 1)
	g := r.add(queue(Settings{}), Start{})
	r.publish(jobs(0, 2, 1)...)
	m := r.join(g, 1)
	r.answer(m, DeadLetter, r.take(m)...)
	second := r.take(m)
	_, err := g.Redrive()
	check(t, err)
	r.answer(m, DeadLetter, second...)
	_, err = g.bury()
	check(t, err)
	check(t, g.Seek(Start{From: "now"}))
	r.crash()
	g = r.group("g")
	m = r.join(g, 1)
	equal(t, "after the seek", payloads(r.drain(m)), "")
	_, err = g.Redrive()
	check(t, err)
	equal(t, "the letter that had not been sent back", payloads(r.drain(m)), "1")
}

func TestADenyRuleClosesAnEventsDeadLetterToo(t *testing.T) {
	for _, rule := range []string{"jobs/secret", "$site/here/jobs/secret"} {
		r := newRig(t, 1)
		m := r.join(r.add(queue(Settings{}), Start{}), 2)
		r.publish(job("secret", "secret"), job("open", "open"))
		r.answer(m, DeadLetter, r.take(m)...)
		r.pass(0)
		triage, err := r.Add(Definition{Name: "triage", Stream: DefaultDeadLetters, Mode: Queue}, Start{})
		check(t, err)
		check(t, r.registry.AddDevices(nil, registry.Device{
			DeviceName: registry.DeviceName{Site: "here", Tenant: registry.DefaultTenant, Name: "app"},
			Rights:     registry.Rights{Groups: []string{"triage"}, Subscribe: []string{"$dead/#"}, DenySubscribe: []string{rule}},
		}))
		r.who, err = r.devices.Identity(registry.DefaultTenant, "app")
		check(t, err)
		equal(t, "under "+rule, payloads(r.take(r.join(triage, 2))), "open")
		var replayed collector
		check(t, r.streams.Replay(t.Context(), stream.Selection{Stream: triage.selection.stream, Reader: r.who}, &replayed))
		equal(t, "replayed under "+rule, payloads(replayed), "open")
	}
}

func TestScatteredDelaysDoNotKeepTheSettledEventsBetweenThem(t *testing.T) {
	r := newRig(t, 1)
	g := r.add(queue(Settings{Prefetch: MaxPrefetch}), Start{})
	for i := range 3 {
		r.publish(append(jobs(0, 10_000, 1), job("a", strconv.Itoa(i), stream.DelayProperty, "30d"))...)
	}
	m := r.join(g, MaxPrefetch)
	got := r.drain(m)
	check(t, g.Sync(t.Context()))
	between := got[15_000]
	claim, _ := g.keep(store.Extent{Lane: between.Lane, From: between.Pos, To: between.Pos + 1})
	equal(t, "the claim on a settled event", claim, store.Unclaimed)
	r.pass(31 * 24 * time.Hour)
	equal(t, "when they are due", payloads(r.drain(m)), "0 1 2")
}
