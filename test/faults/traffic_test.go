//go:build linux

package faults

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"weir/internal/wake"
	"weir/test/faults/internal/check"
)

const (
	// attemptTimeout is short, so that clients give up on requests that a frozen node still carries out later.
	attemptTimeout = 2 * time.Second
	retryPause     = 50 * time.Millisecond
	maxBatch       = 6
	maxPause       = 400 * time.Millisecond
)

// sender publishes over one protocol.
type sender interface {
	// send sets the outcome of each message. It may try until the context ends.
	send(context.Context, []*message)
	close()
}

// traffic is every client of a round.
type traffic struct {
	*mesh
	// finishing has each publisher end after its next acknowledged batch, which shows that its node serves again.
	finishing  atomic.Bool
	mu         sync.Mutex
	publishing []string
}

func (m *mesh) startTraffic(seed uint64) *traffic {
	tr := &traffic{mesh: m}
	var clients sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	m.t.Cleanup(func() {
		cancel()
		clients.Wait()
	})
	seeds := rand.New(rand.NewPCG(seed, 0))
	for _, n := range m.nodes {
		for _, p := range protocols {
			name, random := n.Name+"."+p.name, rand.New(rand.NewPCG(seeds.Uint64(), 0))
			s := p.open(n, name)
			tr.mu.Lock()
			tr.publishing = append(tr.publishing, name)
			tr.mu.Unlock()
			clients.Go(func() { tr.publish(ctx, n, name, s, random) })
		}
		clients.Go(func() { tr.consume(ctx, n) })
		clients.Go(func() { tr.churn(ctx, n) })
	}
	return tr
}

var protocols = []struct {
	name string
	open func(n *node, publisher string) sender
}{
	{"qos1", func(n *node, name string) sender { return newMQTTSender(n, name, 1) }},
	{"qos2", func(n *node, name string) sender { return newMQTTSender(n, name, 2) }},
	{"https", func(n *node, _ string) sender { return httpSender{n.api} }},
	{"kafka", newKafkaSender},
}

func (tr *traffic) publish(ctx context.Context, n *node, name string, s sender, random *rand.Rand) {
	defer s.close()
	for number := 0; ctx.Err() == nil; {
		last, sent, batch := tr.finishing.Load(), tr.record.now(), make([]*message, 1+random.IntN(maxBatch))
		for i := range batch {
			batch[i] = newMessage(check.Key{Publisher: name, Number: number}, n.Name, streams[random.IntN(len(streams))], random)
			number++
		}
		s.send(ctx, batch)
		answered := tr.record.now()
		tr.record.write(func(h *check.History) {
			for _, m := range batch {
				m.Sent, m.Answered = sent, answered
				h.Publishes[m.Key] = m.Publish
			}
		})
		if batch[len(batch)-1].Outcome != check.Acknowledged {
			pause(ctx, retryPause)
		} else if last {
			tr.mu.Lock()
			defer tr.mu.Unlock()
			tr.publishing = slices.DeleteFunc(tr.publishing, func(other string) bool { return other == name })
			return
		}
		for until := time.Now().Add(time.Duration(random.Int64N(int64(maxPause)))); time.Now().Before(until) && !n.rushed.Load(); {
			time.Sleep(rushTime / 2)
		}
	}
}

// finish waits for the publishers. The groups are read until the round ends.
func (tr *traffic) finish() {
	tr.finishing.Store(true)
	for deadline := time.Now().Add(patience); ; time.Sleep(retryPause) {
		tr.requireRunning()
		tr.mu.Lock()
		waiting := slices.Clone(tr.publishing)
		if tr.mu.Unlock(); len(waiting) == 0 {
			return
		} else if time.Now().After(deadline) {
			tr.t.Fatalf("all faults are healed, and these publishers are not served: %q\n%s", waiting, tr.describe())
		}
	}
}

// pause ends early with ctx, which its callers look at themselves.
func pause(ctx context.Context, d time.Duration) { _ = wake.After(ctx, d) }
