package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"weir/internal/testkit"
)

func TestEveryFieldOfAnEventSurvivesARestart(t *testing.T) {
	events := []Event{
		{Topic: "a", Device: "d", Client: "c", Payload: []byte("one"), UnixMilli: 5, QoS: 1},
		{Topic: "a", Device: "d", Client: "c", UnixMilli: 5, QoS: 2, Retain: true, Expires: true, Version: 1<<64 - 1},
		{Topic: "a", Routing: Routing{Hops: 255}},
		{Topic: "a", Routing: Routing{Hops: 1, Repeats: true, FirstReach: ReachEverywhere}},
		{Topic: "b", Client: "c", Payload: []byte{0, 255}, Properties: []byte{1, 1}, UnixMilli: -3, Expires: true, Expiry: 1<<32 - 1},
		{Topic: "large", Payload: noise(0, 3<<20), UnixMilli: 1 << 50},
	}
	s := openStore(t, Options{})
	var entries []Entry
	for _, e := range events {
		entries = append(entries, Entry{Event: e})
	}
	write(t, s, entries...)
	for _, got := range [][]Event{readAll(t, s).events, readAll(t, reopen(t, s)).events} {
		if !slices.EqualFunc(got, events, sameEvent) {
			t.Errorf("read %d events that differ from the %d written", len(got), len(events))
		}
	}
}

func sameEvent(a, b Event) bool {
	same := bytes.Equal(a.Payload, b.Payload) && bytes.Equal(a.Properties, b.Properties)
	a.Payload, a.Properties, b.Payload, b.Properties = nil, nil, nil, nil
	return same && fmt.Sprint(a) == fmt.Sprint(b)
}

