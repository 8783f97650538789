package test

import (
	"flag"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

var soakTime = flag.Duration("soak", 2*time.Minute, "how long BenchmarkSoak churns")

// footprint is what a node holds.
type footprint struct{ goroutines, descriptors, heapMB, anonymousMB float64 }

func (f footprint) with(other footprint, pick func(a, b float64) float64) footprint {
	return footprint{pick(f.goroutines, other.goroutines), pick(f.descriptors, other.descriptors), pick(f.heapMB, other.heapMB), pick(f.anonymousMB, other.anonymousMB)}
}

func (c caller) footprint() footprint {
	metrics := c.send("GET /metrics", "").succeeded(c.t)
	gauge := func(name string) float64 {
		_, rest, _ := strings.Cut(metrics, "\n"+name+" ")
		line, _, _ := strings.Cut(rest, "\n")
		value, err := strconv.ParseFloat(line, 64)
		check(c.t, err)
		return value
	}
	return footprint{gauge("go_goroutines"), float64(c.descriptors()), gauge("go_memstats_heap_alloc_bytes") / 1e6, c.memory().Anonymous}
}

// atRest returns the least of each figure over a time that includes a collection of garbage, which the scrapes bring about,
// and the closing of the generations that readers have left.
func (c caller) atRest() footprint {
	least, collected := c.footprint(), 0
	for previous, began := least, time.Now(); collected < 2 || time.Since(began) < 8*time.Second; {
		now := c.footprint()
		if now.heapMB < previous.heapMB {
			collected++
		}
		least, previous = least.with(now, math.Min), now
	}
	return least
}

// BenchmarkSoak churns in phases, and measures a hub and a site at rest after each. It fails
// if the last two phases both end well above the two that followed the first, in which caches fill.
func BenchmarkSoak(b *testing.B) {
	needsLinux(b)
	const phases = 6
	for b.Loop() {
		s := newSoak(b)
		history := map[string][]footprint{}
		for phase := 1; phase <= phases && !b.Failed(); phase++ {
			s.churn(*soakTime / phases)
			for name, watcher := range s.watchers {
				now := watcher.atRest()
				history[name] = append(history[name], now)
				// A benchmark's log is cut after ten lines.
				fmt.Printf("phase %d, %-5s %4.0f goroutines, %3.0f descriptors, %5.1f MB of heap, %5.1f MB in all\n", phase, name+":", now.goroutines, now.descriptors, now.heapMB, now.anonymousMB)
			}
		}
		if fmt.Println("rounds:", s.rounds); b.Failed() {
			return
		}
		for name, h := range history {
			early, late := h[1].with(h[2], math.Max), h[phases-2].with(h[phases-1], math.Min)
			grown := late.with(early, func(a, b float64) float64 { return a - b })
			if b.ReportMetric(grown.heapMB, name+"-MB-grown"); grown.goroutines > 10 || grown.descriptors > 10 || grown.heapMB > 8 || grown.anonymousMB > 48 {
				b.Errorf("the %s has grown from %+v to %+v", name, early, late)
			}
		}
	}
}

// churn repeats every activity side by side for a time, and lets each finish its round.
func (s *soak) churn(length time.Duration) {
	var running sync.WaitGroup
	var mu sync.Mutex
	end := time.Now().Add(length)
	for name, a := range s.activities() {
		running.Go(func() {
			for tick := time.Tick(a.interval); time.Now().Before(end) && !s.t.Failed(); <-tick {
				mu.Lock()
				s.rounds[name]++
				round := s.rounds[name]
				mu.Unlock()
				if err := a.round(round); err != nil {
					s.t.Errorf("%s, round %d: %v", name, round, err)
				}
			}
		})
	}
	running.Wait()
}
