// Package relay is a bad link on loopback: it passes UDP and TCP on late, or not at all.
package relay

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"weir/internal/wake"
)

// portTries is how many free TCP ports are tried for one whose UDP twin is free too.
const portTries = 20

var loopback = net.IPv4(127, 0, 0, 1)

// Relay forwards between whoever writes to its address and one target.
type Relay struct {
	udp    *net.UDPConn
	tcp    *net.TCPListener
	target netip.AddrPort
	delay  time.Duration

	bytes   atomic.Uint64
	queue   chan packet
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu sync.Mutex
	// restored is nil unless the link is cut, and is closed when the cut ends.
	restored   chan struct{}
	udpBlocked bool
	loss       float64
	dice       [2]*rand.Rand
	err        error
}

// Start returns a relay to an IP address and port, which delays everything in each direction.
func Start(target string, delay time.Duration) (*Relay, error) {
	to, err := netip.ParseAddrPort(target)
	if err != nil {
		return nil, err
	}
	r := &Relay{target: to, delay: delay, queue: make(chan packet, 2*queuePackets)}
	r.dice = [...]*rand.Rand{outward: rand.New(rand.NewPCG(1, 2)), inward: rand.New(rand.NewPCG(3, 4))}
	if r.udp, r.tcp, err = Listen(); err != nil {
		return nil, err
	}
	r.ctx, r.stop = context.WithCancel(context.Background())
	r.workers.Go(r.acceptUDP)
	r.workers.Go(r.deliver)
	r.workers.Go(r.acceptTCP)
	return r, nil
}

// Listen opens a free port on loopback for both UDP and TCP.
func Listen() (udp *net.UDPConn, tcp *net.TCPListener, err error) {
	for range portTries {
		if tcp, err = net.ListenTCP("tcp4", &net.TCPAddr{IP: loopback}); err != nil {
			break
		}
		if udp, err = listenUDP(tcp.Addr().(*net.TCPAddr).Port); err == nil {
			return udp, tcp, nil
		}
		err = errors.Join(err, tcp.Close())
	}
	return nil, nil, err
}

// Address returns where to send in place of the target.
func (r *Relay) Address() string { return r.udp.LocalAddr().String() }

// SetCut has everything swallowed, or let through again. Neither end is told.
// A TCP connection that outlasts the cut carries on, as it would by retransmission.
func (r *Relay) SetCut(cut bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if cut && r.restored == nil {
		r.restored = make(chan struct{})
	} else if !cut && r.restored != nil {
		close(r.restored)
		r.restored = nil
	}
}

// IsCut reports whether everything is being swallowed.
func (r *Relay) IsCut() bool { return r.cutUntil() != nil }

func (r *Relay) cutUntil() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.restored
}

// SetUDPBlocked has UDP swallowed while TCP still passes, as behind many firewalls.
func (r *Relay) SetUDPBlocked(blocked bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.udpBlocked = blocked
}

// SetLoss has that fraction of UDP packets lost in each direction. The choice is seeded, and the same in every run.
func (r *Relay) SetLoss(fraction float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.loss = fraction
}

// Bytes returns how many have been passed on, in both directions.
func (r *Relay) Bytes() uint64 { return r.bytes.Load() }

// Close stops the relay.
func (r *Relay) Close() error {
	r.stop()
	err := errors.Join(r.udp.Close(), r.tcp.Close())
	r.workers.Wait()
	return errors.Join(err, r.err)
}

// fail keeps the first error for Close. It takes nil too.
func (r *Relay) fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err == nil {
		r.err = err
	}
}

// sleepUntil reports false if ctx ends first.
func sleepUntil(ctx context.Context, due time.Time) bool {
	return wake.After(ctx, time.Until(due)) == nil
}
