package store

import (
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/testkit"
)

// threeStreams has 20 events in each of the streams 1, 2 and 3, of which 5 are in the writable generation.
func threeStreams(t *testing.T, maxAge time.Duration) *Store {
	s := openStore(t, Options{MaxAge: maxAge})
	for n := range 20 {
		if n == 15 {
			s = reopen(t, s)
		}
		write(t, s, inStream(1, noise(n, 20_000)), inStream(2, noise(n, 20_000)), inStream(3, noise(n, 20_000)))
	}
	return s
}

// pass moves the clock of a store in which nothing is going on.
func pass(t *testing.T, s *Store, d time.Duration) {
	check(t, s.Apply())
	s.clock.base, s.clock.anchor.steady = s.clock.base.Add(d), s.clock.anchor.steady.Add(d)
}

// countKeepers has the keepers' answers count, as they do once retention has started, with no sweeper to free anything.
func countKeepers(s *Store) {
	s.queue.Lock()
	defer s.queue.Unlock()
	s.queue.sweeping = true
}

func wantHeld(t *testing.T, w *sweeper, want map[StreamID]int) {
	t.Helper()
	sweepByHand(t, w)
	if got := countByStream(t, w.Store); !maps.Equal(got, want) {
		t.Fatalf("%v remain, want %v", got, want)
	}
}

func TestAStreamsAgeReplacesTheStoresWhetherShorterOrLonger(t *testing.T) {
	s := threeStreams(t, 10*time.Hour)
	s.SetStreamLimits(map[StreamID]StreamLimit{1: {MaxAge: 100 * time.Hour}, 3: {MaxAge: time.Hour}})
	w := &sweeper{Store: s}
	wantHeld(t, w, map[StreamID]int{1: 20, 2: 20, 3: 20})
	pass(t, s, 2*time.Hour)
	wantHeld(t, w, map[StreamID]int{1: 20, 2: 20})
	pass(t, s, 20*time.Hour)
	wantHeld(t, w, map[StreamID]int{1: 20})
	before, reads := files(t, s.dir), s.open.uses.Load()
	if sweepByHand(t, w); !maps.Equal(before, files(t, s.dir)) || s.open.uses.Load() != reads {
		t.Error("with nothing to free, it read a generation or changed a file")
	}
	pass(t, s, 100*time.Hour)
	w.agedSealAt = time.Time{}
	wantHeld(t, w, nil)
}

func TestAStreamsAgeAppliesInAStoreThatHasNone(t *testing.T) {
	s := openStore(t, Options{})
	write(t, s, inStream(1, noise(0, 20_000)), inStream(2, noise(0, 20_000)))
	s.SetStreamLimits(map[StreamID]StreamLimit{1: {MaxAge: time.Hour}})
	pass(t, s, 2*time.Hour)
	wantHeld(t, &sweeper{Store: s}, map[StreamID]int{2: 1})
}

func TestAnEventIsHiddenAsItPassesItsStreamsAgeOrTheStores(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openStore(t, Options{MaxAge: 2 * time.Hour})
		s.SetStreamLimits(map[StreamID]StreamLimit{1: {MaxAge: time.Hour}})
		write(t, s, inStream(1, nil), inStream(2, nil))
		countKeepers(s)
		w, own := &sweeper{Store: s}, readAll(t, s).blocks[0]
		time.Sleep(time.Hour)
		testkit.Equal(t, "hidden at the stream's age", s.Lapsed(own), false)
		time.Sleep(time.Millisecond)
		testkit.Equal(t, "hidden just past it", s.Lapsed(own), true)
		time.Sleep(time.Hour - time.Millisecond)
		sweepByHand(t, w)
		testkit.Equal(t, "the other stream's events at the store's age", countByStream(t, s)[2], 1)
		time.Sleep(time.Millisecond)
		wantHeld(t, w, nil)
	})
}

func TestStreamLimitsFreeNothingThatIsClaimed(t *testing.T) {
	for name, c := range map[string]struct {
		limit StreamLimit
		left  map[StreamID]int
	}{
		"age":  {StreamLimit{MaxAge: time.Hour}, map[StreamID]int{1: 20, 2: 20}},
		"size": {StreamLimit{MaxBytes: 90_000}, map[StreamID]int{1: 20, 2: 20, 3: 5}},
	} {
		t.Run(name, func(t *testing.T) {
			s := threeStreams(t, 0)
			keepStreams(s, map[StreamID]Claim{1: Owed, 2: Wanted})
			pin, w := s.Pin("reader", 0), &sweeper{Store: s}
			s.SetStreamLimits(map[StreamID]StreamLimit{1: c.limit, 2: c.limit, 3: c.limit})
			pass(t, s, 2*time.Hour)
			wantHeld(t, w, map[StreamID]int{1: 20, 2: 20, 3: 20})
			pin.Release()
			wantHeld(t, w, c.left)
		})
	}
}

func TestAStreamsSizeAndItsTenantsBudgetBothApply(t *testing.T) {
	s := threeStreams(t, 0)
	s.SetStreamLimits(map[StreamID]StreamLimit{1: {MaxBytes: 90_000}, 2: {MaxBytes: 1 << 30}})
	s.SetBudgets(byStream(map[StreamID]int64{1: 1 << 30, 2: 90_000}))
	wantHeld(t, &sweeper{Store: s}, map[StreamID]int{1: 5, 2: 5, 3: 20})
}

func TestALongAgeGivesWayToTheCap(t *testing.T) {
	s := openStore(t, Options{MaxAge: 1})
	s.SetStreamLimits(map[StreamID]StreamLimit{1: {MaxAge: time.Hour}})
	check(t, s.StartRetention())
	const total = MinDisk / largeEventBytes
	for n := range total {
		write(t, s, entry(0, noise(n, largeEventBytes)))
	}
	checkWithinCap(t, s)
	if held := countByStream(t, s)[1]; held == total || held < total/3 {
		t.Errorf("%d of %d events remain", held, total)
	}
}

func TestOnlyUnclaimedBlocksPastTheirAgeHaveLapsed(t *testing.T) {
	s := openStore(t, Options{MaxAge: time.Hour})
	write(t, s, inStream(1, nil), inStream(2, nil), inStream(3, nil), inStream(4, nil))
	keepStreams(s, map[StreamID]Claim{2: Wanted})
	s.SetStreamLimits(map[StreamID]StreamLimit{1: {MaxAge: 100 * time.Hour}, 2: {MaxAge: time.Minute}, 3: {MaxAge: time.Minute}})
	countKeepers(s)
	for _, want := range [][4]bool{{}, {2: true}, {2: true, 3: true}} {
		var got [4]bool
		for i, b := range readAll(t, s).blocks {
			got[i] = s.Lapsed(b)
		}
		if got != want {
			t.Errorf("lapsed: %v, want %v", got, want)
		}
		pass(t, s, 40*time.Minute)
	}
}
