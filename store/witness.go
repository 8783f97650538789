package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"weir/internal/wire"
)

const witnessFile = "witness"

// witness notes how far the log has been synced, after each commit and before any
// reader or writer knows of it. Badger drops everything behind a flipped bit in its write-ahead
// log without a word, and this is how recovery finds out. It is not synced: after a
// power cut the note may be old or torn, which only means that less is noticed.
//
// The note also vouches for the sync. When ext4 gives up during one, that can report
// success for data that it has lost, but any write after it fails.
type witness struct {
	dir  string
	file *os.File
}

func (w *witness) read() (m mark, _ error) {
	data, err := os.ReadFile(filepath.Join(w.dir, witnessFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return m, err
	}
	if data, err = wire.Unseal(data); err == nil {
		r := wire.NewReader(data)
		m = mark{Pos(r.Fixed()), r.Fixed()}
	}
	return m, nil
}

func (w *witness) open(m mark) (err error) {
	if w.file, err = os.OpenFile(filepath.Join(w.dir, witnessFile), os.O_CREATE|os.O_WRONLY, 0o600); err != nil {
		return err
	}
	return w.note(m)
}

func (w *witness) note(m mark) error {
	var scratch [32]byte
	_, err := w.file.WriteAt(wire.Seal(wire.AppendFixed(wire.AppendFixed(scratch[:0], m.pos), m.edit), 0), 0)
	if errors.Is(err, syscall.ENOSPC) {
		return nil // only a copy-on-write file system needs room for this, and the note that it keeps is merely old
	}
	return err
}

func (w *witness) close() error {
	if w.file == nil {
		return nil
	}
	return w.file.Close()
}