func TestConcurrentWritersShareCommitsAndKeepTheirOrder(t *testing.T) {
	const writers, each = 8, 500
	s := openStore(t, Options{})
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for n := range each {
				e := entry(uint16(w%3), fmt.Append(nil, n))
				e.Device = fmt.Sprint(w)
				if err := s.Submit(Write{Entries: []Entry{e}}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	check(t, s.Apply())
	if commits := s.Stats().Commits; commits >= writers*each {
		t.Errorf("%d writes took %d commits", writers*each, commits)
	}
	got := readAll(t, reopen(t, s))
	counts, offsets, seq := map[string]int{}, map[uint16]Offset{}, Seq(0)
	for _, b := range got.blocks {
		if b.First != seq || b.Offset != offsets[b.Partition] {
			t.Fatalf("block %+v, want number %d and offset %d", b.Header, seq, offsets[b.Partition])
		}
		seq, offsets[b.Partition] = b.EndSeq(), b.Offset+Offset(b.Count)
		for _, e := range b.Events {
			if string(e.Payload) != fmt.Sprint(counts[e.Device]) {
				t.Fatalf("writer %s: event %s came as number %d", e.Device, e.Payload, counts[e.Device])
			}
			counts[e.Device]++
		}
	}
	if len(got.events) != writers*each {
		t.Errorf("read %d events, want %d", len(got.events), writers*each)
	}
}

func TestTheMostPartitionsThatWritesCanTouchFitOneCommit(t *testing.T) {
	s := openStore(t, Options{MaxDisk: 10 << 30})
	for w := range 8 {
		entries := make([]Entry, MaxEntries-w%2)
		for i := range entries {
			entries[i] = entry(uint16(w*MaxEntries+i), noise(i, 940)) // just small enough to count against Badger's limit
		}
		check(t, s.Submit(Write{Entries: entries}))
	}
	check(t, s.Apply())
	if want := Pos(8*MaxEntries - 4); s.Head() != want {
		t.Errorf("head is %d, want %d", s.Head(), want)
	}
}

func TestTheLargestWriteFitsOneCommitWithABlockForEachEntry(t *testing.T) {
	for _, size := range []int{1, 200, 940} {
		s := openStore(t, Options{MaxDisk: 2 * MinDisk})
		entries := make([]Entry, MaxEntries-1+MaxAtomicEntries)
		for i := range entries {
			entries[i] = entry(uint16(i), noise(i, size))
		}
		check(t, s.Submit(Write{Entries: entries[:MaxEntries-1]}))
		check(t, s.Submit(Write{Entries: entries[MaxEntries-1:]}))
		check(t, s.Apply())
		got := readAll(t, openStore(t, Options{Dir: crashImage(t, s), MaxDisk: 2 * MinDisk}))
		if !slices.EqualFunc(got.events, entries, func(a Event, b Entry) bool { return bytes.Equal(a.Payload, b.Payload) }) {
			t.Errorf("%d events of %d bytes came back as %d, or changed", len(entries), size, len(got.events))
		}
	}
}

func TestOversizedWritesAreRefused(t *testing.T) {
	if testkit.RanCapped(t, 300) {
		return
	}
	s := openStore(t, Options{})
	for _, entries := range [][]Entry{make([]Entry, MaxAtomicEntries+1), {entry(0, make([]byte, s.MaxWriteBytes()))}, {entry(0, make([]byte, MinDisk))}} {
		if err := s.Submit(Write{Entries: entries}); !errors.Is(err, ErrTooLarge) {
			t.Errorf("got %v, want ErrTooLarge", err)
		}
	}
	if s.MaxWriteBytes() != MinDisk/8 {
		t.Errorf("a write may have %d bytes, which is not an eighth of the disk", s.MaxWriteBytes())
	}
	write(t, s, entry(0, noise(0, 100_000)))
	write(t, s, entry(0, noise(1, s.MaxWriteBytes()-100)))
	if got := readAll(t, reopen(t, s)); len(got.events) != 2 || !bytes.Equal(got.events[1].Payload, noise(1, s.MaxWriteBytes()-100)) {
		t.Error("the largest event that fits did not come back whole")
	}
}

func TestEventsAndStateSurviveACrashTogether(t *testing.T) {
	s := openStore(t, Options{})
	want := map[string]string{}
	for n := range 60 {
		key := fmt.Sprint(n % 7)
		change := Change{"t", key, fmt.Append(nil, n)}
		if want[key] = string(change.Value); n%5 == 0 {
			change.Value = nil
			delete(want, key)
		}
		check(t, tryWrite(s, Write{Entries: []Entry{entry(0, noise(n, 200_000))}, Changes: []Change{change}}))
		if n == 20 {
			check(t, s.checkpoint())
		}
	}
	dir := crashImage(t, s)
	// A kill can also leave these.
	newest := filepath.Join(dir, "log", filepath.Base(s.view.chain[len(s.view.chain)-1].dir))
	check(t, os.WriteFile(filepath.Join(newest, "00009.mem"), nil, 0o600))
	check(t, os.WriteFile(filepath.Join(newest, "000009.vlog"), nil, 0o600))
	check(t, os.WriteFile(filepath.Join(newest, "000009.sst"), make([]byte, 100), 0o600))
	check(t, os.Mkdir(filepath.Join(dir, "log", "0000000099-60"), 0o700))

	after := openStore(t, Options{Dir: dir})
	if got := stateOf(after); !maps.Equal(got, want) {
		t.Errorf("state is %v, want %v", got, want)
	}
	if got := readAll(t, after); len(got.events) != 60 || got.damaged != 0 || after.Stats().DamagedEdits != 0 {
		t.Errorf("read %d events and %d damaged; %+v", len(got.events), got.damaged, after.Stats())
	}
}

func TestEachStartHasANewEpochThatNamesTheLastToWrite(t *testing.T) {
	first := openStore(t, Options{})
	write(t, first, entry(0, nil))
	third := reopen(t, reopen(t, first))
	write(t, third, entry(0, nil))
	b := readAll(t, third).blocks[1]
	if b.Lane.Origin == first.Origin() || b.First != 0 || b.Follows != first.Origin().Epoch || b.Offset != 1 {
		t.Errorf("after epoch %d came %+v", first.Origin().Epoch, b.Header)
	}
}

func TestASecondOpenIsRefused(t *testing.T) {
	s := openStore(t, Options{})
	if _, err := Open(Options{Dir: s.dir}); err == nil || !strings.Contains(err.Error(), "in use by another weir process") {
		t.Errorf("got %v", err)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, formatFile), []byte("weir store format 2\n"), 0o600))
	if _, err := Open(Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), "format 2, written by a newer weir") {
		t.Errorf("got %v", err)
	}
}

