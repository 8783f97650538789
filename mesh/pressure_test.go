package mesh

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/internal/registry"
	"weir/store"
)

func TestSiteFillsUpRatherThanFreeWhatTheHubIsOwed(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		hub.define(registry.Stream{Name: "private", Replication: registry.ReplicateLocal})
		site := hub.site("site")
		w.settle()
		delivered := site.pour("a", "delivered", 60)
		w.settle()
		w.cut(site, hub)
		site.pour("private/a", "private", 60)
		owed := site.fill("owed")
		site.restart()
		if st := site.store.Stats(); len(site.pour("a", "more", 1)) > 0 || site.store.Stats().HeldBy != "the link to hub" || st.Events > uint64(len(owed))+20 {
			w.Fatalf("with %d events owed the site has %+v", len(owed), st)
		}
		w.heal(site, hub)
		hub.holds(delivered, owed)
		equal(w.T, "events taken afterwards", len(site.pour("a", "more", 10)), 10)
	})
}

func TestSiteForecastsWhenItWillBeFull(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		site := hub.site("site")
		w.settle()
		w.cut(site, hub)
		var forecast time.Time
		for n := 0; site.try(bulky("a", "", bulkBytes)) == nil; n++ {
			if time.Sleep(time.Second); n == 30 {
				forecast = time.Now().Add(site.status().Self.UntilFull)
			}
		}
		if miss := time.Since(forecast).Abs(); miss > 20*time.Second {
			w.Fatalf("the forecast was out by %v", miss)
		}
	})
}

func TestBackpressureRunsFromTheCloudToThePublisher(t *testing.T) {
	simulate(t, func(w *world) {
		cloud := w.box("cloud")
		region := cloud.site("region")
		site := region.site("site")
		w.settle()
		w.cut(region, cloud)
		events := site.fill("")
		if l := site.link("region"); !l.NoRoom || l.State != Up || len(region.sightings()) < 50 {
			w.Fatalf("the region has %d events, and the site shows %+v", len(region.sightings()), l)
		}
		equal(w.T, "the site reports that it is full", region.link("site").Report.Full, true)
		command := region.publish("$site/site/do", "it")
		w.eventually("a command gets through", func() bool { return slices.Contains(site.labels(), command[0]) })
		w.heal(region, cloud)
		cloud.holds(events)
	})
}

func TestNoisySiteLeavesRoomAtTheHubForOthersAndForItsOwnAlarms(t *testing.T) {
	simulate(t, func(w *world) {
		cloud := w.box("cloud")
		cloud.define(registry.Stream{Name: "alarms", Priority: registry.PriorityHigh})
		region := cloud.site("region")
		noisy, quiet := region.site("noisy", roomy), region.site("quiet")
		w.settle()
		w.cut(region, cloud)
		noise := noisy.pour("a", "noise", 300)
		noisy.await("region", "has no room", func(l Link) bool { return l.NoRoom })
		time.Sleep(time.Minute)
		equal(w.T, "the time until the region is full", region.status().Self.UntilFull, 0)
		others := slices.Concat(quiet.pour("a", "quiet", 5), noisy.publish("alarms/fire", "alarm"))
		time.Sleep(3 * time.Second)
		equal(w.T, "what else the region took", len(slices.DeleteFunc(region.labels(), func(l string) bool { return strings.HasPrefix(l, "noise") })), len(others))
		w.heal(region, cloud)
		w.settle()
		equal(w.T, "events in the cloud", len(cloud.sightings()), len(noise)+len(others))
	})
}

func TestDropOldestStreamGainsItsSitesOtherStreamsNoRoomAtTheHub(t *testing.T) {
	simulate(t, func(w *world) {
		cloud := w.box("cloud")
		cloud.define(registry.Stream{Name: "metrics", WhenFull: registry.DropOldest})
		region := cloud.site("region")
		noisy := region.site("noisy", roomy)
		w.settle()
		w.cut(region, cloud)
		for _, round := range numbered("r", 60) {
			noisy.pour("a", round+"-", 5)
			noisy.publish("metrics/a", round)
			time.Sleep(time.Second)
		}
		equal(w.T, "events that the hub takes from its own devices", len(region.pour("a", "own", 5)), 5)
	})
}

