package stream

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/registry"
	"weir/internal/route"
	"weir/store"
)

func (n *node) await(holds func() bool) {
	n.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			n.t.Fatal("gave up waiting")
		}
	}
}

// caughtUp waits until a route has read everything, its own events included.
func (n *node) caughtUp(def registry.Route) (stats RouteStats) {
	n.t.Helper()
	n.await(func() bool {
		check(n.t, n.store.Apply())
		head := n.store.Head()
		stats = n.RouteStats(def)
		check(n.t, n.store.Apply())
		return stats.Behind == 0 && head == n.store.Head()
	})
	return stats
}

// under returns the log's events whose topics have a prefix.
func (n *node) under(prefix string) (all []store.Event) {
	check(n.t, n.store.Apply())
	for from := store.Pos(0); from < n.store.Head(); {
		page, err := n.store.Read(store.Query{From: from})
		check(n.t, err)
		for _, b := range page.Blocks {
			for _, e := range b.Events {
				if strings.HasPrefix(e.Topic, prefix) {
					all = append(all, e)
				}
			}
		}
		from = page.Next
	}
	return all
}

// summaries lists by key, and then in order, those under sum/, each as its key, the minute and second of its start, and its numbers.
func (n *node) summaries() string {
	var all []string
	for _, e := range n.under("sum/") {
		var s summary
		check(n.t, json.Unmarshal(e.Payload, &s))
		all = append(all, fmt.Sprint(e.Topic[4:], " ", s.Start[14:19], " ", s.Count, s.Min, s.Max, s.Mean, s.Last))
	}
	slices.SortStableFunc(all, func(a, b string) int { return cmp.Compare(a[0], b[0]) })
	return strings.Join(all, "; ")
}

func (n *node) sample(name string, at time.Time, payload string) {
	n.t.Helper()
	e := event(name, payload)
	e.UnixMilli = at.UnixMilli()
	check(n.t, errors.Join(n.publish(e), n.store.Apply()))
}

var everyMinute = route.Rule{Filter: "raw/+", Action: route.Downsample, To: "sum/{1}", Window: time.Minute}

func TestSummariesCountEachEventOnceAcrossRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, "site")
		n.addStream(registry.Stream{Name: "audit"})
		n.sample("raw/a", time.Now(), "1000")
		n.addRoute("twice", route.Rule{Filter: "raw/#", Action: route.Copy, Stream: "audit"})
		def := n.addRoute("minute", everyMinute)
		for i, payload := range []string{"4", "1", "none", "9", "2"} {
			n.sample("raw/a", time.Now(), payload)
			// Some restarts find the window saved, and some must read it again.
			time.Sleep(time.Duration(i%2) * 2 * markInterval)
			n.restart()
		}
		n.sample("raw/b", time.Now(), "-7")
		equal(t, "open windows", n.caughtUp(def).Windows, 2)
		equal(t, "before the end", n.summaries(), "")
		time.Sleep(time.Minute)
		n.sample("raw/a", time.Now(), "5")
		n.restart()
		time.Sleep(time.Minute)
		equal(t, "summaries", n.summaries(), "a 00:00 4 1 9 4 2; a 01:00 1 5 5 5 5; b 00:00 1 -7 -7 -7 -7")
		equal(t, "stored windows", len(maps.Collect(n.store.State(windowTable))), 0)
	})
}

func TestASummaryIsWrittenTwoToThreeSecondsAfterItsWindow(t *testing.T) {
	// The route looks at its windows in steps that count from its start.
	for _, start := range []time.Duration{0, 999 * time.Millisecond, 1999 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			pass(start)
			n := newNode(t, "site")
			n.addRoute("minute", everyMinute)
			n.sample("raw/a", time.Now(), "1")
			pass(time.Minute - start + 1999*time.Millisecond)
			equal(t, "just under two seconds after", n.summaries(), "")
			pass(1001 * time.Millisecond)
			equal(t, "three seconds after", n.summaries(), "a 00:00 1 1 1 1 1")
		})
	}
}

func TestABacklogMakesWholeWindowsAtTheHubAndALateEventAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub, began := newNode(t, "hub"), time.Now()
		site := hub.invite("site", registry.Site)
		rule := everyMinute
		rule.To = "sum/{site}"
		hub.defineRoute(registry.Route{Name: "minute", Node: hub.key.ID, Rule: rule})
		own := hub.addRoute("own", everyMinute)
		backlog := site.blocksOf(func() {
			for _, second := range []time.Duration{0, 30, 59, 118} {
				site.sample("raw/a", began.Add(second*time.Second), fmt.Sprint(int(second)+1))
			}
		})
		late := site.blocksOf(func() { site.sample("raw/a", began, "8") })
		time.Sleep(10 * time.Minute)
		hub.receive(backlog...)
		time.Sleep(2 * time.Minute)
		hub.receive(late...)
		time.Sleep(2 * time.Minute)
		equal(t, "summaries", hub.summaries(), "site 00:00 3 1 60 30.666666666666668 60; site 01:00 1 119 119 119 119; site 00:00 1 8 8 8 8")
		equal(t, "by the route for the hub's own events", hub.RouteStats(own).Matched, 0)
	})
}

