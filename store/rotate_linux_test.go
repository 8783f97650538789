package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// A file system that is out of inodes has free bytes, as one has that another program fills just after we have looked.
func TestNewGenerationWaitsForRoomThatHasJustGone(t *testing.T) {
	for spare := range 9 {
		t.Run(fmt.Sprint(spare, " inodes"), func(t *testing.T) {
			t.Parallel()
			root := t.TempDir()
			if err := syscall.Mount("tmpfs", root, "tmpfs", 0, "size=200m,nr_inodes=64"); err != nil {
				t.Skip("needs root, to mount a small file system:", err)
			}
			t.Cleanup(func() { check(t, syscall.Unmount(root, syscall.MNT_DETACH)) })
			s, filler := openStore(t, Options{Dir: filepath.Join(root, "store")}), filepath.Join(root, "filler")
			write(t, s, entry(0, noise(0, 2000)))
			check(t, os.Mkdir(filler, 0o700))
			for n := 0; ; n++ {
				if err := os.WriteFile(filepath.Join(filler, fmt.Sprint(n)), nil, 0o600); errors.Is(err, syscall.ENOSPC) {
					break
				} else {
					check(t, err)
				}
			}
			// Badger needs one for its table.
			for n := range 1 + spare {
				check(t, os.Remove(filepath.Join(filler, fmt.Sprint(n))))
			}
			(&sweeper{Store: s}).sealEarly(s.view.chain[0])
			select {
			case <-s.sweepBell:
			case <-s.Failed():
				t.Fatal(s.Err())
			}
			check(t, os.RemoveAll(filler))
			write(t, s, entry(0, noise(1, 2000)))
			if got := readAll(t, reopen(t, s)); len(got.events) != 2 || got.damaged != 0 {
				t.Fatalf("%d events were read, and %d are damaged", len(got.events), got.damaged)
			}
		})
	}
}
