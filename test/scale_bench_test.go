package test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"weir/internal/lean"
	"weir/node/api/client"
)

// dimensions has ways to make a node larger. Each returns it running, with anonymous clients allowed.
var dimensions = []struct {
	name  string
	small int
	grow  func(b *testing.B, size int) *node
}{
	{"devices", 10_000, func(b *testing.B, size int) *node {
		c := newCrowd(b, size, 0)
		c.flags = append(c.flags, "--allow-anonymous")
		return c.restarted()
	}},
	{"connections", 1500, func(b *testing.B, size int) *node {
		n := newNode(b, "--allow-anonymous")
		b.Cleanup(broker{process: n.process, address: n.MQTT}.crowd(size, false, func(i int, c *lean.Conn) error { return c.Subscribe(fmt.Sprint("commands/", i)) }))
		return n
	}},
	{"sessions", 10_000, func(b *testing.B, size int) *node {
		n := newNode(b, "--allow-anonymous")
		const atOnce = 50 // so that they share their syncs
		var joining sync.WaitGroup
		errs := make([]error, atOnce)
		for first := range atOnce {
			joining.Go(func() {
				for i := first; i < size && errs[first] == nil; i += atOnce {
					errs[first] = n.leaveSession(i)
				}
			})
		}
		joining.Wait()
		check(b, errors.Join(errs...))
		return n.restarted()
	}},
	{"retained", 50_000, func(b *testing.B, size int) *node {
		n := newNode(b, "--allow-anonymous")
		c, err := n.anonymous().Connect("retainer", false)
		check(b, err)
		for i := range size + 100 {
			if i < size {
				c.Retain(fmt.Sprint("state/", i), lean.Sample(nil, i, 0))
			}
			if i >= 100 {
				check(b, c.AwaitAck())
			}
		}
		return n.restarted()
	}},
	{"sites", 10, func(b *testing.B, size int) *node {
		hub := newNode(b, "--allow-anonymous", "--name", "hub")
		for i := range size {
			site := newNode(b, "--join", hub.weir("invite", fmt.Sprint("site", i)).succeeds(), "--max-disk", "128MB")
			site.weir("pub", "a", "b").succeeds()
			site.awaitDrained()
		}
		return hub
	}},
	{"stored-events", 3_000_000, func(b *testing.B, size int) *node {
		n := newNode(b, "--allow-anonymous")
		_, err := lean.Load{Devices: 10, InFlight: 500, Events: size / 10}.Publish(n.anonymous(), nil)
		check(b, err)
		return n.restarted()
	}},
}

func (n *node) leaveSession(i int) error {
	c, err := n.anonymous().Connect(fmt.Sprint("absent-", i), true)
	if err != nil {
		return err
	}
	return errors.Join(c.Subscribe(fmt.Sprint("commands/", i)), c.Disconnect())
}

func (n *node) restarted() *node {
	n.stop()
	n.serve()
	return n
}

// The memory is at rest, and the time is the node's own for an event of the rate workload.
// The two nodes take turns at that, so that a machine's drift is shared.
func BenchmarkScale(b *testing.B) {
	const events = 1_000_000
	for _, d := range dimensions {
		b.Run(fmt.Sprint(d.name, "=", d.small), func(b *testing.B) {
			nodes := []*node{d.grow(b, d.small), d.grow(b, 10*d.small)}
			time.Sleep(2 * time.Second)
			b.ReportMetric(nodes[0].memory().Anonymous, "anon-MB")
			b.ReportMetric(nodes[1].memory().Anonymous, "anon-MB-tenfold")
			runs := make([][]float64, *rounds)
			for round := range runs {
				for _, n := range nodes {
					before := processorTime(b, n.Process.Pid)
					broker{process: n.process, args: []string{n.MQTT}}.bench("--events", fmt.Sprint(events))
					runs[round] = append(runs[round], float64((processorTime(b, n.Process.Pid)-before).Microseconds())/events)
				}
			}
			micros := mediansOf(runs)
			b.ReportMetric(micros[0], "µs/event")
			b.ReportMetric(micros[1], "µs/event-tenfold")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// A tenth of a day's 500 million metrics passes from devices through a site to its hub. Neither has room for all, so retention runs at both.
// A stall is a time in which the hub stores nothing.
func BenchmarkDay(b *testing.B) {
	const events, limit = 50_000_000, "256MB"
	hub := newNode(b, "--name", "hub", "--max-disk", limit)
	site := newNode(b, "--join", hub.weir("invite", "site").succeeds(), "--allow-anonymous", "--max-disk", limit)
	site.awaitDrained()
	load := command(b, binary, "bench", site.MQTT, "--events", fmt.Sprint(events), "--subscribers", "0", "--quiet").start()
	var (
		began, moved = time.Now(), time.Now()
		steadyFrom   time.Time
		steady, now  client.StoreStatus
		stall        time.Duration
		mostDisk     int64
	)
	for ; now.TotalEvents < events; time.Sleep(20 * time.Millisecond) {
		before := now.TotalEvents
		now = hub.status().Store
		if stall = max(stall, time.Since(moved)); now.TotalEvents > before {
			moved = time.Now()
		}
		if mostDisk = max(mostDisk, now.DiskUsedBytes); steadyFrom.IsZero() && now.Events < now.TotalEvents {
			steadyFrom, steady = time.Now(), now
		}
		equal(b, "events keep coming", stall < patience, true)
	}
	b.ReportMetric(events/time.Since(began).Seconds(), "events/s")
	b.ReportMetric(float64(now.TotalEvents-steady.TotalEvents)/time.Since(steadyFrom).Seconds(), "steady-events/s")
	b.ReportMetric(stall.Seconds(), "s/worst-stall")
	b.ReportMetric(float64(mostDisk)/1e6, "MB/most-disk")
	b.ReportMetric(0, "ns/op")
	load.succeeded()
	site.awaitDrained()
	equal(b, "retention has run", steadyFrom.IsZero(), false)
	equal(b, "events missing at the hub", hub.status().Store.MissingEvents, 0)
	hub.weir("audit").succeeds()
}
