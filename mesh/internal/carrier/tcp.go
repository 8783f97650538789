package carrier

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"weir/internal/lobby"
	"weir/internal/wake"
)

const (
	// lingerTime is how long a closing connection tries to get its reason across.
	lingerTime = time.Second
	// measureInterval is the longest time between pings.
	measureInterval = 5 * time.Second
	// maxHandshakeBytes is ten times what a node sends. TLS alone would take 256 KiB from a stranger.
	maxHandshakeBytes = 16 << 10
)

// socket counts the bytes under TLS, where they are seen before a record is whole.
type socket struct {
	net.Conn
	sent, received atomic.Uint64
	// shaking is set until the handshake is over.
	shaking bool
}

func (s *socket) Read(p []byte) (int, error) {
	if s.shaking && s.received.Load() > maxHandshakeBytes {
		return 0, errors.New("the handshake is too long")
	}
	n, err := s.Conn.Read(p)
	s.received.Add(uint64(n))
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	n, err := s.Conn.Write(p)
	s.sent.Add(uint64(n))
	return n, err
}

// tcpWire puts all channels into one TLS stream, a frame at a time.
type tcpWire struct {
	tls *tls.Conn
	// raw is the kernel's socket, under any TLS to a proxy.
	raw     net.Conn
	socket  *socket
	address string
	// awaitRoom returns when the kernel has little left to send.
	awaitRoom func() error
	// taken tells a channel's writer that all it has offered is in frames.
	taken [Channels]wake.Bell
	// unmeasured belongs to watch.
	unmeasured time.Duration

	mu      sync.Mutex
	offered [Channels][]byte
	// roundTrips are the latest samples. The least counts, since one may include a retransmission.
	roundTrips [3]time.Duration
}

// shakeHands runs TLS over a stream, which is raw itself or a tunnel through it. It closes raw if that fails.
func (e *Endpoint) shakeHands(ctx context.Context, raw, stream net.Conn, address string, secure func(net.Conn) *tls.Conn) (*tcpWire, error) {
	w := &tcpWire{raw: raw, socket: &socket{Conn: stream, shaking: true}, address: address, unmeasured: measureInterval}
	w.tls = secure(w.socket)
	began := time.Now()
	err := interruptible(ctx, raw, w.tls.Handshake)
	if err != nil {
		return nil, err
	}
	rtt := time.Since(began)
	w.socket.shaking, w.roundTrips = false, [...]time.Duration{rtt, rtt, rtt}
	for n := range w.taken {
		w.taken[n] = wake.NewBell()
	}
	if w.awaitRoom, err = shortenQueue(raw); err != nil {
		e.complain("urgent data may wait behind the kernel's send queue", address, err)
	}
	return w, nil
}

// interruptible runs a step that waits on a socket, and closes the socket if the step fails or ctx ends first.
func interruptible(ctx context.Context, raw net.Conn, step func() error) error {
	stop := context.AfterFunc(ctx, func() { hangUp(raw) })
	err := step()
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		hangUp(raw)
	}
	return err
}

// hangUp closes a socket whose fate is already known, so a failure to close has nothing to add.
func hangUp(raw net.Conn) { _ = raw.Close() }

func (w *tcpWire) run(c *conn) {
	var running sync.WaitGroup
	running.Go(func() {
		c.Close(explain(c.readFrames(w.tls)))
		// Closing a socket with unread bytes resets it, and the reset can overtake our reason.
		_, _ = io.Copy(io.Discard, w.tls)
	})
	running.Go(func() {
		if err := w.writeFrames(c); err != nil {
			// The other end's reason may be waiting to be read, and says more.
			select {
			case <-c.ctx.Done():
			case <-time.After(lingerTime):
				c.Close(explain(err))
			}
		}
	})
	<-c.ctx.Done()
	linger := lingerTime
	if errors.Is(context.Cause(c.ctx), ErrSilent) {
		linger = 0
	}
	defer time.AfterFunc(linger, func() { hangUp(w.raw) }).Stop()
	running.Wait()
	hangUp(w.raw)
}

// writeFrames chooses each frame only when the kernel is ready for it, so that what is urgent by then goes first.
func (w *tcpWire) writeFrames(c *conn) error {
	var buf []byte
	for c.ctx.Err() == nil {
		if err := w.awaitRoom(); err != nil {
			return err
		}
		if buf = w.appendData(c.signals.drain(buf[:0])); len(buf) == 0 {
			select {
			case <-c.signals.ready:
			case <-c.ctx.Done():
			}
		} else if _, err := w.tls.Write(buf); err != nil {
			return err
		}
	}
	code, text := encodeReason(context.Cause(c.ctx))
	if _, err := w.tls.Write(appendFrame(buf[:0], frameClose, 0, append([]byte{byte(code)}, text...))); err != nil {
		return err
	}
	return w.tls.CloseWrite()
}

func (w *tcpWire) appendData(b []byte) []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	for channel, p := range w.offered {
		if n := min(len(p), maxPayloadBytes); n > 0 {
			b = appendFrame(b, frameData, channel, p[:n])
			if w.offered[channel] = p[n:]; n == len(p) {
				w.taken[channel].Ring()
			}
			break
		}
	}
	return b
}

func (w *tcpWire) offer(channel int, p []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.offered[channel] = p
}

func (w *tcpWire) write(c *conn, channel int, p []byte) error {
	w.offer(channel, p)
	defer w.offer(channel, nil)
	c.signals.ready.Ring()
	select {
	case <-w.taken[channel]:
		return nil
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	}
}

func (w *tcpWire) keepAlive(c *conn) {
	w.unmeasured = 0
	c.ping(8)
}

func (w *tcpWire) tick(c *conn, _ time.Duration) error {
	if w.unmeasured += tickInterval; w.unmeasured >= measureInterval {
		w.keepAlive(c)
	}
	return nil
}

func (w *tcpWire) signal(c *conn, f frame) {
	if f.kind != framePong {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.roundTrips = [...]time.Duration{min(max(c.roundTripOf(f), 0), maxPatience), w.roundTrips[0], w.roundTrips[1]}
}

func (w *tcpWire) resume(*conn) {}
func (w *tcpWire) trust()       { lobby.Trust(w.raw) }

func (w *tcpWire) stats() Stats {
	w.mu.Lock()
	defer w.mu.Unlock()
	return Stats{Transport: TCP, Address: w.address, RTT: slices.Min(w.roundTrips[:]), Sent: w.socket.sent.Load(), Received: w.socket.received.Load()}
}
