package carrier

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/quic-go/quic-go"
	"golang.org/x/time/rate"

	"weir/internal/lobby"
)

const (
	// maxHandshakes applies to each port apart, so a flood on one leaves the other open.
	maxHandshakes    = 256
	handshakeTimeout = 10 * time.Second
	// Past calmHandshakes, a QUIC dialler must first show that its address is its own.
	calmHandshakes = maxHandshakes / 4
	// slowHandshake is how long a TCP handshake keeps its place among equals.
	slowHandshake = 2 * time.Second
	// maxWaiting bounds the connections that wait for Accept.
	maxWaiting     = 256
	waitingTimeout = 10 * time.Second
	// acceptPause is the wait after the TCP port fails, which is mostly for want of file descriptors.
	acceptPause = 100 * time.Millisecond
)

var errBusy = errors.New("too many nodes are connecting at once")

// listener shakes hands on both ports, and holds connections until they are accepted.
type listener struct {
	*Endpoint
	config    *tls.Config
	transport *quic.Transport
	tcp       net.Listener
	// laterRelease paces the warning about a dialler that needs a newer protocol.
	laterRelease rate.Sometimes

	arrivals                      chan *conn
	waiting                       atomic.Int32
	quicHandshakes, tcpHandshakes *lobby.Lobby
}

// shakenKey finds, in a QUIC connection's context, the function that stops counting it as a handshake.
type shakenKey struct{}

func newListener(e *Endpoint) *listener {
	l := &listener{
		Endpoint: e, config: e.serverConfig(), arrivals: make(chan *conn), laterRelease: rate.Sometimes{Interval: time.Minute},
		quicHandshakes: lobby.New(maxHandshakes, 0), tcpHandshakes: lobby.New(maxHandshakes, slowHandshake),
	}
	l.config.GetConfigForClient = l.noticeLaterRelease
	return l
}

func (l *listener) start(udp net.PacketConn, tcp net.Listener) error {
	if udp != nil {
		l.transport = &quic.Transport{
			Conn: udp, StatelessResetKey: &l.resetKey, ConnContext: l.beginQUIC,
			VerifySourceAddress: func(net.Addr) bool { return l.quicHandshakes.Len() >= calmHandshakes },
		}
		port, err := l.transport.Listen(l.config, quicConfig())
		if err != nil {
			return err
		}
		l.workers.Go(func() { l.acceptQUIC(port) })
	}
	if l.tcp = tcp; tcp != nil {
		l.workers.Go(l.acceptTCP)
	}
	return nil
}

type deadliner interface{ SetDeadline(time.Time) error }

// interrupt ends acceptTCP. A listener without deadlines can only be closed for that.
func (l *listener) interrupt() error {
	if port, ok := l.tcp.(deadliner); ok {
		return unlessClosed(port.SetDeadline(time.Unix(1, 0)))
	} else if l.tcp != nil {
		return unlessClosed(l.tcp.Close())
	}
	return nil
}

// close leaves the sockets as they came.
func (l *listener) close() (err error) {
	if port, ok := l.tcp.(deadliner); ok {
		err = unlessClosed(port.SetDeadline(time.Time{}))
	}
	if l.transport != nil {
		err = errors.Join(err, l.transport.Close())
	}
	return err
}

func unlessClosed(err error) error {
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

// beginQUIC can only refuse, since QUIC offers no way to end a handshake that is under way.
func (l *listener) beginQUIC(ctx context.Context, client *quic.ClientInfo) (context.Context, error) {
	place := l.quicHandshakes.Reserve(client.RemoteAddr.String())
	if place == nil {
		return nil, errBusy
	}
	context.AfterFunc(ctx, place.Leave)
	return context.WithValue(withTrust(ctx), shakenKey{}, place.Leave), nil
}

func (l *listener) acceptQUIC(port *quic.Listener) {
	for {
		q, err := port.Accept(l.ctx)
		if err != nil {
			if l.ctx.Err() == nil {
				l.log.Error("the mesh's UDP port has failed", "reason", err.Error())
			}
			return
		}
		q.Context().Value(shakenKey{}).(func())()
		c := l.Endpoint.start(&quicWire{quic: q}, peerKey(q.ConnectionState().TLS), false)
		l.workers.Go(func() { l.offer(c) })
	}
}

func (l *listener) acceptTCP() {
	warning := rate.Sometimes{Interval: time.Minute}
	for {
		raw, err := l.tcp.Accept()
		switch {
		case err == nil:
			l.beginTCP(raw)
		case l.ctx.Err() != nil:
			return
		case errors.Is(err, net.ErrClosed):
			l.log.Error("the mesh's TCP port has failed", "reason", err.Error())
			return
		default:
			warning.Do(func() { l.log.Warn("the mesh's TCP port cannot take connections", "reason", err.Error()) })
			time.Sleep(acceptPause)
		}
	}
}

func (l *listener) beginTCP(raw net.Conn) {
	address := raw.RemoteAddr().String()
	ctx, cancel := context.WithTimeout(l.ctx, handshakeTimeout)
	place := l.tcpHandshakes.Enter(address, cancel)
	if place == nil {
		cancel()
		hangUp(raw)
		l.complain("turned a connection away", address, errBusy)
		return
	}
	lobby.Doubt(raw)
	l.workers.Go(func() {
		w, err := l.shakeHands(ctx, raw, raw, address, func(s net.Conn) *tls.Conn { return tls.Server(s, l.config) })
		place.Leave()
		cancel()
		if err != nil {
			l.complain("a handshake failed", address, err)
			return
		}
		l.offer(l.Endpoint.start(w, peerKey(w.tls.ConnectionState()), false))
	})
}

// offer hands a connection to Accept, or closes it.
func (l *listener) offer(c *conn) {
	defer l.waiting.Add(-1)
	if l.waiting.Add(1) > maxWaiting {
		c.Close(errBusy)
		return
	}
	select {
	case l.arrivals <- c:
	case <-time.After(waitingTimeout):
		c.Close(errBusy)
	case <-c.ctx.Done():
	}
}
