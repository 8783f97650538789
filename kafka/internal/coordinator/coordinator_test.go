package coordinator

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"weir/internal/auth"
	"weir/internal/registry"
	"weir/internal/stream"
	"weir/internal/testkit"
	"weir/kafka/internal/membership"
	"weir/store"
)

var (
	billing  = Name{registry.DefaultTenant, "billing"}
	outsider = membership.Caller{Generation: -1}
)

const week = 7 * 24 * time.Hour

var check = testkit.NoError

// rig has no upkeep of its own: the test takes its steps.
type rig struct {
	*Coordinator
	t *testing.T
}

func newRig(t *testing.T) rig {
	o := Options{Log: slog.New(slog.DiscardHandler), Taken: func(Name) bool { return false }}
	key, err := registry.LoadKey(t.TempDir())
	check(t, err)
	o.Store, err = store.Open(store.Options{Dir: t.TempDir(), Node: key.ID, MaxDisk: store.MinDisk, Log: o.Log})
	check(t, err)
	t.Cleanup(func() { check(t, o.Store.Close()) })
	o.Registry, err = registry.Open(o.Store, key, "here")
	check(t, err)
	o.Directory, err = auth.NewDirectory(o.Registry, auth.Options{Key: key})
	check(t, err)
	o.Streams, err = stream.Open(o.Store, o.Registry, o.Log)
	check(t, err)
	c, err := Open(o)
	check(t, err)
	c.Close()
	return rig{c, t}
}

func (r rig) write(partitions ...uint16) {
	for _, index := range partitions {
		e := store.Entry{Destination: store.Destination{Stream: registry.EventsID}, Partition: index, Event: store.Event{Topic: "a"}}
		check(r.t, errors.Join(r.opts.Store.Submit(store.Write{Entries: []store.Entry{e}}), r.opts.Store.Apply()))
	}
}

func (r rig) commit(name Name, index uint16, offset Offset) error {
	return r.Commit(name, outsider, "", map[store.Partition]Offset{{Stream: registry.EventsID, Index: index}: offset})
}

func (r rig) claims(want store.Pos) {
	r.t.Helper()
	if got := (*r.get(billing).claims.Load())[registry.EventsID]; got != want {
		r.t.Fatalf("the group claims from position %d, want %d", got, want)
	}
}

func TestClaimFollowsTheSlowestPartitionAndGoesBackAtOnce(t *testing.T) {
	r := newRig(t)
	r.write(0, 1, 0, 1, 2, 0)
	check(t, errors.Join(r.commit(billing, 0, Offset{Next: 2}), r.commit(billing, 1, Offset{Next: 1})))
	g := r.get(billing)
	check(t, g.survey())
	r.claims(3)
	check(t, errors.Join(r.commit(billing, 1, Offset{Next: 2}), g.survey()))
	r.claims(5)
	check(t, errors.Join(r.commit(billing, 0, Offset{Next: 3}), g.survey()))
	r.write(2)
	check(t, g.survey())
	r.claims(7)
	check(t, r.commit(billing, 1, Offset{Next: 0}))
	r.claims(0)
	check(t, g.survey())
	r.claims(1)
	if s, _ := r.Status(billing); s.Lag != 2 || s.Lost != 0 {
		t.Fatalf("got %+v", s)
	}
}

func TestOffsetsExpireOnlyOnceNoMemberWantsTheirStream(t *testing.T) {
	r := newRig(t)
	check(t, r.commit(billing, 0, Offset{}))
	joined := r.Join(t.Context(), billing, membership.JoinRequest{
		Kind: "consumer", SessionTimeout: time.Hour / 2, RebalanceTimeout: time.Hour,
		Protocols: []membership.Protocol{{Name: "range", Metadata: []byte("\x00\x00\x00\x00\x00\x01\x00\x06events")}},
	})
	g, later := r.get(billing), r.opts.Store.Now().Add(2*week)
	// A member renews an offset only once a minute, so the week begins with the second of these.
	check(t, errors.Join(joined.Err, g.tend(later.Add(-time.Minute)), g.tend(later), g.tend(later.Add(time.Minute-time.Millisecond))))
	check(t, errors.Join(r.Leave(billing, joined.Member, ""), g.tend(later.Add(week-time.Millisecond))))
	if len(r.Offsets(billing)) != 1 {
		t.Fatal("the offset has gone too soon")
	}
	check(t, g.tend(later.Add(week)))
	if r.get(billing) != nil || len(maps.Collect(r.opts.Store.State(offsetTable))) > 0 || r.offsets.Used()+r.members.Used() != 0 {
		t.Fatal("something is left of the group")
	}
}

func TestOffsetLastsAWeekFromItsLastCommit(t *testing.T) {
	r := newRig(t)
	check(t, r.commit(billing, 0, Offset{}))
	g, now := r.get(billing), r.opts.Store.Now
	first := now()
	testkit.Eventually(t, time.Minute, "the clock moves", func() bool { return now() > first })
	check(t, errors.Join(r.commit(billing, 0, Offset{}), g.tend(first.Add(week))))
	testkit.Equal(t, "offsets a week after the first", len(r.Offsets(billing)), 1)
	check(t, g.tend(now().Add(week)))
	testkit.Equal(t, "offsets a week after the last", len(r.Offsets(billing)), 0)
}

func TestGroupIsStalledAfterAMinuteWithEventsAndNoNewOffset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		stalledAfter := func(wait time.Duration) bool {
			check(t, r.get(billing).survey())
			time.Sleep(wait)
			s, _ := r.Status(billing)
			return s.Stalled
		}
		check(t, r.commit(billing, 0, Offset{}))
		testkit.Equal(t, "with no events", stalledAfter(2*time.Minute), false)
		r.write(0, 0)
		testkit.Equal(t, "a minute after the events", stalledAfter(time.Minute), false)
		testkit.Equal(t, "just over a minute", stalledAfter(time.Millisecond), true)
		check(t, r.commit(billing, 0, Offset{Next: 1}))
		testkit.Equal(t, "a minute after a new offset", stalledAfter(time.Minute), false)
		check(t, r.commit(billing, 0, Offset{Next: 1}))
		testkit.Equal(t, "after the same one again", stalledAfter(time.Millisecond), true)
	})
}

func TestOffsetsStopGrowingAtTheirShareOfTheStateButStillMove(t *testing.T) {
	r := newRig(t)
	wordy := Offset{Metadata: strings.Repeat("x", 50_000)}
	check(t, r.commit(billing, 0, wordy))
	var err error
	for i := 0; err == nil && i < 100; i++ {
		err = r.commit(Name{registry.DefaultTenant, fmt.Sprint(i)}, 0, wordy)
	}
	if !errors.Is(err, kerr.InvalidCommitOffsetSize) {
		t.Fatalf("got %v", err)
	}
	wordy.Next++
	check(t, r.commit(billing, 0, wordy))
}
