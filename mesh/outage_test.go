package mesh

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"weir/internal/registry"
	"weir/internal/testkit"
	"weir/mesh/internal/carrier"
	"weir/store"
)

func TestBacklogCrossesUnpromptedAfterACrashBehindACutLink(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		site := hub.site("site")
		before := site.publish("a", numbered("before", 100)...)
		w.settle()
		w.cut(site, hub)
		during := site.publish("a", numbered("during", 5000)...)
		site.crash()
		site.start()
		// The crash may have cost the last confirmation, which only overstates the backlog.
		if l := site.link("hub"); l.State != Down || l.Events < 5000 || l.Events > 5100 {
			w.Fatalf("the site shows %+v", l)
		}
		w.heal(site, hub)
		hub.holds(before, during)
		w.settle()
	})
}

func TestLinkThatGoesSilentDuringCatchUpRecovers(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub", roomy)
		site := hub.site("site")
		check(w.T, site.SetMaxRate("hub", 1_000_000))
		events := site.pour("a", "", 60)
		for _, silence := range []time.Duration{time.Second, time.Minute} {
			time.Sleep(2 * time.Second)
			if n := len(hub.sightings()); n == 0 || n == len(events) {
				w.Fatalf("the hub has %d events, so it is not catching up", n)
			}
			w.cut(site, hub)
			time.Sleep(silence)
			w.heal(site, hub)
		}
		hub.holds(events)
	})
}

func TestDataMovesWithinTwoSecondsOfALinksReturn(t *testing.T) {
	for _, outage := range []time.Duration{30 * time.Second, time.Hour, 7 * 24 * time.Hour} {
		t.Run(outage.String(), func(t *testing.T) {
			simulate(t, func(w *world) {
				hub := w.box("hub")
				site := hub.site("site")
				w.settle()
				w.cut(site, hub)
				events := site.publish("a", "waiting")
				// Most of the week passes with the nodes off, which spares the test a million ticks.
				awake := min(outage, time.Hour)
				if awake < outage {
					site.stop()
					hub.stop()
					time.Sleep(outage - awake)
					site.start()
					hub.start()
				}
				time.Sleep(awake)
				if l := hub.link("site"); l.State != Down || l.Report == nil || l.Report.Age < outage {
					w.Fatalf("the hub shows %+v with the report %+v", l, l.Report)
				}
				if l := site.link("hub"); l.Events != 1 || l.Oldest < outage-time.Second || l.Problem != carrier.ErrSilent.Error() {
					w.Fatalf("the site shows %+v", l)
				}
				w.heal(site, hub)
				time.Sleep(2 * time.Second)
				equal(w.T, "events at the hub", len(hub.sightings()), 1)
				hub.holds(events)
			})
		})
	}
}

// The carrier's tests allow this much of the time in which data must move after an outage.
func TestBacklogArrivesThreeAndAHalfRoundTripsAfterANewConnection(t *testing.T) {
	simulate(t, func(w *world) {
		w.delay = 300 * time.Millisecond
		hub := w.box("hub")
		site := hub.site("site")
		w.settle()
		w.cut(site, hub)
		site.publish("a", "waiting")
		time.Sleep(time.Minute)
		w.heal(site, hub)
		site.awaitState("hub", Up)
		pass(7*w.delay - time.Since(site.linkTo(hub.opts.Key.ID).opened))
		equal(w.T, "events at the hub", len(hub.sightings()), 1)
	})
}

func TestRetainedValuesCrossOnceThroughAHundredFailedLinks(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		site := hub.site("site")
		w.cut(site, hub)
		for _, name := range []string{"a", "b", "c", "d"} {
			site.retain(name, name)
		}
		for i := range 100 {
			time.Sleep(carrier.IdleTimeout + time.Second)
			w.heal(site, hub)
			// Each link lasts a little longer, so they break at every step of the protocol.
			time.Sleep(time.Second + time.Duration(i)*w.delay/10)
			w.cut(site, hub)
		}
		w.heal(site, hub)
		hub.holds([]string{"a", "b", "c", "d"})
		equal(w.T, "retained at the hub", hub.retained(), "a=a b=b c=c d=d")
	})
}

func TestHubRestoredFromABackupGetsWhatItLost(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		beforeJoining := hub.backup()
		site := hub.site("site")
		first := site.publish("a", "1", "2")
		hub.holds(first)
		halfway := hub.backup()
		second := site.publish("a", "3", "4")
		w.settle()
		for _, from := range []backup{halfway, beforeJoining} {
			hub.restore(from)
			hub.holds(first, second)
		}
	})
}

func TestRestoredHubCountsWhatTheSiteHasFreedSince(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		site := hub.site("site", forgetful)
		before := hub.backup()
		site.publish("a", "1", "2")
		w.eventually("they are delivered and freed", func() bool { return site.store.Stats().Events == 0 })
		hub.restore(before)
		hub.await("site", "shows the loss", func(l Link) bool { return l.Missing == 2 })
		site.await("hub", "shows it too", func(l Link) bool { return l.Lost == 2 })
	})
}

