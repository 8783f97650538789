package kafka

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"weir/internal/auth"
	"weir/internal/stream"
	"weir/kafka/internal/fetch"
	"weir/kafka/internal/frame"
)

// conn is one client. Once that has logged in, one goroutine reads and another answers, in the order of the requests.
//
// The reader submits each Produce itself and reads on, so that many share a sync. Every other request
// runs on the answerer, and the reader takes no more until it is done. It still notices a hang-up meanwhile.
type conn struct {
	server   *Server
	listener *Listener
	raw      net.Conn
	link     *link
	in       *bufio.Reader

	// ctx ends all waits, when the client has hung up or the connection is stopped.
	ctx    context.Context
	cancel context.CancelCauseFunc

	// These are set by the login.
	login *auth.Login
	who   *auth.Identity
	// publisher is the reader's, and log the answerer's.
	publisher *stream.Publisher
	log       *fetch.Reader

	// idle stops as a request begins, and starts afresh once one is answered.
	idle            *time.Timer
	unansweredParts atomic.Int64
}

// task works out an answer and sends it. An error ends the connection.
type task func() error

var (
	errIdle    = fmt.Errorf("no request has come for %v", idleTimeout)
	errEndless = fmt.Errorf("a request has been arriving for %v", idleTimeout)
)

func newConn(s *Server, l *Listener, raw net.Conn) *conn {
	c := &conn{server: s, listener: l, raw: raw, link: &link{conn: raw}}
	c.in = bufio.NewReader(c.link)
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	return c
}

// stop does not wait.
func (c *conn) stop(reason error) {
	c.cancel(reason)
	c.link.cut()
}

func (c *conn) serve() {
	defer c.finish()
	if err := c.logIn(); err != nil {
		c.cancel(err)
		return
	}
	c.idle = time.AfterFunc(idleTimeout, func() { c.stop(errIdle) })
	defer c.idle.Stop()
	tasks := make(chan task, maxUnanswered-2) // one more is being answered, and the reader holds another
	var answering sync.WaitGroup
	answering.Go(func() { c.answer(tasks) })
	c.cancel(c.read(tasks))
	close(tasks)
	answering.Wait()
}

func (c *conn) finish() {
	if c.publisher != nil {
		c.publisher.Close()
		c.log.Release()
	}
	if c.login != nil {
		c.login.Close()
	}
	if reason := context.Cause(c.ctx); !isHangUp(reason) {
		c.warn("closed a Kafka connection", reason)
	}
	if err := c.link.close(); err != nil {
		c.server.log.Debug("a Kafka connection did not close cleanly", "reason", err)
	}
}

func isHangUp(err error) bool {
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return !failure.Timeout() && (failure.Op == "read" || failure.Op == "write")
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, errStopping) || errors.Is(err, errIdle)
}

func (c *conn) warn(message string, reason error) {
	attrs := []slog.Attr{slog.String("reason", reason.Error()), slog.String("address", c.raw.RemoteAddr().String())}
	if c.who != nil && c.who.Name != "" {
		attrs = append(attrs, slog.String("device", auth.Username(c.who.Tenant, c.who.Name)))
	}
	c.server.log.Complain(message, attrs...)
}

func (c *conn) tlsState() tls.ConnectionState {
	if secure, ok := c.raw.(interface{ ConnectionState() tls.ConnectionState }); ok {
		return secure.ConnectionState()
	}
	return tls.ConnectionState{}
}

func (c *conn) read(tasks chan<- task) error {
	var inHand sync.WaitGroup
	// alone keeps the next request unread until a task is done.
	alone := func(do task) {
		inHand.Add(1)
		tasks <- func() error {
			defer inHand.Done()
			return do()
		}
	}
	for {
		c.link.awaitRequest()
		size, key, err := frame.Peek(c.in)
		if err != nil {
			return err
		}
		inHand.Wait()
		c.idle.Stop()
		endless := time.AfterFunc(idleTimeout, func() { c.stop(errEndless) })
		in, err := c.receive(size, key)
		endless.Stop()
		if err != nil {
			return err
		} else if in.Key != kmsg.Produce || !serves(in.Header) {
			alone(func() error { return c.dispatch(in) })
		} else if answer, err := c.beginProduce(in); err != nil {
			return err
		} else if c.unansweredParts.Load() >= maxUnansweredParts {
			alone(answer)
		} else {
			tasks <- answer
		}
	}
}

// answer runs every task, even once the connection has failed, since each has something to release.
func (c *conn) answer(tasks <-chan task) {
	for next := range tasks {
		c.idle.Stop()
		if err := next(); err != nil {
			c.stop(err)
		}
		c.idle.Reset(idleTimeout)
	}
}
