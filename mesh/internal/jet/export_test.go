package jet

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"weir/internal/natstest"
	"weir/internal/stream"
	"weir/store"
)

func TestAnEventArrivesWithItsSubjectAndHeaders(t *testing.T) {
	_, h := single(t, natstest.Options{})
	h.export(func(o *ExportOptions) { o.Mark = "bridge one" })
	e := store.Event{Topic: "plant 1/v1.2//t", Device: "pump", UnixMilli: 1_800_000_000_123, QoS: 1, Payload: []byte("21.5"), Properties: stream.AppendUserProperty(nil, "unit", "°C")}
	h.publish(upward, e)
	h.awaitExported(h.own(upward), 1)

	all := h.consume()
	same(t, "messages", len(all), 1)
	same(t, "subject", all[0].Subject, "weir.default.events.plant%201.v1%2E2.%.t")
	same(t, "payload", string(all[0].Data), "21.5")
	for name, want := range map[string]string{
		HeaderID: h.own(upward).ID(0).String(), HeaderSite: "hub", HeaderDevice: "pump", HeaderTopic: e.Topic,
		HeaderTime: "2027-01-15T08:00:00.123Z", HeaderProperty: "unit=°C", HeaderExporter: "bridge one", HeaderLate: "",
	} {
		same(t, name, all[0].Header.Get(name), want)
	}
	m, err := Decode(all[0].Subject, all[0].Header)
	check(t, err)
	e.Payload = nil
	same(t, "decoded", m, Message{Event: e, ID: h.own(upward).ID(0).String(), Site: "hub", Exporter: "bridge one"})
	eventually(t, "the count", func() bool { return h.Stats() == Stats{Exported: 1} })
}

func TestAMissingStreamIsCreatedToKeepEventsForSevenDays(t *testing.T) {
	_, h := single(t, natstest.Options{})
	h.export().publish(upward, numbered(0, 1)...)
	h.awaitExported(h.own(upward), 1)
	same(t, "the maximum age", h.stream(eventsStream).CachedInfo().Config.MaxAge, 7*24*time.Hour)
}

func TestTextCannotActAsAHeader(t *testing.T) {
	_, h := single(t, natstest.Options{})
	h.export()
	var events []store.Event
	for _, text := range []string{"x\r\nNats-Rollup: all", " padded ", strings.Repeat(headerBatchID, 2), strings.Repeat(headerBatchSequence, 2), "100%", "a=b"} {
		for range 8 { // headers are written in random order
			properties := stream.AppendUserProperty(stream.AppendUserProperty(nil, "Nats-Rollup", "all"), text, text)
			events = append(events, store.Event{Topic: text, Device: text, Properties: properties})
		}
	}
	h.publish(upward, events...)
	h.awaitExported(h.own(upward), store.Seq(len(events)))
	all := h.consume()
	same(t, "messages", len(all), len(events))
	for i, raw := range all {
		m, err := Decode(raw.Subject, raw.Header)
		check(t, err)
		same(t, "event", m.Event, events[i])
	}
}

func TestEpochsStayInOrderAcrossRestarts(t *testing.T) {
	_, h := single(t, natstest.Options{})
	h.export().publish(upward, numbered(0, 1500)...)
	h.awaitExported(h.own(upward), 1500)
	for _, first := range []int{1500, 3000} {
		h.shut()
		h.open()
		h.publish(upward, numbered(first, first+1500)...)
	}
	h.export().awaitExported(h.own(upward), 1500)
	same(t, "events", h.payloads(), numbers(0, 4500))
	same(t, "checkpoints", h.stream(eventsStream).CachedInfo().State.Msgs-4500, 3)
}

