package test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"weir/internal/lean"
	"weir/internal/relay"
	"weir/node/api/client"
)

const catchUpEvents = 300_000

func backlogOf(events int) lean.Load {
	return lean.Load{Devices: 100, InFlight: 20, Events: events / 100}
}

// outage is what a site has buffered, and the link that it gets back. Loss is in each direction.
type outage struct {
	events     int
	rtt        time.Duration
	loss       float64
	udpBlocked bool
}

// The rate runs from when the link is up until the hub has the last event.
func BenchmarkCatchUp(b *testing.B) {
	const near, far = 100 * time.Millisecond, 600 * time.Millisecond
	for _, c := range []struct {
		name string
		outage
	}{
		{"100ms", outage{catchUpEvents, near, 0, false}}, {"100ms-tenfold", outage{10 * catchUpEvents, near, 0, false}},
		{"100ms-tcp", outage{catchUpEvents, near, 0, true}}, {"100ms-1%", outage{catchUpEvents, near, 0.01, false}},
		{"100ms-5%", outage{catchUpEvents, near, 0.05, false}}, {"600ms", outage{catchUpEvents, far, 0, false}},
		{"600ms-1%", outage{catchUpEvents, far, 0.01, false}},
	} {
		b.Run(c.name, func(b *testing.B) {
			result := catchUp(b, c.outage)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(result.rate, "events/s")
			b.ReportMetric(result.toLink.Seconds(), "s/to-link")
			b.ReportMetric(result.bytes, "link-bytes/event")
		})
	}
}

// caughtUp has events a second, and link bytes an event.
type caughtUp struct {
	rate, bytes float64
	toLink      time.Duration
}

func catchUp(b *testing.B, o outage) caughtUp {
	hub := newNode(b, "--name", "hub")
	site, link := hub.site("site", o.rtt/2, "--allow-anonymous")
	defer hub.kill()
	defer site.kill()
	site.awaitDrained()
	link.SetCut(true)
	_, err := backlogOf(o.events).Publish(site.anonymous(), nil)
	check(b, err)
	site.awaitLink("hub", down)
	hub.awaitLink("site", down)
	before, healed := link.Bytes(), time.Now()
	link.SetLoss(o.loss)
	link.SetUDPBlocked(o.udpBlocked)
	link.SetCut(false)
	site.awaitLink("hub", func(l client.Link) bool { return l.State == client.LinkUp })
	began := time.Now()
	hub.awaitEvents(uint64(o.events))
	result := caughtUp{float64(o.events) / time.Since(began).Seconds(), float64(link.Bytes()-before) / float64(o.events), began.Sub(healed)}
	equal(b, "it crossed by TCP", site.status().Links[0].Transport == "tcp", o.udpBlocked)
	return result
}

// awaitEvents waits for as long as events keep coming.
func (n *node) awaitEvents(total uint64) {
	for have := uint64(0); have < total; {
		before := have
		eventually(n.t, "more events have come", func() bool { have = n.status().Store.TotalEvents; return have > before })
		time.Sleep(10 * time.Millisecond)
	}
}

// The bridge's time runs from the first event that the hub's subscriber gets.
func catchUpOfAMosquittoBridge(b *testing.B) caughtUp {
	hub := lean.Target{Address: startMosquitto(b, tunedMosquitto(b))}
	link, err := relay.Start(hub.Address, 50*time.Millisecond)
	check(b, err)
	b.Cleanup(func() { check(b, link.Close()) })
	site := lean.Target{Address: startMosquitto(b, tunedMosquitto(b)+"connection up\naddress "+link.Address()+"\ntopic load/# out 1\nkeepalive_interval 300\n")}
	sub, err := hub.Connect("checker", true)
	check(b, err)
	check(b, sub.Subscribe("load/#"))
	_, err = lean.Load{Devices: 1, InFlight: 1, Events: 1}.Publish(site, func() error { _, err := sub.Receive(); return err })
	check(b, err)
	link.SetCut(true)
	_, err = backlogOf(catchUpEvents).Publish(site, nil)
	check(b, err)
	before := link.Bytes()
	link.SetCut(false)
	var began time.Time
	for n := range catchUpEvents {
		_, err := sub.Receive()
		if check(b, err); n == 0 {
			began = time.Now()
		}
	}
	return caughtUp{rate: catchUpEvents / time.Since(began).Seconds(), bytes: float64(link.Bytes()-before) / catchUpEvents}
}

