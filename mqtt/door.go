package mqtt

import (
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"weir/internal/auth"
	"weir/internal/lobby"
	"weir/mqtt/internal/packet"
)

// acceptPause lets descriptors come free after the system has refused a connection.
const acceptPause = 100 * time.Millisecond

// Serve takes connections until the listener is closed. A client that gives no
// user name becomes guest, or is refused if guest is nil.
func (b *Broker) Serve(l net.Listener, guest *auth.Identity) {
	for {
		raw, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			b.log.Complain("cannot accept a connection", slog.String("reason", err.Error()))
			time.Sleep(acceptPause)
			continue
		}
		go b.ServeConn(raw, guest)
	}
}

// ServeConn is Serve for one connection. It returns when that has been closed.
func (b *Broker) ServeConn(raw net.Conn, guest *auth.Identity) {
	c := newConn(b, raw)
	if !b.door.enter(c) {
		c.hangUp()
		return
	}
	defer b.door.leave(c)
	c.serve(guest)
}

// door knows every open connection, and bounds those that have not logged in.
type door struct {
	// largeConnects has those of the strangers that have sent more than smallConnectBytes.
	strangers, largeConnects *lobby.Lobby

	mu     sync.Mutex
	open   map[*conn]*lobby.Place
	closed bool
	inside sync.WaitGroup
}

func (d *door) init(files *lobby.Files) {
	d.strangers, d.largeConnects = files.Lobby(MaxStrangers), lobby.New(maxLargeConnects, 0)
	d.open = map[*conn]*lobby.Place{}
}

var errDisplaced = packet.Errorf(packet.ServerUnavailable, "too many connections are waiting to log in, and this was the oldest from the busiest address")

// waitIn never fails, since these lobbies give no grace.
func (c *conn) waitIn(l *lobby.Lobby) *lobby.Place {
	return l.Enter(c.raw.RemoteAddr().String(), func() { c.stop(errDisplaced) })
}

func (d *door) enter(c *conn) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return false
	}
	d.open[c] = c.waitIn(d.strangers)
	d.inside.Add(1)
	return true
}

func (d *door) recognise(c *conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open[c].Leave()
}

func (d *door) leave(c *conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open[c].Leave()
	delete(d.open, c)
	d.inside.Done()
}

var errShuttingDown = packet.Errorf(packet.ServerShuttingDown, "the node is stopping")

func (d *door) shut() {
	d.mu.Lock()
	d.closed = true
	for c := range d.open {
		c.stop(errShuttingDown)
	}
	d.mu.Unlock()
	d.inside.Wait()
}
