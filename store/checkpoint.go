package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"weir/internal/disk"
)

const (
	checkpointFile         = "checkpoint"
	previousCheckpointFile = "checkpoint.previous"
)

// mark is a point in the log: the next event and the next edit.
type mark struct {
	pos  Pos
	edit uint64
}

func (m mark) covers(other mark) bool { return m.pos >= other.pos && m.edit >= other.edit }

// checkpoints keeps the two newest copies of the state. Retention spares the
// log behind the older one, so either is enough to recover from.
type checkpoints struct {
	dir               string
	current, previous mark // zero when unknown, which spares the whole log
}

// load returns the newest intact checkpoint, or an empty one, and the names of
// those that it found damaged and removed.
func (c *checkpoints) load() (total totals, st state, damaged []string, err error) {
	total, st, damaged, err = readCheckpoints(c.dir)
	c.current = total.mark()
	// Left in place, one would push the intact one out at the next save.
	for _, path := range damaged {
		err = errors.Join(err, os.Remove(path))
	}
	return total, st, damaged, err
}

func readCheckpoints(dir string) (total totals, st state, damaged []string, err error) {
	for _, name := range []string{checkpointFile, previousCheckpointFile} {
		path := filepath.Join(dir, name)
		c, err := readCheckpointFile(path)
		if err == nil {
			return c.total, c.state, damaged, nil
		} else if _, unreadable := errors.AsType[*fs.PathError](err); !unreadable {
			damaged = append(damaged, path)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return total, st, nil, err
		}
	}
	return totals{counters: newCounters()}, newState(), damaged, nil
}

func readCheckpointFile(path string) (c checkpoint, err error) {
	f, err := os.Open(path)
	if err != nil {
		return c, err
	}
	info, err := f.Stat()
	if err == nil {
		c, err = readCheckpoint(f, info.Size())
	}
	return c, errors.Join(err, f.Close())
}

func (c *checkpoints) save(latest checkpoint) error {
	path := filepath.Join(c.dir, checkpointFile)
	if err := os.Rename(path, filepath.Join(c.dir, previousCheckpointFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	c.previous = c.current
	if err := disk.WriteFrom(path, latest); err != nil {
		return err
	}
	c.current = latest.total.mark()
	return nil
}

// noteStateSize is for whoever may change the view.
func (s *Store) noteStateSize() {
	v := &s.view
	s.stateBytes.Store(v.state.bytes)
	s.checkpointBytes.Store(v.state.bytes + storedLaneBytes*int64(len(v.total.lanes)))
}

// checkpoint saves the state as of the last commit. Commits go on meanwhile.
func (s *Store) checkpoint() error {
	s.view.Lock()
	latest := checkpoint{s.view.total.clone(), s.view.state.clone()}
	s.view.editBytes = 0
	s.view.Unlock()
	return s.checkpoints.save(latest)
}
