package registry

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/internal/testkit"
	"weir/store"
)

func (n *testNode) setPriority(name string, p Priority) {
	n.t.Helper()
	_, err := n.SetStream(DefaultTenant, name, func(s *Stream) { s.Priority = p })
	must(n.t, err)
}

func (n *testNode) wantPriority(topic, name string, p Priority) {
	n.t.Helper()
	if s := n.wantCapture(topic, name); s.Priority != p {
		n.t.Fatalf("at %s, %s has priority %s, want %s", n.Self().Name, name, s.Priority, p)
	}
}

func TestMostSpecificFilterCapturesWithoutAllocating(t *testing.T) {
	n := newNode(t, "hub")
	for name, filter := range map[string]string{"all": "a/#", "one": "a/+", "exact": "a/b", "left": "+/b/c", "deep": "a/+/c", "sys": "$sys/x"} {
		n.addStream(name, filter)
	}
	for topic, name := range map[string]string{
		"a": "all", "a/b": "exact", "a/x": "one", "a/b/c": "deep", "a/b/d": "all", "z/b/c": "left", "z": "events", "$sys/x": "sys", "$sys/b/c": "events",
	} {
		n.wantCapture(topic, name)
	}
	if _, ok := n.Topology().Capture("other", "a"); ok {
		t.Error("an unknown tenant has a stream")
	}
	if allocs := testing.AllocsPerRun(10, func() { n.Topology().Capture(DefaultTenant, "a/b/d") }); allocs > 0 {
		t.Errorf("Capture allocates %v times", allocs)
	}
}

func TestBadStreamsAreRefused(t *testing.T) {
	n := newNode(t, "hub")
	n.addStream("alarms", "alarm/#")
	for text, s := range map[string]Stream{
		"without $site": {Name: "x", Filters: []string{"$site/+/a"}},
		"last level":    {Name: "x", Filters: []string{"#/a"}},
		"257 filters":   {Name: "x", Filters: slices.Repeat([]string{"a"}, maxFilters+1)},
		"shorter":       {Name: "x", Filters: slices.Repeat([]string{strings.Repeat("a", 8000)}, 9)},
		"-1 partitions": {Name: "x", Partitions: -1},
		`"urgent"`:      {Name: "x", Priority: "urgent"},
		"contains '/'":  {Name: "a/b"},
	} {
		_, err := n.AddStream(s)
		wantRefusal(t, err, ErrInvalid, text)
	}
	_, err := n.AddStream(Stream{Name: "x", Filters: []string{"alarm/#"}})
	wantRefusal(t, err, ErrExists, `"alarms" already captures`)
	_, err = n.AddStream(Stream{Name: EventsName})
	wantRefusal(t, err, ErrExists, "already exists")
	_, err = n.SetStream(DefaultTenant, "alarms", func(s *Stream) { s.Partitions = 2 })
	wantRefusal(t, err, ErrInvalid, "cannot change")
	_, err = n.SetStream(DefaultTenant, EventsName, func(s *Stream) { s.Filters = []string{"a"} })
	wantRefusal(t, err, ErrInvalid, "no filters")
	wantRefusal(t, n.RemoveStream(DefaultTenant, EventsName), ErrInvalid, "cannot be removed")
	wantRefusal(t, n.RemoveStream(DefaultTenant, "x"), ErrNotFound, "no stream")
}

func TestAnAgeOrAWindowIsFromASecondToAHundredYears(t *testing.T) {
	const century = 100 * 365 * 24 * time.Hour
	n := newNode(t, "hub")
	n.addStream("alarms", "alarm/#")
	for what, with := range map[string]func(Stream, time.Duration) Stream{
		"maximum age":            func(s Stream, d time.Duration) Stream { s.MaxAge = d; return s },
		"window for message ids": func(s Stream, d time.Duration) Stream { s.DedupeWindow = d; return s },
	} {
		set := func(d time.Duration) error {
			_, err := n.SetStream(DefaultTenant, "alarms", func(s *Stream) { *s = with(*s, d) })
			return err
		}
		for _, d := range []time.Duration{time.Second, century, 0} {
			must(t, set(d))
		}
		for _, d := range []time.Duration{-time.Second, time.Second - 1, century + 1, math.MaxInt64} {
			_, err := n.AddStream(with(Stream{Name: "x"}, d))
			wantRefusal(t, err, ErrInvalid, what+": give between 1s and 100 years")
			wantRefusal(t, set(d), ErrInvalid, what+": give between 1s and 100 years")
		}
	}
}

func TestSitesOwnSettingHoldsUntilAHubNextSetsTheStream(t *testing.T) {
	cloud := newNode(t, "cloud")
	region := cloud.add("region", Site)
	site := region.add("site", Site)
	id := cloud.addStream("alarms", "alarm/#").ID
	settle(cloud, region, site)
	site.setPriority("alarms", PriorityLow)
	site.setPriority("alarms", PriorityHigh)
	site.setPriority(EventsName, PriorityLow)
	settle(cloud, region, site)
	site.wantPriority("alarm/a", "alarms", PriorityHigh)
	region.wantPriority("alarm/a", "alarms", PriorityNormal)
	cloud.wantPriority("x", EventsName, PriorityNormal)
	if s, _ := cloud.Topology().Stream(id, site.key.ID); s.Priority != PriorityHigh || s.DefinedBy != site.key.ID {
		t.Errorf("the cloud takes the site's stream for %+v", s)
	}

	cloud.setPriority("alarms", PriorityLow)
	settle(cloud, region, site)
	site.restart()
	site.wantPriority("alarm/a", "alarms", PriorityLow)

	must(t, cloud.RemoveStream(DefaultTenant, "alarms"))
	settle(cloud, region, site)
	site.wantCapture("alarm/a", EventsName)
	for _, n := range []*testNode{cloud, site} {
		if s, ok := n.Topology().StreamByName(DefaultTenant, "alarms"); !ok || s.Captures || len(n.Topology().Streams()) != 2 {
			t.Errorf("the removed stream is %+v, among %+v", s, n.Topology().Streams())
		}
	}
	if again := cloud.addStream("alarms", "b"); again.ID != id {
		t.Error("the stream came back with another id")
	}
}

