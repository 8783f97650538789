package mesh

import (
	"testing"
	"time"

	"weir/internal/registry"
)

func TestJoinWaits10SecondsForAnAnswerAndThenKeepsTrying(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		// The fabric is dialled once a second, and an answer takes a few hundredths more.
		for name, away := range map[string]time.Duration{"in-time": 8500 * time.Millisecond, "late": 10500 * time.Millisecond, "far": time.Minute} {
			site := w.box(name)
			token := hub.invitation(name, registry.Site)
			w.cut(hub, site)
			time.AfterFunc(away, func() { w.heal(hub, site) })
			began := time.Now()
			outcome, err := site.Join(w.Context(), token, nil)
			check(w.T, err)
			equal(w.T, name+" has a problem", outcome.Problem != "", name != "in-time")
			if outcome.Problem != "" {
				equal(w.T, "the wait of "+name, time.Since(began), 10*time.Second)
			}
			site.awaitState("hub", Up)
		}
	})
}
