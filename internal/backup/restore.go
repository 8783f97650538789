package backup

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"weir/internal/disk"
	"weir/internal/units"
)

const (
	// stagingDir has the files until the checksum has passed. It goes last of all,
	// so a data directory that has it is not fit to serve.
	stagingDir = ".restoring"
	// lockFile is in stagingDir while a restore runs, and in StoreDir while a node does.
	lockFile = "LOCK"
	// restoredFile is in StoreDir from a restore until a node has dealt with it. The store writes it too, when it has lost a change.
	restoredFile = "RESTORED"
)

// CheckFinished refuses a data directory in which a restore is running, or was interrupted.
func CheckFinished(dir string) error {
	if _, err := os.Lstat(filepath.Join(dir, stagingDir)); err == nil {
		return fmt.Errorf("a restore into %s has not finished\nwait for it, or if it was interrupted, run `weir restore` again", dir)
	}
	return nil
}

// IsRestored reports whether a data directory has come from a backup, or lost a change of state, since the last ClearRestored.
func IsRestored(dir string) (bool, error) {
	_, err := os.Lstat(filepath.Join(dir, StoreDir, restoredFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// ClearRestored durably ends what IsRestored reports.
func ClearRestored(dir string) error {
	store := filepath.Join(dir, StoreDir)
	return errors.Join(disk.Remove(filepath.Join(store, restoredFile)), disk.SyncDir(store))
}

// Restore makes dir, which must be empty or missing, the data directory that the backup is of.
// Unless the whole backup is good, it leaves dir empty.
func (r *Reader) Restore(dir string) (err error) {
	if err := disk.MakeDir(dir); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, root.Close()) }()
	if err := checkEmpty(root); err != nil {
		return err
	}
	lock, err := claim(root)
	if err != nil {
		return err
	}
	if err = r.unpack(root); err == nil {
		// Should one move without the other, the staging directory must stay.
		if err := install(root); err != nil {
			return errors.Join(err, lock.Close())
		}
	}
	return errors.Join(err, lock.Close(), root.RemoveAll(stagingDir), disk.SyncDir(dir))
}

func checkEmpty(root *os.Root) error {
	entries, err := fs.ReadDir(root.FS(), ".")
	if err != nil {
		return err
	}
	if disk.Locked(filepath.Join(root.Name(), StoreDir, lockFile)) {
		return fmt.Errorf("%s is in use by a running node\nstop it and move the directory aside, or name another with --data", root.Name())
	}
	for _, entry := range entries {
		// The root of a file system is never quite empty.
		if name := entry.Name(); name != stagingDir && name != "lost+found" {
			return fmt.Errorf("%s is not empty: it has %q\nmove what it has aside, or name another directory with --data", root.Name(), name)
		}
	}
	return nil
}

// claim locks the staging directory, and clears it of what an interrupted restore has left.
func claim(root *os.Root) (*os.File, error) {
	if err := root.MkdirAll(stagingDir, 0o700); err != nil {
		return nil, err
	}
	lock, err := disk.Lock(filepath.Join(root.Name(), stagingDir, lockFile))
	if errors.Is(err, disk.ErrLocked) {
		return nil, fmt.Errorf("%s is in use by another restore", root.Name())
	} else if err != nil {
		return nil, err
	}
	err = errors.Join(root.RemoveAll(path.Join(stagingDir, KeysDir)), root.RemoveAll(path.Join(stagingDir, StoreDir)), disk.SyncDir(root.Name()))
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

func (r *Reader) unpack(root *os.Root) error {
	if free, err := disk.Free(root.Name()); err != nil {
		return err
	} else if free < r.Bytes {
		return fmt.Errorf("the backup needs %s, and %s has %s free", units.Size(r.Bytes), root.Name(), units.Size(free))
	}
	copier := new(sparseCopier)
	if err := r.each(func(name string, content io.Reader) error {
		return copier.create(root, path.Join(stagingDir, name), content)
	}); err != nil {
		return err
	}
	for _, part := range []string{KeysDir, StoreDir} {
		if _, err := root.Stat(path.Join(stagingDir, part)); err != nil {
			return damaged("it has no %s", part)
		}
	}
	if err := copier.create(root, path.Join(stagingDir, StoreDir, restoredFile), strings.NewReader("")); err != nil {
		return err
	}
	owner, err := root.Stat(".")
	if err != nil {
		return err
	}
	return fs.WalkDir(root.FS(), stagingDir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil {
			err = giveTo(owner, root, name)
		}
		if err == nil && entry.IsDir() {
			err = disk.SyncDir(filepath.Join(root.Name(), name))
		}
		return err
	})
}

func (c *sparseCopier) create(root *os.Root, name string, content io.Reader) error {
	if err := root.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return damaged("it has %q twice", path.Base(name))
	} else if err != nil {
		return err
	}
	if err = c.copy(f, content); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

func install(root *os.Root) error {
	for _, part := range []string{StoreDir, KeysDir} {
		if err := root.Rename(path.Join(stagingDir, part), part); err != nil {
			return err
		}
	}
	return disk.SyncDir(root.Name())
}