func TestAChangeOrRemovalClosesTheWindows(t *testing.T) {
	n, at := newNode(t, "site"), time.UnixMilli(0)
	rule := everyMinute
	rule.Window = time.Hour
	n.addRoute("hour", rule)
	n.sample("raw/a", at, "1")
	_, err := n.registry.SetRoute("", "hour", func(r *route.Rule) { r.Value = "json.v" })
	check(t, err)
	n.sample("raw/a", at, `{"v": 2}`)
	n.await(func() bool { return n.summaries() != "" })
	check(t, n.registry.RemoveRoute("", "hour"))
	n.sample("raw/a", at, `{"v": 3}`)
	n.await(func() bool { return len(maps.Collect(n.store.State(cursorTable))) == 0 })
	equal(t, "summaries", n.summaries(), "a 00:00 1 1 1 1 1; a 00:00 1 2 2 2 2")
	equal(t, "state", n.router.windowBytes.Load(), 0)
}

func TestTooManyKeysCloseWindowsEarlyAndLoseNothing(t *testing.T) {
	const events = maxWindows + 500
	n, rule := newNode(t, "site"), everyMinute
	rule.Window = time.Hour
	def := n.addRoute("hour", rule)
	var b Batch
	for i := range events {
		if check(t, n.Add(&b, n.who, new(event(fmt.Sprint("raw/", i), "1")))); b.Full() || i == events-1 {
			check(t, n.Submit(&b, nil, nil))
		}
	}
	n.await(func() bool { return len(n.under("sum/")) > 0 })
	n.restart()
	stats := n.caughtUp(def)
	equal(t, "within the budget", n.router.windowBytes.Load() <= n.store.MaxStateBytes()/windowShare, true)
	equal(t, "summaries and open windows", len(n.under("sum/"))+int(stats.Windows), events)
}

func TestANodeCopiesWhatArrivesOnceAcrossRestarts(t *testing.T) {
	hub := newNode(t, "hub")
	site := hub.invite("site", registry.Site)
	def := hub.defineRoute(registry.Route{Name: "all", Node: hub.key.ID, Rule: route.Rule{Filter: "a/+", Action: route.Copy, To: "b/{site}/{1}"}})
	hub.addRoute("on", route.Rule{Filter: "b/site/+", Action: route.Move, To: "c/{1}"})
	site.learn(hub)
	const rounds, each = 4, 300
	for round := range rounds {
		hub.receive(site.blocksOf(func() {
			for i := range each {
				check(t, site.publish(event(fmt.Sprint("a/", round*each+i), "x")))
			}
		})...)
		hub.restart()
	}
	hub.caughtUp(def)
	copies := hub.under("c/")
	equal(t, "copies", len(copies), rounds*each)
	for i, e := range copies {
		equal(t, "topic", e.Topic, fmt.Sprint("c/", i))
	}
	equal(t, "it runs at the site", site.RouteStats(def).Runs || len(site.under("c/")) > 0, false)
}

func TestARouteWhoseBacklogFillsTheDiskLetsGoOfItAfter30Seconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, "hub")
		def := n.defineRoute(registry.Route{Name: "all", Node: n.key.ID, Rule: route.Rule{Filter: "a", Action: route.Copy, To: "b"}})
		// With its readers stopped, the node fills up with what the route has yet to read.
		check(t, n.Unfollow())
		e := store.Event{Topic: "a", Payload: make([]byte, 200_000), QoS: 1}
		for {
			_, _ = rand.Read(e.Payload) // never fails
			err := n.publish(e)
			if errors.Is(err, store.ErrFull) {
				break
			}
			check(t, err)
		}
		check(t, n.store.Close())
		n.start()
		floor := n.store.Floor()
		pass(30*time.Second - time.Millisecond)
		equal(t, "some is freed just before", n.store.Floor() > floor, false)
		pass(time.Millisecond)
		equal(t, "some is freed", n.store.Floor() > floor, true)
		stats := n.caughtUp(def)
		equal(t, "it has copied some and counted the rest", stats.Written > 0 && stats.Missed > 0, true)
		n.await(func() bool { return n.publish(e) == nil })
	})
}

func TestARouteIsFailingUntilItHasGoneFiveMinutesWithoutAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, "site")
		def := n.addRoute("minute", everyMinute)
		equal(t, "at first", n.RouteStats(def).Failing, false)
		for range 2 {
			n.sample("raw/a", time.Now(), "no number")
			pass(5*time.Minute - time.Millisecond)
			equal(t, "after a failure", n.RouteStats(def).Failing, true)
		}
		pass(time.Millisecond)
		equal(t, "later", n.RouteStats(def).Failing, false)
	})
}

func TestAWindowThatHasOutlivedItsRouteIsDroppedAtTheNextStart(t *testing.T) {
	n, key := newNode(t, "here"), windowKey{topic: "a"}
	left := windows{open: map[windowKey]*window{key: {count: 1}}, changed: map[windowKey]struct{}{key: {}}}
	check(t, n.store.Apply(left.edits("gone")...))
	n.restart()
	check(t, n.store.Apply())
	equal(t, "the windows that are stored", len(maps.Collect(n.store.State(windowTable))), 0)
}
