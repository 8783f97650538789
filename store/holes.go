package store

import (
	"errors"
	"io/fs"
	"iter"
	"math"
	"os"
	"path/filepath"
	"sort"

	"weir/internal/wire"
	"weir/store/internal/kv"
)

// holesFile lists what thinning took out of a generation.
const holesFile = "HOLES"

type posRange struct{ from, to Pos }

func (r posRange) len() uint64 { return uint64(max(r.from, r.to) - r.from) }

func (r posRange) intersection(other posRange) posRange {
	return posRange{max(r.from, other.from), min(r.to, other.to)}
}

// holes are the positions that a thinned generation lacks on purpose, sorted
// and apart. Whatever else it lacks is damage. There may be as many holes as
// blocks, so they are in memory only while the generation is open.
type holes []posRange

// add takes ranges in order.
func (h *holes) add(from, to Pos) {
	if n := len(*h); n > 0 && (*h)[n-1].to == from {
		(*h)[n-1].to = to
	} else if from < to {
		*h = append(*h, posRange{from, to})
	}
}

// after returns the holes that end after pos.
func (h holes) after(pos Pos) holes {
	return h[sort.Search(len(h), func(i int) bool { return h[i].to > pos }):]
}

// skip returns the first position from pos on that is in no hole.
func (h holes) skip(pos Pos) Pos {
	if h = h.after(pos); len(h) > 0 && h[0].from <= pos {
		return h[0].to
	}
	return pos
}

// split yields the stretches from one position up to another, and whether each is a hole.
func (h holes) split(from, to Pos) iter.Seq2[posRange, bool] {
	return func(yield func(posRange, bool) bool) {
		for from < to {
			r, isHole := posRange{from, to}, false
			if h = h.after(from); len(h) > 0 && h[0].from <= from {
				r.to, isHole = min(to, h[0].to), true
			} else if len(h) > 0 {
				r.to = min(to, h[0].from)
			}
			if from = r.to; !yield(r, isHole) {
				return
			}
		}
	}
}

// spare counts the positions from one up to another that are in no hole.
func (h holes) spare(from, to Pos) (n uint64) {
	for r, isHole := range h.split(from, to) {
		if !isHole {
			n += uint64(r.to - r.from)
		}
	}
	return n
}

func appendHoles(b []byte, h holes) []byte {
	start, last := len(b), Pos(0)
	b = wire.AppendUint(b, len(h))
	for _, r := range h {
		b, last = wire.AppendUint(wire.AppendUint(b, r.from-last), r.to-r.from), r.to
	}
	return wire.Seal(b, start)
}

func parseHoles(data []byte) (holes, error) {
	data, err := wire.Unseal(data)
	if err != nil {
		return nil, err
	}
	r := wire.NewReader(data)
	h, last := make(holes, r.Count()), Pos(0)
	for i := range h {
		h[i].from = last + Pos(r.Uint())
		h[i].to = h[i].from + Pos(r.Uint())
		last = h[i].to
	}
	return h, r.Err()
}

// loadHoles reads a generation's holes. If the disk has lost the list, it takes
// whatever db lacks for a hole, and only Audit can still tell damage from them.
// db is nil if it cannot be opened.
func (g *generation) loadHoles(db *kv.DB) (holes, error) {
	if !g.thinned() {
		return nil, nil
	}
	data, err := os.ReadFile(filepath.Join(g.dir, holesFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if h, err := parseHoles(data); err == nil {
		return h, nil
	}
	var h holes
	if db == nil {
		return h, nil
	}
	next := g.start
	err = scanBlocks(db, nil, next, math.MaxInt64, func(rec *blockRecord) bool {
		h.add(next, rec.Pos)
		next = rec.End()
		return true
	})
	h.add(next, g.summary.end)
	return h, err
}
