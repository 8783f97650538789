package bridge

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"weir/store"
)

func TestBacklogStaysBoundedAndHoldsEveryUnsavedEvent(t *testing.T) {
	type event struct {
		stream store.StreamID
		pos    store.Pos
	}
	for seed := range uint64(20) {
		random, l := rand.New(rand.NewPCG(seed, 0)), newBacklog(outRecord{}, 0)
		var owed []event
		var head store.Pos
		var added uint64
		for step := range 3000 {
			e := event{store.StreamID(random.IntN(3)), head + store.Pos(random.IntN(4*spanGap))}
			head, owed, added = e.pos+1, append(owed, e), added+1
			l.extend([]span{{Stream: e.stream, From: e.pos, To: head, Events: 1}}, 0, head)
			for range random.IntN(2 + 3*(step/1500)) {
				if len(owed) == 0 {
					break
				} else if random.IntN(10) > 0 { // the rest are dropped
					l.settle(owed[0].stream, owed[0].pos, 0, func(c *Counts) { c.Carried++ })
				}
				l.advance(owed[0].pos + 1)
				owed = owed[1:]
			}
			if random.IntN(50) == 0 {
				l = newBacklog(l.snapshot(), head)
			}
			if len(l.Spans) > maxSpans+3 {
				t.Fatalf("seed %d: %d spans", seed, len(l.Spans))
			} else if len(owed) > 0 {
				e := owed[random.IntN(len(owed))]
				if held, _ := l.holds(store.Extent{Lane: store.Lane{Destination: store.Destination{Stream: e.stream}}, From: e.pos, To: e.pos + 1}); !held {
					t.Fatalf("seed %d: %v is owed and not held", seed, e)
				}
			}
		}
		l.advance(head)
		if f := l.flow(0); f.Carried+f.Lost != added || f.Backlog != 0 {
			t.Fatalf("seed %d: of %d events, %+v", seed, added, f)
		}
	}
}

func TestServerIsAskedOnlyForWhatTheFiltersMayTake(t *testing.T) {
	for filters, want := range map[string]string{
		"a/+/b":   "a.*.b weir.*.*.a.*.b",
		"a.b//#":  "a%2Eb.% a%2Eb.%.> weir.*.*.a%2Eb.% weir.*.*.a%2Eb.%.>",
		"a b":     "a weir.*.*.a b weir.*.*.b",
		"#":       "",
		"+/#":     "",
		"a/+ +/b": "",
	} {
		if got := strings.Join(subjectsFor(strings.Fields(filters)), " "); got != want {
			t.Errorf("%s: got %q, want %q", filters, got, want)
		}
	}
}

func TestPositionFollowsWhatHasBecomeOfAStream(t *testing.T) {
	made := time.Unix(1_700_000_000, 0)
	later := made.Add(time.Hour)
	for name, c := range map[string]struct {
		record             inRecord
		created, firstTime time.Time
		want               string
	}{
		"from now":       {inRecord{}, made, later, "21 0"},
		"from the start": {inRecord{Next: 1}, made, later, "10 0"},
		"unchanged":      {inRecord{Next: 15, Created: made}, made, later, "15 0"},
		"overtaken":      {inRecord{Next: 9, Created: made}, made, later, "10 1"},
		"tail lost":      {inRecord{Next: 22, Created: made}, made, later, "21 1"},
		"made again":     {inRecord{Next: 15, Created: made}, later, later.Add(time.Second), "10 1"},
		"restored":       {inRecord{Next: 15, Created: made}, later, made, "15 0"},
	} {
		r, err := c.record.resumed(&jetstream.StreamInfo{Created: c.created, State: jetstream.StreamState{Msgs: 11, FirstSeq: 10, LastSeq: 20, FirstTime: c.firstTime}})
		if got := fmt.Sprint(r.Next, r.Gaps); err != nil || got != c.want {
			t.Errorf("%s: got %s and %v, want %s", name, got, err, c.want)
		}
	}
}

func TestTopicsMayBeMappedFromAndToDollarTopics(t *testing.T) {
	for _, c := range [][4]string{
		{"$aws/things/+/delta", "shadow/{1}", "$aws/things/x/delta", "shadow/x"},
		{"$share/g/cmd/+/#", "$site/{1}/cmd/{2}", "cmd/branch/a/b", "$site/branch/cmd/a/b"},
		{"$SYS/#", "old/{topic}", "$SYS/a", "old/$SYS/a"},
	} {
		m, err := inbound(c[:1], c[1], overMQTT)
		if err != nil {
			t.Fatal(err)
		} else if got, err := m.match(c[2]).rename(c[2], "", "here"); got != c[3] || err != nil {
			t.Errorf("%v: got %q and %v", c, got, err)
		}
	}
}

// A subscription is recorded just as its retained values arrive, and by another goroutine.
func TestNoWriteOfTheInboundRecordUndoesAnother(t *testing.T) {
	const each = 200
	b, stored := new(bridge), make(chan []byte, 2*each)
	var writers sync.WaitGroup
	for range 2 {
		writers.Go(func() {
			for range each {
				if err := b.record(func(r *inRecord) { r.Carried++ }, func(record []store.Change) error {
					runtime.Gosched()
					stored <- record[0].Value
					return nil
				}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	for n := range uint64(2 * each) {
		if got, want := string(<-stored), string(encode(inRecord{Counts: Counts{Carried: n + 1}})); got != want {
			t.Fatalf("stored %s, want %s", got, want)
		}
	}
}

func TestAttemptsAreATenthOfASecondTo15SecondsApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shortest, longest := time.Hour, time.Duration(0)
		for pause, round := new(backoff), 0; round < 100; round++ {
			for range 20 {
				began := time.Now()
				pause.wait(t.Context())
				shortest, longest = min(shortest, time.Since(began)), max(longest, time.Since(began))
			}
			pause.reset()
		}
		if shortest != 100*time.Millisecond || longest > 15*time.Second || longest < 14*time.Second {
			t.Errorf("they were %v to %v apart", shortest, longest)
		}
	})
}
