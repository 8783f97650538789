package test

import (
	"bufio"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"weir/internal/lean"
)

func quoted(items ...string) string {
	text, _ := json.Marshal(items) // strings always can be
	return string(text)
}

// works requires any success.
func (r reply) works(t testing.TB, what string) {
	t.Helper()
	if r.status >= http.StatusMultipleChoices {
		t.Errorf("%s: got %d %.300s", what, r.status, r.body)
	}
}

// namesLimit requires a refusal that blames the request and gives the limit, without repeating what was sent.
func (r reply) namesLimit(t testing.TB, what, limit string) {
	t.Helper()
	if r.status/100 != 4 || len(r.body) > 1000 || !strings.Contains(strings.ReplaceAll(r.body, ",", ""), limit) {
		t.Errorf("%s: got %d and %d bytes, want a short refusal with %q: %.300s", what, r.status, len(r.body), limit, r.body)
	}
}

// sizeLimit is one on a single request. In its body, NAME stands for a new name and VALUE for what value makes of a size.
type sizeLimit struct {
	route, body string
	value       func(size int) string
	at, far     int
	says        string
}

// sizeLimits takes an address where nothing listens, for bridges to dial.
func sizeLimits(nowhere string) []sizeLimit {
	number := func(n int) string { return fmt.Sprint(n) }
	text := func(n int) string { return strings.Repeat("x", n) }
	list := func(format string) func(int) string {
		return func(n int) string { return quoted(series(format, n)...) }
	}
	repeat := func(item string) func(int) string {
		return func(n int) string { return strings.Repeat(item+",", n-1) + item }
	}
	const (
		long, day, century = 500_000, 86_400, 100 * 365 * 86_400
		route, group       = `{"name": "NAME", "filter": "NAME/#", `, `{"name": "NAME", "stream": "events", `
		answer             = `{"receipt": "AQAAAAAAAAAB", "verdict": "reject"`
	)
	bridge := `{"name": "NAME", "url": "mqtt://` + nowhere + `", `
	return []sizeLimit{
		{"POST /v1/devices", `{"name": "VALUE"}`, text, 64, long, "64"},
		{"POST /v1/tenants", `{"name": "VALUE"}`, text, 64, long, "64"},
		{"POST /v1/roles", `{"name": "VALUE"}`, text, 64, long, "64"},
		{"POST /v1/tokens", `{"name": "VALUE"}`, text, 64, long, "64"},
		{"POST /v1/invitations", `{"name": "VALUE"}`, text, 64, long, "64"},
		{"POST /v1/streams", `{"name": "VALUE", "filters": ["NAME"]}`, text, 64, long, "64"},
		{"POST /v1/groups", `{"name": "VALUE", "stream": "events"}`, text, 64, long, "64"},
		{"POST /v1/routes", `{"name": "VALUE", "filter": "NAME", "to": "out"}`, text, 64, long, "64"},
		{"POST /v1/roles", `{"name": "NAME"VALUE}`, func(n int) string { return strings.Repeat(" ", n) }, 1<<20 - 100, 1<<20 + 200_000, "1 MiB"},

		{"POST /v1/streams", `{"name": "NAME", "filters": VALUE}`, list("f/%d"), 256, 80_000, "256"},
		{"POST /v1/streams", `{"name": "NAME", "filters": ["NAME"], "partitions": VALUE}`, number, 256, 1 << 40, "256"},
		{"POST /v1/streams", `{"name": "NAME", "filters": ["NAME"], "partition_key": "topic:VALUE"}`, number, 200, 1 << 40, "200"},
		{"POST /v1/streams", `{"name": "NAME", "filters": ["NAME"], "partition_key": "property:VALUE"}`, text, 256, long, "256"},

		{"POST /v1/groups", group + `"prefetch": VALUE}`, number, 10_000, 1 << 40, "10000"},
		{"POST /v1/groups", group + `"max_attempts": VALUE}`, number, 1_000_000, 1 << 40, "1000000"},
		{"POST /v1/groups", group + `"ack_timeout_seconds": VALUE}`, number, 7 * day, 7000 * day, "7"},
		{"POST /v1/groups", group + `"backoff_seconds": VALUE}`, number, 7 * day, 7000 * day, "7"},
		{"POST /v1/groups", group + `"filter": "VALUE"}`, text, 8192, long, "8192"},
		{"POST /v1/groups/jobs/pull", `{"limit": VALUE}`, number, 1000, 1 << 40, "1000"},
		{"POST /v1/groups/jobs/pull", `{"member": "VALUE"}`, text, 64, long, ""},
		{"POST /v1/groups/jobs/answer", `{"answers": [VALUE]}`, repeat(answer + "}"), 1000, 15_000, "1000"},
		{"POST /v1/groups/jobs/answer", `{"answers": [` + answer + `, "wait_seconds": VALUE}]}`, number, 7 * day, 7000 * day, "7"},

		{"POST /v1/routes", route + `"to": "VALUE"}`, text, 1024, long, "1024"},
		{"POST /v1/routes", `{"name": "NAME", "to": "out", "filter": "VALUE"}`, func(n int) string { return "f" + text(n-1) }, 1024, long, "1024"},
		{"POST /v1/routes", route + `"to": "out", "when": "device == 'VALUE'"}`, text, 1000, long, "1024"},
		{"POST /v1/routes", route + `"to": "out", "when": "json.a in [VALUE]"}`, repeat("1"), 100, 500, "128"},
		{"POST /v1/routes", route + `"to": "out", "when": "topic matches 'a{VALUE}'"}`, number, 200, 1000, "256"},

		{"POST /v1/bridges", bridge + `"out": VALUE}`, list("o/%d"), 32, 80_000, "32"},
		{"POST /v1/bridges", bridge + `"in": VALUE}`, list("i/%d"), 32, 80_000, "32"},
		{"POST /v1/bridges", bridge + `"out": ["VALUE"]}`, text, 1024, long, "1024"},
		{"POST /v1/bridges", bridge + `"out": ["a"], "max_in_flight": VALUE}`, number, 4096, 1 << 40, "4096"},

		{"POST /v1/devices", `{"name": "NAME", "publish": VALUE}`, list("p/%d"), 256, 80_000, "256"},
		{"POST /v1/roles", `{"name": "NAME", "subscribe": VALUE}`, list("%1000d"), 16, 250, "16"},
		{"POST /v1/devices", `{"name": "NAME", "roles": VALUE}`, list("role%d"), 32, 60_000, "32"},
		{"POST /v1/devices", `{"name": "NAME", "credential": {"kind": "password", "password": "VALUE"}}`, text, 1024, long, "1024"},
		{"POST /v1/devices", `{"name": "NAME", "credential": {"valid_seconds": VALUE}}`, number, century, 1 << 60, "100 years"},

		{"POST /v1/publish/batch", `{"events": [VALUE]}`, repeat(`{"topic":"a"}`), 256, 70_000, "256"},
		{"POST /v1/publish/batch", `{"events": [{"topic": "VALUE"}]}`, text, 8192, long, "8192"},
		{"POST /v1/publish/batch", `{"events": [{"topic": "a", "delay_seconds": VALUE}]}`, number, 365 * day, 1 << 60, ""},
	}
}

