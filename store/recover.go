package store

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"weir/internal/disk"
	"weir/internal/wire"
	"weir/store/internal/kv"
)

// truncationMargin is added to every offset when the end of the log is lost.
// It exceeds what can be committed while the witness is not yet on disk, so no
// offset that a reader may have seen is given to another event.
const truncationMargin = 1 << 30

// restoredFile is the mark that a restore leaves as well. It tells the node, which removes it, that its clients may be ahead of the state.
const restoredFile = "RESTORED"

// recover rebuilds the view from the last checkpoint and the log after it, and
// begins a new generation. An old one is never written to again.
func (s *Store) recover(progress []Table) (*committer, error) {
	v := &s.view
	if err := s.makeRoomToRecover(); err != nil {
		return nil, err
	}
	var damaged []string
	var err error
	if v.total, v.state, damaged, err = s.checkpoints.load(); err != nil {
		return nil, err
	}
	for _, path := range damaged {
		s.log.Warn("a checkpoint is damaged; recovering from the log instead", "file", path)
	}
	if v.chain, err = listGenerations(s.logDir()); err != nil {
		return nil, err
	}
	lostEdits, err := s.replay(progress)
	if err != nil {
		return nil, err
	}
	if err := s.loadOwnTables(); err != nil {
		return nil, err
	}
	if err := s.accountForLosses(lostEdits); err != nil {
		return nil, err
	}
	return s.beginWriting()
}

func (s *Store) makeRoomToRecover() error {
	leftovers, err := fs.Glob(os.DirFS(s.dir), disk.TempPattern)
	for _, name := range leftovers {
		err = errors.Join(err, os.Remove(filepath.Join(s.dir, name)))
	}
	if err == nil {
		err = s.findSlack("starting", &s.ballast)
	}
	if errors.Is(err, ErrFull) {
		err = s.findSlack("starting", &s.startBallast)
	}
	if err != nil {
		return err
	}
	return disk.MakeDir(s.logDir())
}

// findSlack makes sure of the room to begin a generation, if need be by giving up a ballast.
func (s *Store) findSlack(purpose string, b *ballast) (err error) {
	for released := true; err == nil && released; released, err = b.release() {
		free, err := disk.Free(s.dir)
		if err != nil {
			return err
		}
		if s.diskFree.Store(free); free >= badgerSlackBytes {
			return nil
		}
	}
	if err != nil {
		return err
	}
	return fmt.Errorf("%w: %s needs %d MB free\nfree some space on its file system; the data has not been touched", ErrFull, purpose, badgerSlackBytes>>20+1)
}

// replay applies the edits since the checkpoint, and returns how many are lost. The tables of progress stop at the first of those.
func (s *Store) replay(progress []Table) (lost uint64, err error) {
	v := &s.view
	next := v.total.endEdit
	for _, g := range v.chain {
		counters, err := s.loadGeneration(g, next)
		if err != nil {
			return 0, fmt.Errorf("recovering %s: %w", g.dir, err)
		}
		if g.summary.endEdit > next {
			err := s.open.use(g, func(db *kv.DB, _ holes) error {
				return scanEdits(db, next, g.summary.endEdit, func(number uint64, changes []Change) {
					lost, next = lost+number-next, number+1
					for _, change := range changes {
						if v.editBytes += int64(change.size()); lost == 0 || !slices.Contains(progress, change.Table) {
							v.state.apply(change)
						}
					}
				})
			})
			if err != nil && !errors.Is(err, kv.ErrDamaged) {
				return 0, fmt.Errorf("reading %s: %w", g.dir, err)
			}
		}
		v.total.reach(&g.summary)
		v.total.merge(&counters)
		for _, e := range g.summary.extents {
			v.lastHeld[e.lane.Value()] = e.to
		}
		s.used.Add(g.bytes)
	}
	return lost + v.total.endEdit - next, nil
}

func (s *Store) loadOwnTables() error {
	v := &s.view
	if err := v.loadGaps(); err != nil {
		return err
	}
	meta := v.state.tables[metaTable]
	s.clock = newSteadyClock(meta[clockKey], v.total.latest, time.Now())
	s.noteStateSize()
	return errors.Join(s.damage.load(meta), s.wanted.load(&v.state), s.steps.load(meta[stepsKey], s.clock.anchor))
}

// accountForLosses compares the log with how far it is known to have reached.
func (s *Store) accountForLosses(lostEdits uint64) error {
	total := &s.view.total
	reached, err := s.witness.read()
	if err != nil {
		return err
	}
	if reached.edit > total.endEdit {
		lostEdits, total.endEdit = lostEdits+reached.edit-total.endEdit, reached.edit
	}
	if lostEdits > 0 {
		s.view.limitDismissal(s.damage.edits)
		s.damage.edits, s.damage.dirty = s.damage.edits+lostEdits, true
		s.log.Error("changes to sessions, devices or other state are damaged on disk and were lost; check the disk", "commits", lostEdits)
		if err := disk.WriteFile(filepath.Join(s.dir, restoredFile), nil); err != nil {
			return err
		}
	}
	truncated := reached.pos > total.end
	if truncated {
		s.noteDamage(total.end, reached.pos)
		total.end = reached.pos
		for partition := range total.offsets {
			total.offsets[partition] += truncationMargin
		}
	}
	if !truncated && lostEdits == 0 {
		return nil
	}
	// A checkpoint past the loss keeps the next start from counting it again.
	for _, change := range append(s.damage.unsaved(), s.wanted.distrust()) {
		s.view.state.apply(change)
	}
	return s.checkpoint()
}

func (s *Store) beginWriting() (*committer, error) {
	v := &s.view
	number := uint64(1)
	if n := len(v.chain); n > 0 {
		number = v.chain[n-1].through + 1
	}
	active := newWritable(s.logDir(), number, v.total.mark())
	v.chain = append(v.chain, active)
	if err := ownLostTails(v.chain); err != nil {
		return nil, err
	}
	v.floor = v.chain[0].firstHeld()
	if err := s.noteUnownedDamage(); err != nil {
		return nil, err
	}
	c := &committer{
		Store: s, active: active, growing: newSummarizer(&active.summary), next: v.total.mark(),
		seqs: map[Lane]Seq{}, arrived: map[Lane]arrivals{}, offsets: maps.Clone(v.total.offsets),
		follows: Epoch(wire.NewReader(v.state.tables[metaTable][epochKey]).Fixed()),
	}
	for key, n := range v.total.lanes {
		s.queue.lanes.ends[key] = n.end
	}
	for lane, gaps := range v.gaps {
		s.queue.lanes.gaps[lane] = slices.Clone(gaps)
	}
	for _, e := range s.Extents(func(lane Lane) bool { return lane.Node == s.origin.Node }) {
		s.queue.gate.earlier[e.Lane] = max(s.queue.gate.earlier[e.Lane], e.End)
	}
	s.queue.space.free = s.freeBytes()
	if err := s.witness.open(c.next); err != nil {
		return nil, err
	}
	return c, active.begin(s.sizes.valueLog)
}
