package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"log/slog"
	"maps"
	"os"
	"path/filepath"

	"weir/internal/disk"
	"weir/internal/wire"
)

// ErrInUse means that another process has the store open.
var ErrInUse = errors.New("it is in use by another weir process")

// Soundness is what a check of every checksum has found.
type Soundness struct {
	// Intact events were read back, and Damaged ones should be on disk and are not.
	Intact, Damaged uint64
	// DamagedEdits counts the commits of state changes that the next start would miss.
	DamagedEdits uint64
	// EarlierLosses counts the events and commits that the store has lost in all its life, besides those.
	EarlierLosses uint64
	// DamagedFiles are the checkpoints and summaries that fail their checksums. A start does without them.
	DamagedFiles []string
}

// Check reads the whole store, without holding up writers or retention.
func (s *Store) Check(ctx context.Context) (found Soundness, err error) {
	lanes, err := s.Audit(ctx)
	if err != nil {
		return found, err
	}
	for _, lane := range lanes {
		found.Intact, found.Damaged = found.Intact+lane.Held, found.Damaged+lane.Damaged
	}
	events, edits := s.damage.counts()
	// A loss stays in its lane's audit for good, but the disk is not at fault for good.
	t := s.wanted.tally(s.Floor(), s.Now())
	found.Damaged -= min(found.Damaged, t.listed-t.missed)
	found.EarlierLosses = events - min(events, found.Damaged) + edits
	paths := []string{filepath.Join(s.dir, checkpointFile), filepath.Join(s.dir, previousCheckpointFile)}
	chain, _ := s.snapshot()
	for _, g := range chain {
		dir := filepath.Join(s.logDir(), g.name())
		paths = append(paths, filepath.Join(dir, sealFile), filepath.Join(dir, holesFile))
	}
	for _, path := range paths {
		if intact, err := isSealed(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return found, err
		} else if err == nil && !intact {
			found.DamagedFiles = append(found.DamagedFiles, path)
		}
	}
	return found, nil
}

// isSealed does not hold the file in memory, since a checkpoint is as large as the state.
func isSealed(path string) (bool, error) {
	f, err := os.Open(path)
	if err != nil {
		return false, err
	}
	info, err := f.Stat()
	if err == nil {
		_, err = wire.UnsealFile(f, info.Size())
	}
	if errors.Is(err, wire.ErrChecksum) {
		return false, f.Close()
	}
	return err == nil, errors.Join(err, f.Close())
}

// Inspection is a store that no node has open, as the next start would find it.
// It changes nothing in the directory, and keeps nodes out until it is closed.
type Inspection struct {
	store *Store
	// scratch has copies of the generations that need repair before they can be read.
	scratch               string
	lostEvents, lostEdits uint64
}

// Inspect recovers a store in memory. It returns nil, and no error, if there is none.
func Inspect(dir string) (_ *Inspection, err error) {
	s := &Store{
		dir: dir, log: slog.New(slog.DiscardHandler), witness: witness{dir: dir},
		view: view{lastHeld: map[Lane]Pos{}, gaps: map[Lane][]Gap{}},
	}
	if err := readFormat(filepath.Join(dir, formatFile)); errors.Is(err, fs.ErrNotExist) {
		// A start would write that file again, and take whatever log there is.
		if _, err := os.Stat(s.logDir()); errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
	} else if err != nil {
		return nil, err
	}
	// One that has only been restored has no lock yet.
	if s.lock, err = disk.LockExisting(filepath.Join(dir, lockFile)); errors.Is(err, disk.ErrLocked) {
		return nil, ErrInUse
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	in := &Inspection{store: s}
	if err := in.recover(); err != nil {
		return nil, errors.Join(err, in.Close())
	}
	return in, nil
}

func (in *Inspection) recover() (err error) {
	s, v := in.store, &in.store.view
	if v.total, v.state, _, err = readCheckpoints(s.dir); err != nil {
		return err
	}
	if v.chain, _, _, err = findGenerations(s.logDir()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, g := range v.chain {
		if err := in.copyIfUnsealed(g); err != nil {
			return fmt.Errorf("copying %s, which was not closed, to read it: %w", g.dir, err)
		}
	}
	if in.lostEdits, err = s.replay(nil); err != nil {
		return err
	}
	for i := 1; i < len(v.chain); i++ {
		in.lostEvents += v.chain[i-1].lostTail(v.chain[i])
	}
	// Readers take the last of a chain for the writable one. This one is never begun.
	v.chain = append(v.chain, newWritable(s.logDir(), 0, v.total.mark()))
	v.floor = v.chain[0].firstHeld()
	if err := s.loadOwnTables(); err != nil {
		return err
	}
	reached, err := s.witness.read()
	in.lostEdits += reached.edit - min(reached.edit, v.total.endEdit)
	in.lostEvents += uint64(reached.pos - min(reached.pos, v.total.end))
	return err
}

func (in *Inspection) copyIfUnsealed(g *generation) error {
	if intact, err := isSealed(filepath.Join(g.dir, sealFile)); intact || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	files, err := g.files()
	if err != nil {
		return err
	}
	if in.scratch == "" {
		if in.scratch, err = os.MkdirTemp("", "weir-"); err != nil {
			return fmt.Errorf("%w\nset TMPDIR to a directory that this user can write in", err)
		}
	}
	need := int64(badgerSlackBytes)
	for _, f := range files {
		need += f.Size()
	}
	// As for a commit, running out of disk would be a SIGBUS.
	if free, err := disk.Free(in.scratch); err != nil {
		return err
	} else if free < need {
		return fmt.Errorf("that needs %d MB in %s\nset TMPDIR to a directory with more room", need>>20+1, os.TempDir())
	}
	to := filepath.Join(in.scratch, g.name())
	if err := os.CopyFS(to, os.DirFS(g.dir)); err != nil {
		return err
	}
	g.dir = to
	return nil
}

// State is Store.State.
func (in *Inspection) State(table Table) iter.Seq2[string, []byte] {
	return maps.All(in.store.view.state.tables[table])
}

// Check is Store.Check.
func (in *Inspection) Check(ctx context.Context) (Soundness, error) {
	found, err := in.store.Check(ctx)
	found.Damaged, found.DamagedEdits = found.Damaged+in.lostEvents, in.lostEdits
	return found, err
}

// Close lets nodes have the directory again.
func (in *Inspection) Close() (err error) {
	for _, g := range in.store.view.chain {
		err = errors.Join(err, g.close(ErrClosed))
	}
	if in.store.lock != nil {
		err = errors.Join(err, in.store.lock.Close())
	}
	return errors.Join(err, os.RemoveAll(in.scratch))
}
