package membership

import "encoding/binary"

// consumerKind is the one protocol type whose metadata and assignments can be read here.
const consumerKind = "consumer"

// reader takes what every version of a consumer's metadata or assignment begins with.
// Unlike kmsg, it allocates nothing on the word of a count.
type reader struct {
	rest  []byte
	short bool
}

func newReader(b []byte) *reader {
	r := &reader{rest: b}
	r.take(2) // the version
	return r
}

func (r *reader) take(n uint32) (b []byte) {
	if r.short = r.short || uint64(n) > uint64(len(r.rest)); !r.short {
		b, r.rest = r.rest[:n], r.rest[n:]
	}
	return b
}

// number is zero once the bytes have run short.
func (r *reader) number(bytes uint32) uint32 {
	var b [4]byte
	copy(b[4-bytes:], r.take(bytes))
	return binary.BigEndian.Uint32(b[:])
}

func (r *reader) uint32() uint32 { return r.number(4) }

func (r *reader) text() string { return string(r.take(r.number(2))) }