func TestRequestsWorkAtEachLimitAndAreRefusedCheaplyFarAbove(t *testing.T) {
	t.Parallel()
	admin := newNode(t).capMemory(150).bearer("admin")
	admin.send("POST /v1/groups", `{"name": "jobs", "stream": "events", "mode": "queue"}`).works(t, "a group")
	for _, role := range series("role%d", 32) {
		admin.send("POST /v1/roles", `{"name": "`+role+`"}`).works(t, "a role")
	}
	for i, limit := range sizeLimits(freeAddress(t)) {
		send := func(size int) reply {
			return admin.send(limit.route, strings.NewReplacer("NAME", fmt.Sprint("n", i, "-", size), "VALUE", limit.value(size)).Replace(limit.body))
		}
		what := limit.route + " " + limit.body
		send(limit.at).works(t, what)
		send(limit.far).namesLimit(t, what, limit.says)
	}
}

func TestHugeBodyIsRefusedOnItsHeader(t *testing.T) {
	t.Parallel()
	admin := newNode(t).capMemory(30).bearer("admin")
	for _, path := range []string{"/v1/devices", "/v1/publish?topic=a", "/v1/publish/batch", "/v1/import"} {
		conn, err := tls.Dial("tcp", admin.API, admin.tlsConfig())
		check(t, err)
		_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: a\r\nAuthorization: %s\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", path, admin.login, int64(1)<<40)
		check(t, err)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		check(t, err)
		body, err := io.ReadAll(response.Body)
		check(t, errors.Join(err, response.Body.Close(), conn.Close()))
		reply{status: response.StatusCode, body: string(body)}.namesLimit(t, path, "too_large")
	}
}

func TestReplaysOfOneDeviceStopAtTheirNumber(t *testing.T) {
	t.Parallel()
	const limit = 8
	n := newNode(t).capMemory(80)
	app := n.callerWith(basic(n.device("app", "--stream", "events")))
	for range limit {
		app.listen(t, "", "")
	}
	for range 20 * limit {
		app.send("GET /v1/streams/events/events", "").namesLimit(t, "one replay too many", fmt.Sprint(limit))
	}
}

func TestManyLooksAtTheTopicsTakeTurns(t *testing.T) {
	t.Parallel()
	n := newNode(t, "--allow-anonymous").capMemory(200)
	_, err := lean.Load{Devices: 20, InFlight: 500, Events: 1000}.Publish(n.anonymous(), nil)
	check(t, err)
	var asking sync.WaitGroup
	admin := n.bearer("admin")
	for range 100 {
		asking.Go(func() {
			if r, err := admin.try("GET /v1/topics", nil); err != nil || r.status != http.StatusOK {
				t.Errorf("got %d, %v", r.status, err)
			}
		})
	}
	asking.Wait()
}
