package stream

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/registry"
	"weir/store"
)

// act is one retained publish in a made-up history.
type act struct {
	by      *node
	reach   store.Reach
	payload string
	version uint64
}

// outcome works out each site's value from the whole history at once.
func outcome(at *node, history []act) (bySite, plain string) {
	t := at.registry.Topology()
	site := func(a act) string { return siteOf(t, store.Lane{Origin: store.Origin{Node: a.by.key.ID}}) }
	var values []string
	for _, v := range history {
		beaten := slices.ContainsFunc(history, func(o act) bool {
			clears := o.payload == "" && (o.reach == store.ReachEverywhere || t.Hears(o.by.key.ID, v.by.key.ID))
			return o.version > v.version && (site(o) == site(v) || clears)
		})
		if v.payload != "" && !beaten {
			plain = site(v) + "=" + v.payload
			values = append(values, plain)
		}
	}
	slices.Sort(values)
	return strings.Join(values, " "), plain
}

func TestAnyOrderOfArrivalGivesTheSameRetainedValues(t *testing.T) {
	t.Parallel()
	top := newNode(t, "top")
	here := top.invite("here", registry.Site)
	region, sibling := here.invite("region", registry.Site), here.invite("sibling", registry.Site)
	leaf, twin := region.invite("leaf", registry.Site), sibling.invite("twin", registry.Twin)
	here.learn(region, leaf.key.ID)
	here.learn(sibling, twin.key.ID)
	origins := []*node{top, region, sibling, leaf, twin}

	const seeds, orders = 150, 4
	histories, entries := make([][]act, seeds), map[*node][]store.Entry{}
	for seed := range histories {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		for i := range 2 + random.IntN(8) {
			a := act{by: origins[random.IntN(len(origins))], version: uint64(1000 + i)}
			if random.IntN(5) < 3 {
				a.payload = fmt.Sprint(i)
			}
			if a.by == top && random.IntN(2) == 0 {
				a.reach = store.ReachEverywhere
			}
			histories[seed] = append(histories[seed], a)
			for order := range orders {
				entries[a.by] = append(entries[a.by], a.by.entry(a.reach, fmt.Sprint(seed, "/", order), a.payload, a.version))
			}
		}
	}
	var blocks []*store.Block
	for _, n := range origins {
		blocks = append(blocks, n.blocksOf(func() {
			for i, e := range entries[n] {
				e.Partition = uint16(i) // which gives each a block of its own
				check(t, n.store.Submit(store.Write{Entries: []store.Entry{e}}))
			}
		})...)
		lanes, _ := n.store.Lanes()
		for lane, held := range lanes {
			check(t, here.store.Skip(t.Context(), store.Gap{Lane: lane, Range: store.Range{End: held.End}, Reason: store.GapElsewhere}, nil))
		}
	}

	random := rand.New(rand.NewPCG(1, 1))
	blocks = append(blocks, blocks[:len(blocks)/2]...)
	random.Shuffle(len(blocks), func(i, j int) { blocks[i], blocks[j] = blocks[j], blocks[i] })
	for i, b := range blocks {
		if random.IntN(2) == 0 {
			check(t, here.MergeRetained(keptOf(b)))
		} else {
			check(t, here.store.Receive(t.Context(), b, nil))
		}
		if i == len(blocks)/2 {
			here.settle()
			here.restart()
		}
	}
	for seed, history := range histories {
		bySite, plain := outcome(here, history)
		for order := range orders {
			name := fmt.Sprint(seed, "/", order)
			equal(t, "each site's value for seed/order "+name, here.values(AnySite, name), bySite)
			equal(t, "the plain value for seed/order "+name, here.values("", name), plain)
		}
	}
}

func TestClearingReachesOnlyTheSitesThatTheNodeHears(t *testing.T) {
	t.Parallel()
	hub := newNode(t, "hub")
	a, b := hub.invite("a", registry.Site), hub.invite("b", registry.Site)
	hub.receive(a.retainAt("1", 10), b.retainAt("2", 5), b.retainAt("", 20))
	equal(t, "after a sibling has cleared", hub.values("", "x"), "a=1")
	hub.retain("x", "")
	hub.receive(b.retainAt("overdue", 30))
	equal(t, "after the hub has", hub.values(AnySite, "x"), "")
	equal(t, "topics", hub.Stats().Retained, 0)
}

