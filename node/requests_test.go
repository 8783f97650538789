package node

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/testkit"
	"weir/node/api/client"
)

const (
	day     = 24 * time.Hour
	century = 100 * 365 * day
)

func TestBodyMustArriveInItsTime(t *testing.T) {
	withNode(t, func(t *testing.T, r *rig) {
		for _, c := range []struct {
			route, body string
			limit       time.Duration
		}{
			{"POST /v1/roles", `{"name": "slow"}`, 30 * time.Second},
			{"POST /v1/publish/batch", batchOf(1), 30 * time.Second},
			{"POST /v1/publish?topic=a", "x", 30 * time.Second},
			{"POST /v1/publish?topic=a", strings.Repeat("x", 1<<20), 30 * time.Second},
			{"POST /v1/publish?topic=a", strings.Repeat("x", 1<<20+1), 60 * time.Second},
			{"POST /v1/import", `{"devices": [{"name": "slow"}]}`, 10 * time.Minute},
		} {
			what := fmt.Sprint(c.route, " with ", len(c.body), " bytes")
			early, late := r.begin(r.ports.api, c.route, c.body, c.limit-moment), r.begin(r.ports.api, c.route, c.body, c.limit+moment)
			(<-early).is(t, what, "ok", c.limit-moment)
			(<-late).is(t, what, "timeout", c.limit)
		}
		// With no length, a publish may be as large as the node's limit, which is 4 MiB.
		chunked := "POST /v1/publish?topic=a HTTP/1.1\r\nHost: hub\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0"
		converse(r.connect(r.ports.local), chunked, time.Hour).is(t, "a body in chunks", "timeout", 2*time.Minute)
	})
}

func TestBodyThatNoRouteReadsIsAwaitedFor30Seconds(t *testing.T) {
	withNode(t, func(t *testing.T, r *rig) {
		r.login = ""
		early, late := r.begin(r.ports.api, "POST /v1/roles", "{}", 30*time.Second-moment), r.begin(r.ports.api, "POST /v1/roles", "{}", time.Hour)
		(<-early).is(t, "a slow body", "unauthenticated", 30*time.Second-moment)
		(<-late).is(t, "one that never ends", "unauthenticated", 30*time.Second)
	})
}

func TestSpansAreTakenUpToTheirLimitAndRefusedAbove(t *testing.T) {
	withNode(t, func(t *testing.T, r *rig) {
		r.must("POST /v1/devices", `{"name": "router"}`)
		r.must("POST /v1/groups", `{"name": "jobs", "stream": "events", "mode": "queue"}`)
		const answer = `{"answers": [{"receipt": "AQAAAAAAAAAB", "wait_seconds": %v, "verdict": `
		for _, c := range []struct {
			route, body string
			limit       time.Duration
			says        string
		}{
			{"POST /v1/groups/jobs/pull", `{"wait_seconds": %v}`, 20 * time.Second, "0 to 20"},
			{"POST /v1/groups/jobs/answer", answer + `"reject"}]}`, 7 * day, "7 days"},
			{"POST /v1/groups/jobs/answer", answer + `"extend"}]}`, 7 * day, "7 days"},
			{"PATCH /v1/groups/jobs", `{"ack_timeout_seconds": %v}`, 7 * day, "7 days"},
			{"PATCH /v1/groups/jobs", `{"max_backoff_seconds": %v}`, 7 * day, "7 days"},
			{"PATCH /v1/groups/jobs", `{"backoff_seconds": %v}`, 7 * day, "7 days"},
			{"POST /v1/devices", `{"name": "meter", "credential": {"valid_seconds": %v}}`, century, "100 years"},
			{"POST /v1/devices/router/credentials", `{"valid_seconds": %v}`, century, "100 years"},
			{"POST /v1/devices/router/token", `{"valid_seconds": %v}`, century, "100 years"},
			{"POST /v1/devices/router/rotate", `{"overlap_seconds": %v}`, century, "100 years"},
			{"POST /v1/streams", `{"name": "old", "filters": ["old"], "max_age_seconds": %v}`, century, "100 years"},
			{"PATCH /v1/streams/old", `{"dedupe_window_seconds": %v}`, century, "100 years"},
		} {
			for _, seconds := range []float64{(c.limit + moment).Seconds(), 1e30, -1} {
				if a := r.send(c.route, fmt.Sprintf(c.body, seconds)); a.outcome() != "invalid" || !strings.Contains(a.body, c.says) {
					t.Errorf("%s %s with %v: got %d %.200s", c.route, c.body, seconds, a.status, a.body)
				}
			}
			if a := r.send(c.route, fmt.Sprintf(c.body, c.limit.Seconds())); a.outcome() != "ok" {
				t.Errorf("%s %s at its limit: got %d %.200s", c.route, c.body, a.status, a.body)
			}
		}
	})
}

