package jet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"weir/internal/natstest"
	"weir/internal/registry"
	"weir/internal/testkit"
	"weir/internal/wire"
	"weir/store"
)

const eventsStream = "weir_default_events"

var upward = store.Destination{Stream: registry.EventsID}

var check = testkit.NoError

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if g, w := fmt.Sprint(got), fmt.Sprint(want); g != w {
		t.Fatalf("%s: got %.600s, want %.600s", what, g, w)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	testkit.Eventually(t, time.Minute, what, done)
}

func logger() *slog.Logger {
	if testing.Verbose() {
		return slog.New(slog.NewTextHandler(os.Stderr, nil))
	}
	return slog.New(slog.DiscardHandler)
}

func dial(t testing.TB, a Access) *Conn {
	t.Helper()
	c, err := Dial(a, "test", logger())
	check(t, err)
	t.Cleanup(c.Close)
	return c
}

// hub is a node's store and registry, with its own connection and one exporter at a time.
type hub struct {
	t        testing.TB
	dir      string
	maxDisk  int64
	key      registry.Key
	conn     *Conn
	store    *store.Store
	registry *registry.Registry
	*Exporter

	heard    sync.Mutex
	reported map[store.Lane]store.Position
}

func newHub(t testing.TB, url string) *hub { return newHubWithDisk(t, url, store.MinDisk) }

func newHubWithDisk(t testing.TB, url string, maxDisk int64) *hub {
	key, err := registry.LoadKey(t.TempDir())
	check(t, err)
	h := &hub{t: t, dir: t.TempDir(), maxDisk: maxDisk, key: key, conn: dial(t, Access{URL: url})}
	h.open()
	t.Cleanup(h.shut)
	return h
}

func (h *hub) open() {
	var err error
	h.store, err = store.Open(store.Options{Dir: h.dir, Node: h.key.ID, MaxDisk: h.maxDisk, Log: slog.New(slog.DiscardHandler)})
	check(h.t, err)
	h.registry, err = registry.Open(h.store, h.key, "hub")
	check(h.t, err)
}

func (h *hub) shut() {
	if h.Exporter != nil {
		h.Close()
	}
	check(h.t, h.store.Close())
}

func (h *hub) export(adjust ...func(*ExportOptions)) *hub {
	h.t.Helper()
	h.reported = map[store.Lane]store.Position{}
	opts := ExportOptions{Conn: h.conn, Store: h.store, Registry: h.registry, Log: logger(), Name: "the test's export"}
	opts.Exported = func(lane store.Lane, p store.Position) {
		h.heard.Lock()
		defer h.heard.Unlock()
		h.reported[lane] = p
	}
	for _, f := range adjust {
		f(&opts)
	}
	var err error
	h.Exporter, err = Export(opts)
	check(h.t, err)
	return h
}

func (h *hub) own(d store.Destination) store.Lane {
	return store.Lane{Origin: h.store.Origin(), Destination: d}
}

// publish stores events of the hub's own.
func (h *hub) publish(d store.Destination, events ...store.Event) {
	h.t.Helper()
	for some := range slices.Chunk(events, store.MaxEntries) {
		var w store.Write
		for _, e := range some {
			w.Entries = append(w.Entries, store.Entry{Destination: d, Event: e})
		}
		check(h.t, h.store.Submit(w))
	}
	h.sync()
}

func (h *hub) sync() { check(h.t, h.store.Apply()) }

// numbered returns events whose payloads are the numbers from first up to end.
func numbered(first, end int) (events []store.Event) {
	for i := first; i < end; i++ {
		events = append(events, store.Event{Topic: "a/b", QoS: 1, Payload: []byte(strconv.Itoa(i))})
	}
	return events
}

func siteLane(node, epoch int) store.Lane {
	return store.Lane{Origin: store.Origin{Node: store.NodeID(node), Epoch: store.Epoch(epoch)}, Destination: upward}
}

// receive queues a block from a site, whose payloads are its numbers in the lane.
func (h *hub) receive(lane store.Lane, first, end int) {
	h.receiveEvents(lane, first, numbered(first, end))
}