func TestWrongClockNeitherSpreadsNorWinsForEver(t *testing.T) {
	t.Parallel()
	hub := newNode(t, "hub")
	wrong, fast := hub.invite("wrong", registry.Site), hub.invite("fast", registry.Site)
	ahead := func(d time.Duration) uint64 { return clockVersion(time.Now().Add(d)) }
	hub.receive(wrong.retainAt("1", ahead(24*time.Hour)))
	equal(t, "alone", hub.values("", "x"), "wrong=1")
	if version := hub.retain("x", "2").Events[0].Version; version > ahead(0) {
		t.Fatalf("version %d is ahead of the clock", version)
	}
	equal(t, "after a publish here", hub.values("", "x"), "hub=2")

	credible := ahead(time.Minute)
	hub.receive(fast.retainAt("3", credible))
	equal(t, "a clock that is a little fast", hub.values("", "x"), "fast=3")
	equal(t, "the next version", hub.retain("x", "4").Events[0].Version, credible+1)
	hub.restart()
	equal(t, "after a restart", hub.values("", "x"), "hub=4")
	hub.retain("x", "")
	equal(t, "cleared", hub.values(AnySite, "x"), "")
}

func TestAVersionIsBelievedUpToFiveMinutesAhead(t *testing.T) {
	for lead, believed := range map[time.Duration]bool{5 * time.Minute: true, 5*time.Minute + time.Millisecond: false, 100 * 365 * 24 * time.Hour: false} {
		synctest.Test(t, func(t *testing.T) {
			setClock()
			hub := newNode(t, "hub")
			fast, right := hub.invite("fast", registry.Site), hub.invite("right", registry.Site)
			version := clockVersion(time.Now().Add(lead))
			hub.receive(fast.retainAt("1", version))
			equal(t, fmt.Sprint("built upon at ", lead), hub.retained.highest(registry.DefaultTenant, "x", time.Now()) == version, believed)
			pass(time.Millisecond)
			hub.receive(right.retain("x", "2"))
			equal(t, fmt.Sprint("outranks a later value at ", lead), hub.values("", "x") == "fast=1", believed)
		})
	}
}

func TestVersionsGrowAmongEventsThatAreNotYetCommitted(t *testing.T) {
	t.Parallel()
	n, last := newNode(t, "alone"), uint64(0)
	for _, b := range n.blocksOf(func() {
		for i := range 2000 {
			check(t, n.publish(store.Event{Topic: "x", Payload: []byte(fmt.Sprint(i)), Retain: true}))
		}
	}) {
		for _, e := range b.Events {
			if e.Version <= last {
				t.Fatalf("version %d follows %d", e.Version, last)
			}
			last = e.Version
		}
	}
	equal(t, "value", n.values("", "x"), "alone=1999")
	equal(t, "still coming", n.RetainedAreComing(), false)
}

func TestReplacementBoxBeatsTheRemovedOneOfItsName(t *testing.T) {
	t.Parallel()
	hub := newNode(t, "hub")
	old := hub.invite("site", registry.Site)
	hub.receive(old.retainAt("old", 500))
	check(t, hub.registry.Remove("site"))
	hub.receive(hub.invite("site", registry.Site).retainAt("new", 1), old.retainAt("overdue", 600))
	equal(t, "values", hub.values(AnySite, "x"), "site=new")
}

func TestTombstonesMakeWayOldestFirstAndRefuseNothing(t *testing.T) {
	t.Parallel()
	n := newNode(t, "alone")
	n.retain("first", "")
	time.Sleep(2 * time.Millisecond) // for a later version
	for i := range 20_000 {
		check(t, n.publish(store.Event{Topic: fmt.Sprint("t/", i), Retain: true}))
	}
	n.retain("large", strings.Repeat("x", 1<<20))
	kept, err := n.RetainedIn(everything)
	check(t, err)
	if len(kept) < 1000 || n.retained.bytes > n.retained.maxBytes || kept[0].Seq == 0 {
		t.Fatalf("%d records take %d of %d bytes, and the oldest is number %d", len(kept), n.retained.bytes, n.retained.maxBytes, kept[0].Seq)
	}
	equal(t, "topics", n.Stats().Retained, 1)
}

