package node

import (
	"log/slog"
	"net"
	"testing"
	"time"

	"weir/internal/lobby"
	"weir/internal/testkit"
	"weir/node/api/client"
)

// reopenPorts serves new pipes, as a node would that may open any number of files.
func (r *rig) reopenPorts() {
	r.files, r.ports = lobby.NewFiles(lobby.Unlimited), ports{local: newPipes(), api: newPipes(), enrol: newPipes()}
	testkit.NoError(r.t, r.serve())
}

func TestAPIKeeps4096StrangersAndEnrolment1024(t *testing.T) {
	if testkit.RanCapped(t, 250) {
		return
	}
	withNode(t, func(t *testing.T, r *rig) {
		r.reopenPorts()
		for port, limit := range map[net.Listener]int{r.ports.api: 4096, r.ports.enrol: 1024} {
			testkit.CrowdWithStrangers(t, limit, func(c net.Conn) { port.(*pipes).arrivals <- c })
		}
	})
}

// BenchmarkLimitOfAPIConnections fails as a test would. The memory that it reports is that of both ends of the pipes.
func BenchmarkLimitOfAPIConnections(b *testing.B) {
	if testkit.RanCapped(b, 2200) {
		return
	}
	const maxConnections, limit = 10, 21_504 + 10
	for b.Loop() {
		n, err := Start(Config{DataDir: b.TempDir(), Name: "hub", Advertise: []string{"localhost"}, MaxConnections: maxConnections, Log: slog.New(slog.DiscardHandler)})
		testkit.NoError(b, err)
		r := &rig{Node: n, t: b}
		r.reopenPorts()
		r.login = "Bearer " + decode[client.Token](b, r.exchange(r.dial(r.ports.local), "POST /v1/tokens", `{"name": "admin"}`, 0)).Token
		conns := make([]net.Conn, limit)
		for i := range conns {
			conns[i] = r.connect(r.ports.api)
			testkit.Equal(b, "a request", converse(conns[i], r.request("GET /v1/roles", ""), 0).outcome(), "ok")
		}
		// Those that wait are in the kernel's queue, so one stands for any number.
		isAccepted := func(patience time.Duration) bool {
			ours, theirs := net.Pipe()
			b.Cleanup(func() { testkit.NoError(b, ours.Close()) })
			select {
			case r.ports.api.(*pipes).arrivals <- theirs:
				return true
			case <-time.After(patience):
				return false
			}
		}
		testkit.Equal(b, "one too many is accepted", isAccepted(time.Second), false)
		for _, conn := range conns {
			go untilClosed(conn) // a pipe has no buffer for TLS's farewell
		}
		testkit.NoError(b, conns[0].Close())
		testkit.Equal(b, "one is accepted in the place of another", isAccepted(time.Minute), true)
		testkit.NoError(b, r.Close())
	}
}
