package mesh

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"weir/internal/registry"
	"weir/mesh/internal/frame"
	"weir/store"
)

func TestNodeReportsEverySecondAndPassesReportsOnEveryFive(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		node := hub.site("node")
		peer, twin := w.box("peer").join(node, registry.Peer), w.box("twin").join(node, registry.Twin)
		site := node.site("site")
		w.settle()
		for _, to := range []*box{hub, peer, twin} {
			sent := map[store.NodeID][]time.Time{}
			w.overhear(10*time.Second, node.address, to.address, frame.KindReport, func(body []byte) {
				if r, err := frame.DecodeReport(body); err == nil {
					sent[r.Node] = append(sent[r.Node], time.Now())
				}
			})
			equal(w.T, "between its own reports to the "+to.name, fmt.Sprint(pauses(sent[node.opts.Key.ID])), "[1s 1s 1s 1s 1s 1s 1s 1s 1s]")
			equal(w.T, "between those of its site", fmt.Sprint(pauses(sent[site.opts.Key.ID])), "[5s]")
		}
	})
}

func TestRemovedSitesLeaveNoReportAndNoBook(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		site := hub.site("site")
		hub.holds(site.site("below").publish("a", "one"))
		w.settle()
		hub.restart()
		stored := func() int {
			return len(maps.Collect(hub.store.State(reportTable))) + len(maps.Collect(hub.store.State(ledgerTable)))
		}
		equal(w.T, "something is stored", stored() > 0, true)
		check(w.T, hub.Remove("site"))
		w.eventually("the hub has forgotten both", func() bool { return stored() == 0 && hub.reports.of(site.opts.Key.ID, 0) == nil })
	})
}