func TestValuesTravelWithoutTheirEvents(t *testing.T) {
	t.Parallel()
	hub := newNode(t, "hub")
	site := hub.invite("site", registry.Site)
	hub.receive(site.retain("cleared", "1"))
	site.retain("cleared", "")
	site.retain("$odd", "2")
	site.retain("uncovered", "3")
	kept, err := site.RetainedIn(func(_ store.Lane, seq store.Seq) bool { return seq < 3 })
	check(t, err)
	for _, changes := range []bool{true, false} {
		merged := hub.RetainedMerged()
		for _, k := range kept {
			check(t, hub.MergeRetained(k))
		}
		equal(t, "signalled", hub.RetainedMerged() != merged, changes)
	}
	hub.restart()
	equal(t, "values", hub.values("", "#")+hub.values("", "$odd"), "site=2")

	bad := kept[0]
	for _, bad.Data = range [][]byte{nil, kept[0].Data[:5], appendPortable(nil, &store.Event{Topic: "$site/a/b"}), appendPortable(nil, &store.Event{Topic: "a\x00b"})} {
		if hub.MergeRetained(bad) == nil {
			t.Errorf("took %q", bad.Data)
		}
	}
}

type topicSink struct {
	*Service
	topics []string
}

func (s *topicSink) Event(_ *store.Block, m Message) error {
	s.topics = append(s.topics, s.Topic(m))
	return nil
}
func (*topicSink) Missed(_, _, _ uint64) error { return errors.New("events were missed") }
func (*topicSink) CaughtUp() error             { return nil }

func TestCommandShowsUnderItsSiteUntilItGetsThere(t *testing.T) {
	t.Parallel()
	hub := newNode(t, "hub")
	site := hub.invite("site", registry.Site)
	hub.receive(site.retain("a/b", "own"))
	command := hub.retain("$site/site/a/b", "ordered")
	site.receive(command)
	equal(t, "at the hub", hub.values(AnySite, "#"), "site=own")
	equal(t, "at the site", site.values("", "#"), "hub=ordered")
	for n, want := range map[*node]string{hub: "$site/site/a/b", site: ""} {
		sink := &topicSink{Service: n.Service}
		check(t, n.Replay(t.Context(), Selection{Stream: command.Lane.Stream, Filter: "$site/+/a/#"}, sink))
		equal(t, "replayed at "+n.name, strings.Join(sink.topics, " "), want)
	}
	site.receive(hub.retain("$site/site/a/b", ""))
	equal(t, "cleared from above", site.values(AnySite, "#"), "")
}

func TestEachEventGoesToTheStreamThatCapturesIt(t *testing.T) {
	t.Parallel()
	n := newNode(t, "alone")
	def, err := n.registry.AddStream(registry.Stream{Tenant: registry.DefaultTenant, Name: "video", Filters: []string{"video/#"}, Replication: registry.ReplicateLocal})
	check(t, err)
	events, _ := n.registry.Topology().StreamByName(registry.DefaultTenant, registry.EventsName)
	want := []store.Destination{{Stream: def.ID, Reach: store.ReachLocal}, {Stream: events.ID}, {Stream: def.ID, Reach: store.ReachSite, Site: "alone"}}
	var batch Batch
	for _, name := range []string{"video/1", "other", "$site/alone/video/1"} {
		check(t, n.Add(&batch, n.who, &store.Event{Topic: name}))
	}
	blocks := n.blocksOf(func() { check(t, n.Submit(&batch, nil, nil)) })
	for i := range want {
		equal(t, "destination", blocks[i].Lane.Destination, want[i])
	}
}

func TestABatchHoldsTheRoomForItsRetainedValuesUntilItEnds(t *testing.T) {
	n := newNode(t, "hub")
	value := strings.Repeat("x", int(n.retained.maxBytes*2/3))
	add := func(b *Batch, name string) error {
		return n.Add(b, n.who, &store.Event{Topic: name, Payload: []byte(value), Retain: true})
	}
	var first, second Batch
	for how, end := range map[string]func(){"reset": first.Reset, "dropped at QoS 0": func() { first.Hold() }} {
		check(t, add(&first, "a"))
		equal(t, "another batch's value", add(&second, "b"), ErrRetainedFull)
		end()
		equal(t, "the room that is held once it is "+how, n.retained.coming.Load(), 0)
	}
	check(t, add(&first, "a"))
	check(t, n.Submit(&first, nil, nil))
	n.await(func() bool { return n.retained.coming.Load() == 0 })
}
