package jet

import (
	"os"
	"runtime/debug"
	"slices"
	"testing"

	"weir/internal/natstest"
	"weir/internal/stream"
	"weir/internal/testkit"
	"weir/store"
)

const eventsPerMiB = 32

// receiveInTurns stores events from two sites that share a pump, which then reads as far ahead as it may.
func (h *hub) receiveInTurns(events int) {
	// They take almost no disk, so a bound that counted what is stored would not hold.
	one := []store.Event{{Topic: "a", Payload: make([]byte, 1<<20/eventsPerMiB)}}
	for i := range events {
		if h.receiveEvents(siteLane((1+i%2)*pumpsPerStream, 1), i/2, one); i%eventsPerMiB == 0 {
			h.sync()
		}
	}
	h.sync()
}

// serverVariable gives a capped process the server of its parent, whose memory does not count.
const serverVariable = "WEIR_TEST_NATS_URL"

func TestABacklogIsReadAbout8MiBAtATime(t *testing.T) {
	const bound = 8 * eventsPerMiB
	for name, events := range map[string]int{"just below": bound - 2, "far above": 16 * bound} {
		t.Run(name, func(t *testing.T) {
			if os.Getenv(serverVariable) == "" {
				t.Setenv(serverVariable, natstest.Start(t, natstest.Options{}).URL())
			}
			if testkit.RanCapped(t, 96) {
				return
			}
			defer debug.SetGCPercent(debug.SetGCPercent(25)) // so that the cap measures what is held, and not garbage
			h := newHubWithDisk(t, os.Getenv(serverVariable), 8*store.MinDisk)
			h.receiveInTurns(events)
			var order []store.NodeID
			h.export(func(o *ExportOptions) {
				o.Topic = func(m stream.Message) (string, bool) {
					order = append(order, m.Lane.Node)
					return m.Topic, true
				}
			})
			eventually(t, "the export", func() bool { return h.Stats().Exported == uint64(events) })
			h.Close()
			// A window goes site by site, so the second begins half way through. It may pass the bound by a page.
			if window := 2 * slices.Index(order, 2*pumpsPerStream); window < bound-2 || window > min(events, bound+eventsPerMiB/2) {
				t.Errorf("%d of the %d events were read at once", window, events)
			}
		})
	}
}

func TestOnlyEightPumpsReadThatFarAtOnce(t *testing.T) {
	_, h := single(t, natstest.Options{})
	h.export()
	turns := make([]turn, 9)
	for i := range turns {
		turns[i].pump = newPump(h.Exporter, pumpKey{})
		same(t, "it may read far", turns[i].widen(), i < 8)
	}
	turns[0].narrow()
	same(t, "once another has finished", turns[8].widen(), true)
}
