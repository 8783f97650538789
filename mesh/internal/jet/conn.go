// Package jet connects to NATS, and exports the log to JetStream exactly once.
// docs/jetstream.md has the names, the headers and the argument.
package jet

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"
)

const (
	// A silent server is given up after maxPingsOut+1 intervals at most.
	pingInterval = 2 * time.Second
	maxPingsOut  = 2
	dialTimeout  = 3 * time.Second
	writeTimeout = 10 * time.Second
	// requestTimeout bounds a call whose context does not.
	requestTimeout = 5 * time.Second

	minPause = 5 * time.Millisecond
	maxPause = time.Second
)

var errConnecting = errors.New("no server has answered yet")

// Conn is a connection to NATS that mends itself until it is closed.
type Conn struct {
	access  Access
	options []nats.Option
	log     *slog.Logger
	client  atomic.Pointer[client]

	// denial is the latest subject that the login was refused on this connection.
	denial     atomic.Pointer[error]
	complaints rate.Sometimes

	// dialling keeps Close from missing a client that is being made.
	dialling sync.Mutex

	mu sync.Mutex
	// down is why there is no connection. changed is closed and replaced when one comes or goes.
	down    error
	changed chan struct{}
	closed  bool
}

type client struct {
	nats      *nats.Conn
	jetStream jetstream.JetStream
}

// Dial returns at once, and connects in the background. It fails only if Check would.
func Dial(a Access, name string, log *slog.Logger) (*Conn, error) {
	options, err := a.options()
	if err != nil {
		return nil, err
	}
	c := &Conn{access: a, log: cmp.Or(log, slog.Default()).With("nats", a.String()), down: errConnecting, changed: make(chan struct{})}
	c.complaints.Interval = complaintInterval
	c.options = append(options,
		nats.Name(name), nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.CustomReconnectDelay(pause),
		// What was published while the servers were away must fail, and not arrive at some later time.
		nats.ReconnectBufSize(-1),
		nats.PingInterval(pingInterval), nats.MaxPingsOutstanding(maxPingsOut), nats.Timeout(dialTimeout),
		nats.FlusherTimeout(writeTimeout), nats.ReconnectOnFlusherError(), nats.SkipHostLookup(),
		nats.ConnectHandler(c.connected), nats.ReconnectHandler(c.connected), nats.ClosedHandler(c.abandoned),
		nats.DisconnectErrHandler(c.failed), nats.ReconnectErrHandler(c.failed),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { c.complain(err) }),
	)
	if err := c.dial(); err != nil {
		return nil, err
	}
	return c, nil
}

// pause returns how long to rest after some failures in a row. Its jitter keeps rivals out of step.
func pause(failures int) time.Duration {
	longest := min(minPause<<min(failures, 10), maxPause)
	return longest/2 + rand.N(longest/2)
}

// lateDialer refuses until it is opened, because the client makes its first round of attempts before it returns.
type lateDialer struct{ open atomic.Bool }

func (d *lateDialer) Dial(network, address string) (net.Conn, error) {
	if !d.open.Load() {
		return nil, errConnecting
	}
	return net.DialTimeout(network, address, dialTimeout)
}

func (c *Conn) dial() error {
	c.dialling.Lock()
	defer c.dialling.Unlock()
	if errors.Is(c.Err(), net.ErrClosed) {
		return nil
	}
	dialer := new(lateDialer)
	nc, err := nats.Connect(c.access.URL, append([]nats.Option{nats.SetCustomDialer(dialer)}, c.options...)...)
	if err != nil {
		return fmt.Errorf("cannot connect to NATS at %s: %w", c.access, err)
	}
	js, err := jetstream.New(nc)
	if err != nil {
		return fmt.Errorf("cannot use JetStream at %s: %w", c.access, err)
	}
	c.client.Store(&client{nc, js})
	dialer.open.Store(true)
	return nil
}

func (c *Conn) connected(*nats.Conn) {
	c.denial.Store(nil)
	if c.become(nil) {
		c.log.Info("connected to NATS")
	}
}

func (c *Conn) failed(_ *nats.Conn, err error) {
	if !errors.Is(err, errConnecting) && c.become(cmp.Or(err, nats.ErrDisconnected)) {
		c.log.Warn("not connected to NATS: trying again", "reason", c.Err())
	}
}

// abandoned replaces a client that has given up, as one does at any error from a server that it does not know.
func (c *Conn) abandoned(nc *nats.Conn) {
	if errors.Is(c.Err(), net.ErrClosed) {
		return
	}
	c.failed(nc, nc.LastError())
	time.AfterFunc(maxPause, func() {
		if err := c.dial(); err != nil {
			c.failed(nc, err)
		}
	})
}

// become reports whether the connection has come or gone, or the first attempt has failed.
func (c *Conn) become(down error) (news bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return false
	}
	if news = (down == nil) != (c.down == nil) || errors.Is(c.down, errConnecting); news {
		close(c.changed)
		c.changed = make(chan struct{})
	}
	c.down = down
	return news
}

// state returns Err, and a channel that is closed when the connection next comes or goes.
func (c *Conn) state() (<-chan struct{}, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		return c.changed, fmt.Errorf("NATS at %s: %w", c.access, net.ErrClosed)
	case c.down == nil:
		return c.changed, nil
	case errors.Is(c.down, nats.ErrAuthorization) || errors.Is(c.down, nats.ErrAuthExpired) || errors.Is(c.down, nats.ErrAuthRevoked):
		return c.changed, fmt.Errorf("NATS at %s refuses the login (%w): check the token, password or credentials file", c.access, c.down)
	case errors.As(c.down, new(*tls.CertificateVerificationError)):
		return c.changed, fmt.Errorf("cannot trust NATS at %s (%w): give its CA with --jetstream-ca, or for a bridge --remote-ca, and in the URL a name that its certificate has", c.access, c.down)
	}
	// The cause is not wrapped, since it may be net.ErrClosed, which here means Close.
	return c.changed, fmt.Errorf("cannot reach NATS at %s: %s", c.access, c.down.Error())
}

// Err is nil while there is a connection, and otherwise says why not.
func (c *Conn) Err() error {
	_, err := c.state()
	return err
}

// Await waits for a connection. If the context ends first, it returns Err.
func (c *Conn) Await(ctx context.Context) error {
	for {
		changed, err := c.state()
		if err == nil || errors.Is(err, net.ErrClosed) {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return c.Err()
		}
	}
}

// NATS returns the client. It lasts through reconnections, but is replaced after a
// protocol error: ask again when something fails with nats.ErrConnectionClosed.
func (c *Conn) NATS() *nats.Conn { return c.client.Load().nats }

// JetStream returns the JetStream API of NATS.
func (c *Conn) JetStream() jetstream.JetStream { return c.client.Load().jetStream }

// Close ends the connection for good.
func (c *Conn) Close() {
	c.dialling.Lock()
	defer c.dialling.Unlock()
	c.mu.Lock()
	if !c.closed {
		c.closed = true
		close(c.changed)
		c.changed = make(chan struct{})
	}
	c.mu.Unlock()
	c.NATS().Close()
}