func TestAFailedWriteIsNeverAcknowledgedOrShownAndStopsTheStore(t *testing.T) {
	for what, fail := range map[string]func(*Store) error{
		"the log":                  func(s *Store) error { return s.view.chain[0].db.Close() },
		"the write after the sync": func(s *Store) error { return s.witness.close() },
	} {
		s, err := Open(Options{Dir: t.TempDir(), MaxDisk: MinDisk})
		check(t, err)
		check(t, fail(s))
		if err := tryWrite(s, Write{Entries: []Entry{entry(0, nil)}}); err == nil || s.Head() != 0 {
			t.Errorf("when %s failed, the write returned %v, and the head is %d", what, err, s.Head())
		}
		<-s.Failed()
		if s.Apply() == nil || s.Close() == nil {
			t.Errorf("when %s failed, the store reported success", what)
		}
	}
}

func TestSeeks(t *testing.T) {
	s := openStore(t, Options{})
	for n := range 40 {
		a, b := entry(0, noise(n, 120_000)), entry(0, noise(n, 120_000))
		a.UnixMilli, b.UnixMilli = int64(n*1000), int64(n*1000)
		write(t, s, a, b)
	}
	lane := Lane{s.Origin(), Destination{Stream: 1}}
	s = reopen(t, s)
	for _, want := range []Pos{0, 1, 37, 79} {
		id, err := ParseEventID(lane.ID(Seq(want)).String())
		check(t, err)
		if got, err := s.SeekEvent(id); got != want || err != nil {
			t.Errorf("event %s is at %d (%v), want %d", id, got, err, want)
		}
	}
	if _, err := s.SeekEvent(lane.ID(80)); !errors.Is(err, ErrUnknownEvent) {
		t.Errorf("an event that does not exist: %v", err)
	}
	for milli, want := range map[int64]Pos{-1: 0, 30_000: 60, 30_001: 62, 99_000: 80} {
		if got, err := s.SeekTime(time.UnixMilli(milli)); got != want || err != nil {
			t.Errorf("time %d is at %d (%v), want %d", milli, got, err, want)
		}
	}
	page, err := s.Read(Query{From: 3, To: 9, Want: func(h *Header) bool { return h.Pos != 4 }, MaxBytes: 8 << 20})
	if err != nil || len(page.Blocks) != 3 || page.Blocks[0].Pos != 2 || page.Blocks[2].Pos != 8 || page.Next != 9 {
		t.Errorf("a bounded read gave %+v, %v", page, err)
	}
}

func TestSteadyClockIgnoresStepsButCountsDowntime(t *testing.T) {
	today := time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)
	anchorAt := func(wall time.Time) []byte {
		c := steadyClock{started: time.Now(), base: 1_000_000}
		return c.reanchor(wall)[0].Value
	}
	for name, tc := range map[string]struct {
		stopped, started time.Time
		want             time.Duration
	}{
		"off for an hour":      {today, today.Add(time.Hour), time.Hour},
		"booted in 1970":       {today, time.Unix(30, 0), 0},
		"learnt the date":      {time.Unix(30, 0), today, 0},
		"set back by one year": {today.AddDate(1, 0, 0), today, 0},
	} {
		got := newSteadyClock(anchorAt(tc.stopped), 0, tc.started).base.Sub(1_000_000)
		if got.Round(time.Minute) != tc.want {
			t.Errorf("%s: the clock moved %v, want %v", name, got, tc.want)
		}
	}
}
