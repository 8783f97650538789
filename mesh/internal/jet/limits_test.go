package jet

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"weir/internal/natstest"
	"weir/internal/registry"
	"weir/internal/stream"
	"weir/store"
)

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // never fails
	return b
}

// fillDisk publishes large events until the store refuses or there are enough, and returns how many it took.
func (h *hub) fillDisk(d store.Destination, enough int) (stored int) {
	for payload := noise(500 << 10); stored < enough; stored++ {
		err := h.store.Submit(store.Write{Entries: []store.Entry{{Destination: d, Event: store.Event{Topic: "big", Payload: payload}}}})
		if errors.Is(err, store.ErrFull) {
			break
		}
		check(h.t, err)
		h.sync()
	}
	return stored
}

func (h *hub) addStream(s registry.Stream) store.Destination {
	s.Filters = []string{s.Name + "/#"}
	s, err := h.registry.AddStream(s)
	check(h.t, err)
	return store.Destination{Stream: s.ID}
}

func TestADropOldestStreamLosesItsOldestAndSaysSo(t *testing.T) {
	c, h := single(t, natstest.Options{})
	c.Kill(0)
	lossy := h.addStream(registry.Stream{Name: "lossy", WhenFull: registry.DropOldest})
	h.export()
	check(t, h.store.StartRetention())
	const published = 160
	same(t, "events taken", h.fillDisk(lossy, published), published)
	c.Restart(0)
	lane := h.own(lossy)
	eventually(t, "the export", func() bool { return h.told(lane).End == published })
	var dropped uint64
	for _, g := range h.told(lane).Gaps {
		same(t, "reason", g.Reason, store.GapDropped)
		dropped += g.Len()
	}
	if stored := h.stream("weir_default_lossy").CachedInfo().State.Msgs - 1; dropped == 0 || stored+dropped != published {
		t.Fatalf("%d stored and %d dropped", stored, dropped)
	}
}

func TestAFullStreamRefusesAndHoldsUpNoOther(t *testing.T) {
	for name, servers := range map[string]int{"one server": 1, "a cluster": 3} {
		t.Run(name, func(t *testing.T) {
			_, h := single(t, natstest.Options{Servers: servers})
			h.create(func(c *jetstream.StreamConfig) { c.MaxMsgs = 100 })
			other := h.addStream(registry.Stream{Name: "other"})
			h.export().publish(upward, numbered(0, 300)...)
			h.awaitTrouble("is full")
			h.publish(other, numbered(0, 5)...)
			h.awaitExported(h.own(other), 5)
			eventually(t, "the stream to fill", func() bool { return h.told(h.own(upward)).End > 50 })

			config := h.stream(eventsStream).CachedInfo().Config
			config.MaxMsgs = -1
			_, err := h.conn.JetStream().UpdateStream(t.Context(), config)
			check(t, err)
			h.awaitExported(h.own(upward), 300)
			same(t, "events", h.payloads(), numbers(0, 300))
			eventually(t, "the trouble to pass", func() bool { return h.Stats() == Stats{Exported: 305} })
		})
	}
}

// padded is numbered with a kilobyte in each event's topic.
func padded(first, end int) []store.Event {
	events := numbered(first, end)
	for i := range events {
		events[i].Topic = strings.Repeat("x", 1000)
	}
	return events
}

func TestAFullClusterHoldsEventsBackUntilItHasRoom(t *testing.T) {
	c, h := single(t, natstest.Options{Servers: 3, MaxStore: 1 << 20})
	h.publish(upward, padded(0, 1500)...)
	h.export()
	// A replica that runs out of room shuts its JetStream down, so the stream may lose its leader before that has refused anything.
	leaderless := false
	eventually(t, "trouble for want of room", func() bool {
		trouble := fmt.Sprint(h.Stats().Trouble)
		leaderless = strings.Contains(trouble, "out of storage")
		return leaderless || strings.Contains(trouble, "is full")
	})
	if c.RaiseMaxStore(1 << 30); leaderless {
		for i := range c.URLs() {
			c.Restart(i)
		}
	}
	h.awaitExported(h.own(upward), 1500)
	same(t, "events", h.payloads(), numbers(0, 1500))
}

