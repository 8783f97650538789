package relay

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// A connection has queueSegments reads of up to segmentBytes on their way in each direction. Past that the sender waits.
	queueSegments  = 1024
	segmentBytes   = 16 << 10
	maxConnections = 256
)

// segment is one read. The last one has no data, and stands for the end of the stream.
type segment struct {
	data []byte
	due  time.Time
}

func (r *Relay) acceptTCP() {
	slots := make(chan struct{}, maxConnections)
	for {
		front, err := r.tcp.AcceptTCP()
		if err != nil {
			if !errors.Is(err, net.ErrClosed) {
				r.fail(err)
			}
			return
		}
		select {
		case slots <- struct{}{}:
			r.workers.Go(func() {
				r.serve(front)
				<-slots
			})
		default:
			r.fail(front.Close())
		}
	}
}

// serve joins a connection to the target. Errors on either socket are the ends' business, and only end it.
func (r *Relay) serve(front *net.TCPConn) {
	ctx, cancel := context.WithCancel(r.ctx)
	var readers sync.WaitGroup
	defer readers.Wait()
	defer cancel()
	closeAtEnd(ctx, front)

	// A dialler that gives up during a cut never reaches the target.
	waiting, gaveUp := context.WithCancel(ctx)
	defer gaveUp()
	out, in := make(chan segment, queueSegments), make(chan segment, queueSegments)
	readers.Go(func() {
		r.collect(ctx, front, out)
		gaveUp()
	})
	// The kernel has answered the dialler at once, so the round trip that this would take is added here.
	if !r.awaitLink(waiting) || !sleepUntil(ctx, time.Now().Add(3*r.delay)) {
		return
	}
	back, err := new(net.Dialer).DialContext(ctx, "tcp", r.target.String())
	if err != nil {
		return
	}
	closeAtEnd(ctx, back)
	readers.Go(func() { r.collect(ctx, back, in) })
	r.forwardAll(ctx, cancel, map[*net.TCPConn]chan segment{front: in, back.(*net.TCPConn): out})
}

func closeAtEnd(ctx context.Context, conn net.Conn) {
	context.AfterFunc(ctx, func() { _ = conn.Close() }) // nobody is left to tell
}

// forwardAll returns when both directions have ended. One that fails calls cancel, which ends the other.
func (r *Relay) forwardAll(ctx context.Context, cancel func(), directions map[*net.TCPConn]chan segment) {
	var writers sync.WaitGroup
	for to, segments := range directions {
		writers.Go(func() {
			if !r.forward(ctx, segments, to) {
				cancel()
			}
		})
	}
	writers.Wait()
}

func (r *Relay) collect(ctx context.Context, from net.Conn, segments chan<- segment) {
	for buf := make([]byte, segmentBytes); ; {
		n, _ := from.Read(buf) // a TCP read that fails returns nothing
		select {
		case segments <- segment{slices.Clone(buf[:n]), time.Now().Add(r.delay)}:
		case <-ctx.Done():
			return
		}
		if n == 0 {
			return
		}
	}
}

// forward reports whether the stream ended in good order.
func (r *Relay) forward(ctx context.Context, segments <-chan segment, to *net.TCPConn) bool {
	for {
		var s segment
		select {
		case s = <-segments:
		case <-ctx.Done():
		}
		if !sleepUntil(ctx, s.due) || !r.awaitLink(ctx) {
			return false
		} else if len(s.data) == 0 {
			return to.CloseWrite() == nil
		}
		n, err := to.Write(s.data)
		if r.bytes.Add(uint64(n)); err != nil {
			return false
		}
	}
}

// awaitLink reports false if ctx ends during a cut.
func (r *Relay) awaitLink(ctx context.Context) bool {
	for restored := r.cutUntil(); restored != nil; restored = r.cutUntil() {
		select {
		case <-restored:
		case <-ctx.Done():
			return false
		}
	}
	return true
}
