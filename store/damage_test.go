package store

import (
	"bytes"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// filled returns a store with one event, and one block, for each of count payloads.
func filled(t *testing.T, count, size int) *Store {
	s := openStore(t, Options{})
	for n := 0; n < count; n += 50 {
		var entries []Entry
		for i := range 50 {
			entries = append(entries, entry(uint16(i), noise(n+i, size)))
		}
		write(t, s, entries...)
	}
	return s
}

// checkDamage demands that every event is either served intact or counted, and returns the count.
func checkDamage(t *testing.T, dir string, count, size int) uint64 {
	t.Helper()
	s := openStore(t, Options{Dir: dir})
	readAll(t, s)
	got := readAll(t, s)
	for _, b := range got.blocks {
		if !bytes.Equal(b.Events[0].Payload, noise(int(b.Pos), size)) {
			t.Fatalf("event %d has the wrong payload", b.Pos)
		}
	}
	if len(got.events)+int(got.damaged) != count || s.Stats().DamagedEvents != got.damaged {
		t.Fatalf("of %d events, %d were read and %d passed as damaged; %+v", count, len(got.events), got.damaged, s.Stats())
	}
	write(t, s, entry(0, nil))
	check(t, s.Close())
	return got.damaged
}

func flipIn(t *testing.T, path string, payload []byte) {
	rewrite(t, path, func(data []byte) { data[bytes.Index(data, payload)+10] ^= 4 })
}

func TestAFlippedBitInAValueLogCostsOneBlock(t *testing.T) {
	s := filled(t, 100, 2000)
	crashed := crashImage(t, s)
	check(t, s.Close())
	for _, dir := range []string{s.dir, crashed} {
		flipIn(t, largest(t, dir, ".vlog"), noise(30, 2000))
		if n := checkDamage(t, dir, 100, 2000); n != 1 {
			t.Errorf("%d events were lost", n)
		}
	}
}

func TestAFlippedBitInATableCostsOneTableBlock(t *testing.T) {
	s := filled(t, 1000, 100)
	check(t, s.Close())
	flipIn(t, largest(t, s.dir, ".sst"), noise(300, 100))
	flipIn(t, largest(t, s.dir, ".sst"), noise(700, 100))
	if n := checkDamage(t, s.dir, 1000, 100); n < 2 || n > 2*4096/100 {
		t.Errorf("%d events were lost", n)
	}
}

func TestALostEndOfTheLogIsNoticedAndOffsetsMoveOn(t *testing.T) {
	s := filled(t, 200, 100)
	dir := crashImage(t, s)
	flipIn(t, largest(t, dir, ".mem"), noise(120, 100))
	if n := checkDamage(t, dir, 200, 100); n != 100 {
		t.Errorf("%d events were lost, want the two commits from the flip on", n)
	}
	after := openStore(t, Options{Dir: dir})
	blocks := readAll(t, after).blocks
	if last := blocks[len(blocks)-1]; last.Offset < 4 || after.Stats().DamagedEvents != 100 {
		t.Errorf("offset %d was given out twice, or the loss was forgotten: %+v", last.Offset, after.Stats())
	}
}

func TestADamagedCheckpointFallsBackToTheOneBefore(t *testing.T) {
	s := openStore(t, Options{})
	for _, value := range []string{"old", "new"} {
		check(t, s.Apply(Change{"t", value, []byte(value)}))
		check(t, s.checkpoint())
	}
	check(t, s.Close())
	rewrite(t, filepath.Join(s.dir, checkpointFile), func(data []byte) { data[len(data)/2] ^= 1 })
	s = openStore(t, Options{Dir: s.dir})
	if got := stateOf(s); len(got) != 2 || s.Stats().DamagedEdits != 0 {
		t.Errorf("state is %v; %+v", got, s.Stats())
	}
}

func TestADamagedEditIsCountedOnce(t *testing.T) {
	s := openStore(t, Options{})
	for n, key := range []string{"a", "b", "c"} {
		check(t, s.Apply(Change{"t", key, noise(n, 2000)}))
	}
	check(t, s.Close())
	flipIn(t, largest(t, s.dir, ".vlog"), noise(1, 2000))
	s = reopen(t, openStore(t, Options{Dir: s.dir}))
	if got := stateOf(s); len(got) != 2 || got["b"] != "" || s.Stats().DamagedEdits != 1 {
		t.Errorf("%d keys remain; %+v", len(got), s.Stats())
	}
}

func TestProgressStopsAtALostEditAndOtherStateGoesOn(t *testing.T) {
	s := openStore(t, Options{})
	for n, value := range []string{"before", "lost", "after"} {
		check(t, s.Apply(Change{"t", "position", []byte(value)}, Change{"other", value, noise(n, 2000)}))
	}
	check(t, s.Close())
	flipIn(t, largest(t, s.dir, ".vlog"), noise(1, 2000))
	s = openStore(t, Options{Dir: s.dir, Progress: []Table{"t"}})
	if got, others := stateOf(s), maps.Collect(s.State("other")); got["position"] != "before" || others["after"] == nil {
		t.Fatalf("the position is %q, with %d other records", got["position"], len(others))
	}
	check(t, s.Apply(Change{"t", "position", []byte("since")}))
	if got := stateOf(openStore(t, Options{Dir: crashImage(t, s), Progress: []Table{"t"}})); got["position"] != "since" {
		t.Errorf("at the next start it is %q", got["position"])
	}
}

func TestADismissalNeverCoversALaterLoss(t *testing.T) {
	s := openStore(t, Options{})
	// This is what is left of a dismissal when the count that it stood for is lost.
	check(t, s.Apply(dismissal(5)))
	check(t, s.Apply(Change{"t", "a", noise(1, 2000)}))
	check(t, s.Close())
	flipIn(t, largest(t, s.dir, ".vlog"), noise(1, 2000))
	s = reopen(t, openStore(t, Options{Dir: s.dir}))
	if st := s.Stats(); st.DamagedEdits != 1 || st.DismissedEdits != 0 {
		t.Fatalf("after the loss: %+v", st)
	}
	check(t, s.DismissDamagedEdits())
	if st := openStore(t, Options{Dir: crashImage(t, s)}).Stats(); st.DamagedEdits != 1 || st.DismissedEdits != 1 {
		t.Fatalf("after a dismissal and a crash: %+v", st)
	}
}

func TestNoDamagedFileStopsTheStoreOrGoesUncounted(t *testing.T) {
	s := filled(t, 100, 1500)
	check(t, s.Close())
	random := rand.New(rand.NewPCG(1, 2))
	harms := map[string]func([]byte){
		"a bit anywhere": func(data []byte) { data[random.IntN(len(data))] ^= 1 << random.IntN(8) },
		"a bit at start": func(data []byte) { data[random.IntN(min(8, len(data)))] ^= 1 << random.IntN(8) },
		"a bit at end":   func(data []byte) { data[len(data)-1-random.IntN(min(16, len(data)))] ^= 1 << random.IntN(8) },
		"a zeroed tail":  func(data []byte) { clear(data[len(data)/2:]) },
	}
	check(t, fs.WalkDir(os.DirFS(s.dir), "log", func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() || e.Name() == beginFile {
			return err
		}
		for _, harm := range []string{"a bit anywhere", "a bit at start", "a bit at end", "a zeroed tail"} {
			t.Run(e.Name()+"/"+harm, func(t *testing.T) {
				dir := crashImage(t, s)
				rewrite(t, filepath.Join(dir, name), harms[harm])
				checkDamage(t, dir, 100, 1500)
			})
		}
		return nil
	}))
}

func TestGapsDoNotOverlapAfterALostFill(t *testing.T) {
	s, lane := openStore(t, Options{}), Lane{Origin: Origin{Node: 7, Epoch: 1}}
	gap := func(first, end Seq) Gap { return Gap{lane, Range{first, end}, GapElsewhere} }
	// The change that cut the first short is lost, and later ones have written what was left of it.
	check(t, s.Apply(gap(0, 100).change(), gap(20, 30).change(), gap(90, 120).change(), gap(130, 140).change()))
	s = reopen(t, s)
	want := []Gap{gap(0, 100), gap(100, 120), gap(130, 140)}
	if got := s.Position(lane).Gaps; !slices.Equal(got, want) {
		t.Errorf("gaps are %v, want %v", got, want)
	}
	stored := map[string][]byte{}
	for _, g := range want {
		stored[g.key()] = g.change().Value
	}
	if got := maps.Collect(s.State(gapsTable)); !maps.EqualFunc(got, stored, bytes.Equal) {
		t.Errorf("the records, which a fill must find, are %q", got)
	}
}