func TestWhatAFullServerKeptOfABatchIsNotRepeated(t *testing.T) {
	for name, restart := range map[string]bool{"by the same exporter": false, "by the next": true} {
		t.Run(name, func(t *testing.T) {
			c, h := single(t, natstest.Options{MaxStore: 200_000})
			h.publish(upward, padded(0, 300)...)
			h.export()
			// The second limit falls inside a batch too.
			for _, limit := range []int{200_000, 400_000} {
				eventually(t, "the server to fill", func() bool { return h.stream(eventsStream).CachedInfo().State.Bytes > uint64(limit) })
				h.awaitTrouble("is full")
				if restart {
					h.Release()
				}
				if c.RaiseMaxStore(2 * limit); restart {
					h.export()
				}
			}
			h.awaitExported(h.own(upward), 300)
			same(t, "events", h.payloads(), numbers(0, 300))
		})
	}
}

func TestARemnantThatWasDeletedIsExportedAfterAll(t *testing.T) {
	c, h := single(t, natstest.Options{MaxStore: 200_000})
	h.publish(upward, padded(0, 300)...)
	h.export().awaitTrouble("is full")
	eventually(t, "the remnant to be found", func() bool {
		to, err := h.target(t.Context(), upward.Stream)
		return err == nil && len(to.remnants) > 0
	})
	c.RaiseMaxStore(1 << 30)
	h.awaitExported(h.own(upward), 300)
	check(t, h.conn.JetStream().DeleteStream(t.Context(), eventsStream))
	h.create(func(*jetstream.StreamConfig) {})
	h.publish(upward, padded(300, 301)...)
	h.awaitExported(h.own(upward), 301)
	same(t, "events", h.payloads(), numbers(0, 301))
}

func TestBatchesShrinkToTheServersLimit(t *testing.T) {
	_, h := single(t, natstest.Options{MaxBatch: 30})
	h.publish(upward, numbered(0, 200)...)
	h.export().awaitExported(h.own(upward), 200)
	same(t, "events", h.payloads(), numbers(0, 200))
}

func TestWhatIsTooLargeIsSetAsideAndBlocksNothing(t *testing.T) {
	long := strings.Repeat("x", 40_000)
	manyProperties := stream.AppendUserProperty(stream.AppendUserProperty(nil, "a", long), "b", long)
	for name, c := range map[string]struct {
		server natstest.Options
		stream jetstream.StreamConfig
		event  store.Event
	}{
		"for the server":           {server: natstest.Options{MaxPayload: 4096}, event: store.Event{Topic: "t", Payload: noise(50_000)}},
		"only with its headers":    {server: natstest.Options{MaxPayload: 4096}, event: store.Event{Topic: "t", Payload: noise(4090)}},
		"for the stream's message": {stream: jetstream.StreamConfig{MaxMsgSize: 2000}, event: store.Event{Topic: "t", Payload: noise(3000)}},
		"for the whole stream":     {stream: jetstream.StreamConfig{MaxBytes: 20_000}, event: store.Event{Topic: "t", Payload: noise(30_000)}},
		"in its properties":        {event: store.Event{Topic: "t", Payload: noise(5), Properties: manyProperties}},
		"in its topic":             {server: natstest.Options{MaxPayload: 4096}, event: store.Event{Topic: long[:8000], Payload: noise(5)}},
		"and malformed":            {server: natstest.Options{MaxPayload: 4096}, event: store.Event{Topic: "t", Payload: noise(5000), Properties: []byte{38, 0, 9}}},
		"or malformed":             {event: store.Event{Topic: "t", Payload: noise(5), Properties: []byte{38, 0, 9}}},
	} {
		t.Run(name, func(t *testing.T) {
			_, h := single(t, c.server)
			h.create(func(s *jetstream.StreamConfig) { s.MaxMsgSize, s.MaxBytes = c.stream.MaxMsgSize, c.stream.MaxBytes })
			h.export().publish(upward, numbered(0, 1)[0], c.event, numbered(2, 3)[0])
			h.awaitExported(h.own(upward), 3)
			same(t, "events", h.payloads(), []string{"0", "", "2"})
			eventually(t, "the count", func() bool { return h.Stats() == Stats{Exported: 3, SetAside: 1} })

			bucket, err := h.conn.JetStream().ObjectStore(t.Context(), AsideBucket)
			check(t, err)
			object := h.consume()[1].Header.Get(HeaderSetAside)
			payload, err := bucket.GetBytes(t.Context(), object)
			check(t, err)
			same(t, "the payload is intact", bytes.Equal(payload, c.event.Payload), true)
			if c.event.Properties != nil || c.event.Topic != "t" {
				encoded, err := bucket.GetBytes(t.Context(), object+".headers")
				check(t, err)
				var whole asideHeaders
				check(t, json.Unmarshal(encoded, &whole))
				same(t, "properties", whole.Properties, c.event.Properties)
				same(t, "topic", whole.Headers.Get(HeaderTopic), c.event.Topic)
			}
		})
	}
}

