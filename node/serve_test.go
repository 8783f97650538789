package node

import (
	"net"
	"net/http"
	"testing"
	"time"

	"weir/internal/testkit"
)

func TestStrangerHas10SecondsForAHeaderAnd2MinutesBetweenRequests(t *testing.T) {
	withNode(t, func(t *testing.T, r *rig) {
		for path, port := range map[string]net.Listener{"/healthz": r.ports.api, "/.well-known/est/cacerts": r.ports.enrol} {
			request := "GET " + path + " HTTP/1.1\r\nHost: hub\r\n\r\n"
			testkit.Equal(t, path+" with no handshake", untilClosed(r.dial(port)), 10*time.Second)
			testkit.Equal(t, path+" with no request", untilClosed(r.connect(port)), 10*time.Second)

			conn := r.connect(port)
			converse(conn, request, 10*time.Second-moment).is(t, path+" with a slow header", "ok", 10*time.Second-moment)
			time.Sleep(2*time.Minute - moment)
			converse(conn, request, 0).is(t, path+" after a rest", "ok", 0)
			testkit.Equal(t, path+" with no further request", untilClosed(conn), 2*time.Minute)

			conn = r.connect(port)
			converse(conn, request, 0).is(t, path, "ok", 0)
			if a := converse(conn, request, 10*time.Second+moment); a.outcome() == "ok" || a.took != 10*time.Second {
				t.Errorf("%s with a later header that is too slow: got %d after %v", path, a.status, a.took)
			}
			testkit.Equal(t, path+" after that", untilClosed(conn), 0)
		}
	})
}

func TestStopGivesTheRequestsOfAllPortsTheSame2Seconds(t *testing.T) {
	withNode(t, func(t *testing.T, r *rig) {
		var quick, slow []<-chan reply
		for name, port := range map[string]net.Listener{"local": r.ports.local, "remote": r.ports.api} {
			quick = append(quick, r.begin(port, "POST /v1/roles", `{"name": "`+name+`"}`, 2*time.Second-moment))
			slow = append(slow, r.begin(port, "POST /v1/roles", `{"name": "late-`+name+`"}`, 2*time.Second+moment), r.begin(port, "POST /v1/roles", "{}", time.Minute))
		}
		slow = append(slow, r.begin(r.ports.enrol, "POST /.well-known/est/simpleenroll", "request", time.Minute))
		began := time.Now()
		testkit.NoError(t, r.Close())
		testkit.Equal(t, "the stop", time.Since(began), 2*time.Second)
		for _, done := range quick {
			testkit.Equal(t, "a request that ends in time", (<-done).status, http.StatusCreated)
		}
		for _, done := range slow {
			(<-done).is(t, "one that does not", "closed", 2*time.Second)
		}
	})
}