func TestGapsMoveTheCheckpointAndLateFillsShrinkThem(t *testing.T) {
	_, h := single(t, natstest.Options{})
	h.export()
	lane := siteLane(1, 1)
	h.receive(lane, 0, 2)
	h.skip(gap(lane, 2, 8, store.GapElsewhere))
	h.Wake(lane)
	h.awaitExported(lane, 8, gap(lane, 2, 8, store.GapElsewhere))

	h.skip(gap(lane, 8, 9, store.GapDropped))
	h.receive(lane, 9, 10)
	h.receive(lane, 4, 6)
	h.awaitExported(lane, 10, gap(lane, 2, 4, store.GapElsewhere), gap(lane, 6, 8, store.GapElsewhere), gap(lane, 8, 9, store.GapDropped))
	same(t, "events", h.payloads(), []string{"0", "1", "9", "4L", "5L"})
	eventually(t, "an empty backlog", func() bool { return h.Stats() == Stats{Exported: 5} })
}

func TestAGapThatIsFilledFurtherOnIsNeverCalledLost(t *testing.T) {
	_, h := single(t, natstest.Options{MaxBatch: 2})
	lane := siteLane(1, 1)
	h.skip(gap(lane, 0, 2, store.GapElsewhere))
	h.receive(lane, 2, 4)
	h.receive(lane, 0, 2)
	h.sync()
	h.export(func(o *ExportOptions) {
		tell := o.Exported
		o.Exported = func(lane store.Lane, p store.Position) {
			if tell(lane, p); len(p.Gaps) > 0 && p.Gaps[0].Reason.Lost() {
				t.Errorf("reported as lost: %v", p)
			}
		}
	})
	h.awaitExported(lane, 4)
	same(t, "events", h.payloads(), []string{"2", "3", "0L", "1L"})
}

func TestAnEmptyHubResumesFromTheCheckpoint(t *testing.T) {
	c, first := single(t, natstest.Options{})
	lane := siteLane(1, 1)
	first.export().skip(gap(lane, 0, 2, store.GapElsewhere))
	first.receive(lane, 2, 5)
	open := gap(lane, 0, 2, store.GapElsewhere)
	first.awaitExported(lane, 5, open)

	second := newHub(t, c.URL()).export()
	p, err := second.Checkpoint(t.Context(), lane)
	check(t, err)
	same(t, "checkpoint", p, store.Position{End: 5, Gaps: []store.Gap{open}})
	same(t, "reported", second.told(lane), p)
	second.skip(gap(lane, 0, 5, store.GapElsewhere))
	second.Wake(lane)
	second.receive(lane, 3, 7) // the checkpoint falls inside it
	second.receive(lane, 0, 2)
	second.awaitExported(lane, 7)
	same(t, "events", second.payloads(), []string{"2", "3", "4", "5L", "6L", "0L", "1L"})

	p, err = second.Checkpoint(t.Context(), siteLane(2, 1))
	check(t, err)
	same(t, "an unknown lane", p, store.Position{})
}

func TestAHubFillsAGapThatItsRivalRecorded(t *testing.T) {
	c, slow := single(t, natstest.Options{})
	lane := siteLane(1, 1)
	slow.receive(lane, 0, 4)
	quick := newHub(t, c.URL()).export()
	quick.skip(gap(lane, 0, 2, store.GapDropped))
	quick.receive(lane, 2, 3)
	quick.awaitExported(lane, 3, gap(lane, 0, 2, store.GapDropped))
	slow.export().awaitExported(lane, 4)
	same(t, "events", slow.payloads(), []string{"2", "0L", "1L", "3"})
}

