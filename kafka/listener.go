package kafka

import (
	"cmp"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"

	"weir/internal/auth"
	"weir/internal/lobby"
)

// Listener is a port, and what its clients are told.
type Listener struct {
	net.Listener
	// Guest is who a client with no credential becomes. If it is nil, they are refused.
	Guest *auth.Identity
	// Host and Port are where clients are told to connect. Each may be zero, to be worked out for each connection.
	Host string
	Port uint16
	// Hosts are the node's own, if the operator has named them.
	Hosts []string
}

// addressFor prefers what is known to work: the name or the address that the client has dialled.
// A local address that the operator has not named may lie behind NAT.
func (l *Listener) addressFor(local net.Addr, serverName string) (host string, port int32) {
	dialled, _ := netip.ParseAddrPort(local.String()) // a TCP address always parses
	ip := dialled.Addr().Unmap().WithZone("")
	host = ip.String()
	named := func(h string) bool { return strings.Trim(h, "[]") == host }
	if len(l.Hosts) > 0 && !ip.IsLoopback() && !slices.ContainsFunc(l.Hosts, named) {
		host = strings.Trim(l.Hosts[0], "[]")
	}
	const maxNameBytes = 253
	if len(serverName) > maxNameBytes {
		serverName = ""
	}
	return cmp.Or(l.Host, serverName, host), int32(cmp.Or(l.Port, dialled.Port()))
}

// Serve takes connections until the listener is closed.
func (s *Server) Serve(l Listener) {
	failed := func(err error) {
		s.log.Complain("cannot accept a Kafka connection", slog.String("reason", err.Error()))
	}
	for raw := range lobby.Arrivals(l, failed) {
		c := newConn(s, &l, raw)
		if !s.door.enter(c, raw.RemoteAddr().String()) {
			c.cancel(errStopping)
			c.finish()
			return
		}
		go func() {
			defer s.door.leave(c)
			c.serve()
		}()
	}
}