// The bytes include both directions, the reports and the keep-alives, but not IP and UDP headers.
func BenchmarkTrickle(b *testing.B) {
	const events, interval = 200, 50 * time.Millisecond
	hub := newNode(b, "--name", "hub")
	site, link := hub.site("site", time.Millisecond, "--allow-anonymous")
	device, err := site.anonymous().Connect("device", false)
	check(b, err)
	site.awaitDrained()
	time.Sleep(5 * time.Second)
	before := link.Bytes()
	time.Sleep(events * interval)
	idle := link.Bytes() - before
	for n := range events {
		_, _, err := device.Stream(0, n, n+1, 1)
		check(b, err)
		time.Sleep(interval)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(idle)/(events*interval).Seconds(), "idle-bytes/s")
	b.ReportMetric(float64(link.Bytes()-before-2*idle)/events, "link-bytes/event")
}

// watchMemory reports the peaks of the node's process when the function that it returns is called.
func (n *node) watchMemory(b *testing.B, phase string) func() {
	stop := n.peakMemory()
	return func() {
		peak := stop()
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(peak.Anonymous, "anon-MB/"+phase)
		b.ReportMetric(peak.Resident, "rss-MB/"+phase)
	}
}

// giveWay lowers the priority of a node's threads, and so of those that they start.
func (n *node) giveWay() {
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", n.Process.Pid))
	check(n.t, err)
	for _, thread := range threads {
		id, err := strconv.Atoi(thread.Name())
		check(n.t, errors.Join(err, syscall.Setpriority(syscall.PRIO_PROCESS, id, 19)))
	}
}

// Every site is a process, so this needs some 12 GB of memory. They give way to the hub, which would not share their machine.
func BenchmarkHubOf200Sites(b *testing.B) {
	const count, backlog = 200, 20_000
	hub := newNode(b, "--name", "hub", "--allow-anonymous")
	hub.weir("stream", "add", "config", "--filter", "config/#", "--replication", "everywhere").succeeds()
	sites, report := make([]*node, count), hub.watchMemory(b, "linked")
	for i := range sites {
		sites[i] = newNode(b, "--join", hub.weir("invite", fmt.Sprint("site", i)).succeeds(), "--allow-anonymous", "--max-disk", "128MB")
		sites[i].awaitDrained()
		sites[i].giveWay()
	}
	report()
	hub.stop()
	for _, site := range sites {
		_, err := lean.Load{Devices: 10, InFlight: 200, Events: backlog / 10}.Publish(site.anonymous(), nil)
		check(b, err)
	}
	hub.serve()
	report = hub.watchMemory(b, "catch-up")
	hub.weir("pub", "config/a", "--lines").reading(strings.NewReader(lines("setting", 5000))).succeeds()
	hub.awaitEvents(count*backlog + 5000)
	for _, site := range sites {
		site.awaitEvents(backlog + 5000)
	}
	report()
}

// fillWith10GB publishes events of 1 KB of random bytes, so they are as large on disk as they were sent.
func (n *node) fillWith10GB() (total uint64) {
	const devices, events, inFlight = 20, 500_000, 50
	errs := make([]error, devices)
	var publishing sync.WaitGroup
	for i := range devices {
		c, err := n.anonymous().Connect(fmt.Sprint("device", i), false)
		check(n.t, err)
		publishing.Go(func() {
			for n, payload := 0, make([]byte, 1000); n < events+inFlight && errs[i] == nil; n++ {
				if rand.Read(payload); n < events {
					c.Publish(fmt.Sprint("load/", i), payload)
				}
				if n >= inFlight {
					errs[i] = c.AwaitAck()
				}
			}
		})
	}
	publishing.Wait()
	check(n.t, errors.Join(errs...))
	return devices * events
}

func BenchmarkSiteWith10GBOfBacklog(b *testing.B) {
	hub := newNode(b, "--name", "hub", "--max-disk", "1GB")
	site, _ := hub.site("site", 0, "--allow-anonymous", "--max-disk", "12GB")
	site.awaitDrained()
	hub.stop()
	report := site.watchMemory(b, "filling")
	total := site.fillWith10GB()
	b.ReportMetric(float64(site.status().Links[0].Outbound.Bytes)/1e9, "GB/backlog")
	report()
	site.kill()
	site.serve()
	report = site.watchMemory(b, "draining")
	hub.serve()
	hub.awaitEvents(total)
	report()
}
