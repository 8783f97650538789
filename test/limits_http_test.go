package test

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"weir/node/api/client"
)

// This file has the limits on what HTTPS clients can make a node hold.

func TestHeaderWorksUpToItsSize(t *testing.T) {
	t.Parallel()
	admin := newNode(t).capMemory(30).bearer("admin")
	admin.send("GET /v1/status", "", "Padding", strings.Repeat("x", 32_000)).works(t, "at the limit")
	equal(t, "twice that", admin.send("GET /v1/status", "", "Padding", strings.Repeat("x", 64_000)).status, http.StatusRequestHeaderFieldsTooLarge)
	for _, address := range []string{admin.API, admin.Enrol} {
		const far = 1000
		poured := pour(admin.dialHTTPS(address), "GET / HTTP/1.1\r\nHost: a\r\nPadding: ", strings.Repeat("x", 1<<20), far)
		equal(t, "the node has stopped reading", poured < far, true)
	}
}

func (n *node) dialHTTPS(address string) *tls.Conn {
	conn, err := tls.Dial("tcp", address, n.tlsConfig())
	check(n.t, err)
	n.t.Cleanup(func() { _ = conn.NetConn().Close() }) // the node may have reset it
	return conn
}

func TestBodyWithNoLengthIsReadOnlyUpToItsLimit(t *testing.T) {
	t.Parallel()
	const far = 2000
	n := newNode(t).capMemory(350)
	admin, device := n.bearer("admin"), basic(n.device("app"))
	n.run("group add jobs --stream events").succeeds()
	endless := func(address, login, path, kind string) {
		header := fmt.Sprintf("POST %s HTTP/1.1\r\nHost: a\r\nAuthorization: %s\r\nContent-Type: %s\r\nTransfer-Encoding: chunked\r\n\r\n", path, login, kind)
		poured := pour(n.dialHTTPS(address), header, "100000\r\n"+strings.Repeat(" ", 1<<20)+"\r\n", far)
		equal(t, "the node has stopped reading "+path, poured < far, true)
	}
	for _, path := range []string{"/v1/devices", "/v1/publish?topic=a", "/v1/publish/batch", "/v1/groups/jobs/answer", "/v1/import"} {
		endless(n.API, admin.login, path, "application/json")
	}
	endless(n.Enrol, device, "/.well-known/est/simpleenroll", "application/pkcs10")
}

func TestOpenPublishesHoldOnlyTheirMemory(t *testing.T) {
	t.Parallel()
	const size, limit, far = 1<<20 - 100, 64, 500
	n := newNode(t).capMemory(250)
	admin, most := n.bearer("admin"), strings.Repeat("x", size-1)
	admin.send("POST /v1/publish?topic=a", most).works(t, "the largest event")
	var conns []net.Conn
	for range far {
		conns = append(conns, admin.begin("/v1/publish?topic=a", size, most))
	}
	closed := countHangUps(conns)
	eventually(t, "the rest are refused", func() bool { return closed.Load() >= far-limit })
}

func TestOpenRequestsOfOneLoginStopAtTheirNumber(t *testing.T) {
	t.Parallel()
	n := newNode(t).capMemory(80)
	n.run("group add jobs --stream events --mode queue").succeeds()
	device, tenant := n.callerWith(basic(n.device("app", "--allow", "a", "--group", "jobs"))), n.ownToken("acme")
	for _, l := range []struct {
		caller
		path  string
		limit int
	}{
		{device, "/v1/publish?topic=a", 16},
		{device, "/v1/groups/jobs/pull", 128},
		{device, "/v1/groups/jobs/answer", 128},
		{device, "/v1/groups/jobs/leave", 128},
		{tenant, "/v1/publish?topic=a", 64},
	} {
		var open []unfinished
		for i := range 3 * l.limit {
			u, status := l.offer(l.path)
			if i < l.limit {
				equal(t, fmt.Sprint(l.path, " number ", i+1), status, http.StatusContinue)
				open = append(open, u)
			} else {
				equal(t, fmt.Sprint(l.path, " number ", i+1), status, http.StatusTooManyRequests)
				_ = u.Close() // the node may have
			}
		}
		for _, u := range open {
			check(t, u.Close())
		}
	}
}

// offer asks whether a body may follow, and leaves the request open.
func (c caller) offer(path string) (unfinished, int) {
	conn := c.dialHTTPS(c.API)
	_, err := fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: a\r\nAuthorization: %s\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n", path, c.login)
	check(c.t, err)
	var status int
	_, err = fmt.Fscanf(conn, "HTTP/1.1 %d", &status)
	check(c.t, err)
	return unfinished{conn}, status
}

func TestPullReturnsOnlySoManyBytes(t *testing.T) {
	t.Parallel()
	const eventBytes, events, aboutBytes = 200_000, 1000, 4_000_000
	n := newNode(t, "--allow-anonymous", "--max-disk", "2GB").capMemory(180)
	n.run("group add jobs --stream events --mode queue --prefetch 1000").succeeds()
	n.publishLarge("a", events, eventBytes)
	admin := n.bearer("admin")
	admin.send("POST /v1/groups/jobs/pull", `{"wait_seconds": 2000}`).namesLimit(t, "a long wait", "20")
	pulled := decode[client.Pulled](t, admin.send("POST /v1/groups/jobs/pull", `{"limit": 1000, "wait_seconds": 20}`).succeeded(t))
	if got := len(pulled.Deliveries) * eventBytes; got == 0 || got > aboutBytes*5/4 {
		t.Errorf("the pull has %d bytes", got)
	}
}

func TestRefusedBatchLeavesTheRoomForRetainedValues(t *testing.T) {
	t.Parallel()
	admin := newNode(t, "--max-disk", "64MB").capMemory(60).bearer("admin")
	// The node has room for 2 MB of them.
	value := func(topic string, bytes int) string {
		return fmt.Sprintf(`{"topic": %q, "retain": true, "payload": %q}`, topic, strings.Repeat("x", bytes))
	}
	batch := func(values ...string) reply {
		return admin.send("POST /v1/publish/batch", `{"events": [`+strings.Join(values, ",")+`]}`)
	}
	batch(value("a", 700_000)).works(t, "a value")
	batch(value("b", 700_000)).works(t, "another")
	contains(t, batch(value("c", 400_000), value("d", 400_000)).body, "used up their share")
	batch(value("e", 400_000)).works(t, "one that fits")
}

func TestReasonIsCutToItsSize(t *testing.T) {
	t.Parallel()
	const limit = 1000
	n := newNode(t).capMemory(40)
	n.run("group add jobs --stream events --mode queue").succeeds()
	n.publishLines("1\n2\n")
	c := n.api()
	got, _ := pullExactly(t, c, "", 2)
	for i, reason := range []string{strings.Repeat("a", limit), strings.Repeat("b", 900*limit)} {
		_, err := c.Answer(t.Context(), "jobs", client.Answer{Receipt: got[i].Receipt, Verdict: client.VerdictDeadLetter, Reason: reason})
		check(t, err)
	}
	eventually(t, "both letters have that much", func() bool {
		letters := n.run("read dead-letters --json").succeeds()
		return strings.Contains(letters, `"`+strings.Repeat("a", limit)+`"`) && strings.Contains(letters, `"`+strings.Repeat("b", limit)+`"`)
	})
}
