package wire

import (
	"bytes"
	"hash/crc32"
	"io"
)

// minReadBytes is the least that a Stream asks its source for.
const minReadBytes = 64 << 10

// Stream reads records that follow each other unframed, and has little more than one in memory.
type Stream struct {
	source io.Reader
	unread bytes.Buffer
}

// UnsealFile is Unseal for a file of so many bytes, which it reads twice.
func UnsealFile(file io.ReaderAt, size int64) (*Stream, error) {
	n, sum, stored := size-crc32.Size, NewChecksum(), make([]byte, crc32.Size)
	if n <= 0 {
		return nil, ErrChecksum
	}
	all := io.NewSectionReader(file, 0, size)
	if _, err := io.CopyN(sum, all, n); err != nil {
		return nil, err
	} else if _, err := io.ReadFull(all, stored); err != nil {
		return nil, err
	} else if !bytes.Equal(stored, sum.Sum(nil)) {
		return nil, ErrChecksum
	}
	return &Stream{source: io.NewSectionReader(file, 0, n)}, nil
}

// Next returns the next record, or io.EOF after the last. What it shares with the Reader is good until the next call.
// A record that fails may only be incomplete, so read is called again with more, and must have no other effect.
func Next[T any](s *Stream, read func(*Reader) T) (record T, _ error) {
	for {
		r := NewReader(s.unread.Bytes())
		if record = read(r); !r.failed {
			s.unread.Next(s.unread.Len() - len(r.rest))
			return record, nil
		}
		// Doubling keeps the attempts at a long record linear in all.
		n, err := s.unread.ReadFrom(io.LimitReader(s.source, int64(max(minReadBytes, s.unread.Len()))))
		switch {
		case err != nil:
			return record, err
		case n == 0 && s.unread.Len() == 0:
			return record, io.EOF
		case n == 0:
			return record, ErrMalformed
		}
	}
}
