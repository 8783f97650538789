package store

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"weir/internal/disk"
	"weir/store/internal/kv"
)

// loadGeneration reads a generation's seal, or makes one if a crash or the disk has left none.
func (s *Store) loadGeneration(g *generation, firstEdit uint64) (counters, error) {
	data, err := os.ReadFile(filepath.Join(g.dir, sealFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return counters{}, err
	}
	if sealed, c, err := parseSeal(data); err == nil {
		g.summary = sealed
		g.bytes, err = disk.Usage(g.dir)
		return c, err
	}
	sum := newSummarizer(&g.summary)
	if err = kv.Repair(g.dir); err == nil {
		err = s.open.use(g, func(db *kv.DB, gone holes) error { return sum.scan(db, gone, g, firstEdit) })
	}
	if errors.Is(err, kv.ErrDamaged) {
		s.log.Error("a generation of the log cannot be opened; check the disk", "dir", g.dir, "error", err)
	} else if err != nil {
		return counters{}, err
	}
	g.bytes, err = g.seal(&sum.counters)
	return sum.counters, err
}

func (s *summarizer) scan(db *kv.DB, gone holes, g *generation, firstEdit uint64) error {
	blocksErr := scanBlocks(db, gone, g.start, math.MaxInt64, func(rec *blockRecord) bool {
		// A lane's count of arrivals tells how many of its events lay in damage before this block.
		if before, ok := s.counters.lanes[rec.Lane.key()]; ok && !g.thinned() {
			lost := rec.extent(0)
			lost.Events = rec.arrivals.all - before.after(&rec.Header).all
			s.addExtent(lost)
		}
		s.addBlock(&rec.Header, rec.filing)
		return true
	})
	if len(gone) > 0 {
		s.end = max(s.end, gone[len(gone)-1].to)
	}
	// The edits that a checkpoint has covered take room like the others.
	sizesErr := db.Scan(seriesEdits, 0, func(_ uint64, value []byte) bool {
		s.editBytes += kv.DiskBytes(len(value))
		return true
	})
	if errors.Is(sizesErr, kv.ErrDamaged) {
		sizesErr = nil // replay counts the edits that are lost
	}
	return errors.Join(blocksErr, sizesErr,
		scanEdits(db, firstEdit, math.MaxInt64, func(number uint64, _ []Change) { s.endEdit = number + 1 }))
}

// ownLostTails extends each generation that stops short of the very next one.
// Positions between generations count as expired, and these are damage.
func ownLostTails(chain []*generation) error {
	for i, next := range chain[1:] {
		g := chain[i]
		if g.lostTail(next) == 0 {
			continue
		}
		path := filepath.Join(g.dir, sealFile)
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		_, c, err := parseSeal(data)
		if err != nil {
			return fmt.Errorf("reading %s: %w", path, err)
		}
		g.summary.end = next.start
		if err := disk.WriteFile(path, appendSeal(nil, &g.summary, &c)); err != nil {
			return err
		}
	}
	return nil
}

func (g *generation) lostTail(next *generation) uint64 {
	if next.number != g.through+1 || g.summary.end >= next.start {
		return 0
	}
	return uint64(next.start - g.summary.end)
}

// noteUnownedDamage finds the damage that a summary which was made again could give to no lane.
// No reader would claim or pass over it, so retention could free it before the scrubber came.
func (s *Store) noteUnownedDamage() error {
	chain, _ := s.snapshot()
	for i := range chain {
		if g := &chain[i]; !g.thinned() && g.events < uint64(g.end-g.start) && !s.damage.touches(g.start, g.end) {
			if err := s.eachIntact(g, func(*blockRecord) bool { return true }); err != nil {
				return fmt.Errorf("reading %s: %w", g.dir, err)
			}
		}
	}
	return nil
}
