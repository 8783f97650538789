package mesh

import (
	"slices"
	"testing"
	"time"

	"weir/internal/registry"
	"weir/mesh/internal/carrier"
	"weir/store"
)

func TestEventsClimbAChainAndLocalOnesStay(t *testing.T) {
	simulate(t, func(w *world) {
		cloud := w.box("cloud")
		region := cloud.site("region")
		site, sibling := region.site("site"), region.site("sibling")
		cloud.define(registry.Stream{Name: "private", Replication: registry.ReplicateLocal})
		w.settle()
		site.publish("private/a", "private")
		events := site.publish("a", numbered("", 1000)...)
		region.holds(events)
		cloud.holds(events)
		sibling.holds()
	})
}

func TestRingHasOneCopyEverywhereAndThenSilence(t *testing.T) {
	for _, as := range []registry.Relation{registry.Peer, registry.Site} {
		t.Run(as.String(), func(t *testing.T) {
			simulate(t, func(w *world) {
				ring := []*box{w.box("a"), w.box("b"), w.box("c")}
				for i, b := range ring {
					b.join(ring[(i+1)%len(ring)], as)
				}
				for _, b := range ring {
					b.publish("x", b.name)
				}
				w.settle()
				carried := func() (events uint64) {
					for _, b := range ring {
						equal(w.T, "what "+b.name+" holds", slices.Equal(slices.Sorted(slices.Values(b.labels())), []string{"a", "b", "c"}), true)
						for _, l := range b.status().Links {
							events += l.Carried
						}
					}
					return events
				}
				before := carried()
				time.Sleep(time.Minute)
				equal(w.T, "events carried a minute later", carried(), before)
			})
		})
	}
}

func TestPeersShareTheirSitesEventsAndSendNoneBack(t *testing.T) {
	simulate(t, func(w *world) {
		east := w.box("east")
		west := w.box("west").join(east, registry.Peer)
		near, far := east.site("near"), west.site("far")
		events := near.publish("a", numbered("", 500)...)
		west.holds(events)
		equal(w.T, "events carried between the peers", east.link("west").Carried, 500)
		command := east.publish("$site/far/do", "it")
		far.holds(command)
		near.holds(events)
	})
}

func TestSiteFailsOverAndReturnsToItsFirstHub(t *testing.T) {
	simulate(t, func(w *world) {
		first, second := w.box("first"), w.box("second")
		site := first.site("site", forgetful).join(second, registry.Site)
		early := site.publish("a", "early")
		first.holds(early)
		second.holds()
		equal(w.T, "the state of the second link", site.link("second").State, Standby)
		w.eventually("one confirmation has freed the event", func() bool { return site.store.Stats().Events == 0 })
		first.crash()
		during := site.publish("a", "during")
		second.holds(during)
		w.eventually("that is freed too", func() bool { return site.store.Stats().Events == 0 })
		first.start()
		site.awaitState("second", Standby)
		after := site.publish("a", "after")
		first.holds(early, after)
		equal(w.T, "events that went elsewhere", first.missing(store.GapElsewhere)+second.missing(store.GapElsewhere), 2)
		equal(w.T, "events lost", site.link("first").Lost+first.link("site").Missing, 0)

		second.join(first, registry.Peer)
		first.holds(early, after, []string{"during*"})
		w.settle()
		equal(w.T, "gaps left", len(first.store.Gaps())+len(second.store.Gaps()), 0)
		equal(w.T, "events at the second hub", len(second.labels()), 3)
	})
}

func TestNextHubTakesOverTwoToThreeSecondsAfterALinkGoesDown(t *testing.T) {
	simulate(t, func(w *world) {
		first, second := w.box("first"), w.box("second")
		site := first.site("site").join(second, registry.Site)
		// The site looks once a second, so its link goes down just before it does and just after.
		for _, offset := range []time.Duration{-time.Millisecond, time.Millisecond} {
			w.settle()
			pass(2*time.Second - time.Since(site.started)%time.Second + offset)
			w.cut(site, first)
			site.linkTo(first.opts.Key.ID).conn.Close(carrier.ErrSilent)
			pass(2*time.Second - time.Millisecond)
			equal(w.T, "the second link before 2 s", site.link("second").State, Standby)
			pass(time.Second + time.Millisecond)
			equal(w.T, "the second link after 3 s", site.link("second").State, Up)
			w.heal(site, first)
		}
	})
}