func TestFullNodesThatOweEachOtherDrain(t *testing.T) {
	for name, shape := range map[string]struct {
		size int
		as   registry.Relation
	}{"two peers": {2, registry.Peer}, "ring of peers": {3, registry.Peer}, "ring of sites": {3, registry.Site}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				var ring []*box
				for _, name := range numbered("n", shape.size) {
					ring = append(ring, w.box(name))
				}
				pairs := func(do func(a, b *box)) {
					for i, b := range ring[:max(len(ring)*(len(ring)-1)/2, 1)] {
						do(b, ring[(i+1)%len(ring)])
					}
				}
				pairs(func(a, b *box) { a.join(b, shape.as) })
				w.settle()
				pairs(w.cut)
				total := 0
				for _, b := range ring {
					total += len(b.fill(b.name + "-"))
				}
				pairs(w.heal)
				w.settle()
				for _, b := range ring {
					equal(w.T, "events at "+b.name, len(b.sightings()), total)
				}
			})
		})
	}
}

func TestDropOldestCountsItsLossesAtBothEndsAndSparesOtherStreams(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		hub.define(registry.Stream{Name: "metrics", WhenFull: registry.DropOldest})
		site := hub.site("site")
		w.settle()
		w.cut(site, hub)
		var kept []string
		for _, round := range numbered("r", 8) {
			kept = append(kept, site.publish("a", "kept-"+round)...)
			equal(w.T, "metrics taken", len(site.pour("metrics/a", round+"-", 50)), 50)
		}
		site.restart()
		lost := int(site.link("hub").Lost)
		site.audit()
		w.heal(site, hub)
		w.settle()
		arrived := slices.DeleteFunc(hub.labels(), func(l string) bool { return !strings.HasPrefix(l, "kept") })
		if dropped := hub.missing(store.GapDropped); lost == 0 || dropped != lost || len(hub.labels())+dropped != 408 || !slices.Equal(arrived, kept) {
			w.Fatalf("the site counted %d lost; the hub has %d events and the gaps %+v", lost, len(hub.labels()), hub.store.Gaps())
		}
		equal(w.T, "the newest event", hub.labels()[len(hub.labels())-1], "r7-49")
		site.restart()
		equal(w.T, "losses shown at the hub and the site", [2]uint64{hub.link("site").Missing, site.link("hub").Lost}, [2]uint64{uint64(lost), uint64(lost)})
	})
}

func TestCommandForADeadSiteDoesNotHoldTheHubsDisk(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		dead, busy := hub.site("dead"), hub.site("busy")
		dead.stop()
		command := hub.publish("$site/dead/wake", "up")
		equal(w.T, "events taken", len(busy.pour("a", "", 600)), 600)
		busy.await("hub", "has drained", func(l Link) bool { return l.Events == 0 })
		dead.start()
		dead.holds(command)
	})
}

func TestRemovingANodeFreesWhatItWasOwed(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		site := hub.site("site")
		hub.stop()
		site.fill("")
		check(w.T, site.Remove("hub"))
		equal(w.T, "events taken afterwards", len(site.pour("a", "more", 50)), 50)
		equal(w.T, "links", len(site.status().Links), 0)
	})
}

func TestAlarmPassesABacklogOnAThinLink(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		hub.define(registry.Stream{Name: "alarms", Priority: registry.PriorityHigh})
		site := hub.site("site")
		check(w.T, hub.SetMaxRate("site", 50_000))
		w.settle()
		hub.restart()
		equal(w.T, "the cap at the site", site.await("hub", "is capped again", func(l Link) bool { return l.For < time.Second && l.MaxRate > 0 }).MaxRate, 50_000)
		metrics := site.pour("a", "", 50)
		time.Sleep(10 * time.Second)
		site.publish("alarms/fire", "alarm")
		time.Sleep(time.Second)
		if got := hub.labels(); !slices.Contains(got, "alarm") || len(got) > 4 {
			w.Fatalf("the hub has %q", got)
		}
		// A stream that changes its priority under way loses nothing, and keeps its order.
		_, err := hub.registry.SetStream(registry.DefaultTenant, registry.EventsName, func(s *registry.Stream) { s.Priority = registry.PriorityLow })
		check(w.T, err)
		time.Sleep(10 * time.Second)
		check(w.T, hub.SetMaxRate("site", 0))
		w.settle()
		equal(w.T, "the metrics", slices.Equal(slices.DeleteFunc(hub.labels(), func(l string) bool { return l == "alarm" }), metrics), true)
	})
}

func TestAQueueHasCreditUntilItHoldsFourTimesTheRoomThatIsLeft(t *testing.T) {
	const free = 1_000_000
	for held, want := range map[int64]int64{3 * free: free / 5, 4*free - 5: 1, 4 * free: 0, 1000 * free: 0} {
		var c credits
		c.reset(&survey{freeBytes: free, queues: map[queue]int64{{}: held}})
		equal(t, fmt.Sprint("the credit at ", held, " bytes"), c.share(queue{}), want)
	}
}
