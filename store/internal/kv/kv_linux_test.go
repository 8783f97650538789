package kv

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"weir/internal/testkit"
)

var check = testkit.NoError

func TestAppendToAFullDiskIsRefusedAndCanBeTriedAgain(t *testing.T) {
	for _, size := range []int{inlineBytes - 1, 50 * inlineBytes} {
		dir := t.TempDir()
		if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=8m"); err != nil {
			t.Skip("needs root, to mount a small file system: ", err)
		}
		t.Cleanup(func() { check(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
		db, err := Create(dir, 4<<20, MemtableBytes)
		check(t, err)
		stored := uint64(0)
		add := func() error {
			err := db.Append([]Record{{'b', stored, make([]byte, size)}})
			if err == nil {
				stored++
			}
			return err
		}
		check(t, add())
		filler := filepath.Join(dir, "filler")
		if err := os.WriteFile(filler, make([]byte, 8<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk: %v", err)
		}
		for err == nil {
			err = add()
		}
		if !errors.Is(err, ErrNoRoom) {
			t.Fatal(err)
		}
		check(t, errors.Join(os.Remove(filler), add()))
		check(t, db.Scan('b', 0, func(uint64, []byte) bool { stored--; return true }))
		if check(t, db.Close()); stored != 0 {
			t.Fatalf("%d records are missing", int64(stored))
		}
	}
}

func TestFailedSyncOfTheValueLogStopsBadgerBeforeItCommits(t *testing.T) {
	defer func() {
		if message, _ := recover().(string); !strings.Contains(message, syscall.EIO.Error()) {
			t.Fatalf("it went on, or ended with %q", message)
		}
	}()
	new(faultLatch).Errorf("Error while curlf sync: %v\n", syscall.EIO)
}
