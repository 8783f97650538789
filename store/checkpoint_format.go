package store

import (
	"errors"
	"io"

	"weir/internal/wire"
)

const checkpointPieceBytes = 256 << 10

// checkpoint is the totals and all the state as of one commit. Its file has the totals, a change for
// each key, and a checksum. That can be a gigabyte, so it is never in memory beside the state itself.
type checkpoint struct {
	total totals
	state state
}

// WriteTo writes the same number of bytes each time, but not in the same order.
func (c checkpoint) WriteTo(w io.Writer) (written int64, err error) {
	sum, piece := wire.NewChecksum(), appendTotals(nil, &c.total)
	flush := func() error {
		n, err := io.MultiWriter(w, sum).Write(piece)
		written, piece = written+int64(n), piece[:0]
		return err
	}
	for change := range c.state.all {
		if piece = appendChange(piece, change); len(piece) >= checkpointPieceBytes {
			if err := flush(); err != nil {
				return written, err
			}
		}
	}
	if err := flush(); err != nil {
		return written, err
	}
	n, err := w.Write(sum.Sum(nil))
	return written + int64(n), err
}

// readCheckpoint takes a file of so many bytes. Unless the error is that of reading, the file is damaged.
func readCheckpoint(file io.ReaderAt, size int64) (c checkpoint, err error) {
	// A damaged length would have the rest of the file read into memory, so the checksum comes first.
	body, err := wire.UnsealFile(file, size)
	if err != nil {
		return c, err
	}
	head, err := wire.Next(body, (*wire.Reader).Bytes)
	if err == nil {
		c.total, err = parseTotals(head)
	}
	for c.state = newState(); err == nil; {
		var change Change
		if change, err = wire.Next(body, readChange); err == nil {
			c.state.apply(change)
		} else if errors.Is(err, io.EOF) {
			return c, nil
		}
	}
	return c, err
}
