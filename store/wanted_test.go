package store

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/testkit"
)

func checkAudit(t *testing.T, s *Store, lane Lane, held, damaged uint64) {
	t.Helper()
	lanes, err := s.Audit(t.Context())
	if check(t, err); lanes[lane].Held != held || lanes[lane].Damaged != damaged {
		t.Fatalf("want %d held and %d damaged; the audit is %+v", held, damaged, lanes[lane])
	}
}

func removeOldest(t *testing.T, s *Store) {
	t.Helper()
	w := &sweeper{Store: s}
	removed, err := w.remove(s.claims(), s.view.chain[0])
	if check(t, errors.Join(err, w.keepRecords(), s.Apply())); !removed {
		t.Fatal("the generation was not removed")
	}
}

// thinOldest leaves of the oldest generation the events with some numbers.
func thinOldest(t *testing.T, s *Store, kept ...Seq) {
	t.Helper()
	sift := func(_ *generation, e Extent) bool { return e.Len() == 1 && slices.Contains(kept, e.First) }
	w := &sweeper{Store: s}
	sv, err := w.survey(sift, s.view.chain[0])
	check(t, err)
	thinned, err := w.shed(s.claims(), sift, sv, 1)
	if check(t, err); !thinned {
		t.Fatal("the generation was not thinned")
	}
}

func TestALossOutlivesEveryKindOfRetention(t *testing.T) {
	for name, c := range map[string]struct {
		free func(*testing.T, *Store)
		held uint64
	}{
		"removal": {removeOldest, 0},
		"age": {func(t *testing.T, s *Store) {
			s.maxAge = time.Hour
			time.Sleep(2 * time.Hour)
			sweepByHand(t, &sweeper{Store: s})
		}, 0},
		"thinning": {func(t *testing.T, s *Store) {
			thinOldest(t, s, 7)
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, blocks := damagedStore(t, 1, 2, 4)
				lane := blocks[0].Lane
				readAll(t, s)
				c.free(t, s)
				for _, s := range []*Store{openStore(t, Options{Dir: crashImage(t, s)}), s} {
					checkAudit(t, s, lane, c.held, 3)
					checkDamageCounts(t, s, 3, 0, 3)
					for _, b := range slices.Concat(blocks[:4], blocks[:4]) {
						check(t, s.Repair(b))
					}
					check(t, s.Apply())
					scrubByHand(t, s, lane, Range{4, 5})
					checkAudit(t, s, lane, c.held+2, 1)
					checkDamageCounts(t, s, 3, 2, 1)
				}
			})
		})
	}
}

func TestALossThatRetentionHasPassedIsMissedForAWeekAndWantedForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, blocks := damagedStore(t, 1, 2)
		write(t, s, entry(0, noise(10, 2000)))
		later := readFrom(t, s, 0, 11)[8]
		s = reopen(t, s)
		removeOldest(t, s)
		time.Sleep(7*24*time.Hour - time.Second)
		checkDamageCounts(t, s, 2, 0, 2)
		time.Sleep(time.Second)
		checkDamageCounts(t, s, 2, 0, 0)
		checkAudit(t, s, blocks[0].Lane, 0, 2)
		write(t, s, entry(0, nil)) // a stopped node whose clock is not set takes the time from its last event
		running, err := s.Check(t.Context())
		check(t, err)
		if stopped, _ := inspected(t, crashImage(t, s)); running.Damaged+stopped.Damaged != 0 || running.EarlierLosses != 2 {
			t.Fatalf("a check of the disk finds %+v, and of a stopped node's %+v", running, stopped)
		}
		scrubByHand(t, s, blocks[0].Lane, Range{1, 3})

		// Neither it nor its repair upsets the count of later damage, which is missed for as long as its place is held.
		check(t, errors.Join(s.Repair(blocks[1]), s.Close()))
		flipIn(t, largest(t, s.view.chain[0].dir, ".vlog"), noise(10, 2000))
		s = openStore(t, Options{Dir: s.dir})
		readAll(t, s)
		checkDamageCounts(t, s, 3, 1, 1)
		check(t, s.listLosses(t.Context(), false))
		time.Sleep(2 * missedFor)
		checkDamageCounts(t, s, 3, 1, 1)
		check(t, errors.Join(s.Repair(later), s.Apply()))
		checkDamageCounts(t, s, 3, 2, 0)
	})
}