func TestABridgeStartsWhereItIsToldAndKeepsItsOwnCheckpoints(t *testing.T) {
	_, h := single(t, natstest.Options{})
	local := store.Destination{Stream: upward.Stream, Reach: store.ReachLocal}
	h.publish(upward, numbered(0, 6)...)
	h.publish(local, numbered(100, 102)...)
	lane := h.own(upward)
	odd := func(o *ExportOptions) {
		o.From, o.Scope, o.Lanes = 2, "odd", func(l store.Lane) bool { return l.Reach == store.ReachUp }
		o.Topic = func(e stream.Message) (string, bool) { return "odd/" + e.Topic, e.Payload[0]%2 == 1 }
	}
	h.export(odd).awaitExported(lane, 6, gap(lane, 0, 2, store.GapBefore))
	same(t, "events", h.payloads(), []string{"3", "5"})
	same(t, "subject", h.consume()[0].Subject, "weir.default.events.odd.a.b")

	h.Release()
	h.publish(upward, numbered(6, 8)...)
	h.export(odd, func(o *ExportOptions) { o.From = h.store.Head() }).awaitExported(lane, 8, gap(lane, 0, 2, store.GapBefore))
	check(t, h.Remove())
	for key := range h.store.State(exportsTable) {
		t.Fatalf("Remove has left %q", key)
	}

	h.export(func(o *ExportOptions) { o.Scope = "all" }).awaitExported(lane, 8)
	same(t, "events", strings.Join(h.payloads(), " "), "3 5 7 0 1 2 3 4 5 100 101 6 7")
}

func TestAThousandSitesShareBatches(t *testing.T) {
	_, h := single(t, natstest.Options{})
	const sites = 1000
	for _, first := range []int{0, 2} {
		for site := 1; site <= sites; site++ {
			h.receive(siteLane(site, 1), first, first+2)
		}
	}
	h.sync()
	h.export()
	for site := 1; site <= sites; site++ {
		h.awaitExported(siteLane(site, 1), 4)
	}
	batches, seen := map[string]bool{}, map[string]string{}
	for _, m := range h.consume() {
		batches[m.Header.Get(headerBatchID)] = true
		seen[m.Header.Get(HeaderSite)] += string(m.Data)
	}
	same(t, "sites", len(seen), sites)
	for site, got := range seen {
		same(t, site, got, "0123")
	}
	if len(batches) > sites/10 {
		t.Fatalf("%d batches", len(batches))
	}
}

func TestABacklogOfSitesTakingTurnsGoesSiteBySite(t *testing.T) {
	for name, server := range map[string]natstest.Options{"in one turn": {}, "in turns that end inside a window": {MaxBatch: 20}} {
		t.Run(name, func(t *testing.T) {
			_, h := single(t, server)
			const sites, epochs, perEpoch = 100, 2, 15
			for i := range epochs * perEpoch {
				for site := 1; site <= sites; site++ {
					h.receiveEvents(siteLane(site*pumpsPerStream, 9-i/perEpoch), i%perEpoch, padded(i, i+1))
				}
			}
			h.sync()
			h.export()
			eventually(t, "the export", func() bool { return h.Stats() == Stats{Exported: sites * epochs * perEpoch} })
			inOrder(t, h, sites, epochs*perEpoch)
			checkpoints := h.stream(eventsStream).CachedInfo().State.LastSeq - sites*epochs*perEpoch
			if server.MaxBatch == 0 && checkpoints > sites*epochs*5/4 {
				t.Fatalf("%d checkpoints for %d lanes", checkpoints, sites*epochs)
			}
		})
	}
}

func TestAStreamThatLacksAFeatureIsNamedAndLeftAlone(t *testing.T) {
	_, h := single(t, natstest.Options{})
	h.create(func(c *jetstream.StreamConfig) { c.AllowAtomicPublish, c.MaxMsgs = false, 77 })
	h.export().publish(upward, numbered(0, 3)...)
	h.awaitTrouble("needs allow_atomic")
	config := h.stream(eventsStream).CachedInfo().Config
	config.AllowAtomicPublish = true
	_, err := h.conn.JetStream().UpdateStream(t.Context(), config)
	check(t, err)
	h.awaitExported(h.own(upward), 3)
	same(t, "the operator's limit", h.stream(eventsStream).CachedInfo().Config.MaxMsgs, 77)
}

func (h *hub) awaitTrouble(text string) {
	h.t.Helper()
	defer func() {
		if h.t.Failed() {
			h.t.Logf("%+v", h.Stats())
		}
	}()
	eventually(h.t, "trouble with "+text, func() bool {
		err := h.Stats().Trouble
		return err != nil && strings.Contains(err.Error(), text)
	})
}
