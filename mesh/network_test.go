package mesh

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"weir/internal/wake"
	"weir/mesh/internal/carrier"
	"weir/mesh/internal/frame"
)

// fabric is a network in memory. It keeps the promises of a carrier.Conn, which
// that package tests on real sockets, and costs so little that days can pass.
type fabric struct {
	mu        sync.Mutex
	listeners map[string]*port
	cuts      map[[2]string]bool
	delay     time.Duration
	// changed is closed when a cut is made or healed, or a node crashes.
	changed chan struct{}
	workers sync.WaitGroup
	// tap, if set, is shown each write to a control channel.
	tap atomic.Pointer[func(from, to *port, data []byte)]
}

func newFabric() *fabric {
	return &fabric{listeners: map[string]*port{}, cuts: map[[2]string]bool{}, delay: 10 * time.Millisecond, changed: make(chan struct{})}
}

func (f *fabric) change(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
	close(f.changed)
	f.changed = make(chan struct{})
}

// setCut swallows everything between two addresses, or lets it through again. Neither end is told.
func (f *fabric) setCut(a, b string, cut bool) {
	f.change(func() { f.cuts[[2]string{a, b}], f.cuts[[2]string{b, a}] = cut, cut })
}

func (f *fabric) passes(a, b *port) (bool, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !a.dead && !b.dead && !f.cuts[[2]string{a.address, b.address}], f.changed
}

// overhear lets some time pass, and calls hear for each small frame of a kind that one address says to another meanwhile.
func (f *fabric) overhear(d time.Duration, from, to string, kind frame.Kind, hear func(body []byte)) {
	tap := func(sender, receiver *port, data []byte) {
		if sender.address == from && receiver.address == to {
			if body, err := frame.NewReader(bytes.NewReader(data)).Expect(kind, len(data)); err == nil {
				hear(body)
			}
		}
	}
	synctest.Wait() // what is said at this very moment is left out
	f.tap.Store(&tap)
	pass(d)
	f.tap.Store(nil)
}

// pauses returns the times between some moments.
func pauses(moments []time.Time) (between []time.Duration) {
	for i := 1; i < len(moments); i++ {
		between = append(between, moments[i].Sub(moments[i-1]))
	}
	return between
}

// port is one run of one node on the fabric.
type port struct {
	*fabric
	address  string
	key      ed25519.PublicKey
	incoming chan carrier.Conn
	dead     bool
	ends     []*end
}

func (f *fabric) open(address string, key ed25519.PublicKey) *port {
	p := &port{fabric: f, address: address, key: key, incoming: make(chan carrier.Conn, 64)}
	f.change(func() { f.listeners[address] = p })
	return p
}

// crash silences the node, so that nobody hears it stop.
func (p *port) crash() { p.change(func() { p.dead = true }) }

func (p *port) Close() error {
	p.crash()
	p.mu.Lock()
	ends := p.ends
	p.mu.Unlock()
	for _, e := range ends {
		e.Close(errStopping)
	}
	return nil
}