func TestSiteRestoredFromABackupReusesNoNumber(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		site := hub.site("site")
		first := site.publish("a", "1")
		backup := site.backup()
		second := site.publish("a", "2", "3")
		w.settle()
		site.restore(backup)
		hub.holds(first, second, site.publish("a", "4"))
		w.settle()
		site.audit()
	})
}

func TestClonedSiteIsServedAndReported(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		site := hub.site("site")
		shared := site.publish("a", "shared")
		hub.holds(shared)
		copied := site.backup()
		w.settle()
		equal(w.T, "a restart looks like a clone", hub.link("site").Cloned, false)
		clone := w.box("site", func(b *box) { b.dir = copied.dir })
		original := site.publish("a", "original")
		hub.holds(shared, original)
		hub.holds(shared, original, clone.publish("a", "clone"))
		equal(w.T, "the hub warns", hub.link("site").Cloned, true)
	})
}

func TestWipedSiteJoinsAgainAndRepeatsNoCommand(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		old := hub.site("site")
		first := old.publish("a", "1", "2")
		hub.holds(first)
		done := hub.publish("$site/site/reboot", "done")
		w.settle()
		w.cut(old, hub)
		due := hub.publish("$site/site/reboot", "due")
		stranded := old.publish("a", "stranded")
		successor := hub.site("site")
		successor.holds(due)
		second := successor.publish("a", "3")
		w.heal(old, hub)
		old.awaitState("hub", Refused)
		hub.holds(first, done, due, second)
		equal(w.T, "events missing", hub.link("site").Lost+successor.store.Stats().MissingEvents, 0)
		old.join(hub, registry.Site)
		hub.holds(first, done, due, second, stranded)
	})
}

func TestWhatWasFreedBeforeJoiningIsAGapAndNoLoss(t *testing.T) {
	simulate(t, func(w *world) {
		hub, site := w.box("hub"), w.box("site", forgetful)
		site.publish("a", "a lane that will be gone whole")
		site.retain("kept", "for ever")
		site.restart()
		site.publish("a", "gone too")
		w.eventually("they are freed", func() bool { return site.store.Stats().Events == 0 })
		site.join(hub, registry.Site)
		hub.holds(site.publish("a", "new"))
		equal(w.T, "events from before", hub.missing(store.GapBefore), 3)
		equal(w.T, "events lost", hub.link("site").Missing+site.link("hub").Lost, 0)
		equal(w.T, "retained at the hub", hub.retained(), "kept=for ever")
		site.audit()
	})
}

func TestQuietLaneGoesOnWithoutAGapAfterItsEventsHaveAged(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		site := hub.site("site", forgetful)
		first := site.publish("a", "1")
		w.eventually("it has been delivered and freed", func() bool { return site.store.Stats().Events == 0 })
		hub.restart()
		w.settle()
		hub.holds(first, site.publish("a", "2"))
		equal(w.T, "gaps", len(hub.store.Gaps()), 0)
	})
}

func TestEventTooLargeForTheHubIsSetAsideUntilItFits(t *testing.T) {
	if testkit.RanCapped(t, 450) {
		return
	}
	simulate(t, func(w *world) {
		hub := w.box("hub")
		site := hub.site("site", roomy, forgetful)
		site.publish("a", "before")
		check(w.T, site.try(bulky("a", "large", hub.store.MaxWriteBytes())))
		check(w.T, site.try(bulky("a", "larger", 2*hub.store.MaxWriteBytes())))
		site.publish("a", "after")
		hub.holds([]string{"before", "after"})
		time.Sleep(time.Minute)
		if l := site.link("hub"); hub.missing(store.GapTooLarge) != 2 || hub.link("site").Missing != 2 || l.Lost != 2 || l.Events != 0 || l.For < time.Minute {
			w.Fatalf("the hub has the gaps %+v, and the site shows %+v", hub.store.Gaps(), l)
		}
		site.audit()
		roomy(hub)
		hub.restart()
		hub.holds([]string{"before", "after", "large*", "larger*"})
		equal(w.T, "events lost", hub.link("site").Missing+site.link("hub").Lost, 0)
	})
}

func TestDamagedEventsAreCountedOnceAndLeaveNoBacklog(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		site := hub.site("site")
		w.cut(site, hub)
		site.pour("a", "", 10)
		site.stop()
		logs, err := filepath.Glob(filepath.Join(site.dir, "store/log/*/*.vlog"))
		check(w.T, err)
		file, err := os.OpenFile(logs[0], os.O_WRONLY, 0)
		check(w.T, err)
		_, err = file.WriteAt(make([]byte, 8), 5*bulkBytes/2)
		check(w.T, errors.Join(err, file.Close()))
		site.start()
		requireCounts := func(confirmed, waiting uint64) {
			w.Helper()
			for _, a := range site.audit() {
				if d := a.Debts[0]; a.Accepted == 10 && (d.Confirmed != confirmed || d.Waiting != waiting || lengthWithin(d.Gaps, everything, anyReason) != 1) {
					w.Fatalf("the audit is %+v", a)
				}
			}
		}
		requireCounts(0, 9)
		w.heal(site, hub)
		w.settle()
		requireCounts(9, 0)
		equal(w.T, "events at the hub, and damaged", [2]int{len(hub.labels()), hub.missing(store.GapDamaged)}, [2]int{9, 1})
	})
}
