package store

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"weir/internal/testkit"
)

// The values share one buffer, so only a copy of the whole would need memory.
func TestCheckpointSnapshotAndCheckDoNotCopyTheStateInMemory(t *testing.T) {
	if testkit.RanCapped(t, 40) {
		return
	}
	const values, valueBytes = 500, 200_000
	s, value := openStore(t, Options{MaxDisk: 4 << 30}), noise(0, valueBytes)
	for i := range values {
		s.view.state.apply(Change{"t", fmt.Sprint(i), value})
	}
	check(t, s.checkpoint())
	info, err := os.Stat(filepath.Join(s.dir, checkpointFile))
	check(t, err)
	testkit.Equal(t, "the checkpoint has every value", info.Size() > values*valueBytes, true)

	snap, copied := snapshotOf(t, s), int64(0)
	check(t, snap.Copy(func(name string, size int64, content io.Reader) error {
		n, err := io.Copy(io.Discard, content)
		testkit.Equal(t, "the size of "+name, n, size)
		copied += n
		return err
	}))
	testkit.Equal(t, "the size of the snapshot", copied, snap.Bytes())
	testkit.Equal(t, "it has the checkpoint", copied > info.Size(), true)
	check(t, snap.Close())

	found, err := s.Check(t.Context())
	check(t, err)
	testkit.Equal(t, "damaged files", len(found.DamagedFiles), 0)
}

func TestCheckpointThatCannotBeReadIsNotTakenForDamaged(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Symlink(checkpointFile, filepath.Join(dir, checkpointFile)))
	if _, _, damaged, err := readCheckpoints(dir); err == nil || damaged != nil {
		t.Fatalf("got %v, with %q damaged", err, damaged)
	}
}
