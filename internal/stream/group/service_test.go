package group

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/registry"
	"weir/internal/stream"
)

func TestABadDefinitionIsRefusedWithItsCause(t *testing.T) {
	r := newRig(t, 1)
	r.add(Definition{Name: "taken"}, Start{})
	for says, c := range map[string]struct {
		class error
		def   Definition
	}{
		"already exists":      {registry.ErrExists, Definition{Name: "taken", Stream: "jobs"}},
		"there is no stream":  {registry.ErrNotFound, Definition{Name: "g", Stream: "nothing"}},
		"there is no tenant":  {registry.ErrNotFound, Definition{Name: "g", Stream: "jobs", Tenant: "nobody"}},
		"needs a stream":      {registry.ErrInvalid, Definition{Name: "g"}},
		"not a group's mode":  {registry.ErrInvalid, Definition{Name: "g", Stream: "jobs", Mode: "fast"}},
		"order per key":       {registry.ErrInvalid, Definition{Name: "g", Stream: "jobs", Mode: Ordered, KeyOrder: true}},
		"have the filter":     {registry.ErrInvalid, Definition{Name: "g", Stream: "jobs", Filter: "a/#/b"}},
		"as devices publish":  {registry.ErrInvalid, Definition{Name: "g", Stream: "jobs", Filter: "$share/a/b"}},
		"a prefetch of":       {registry.ErrInvalid, Definition{Name: "g", Stream: "jobs", Settings: Settings{Prefetch: MaxPrefetch + 1}}},
		"a maximum back-off":  {registry.ErrInvalid, Definition{Name: "g", Stream: "jobs", Settings: Settings{Backoff: time.Hour, MaxBackoff: time.Minute}}},
		"acknowledgement tim": {registry.ErrInvalid, Definition{Name: "g", Stream: "jobs", Settings: Settings{AckTimeout: time.Millisecond}}},
	} {
		_, err := r.Add(c.def, Start{})
		refused(t, err, c.class, says)
	}
	equal(t, "groups", len(r.List(registry.All)), 1)
}

func TestATimeoutABackOffAndAnExtensionAreAtMostSevenDays(t *testing.T) {
	const week = 7 * 24 * time.Hour
	r := newRig(t, 1)
	g := r.add(queue(Settings{AckTimeout: week}), Start{})
	r.publish(jobs(0, 2, 1)...)
	m := r.join(g, 2)
	held := r.take(m)
	set := func(to Settings) error { return g.Set(func(s *Settings) { *s = to }) }
	for _, c := range []struct {
		says string
		give func(time.Duration) error
	}{
		{"not a wait: give up to 7d", m.Extend},
		{"not a wait: give up to 7d", func(d time.Duration) error {
			return g.Answer(Answer{Receipt: held[0].Receipt, Verdict: Extend, Wait: d})
		}},
		{"not a wait: give up to 7d", func(d time.Duration) error {
			return g.Answer(Answer{Receipt: held[1].Receipt, Verdict: Reject, Wait: d})
		}},
		{"not an acknowledgement timeout", func(d time.Duration) error { return set(Settings{AckTimeout: d}) }},
		{"not a back-off", func(d time.Duration) error { return set(Settings{Backoff: d}) }},
		{"not a maximum back-off", func(d time.Duration) error { return set(Settings{MaxBackoff: d}) }},
	} {
		for _, d := range []time.Duration{week + 1, math.MaxInt64} {
			refused(t, c.give(d), registry.ErrInvalid, c.says)
		}
		check(t, c.give(week))
	}
	check(t, set(Settings{AckTimeout: 100 * time.Millisecond, Backoff: time.Millisecond}))
	refused(t, set(Settings{AckTimeout: 100*time.Millisecond - 1}), registry.ErrInvalid, "between 100ms and 7d")
	refused(t, set(Settings{Backoff: time.Millisecond - 1}), registry.ErrInvalid, "between 1ms and 7d")
}

func TestADefinitionAndAPauseOutliveTheNode(t *testing.T) {
	r := newRig(t, 3)
	g := r.add(Definition{Name: "g", Filter: "$site/here/jobs/1", KeyOrder: true, DeadLetters: "failed", Settings: Settings{MaxAttempts: Unlimited}}, Start{})
	r.add(Definition{Name: "elsewhere", Filter: "$site/there/#"}, Start{})
	check(t, g.Set(func(s *Settings) { s.Paused, s.Prefetch = true, 7 }))
	r.publish(jobs(0, 4, 2)...)
	r.crash()
	equal(t, "definition", r.group("g").Definition(), g.Definition())
	g = r.group("g")
	m := r.join(g, 5)
	equal(t, "while paused", len(r.take(m)), 0)
	r.pass(time.Hour)
	equal(t, "stalled", g.Status().Stalled, false)
	check(t, g.Set(func(s *Settings) { s.Paused = false }))
	equal(t, "after the pause", payloads(r.drain(m)), "1 3")
	equal(t, "another site's lag", r.group("elsewhere").Status().Lag, 0)
}

func TestAGroupWhoseLagHasGrownFor30SecondsIsFallingBehind(t *testing.T) {
	liveInBubble(t, func(t *testing.T, r *rig) {
		g := r.add(queue(Settings{AckTimeout: time.Hour}), Start{})
		m := r.join(g, 100)
		synctest.Wait()
		for i := range 30 {
			time.Sleep(time.Duration(min(i, 1)) * time.Second)
			r.publish(jobs(i, 1, 1)...)
			synctest.Wait()
			equal(t, "falling behind, early", g.Status().FallingBehind, false)
		}
		comesAfter(t, time.Second, "falling behind", func() bool { return g.Status().FallingBehind })
		r.answer(m, Ack, r.handed(m)...)
		time.Sleep(time.Second)
		equal(t, "falling behind, after catching up", g.Status().FallingBehind, false)
	})
}

func TestAGroupIsStalledAfterTwiceItsTimeoutAndAtLeastTenSeconds(t *testing.T) {
	for timeout, allowed := range map[time.Duration]time.Duration{time.Second: 10 * time.Second, 6 * time.Second: 12 * time.Second} {
		liveInBubble(t, func(t *testing.T, r *rig) {
			g := r.add(queue(Settings{AckTimeout: timeout}), Start{})
			r.publish(jobs(0, 2, 1)...)
			stalled := func() bool { return g.Status().Stalled }
			equal(t, "stalled at first", stalled(), false)
			comesAfter(t, allowed+time.Millisecond, "stalled", stalled)
			m := r.join(g, 1)
			r.answer(m, Ack, r.handed(m)...)
			m.Leave(true)
			comesAfter(t, allowed+time.Millisecond, "stalled again", stalled)
		})
	}
}

func TestAnotherTenantCannotConsume(t *testing.T) {
	r := newRig(t, 1)
	check(t, r.registry.AddTenant(registry.Tenant{Name: "acme"}))
	g, err := r.Add(Definition{Tenant: "acme", Name: "g", Stream: registry.EventsName}, Start{})
	check(t, err)
	_, err = g.Join(r.who, "m", 1, func() {})
	refused(t, err, stream.ErrForbidden, `group "g"`)
	_, err = g.Pull(t.Context(), r.who, "m", 1, 0)
	refused(t, err, stream.ErrForbidden, `group "g"`)
}
