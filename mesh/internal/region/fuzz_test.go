package region

import (
	"bytes"
	"slices"
	"strconv"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"weir/internal/testkit"
	"weir/internal/wire/wiretest"
	"weir/store"
)

func FuzzRelayPage(f *testing.F) {
	block := storedBlock(f)
	gaps := []store.Gap{{Lane: block.Lane, Range: store.Range{First: 3, End: 5}, Reason: store.GapExpired}}
	wiretest.Format[relayPage]{
		Encode: func(p relayPage) []byte { return p.encode() },
		Decode: decodeRelayPage,
		// A block that has been read lacks its place in the writer's log.
		Equal: func(a, b relayPage) bool {
			return a.lane == b.lane && a.End == b.End && slices.Equal(a.Gaps, b.Gaps) && bytes.Equal(a.encode(), b.encode())
		},
	}.Fuzz(f, relayPage{lane: block.Lane}, relayPage{block.Lane, store.Position{End: 9, Gaps: gaps}, []*store.Block{block, block}})
}

func storedBlock(t testing.TB) *store.Block {
	st, err := store.Open(store.Options{Dir: t.TempDir(), MaxDisk: store.MinDisk})
	must(t, err)
	defer func() { must(t, st.Close()) }()
	command := store.Entry{Destination: store.Destination{Reach: store.ReachSite, Site: "branch"}, Event: store.Event{Topic: "cmd", Payload: []byte("reboot")}}
	must(t, st.Submit(store.Write{Entries: []store.Entry{command}}))
	must(t, st.Apply())
	page, err := st.Read(store.Query{})
	must(t, err)
	return page.Blocks[0]
}

var must = testkit.NoError

// Each byte stands for a message: purged, a later part, or the first of some parts. Its data is its own index.
func FuzzOnlyWholePagesAreRead(f *testing.F) {
	const purged, laterPart, kinds = 0, 1, 6
	parts := func(message byte) int { return int(message%kinds) - laterPart }
	f.Add([]byte{2, 4, 1, 1, 3, 2, 4, 0, 1, 1, 3, 1})
	f.Fuzz(func(t *testing.T, stream []byte) {
		stream = stream[:min(len(stream), 256)]
		read := func(from uint64) (*jetstream.RawStreamMsg, error) {
			for i := int(from) - 1; i < len(stream); i++ {
				m := &jetstream.RawStreamMsg{Sequence: uint64(i + 1), Header: nats.Header{}, Data: []byte{byte(i)}}
				if n := parts(stream[i]); n > 0 {
					m.Header.Set(partsHeader, strconv.Itoa(n))
				}
				if stream[i]%kinds != purged {
					return m, nil
				}
			}
			return nil, nil
		}
		var after uint64
		for first, message := range stream {
			end := first + parts(message)
			if end <= first || end > len(stream) || slices.ContainsFunc(stream[first+1:end], func(m byte) bool { return m%kinds != laterPart }) {
				continue
			}
			page, number, _ := assemble(after, read)
			if after = number; number != uint64(end) || len(page) != end-first || page[0] != byte(first) {
				t.Fatalf("got page %d with messages %v, want those from %d to %d", number, page, first, end-1)
			}
		}
		if page, number, _ := assemble(after, read); page != nil {
			t.Fatalf("got the torn page %d with messages %v", number, page)
		}
	})
}
