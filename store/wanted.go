package store

import (
	"errors"
	"slices"
	"sync"
	"time"

	"weir/internal/wire"
)

const (
	wantedTable Table = "store.wanted"
	judgedTable Table = "store.judged"
	listedKey         = "damage.listed"
	repairedKey       = "repaired"

	// missedFor is how long a loss counts as unrepaired even if retention passes its place, so that someone sees the warning.
	missedFor = 7 * 24 * time.Hour
)

// wantedList is what the disk has lost and not got back.
//
// The log proves a loss only until retention frees what lies around it, which it may
// do as soon as the readers have passed over the damage. So the list is stored, and
// retention frees nothing while there is damage that the list has not been told of.
type wantedList struct {
	// listing is held for a census. Its holder waits for neither a commit nor a sweep.
	listing sync.Mutex

	// mu comes after the queue's lock, so that changes are committed in the order in which they were made.
	mu sync.Mutex
	// A range is in lost until it is repaired, and in judged until its generation has gone. That generation goes
	// on lacking it, which would otherwise prove it lost again once retention had freed its copy.
	lost, judged lossSet
	// coming has the repairs that have left lost and are not yet in the log.
	coming   []Gap
	repaired uint64 // ever, with those
	// listed is the count of damaged events as the last census began. It is zero if there has been
	// none since changes were lost. Until then, lost may have what was repaired, and ranges that overlap.
	listed uint64
	// saved is closed once the last census is committed.
	saved <-chan struct{}
	news  signal
}

func (l loss) isMissed(floor Pos, now Instant) bool {
	return l.before > floor || now < l.found.Add(missedFor)
}

// tally counts the events that are repaired, those on the list, and those of the latter that are still missed.
func (w *wantedList) tally(floor Pos, now Instant) (t lossTally) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, losses := range w.lost.lanes {
		for _, l := range losses {
			if t.listed += l.Len(); l.isMissed(floor, now) {
				t.missed += l.Len()
			}
		}
	}
	t.repaired = w.repaired
	for _, repair := range w.coming {
		t.repaired, t.listed, t.missed = t.repaired-repair.Len(), t.listed+repair.Len(), t.missed+repair.Len()
	}
	return t
}

// knowledge is what the list knew of one lane as a census began.
type knowledge struct {
	// wanted is sorted and apart, and has the repairs that the census may not see.
	wanted []Range
	judged []loss
}

func (w *wantedList) known() map[Lane]knowledge {
	w.mu.Lock()
	defer w.mu.Unlock()
	wanted, known := map[Lane][]Range{}, map[Lane]knowledge{}
	for lane, losses := range w.lost.lanes {
		wanted[lane] = rangesOf(losses)
	}
	for _, repair := range w.coming {
		wanted[repair.Lane] = append(wanted[repair.Lane], repair.Range)
	}
	for lane, ranges := range wanted {
		known[lane] = knowledge{wanted: merged(ranges)}
	}
	for lane, losses := range w.judged.lanes {
		known[lane] = knowledge{known[lane].wanted, slices.Clone(losses)}
	}
	return known
}

func (w *wantedList) load(st *state) error {
	meta := st.tables[metaTable]
	w.repaired, w.listed = wire.NewReader(meta[repairedKey]).Uint(), wire.NewReader(meta[listedKey]).Uint()
	return errors.Join(w.lost.load(wantedTable, st), w.judged.load(judgedTable, st))
}

// distrust is for a start that finds changes lost, one of which may have taken a repair off the list.
func (w *wantedList) distrust() Change {
	w.listed = 0
	return Change{Table: metaTable, Key: listedKey}
}
