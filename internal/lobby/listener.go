package lobby

import (
	"context"
	"crypto/tls"
	"net"
)

// lightRequestBytes has room for a handshake, a request's header and the first record of its body.
const lightRequestBytes = 32 << 10

// Listen keeps each connection in a lobby, until it is closed or Recognise is called for it.
func Listen(l net.Listener, lobby *Lobby) net.Listener {
	return listener{l, lobby, NewScale(lightRequestBytes)}
}

type listener struct {
	net.Listener
	lobby *Lobby
	scale *Scale
}

func (l listener) Accept() (net.Conn, error) {
	raw, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return conn{l.scale.Weigh(raw), l.lobby.Enter(raw.RemoteAddr().String(), hangingUp(raw))}, nil
}

type conn struct {
	*Weighed
	place *Place
}

func (c conn) Close() error {
	c.place.Leave()
	return c.Weighed.Close()
}

type connKey struct{}

// Mark lets Recognise find a TLS connection over one from Listen. It is for http.Server's ConnContext.
func Mark(ctx context.Context, c net.Conn) context.Context {
	if secure, ok := c.(*tls.Conn); ok {
		if waiting, ok := secure.NetConn().(conn); ok {
			return context.WithValue(ctx, connKey{}, waiting)
		}
	}
	return ctx
}

// Recognise takes a request's connection out of its lobby, if it is in one.
func Recognise(ctx context.Context) {
	if c, ok := ctx.Value(connKey{}).(conn); ok {
		c.place.Leave()
		c.Release()
	}
}
