package store

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"weir/internal/testkit"
)

func snapshotOf(t *testing.T, s *Store) *Snapshot {
	t.Helper()
	snap, err := s.Snapshot()
	check(t, err)
	return snap
}

// restored copies a snapshot out, closes it, and opens the copy.
func restored(t *testing.T, snap *Snapshot) *Store {
	t.Helper()
	dir, total := t.TempDir(), int64(0)
	check(t, snap.Copy(func(name string, size int64, content io.Reader) error {
		data, err := io.ReadAll(content)
		path := filepath.Join(dir, name)
		total += size
		return errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600))
	}))
	if check(t, snap.Close()); total != snap.Bytes() {
		t.Fatalf("copied %d bytes of %d", total, snap.Bytes())
	}
	return openStore(t, Options{Dir: dir})
}

// generationsOnDisk returns how many the directory has beyond those of the chain.
func generationsOnDisk(t *testing.T, s *Store) (extra int) {
	t.Helper()
	entries, err := os.ReadDir(s.logDir())
	check(t, err)
	chain, _ := s.snapshot()
	return len(entries) - len(chain)
}

func TestSnapshotHasTheEventsAndStateOfOneCommit(t *testing.T) {
	s := openStore(t, Options{})
	stop, stopped := make(chan struct{}), make(chan error, 1)
	step := func(n int) error {
		return tryWrite(s, Write{Entries: []Entry{entry(0, noise(n, 2000))}, Changes: []Change{{"test", "last", noise(n, 8)}}})
	}
	check(t, step(0))
	go func() {
		var err error
		for n := 1; err == nil && n < 10_000; n++ {
			select {
			case <-stop:
				stopped <- nil
				return
			default:
				err = step(n)
			}
		}
		stopped <- err
	}()
	for range 3 {
		before, snap := s.Head(), snapshotOf(t, s)
		if _, err := s.Snapshot(); !errors.Is(err, ErrSnapshotOpen) {
			t.Errorf("a second snapshot: %v", err)
		}
		back := restored(t, snap)
		got, last := readAll(t, back), back.view.state.tables["test"]["last"]
		if n := len(got.events); n < int(before) || got.damaged+got.expired > 0 || string(last) != string(noise(n-1, 8)) {
			t.Errorf("%d events of at least %d, %d damaged, and the state of event %s", n, before, got.damaged, last)
		}
	}
	close(stop)
	check(t, <-stopped)
}

func TestSnapshotOutlastsRetentionUpToItsBound(t *testing.T) {
	if testkit.RanCapped(t, 220) {
		return
	}
	const size = 256 << 10
	s := openStore(t, Options{})
	w, n := &sweeper{Store: s}, fill(t, s, size)
	writeMore := func(bytes int) {
		for range bytes / size {
			sweepByHand(t, w)
			write(t, s, entry(0, noise(0, size)))
		}
	}
	snap := snapshotOf(t, s)
	if writeMore(size); s.Floor() == 0 || generationsOnDisk(t, s) == 0 {
		t.Fatal("retention has freed nothing that the snapshot holds")
	}
	if crashed := openStore(t, Options{Dir: crashImage(t, s)}); crashed.Floor() != s.Floor() || generationsOnDisk(t, crashed) != 0 {
		t.Fatal("a crash has kept what was freed")
	}
	if got := readAll(t, restored(t, snap)); len(got.events) != n || generationsOnDisk(t, s) != 0 {
		t.Fatalf("restored %d events of %d, and %d generations linger", len(got.events), n, generationsOnDisk(t, s))
	}

	snap = snapshotOf(t, s)
	writeMore(MinDisk / 3)
	if generationsOnDisk(t, s) != 0 {
		t.Fatal("generations linger just past the bound")
	}
	writeMore(MinDisk / 3)
	err := snap.Copy(func(string, int64, io.Reader) error { return nil })
	if !errors.Is(err, errOvertaken) || generationsOnDisk(t, s) != 0 {
		t.Fatalf("past the bound: %v, and %d generations linger", err, generationsOnDisk(t, s))
	}
	check(t, snap.Close())
	check(t, snapshotOf(t, s).Close())
}

func TestShortFileSystemEndsOnlyASnapshotThatHoldsMuch(t *testing.T) {
	if testkit.RanCapped(t, 220) {
		return
	}
	// A generation's files add some tens of kilobytes.
	for size, want := range map[int]error{2000: nil, 1<<20 - 64<<10: nil, 1 << 20: errCrowded, 10 << 20: errCrowded} {
		// No file system has this much, so it is the bound, and is short for such a write.
		const vast = 1 << 60
		s := openStore(t, Options{MaxDisk: vast})
		write(t, s, entry(0, noise(0, size)))
		snap := snapshotOf(t, s)
		_, err := (&sweeper{Store: s}).free(vast / 2)
		if check(t, err); s.Floor() == 0 {
			t.Fatal("retention has freed nothing")
		}
		if err := snap.Copy(func(string, int64, io.Reader) error { return nil }); !errors.Is(err, want) {
			t.Errorf("holding %d bytes: got %v, want %v", size, err, want)
		}
		check(t, snap.Close())
	}
}

func TestSnapshotOfLittleIsSmallAndSurvivesTheLossOfItsSeals(t *testing.T) {
	s := openStore(t, Options{})
	for n := range 5 {
		write(t, s, entry(0, noise(n, 2000)))
		check(t, snapshotOf(t, s).Close())
	}
	snap := snapshotOf(t, s)
	if snap.Bytes() > 20_000 {
		t.Errorf("10 kB of events take %d bytes", snap.Bytes())
	}
	back := restored(t, snap)
	check(t, back.Close())
	seals, err := filepath.Glob(filepath.Join(back.logDir(), "*", sealFile))
	check(t, err)
	for _, path := range seals {
		check(t, os.Remove(path))
	}
	if got := readAll(t, reopen(t, back)); len(got.events) != 5 {
		t.Fatalf("%d events of 5", len(got.events))
	}
}
