package registry

import (
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"weir/internal/wire"
	"weir/store"
)

// A batch may be larger than the store takes in one write. It then goes in parts,
// each with a note of how to undo it, and the last write deletes the notes. Notes
// that are found at the next start, or after a failure, are carried out.
//
// Notes also outlive a batch whose last write the disk has lost, and would then undo
// what was written since, such as a revocation. So each part names its batch under
// unfinishedKey, and the last write of every batch, however small, deletes that.
const (
	// A note's key goes on with BATCH/PART. One with only a part, which an older release may have left, always counts.
	undoPrefix    = "undo/"
	unfinishedKey = undoPrefix + "unfinished"
	partBytes     = 256 << 10
)

// changeBytes is about what a key and its value take of the room for state.
func changeBytes(key string, value []byte) int64 { return int64(40 + len(key) + len(value)) }

// edit is a change, and the value that it replaces.
type edit struct {
	key        string
	value, old []byte
}

func (b *batch) edits() []edit {
	edits := make([]edit, 0, len(b.records)+len(b.entries))
	for _, rec := range b.records {
		e := edit{key: rec.storedKey(), value: rec.signed}
		if old := b.registry.records[rec.kind][rec.key]; old != nil {
			e.old = old.signed
		}
		edits = append(edits, e)
	}
	for p, encoded := range b.entries {
		edits = append(edits, edit{p.storedKey(), encoded, b.registry.books.get(p)})
	}
	return edits
}

// commit makes all of the edits durable, or none.
func (r *Registry) commit(edits []edit) error {
	if err := r.rollBack(); err != nil {
		return err
	}
	for name := rand.Text(); ; {
		changes, undo := nextPart(edits)
		if edits = edits[len(changes):]; len(edits) == 0 {
			changes = append(changes, store.Change{Table: table, Key: unfinishedKey})
			for key := range r.undo {
				changes = append(changes, store.Change{Table: table, Key: key})
			}
		} else {
			key := undoPrefix + name + "/" + strconv.Itoa(len(r.undo))
			r.undo[key] = undo
			changes = append(changes, store.Change{Table: table, Key: key, Value: undo}, store.Change{Table: table, Key: unfinishedKey, Value: []byte(name)})
		}
		if err := r.storage.Apply(changes...); err != nil {
			return errors.Join(fmt.Errorf("cannot write to the registry: %w", err), r.rollBack())
		}
		if len(edits) == 0 {
			clear(r.undo)
			return nil
		}
	}
}

func nextPart(edits []edit) (changes []store.Change, undo []byte) {
	size := int64(0)
	for _, e := range edits {
		changes = append(changes, store.Change{Table: table, Key: e.key, Value: e.value})
		undo = wire.AppendBytes(wire.AppendBytes(undo, e.key), e.old)
		if size += changeBytes(e.key, e.value); size+int64(len(undo)) >= partBytes {
			break
		}
	}
	return changes, undo
}

// decodeChanges reads the keys and values of a note, or of a page of a region's journal.
func decodeChanges(pairs []byte) (changes []store.Change, err error) {
	in := wire.NewReader(pairs)
	for in.More() {
		c := store.Change{Table: table, Key: in.Text()}
		if value := in.Bytes(); len(value) > 0 {
			c.Value = value
		}
		changes = append(changes, c)
	}
	return changes, in.Err()
}

// rollBack undoes the parts of a batch that was never completed.
func (r *Registry) rollBack() error {
	for key, note := range r.undo {
		changes, err := decodeChanges(note)
		if err == nil {
			err = r.storage.Apply(append(changes, store.Change{Table: table, Key: key})...)
		}
		if err != nil {
			return fmt.Errorf("cannot undo an unfinished write to the registry: %w", err)
		}
		delete(r.undo, key)
	}
	return nil
}

// notesIn returns the stored notes. Those of a batch that has ended are empty, and so are only deleted.
func notesIn(state iter.Seq2[string, []byte]) map[string][]byte {
	notes := map[string][]byte{}
	for key, note := range state {
		if strings.HasPrefix(key, undoPrefix) {
			notes[key] = note
		}
	}
	unfinished := string(notes[unfinishedKey])
	delete(notes, unfinishedKey)
	for key := range notes {
		if name, _, named := strings.Cut(key[len(undoPrefix):], "/"); named && name != unfinished {
			notes[key] = nil
		}
	}
	return notes
}

// stored yields the table as it is once unfinished writes are undone. It writes
// nothing, so that a node can start on a full disk: the next commit does.
func (r *Registry) stored(yield func(key string, value []byte) error) error {
	state, restored := r.storage.State(table), map[string][]byte{unfinishedKey: nil}
	for key, note := range notesIn(state) {
		changes, err := decodeChanges(note)
		if err != nil {
			return fmt.Errorf("cannot read the registry's record %q: %w", key, err)
		}
		r.undo[key], restored[key] = note, nil
		for _, c := range changes {
			restored[c.Key] = c.Value
		}
	}
	for key, value := range state {
		if _, undone := restored[key]; !undone {
			if err := yield(key, value); err != nil {
				return err
			}
		}
	}
	for key, value := range restored {
		if value != nil {
			if err := yield(key, value); err != nil {
				return err
			}
		}
	}
	return nil
}
