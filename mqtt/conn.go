package mqtt

import (
	"errors"
	"io"
	"log/slog"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"weir/internal/auth"
	"weir/internal/stream"
	"weir/mqtt/internal/packet"
)

// conn is one network connection. Its reader is the goroutine that called
// ServeConn; its writer exists only while there is something to send.
type conn struct {
	broker *Broker
	raw    net.Conn
	opened time.Time
	// heard is when the client last sent anything, as the time since opened.
	heard atomic.Int64

	// These are set before the CONNACK, and then never change.
	key       sessionKey
	peer      peer
	keepAlive time.Duration
	session   *session
	arrival   uint64
	who       *auth.Identity
	login     *auth.Login // nil for a guest
	tenant    *tenant
	// publisher is set once it has a seat. The inbox's lock guards its use.
	publisher *stream.Publisher
	// promisedStateBytes is its part of the broker's. It belongs to the reader.
	promisedStateBytes int64

	input   input
	inbox   inbox
	outbox  outbox
	sender  sender
	members memberships

	// stopped is closed when the connection is told to end, and detached when it has let go of its session.
	stopped, detached chan struct{}
	// hangUp closes the socket.
	hangUp func()
}

// peer is what a client said about itself in its CONNECT.
type peer struct {
	version        packet.Version
	bridge         bool
	maxPacketBytes int
	maxFlights     int
	maxQoS2Flights int
	maxAliases     int
	wantsReasons   bool
}

// notListening stands in for when a client was last heard, while the silence is ours.
const notListening = math.MaxInt64 / 2

// errGoodbye is a DISCONNECT that withdraws the will.
var errGoodbye = errors.New("the client disconnected")

func newConn(b *Broker, raw net.Conn) *conn {
	c := &conn{broker: b, raw: raw, opened: time.Now(), stopped: make(chan struct{}), detached: make(chan struct{})}
	c.outbox.drained = make(chan struct{})
	c.hangUp = sync.OnceFunc(func() {
		if err := raw.Close(); err != nil {
			b.log.Debug("closing a connection", "reason", err)
		}
	})
	return c
}

func (c *conn) serve(guest *auth.Identity) {
	err := c.handshake(guest)
	if err == nil {
		stopWatching := c.watch(c.keepAlive * 3 / 2)
		err = c.read()
		stopWatching()
	}
	if c.session != nil {
		graceful := errors.Is(err, errGoodbye)
		c.leaveGroups(graceful)
		c.closeInbox()
		c.broker.detach(c, graceful)
	}
	if c.publisher != nil {
		c.broker.leaveSeat(c)
	}
	if c.login != nil {
		c.login.Close()
	}
	close(c.detached)
	c.finish(err)
}

// watch ends the connection once the client has been silent for the given time.
func (c *conn) watch(patience time.Duration) (stop func()) {
	if patience == 0 {
		return func() {}
	}
	var (
		mu    sync.Mutex
		timer *time.Timer
	)
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(patience, func() {
		mu.Lock()
		defer mu.Unlock()
		if left := patience - (time.Since(c.opened) - time.Duration(c.heard.Load())); left <= 0 {
			c.stop(packet.Errorf(packet.KeepAliveTimeout, "nothing arrived for %v, which is 1.5 times the keep-alive", patience))
		} else if timer != nil {
			timer.Reset(min(left, patience))
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}
}

func (c *conn) read() error {
	for {
		if err := c.handleArrivals(); err != nil {
			return err
		}
		n, err := c.input.fill(c.raw)
		if err != nil {
			return err
		}
		c.tenant.bytesIn.Add(uint64(n))
	}
}

// handleArrivals takes every whole packet in the buffer, and submits their publishes as one write.
func (c *conn) handleArrivals() error {
	c.inbox.mu.Lock()
	defer c.inbox.mu.Unlock()
	now := time.Now()
	c.heard.Store(int64(now.Sub(c.opened)))
	c.inbox.unixMilli = now.UnixMilli()
	for {
		h, body, err := c.input.next(c.peer.version, c.broker.opts.MaxPacketBytes)
		if err == nil && h.Size > 0 {
			if err = c.handle(h, body); err == nil {
				continue
			}
		}
		// What came before a bad packet is good, and is owed its answer.
		return errors.Join(err, c.flush())
	}
}

// flush finishes with what the reader has handled, before it waits.
func (c *conn) flush() error {
	if c.inbox.madeRoom {
		c.inbox.madeRoom = false
		c.wake()
	}
	return c.submit()
}

func (c *conn) handle(h packet.Header, body []byte) error {
	switch h.Type {
	case packet.TypePublish:
		return c.onPublish(h, body)
	case packet.TypePuback, packet.TypePubrec, packet.TypePubrel, packet.TypePubcomp:
		ack, err := packet.DecodeAck(h, body, c.peer.version)
		if err != nil {
			return err
		} else if ack.Type == packet.TypePubrel {
			return c.onPubrel(ack.ID)
		}
		return c.onAck(ack)
	case packet.TypeSubscribe, packet.TypeUnsubscribe:
		return c.onSubscribe(h, body)
	case packet.TypePingreq:
		return c.onPing(body)
	case packet.TypeDisconnect:
		return c.onDisconnect(body)
	}
	return packet.Errorf(packet.ProtocolError, "a client cannot send %v here", h.Type)
}

func (c *conn) onPing(body []byte) error {
	if len(body) > 0 {
		return packet.Errorf(packet.Malformed, "PINGREQ has a body")
	}
	// A client pings when it has nothing else to say.
	c.input.trim()
	c.inbox.trim()
	c.inbox.parking.probeAt = time.Time{}
	c.send(packet.AppendPingresp(nil))
	return nil
}

func (c *conn) onDisconnect(body []byte) error {
	d, err := packet.DecodeDisconnect(body, c.peer.version)
	if err == nil && d.SessionExpiry != nil {
		err = c.broker.setExpiry(c.session, *d.SessionExpiry)
	}
	if err != nil {
		return err
	} else if d.Code != packet.Success {
		return io.EOF // so the will stands
	}
	return errGoodbye
}

// finish tells the client why the connection ends, and closes it.
func (c *conn) finish(cause error) {
	_, breach := errors.AsType[*packet.Error](cause)
	reason := c.end(cause, breach)
	<-c.outbox.drained
	// Closing on unread input would reset the connection, and take the explanation with it.
	if half, ok := c.raw.(interface{ CloseWrite() error }); breach && ok && half.CloseWrite() == nil {
		if _, err := io.Copy(io.Discard, c.raw); err != nil {
			c.broker.log.Debug("waiting for a client to close", "reason", err)
		}
	}
	c.hangUp()
	c.outbox.deadline.Stop()
	c.report(reason)
}

func (c *conn) report(reason error) {
	_, ours := errors.AsType[*packet.Error](reason)
	switch {
	case errors.Is(reason, errShuttingDown):
	case !c.outbox.accepted && (ours || !errors.Is(reason, io.EOF)):
		c.broker.counters.refusedLogins.Add(1)
		c.warn("refused a connection", reason)
	case ours:
		c.warn("closed a connection", reason)
	default:
		c.broker.log.Debug("a connection ended", slog.String("client", c.key.client), slog.String("reason", reason.Error()))
	}
}
