package bridge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"weir/internal/auth"
	"weir/internal/wake"
	"weir/store"
)

const (
	minPause    = 100 * time.Millisecond
	maxPause    = 15 * time.Second
	dialTimeout = 20 * time.Second
	// steadyAfter is how long a connection must last for the pauses to start small again. No failed attempt takes as long.
	steadyAfter = dialTimeout + 10*time.Second
	// stopGrace is how long a bridge that is stopped may wait for acknowledgements, which spares the other side repeats.
	stopGrace = 2 * time.Second
)

// The reasons for which a bridge is stopped.
var (
	errStopping = errors.New("the bridge is stopping")
	// errLeaving means that it will not be back for its session.
	errLeaving = errors.New("the bridge is leaving")
)

// bridge runs one definition. A change makes a new one.
type bridge struct {
	plan
	opts *Options
	log  *slog.Logger
	who  *auth.Identity
	echoGuard

	backlog *backlog
	lapsed  lapsed
	// export is set for a bridge that goes out to JetStream.
	export *export
	// suspect outlives the connections of which it keeps count. It is the sender's.
	suspect suspect
	// progressed means that the other side has accepted an event on the present connection.
	progressed atomic.Bool

	cancel  context.CancelCauseFunc
	running sync.WaitGroup
	// ready is the service's. hangUp ends a connection that outlasts the goroutines, and release the claim on the backlog.
	ready           <-chan struct{}
	hangUp, release func()

	// recording orders the writes of inbound, each of which is the whole of it, so that none undoes another. It is taken before mu.
	recording sync.Mutex

	mu      sync.Mutex
	inbound inRecord
	// waiting is how many messages a JetStream stream last had left.
	waiting  uint64
	state    state
	since    time.Time
	problems [troubles]string
	// unconfirmed says, for each direction, that the broker allows only QoS 0.
	unconfirmed struct{ out, in bool }
}

// start puts a bridge in the place of any other of its name.
func (s *Service) start(p plan, out outRecord, in inRecord) *bridge {
	b := &bridge{
		plan: p, opts: &s.opts, log: s.opts.Log.With("bridge", p.Name), who: s.opts.Directory.Operator(p.Tenant, false),
		lapsed: out.Lapsed, inbound: in, state: stateConnecting, since: time.Now(), ready: s.ready, hangUp: func() {}, release: func() {},
	}
	b.echoGuard, b.backlog = newEchoGuard(&s.opts, &p), newBacklog(out, s.opts.Store.Head())
	var ctx context.Context
	if ctx, b.cancel = context.WithCancelCause(context.Background()); p.protocol == overMQTT {
		b.startMQTT(ctx)
	} else if err := b.startJetStream(ctx); err != nil {
		// The bridge is stored, so it is owed its events although it cannot say which.
		b.release = s.opts.Store.Pin(b.holder(), out.Cursor).Release
		b.setState(stateDown, fmt.Errorf("it could not start: %w\nany `weir bridge set` tries again", err))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bridges[p.Name] = b
	return b
}

func (b *bridge) startMQTT(ctx context.Context) {
	if len(b.Out) > 0 {
		b.release = b.opts.Store.Keep(b.keep)
		b.running.Go(func() { b.scan(ctx) })
	}
	b.onceReady(ctx, func() { b.stayConnected(ctx) })
}

func (b *bridge) onceReady(ctx context.Context, work func()) {
	b.running.Go(func() {
		select {
		case <-b.ready:
			work()
		case <-ctx.Done():
		}
	})
}

func (b *bridge) stop(reason error) {
	b.cancel(reason)
	b.running.Wait()
	b.hangUp()
}

// forgetExport comes before the record that ends an export. After a crash between
// the two, the old one goes on from its checkpoints in JetStream.
func (b *bridge) forgetExport() error {
	if b.export == nil {
		return nil
	}
	return b.export.Remove()
}

func (b *bridge) records() records {
	out := b.backlog.snapshot()
	b.mu.Lock()
	defer b.mu.Unlock()
	return records{b.Definition, out, b.inbound}
}

// saveAll is for a bridge that has stopped.
func (b *bridge) saveAll() error {
	r := b.records()
	if err := b.opts.Store.Apply(store.Change{Table: outTable, Key: b.Name, Value: encode(r.out)}, store.Change{Table: inTable, Key: b.Name, Value: encode(r.in)}); err != nil {
		return fmt.Errorf("saving bridge %q: %w", b.Name, err)
	}
	return nil
}

func (b *bridge) stayConnected(ctx context.Context) {
	for pause := new(backoff); ; {
		began := time.Now()
		err := b.checkTenant()
		if err == nil {
			err = b.runMQTT(ctx)
		}
		if ctx.Err() != nil {
			return
		} else if b.progressed.Swap(false) || time.Since(began) > steadyAfter {
			pause.reset()
		}
		if b.setState(stateDown, err); !pause.wait(ctx) {
			return
		}
	}
}

func (b *bridge) checkTenant() error {
	if _, ok := b.opts.Registry.Topology().Tenant(b.Tenant); !ok {
		return fmt.Errorf("its tenant %q has been removed\nadd the tenant again, or remove the bridge", b.Tenant)
	}
	return nil
}

// backoff doubles from minPause to maxPause. Its jitter keeps a fleet from coming back all at once.
type backoff struct{ last time.Duration }

func (p *backoff) reset() { p.last = 0 }

func (p *backoff) next() time.Duration {
	p.last = min(max(2*p.last, minPause), maxPause)
	return max(p.last/2+rand.N(p.last/2), minPause)
}

// wait reports whether the context is still live.
func (p *backoff) wait(ctx context.Context) bool { return wake.After(ctx, p.next()) == nil }