func TestTenantsTokensMake200ChangesAtOnceAndThen20ASecond(t *testing.T) {
	withNode(t, func(t *testing.T, r *rig) {
		r.must("POST /v1/tenants", `{"name": "acme"}`)
		r.login = "Bearer " + decode[client.Token](t, r.send("POST /v1/tokens?tenant=acme", `{"name": "own"}`)).Token
		conn := r.connect(r.ports.api)
		defer func() { go untilClosed(conn) }()
		change := r.request("POST /v1/roles", "{}") // a refused one takes its turn too, and needs no sync
		for range 200 {
			converse(conn, change, 0).is(t, "one of the first", "invalid", 0)
		}
		for range 20 {
			converse(conn, change, 0).is(t, "a later one", "invalid", time.Second/20)
		}
		converse(conn, r.request("DELETE /v1/roles/none", ""), 0).is(t, "a removal", "not_found", 0)
	})
}

func TestRotatedCredentialLasts24HoursAndATokenForEver(t *testing.T) {
	withNode(t, func(t *testing.T, r *rig) {
		token, old := r.login, r.device(`{"name": "router"}`)
		r.must("POST /v1/devices/router/rotate", "")
		publish := func(login string) string {
			r.login = login
			return r.send("POST /v1/publish?topic=devices/router/up", "x").outcome()
		}
		r.restartAfter(24*time.Hour - time.Second)
		testkit.Equal(t, "within the overlap", publish(old), "ok")
		time.Sleep(2 * time.Second)
		testkit.Equal(t, "after it", publish(old), "unauthenticated")
		r.restartAfter(century)
		testkit.Equal(t, "the token", publish(token), "ok")
	})
}

func TestBackupThatIsNotReadIsGivenUpAfter2Minutes(t *testing.T) {
	withNode(t, func(t *testing.T, r *rig) {
		r.must("POST /v1/publish?topic=a", noise(1<<20))
		_, err := io.WriteString(r.connect(r.ports.local), r.request("POST /v1/backup", ""))
		testkit.NoError(t, err)
		synctest.Wait()
		time.Sleep(2*time.Minute - moment)
		testkit.Equal(t, "another meanwhile", r.send("POST /v1/backup", "").outcome(), "conflict")
		time.Sleep(2 * moment)
		testkit.Equal(t, "another afterwards", r.send("POST /v1/backup", "").outcome(), "ok")
	})
}

func TestGroupAndStreamBeginWithWhatTheHelpSays(t *testing.T) {
	withNode(t, func(t *testing.T, r *rig) {
		g := decode[client.Group](t, r.send("POST /v1/groups", `{"name": "jobs", "stream": "events"}`))
		got := [...]float64{float64(*g.MaxAttempts), *g.AckTimeoutSeconds, *g.BackoffSeconds, *g.MaxBackoffSeconds, float64(*g.Prefetch)}
		testkit.Equal(t, "attempts, timeout, back-offs and prefetch", got, [...]float64{5, 30, 1, 60, 100})
		s := decode[client.Stream](t, r.send("POST /v1/streams", `{"name": "orders", "filters": ["orders/#"]}`))
		testkit.Equal(t, "partitions", s.Partitions, 8)
	})
}