// receiveEvents writes the form in which a block travels, since only a store can make one otherwise.
func (h *hub) receiveEvents(lane store.Lane, first int, events []store.Event) {
	h.t.Helper()
	data, err := lane.AppendBinary(nil)
	check(h.t, err)
	data = append(wire.AppendUint(wire.AppendUint(data, first), len(events)), 0, 0)
	if first == 0 {
		data = wire.AppendFixed(data, uint64(0))
	}
	data = append(data, 0)
	for _, e := range events {
		const atQoS1WithTopicAndPublisher = 1 | 8 | 16
		data = wire.AppendBytes(wire.AppendBytes(append(data, atQoS1WithTopicAndPublisher), e.Topic), e.Device)
		data = wire.AppendBytes(wire.AppendBytes(data, e.Client), e.Payload)
	}
	var b store.Block
	check(h.t, b.UnmarshalBinary(wire.Seal(data, 0)))
	check(h.t, h.store.Receive(context.Background(), &b, nil))
}

func gap(lane store.Lane, first, end store.Seq, reason store.GapReason) store.Gap {
	return store.Gap{Lane: lane, Range: store.Range{First: first, End: end}, Reason: reason}
}

func (h *hub) skip(g store.Gap) {
	check(h.t, h.store.Skip(context.Background(), g, nil))
	h.sync()
}

func (h *hub) told(lane store.Lane) store.Position {
	h.heard.Lock()
	defer h.heard.Unlock()
	return h.reported[lane]
}

// awaitExported waits until Exported has been told just this.
func (h *hub) awaitExported(lane store.Lane, end store.Seq, gaps ...store.Gap) {
	h.t.Helper()
	defer func() {
		if h.t.Failed() {
			h.t.Logf("Exported was told %v; %+v", h.told(lane), h.Stats())
		}
	}()
	eventually(h.t, fmt.Sprint("a checkpoint at ", end, gaps), func() bool {
		p := h.told(lane)
		return p.End == end && slices.Equal(p.Gaps, gaps)
	})
}

// stream waits out any election.
func (h *hub) stream(name string) (s jetstream.Stream) {
	h.t.Helper()
	eventually(h.t, "stream "+name, func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		var err error
		s, err = h.conn.JetStream().Stream(ctx, name)
		return err == nil
	})
	return s
}

func (h *hub) create(adjust func(*jetstream.StreamConfig)) {
	h.t.Helper()
	config := StreamConfig("default", "events")
	adjust(&config)
	_, err := h.conn.Ensure(context.Background(), config)
	check(h.t, err)
}

// consume returns all that a plain consumer of weir.> finds in the default stream.
func (h *hub) consume() (all []*nats.Msg) {
	h.t.Helper()
	var c jetstream.Consumer
	eventually(h.t, "a consumer", func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		var err error
		c, err = h.stream(eventsStream).CreateConsumer(ctx, jetstream.ConsumerConfig{FilterSubject: "weir.>", AckPolicy: jetstream.AckNonePolicy, InactiveThreshold: time.Minute})
		return err == nil
	})
	pending := h.countEvents()
	if n := c.CachedInfo().NumPending; n != uint64(pending) {
		h.t.Logf("the consumer's replica has %d of the leader's %d events so far", n, pending)
	}
	for len(all) < pending {
		batch, err := c.Fetch(min(pending-len(all), 5000))
		check(h.t, err)
		before := len(all)
		for m := range batch.Messages() {
			all = append(all, &nats.Msg{Subject: m.Subject(), Header: m.Headers(), Data: m.Data()})
		}
		if check(h.t, batch.Error()); len(all) == before {
			check(h.t, errors.New("the consumer got fewer events than were pending"))
		}
	}
	return all
}

// countEvents asks the stream's leader, since a consumer may be placed on a replica that is still catching up.
func (h *hub) countEvents() (n int) {
	h.t.Helper()
	var info *jetstream.StreamInfo
	eventually(h.t, "the leader's count", func() bool {
		var err error
		info, err = h.stream(eventsStream).Info(h.t.Context(), jetstream.WithSubjectFilter("weir.>"))
		return err == nil && FromLeader(info)
	})
	for _, messages := range info.State.Subjects {
		n += int(messages)
	}
	return n
}

// payloads lists those in the default stream, with an L after a late one.
func (h *hub) payloads() (all []string) {
	for _, m := range h.consume() {
		if m.Header.Get(HeaderLate) == yes {
			m.Data = append(m.Data, 'L')
		}
		all = append(all, string(m.Data))
	}
	return all
}

func numbers(first, end int) (all []string) {
	for i := first; i < end; i++ {
		all = append(all, strconv.Itoa(i))
	}
	return all
}

// single starts a server and a hub.
func single(t *testing.T, o natstest.Options) (*natstest.Cluster, *hub) {
	t.Parallel()
	c := natstest.Start(t, o)
	return c, newHub(t, c.URL())
}