func TestLateFillClimbsToTheCloudEvenAfterALongCut(t *testing.T) {
	simulate(t, func(w *world) {
		cloud := w.box("cloud")
		first, second := cloud.site("first", forgetful), cloud.site("second", forgetful)
		site := first.site("site", forgetful).join(second, registry.Site)
		w.settle()
		w.cut(first, cloud)
		site.publish("a", "stuck at the first")
		w.eventually("the site has freed it", func() bool { return site.store.Stats().Events == 0 })
		w.cut(site, first)
		cloud.holds(site.publish("a", "by the second"))
		time.Sleep(time.Minute)
		equal(w.T, "events astray at the cloud and the second hub", [2]uint64{cloud.status().Astray, second.status().Astray}, [2]uint64{1, 0})
		w.heal(first, cloud)
		cloud.holds([]string{"by the second", "stuck at the first*"})
		equal(w.T, "events astray", cloud.status().Astray, 0)
	})
}

func TestMovingASiteToAnotherHubLosesNothing(t *testing.T) {
	simulate(t, func(w *world) {
		cloud := w.box("cloud")
		first, second := cloud.site("first"), cloud.site("second")
		site := first.site("site", forgetful).join(second, registry.Site)
		early := site.publish("a", "early")
		w.eventually("the site has freed it", func() bool { return site.store.Stats().Events == 0 })
		w.cut(site, second)
		check(w.T, site.Remove("first"))
		site.restart()
		site.audit()
		equal(w.T, "events lost before the second hub has heard", site.link("second").Lost, 0)
		w.heal(site, second)
		cloud.holds(early, site.publish("a", "late"))
		equal(w.T, "events that went elsewhere", second.missing(store.GapElsewhere), 1)
		equal(w.T, "events lost", site.link("second").Lost+second.link("site").Missing+second.link("cloud").Lost+cloud.status().Astray, 0)
	})
}

func TestCommandWaitsForItsSiteAndGoesNowhereElse(t *testing.T) {
	simulate(t, func(w *world) {
		cloud := w.box("cloud", forgetful)
		region := cloud.site("region", forgetful)
		site, sibling, stranger := region.site("site"), region.site("sibling"), cloud.site("stranger")
		w.settle()
		site.stop()
		command := cloud.publish("$site/site/reboot", "now")
		time.Sleep(time.Minute)
		region.restart()
		time.Sleep(time.Minute)
		equal(w.T, "commands waiting at the region", region.link("site").Events, 1)
		site.start()
		site.holds(command)
		sibling.holds()
		stranger.holds()
		w.eventually("it is freed on the way", func() bool { return cloud.store.Stats().Events+region.store.Stats().Events == 0 })
	})
}

func TestCommandWaitsForASiteThatHasOnlyBeenInvited(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub", forgetful)
		token := hub.invitation("site", registry.Site)
		command := hub.publish("$site/site/configure", "this")
		time.Sleep(time.Minute)
		site := w.box("site")
		_, err := site.Join(w.Context(), token, nil)
		check(w.T, err)
		site.holds(command)
	})
}

func TestEverywhereStreamReachesSiblingsAndNewcomers(t *testing.T) {
	simulate(t, func(w *world) {
		cloud := w.box("cloud")
		cloud.define(registry.Stream{Name: "all", Replication: registry.ReplicateEverywhere})
		region := cloud.site("region")
		site, cousin := region.site("site"), cloud.site("cousin")
		w.settle()
		events := site.publish("all/a", "1", "2")
		cousin.holds(events)
		newcomer := region.site("newcomer")
		newcomer.holds(events)
		equal(w.T, "their site", newcomer.streams.Site(newcomer.sightings()[0].lane), "site")
		site.holds(events)
	})
}

