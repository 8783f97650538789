package node

import (
	"strings"
	"testing"

	"weir/internal/testkit"
	"weir/node/api/client"
)

func TestParametersOfListsAreTakenUpToTheirLimitAndRefusedAbove(t *testing.T) {
	withNode(t, func(t *testing.T, r *rig) {
		for _, c := range []struct {
			route, unit string
			most        int
			outcome     string
		}{
			{"GET /v1/topics?search=", "x", 200, "invalid"},
			{"GET /v1/activity?search=", "x", 200, "invalid"},
			{"GET /v1/topics?sort=name", "&open=a", 100, "too_large"},
		} {
			r.must(c.route+strings.Repeat(c.unit, c.most), "")
			for _, over := range []int{c.most + 1, 30 * c.most} {
				r.send(c.route+strings.Repeat(c.unit, over), "").is(t, c.route, c.outcome, 0)
			}
		}
		for route, limits := range map[string][]string{"GET /v1/tail?limit=": {"500", "501"}, "GET /v1/devices?limit=": {"10000", "10001"}} {
			r.must(route+limits[0], "")
			for _, over := range []string{limits[1], strings.Repeat("9", 30)} {
				r.send(route+over, "").is(t, route+over, "invalid", 0)
			}
		}
	})
}

func TestTailHas100EventsByDefaultAndEndsAfter2MiB(t *testing.T) {
	withNode(t, func(t *testing.T, r *rig) {
		tail := func(query string) []client.Sample {
			return decode[client.Samples](t, r.send("GET /v1/tail"+query, "")).Events
		}
		r.must("POST /v1/publish/batch", batchOf(101))
		testkit.Equal(t, "events by default", len(tail("")), 100)
		large := `{"topic": "a", "payload": "` + strings.Repeat("x", 16<<10+1) + `"}`
		for range 5 {
			r.must("POST /v1/publish/batch", `{"events": [`+strings.Repeat(large+",", 29)+large+`]}`)
		}
		events := tail("?limit=500")
		testkit.Equal(t, "large events", len(events), 128)
		testkit.Equal(t, "what is left of each", len(*events[0].Payload), 16<<10)
	})
}
