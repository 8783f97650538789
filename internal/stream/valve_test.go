package stream

import (
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/wake"
)

// tap is a valve with publishers that take all they can.
type tap struct {
	valve
	lock    sync.Mutex
	perSec  atomic.Int64
	stop    chan struct{}
	running sync.WaitGroup
}

func withTap(t *testing.T, rate int64, play func(*testing.T, *tap)) {
	synctest.Test(t, func(t *testing.T) {
		p := &tap{stop: make(chan struct{})}
		p.perSec.Store(rate)
		p.valve = valve{mu: &p.lock, rate: p.perSec.Load}
		p.buyer(new(flow))(float64(rate)) // what it starts with would go to whoever ran first
		defer p.running.Wait()
		defer close(p.stop)
		play(t, p)
	})
}

// buyer returns a function that waits until it has paid a price, or the test is over.
func (p *tap) buyer(f *flow) func(price float64) bool {
	bell := wake.NewBell()
	own := &purse{flow: f, bell: bell}
	return func(price float64) bool {
		for {
			p.lock.Lock()
			paid := p.cover(own, price, time.Now())
			if paid {
				own.spend()
			}
			if p.lock.Unlock(); paid {
				return true
			}
			select {
			case <-bell:
			case <-p.stop:
				p.lock.Lock()
				defer p.lock.Unlock()
				p.leave(own)
				return false
			}
		}
	}
}

// flood returns the total that a flow's connections have been given.
func (p *tap) flood(connections int, price int64) *atomic.Int64 {
	f, total := new(flow), new(atomic.Int64)
	for range connections {
		p.running.Go(func() {
			for buy := p.buyer(f); buy(float64(price)); {
				total.Add(price)
			}
		})
	}
	return total
}

func near(t *testing.T, what string, got, want int64, fraction float64) {
	t.Helper()
	if math.Abs(float64(got-want)) > fraction*float64(want) {
		t.Errorf("%s: got %d, want %d within %.0f%%", what, got, want, 100*fraction)
	}
}

func TestFlowsShareAValveEquallyWhateverTheirConnectionsAndSizes(t *testing.T) {
	for seed := range uint64(20) {
		const rate, flows, seconds = 100_000, 5, 20
		withTap(t, rate, func(t *testing.T, p *tap) {
			random := rand.New(rand.NewPCG(seed, 0))
			var totals []*atomic.Int64
			for range flows {
				totals = append(totals, p.flood(1+random.IntN(8), 100<<random.IntN(6)))
			}
			time.Sleep(seconds * time.Second)
			var sum int64
			for _, total := range totals {
				near(t, "a flow's part", total.Load(), rate*seconds/flows, 0.03)
				sum += total.Load()
			}
			near(t, "all together", sum, rate*seconds, 0.02)
			equal(t, "the rate was kept to", sum <= rate*seconds, true)
		})
	}
}

func TestAQuietFlowPassesAFloodOfLargeEvents(t *testing.T) {
	const rate = 10_000
	withTap(t, rate, func(t *testing.T, p *tap) {
		p.flood(50, 5*rate)
		for buy, n := p.buyer(new(flow)), 0; n < 50; n++ {
			time.Sleep(137 * time.Millisecond)
			began := time.Now()
			if buy(10); time.Since(began) > instalment+valveStep {
				t.Fatalf("a small event waited for %v", time.Since(began))
			}
		}
	})
}

func TestAnIdleValveSavesUpOnlyASecond(t *testing.T) {
	withTap(t, 100, func(t *testing.T, p *tap) {
		time.Sleep(time.Hour)
		total := p.flood(3, 1)
		synctest.Wait()
		equal(t, "the burst", total.Load(), 100)
	})
}

func TestANewRateAppliesToThoseWhoWait(t *testing.T) {
	withTap(t, 1, func(t *testing.T, p *tap) {
		total := p.flood(1, 100)
		for _, rate := range []int64{10_000, 1000} {
			p.perSec.Store(rate)
			time.Sleep(2 * time.Second)
			before := total.Load()
			time.Sleep(5 * time.Second)
			near(t, "five seconds' worth", total.Load()-before, 5*rate, 0.05)
		}
	})
}

func TestWhatWaitsIsReleasedInStepsOfTenMilliseconds(t *testing.T) {
	withTap(t, 100_000, func(t *testing.T, p *tap) {
		total := p.flood(1, 1)
		for range 5 {
			before := total.Load()
			pass(10*time.Millisecond - 1)
			equal(t, "released within a step", total.Load(), before)
			pass(1)
			equal(t, "released at its end", total.Load() > before, true)
		}
	})
}

func TestAnEventOverASecondsWorthTakesAsManySecondsAsItNeeds(t *testing.T) {
	withTap(t, 1000, func(t *testing.T, p *tap) {
		total := p.flood(1, 60_000)
		pass(time.Minute - time.Millisecond)
		equal(t, "just before", total.Load(), 0)
		pass(2 * time.Millisecond)
		equal(t, "just after", total.Load(), 60_000)
	})
}