func TestStreamOfAnOriginIsReadableAndCapturesNothing(t *testing.T) {
	hub := newNode(t, "hub")
	a, b := hub.add("a", Site), hub.add("b", Site)
	twin := a.add("a2", Twin)
	news := twin.addStream("news", "news/#")
	settle(hub, a, b, twin)
	if _, known := b.Node(a.key.ID); known || len(b.Topology().Streams()) != 2 {
		t.Fatal("a site knows of its sibling")
	}
	must(t, hub.tell(b, twin.key.ID))
	for _, n := range []*testNode{hub, b} {
		n.wantCapture("news/x", EventsName)
		s, ok := n.Topology().Stream(news.ID, twin.key.ID)
		if origin, _ := n.Node(twin.key.ID); !ok || s.Name != "news" || s.Captures || origin.Site != "a" || origin.Removed {
			t.Errorf("%s has %+v from %+v", n.Self().Name, s, origin)
		}
	}
	if own := b.addStream("news", "news/#"); own.ID != news.ID {
		t.Error("one name made two streams")
	}
}

func TestSecondHubLearnsTheStreamsOfTheFirst(t *testing.T) {
	top, first, second := newNode(t, "top"), newNode(t, "first"), newNode(t, "second")
	site := first.add("site", Site).join(second.join(top, Site), Site)
	id := first.addStream("alarms", "alarm/#").ID
	first.setPriority("alarms", PriorityHigh)
	settle(top, first, second, site)
	if s, _ := top.Topology().Stream(id, site.key.ID); s.Priority != PriorityHigh {
		t.Errorf("above the second hub, the stream is %+v", s)
	}
	second.wantCapture("alarm/a", EventsName)
	_, err := second.AddStream(Stream{Name: "alarms", Filters: []string{"alarm/#"}, Priority: PriorityLow})
	must(t, err)
	settle(top, first, second, site)
	site.wantPriority("alarm/a", "alarms", PriorityLow)
}

func TestNoVersionIsTheLast(t *testing.T) {
	hub := newNode(t, "hub")
	wild, tame, peer := hub.add("wild", Site), hub.add("tame", Site), hub.add("peer", Peer)
	hub.addStream("alarms", "alarm/#")
	claim := func(n *testNode, version uint64) error {
		return hub.Merge(n.key.ID, [][]byte{forgeStream(n.key, n.key.ID, "alarms", version)})
	}
	wantRefusal(t, claim(wild, math.MaxUint64), ErrInvalid, "impossible version")
	must(t, claim(wild, freeVersions+2*versionStep))
	hub.setPriority("alarms", PriorityHigh)
	settle(hub, tame, peer)
	tame.wantPriority("alarm/a", "alarms", PriorityHigh)

	must(t, claim(peer, freeVersions+2*versionStep))
	_, err := hub.SetStream(DefaultTenant, "alarms", func(s *Stream) { s.Filters, s.Priority = []string{"alarm/#"}, PriorityLow })
	must(t, err)
	for range 2 {
		err = hub.tell(tame)
	}
	must(t, err)
	tame.wantPriority("alarm/a", "alarms", PriorityLow)
}

func TestOneSiteCannotUseUpTheStreams(t *testing.T) {
	if testkit.RanCapped(t, 30) {
		return
	}
	hub := newNode(t, "hub")
	greedy, other := hub.add("greedy", Site), hub.add("other", Site)
	var records [][]byte
	for i := range 1000 {
		records = append(records, forgeStream(greedy.key, greedy.key.ID, fmt.Sprint("s", i), 1))
	}
	wantRefusal(t, hub.Merge(greedy.key.ID, records), ErrInvalid, "one site may add 250")
	wantRefusal(t, hub.Merge(greedy.key.ID, records), ErrInvalid, "one site may add 250")
	other.addStream("alarms", "alarm/#")
	must(t, other.tell(hub))
	if got := len(hub.Topology().Streams()); got != 250+3 {
		t.Errorf("the hub knows %d streams", got)
	}
}

func TestReplicationGivesTheReach(t *testing.T) {
	for r, want := range map[Replication]store.Reach{ReplicateUp: store.ReachUp, ReplicateLocal: store.ReachLocal, ReplicateEverywhere: store.ReachEverywhere} {
		if got := (Stream{Replication: r}).Reach(); got != want {
			t.Errorf("%s reaches %d", r, got)
		}
	}
}

func TestHubCannotSpreadOneSitesStreamByChangingIt(t *testing.T) {
	hub := newNode(t, "hub")
	a, b := hub.add("a", Site), hub.add("b", Site)
	a.addStream("video", "cam/#")
	settle(hub, a, b)
	_, err := hub.SetStream(DefaultTenant, "video", func(s *Stream) { s.Priority = PriorityLow })
	wantRefusal(t, err, ErrInvalid, `is defined at "a"`)
	settle(hub, a, b)
	b.wantCapture("cam/1", EventsName)
}
