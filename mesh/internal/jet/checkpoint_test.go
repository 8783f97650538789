package jet

import (
	"bytes"
	"fmt"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"weir/internal/natstest"
	"weir/store"
)

func TestAPurgeRepeatsNothingAndItsCheckpointsComeBack(t *testing.T) {
	c, h := single(t, natstest.Options{})
	busy, idle := siteLane(1, 1), siteLane(2, 1)
	h.export().receive(busy, 0, 5)
	h.receive(idle, 0, 5)
	h.awaitExported(busy, 5)
	h.awaitExported(idle, 5)
	check(t, h.stream(eventsStream).Purge(t.Context()))
	h.receive(busy, 5, 7)
	h.awaitExported(busy, 7)
	eventually(t, "both checkpoints", func() bool { return h.stream(eventsStream).CachedInfo().State.Msgs == 4 })
	same(t, "events", h.payloads(), numbers(5, 7))
	same(t, "missing", h.Stats().MissingCheckpoints, 2)
	p, err := newHub(t, c.URL()).export().Checkpoint(t.Context(), idle)
	check(t, err)
	same(t, "the idle lane", p, store.Position{End: 5})

	h.shut()
	check(t, h.stream(eventsStream).Purge(t.Context()))
	h.open()
	h.export().receive(busy, 7, 8)
	h.awaitExported(busy, 8)
	same(t, "events after a restart", h.payloads(), numbers(7, 8))
}

func TestTheCopyOfACheckpointOnDiskIsAtMostTwoSecondsOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHub(t, nowhere).export()
		stored := func() string { return fmt.Sprint(maps.Collect(h.store.State(exportsTable))) }
		for sequence := range uint64(3) {
			before := stored()
			h.learn(siteLane(1, 1), checkpoint{position: position{End: 5}, sequence: sequence + 1}, sequence, false)
			pass(2*time.Second - time.Millisecond)
			same(t, "the copy just before", stored(), before)
			pass(time.Millisecond)
			same(t, "the copy has changed", stored() != before, true)
		}
	})
}

func TestALostTailIsExportedAgain(t *testing.T) {
	_, h := single(t, natstest.Options{})
	lane := siteLane(1, 1)
	h.export().receive(lane, 0, 5)
	h.awaitExported(lane, 5)
	to, err := h.target(t.Context(), lane.Stream)
	check(t, err)
	_, err = h.conn.JetStream().Publish(t.Context(), to.checkpointSubject(lane), []byte(`{"end":3}`))
	check(t, err)
	h.receive(lane, 5, 6)
	h.awaitExported(lane, 6)
	same(t, "events", strings.Join(h.payloads(), ""), "01234345")
}

func TestADeletedStreamIsFilledAgain(t *testing.T) {
	_, h := single(t, natstest.Options{})
	h.export().receive(siteLane(1, 1), 0, 5)
	h.receiveEvents(siteLane(1, 2), 0, numbered(5, 8))
	h.awaitExported(siteLane(1, 2), 3)
	check(t, h.conn.JetStream().DeleteStream(t.Context(), eventsStream))
	h.receiveEvents(siteLane(1, 2), 3, numbered(8, 9))
	h.awaitExported(siteLane(1, 2), 4)
	same(t, "events", h.payloads(), numbers(0, 9))
}

func TestANewEpochWaitsForADeletedStreamToBeFilledAgain(t *testing.T) {
	_, h := single(t, natstest.Options{})
	h.export().receive(siteLane(1, 1), 0, 5)
	h.awaitExported(siteLane(1, 1), 5)
	check(t, h.conn.JetStream().DeleteStream(t.Context(), eventsStream))
	h.receiveEvents(siteLane(1, 2), 0, numbered(5, 8))
	h.awaitExported(siteLane(1, 2), 3)
	same(t, "events", h.payloads(), numbers(0, 8))
}

func TestACheckpointOutlivesItsEvents(t *testing.T) {
	c, h := single(t, natstest.Options{})
	h.create(func(c *jetstream.StreamConfig) { c.MaxAge = 300 * time.Millisecond })
	lane := siteLane(1, 1)
	h.export().receive(lane, 0, 5)
	h.awaitExported(lane, 5)
	h.Close()
	eventually(t, "the events to expire", func() bool { return h.stream(eventsStream).CachedInfo().State.Msgs <= 1 })
	p, err := newHub(t, c.URL()).export().Checkpoint(t.Context(), lane)
	check(t, err)
	same(t, "checkpoint", p, store.Position{End: 5})
}