func TestDamageIsStoredWithTheProgressOfAReaderThatPassedIt(t *testing.T) {
	s, blocks := damagedStore(t, 4)
	readAll(t, s)
	check(t, s.Apply(Change{"t", "position", []byte("10")}))
	s = openStore(t, Options{Dir: crashImage(t, s)})
	removeOldest(t, s)
	checkAudit(t, s, blocks[0].Lane, 0, 1)
}

func TestDamageThatNoSummaryNamesIsListedBeforeRetentionHasIt(t *testing.T) {
	s, blocks := damagedStore(t, 9)
	check(t, errors.Join(s.checkpoint(), s.Close(), os.Remove(filepath.Join(s.view.chain[0].dir, sealFile))))
	s = openStore(t, Options{Dir: s.dir})
	removeOldest(t, s)
	checkAudit(t, s, blocks[0].Lane, 0, 1)
	checkDamageCounts(t, s, 1, 0, 1)
}

func TestDamageBelowTheFloorIsCountedOnce(t *testing.T) {
	s, blocks := damagedStore(t, 1)
	readAll(t, s)
	w := &sweeper{Store: s}
	check(t, errors.Join(w.raiseFloor(s.claims(), 5), w.keepRecords()))
	scrubByHand(t, s, blocks[0].Lane, Range{1, 2})
	checkDamageCounts(t, s, 1, 0, 1)
}

func TestARepairWhoseChangeIsLostIsNotTakenAgain(t *testing.T) {
	s, blocks := damagedStore(t, 4)
	scrubByHand(t, s, blocks[0].Lane, Range{4, 5})
	check(t, s.Apply())
	s.queue.Lock()
	s.queue.open.changes = append(s.queue.open.changes, Change{"t", "in the repair's commit", noise(99, 2000)})
	s.queue.Unlock()
	check(t, errors.Join(s.Repair(blocks[4]), s.Close()))
	flipIn(t, largest(t, s.view.chain[1].dir, ".vlog"), noise(99, 2000))
	// The second start finds nothing lost, and must still remember.
	s = reopen(t, openStore(t, Options{Dir: s.dir}))
	check(t, errors.Join(s.Repair(blocks[4]), s.Apply()))
	scrubByHand(t, s, blocks[0].Lane)
	check(t, errors.Join(s.Repair(blocks[4]), s.Apply()))
	if n := len(readAll(t, s).blocks); n != 10 || s.Stats().DamagedEdits != 1 {
		t.Fatalf("the log has %d blocks; %+v", n, s.Stats())
	}
	// Nor once retention has freed the copy.
	_, err := (&sweeper{Store: s}).remove(s.claims(), s.view.chain[1])
	check(t, err)
	scrubByHand(t, s, blocks[0].Lane)
}

func TestAnEventThatHadExpiredIsNotMissed(t *testing.T) {
	s, blocks := damagedStore(t, 1)
	check(t, (&sweeper{Store: s}).raiseFloor(s.claims(), 5))
	scrubByHand(t, s, blocks[0].Lane)
	checkDamageCounts(t, s, 1, 0, 0)
}

func TestARepairBelowTheFloorLeavesNoDamageInTheAudit(t *testing.T) {
	s, blocks := damagedStore(t, 4)
	readAll(t, s)
	check(t, errors.Join((&sweeper{Store: s}).raiseFloor(s.claims(), 10), s.Repair(blocks[4]), s.Apply()))
	checkAudit(t, s, blocks[0].Lane, 10, 0)
}

func TestARepairedEventIsWantedAgainIfItsCopyIsDamagedButNotIfItIsFreed(t *testing.T) {
	s, blocks := damagedStore(t, 4)
	lane := blocks[0].Lane
	for range 2 {
		scrubByHand(t, s, lane, Range{4, 5})
		check(t, errors.Join(s.Repair(blocks[4]), s.Close()))
		if len(s.view.chain) == 2 {
			flipIn(t, largest(t, s.view.chain[1].dir, ".vlog"), noise(4, 2000))
		}
		s = openStore(t, Options{Dir: s.dir})
	}
	_, err := (&sweeper{Store: s}).remove(s.claims(), s.view.chain[2])
	check(t, err)
	scrubByHand(t, s, lane)
	checkDamageCounts(t, s, 2, 2, 0)
	checkAudit(t, s, lane, 9, 0)
}

