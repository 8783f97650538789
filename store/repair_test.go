package store

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/testkit"
)

// damagedStore has ten blocks of one event in a sealed generation, with a bit flipped in some. It returns the blocks as they were.
func damagedStore(t *testing.T, flipped ...int) (*Store, []*Block) {
	s := openStore(t, Options{})
	for n := range 10 {
		write(t, s, entry(0, noise(n, 2000)))
	}
	blocks := readAll(t, s).blocks
	check(t, s.Close())
	for _, n := range flipped {
		flipIn(t, largest(t, s.dir, ".vlog"), noise(n, 2000))
	}
	return openStore(t, Options{Dir: s.dir}), blocks
}

func scrubByHand(t *testing.T, s *Store, lane Lane, want ...Range) {
	t.Helper()
	check(t, s.Apply())
	check(t, (&scrubber{Store: s}).pass())
	if lost, _ := s.Losses(); !slices.Equal(lost[lane], want) || len(lost) > 1 {
		t.Fatalf("lost %v, want %v", lost, want)
	}
}

func checkDamageCounts(t *testing.T, s *Store, damaged, repaired, unrepaired uint64) {
	t.Helper()
	if st := s.Stats(); st.DamagedEvents != damaged || st.RepairedEvents != repaired || st.UnrepairedEvents != unrepaired {
		t.Fatalf("want %d damaged, %d repaired and %d unrepaired; %+v", damaged, repaired, unrepaired, st)
	}
}

func TestDamageIsFoundWithNoReader(t *testing.T) {
	t.Parallel()
	s, blocks := damagedStore(t, 0, 4, 5, 9)
	_, news := s.Losses()
	check(t, s.StartRetention())
	select {
	case <-news:
	case <-time.After(2 * time.Minute):
	}
	if lost, _ := s.Losses(); !slices.Equal(lost[blocks[0].Lane], []Range{{0, 1}, {4, 6}, {9, 10}}) || s.Stats().DamagedEvents != 4 {
		t.Fatalf("lost %v; %+v", lost, s.Stats())
	}
}

func TestRepairTakesOnlyWhatIsLostAndOnlyOnce(t *testing.T) {
	s, blocks := damagedStore(t, 4, 5)
	lane := blocks[0].Lane
	scrubByHand(t, s, lane, Range{4, 6})
	for _, n := range []int{3, 4, 4, 6} {
		check(t, s.Repair(blocks[n]))
	}
	check(t, s.Apply())
	// A crash has the seal made again from the blocks.
	for _, s := range []*Store{s, openStore(t, Options{Dir: crashImage(t, s)})} {
		scrubByHand(t, s, lane, Range{5, 6})
		checkDamageCounts(t, s, 2, 1, 1)
		check(t, s.Repair(blocks[4]))
		check(t, s.Repair(blocks[5]))
		scrubByHand(t, s, lane)
		checkDamageCounts(t, s, 2, 2, 0)
		got := readAll(t, s).blocks
		if last := got[len(got)-1]; len(got) != 10 || last.First != 5 || !last.Late || !last.Repaired || s.Stats().RepairedEvents != 2 {
			t.Fatalf("%d blocks, ending with %+v; %+v", len(got), last.Header, s.Stats())
		}
		lanes, err := s.Audit(t.Context())
		if check(t, err); lanes[lane].Arrived != 10 || lanes[lane].Held != 10 || lanes[lane].Damaged != 0 {
			t.Fatalf("the audit is %+v", lanes[lane])
		}
	}
}

func TestDamageAtTheStartOfTheLogAgesWithWhatFollowsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, blocks := damagedStore(t, 0, 1)
		check(t, s.Close())
		s = openStore(t, Options{Dir: s.dir, MaxAge: time.Hour})
		w := &sweeper{Store: s}
		sweepByHand(t, w)
		scrubByHand(t, s, blocks[0].Lane, Range{0, 2})
		checkDamageCounts(t, s, 2, 0, 2)
		if s.Floor() != 0 {
			t.Fatalf("the floor is %d at once", s.Floor())
		}
		time.Sleep(2 * time.Hour)
		if sweepByHand(t, w); s.Floor() != 10 {
			t.Fatalf("the floor is %d in the end", s.Floor())
		}
	})
}

func TestLogIsCheckedFiveSecondsAfterAStartAndThenDaily(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := damagedStore(t, 4)
		s.workers.Go((&scrubber{Store: s}).run)
		findsOneMoreAfter := func(wait time.Duration, had uint64) {
			time.Sleep(wait - time.Millisecond)
			synctest.Wait()
			testkit.Equal(t, "damaged events just before the check", s.Stats().DamagedEvents, had)
			time.Sleep(time.Millisecond)
			synctest.Wait()
			testkit.Equal(t, "damaged events after it", s.Stats().DamagedEvents, had+1)
		}
		findsOneMoreAfter(5*time.Second, 0)
		flipIn(t, largest(t, s.view.chain[0].dir, ".vlog"), noise(7, 2000))
		findsOneMoreAfter(24*time.Hour, 1)
	})
}

func TestKnownDamageIsAskedForAtOnceAfterARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := damagedStore(t, 4)
		readAll(t, s)
		check(t, (&sweeper{Store: s}).keepRecords())
		s = reopen(t, s)
		checkDamageCounts(t, s, 1, 0, 1)
		_, news := s.Losses()
		check(t, s.StartRetention())
		select {
		case <-news:
		case <-time.After(scrubDelay / 2):
			t.Fatal("the loss waits for a pass over the whole log")
		}
	})
}

func TestWhatRetentionHasFreedIsNotTakenForLost(t *testing.T) {
	s := openStore(t, Options{})
	for n := range 9 {
		if write(t, s, entry(0, noise(n, 2000))); n%3 == 2 {
			s = reopen(t, s)
		}
	}
	lane := readAll(t, s).blocks[0].Lane
	chain, _ := s.snapshot()
	removed, err := (&sweeper{Store: s}).remove(s.claims(), chain[1].generation)
	check(t, err)
	check(t, s.Close())
	flipIn(t, largest(t, chain[0].dir, ".vlog"), noise(1, 2000))
	if s = openStore(t, Options{Dir: s.dir}); !removed {
		t.Fatal("the generation was not removed")
	}
	scrubByHand(t, s, lane, Range{1, 2})
}

func TestLostEndOfALaneIsKnownFromTheCheckpoint(t *testing.T) {
	s := filled(t, 200, 100)
	lane := readAll(t, s).blocks[0].Lane
	check(t, s.checkpoint())
	dir := crashImage(t, s)
	flipIn(t, largest(t, dir, ".mem"), noise(120, 100))
	scrubByHand(t, openStore(t, Options{Dir: dir}), lane, Range{100, 200})
}

func TestStateOutlivesDamageThatIsFoundWhileRunning(t *testing.T) {
	s := openStore(t, Options{})
	check(t, s.Apply(Change{"t", "a", noise(1, 2000)}))
	s = reopen(t, s)
	flipIn(t, largest(t, s.view.chain[0].dir, ".vlog"), noise(1, 2000))
	scrubByHand(t, s, Lane{})
	sweepByHand(t, &sweeper{Store: s})
	if s = reopen(t, s); len(stateOf(s)) != 1 || s.Stats().DamagedEdits != 0 {
		t.Fatalf("%d keys remain; %+v", len(stateOf(s)), s.Stats())
	}
}
