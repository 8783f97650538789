package api

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"weir/mesh"
	"weir/node/api/client"
)

func TestWarningsBeginAndEndAtTheirTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bridge := func(w *warnings, state client.BridgeState, lasted time.Duration, flow client.BridgeFlow) {
			w.aboutBridges([]client.Bridge{{State: state, StateSeconds: lasted.Seconds(), Outbound: &flow}})
		}
		const below, above = true, false
		for _, c := range []struct {
			code  string
			limit time.Duration
			warns bool
			judge func(*warnings, time.Duration)
		}{
			{"disk_filling", time.Hour, below, func(w *warnings, d time.Duration) { w.aboutMesh(mesh.Status{Self: &mesh.Report{UntilFull: d}}) }},
			{"site_filling", time.Hour, below, func(w *warnings, d time.Duration) { w.aboutNode(mesh.Node{Report: &mesh.Report{UntilFull: d}}) }},
			{"node_silent", time.Minute, above, func(w *warnings, d time.Duration) { w.aboutNode(mesh.Node{Report: &mesh.Report{Age: d}}) }},
			{"link_down", 3 * time.Second, above, func(w *warnings, d time.Duration) {
				w.aboutLink(mesh.Link{LinkReport: mesh.LinkReport{State: mesh.Down}, For: d})
			}},
			{"jetstream_trouble", 5 * time.Second, above, func(w *warnings, d time.Duration) {
				w.aboutRegion(&mesh.RegionStatus{Trouble: errors.New("no leader"), TroubleFor: d})
			}},
			{"bridge_down", 3 * time.Second, above, func(w *warnings, d time.Duration) { bridge(w, client.BridgeDown, d, client.BridgeFlow{}) }},
			{"bridge_behind", 5 * time.Minute, above, func(w *warnings, d time.Duration) {
				bridge(w, client.BridgeUp, 0, client.BridgeFlow{OldestSeconds: d.Seconds()})
			}},
			{"bridge_set_aside", 24 * time.Hour, below, func(w *warnings, d time.Duration) {
				bridge(w, client.BridgeUp, 0, client.BridgeFlow{SetAside: 1, SetAsideAt: time.Now().Add(-d)})
			}},
			{"bridge_losses", 24 * time.Hour, below, func(w *warnings, d time.Duration) {
				bridge(w, client.BridgeUp, 0, client.BridgeFlow{Lost: 1, LostAt: time.Now().Add(-d)})
			}},
		} {
			for _, d := range []time.Duration{c.limit - time.Millisecond, c.limit + time.Millisecond, 1000 * c.limit} {
				var w warnings
				c.judge(&w, d)
				if got := slices.ContainsFunc(w, func(w client.Warning) bool { return w.Code == c.code }); got != (d < c.limit == c.warns) {
					t.Errorf("%s at %v: got %+v", c.code, d, w)
				}
			}
		}
	})
}
