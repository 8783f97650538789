package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"weir/store/internal/kv"
)

// ErrSnapshotOpen means that the store's one snapshot has not been closed yet.
var ErrSnapshotOpen = errors.New("another backup is running")

var (
	errOvertaken = errors.New("the node needed the disk that the backup was holding\nback up to a faster destination, or at a quieter time")
	errCrowded   = errors.New("the node's file system is nearly full, and it needed what the backup was holding\nfree some space on it, or lower --max-disk")
)

// crowdedLingerBytes is what may linger although the file system is short. A node that is
// full of what it owes frees the small generation that the snapshot has sealed, at once.
const crowdedLingerBytes = 1 << 20

// Snapshot is the store as of one commit: its sealed generations, and a checkpoint at their end.
//
// Writers and retention never wait for it. A generation that retention frees
// before it has been copied loses its begin file, so that a crash still clears it
// away, and otherwise lingers outside the cap. Copying goes oldest first, as retention
// does, so that is rare. If too much lingers, the snapshot is given up.
type Snapshot struct {
	store *Store
	chain []*generation
	last  checkpoint
	// bytes includes lastBytes.
	lastBytes, bytes int64
}

// holds is what the open snapshot has yet to copy. It is locked inside the view.
type holds struct {
	sync.Mutex
	taken bool
	// givenUp is why the snapshot has been, or nil.
	givenUp error
	// freed says of each generation whether retention has finished with it.
	freed     map[*generation]bool
	lingering int64
}

// Snapshot seals the log after everything that has been submitted. The caller must close the result.
func (s *Store) Snapshot() (*Snapshot, error) {
	// The committer would wait for the room, for as long as it took.
	if err := s.findSlack("a backup", &s.ballast); err != nil {
		return nil, err
	}
	s.holds.Lock()
	busy := s.holds.taken
	s.holds.taken = true
	s.holds.Unlock()
	if busy {
		return nil, ErrSnapshotOpen
	}
	snap, done := &Snapshot{store: s}, make(chan error, 1)
	s.queue.Lock()
	if s.queue.stopped != nil {
		done <- s.queue.stopped
	} else {
		s.queue.open.snapshot = snap
		s.enqueue(0, nil, func(err error) { done <- err })
	}
	s.queue.Unlock()
	err := <-done
	if err == nil {
		err = snap.measure()
	}
	if err != nil {
		return nil, errors.Join(err, snap.Close())
	}
	return snap, nil
}

// cut fills in a snapshot. It takes hold of the writable generation before sealing lets retention have it.
func (c *committer) cut(snap *Snapshot) error {
	if err := c.awaitDisk(0); err != nil {
		return err
	}
	c.view.RLock()
	snap.chain, snap.last = slices.Clone(c.view.chain), checkpoint{c.view.total.clone(), c.view.state.clone()}
	c.holds.Lock()
	c.holds.freed = make(map[*generation]bool, len(snap.chain))
	for _, g := range snap.chain {
		c.holds.freed[g] = false
	}
	c.holds.Unlock()
	c.view.RUnlock()
	if err := c.rotate(); err != nil {
		return fmt.Errorf("starting a new generation: %w", err)
	}
	return nil
}

func (snap *Snapshot) measure() (err error) {
	if snap.lastBytes, err = snap.last.WriteTo(io.Discard); err != nil {
		return err
	}
	snap.bytes = snap.lastBytes + int64(len(formatText()))
	for _, g := range snap.chain {
		files, err := g.files()
		if err != nil {
			return snap.store.holds.explain(err)
		}
		for _, f := range files {
			snap.bytes += f.Size()
		}
	}
	return snap.store.holds.explain(nil)
}

// files lists what a copy of a generation needs, apart from the begin file.
func (g *generation) files() (files []os.FileInfo, err error) {
	entries, err := os.ReadDir(g.dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if entry.Name() == beginFile || kv.Needless(entry.Name()) || !entry.Type().IsRegular() {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		files = append(files, info)
	}
	return files, nil
}

// Bytes returns the size of all the files.
func (snap *Snapshot) Bytes() int64 { return snap.bytes }

// Copy gives add each file of a directory that Open would take, named with
// slashes. It can be called once. After an error, what add was given is of no use.
func (snap *Snapshot) Copy(add func(name string, size int64, content io.Reader) error) error {
	h := &snap.store.holds
	for _, g := range snap.chain {
		if err := h.explain(copyGeneration(g, add)); err != nil {
			return err
		}
		if err := h.release(g); err != nil {
			return err
		}
	}
	if err := snap.copyCheckpoint(add); err != nil {
		return err
	}
	return add(formatFile, int64(len(formatText())), bytes.NewReader(formatText()))
}

func (snap *Snapshot) copyCheckpoint(add func(string, int64, io.Reader) error) error {
	r, w := io.Pipe()
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() {
		_, err := snap.last.WriteTo(w)
		w.CloseWithError(err)
	})
	return errors.Join(add(checkpointFile, snap.lastBytes, r), r.Close())
}

func copyGeneration(g *generation, add func(string, int64, io.Reader) error) error {
	files, err := g.files()
	if err != nil {
		return err
	}
	for _, info := range files {
		f, err := os.Open(filepath.Join(g.dir, info.Name()))
		if err != nil {
			return err
		}
		if err := errors.Join(add(path.Join(logDirName, g.name(), info.Name()), info.Size(), f), f.Close()); err != nil {
			return err
		}
	}
	return add(path.Join(logDirName, g.name(), beginFile), 0, bytes.NewReader(nil))
}

// Close lets go of whatever has not been copied. Call it once.
func (snap *Snapshot) Close() error {
	h := &snap.store.holds
	h.Lock()
	defer h.Unlock()
	h.taken, h.givenUp = false, nil
	return h.releaseAll()
}

// explain also fails a copy that met no error, since it may have listed a directory that was half removed.
func (h *holds) explain(err error) error {
	h.Lock()
	defer h.Unlock()
	return cmp.Or(h.givenUp, err)
}

func (h *holds) release(g *generation) error {
	h.Lock()
	defer h.Unlock()
	return h.releaseLocked(g)
}

func (h *holds) releaseLocked(g *generation) error {
	freed := h.freed[g]
	if delete(h.freed, g); !freed {
		return nil
	}
	h.lingering -= g.bytes
	return os.RemoveAll(g.dir)
}

func (h *holds) releaseAll() (err error) {
	for g := range h.freed {
		err = errors.Join(err, h.releaseLocked(g))
	}
	return err
}

// remove is generation.remove for one that the snapshot may need. No more than limit bytes linger.
func (h *holds) remove(g *generation, limit int64) error {
	if err := g.retire(); err != nil {
		return err
	}
	h.Lock()
	if _, held := h.freed[g]; !held {
		h.Unlock()
		return os.RemoveAll(g.dir)
	}
	h.freed[g], h.lingering = true, h.lingering+g.bytes
	h.Unlock()
	_, err := h.yield(limit, errOvertaken)
	return err
}

// yield gives the snapshot up if more than limit bytes linger, and reports whether it did.
func (h *holds) yield(limit int64, reason error) (bool, error) {
	h.Lock()
	defer h.Unlock()
	if h.lingering <= limit {
		return false, nil
	}
	h.givenUp = reason
	return true, h.releaseAll()
}
