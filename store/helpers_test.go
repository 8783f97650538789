package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/goleak"

	"weir/internal/testkit"
)

func TestMain(m *testing.M) {
	// The shared codecs' channels would belong to the synctest bubble that used them first.
	must(decompressor().DecodeAll(compressor().EncodeAll(make([]byte, 4096), nil), nil))
	// Badger leaves these two behind when it fails to open a damaged instance, which the store tries once.
	goleak.VerifyTestMain(m,
		goleak.IgnoreTopFunction("github.com/dgraph-io/ristretto/v2/z.(*AllocatorPool).freeupAllocators"),
		goleak.IgnoreTopFunction("github.com/dgraph-io/badger/v4.(*DB).monitorCache"))
}

var check = testkit.NoError

func openStore(t testing.TB, opts Options) *Store {
	t.Helper()
	if opts.Dir == "" {
		opts.Dir = t.TempDir()
	}
	opts.Node, opts.MaxDisk, opts.Log = cmp.Or(opts.Node, 1), cmp.Or(opts.MaxDisk, MinDisk), slog.New(slog.DiscardHandler)
	s, err := Open(opts)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func reopen(t testing.TB, s *Store) *Store {
	t.Helper()
	check(t, s.Close())
	return openStore(t, Options{Dir: s.dir, Node: s.origin.Node, MaxAge: s.maxAge})
}

// crashImage copies the directory of an idle store that is still open, which is what kill -9 leaves.
func crashImage(t testing.TB, s *Store) string {
	t.Helper()
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(s.dir)))
	return dir
}

func entry(partition uint16, payload []byte) Entry {
	return Entry{Destination: Destination{Stream: 1}, Partition: partition,
		Event: Event{Topic: "a/b", Device: "router", QoS: 1, UnixMilli: 1000, Payload: payload}}
}

func tryWrite(s *Store, w Write) error {
	done := make(chan error, 1)
	w.Done = func(err error) { done <- err }
	if err := s.Submit(w); err != nil {
		return err
	}
	return <-done
}

func write(t testing.TB, s *Store, entries ...Entry) {
	t.Helper()
	check(t, tryWrite(s, Write{Entries: entries}))
}

// noise is a payload that does not compress, and that n alone decides.
func noise(n, size int) []byte {
	var seed [32]byte
	b := make([]byte, size)
	label := copy(b, fmt.Appendf(seed[:0], "%08d", n))
	must(rand.NewChaCha8(seed).Read(b[label:]))
	return b
}

// contents is everything that a reader finds in a store.
type contents struct {
	blocks           []*Block
	events           []Event
	expired, damaged uint64
}

func readAll(t testing.TB, s *Store) (c contents) {
	t.Helper()
	for pos := Pos(0); pos < s.Head(); {
		page, err := s.Read(Query{From: pos})
		check(t, err)
		for _, b := range page.Blocks {
			c.blocks, c.events = append(c.blocks, b), append(c.events, b.Events...)
		}
		if page.Next <= pos {
			t.Fatalf("a read from %d made no progress", pos)
		}
		c.expired, c.damaged, pos = c.expired+page.Expired, c.damaged+page.Damaged, page.Next
	}
	return c
}

// readFrom returns the blocks from one position up to another.
func readFrom(t testing.TB, s *Store, from, to Pos) (blocks []*Block) {
	t.Helper()
	for from < to {
		page, err := s.Read(Query{From: from, To: to})
		check(t, err)
		blocks, from = append(blocks, page.Blocks...), page.Next
	}
	return blocks
}

// stateOf returns the table that the tests write to.
func stateOf(s *Store) map[string]string {
	out := map[string]string{}
	for key, value := range s.State("t") {
		out[key] = string(value)
	}
	return out
}

// afterSweeps waits, sweep by sweep, for a condition.
func afterSweeps(t testing.TB, s *Store, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
		s.queue.Lock()
		swept := s.queue.swept.wait()
		s.queue.Unlock()
		s.sweepBell.Ring()
		select {
		case <-swept:
		case <-s.Failed():
			t.Fatal(s.Err())
		}
	}
}

// fill writes until the store refuses, and returns how many events it took.
func fill(t testing.TB, s *Store, size int) int {
	t.Helper()
	for n := range 2 * MinDisk / size {
		if err := tryWrite(s, Write{Entries: []Entry{entry(0, noise(n, size))}}); errors.Is(err, ErrFull) {
			return n
		} else if err != nil {
			t.Fatal(err)
		}
	}
	t.Fatal("the store took twice its cap")
	return 0
}

// largest returns the biggest file with that extension below dir.
func largest(t testing.TB, dir, ext string) (path string) {
	t.Helper()
	size := int64(-1)
	check(t, filepath.WalkDir(dir, func(p string, e fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(p) != ext {
			return err
		}
		info, err := e.Info()
		if err == nil && info.Size() > size {
			path, size = p, info.Size()
		}
		return err
	}))
	return path
}

func rewrite(t testing.TB, path string, change func(data []byte)) {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	change(data)
	check(t, os.WriteFile(path, data, 0o600))
}

func inStream(stream StreamID, payload []byte) Entry {
	e := entry(0, payload)
	e.Stream = stream
	return e
}

// foreignBlock is a block as another node would send it. Its lane and numbers decide its payloads.
func foreignBlock(t testing.TB, lane Lane, r Range, eventBytes int) *Block {
	t.Helper()
	var events eventWriter
	for seq := r.First; seq < r.End; seq++ {
		events.append(&Event{Topic: "a/b", Payload: noise(int(seq), eventBytes)})
	}
	b := &Block{Header: Header{Lane: lane, First: r.First, Count: int(r.Len())}}
	check(t, b.setBody(events.body))
	return b
}

func foreignLane(node NodeID) Lane { return Lane{Origin{node, 1}, Destination{Stream: 9}} }

// keepStreams claims whole streams.
func keepStreams(s *Store, claims map[StreamID]Claim) {
	s.Keep(func(e Extent) (Claim, string) { return claims[e.Lane.Stream], fmt.Sprint("reader of ", e.Lane.Stream) })
}

// countByStream counts what a reader finds, and demands that it is all accounted for.
func countByStream(t testing.TB, s *Store) map[StreamID]int {
	t.Helper()
	got, counts := readAll(t, s), map[StreamID]int{}
	for _, b := range got.blocks {
		counts[b.Lane.Stream] += b.Count
	}
	if got.damaged != 0 || s.Stats().DamagedEvents != 0 || got.expired+uint64(len(got.events)) != uint64(s.Head()) {
		t.Fatalf("%d events were read, %d expired and %d damaged; %+v", len(got.events), got.expired, got.damaged, s.Stats())
	}
	return counts
}

// sweepByHand sweeps until nothing more would change, in a store whose retention has not been started.
func sweepByHand(t testing.TB, w *sweeper) {
	t.Helper()
	for rounds := 0; rounds < 3; rounds++ {
		check(t, w.sweep())
		check(t, w.Apply())
		select {
		case <-w.sweepBell:
			rounds = 0
		default:
		}
	}
}

// files describes everything below dir, so that any write shows.
func files(t testing.TB, dir string) map[string]string {
	t.Helper()
	out := map[string]string{}
	check(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := e.Info()
		if err == nil {
			out[path] = fmt.Sprint(info.Size(), info.ModTime())
		}
		return err
	}))
	return out
}