func TestAnIdleCheckpointIsRenewedByAHubThatNeverHadItsLane(t *testing.T) {
	c, gone := single(t, natstest.Options{})
	gone.create(func(c *jetstream.StreamConfig) { c.MaxAge = time.Second })
	idle, busy := siteLane(1, 1), siteLane(2, 1)
	gone.export().receive(idle, 0, 5)
	gone.awaitExported(idle, 5)
	gone.Close()
	h := newHub(t, c.URL()).export()
	to, err := h.target(t.Context(), idle.Stream)
	check(t, err)
	first, err := h.fetch(t.Context(), to, idle)
	check(t, err)
	h.receive(busy, 0, 1)
	h.awaitExported(busy, 1)
	written := h.recorded(busy).sequence

	eventually(t, "both to be renewed", func() bool {
		renewed, err := h.fetch(t.Context(), to, idle)
		check(t, err)
		same(t, "the idle lane", renewed.position, position{End: 5})
		own, err := h.fetch(t.Context(), to, busy)
		check(t, err)
		return renewed.sequence > first.sequence && own.sequence > written
	})
	h.receive(busy, 1, 2)
	h.awaitExported(busy, 2)
	eventually(t, "the count", func() bool { return h.Stats() == Stats{Exported: 2} })
}

// oneCheckpoint is a server whose stream holds only a checkpoint, written at some time. It tells when that is first renewed.
func oneCheckpoint(maxAge time.Duration, written time.Time, renewed chan<- time.Time) *script {
	config := StreamConfig("default", "events")
	config.MaxAge, config.Replicas = maxAge, 3
	return &script{answer: func(subject string, body []byte) any {
		switch {
		case strings.Contains(subject, ".STREAM.INFO."):
			return jetstream.StreamInfo{Config: config, TimeStamp: time.Now()}
		case !strings.Contains(subject, ".STREAM.MSG.GET."):
			written = time.Now()
			renewed <- written
			return jetstream.PubAck{Stream: eventsStream}
		case bytes.Contains(body, []byte(`"seq"`)):
			return map[string]any{"error": jetstream.APIError{ErrorCode: jetstream.JSErrCodeMessageNotFound}}
		}
		return map[string]any{"message": storedMessage{Sequence: 1, Subject: "weir-checkpoint.default.events.lane", Time: written}}
	}}
}

func TestACheckpointIsRenewedAtTheFirstLookAfterHalfTheMaximumAge(t *testing.T) {
	const week = 7 * 24 * time.Hour
	for _, c := range []struct{ maxAge, age, wait time.Duration }{
		{week, week / 2, 0},
		{week, week/2 - time.Millisecond, 10 * time.Minute},
		{time.Minute, 30 * time.Second, 0},
		{time.Minute, 30*time.Second - time.Millisecond, 15 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			h, renewed := newHub(t, nowhere), make(chan time.Time, 100)
			// The exporter first looks a second after its start.
			start := time.Now().Add(time.Minute)
			look := start.Add(time.Second)
			oneCheckpoint(c.maxAge, look.Add(-c.age), renewed).serve(t, h.conn)
			time.Sleep(time.Until(start))
			h.export().learn(siteLane(1, 1), checkpoint{}, 0, false)
			pass(time.Second + c.wait)
			what := fmt.Sprintf("at an age of %v in %v", c.age, c.maxAge)
			same(t, "renewals "+what, len(renewed), 1)
			same(t, "the wait "+what, (<-renewed).Sub(look), c.wait)
		})
	}
}

func TestARenewalCannotUndoABatch(t *testing.T) {
	_, h := single(t, natstest.Options{})
	lane := siteLane(1, 1)
	h.export().receive(lane, 0, 5)
	h.awaitExported(lane, 5)
	to, err := h.target(t.Context(), lane.Stream)
	check(t, err)
	old, err := h.getMessage(t.Context(), to, messageQuery{LastOn: to.checkpointSubject(lane)})
	check(t, err)
	h.receive(lane, 5, 6)
	h.awaitExported(lane, 6)
	check(t, h.rewrite(to, old))
	now, err := h.fetch(t.Context(), to, lane)
	check(t, err)
	same(t, "checkpoint", now.position, position{End: 6})
}
