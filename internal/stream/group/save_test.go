package group

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/stream"
	"weir/store"
)

func TestASaveThatIsCutShortKeepsTheOrder(t *testing.T) {
	r := newRig(t, 1)
	g := r.add(Definition{Name: "g", Settings: Settings{Prefetch: 1000}}, Start{})
	r.publish(jobs(0, 2*chunkPositions, 1)...)
	g.catchUp()
	check(t, r.store.Apply(g.chunkChange(chunkOf(g.tracks[0].line.tail.pos), nil)))
	r.crash()
	g = r.group("g")
	got := r.drain(r.join(g, 1000))
	equal(t, "first event", string(got[0].Payload), "0")
	equal(t, "events", len(got), 2*chunkPositions)
	check(t, g.Sync(t.Context()))
	equal(t, "records", r.records(entryTable), 0)
}

func TestAKeyWhoseEventIsExtendedStaysHeldThroughARestart(t *testing.T) {
	r := newRig(t, 1)
	g := r.add(Definition{Name: "g", KeyOrder: true}, Start{})
	r.publish(job("a", "delayed", stream.DelayProperty, "1h"), job("a", "long"))
	got, err := g.Pull(t.Context(), r.who, "", 1, 0)
	check(t, err)
	check(t, g.Answer(Answer{Receipt: got[0].Receipt, Verdict: Extend, Wait: 5 * time.Hour}))
	r.pass(2 * time.Hour)
	r.restart()
	g = r.group("g")
	m := r.join(g, 5)
	equal(t, "while the key is busy", payloads(r.take(m)), "")
	check(t, g.Answer(Answer{Receipt: got[0].Receipt}))
	equal(t, "afterwards", payloads(r.take(m)), "delayed")
}

func TestManyScatteredDeadLettersWithLongReasonsFitASmallDisk(t *testing.T) {
	r := newNode(t, "here", store.MinDisk)
	r.addJobs(1)
	g := r.add(queue(Settings{Prefetch: MaxPrefetch}), Start{})
	r.publish(jobs(0, MaxPrefetch, 1)...)
	m := r.join(g, MaxPrefetch)
	got, reason := r.take(m), strings.Repeat("x", maxReasonBytes)
	for first := range chunkPositions {
		for i := first; i < len(got); i += chunkPositions {
			check(t, m.Answer(Answer{Receipt: got[i].Receipt, Verdict: DeadLetter, Reason: reason}))
		}
	}
	r.pass(0)
	equal(t, "dead letters", g.Status().Dead, MaxPrefetch)
}

func TestAGroupThatHasFilledAHubCanStillGiveAnEventUp(t *testing.T) {
	hub, site := hubAndSite(t)
	g := hub.add(Definition{Name: "g"}, Start{})
	for noise := make([]byte, 400<<10); ; {
		_, err := rand.Read(noise)
		check(t, err)
		b := site.written(job("a", string(noise)))[0]
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		err = hub.store.Receive(ctx, b, nil)
		if cancel(); errors.Is(err, context.DeadlineExceeded) {
			break
		}
		check(t, errors.Join(err, hub.store.Apply()))
	}
	m := hub.join(g, 1)
	hub.answer(m, DeadLetter, hub.take(m)...)
	hub.pass(0)
	equal(t, "dead letters", g.Status().Dead, 1)
}

func TestAnAcknowledgementIsWrittenWithinATenthOfASecond(t *testing.T) {
	liveInBubble(t, func(t *testing.T, r *rig) {
		g := r.add(queue(Settings{}), Start{})
		m := r.join(g, 2)
		r.publish(jobs(0, 2, 1)...)
		got := r.handed(m)
		// The wait is longest just after a write.
		r.answer(m, Ack, got[0])
		check(t, g.Sync(t.Context()))
		synctest.Wait()
		before := maps.Collect(r.store.State(progressTable))
		r.answer(m, Ack, got[1])
		comesAfter(t, 100*time.Millisecond, "written", func() bool {
			check(t, r.store.Apply())
			return !maps.EqualFunc(before, maps.Collect(r.store.State(progressTable)), bytes.Equal)
		})
	})
}
