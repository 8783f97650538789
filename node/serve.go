package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"weir/internal/auth"
	"weir/internal/auth/est"
	"weir/internal/lobby"
	"weir/mqtt"
	"weir/node/api"
)

const (
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 32 << 10
	// maxHTTPConnections is for the API's clients that have logged in, besides WebSockets. Further ones wait to be accepted.
	maxHTTPConnections = 1024
	// These bound the connections on which nobody has logged in. On the port for enrolment, that is all of them.
	maxAPIStrangers, maxEnrolStrangers = 4096, 1024
	// maxWebSockets is the default of --max-connections.
	maxWebSockets = 100_000
	// drainTimeout is how long API requests may take to finish when the node stops.
	drainTimeout = 2 * time.Second
)

func (n *Node) serve() error {
	p, routes := &n.ports, api.New(n.parts)
	n.routes = routes
	stops := []func() error{n.serveHTTP(p.local, routes, api.Local)}
	if p.api != nil {
		// Strangers have room of their own, here and as WebSockets at the broker, so they make nobody wait.
		room := maxHTTPConnections + cmp.Or(n.config.MaxConnections, maxWebSockets) + maxAPIStrangers + mqtt.MaxStrangers
		l := lobby.Listen(netutil.LimitListener(p.api, room), n.files.Lobby(maxAPIStrangers))
		stops = append(stops, n.serveHTTP(tls.NewListener(l, n.parts.Authority.TLSConfig()), routes, lobby.Mark))
	}
	if p.enrol != nil {
		enrolment := est.Handler(n.parts.Directory, n.parts.Authority, n.noteEnrolment, n.log)
		l := lobby.Listen(p.enrol, n.files.Lobby(maxEnrolStrangers))
		stops = append(stops, n.serveHTTP(tls.NewListener(l, est.TLSConfig(n.parts.Authority)), enrolment, nil))
	}
	// One after another, each port would add its own drainTimeout, and the last would take new requests meanwhile.
	n.undo = append(n.undo, func() error { return together(stops) })
	if p.mqttTLS != nil {
		n.serveMQTT(deviceTLS{p.mqttTLS, n.parts.Authority, n.config.TLSRecordBytes}, nil)
	}
	if p.mqtt != nil {
		n.serveMQTT(p.mqtt, n.guest())
	} else if n.config.AllowAnonymous && p.kafka == nil {
		n.log.Warn("--allow-anonymous has no effect without a plain listener: add --mqtt ADDR")
	}
	return n.serveKafka()
}

// guest is who a client with no credential is on a plain listener, or nil if it is not let in.
func (n *Node) guest() *auth.Identity {
	if n.config.AllowAnonymous {
		return n.parts.Directory.Anonymous()
	}
	return nil
}

func (n *Node) serveMQTT(l net.Listener, guest *auth.Identity) {
	n.serveUntilClosed(l, func() { n.parts.Broker.Serve(l, guest) })
}

func (n *Node) serveUntilClosed(l net.Listener, serve func()) {
	var serving sync.WaitGroup
	serving.Go(serve)
	n.undo = append(n.undo, func() error {
		defer serving.Wait()
		return l.Close()
	})
}

func (n *Node) serveHTTP(l net.Listener, handler http.Handler, mark func(context.Context, net.Conn) context.Context) (stop func() error) {
	ctx, cancel := context.WithCancelCause(context.Background())
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		BaseContext: func(net.Listener) context.Context { return ctx }, ConnContext: mark,
		ErrorLog: slog.NewLogLogger(n.log.Handler(), slog.LevelDebug),
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			n.log.Error("an HTTP listener has stopped", "address", l.Addr().String(), "reason", err)
		}
	})
	return func() error {
		defer serving.Wait()
		cancel(errors.New("the node is stopping"))
		patience, release := context.WithTimeout(context.Background(), drainTimeout)
		defer release()
		if server.Shutdown(patience) == nil {
			return nil
		}
		return server.Close()
	}
}

func together(steps []func() error) error {
	var running sync.WaitGroup
	errs := make([]error, len(steps))
	for i, step := range steps {
		running.Go(func() { errs[i] = step() })
	}
	running.Wait()
	return errors.Join(errs...)
}

// deviceTLS is a listener with the TLS that small devices can speak.
type deviceTLS struct {
	net.Listener
	authority   *auth.Authority
	recordBytes int
}

func (l deviceTLS) Accept() (net.Conn, error) {
	raw, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.authority.Server(raw, l.recordBytes), nil
}
