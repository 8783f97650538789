package store

import (
	"bytes"
	"errors"
	"testing"

	"weir/internal/disk"
	"weir/internal/testkit"
)

const largeEventBytes = 500_000

func checkWithinCap(t *testing.T, s *Store) {
	t.Helper()
	used, err := disk.Usage(s.dir)
	check(t, err)
	if used > MinDisk {
		t.Fatalf("the store takes %d bytes, over its cap of %d", used, MinDisk)
	}
}

func TestHistoryMakesRoomAndTheCapHolds(t *testing.T) {
	if testkit.RanCapped(t, 200) {
		return
	}
	s := openStore(t, Options{})
	check(t, s.Apply(Change{"t", "kept", []byte("for ever")}))
	check(t, s.StartRetention())
	const total = 2 * MinDisk / largeEventBytes
	for n := range total {
		write(t, s, entry(0, noise(n, largeEventBytes)))
		checkWithinCap(t, s)
	}
	s = reopen(t, s)
	got := readAll(t, s)
	if got.expired == 0 || int(got.expired)+len(got.events) != total || len(got.events)*largeEventBytes < MinDisk/3 {
		t.Errorf("of %d events, %d expired and %d remain", total, got.expired, len(got.events))
	}
	if !bytes.Equal(got.events[0].Payload, noise(int(got.expired), largeEventBytes)) {
		t.Error("the oldest event is not the one at the floor")
	}
	if stateOf(s)["kept"] != "for ever" {
		t.Error("state went with the generation that it was written in")
	}
}

func TestAPinHoldsPublishersBackAndLosesNothing(t *testing.T) {
	s := openStore(t, Options{MaxAge: 1})
	pin := s.Pin("link to hub", 0)
	check(t, s.StartRetention())
	taken := fill(t, s, largeEventBytes)
	checkWithinCap(t, s)
	if st := s.Stats(); !st.Full || st.HeldBy != "link to hub" {
		t.Errorf("a full store reports %+v", st)
	}
	if err := s.Submit(Write{Entries: []Entry{entry(0, nil)}}); !errors.Is(err, ErrFull) {
		t.Errorf("a small event got %v while larger ones were refused", err)
	}
	receive(t, s, siteBlocks(t, 1)...) // links have room of their own

	// So have state changes, without end.
	for n := range 200 {
		check(t, s.Apply(Change{"t", "cursor", noise(n, 100_000)}))
	}
	checkWithinCap(t, s)
	if got := readAll(t, s); len(got.events) != taken+2 {
		t.Fatalf("%d of %d pinned events remain", len(got.events), taken+2)
	}

	pin.Move(s.Head())
	afterSweeps(t, s, "there is room", func() bool { return !s.Stats().Full })
	write(t, s, entry(0, noise(0, largeEventBytes)))
}

func TestAgeHidesOnlyWhatNobodyIsOwed(t *testing.T) {
	s := openStore(t, Options{MaxAge: 1})
	pin := s.Pin("reader", 2)
	for n := range 5 {
		write(t, s, entry(0, noise(n, 10)))
	}
	check(t, s.StartRetention())
	afterSweeps(t, s, "two events have aged", func() bool { return s.Floor() == 2 })
	if got := readAll(t, s); got.expired != 2 || len(got.events) != 3 {
		t.Errorf("%d events expired and %d remain", got.expired, len(got.events))
	}
	pin.Release()
	afterSweeps(t, s, "all have aged", func() bool { return s.Floor() == 5 })
}

func TestYoungEventsStay(t *testing.T) {
	s := openStore(t, Options{MaxAge: 1 << 50})
	write(t, s, entry(0, nil))
	s = reopen(t, s)
	check(t, s.StartRetention())
	if got := readAll(t, s); len(got.events) != 1 {
		t.Errorf("%d events remain", len(got.events))
	}
}

func TestReadersRunBesideRetention(t *testing.T) {
	s := openStore(t, Options{})
	check(t, s.StartRetention())
	const total = 2 * MinDisk / largeEventBytes
	go func() {
		for n := range total {
			if err := s.Submit(Write{Entries: []Entry{entry(0, noise(n, largeEventBytes))}}); err != nil {
				t.Error(err)
			}
		}
	}()
	for s.Head() < total && !t.Failed() {
		head := s.Head()
		page, err := s.Read(Query{From: 0, MaxBytes: 1})
		check(t, err)
		if page.Damaged != 0 || head > 0 && !bytes.Equal(page.Blocks[0].Events[0].Payload, noise(int(page.Expired), largeEventBytes)) {
			t.Fatalf("the oldest event is wrong: %d expired, %d damaged", page.Expired, page.Damaged)
		}
	}
}