func TestRepairsDoNotMakeAFreedEventLookLost(t *testing.T) {
	s, blocks := damagedStore(t, 4, 5)
	s.Keep(func(e Extent) (Claim, string) {
		if e.End <= 1 {
			return Unclaimed, ""
		}
		return Owed, "a reader"
	})
	chain, _ := s.snapshot()
	a := s.claims().appraise(&chain[0], nil)
	_, err := (&sweeper{Store: s}).thin(s.claims(), &a, Unclaimed, 1)
	check(t, errors.Join(err, s.Repair(blocks[4]), s.Repair(blocks[5])))
	scrubByHand(t, s, blocks[0].Lane)
	checkAudit(t, s, blocks[0].Lane, 9, 0)
}

func TestTheAuditAddsALossThatHasNoNumberToThoseOnTheList(t *testing.T) {
	s, blocks := damagedStore(t, 1, 2)
	thinOldest(t, s, 4, 6, 8)
	check(t, s.Close())
	flipIn(t, largest(t, s.view.chain[0].dir, ".vlog"), noise(6, 2000))
	s = openStore(t, Options{Dir: s.dir})
	scrubByHand(t, s, blocks[0].Lane, Range{1, 3})
	checkAudit(t, s, blocks[0].Lane, 2, 3)
}

func TestRetentionWaitsWhileTheLossesCannotBeRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, blocks := damagedStore(t, 4)
		readAll(t, s)
		g, w := s.view.chain[0], &sweeper{Store: s, aged: 10}
		check(t, g.close(syscall.EMFILE))
		if sweepByHand(t, w); s.Floor() != 0 {
			t.Fatalf("the floor is %d", s.Floor())
		}
		g.unusable = nil
		sweepByHand(t, w)
		checkAudit(t, s, blocks[0].Lane, 0, 1)
	})
}

func TestAFullListForgetsOldLossesAndMakesNewOnesWait(t *testing.T) {
	s, lane := openStore(t, Options{}), foreignLane(1)
	list := func(found time.Duration, first Seq) {
		c := &census{Position: Position{End: 100}, news: loss{before: 1}.appendParts(nil, []Range{{first, first + 1}, {first + 2, first + 3}})}
		check(t, s.Apply(revision{&s.wanted, map[Lane]*census{lane: c}, 1, 1, Instant(0).Add(found)}.apply(7)...))
	}
	list(0, 0)
	list(time.Hour, 10)
	list(missedFor, 20)
	list(missedFor, 30)
	if got := rangesOf(reopen(t, s).wanted.lost.lanes[lane]); !slices.Equal(got, []Range{{10, 11}, {12, 13}, {20, 21}, {22, 23}, {30, 31}}) {
		t.Fatalf("the list is %v", got)
	}
}

func TestListHasALossForEach26KBOfDiskUpTo65536(t *testing.T) {
	if testkit.RanCapped(t, 300) {
		return
	}
	for maxDisk, limit := range map[int64]int{25_600 * 2500: 2500, 25_600 * 65_535: 65_535, 1 << 40: 65_536} {
		for _, found := range []int{limit, 10 * limit} {
			s, c := openStore(t, Options{MaxDisk: maxDisk}), &census{Position: Position{End: Seq(2 * found)}}
			for i := range Seq(found) {
				c.news = append(c.news, loss{Range: Range{2 * i, 2*i + 1}, before: 1})
			}
			revision{&s.wanted, map[Lane]*census{foreignLane(1): c}, 0, 0, s.Now()}.apply(s.sizes.lossRecords())
			testkit.Equal(t, fmt.Sprint("the listed ranges of ", found), s.wanted.lost.count, limit)
			check(t, s.Close())
		}
	}
}

func TestOldLossesDoNotCrowdOutANewOne(t *testing.T) {
	s := openStore(t, Options{})
	s.wanted.listed = 1
	for node := range NodeID(1000) {
		s.wanted.lost.add(foreignLane(node), loss{found: s.Now().Add(-missedFor)}.appendParts(nil, []Range{{0, 1}, {2, 3}}))
	}
	s.wanted.lost.add(foreignLane(500), []loss{{Range{8, 9}, s.Now(), 0}})
	lost, _ := s.Losses()
	if asked := slices.Concat(slices.Collect(maps.Values(lost))...); len(asked) != 64+1 || !slices.Contains(asked, Range{8, 9}) {
		t.Fatalf("these are asked for: %v", asked)
	}
}