func TestRetainedValuesAndDeletionsConvergeAfterASplit(t *testing.T) {
	simulate(t, func(w *world) {
		east := w.box("east")
		west := w.box("west").join(east, registry.Peer)
		for _, name := range []string{"both", "cleared", "revived", "untouched"} {
			east.retain(name, "old")
		}
		w.settle()
		w.cut(east, west)
		west.retain("both", "first")
		west.retain("cleared", "")
		west.retain("revived", "")
		time.Sleep(time.Minute)
		east.retain("both", "second")
		east.retain("revived", "new")
		w.heal(east, west)
		w.settle()
		for _, b := range []*box{east, west} {
			equal(w.T, "retained at "+b.name, b.retained(), "both=second revived=new untouched=old")
		}
	})
}

func TestRetainedValuesConvergeUpAChainThoughTheirEventsWereDropped(t *testing.T) {
	simulate(t, func(w *world) {
		cloud := w.box("cloud")
		cloud.define(registry.Stream{Name: "lossy", WhenFull: registry.DropOldest})
		region := cloud.site("region")
		site := region.site("site")
		w.settle()
		site.retain("lossy/cleared", "old")
		site.retain("lossy/changed", "old")
		w.settle()
		w.cut(site, region)
		site.awaitState("region", Down)
		site.retain("lossy/cleared", "")
		site.retain("lossy/changed", "new")
		site.pour("lossy/bulk", "", 400)
		w.heal(site, region)
		w.settle()
		equal(w.T, "the change came as an event", slices.Contains(cloud.labels(), "new"), false)
		equal(w.T, "retained in the cloud", cloud.retained(), "lossy/changed=new")
	})
}

func TestReportsClimbAndGrowOldWhenASiteIsSilent(t *testing.T) {
	simulate(t, func(w *world) {
		cloud := w.box("cloud")
		region := cloud.site("region")
		site := region.site("site")
		check(w.T, region.SetMaxRate("site", 100_000))
		time.Sleep(time.Second)
		site.pour("a", "", 50)
		time.Sleep(20 * time.Second)
		report := func() *Report {
			nodes := cloud.status().Nodes
			return nodes[slices.IndexFunc(nodes, func(n Node) bool { return n.Name == "site" })].Report
		}
		r := report()
		l := r.Links[0]
		// At a half of an event a second, the backlog, its size, its age and the forecast all follow from the time.
		sent := (20*time.Second - r.Age).Seconds() / 2
		near := func(got, want, slack float64) bool { return got > want-slack && got < want+slack }
		if l.To != "region" || l.State != Up || l.RTT != 2*w.delay || !near(float64(l.Events), 50-sent, 2) || !near(float64(l.Bytes), (50-sent)*bulkBytes, 3*bulkBytes) ||
			!near(l.Oldest.Seconds(), 2*sent, 1) || !near(l.CatchUp.Seconds(), 2*(50-sent), 25) {
			w.Fatalf("after %.1f events the cloud has the report %+v", sent, r)
		}
		site.crash()
		time.Sleep(10 * time.Minute)
		cloud.restart()
		if r := report(); r.Age < 10*time.Minute || r.Age > 11*time.Minute || r.Links[0].Events == 0 {
			w.Fatalf("the cloud has the report %+v", r)
		}
	})
}

func TestEventThatFollowsALaterRunOfItsNodeStaysMarkedLate(t *testing.T) {
	simulate(t, func(w *world) {
		cloud := w.box("cloud")
		first, second := w.box("first"), cloud.site("second")
		site := first.site("site", forgetful).join(second, registry.Site)
		w.settle()
		w.cut(second, cloud)
		site.publish("a", "earlier run")
		w.eventually("the site has freed it", func() bool { return site.store.Stats().Events == 0 })
		w.cut(site, first)
		site.restart()
		second.holds(site.publish("a", "later run"))
		second.join(first, registry.Peer)
		second.holds([]string{"later run", "earlier run*"})
		w.heal(second, cloud)
		cloud.holds([]string{"later run", "earlier run*"})
	})
}
