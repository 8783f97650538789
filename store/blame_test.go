package store

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

// interleaved returns a closed store in which event n is a block of stream 1 + n%3, and the blocks.
func interleaved(t *testing.T) (*Store, []*Block) {
	s := openStore(t, Options{})
	for n := range 12 {
		write(t, s, inStream(StreamID(1+n%3), noise(n, 2000)))
	}
	blocks := readAll(t, s).blocks
	check(t, s.Close())
	return s, blocks
}

func flipEvents(t *testing.T, dir string, events ...int) {
	for _, n := range events {
		flipIn(t, largest(t, dir, ".vlog"), noise(n, 2000))
	}
}

// checkBlame wants the damaged and repaired events of streams 1, 2 and so on, whatever the size of the pages.
func checkBlame(t *testing.T, s *Store, from, to Pos, want ...[2]uint64) {
	t.Helper()
	for i := range want {
		for _, pageBytes := range []int{1, 0} {
			var got [2]uint64
			blame := s.Blame(StreamID(i + 1))
			for q := (Query{From: from, To: to, MaxBytes: pageBytes}); q.From < q.To; {
				page, err := s.Read(q)
				check(t, err)
				damaged, repaired, err := blame.Share(t.Context(), q, page)
				check(t, err)
				got, q.From = [2]uint64{got[0] + damaged, got[1] + repaired}, page.Next
			}
			if got != want[i] {
				t.Errorf("stream %d, in pages of %d bytes: %v damaged and repaired, want %v", i+1, pageBytes, got, want[i])
			}
		}
	}
}

func TestDamageIsBlamedOnTheStreamsThatLackEvents(t *testing.T) {
	s, blocks := interleaved(t)
	flipEvents(t, s.dir, 0, 4, 9)
	s = openStore(t, Options{Dir: s.dir})
	checkBlame(t, s, 0, 12, [2]uint64{2, 0}, [2]uint64{1, 0}, [2]uint64{})
	checkBlame(t, s, 0, 1, [2]uint64{1, 0}, [2]uint64{}, [2]uint64{})

	check(t, (&scrubber{Store: s}).pass())
	check(t, errors.Join(s.Repair(blocks[4]), s.Repair(blocks[0]), s.Apply()))
	checkBlame(t, s, 0, s.Head(), [2]uint64{2, 1}, [2]uint64{1, 1}, [2]uint64{})
	// A reader that ends before the copies lacks the events.
	checkBlame(t, s, 0, 12, [2]uint64{2, 0}, [2]uint64{1, 0}, [2]uint64{})
	// One that begins late cannot be told that its part is the repaired one.
	checkBlame(t, s, 6, s.Head(), [2]uint64{1, 0})
}

func TestDamageThatNoSummaryExplainsIsBlamedOnEveryStream(t *testing.T) {
	s, _ := interleaved(t)
	// A summary that is made again knows only of losses between two intact blocks of a lane.
	flipEvents(t, s.dir, 0, 4)
	check(t, os.Remove(filepath.Join(s.view.chain[0].dir, sealFile)))
	s = openStore(t, Options{Dir: s.dir})
	checkBlame(t, s, 0, 12, [2]uint64{1, 0}, [2]uint64{2, 0}, [2]uint64{1, 0})
}

func TestBlameOutlivesThinningOnlyForClaimedEvents(t *testing.T) {
	for lost, want := range map[int][][2]uint64{3: {{1, 0}, {}, {}}, 5: {{1, 0}, {1, 0}, {1, 0}}} {
		s, _ := interleaved(t)
		flipEvents(t, s.dir, lost)
		s = openStore(t, Options{Dir: s.dir})
		w, sift := &sweeper{Store: s}, func(_ *generation, e Extent) bool { return e.Lane.Stream != 3 }
		sv, err := w.survey(sift, s.view.chain[0])
		check(t, err)
		if done, err := w.shed(s.claims(), sift, sv, 1); err != nil || !done {
			t.Fatalf("the generation was not thinned: %v", err)
		}
		checkBlame(t, s, 0, 12, want...)
	}
}

func TestDamageThatAVerdictHasNotSeenIsNotExcused(t *testing.T) {
	s, _ := interleaved(t)
	flipEvents(t, s.dir, 0)
	s = openStore(t, Options{Dir: s.dir})
	blame := s.Blame(3)
	// The second page is what a block that went bad meanwhile would give.
	for i, page := range []Page{{Next: 4, Damaged: 1}, {Next: 8, Damaged: 1}} {
		damaged, _, err := blame.Share(t.Context(), Query{From: page.Next - 4, To: 12}, page)
		if check(t, err); damaged != uint64(i) {
			t.Errorf("page %d: %d damaged", i, damaged)
		}
	}
}

func TestLostBlockOutsideTheRangeOfARemadeSummaryIsNotTakenForRepaired(t *testing.T) {
	s, _ := damagedStore(t, 4)
	g, _ := s.snapshot()
	// As when the lost block had come late: the count is short, but no number of the range is absent.
	e := g[0].extents[0].export()
	e.Range, e.Events = Range{5, 10}, 1
	n, err := s.countUncopied(t.Context(), map[Lane]*census{e.Lane: {maimed: []maimed{{Extent: e}}}}, g[0].end, s.Head())
	if check(t, err); n != 1 {
		t.Errorf("%d events have no copy, want 1", n)
	}
}