func TestALimitThatIsLoweredLaterIsNoticed(t *testing.T) {
	_, h := single(t, natstest.Options{})
	h.export().publish(upward, numbered(0, 1)...)
	h.awaitExported(h.own(upward), 1)
	config := h.stream(eventsStream).CachedInfo().Config
	config.MaxMsgSize = 2000
	_, err := h.conn.JetStream().UpdateStream(t.Context(), config)
	check(t, err)
	h.publish(upward, numbered(1, 2)[0], store.Event{Topic: "t", Payload: noise(3000)}, numbered(3, 4)[0])
	h.awaitExported(h.own(upward), 4)
	same(t, "events", h.payloads(), []string{"0", "1", "", "3"})
}

func TestAnEventIsSetAsideOnlyPastItsLimit(t *testing.T) {
	// The margin is room for the headers that every event has.
	const margin = 400
	payload := func(bytes int) store.Event { return store.Event{Topic: "t", Payload: noise(bytes)} }
	properties := func(bytes int) store.Event {
		value := strings.Repeat("x", bytes/2)
		return store.Event{Topic: "t", Properties: stream.AppendUserProperty(stream.AppendUserProperty(nil, "a", value), "b", value)}
	}
	for name, c := range map[string]struct {
		streamBytes int64
		limit       int
		event       func(bytes int) store.Event
	}{
		"the server's default": {0, 1 << 20, payload},
		"half the stream":      {200_000, 100_000, payload},
		"headers":              {0, 64 << 10, properties},
	} {
		t.Run(name, func(t *testing.T) {
			_, h := single(t, natstest.Options{})
			h.create(func(s *jetstream.StreamConfig) { s.MaxBytes = c.streamBytes })
			h.export().publish(upward, c.event(c.limit-margin), c.event(c.limit))
			h.awaitExported(h.own(upward), 2)
			var aside []bool
			for _, m := range h.consume() {
				aside = append(aside, m.Header.Get(HeaderSetAside) != "")
			}
			same(t, "which are set aside", aside, []bool{false, true})
		})
	}
}

func TestABatchHasUpTo1000MessagesThoughTheServerTakesMore(t *testing.T) {
	const events = 5000
	_, h := single(t, natstest.Options{MaxBatch: 2 * events})
	h.publish(upward, numbered(0, events)...)
	h.export().awaitExported(h.own(upward), events)
	most := 0
	for _, m := range h.consume() {
		place, err := strconv.Atoi(m.Header.Get(headerBatchSequence))
		check(t, err)
		most = max(most, place)
	}
	same(t, "the largest batch, with its checkpoint", most+1, 1000)
}
