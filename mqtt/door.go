package mqtt

import (
	"log/slog"
	"net"

	"weir/internal/auth"
	"weir/internal/lobby"
	"weir/mqtt/internal/packet"
)

// Serve takes connections until the listener is closed. A client that gives no
// user name becomes guest, or is refused if guest is nil.
func (b *Broker) Serve(l net.Listener, guest *auth.Identity) {
	failed := func(err error) { b.log.Complain("cannot accept a connection", slog.String("reason", err.Error())) }
	for raw := range lobby.Arrivals(l, failed) {
		go b.ServeConn(raw, guest)
	}
}

// ServeConn is Serve for one connection. It returns when that has been closed.
func (b *Broker) ServeConn(raw net.Conn, guest *auth.Identity) {
	c := newConn(b, raw)
	if !b.door.Enter(c, raw.RemoteAddr().String(), c.displace) {
		c.hangUp()
		return
	}
	defer b.door.Leave(c)
	c.serve(guest)
}

// door bounds the connections that have not logged in.
type door struct {
	*lobby.Door[*conn]
	// largeConnects has those of the strangers that have sent more than smallConnectBytes.
	largeConnects *lobby.Lobby
}

func (d *door) init(files *lobby.Files) {
	d.Door, d.largeConnects = lobby.NewDoor[*conn](files.Lobby(MaxStrangers)), lobby.New(maxLargeConnects, 0)
}

var (
	errDisplaced    = packet.Errorf(packet.ServerUnavailable, "too many connections are waiting to log in, and this was the oldest from the busiest address")
	errShuttingDown = packet.Errorf(packet.ServerShuttingDown, "the node is stopping")
)

func (c *conn) displace() { c.stop(errDisplaced) }

// waitIn never fails, since the lobby gives no grace.
func (c *conn) waitIn(l *lobby.Lobby) *lobby.Place {
	return l.Enter(c.raw.RemoteAddr().String(), c.displace)
}

func (d *door) shut() { d.Shut(func(c *conn) { c.stop(errShuttingDown) }) }
