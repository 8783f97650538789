package record

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/bits"
	"reflect"
	"slices"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"weir/internal/stream"
	"weir/internal/testkit"
	"weir/store"
)

type packing struct {
	codec  int
	packed []byte
}

func packings(t testing.TB, plain []byte) map[string]packing {
	through := func(wrap func(io.Writer) io.WriteCloser) []byte {
		var b bytes.Buffer
		w := wrap(&b)
		if _, err := w.Write(plain); errors.Join(err, w.Close()) != nil {
			t.Fatal("cannot pack")
		}
		return b.Bytes()
	}
	framed := []byte(xerialMagic + "\x00\x00\x00\x01\x00\x00\x00\x01")
	for piece := range slices.Chunk(plain, 32<<10) {
		packed := snappy.Encode(nil, piece)
		framed = append(binary.BigEndian.AppendUint32(framed, uint32(len(packed))), packed...)
	}
	return map[string]packing{
		"none":          {codecNone, plain},
		"gzip":          {codecGzip, through(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })},
		"snappy":        {codecSnappy, snappy.Encode(nil, plain)},
		"Java's snappy": {codecSnappy, framed},
		"lz4":           {codecLZ4, through(func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) })},
		"zstd": {codecZstd, through(func(w io.Writer) io.WriteCloser {
			z, err := zstd.NewWriter(w, zstd.WithWindowSize(64<<10))
			if err != nil {
				t.Fatal(err)
			}
			return z
		})},
	}
}

func TestEveryCodecUnpacksUpToTheLimitAndNoFurther(t *testing.T) {
	const limit = 200_000
	u, plain := NewUnpacker(limit), bytes.Repeat([]byte("0123456789"), limit/10)
	for name, p := range packings(t, append(plain, '!')) {
		if _, err := u.unpack(p.codec, p.packed); !errors.Is(err, kerr.MessageTooLarge) {
			t.Errorf("%s, a byte over the limit: got %v", name, err)
		}
	}
	for name, p := range packings(t, plain) {
		if got, err := u.unpack(p.codec, p.packed); err != nil || !bytes.Equal(got, plain) {
			t.Errorf("%s, at the limit: got %d bytes and %v", name, len(got), err)
		}
	}
}

// Whatever is accepted must come back as it was, and be readable by MQTT subscribers.
func FuzzBatch(f *testing.F) {
	seed := kmsg.Record{TimestampDelta64: 5, Key: []byte("k"), Headers: []kmsg.Header{{Key: "text", Value: []byte("v")}, {Key: "null"}, {Key: "bytes", Value: []byte{0xff}}}}
	seed.Length = int32(len(seed.AppendTo(nil)) - 1)
	for _, p := range packings(f, seed.AppendTo(nil)) {
		f.Add(uint8(p.codec), uint8(1), int64(1000), p.packed)
	}
	u := NewUnpacker(1 << 16)
	f.Fuzz(func(t *testing.T, codec, count uint8, unixMilli int64, packed []byte) {
		var arena Arena
		err := u.Each(&Batch{Count: int32(count), codec: int(codec), unixMilli: unixMilli, packed: packed}, func(sent *Record) error {
			var e store.Event
			arena.Fill(&e, sent)
			got := comeBack(t, &e)
			if slices.ContainsFunc(sent.Headers, func(h Header) bool { return namesOrigin(h.Name) }) {
				got.Headers = got.Headers[len(got.Headers)-len(sent.Headers):]
			}
			if want := (Record{sent.UnixMilli, sent.Key, sent.Value, append([]Header(nil), sent.Headers...)}); !reflect.DeepEqual(got, want) {
				t.Fatalf("got %+v, want %+v", got, want)
			}
			return nil
		})
		if _, coded := errors.AsType[*kerr.Error](err); err != nil && !coded {
			t.Fatalf("%v has no code", err)
		}
	})
}

func comeBack(t *testing.T, e *store.Event) (got Record) {
	var (
		renderer Renderer
		rendered Rendered
		w        Writer
	)
	renderer.Begin(store.Lane{}, "site")
	if err := renderer.Render(&rendered, &stream.Message{Event: e}, "kafka/t"); err != nil {
		t.Fatal(err)
	}
	w.Add(0, &rendered)
	batch, err := Parse(w.Finish(1))
	if err == nil {
		err = NewUnpacker(1<<20).Each(&batch, func(r *Record) error {
			got = *r
			return nil
		})
	}
	if err != nil || w.Len() > rendered.MostBytes() {
		t.Fatalf("%d bytes, where %d were reckoned with: %v", w.Len(), rendered.MostBytes(), err)
	}
	return got
}

// Level 19 asks for a window of 8 MiB, and level 20 for 32 MiB.
func TestZstdWindowMayBeAsLargeAsAnUnpackedBatch(t *testing.T) {
	if testkit.RanCapped(t, 60) {
		return
	}
	u := NewUnpacker(16 << 20)
	for window, taken := range map[uint]bool{8 << 20: true, 16 << 20: true, 32 << 20: false, 1 << 31: false} {
		// The frame gives its window and no size, as a streaming packer's does, and has one raw byte.
		packed := []byte{0x28, 0xb5, 0x2f, 0xfd, 0, byte(bits.TrailingZeros(window)-10) << 3, 9, 0, 0, 'x'}
		if got, err := u.unpack(codecZstd, packed); taken != (err == nil) || taken && string(got) != "x" {
			t.Errorf("a window of %d bytes: got %q and %v", window, got, err)
		}
	}
}
