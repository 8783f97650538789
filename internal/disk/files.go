// Package disk holds the file operations that must survive a power cut, and
// the ones that differ between operating systems.
package disk

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// TempPattern matches the files that an interrupted write leaves behind.
const TempPattern = ".tmp-*"

// WriteFile replaces path with data, mode 0600. After a crash the file has
// either its old content or the new.
func WriteFile(path string, data []byte) error { return WriteFrom(path, bytes.NewReader(data)) }

// WriteFrom is WriteFile for content that need not be in memory.
func WriteFrom(path string, content io.WriterTo) error { return install(path, content, os.Rename) }

// CreateFile is WriteFile for a file that must not exist yet. Of several
// racing callers one wins, and the others get fs.ErrExist.
func CreateFile(path string, data []byte) error {
	return install(path, bytes.NewReader(data), func(temp, path string) error {
		if err := os.Link(temp, path); err != nil {
			return err
		}
		return os.Remove(temp)
	})
}

func install(path string, content io.WriterTo, move func(temp, path string) error) error {
	dir := filepath.Dir(path)
	f, err := os.CreateTemp(dir, TempPattern)
	if err != nil {
		return err
	}
	_, err = content.WriteTo(f)
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = move(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, Remove(f.Name()))
	}
	return SyncDir(dir)
}

// MakeDir creates path and its missing parents, mode 0700, durably.
func MakeDir(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(filepath.Clean(path))
	if parent != path {
		if err := MakeDir(parent); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return SyncDir(parent)
}

// Remove deletes a file that may already be gone.
func Remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Usage returns the space allocated to a file, or to a directory and all below it.
// Sparse files count for what they occupy, not for their length.
func Usage(path string) (int64, error) {
	var total int64
	err := filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err == nil {
			total += allocated(info)
		}
		return err
	})
	return total, err
}

// ErrLocked reports a lock that another process holds.
var ErrLocked = errors.New("locked by another process")

// Lock takes an exclusive lock that lasts until the file is closed or the process ends.
func Lock(path string) (*os.File, error) { return openLocked(path, os.O_CREATE|os.O_RDWR) }

// LockExisting is Lock for one who must create and change nothing.
func LockExisting(path string) (*os.File, error) { return openLocked(path, os.O_RDONLY) }

func openLocked(path string, flags int) (*os.File, error) {
	f, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return nil, err
	}
	if err := lock(f); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Locked reports whether some process is known to hold a file's lock.
func Locked(path string) bool {
	f, err := LockExisting(path)
	if err == nil {
		err = f.Close()
	}
	return errors.Is(err, ErrLocked)
}
