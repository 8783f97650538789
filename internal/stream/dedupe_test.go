package stream

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/registry"
	"weir/store"
)

func withID(name, id string) *store.Event {
	return &store.Event{Topic: name, Payload: []byte(id), QoS: 1, Properties: userProperties(messageIDProperty, id)}
}

// sendIDs publishes one batch, and returns the payloads that it added to the log.
func (n *node) sendIDs(name string, ids ...string) string {
	n.t.Helper()
	var b Batch
	for _, id := range ids {
		check(n.t, n.Add(&b, n.who, withID(name, id)))
	}
	var stored []string
	for _, block := range n.blocksOf(func() { check(n.t, n.Submit(&b, nil, nil)) }) {
		for _, e := range block.Events {
			stored = append(stored, string(e.Payload))
		}
	}
	return strings.Join(stored, ",")
}

func TestResendsAreRemovedOnlyInTheirOwnStreamAndOnlyWithAWindow(t *testing.T) {
	n := newNode(t, "hub")
	orders := n.addStream(registry.Stream{Name: "orders", DedupeWindow: time.Hour})
	n.addStream(registry.Stream{Name: "refunds", DedupeWindow: time.Hour})
	equal(t, "within a batch", n.sendIDs("orders/a", "1", "2", "1", "", "", "3"), "1,2,,,3")
	equal(t, "on another topic", n.sendIDs("orders/b", "3", "4", "2"), "4")
	equal(t, "in another stream", n.sendIDs("refunds/a", "1"), "1")
	equal(t, "with no window", n.sendIDs("other", "1", "1"), "1,1")
	equal(t, "counters", n.DedupeStats(orders.ID), DedupeStats{Duplicates: 3})
	equal(t, "accepted", n.Stats().Accepted, 9)
	n.restart()
	equal(t, "after a restart", n.sendIDs("orders/a", "1", "4", "5"), "5")

	_, err := n.registry.SetStream(orders.Tenant, orders.Name, func(s *registry.Stream) { s.DedupeWindow = 0 })
	check(t, err)
	equal(t, "once the window is off", n.sendIDs("orders/a", "1"), "1")
	n.expireIDs()
	n.settle()
	equal(t, "records", len(maps.Collect(n.store.State(idTable))), 1)
}

func TestAWindowRunsFromTheFirstEventAndAChangeAppliesToIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, "hub")
		orders := n.addStream(registry.Stream{Name: "orders", DedupeWindow: time.Minute})
		lasts := func(window time.Duration) {
			t.Helper()
			pass(window - time.Millisecond)
			equal(t, "just within the window", n.sendIDs("orders/a", "1"), "")
			pass(time.Millisecond)
			equal(t, "at its end", n.sendIDs("orders/a", "1"), "1")
		}
		n.sendIDs("orders/a", "1")
		lasts(time.Minute)
		for _, window := range []time.Duration{2 * time.Minute, time.Second} {
			_, err := n.registry.SetStream(orders.Tenant, orders.Name, func(s *registry.Stream) { s.DedupeWindow = window })
			check(t, err)
			lasts(window)
		}
	})
}

func TestAnEventThatWasRefusedIsNoResendWhenItComesAgain(t *testing.T) {
	n := newNode(t, "hub")
	n.addStream(registry.Stream{Name: "orders", DedupeWindow: time.Hour})
	n.sendIDs("orders/a", "1")
	var b Batch
	check(t, errors.Join(n.Add(&b, n.who, withID("orders/a", "1")), n.Add(&b, n.who, withID("orders/a", "2"))))
	n.store.SetGate(store.GateShut)
	equal(t, "refused", errors.Is(n.Submit(&b, nil, nil), store.ErrFull), true)
	equal(t, "events still in the batch", b.Len(), 2)
	n.store.SetGate(store.GateOpen)
	equal(t, "stored", n.sendIDs("orders/a", "1", "2"), "2")
}

func TestConnectionsThatRaceStoreEachIDOnce(t *testing.T) {
	const ids = 500
	n := newNode(t, "hub")
	n.addStream(registry.Stream{Name: "orders", DedupeWindow: time.Hour})
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			for i := range ids {
				if err := n.publish(*withID("orders/a", fmt.Sprint(i))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	n.settle()
	equal(t, "events", n.store.Head(), ids)
}

func TestAtTheLimitAFloodForgetsItsOwnOldestIDs(t *testing.T) {
	const limit, flood = store.MinDisk / 10_000, 3 * store.MinDisk / 10_000
	n := newNode(t, "hub")
	n.addStream(registry.Stream{Name: "quiet", DedupeWindow: time.Hour})
	noisy := n.addStream(registry.Stream{Name: "noisy", DedupeWindow: time.Hour})
	n.sendIDs("quiet/a", "1")
	room := n.store.StateRoom()
	for i := range flood {
		check(t, n.publish(*withID("noisy/a", fmt.Sprint(i))))
	}
	n.settle()
	equal(t, "forgotten", n.DedupeStats(noisy.ID).Forgotten, flood+1-limit)
	if used := room - n.store.StateRoom(); used > n.store.MaxStateBytes()/7 {
		t.Errorf("the ids take %d bytes of state", used)
	}
	n.restart()
	equal(t, "the quiet stream's resend", n.sendIDs("quiet/a", "1"), "")
	equal(t, "the flood's oldest and newest", n.sendIDs("noisy/a", "0", fmt.Sprint(flood-1)), "0")
}

func TestTheIDsBookkeepingAgreesWithItself(t *testing.T) {
	n, random := newNode(t, "hub"), rand.New(rand.NewPCG(1, 2))
	var m messageIDs
	check(t, m.load(n.store))
	m.limit = 40
	for step := range uint64(3000) {
		r := newRun{senderKey{store.StreamID(random.IntN(3)), random.Uint32N(10)}, 0, run{number: step, at: store.Instant(step)}}
		for i := range 1 + random.IntN(3) {
			r.digests = append(r.digests, digest{byte(step), byte(step >> 8), byte(i)})
		}
		if m.remember(r); step%50 == 0 {
			m.expire(r.at, func(store.StreamID) time.Duration { return 15 * time.Millisecond })
		}
		ids, runs := 0, 0
		for _, s := range m.senders {
			ids, runs = ids+s.ids, runs+len(s.runs)
			largest := m.streams[s.stream].largest
			equal(t, "in its place in the heap", largest[s.heapSlot-1] == s && s.ids <= largest[0].ids, true)
		}
		equal(t, "ids", [3]int{m.ids, len(m.seen), min(ids, m.limit)}, [3]int{ids, ids, ids})
		equal(t, "runs held or stale", runs+len(m.stale), int(step)+1)
	}
}

func TestManySmallSendersOfOneStreamPushOutNoIDsOfAnother(t *testing.T) {
	var m messageIDs
	check(t, m.load(newNode(t, "hub").store))
	m.limit = 100
	m.remember(newRun{senderKey{stream: 1}, time.Hour, run{digests: []digest{{0, 1}, {0, 2}, {0, 3}}}})
	for i := range uint32(200) {
		m.remember(newRun{senderKey{2, i}, time.Hour, run{number: uint64(i + 1), digests: []digest{{byte(i + 1)}}}})
	}
	equal(t, "ids of the two streams", [2]int{m.streams[1].ids, m.streams[2].ids}, [2]int{3, 97})
}
