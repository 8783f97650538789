package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"weir/internal/backup"
	"weir/internal/disk"
	"weir/internal/units"
	"weir/mesh"
	"weir/store"
)

const (
	// The test of syncs ends after so many, or after so long.
	maxSyncs, maxSyncTime = 30, 2 * time.Second
	slowSync, stalledSync = 50 * time.Millisecond, time.Second
	// With less free than this, the smallest node has nothing left for publishers.
	minFreeBytes = 32_000_000
	fillingSoon  = time.Hour
	freeSpace    = "free some space on the file system, but remove nothing from the data directory"
)

// nearestDir returns the data directory or, before that is made, the one that it will be made in.
func (r *report) nearestDir() string {
	for dir := r.DataDir; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
			return dir
		}
	}
}

func (r *report) directory() {
	info, err := os.Stat(r.DataDir)
	if errors.Is(err, fs.ErrNotExist) {
		r.ok("%s will be made at the first start", r.DataDir)
		return
	} else if err == nil && !info.IsDir() {
		r.fail("name a directory with --data", "%s is not a directory", r.DataDir)
		return
	}
	var strays []string
	if err == nil {
		err = backup.CheckFinished(r.DataDir)
	}
	if err == nil {
		strays, err = r.strays(info)
	}
	switch {
	case err != nil:
		r.failWith(err, "check the disk")
	case len(strays) > 0:
		r.fail("give the whole directory to the node's user with `chown -R`", "these do not belong to the directory's owner, who may be unable to open them: %s", some(strays))
	default:
		r.ok("%s is in order", r.DataDir)
	}
}

// strays finds what a node that was once run as root has left in another user's directory.
func (r *report) strays(dir fs.FileInfo) (names []string, err error) {
	for _, part := range []string{r.keysDir(), r.storeDir()} {
		err = errors.Join(err, filepath.WalkDir(part, func(path string, entry fs.DirEntry, err error) error {
			var info fs.FileInfo
			if err == nil {
				info, err = entry.Info()
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			} else if err != nil || !strayIn(dir, info) {
				return err
			}
			if names = append(names, path); entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		}))
	}
	return names, err
}

func (r *report) syncTime() {
	dir := r.nearestDir()
	times, err := timeSyncs(dir)
	if err != nil {
		r.failWith(err, "make the file system writable, and check the disk")
	} else if inMemory(dir) {
		r.warn("move --data to a disk", "%s is in memory, so a power cut or a reboot loses what was acknowledged", dir)
	} else {
		r.judgeSyncs(times)
	}
}

func (r *report) judgeSyncs(times []time.Duration) {
	const message = "a sync takes %s, and the slowest of %d took %s"
	slices.Sort(times)
	usual, worst := times[len(times)/2], times[len(times)-1]
	if usual > slowSync || worst > stalledSync {
		r.warn("every acknowledgement waits for one: move --data to an SSD or eMMC, or stop what else is writing to this disk",
			message, units.Duration(usual), len(times), units.Duration(worst))
		return
	}
	r.ok(message, units.Duration(usual), len(times), units.Duration(worst))
}

func timeSyncs(dir string) (times []time.Duration, err error) {
	f, err := os.CreateTemp(dir, disk.TempPattern)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.Close(), disk.Remove(f.Name())) }()
	page := make([]byte, 4096)
	for end := time.Now().Add(maxSyncTime); len(times) == 0 || len(times) < maxSyncs && time.Now().Before(end); {
		rand.Read(page)
		began := time.Now()
		if _, err := f.Write(page); err != nil {
			return nil, err
		} else if err := f.Sync(); err != nil {
			return nil, err
		}
		times = append(times, time.Since(began))
	}
	return times, nil
}

func (r *report) roomInUse(st store.Stats, self *mesh.Report) {
	switch {
	case st.Full && st.HeldBy != "":
		r.fail("restore that reader, or raise --max-disk", "the disk is full of events that %s is still owed, so publishers are held back", st.HeldBy)
	case st.Full:
		r.fail(freeSpace, "the file system is full, so publishers are held back")
	case self != nil && self.UntilFull > 0 && self.UntilFull < fillingSoon:
		r.warn("restore or speed up the link that has the backlog, or raise --max-disk", "at this pace the disk is full in %s", units.Duration(self.UntilFull))
	default:
		r.room(st.DiskUsed, st.MaxDisk)
	}
}

func (r *report) roomAtRest() {
	if used, err := disk.Usage(r.storeDir()); err != nil {
		r.failWith(err, "check the disk")
	} else {
		r.room(used, r.MaxDiskBytes)
	}
}

// room takes a limit of zero for the default, which fits by definition.
func (r *report) room(used, limit int64) {
	if free, err := disk.Free(r.nearestDir()); err != nil {
		r.failWith(err, "check the disk")
	} else {
		r.judgeRoom(used, free, limit)
	}
}

func (r *report) judgeRoom(used, free, limit int64) {
	switch {
	case free < minFreeBytes:
		r.fail(freeSpace, "the file system has only %s free", units.Size(free))
	case limit > used+free:
		r.warn("free some space, or lower --max-disk, so that forecasts of a full disk are right",
			"--max-disk is %s, but the file system has room for only %s", units.Size(limit), units.Size(used+free))
	case limit == 0:
		r.ok("the node has %s, and the file system %s free", units.Size(used), units.Size(free))
	default:
		r.ok("the node has %s of its %s, and the file system %s free", units.Size(used), units.Size(limit), units.Size(free))
	}
}

func (r *report) checksums(ctx context.Context, check func(context.Context) (store.Soundness, error)) {
	if r.Quick {
		r.skip("a quick check does not read it")
		return
	}
	const replace = "take a `weir backup` and restore it to a sound disk"
	found, err := check(ctx)
	switch {
	case err != nil:
		r.failWith(err, "check the disk")
	case found.Damaged+found.DamagedEdits > 0:
		r.fail("the node runs without them, and `weir audit` names their lanes; "+replace+", or restore an older one",
			"the disk has lost %s and %s of state, and has %s intact", units.Quantity(found.Damaged, "event"), units.Quantity(found.DamagedEdits, "change"), units.Quantity(found.Intact, "event"))
	case found.EarlierLosses > 0:
		r.warn("if this is still the disk that lost them, "+replace,
			"the log of %s is intact, but of events and changes of state the disk has lost %s earlier", units.Quantity(found.Intact, "event"), units.Count(found.EarlierLosses))
	default:
		r.ok("the log of %s is intact", units.Quantity(found.Intact, "event"))
	}
	if len(found.DamagedFiles) > 0 {
		r.warn("a start does without them, but the disk may be failing: "+replace, "these fail their checksums: %s", some(found.DamagedFiles))
	}
}
