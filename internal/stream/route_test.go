package stream

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/internal/registry"
	"weir/internal/route"
	"weir/store"
)

func (n *node) addRoute(name string, rule route.Rule) registry.Route {
	n.t.Helper()
	return n.defineRoute(registry.Route{Name: name, Rule: rule})
}

func (n *node) defineRoute(def registry.Route) registry.Route {
	n.t.Helper()
	def, err := n.registry.AddRoute(def)
	check(n.t, err)
	n.routes()
	return def
}

// listed gives events as stream:topic, sorted, with * after a retained one.
func (n *node) listed(blocks []*store.Block) string {
	var all []string
	for _, b := range blocks {
		def, _ := n.registry.Topology().Stream(b.Lane.Stream, b.Lane.Node)
		for _, e := range b.Events {
			all = append(all, def.Name+":"+e.Topic+map[bool]string{true: "*"}[e.Retain])
		}
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

// routed lists what one publish stores.
func (n *node) routed(e store.Event) string {
	n.t.Helper()
	return n.listed(n.blocksOf(func() { check(n.t, n.publish(e)) }))
}

func event(name, payload string) store.Event {
	return store.Event{Topic: name, Payload: []byte(payload), QoS: 1}
}

func TestRoutesCopyAndMoveAsAnEventIsAccepted(t *testing.T) {
	n := newNode(t, "hub")
	n.addStream(registry.Stream{Name: "alarms"})
	n.addStream(registry.Stream{Name: "audit"})
	hot := n.addRoute("hot", route.Rule{Filter: "t/+", When: "json.c > 30", Action: route.Copy, To: "alarms/{site}/{1}"})
	n.addRoute("old", route.Rule{Filter: "legacy/#", Action: route.Move, To: "{1}"})
	n.addRoute("kept", route.Rule{Filter: "o/#", When: "properties.audit == 'yes'", Action: route.Copy, Stream: "audit"})
	n.addRoute("filed", route.Rule{Filter: "f", Action: route.Move, Stream: "audit"})

	equal(t, "cool", n.routed(event("t/a", `{"c": 20}`)), "events:t/a")
	equal(t, "hot", n.routed(event("t/a", `{"c": 40}`)), "alarms:alarms/hub/a events:t/a")
	equal(t, "moved, and then copied", n.routed(event("legacy/t/b", `{"c": 40}`)), "alarms:alarms/hub/b events:t/b")
	equal(t, "not JSON", n.routed(event("t/a", "hot")), "events:t/a")
	equal(t, "a move to a reserved topic", n.routed(event("legacy/$weir/changes", "")), "events:legacy/$weir/changes")
	equal(t, "a command", n.routed(event("$site/hub/legacy/x", "")), "events:legacy/x")
	equal(t, "retained", n.routed(store.Event{Topic: "legacy/r", Payload: []byte("1"), Retain: true}), "events:r*")
	equal(t, "its value", n.values("", "#"), "hub=1")
	equal(t, "to a stream", n.routed(store.Event{Topic: "f", Retain: true}), "audit:f*")
	equal(t, "by property", n.routed(store.Event{Topic: "o/1", Retain: true, Properties: userProperties("audit", "yes")}), "audit:o/1 events:o/1*")

	stats := n.RouteStats(hot)
	equal(t, "counters", fmt.Sprint(stats.Matched, stats.Written, stats.Failed, n.Stats().Accepted), "2 2 1 9")
	equal(t, "the reason names the topic", strings.HasPrefix(stats.LastFailure.Error(), `"t/a": the condition: the payload is not JSON`), true)
	check(t, n.registry.RemoveStream(registry.DefaultTenant, "audit"))
	equal(t, "a move to a removed stream", n.routed(event("f", "")), "events:f")
	check(t, n.registry.RemoveRoute("", "old"))
	equal(t, "after removal", n.routed(event("legacy/x", "")), "events:legacy/x")
}

func TestRoutesKeepToTheirTenant(t *testing.T) {
	n := newNode(t, "hub")
	check(t, n.registry.AddTenant(registry.Tenant{Name: "acme"}))
	n.defineRoute(registry.Route{Tenant: "acme", Name: "m", Rule: route.Rule{Filter: "a", Action: route.Move, To: "b"}})
	def := n.defineRoute(registry.Route{Tenant: "acme", Name: "c", Node: n.key.ID, Rule: route.Rule{Filter: "a", Action: route.Copy, To: "b"}})
	equal(t, "stored", n.routed(event("a", "")), "events:a")
	equal(t, "matched", n.caughtUp(def).Matched, 0)
}

func TestALoopThatTwoNodesMadeApartEnds(t *testing.T) {
	hub := newNode(t, "hub")
	site := hub.invite("site", registry.Site)
	there := hub.addRoute("there", route.Rule{Filter: "a", Action: route.Move, To: "b"})
	site.addRoute("back", route.Rule{Filter: "b", Action: route.Move, To: "a"})
	ping := hub.defineRoute(registry.Route{Name: "ping", Node: site.key.ID, Rule: route.Rule{Filter: "x", Action: route.Copy, To: "y"}})
	site.addRoute("pong", route.Rule{Filter: "y", Action: route.Copy, To: "x"})
	site.learn(hub)
	equal(t, "stored", site.routed(event("a", "")), "events:a")
	equal(t, "looped", site.RouteStats(there).Looped, 1)
	blocks := site.blocksOf(func() {
		check(t, site.publish(event("x", "")))
		site.await(func() bool { return site.RouteStats(ping).Looped == 1 })
	})
	equal(t, "rounds", strings.Count(site.listed(blocks), "events:y"), 4)
}

func TestAResendTakesItsCopiesWithIt(t *testing.T) {
	n := newNode(t, "hub")
	n.addStream(registry.Stream{Name: "orders", DedupeWindow: time.Hour})
	same := n.addRoute("same", route.Rule{Filter: "orders/new", Action: route.Copy, To: "orders/all"})
	n.addRoute("other", route.Rule{Filter: "orders/new", Action: route.Copy, To: "seen"})
	n.addRoute("into", route.Rule{Filter: "web", Action: route.Copy, To: "orders/web"})
	equal(t, "first", n.routed(*withID("orders/new", "1")), "events:seen orders:orders/all orders:orders/new")
	equal(t, "a batch with resends", n.listed(n.blocksOf(func() {
		var b Batch
		for _, e := range []*store.Event{withID("orders/new", "1"), withID("web", "2"), withID("web", "2"), withID("plain", "2")} {
			check(t, n.Add(&b, n.who, e))
		}
		check(t, n.Submit(&b, nil, nil))
	})), "events:plain events:web orders:orders/web")
	equal(t, "written", n.RouteStats(same).Written, 1)
}

func TestABatchLeavesRoomForCopies(t *testing.T) {
	n := newNode(t, "hub")
	var last registry.Route
	for i := range maxRouted + 1 {
		last = n.addRoute(fmt.Sprintf("r%02d", i), route.Rule{Filter: "a", Action: route.Copy, To: fmt.Sprint("b/", i)})
	}
	var b Batch
	add := func(e store.Event) error { return n.Add(&b, n.who, &e) }
	err := add(event("a", strings.Repeat("x", n.MaxEventBytes()/4)))
	equal(t, "copies past the largest write", errors.Is(err, store.ErrTooLarge), true)
	check(t, errors.Join(add(store.Event{Topic: "a"}), add(event("c", ""))))
	equal(t, "dropped at QoS 0", b.Hold(), 1)
	for !b.Full() {
		check(t, add(event("a", "")))
	}
	equal(t, "events", b.Len(), 16)
	check(t, errors.Join(n.Submit(&b, nil, nil), n.store.Apply()))
	equal(t, "stored", n.store.Head(), 1+15*(1+maxRouted))
	equal(t, "by the route past the limit", n.RouteStats(last).Written, 0)
}

func TestAWholeBatchIsStoredWithAllItsCopies(t *testing.T) {
	n := newNode(t, "hub")
	for i := range maxRouted {
		// With this key, nearly every copy needs a block of its own.
		def := n.addStream(registry.Stream{Name: fmt.Sprint("s", i), Partitions: 256, Key: registry.PartitionKey{Level: 2}})
		n.addRoute(def.Name, route.Rule{Filter: "a/+", Action: route.Copy, To: def.Name + "/{1}"})
	}
	var b Batch
	for i := range store.MaxEntries {
		check(t, n.Add(&b, n.who, new(event(fmt.Sprintf("a/%03d", i), strings.Repeat("x", 300)))))
	}
	check(t, errors.Join(n.Submit(&b, nil, nil), n.store.Apply()))
	equal(t, "bytes published", n.meterOf(n.who.Tenant).bytes.Load(), store.MaxEntries*305)
	n.restart()
	equal(t, "copies", len(n.under("s")), store.MaxEntries*maxRouted)
}

func TestAHeldBatchKeepsOnePayloadForAllItsCopies(t *testing.T) {
	n, e := newNode(t, "hub"), event("a", "sent")
	n.addRoute("b", route.Rule{Filter: "a", Action: route.Copy, To: "b"})
	var b Batch
	check(t, n.Add(&b, n.who, &e))
	b.Hold()
	clear(e.Payload)
	equal(t, "payload", string(b.entries[1].Payload), "sent")
	equal(t, "its memory", &b.entries[1].Payload[0], &b.entries[0].Payload[0])
}

// byTopic lists the streams from which a reader of topics takes the events of some blocks.
func (n *node) byTopic(blocks []*store.Block) string {
	return n.listed(slices.DeleteFunc(slices.Clone(blocks), func(b *store.Block) bool { return n.Repeats(At(b, b.Pos)) }))
}

func going(blocks []*store.Block, reaches ...store.Reach) []*store.Block {
	return slices.DeleteFunc(slices.Clone(blocks), func(b *store.Block) bool { return !slices.Contains(reaches, b.Lane.Reach) })
}

func TestEachNodeSeesAnEventOnceHoweverFarItsCopiesGo(t *testing.T) {
	hub := newNode(t, "hub")
	site, other := hub.invite("site", registry.Site), hub.invite("other", registry.Site)
	hub.addStream(registry.Stream{Name: "raw", Replication: registry.ReplicateLocal})
	hub.addStream(registry.Stream{Name: "up"})
	hub.addStream(registry.Stream{Name: "all", Replication: registry.ReplicateEverywhere})
	hub.addRoute("a", route.Rule{Filter: "raw/+", Action: route.Copy, Stream: "up"})
	hub.addRoute("b", route.Rule{Filter: "raw/+", Action: route.Copy, Stream: "all"})
	hub.addRoute("c", route.Rule{Filter: "raw/moved", Action: route.Move, To: "new"})
	atHub := hub.defineRoute(registry.Route{Name: "d", Node: hub.key.ID, Rule: route.Rule{Filter: "raw/+", Action: route.Copy, To: "seen"}})
	site.learn(hub)
	other.learn(hub, site.key.ID)

	blocks := site.blocksOf(func() { check(t, site.publish(event("raw/1", ""))) })
	equal(t, "at the site", site.byTopic(blocks), "raw:raw/1")
	equal(t, "at the hub", hub.byTopic(going(blocks, store.ReachUp, store.ReachEverywhere)), "up:raw/1")
	equal(t, "at another site", other.byTopic(going(blocks, store.ReachEverywhere)), "all:raw/1")
	hub.receive(going(blocks, store.ReachUp, store.ReachEverywhere)...)
	equal(t, "taken by the hub's route", hub.caughtUp(atHub).Matched, 1)
	blocks = site.blocksOf(func() { check(t, site.publish(event("raw/moved", ""))) })
	equal(t, "with the original moved", site.byTopic(blocks), "events:new up:raw/moved")
}

func TestRoutesLeaveTheNodesOwnTopicsAlone(t *testing.T) {
	n := newNode(t, "hub")
	n.addStream(registry.Stream{Name: "audit"})
	n.addRoute("now", route.Rule{Filter: "#", Action: route.Move, Stream: "audit"})
	later := n.defineRoute(registry.Route{Name: "later", Node: n.key.ID, Rule: route.Rule{Filter: "+/#", Action: route.Copy, Stream: "audit"}})
	equal(t, "stored", n.routed(event("$own/a", "")), "events:$own/a")
	equal(t, "matched", n.caughtUp(later).Matched, 0)
}

// BenchmarkRoutes is one publisher of small JSON events, with one route.
func BenchmarkRoutes(b *testing.B) {
	for _, def := range []registry.Route{
		{Name: "none"},
		{Name: "unmatched", Rule: route.Rule{Filter: "other/#", Action: route.Copy, To: "out"}},
		{Name: "move", Rule: route.Rule{Filter: "in/+", Action: route.Move, To: "out/{1}"}},
		{Name: "json", Rule: route.Rule{Filter: "in/+", When: "json.temp > 30", Action: route.Move, To: "out/{1}"}},
		{Name: "downsample", Rule: route.Rule{Filter: "in/+", Action: route.Downsample, To: "out/{1}", Window: time.Hour, Value: "json.temp"}},
	} {
		b.Run(def.Name, func(b *testing.B) {
			n, e := newNode(b, "hub"), event("in/pump", `{"temp": 31.5, "rpm": 1450, "state": "running"}`)
			if def.Filter != "" {
				def = n.defineRoute(def)
			}
			var batch Batch
			b.ResetTimer()
			for i := range b.N {
				if check(b, n.Add(&batch, n.who, &e)); batch.Full() || i == b.N-1 {
					check(b, n.Submit(&batch, nil, nil))
				}
			}
			n.caughtUp(def)
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "events/s")
		})
	}
}