func (p *port) Accept(ctx context.Context) (carrier.Conn, error) {
	select {
	case conn := <-p.incoming:
		return conn, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p *port) Upgrade(ctx context.Context, _ ed25519.PublicKey, _ []string) (carrier.Conn, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func (p *port) Dial(ctx context.Context, key ed25519.PublicKey, addresses []string, failed func(error)) (carrier.Conn, error) {
	for {
		p.mu.Lock()
		to := p.listeners[addresses[0]]
		p.mu.Unlock()
		if to == nil {
			failed(carrier.ErrSilent)
		} else if ok, _ := p.passes(p, to); !ok {
			failed(carrier.ErrSilent)
		} else if !to.key.Equal(key) {
			failed(carrier.ErrWrongKey)
		} else {
			return p.connect(to), nil
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (p *port) connect(to *port) carrier.Conn {
	near, far := newEnd(p), newEnd(to)
	near.other, far.other = far, near
	p.mu.Lock()
	for _, e := range []*end{near, far} {
		e.port.ends = append(slices.DeleteFunc(slices.Clone(e.port.ends), func(old *end) bool { return old.ctx.Err() != nil }), e)
	}
	p.mu.Unlock()
	p.workers.Go(near.watch)
	p.workers.Go(far.watch)
	to.incoming <- far
	return near
}

// end is one end of a connection.
type end struct {
	port     *port
	other    *end
	ctx      context.Context
	cancel   context.CancelCauseFunc
	channels [carrier.Channels]*pipe
	limit    atomic.Int64
	sent     atomic.Uint64
}

// pipe is what an end reads of one channel, and its way to the other end's.
type pipe struct {
	*end
	number   int
	arriving chan chunk
	current  chunk
}

type chunk struct {
	data []byte
	due  time.Time
}

func newEnd(p *port) *end {
	e := &end{port: p}
	e.ctx, e.cancel = context.WithCancelCause(context.Background())
	for n := range e.channels {
		e.channels[n] = &pipe{end: e, number: n, arriving: make(chan chunk, 32)}
	}
	return e
}

// watch ends a connection that the other end has closed, or that has been silent for too long.
func (e *end) watch() {
	var silence <-chan time.Time
	for {
		passes, changed := e.port.passes(e.port, e.other.port)
		closed := e.other.ctx.Done()
		if passes {
			silence = nil
		} else if closed = nil; silence == nil {
			silence = time.After(carrier.IdleTimeout)
		}
		select {
		case <-changed:
		case <-closed:
			if cause := context.Cause(e.other.ctx); isRefusal(cause) {
				e.cancel(cause)
			} else {
				e.cancel(errors.New("the other node closed the link: " + cause.Error()))
			}
		case <-silence:
			e.cancel(carrier.ErrSilent)
		case <-e.ctx.Done():
			return
		}
	}
}

func (e *end) Channel(n int) io.ReadWriter { return e.channels[n] }
func (e *end) Peer() ed25519.PublicKey     { return e.other.port.key }
func (e *end) Trust()                      {}
func (e *end) Limit(bytesPerSecond int64)  { e.limit.Store(bytesPerSecond) }
func (e *end) Context() context.Context    { return e.ctx }
func (e *end) Close(reason error)          { e.cancel(reason) }

func (e *end) Stats() carrier.Stats {
	return carrier.Stats{Transport: carrier.QUIC, Address: e.other.port.address, RTT: 2 * e.port.delay, Sent: e.sent.Load(), Received: e.other.sent.Load()}
}

func (p *pipe) Write(data []byte) (int, error) {
	if tap := p.port.tap.Load(); tap != nil && p.number == 0 {
		(*tap)(p.port, p.other.port, data)
	}
	if limit := p.limit.Load(); limit > 0 && p.number > 0 {
		if err := wake.After(p.ctx, time.Duration(len(data))*time.Second/time.Duration(limit)); err != nil {
			return 0, err
		}
	}
	select {
	case p.other.channels[p.number].arriving <- chunk{slices.Clone(data), time.Now().Add(p.port.delay)}:
		p.sent.Add(uint64(len(data)))
		return len(data), context.Cause(p.ctx)
	case <-p.ctx.Done():
		return 0, context.Cause(p.ctx)
	}
}

func (p *pipe) Read(into []byte) (int, error) {
	for len(p.current.data) == 0 {
		select {
		case p.current = <-p.arriving:
		case <-p.ctx.Done():
			return 0, context.Cause(p.ctx)
		}
		if err := wake.After(p.ctx, time.Until(p.current.due)); err != nil {
			return 0, err
		}
	}
	for passes, changed := p.port.passes(p.port, p.other.port); !passes; passes, changed = p.port.passes(p.port, p.other.port) {
		select {
		case <-changed:
		case <-p.ctx.Done():
			return 0, context.Cause(p.ctx)
		}
	}
	n := copy(into, p.current.data)
	p.current.data = p.current.data[n:]
	return n, context.Cause(p.ctx)
}
