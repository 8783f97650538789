package wire

import (
	"encoding/binary"
	"errors"
	"hash"
	"hash/crc32"
)

// ErrChecksum reports bytes that are not the ones that were sealed.
var ErrChecksum = errors.New("checksum mismatch")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Seal appends the CRC-32C of b[from:].
func Seal(b []byte, from int) []byte {
	return binary.BigEndian.AppendUint32(b, crc32.Checksum(b[from:], castagnoli))
}

// NewChecksum is for what is too large to Seal at once. Its Sum is what Seal would append.
func NewChecksum() hash.Hash { return crc32.New(castagnoli) }

// Unseal checks and removes what Seal appended. It refuses an empty body,
// whose checksum is zero and so cannot be told from erased storage.
func Unseal(b []byte) ([]byte, error) {
	n := len(b) - crc32.Size
	if n <= 0 || crc32.Checksum(b[:n], castagnoli) != binary.BigEndian.Uint32(b[n:]) {
		return nil, ErrChecksum
	}
	return b[:n], nil
}
