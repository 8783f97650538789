package fetch

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"weir/internal/auth"
	"weir/internal/registry"
	"weir/internal/stream"
	"weir/internal/testkit"
	"weir/kafka/internal/memory"
	"weir/store"
)

const budgetBytes = 4 << 20

var check = testkit.NoError

type rig struct {
	*Reader
	t         *testing.T
	directory *auth.Directory
	def       registry.Stream
	// topics has each partition's, by offset.
	topics [3][]string
}

func newRig(t *testing.T) *rig {
	quiet := slog.New(slog.DiscardHandler)
	key, err := registry.LoadKey(t.TempDir())
	check(t, err)
	st, err := store.Open(store.Options{Dir: t.TempDir(), Node: key.ID, MaxDisk: 4 * store.MinDisk, Log: quiet})
	check(t, err)
	reg, err := registry.Open(st, key, "here")
	check(t, err)
	directory, err := auth.NewDirectory(reg, auth.Options{Key: key, Deny: []string{"secret"}})
	check(t, err)
	streams, err := stream.Open(st, reg, quiet)
	check(t, err)
	r := &rig{Reader: NewReader(st, streams, memory.NewBudget(budgetBytes), directory.Anonymous()), t: t, directory: directory}
	r.def, _ = reg.Topology().StreamByName(registry.DefaultTenant, registry.EventsName)
	t.Cleanup(func() {
		if r.Release(); !r.memory.TryTake(r.who, 2*budgetBytes) {
			t.Error("memory is still taken")
		}
		check(t, st.Close())
	})
	return r
}

func (r *rig) write(index int, topic string, count, bytes int) {
	var w store.Write
	for range count {
		payload := fmt.Appendf(nil, "%-*d", bytes, len(r.topics[index]))
		w.Entries = append(w.Entries, store.Entry{Destination: store.Destination{Stream: r.def.ID}, Partition: uint16(index), Event: store.Event{Topic: topic, Payload: payload}})
		r.topics[index] = append(r.topics[index], topic)
	}
	check(r.t, errors.Join(r.store.Submit(w), r.store.Apply()))
}

// fetch reads as a client does, and moves the offsets on.
func (r *rig) fetch(next []int64, maxBytes, partBytes int) (records []*kgo.Record) {
	f, parts, total := r.Begin(maxBytes), make([]*Part, len(next)), 0
	defer f.End()
	for i, offset := range next {
		parts[i] = f.Add(&r.def, uint16(i), offset, partBytes)
	}
	f.Gather()
	f.ReadAhead()
	for i, p := range parts {
		batches := bytes.Clone(p.Records()) // the records outlive the fetch, which gives its buffers back
		got, after := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: next[i], Partition: int32(i)}, &kmsg.FetchResponseTopicPartition{RecordBatches: batches}, kgo.DefaultDecompressor(), nil)
		if check(r.t, errors.Join(p.Err, got.Err)); len(got.Records) > 0 {
			total += len(batches)
		}
		if len(got.Records) > 1 && len(batches) > partBytes {
			r.t.Fatalf("%d bytes of one partition, where %d were asked for", len(batches), partBytes)
		}
		records, next[i] = append(records, got.Records...), after
	}
	if len(records) > 1 && total > maxBytes {
		r.t.Fatalf("%d bytes, where %d were asked for", total, maxBytes)
	}
	return records
}

func TestClientGetsExactlyWhatItMayReadHoweverItSeeksAndWhateverItsLimits(t *testing.T) {
	r, random := newRig(t), rand.New(rand.NewPCG(1, 2))
	for range 150 {
		r.write(random.IntN(3), []string{"a", "b", "secret"}[random.IntN(3)], 1+random.IntN(100), 10+random.IntN(2000))
	}
	next, limits := make([]int64, 3), []int{1, 5000, 100_000, 8 << 20}
	maxBytes, partBytes := limits[2], limits[2]
	for range 600 {
		switch i := random.IntN(3); random.IntN(10) {
		case 0, 1:
			next[i] = random.Int64N(int64(len(r.topics[i])))
		case 2:
			maxBytes, partBytes = limits[random.IntN(4)], limits[random.IntN(4)]
		}
		before := append([]int64(nil), next...)
		records, moved, left := r.fetch(next, maxBytes, partBytes), false, false
		for i, topics := range r.topics {
			moved, left = moved || next[i] > before[i], left || before[i] < int64(len(topics))
			for offset := before[i]; offset < next[i]; offset++ {
				if topics[offset] == "secret" {
					continue
				} else if len(records) == 0 || string(records[0].Value[:10]) != fmt.Sprintf("%-10d", offset) || records[0].Offset != offset {
					t.Fatalf("partition %d lacks offset %d", i, offset)
				}
				records = records[1:]
			}
		}
		if len(records) > 0 || moved != left {
			t.Fatalf("from %v to %v, with %d records too many", before, next, len(records))
		}
	}
}

func TestWhatWasReadAheadIsNotSentOnceItsRightIsGone(t *testing.T) {
	r, next := newRig(t), []int64{0}
	r.write(0, "a", 100, 1000)
	r.fetch(next, 10_000, 10_000)
	if r.fetch(next, 10_000, 10_000); r.ahead == nil {
		t.Fatal("nothing is being read ahead")
	}
	r.ahead.gathered.Wait()
	r.directory.SetDeny([]string{"a"})
	if records := r.fetch(next, 10_000, 10_000); len(records) > 0 || next[0] != 100 {
		t.Fatalf("got %d records, and offset %d is next", len(records), next[0])
	}
}

func TestRecordThatComesBehindAGapDuringAFetchIsNotPassedOver(t *testing.T) {
	r := newRig(t)
	r.write(0, "a", 5, 10)
	r.write(0, "a", 5, 10)
	gapEnd := r.store.Head()
	r.write(0, "a", 5, 10)

	// The fetch has read the partition's end before the last write, and finds nothing of the second.
	f := r.Begin(10_000)
	p := f.Add(&r.def, 0, 5, 10_000)
	p.End, p.pos, p.located = 10, gapEnd, true
	f.scan([]*Part{p})
	f.End()

	if records := r.fetch([]int64{int64(p.offset)}, 10_000, 10_000); p.offset != 10 || len(records) != 5 {
		t.Fatalf("got %d records from offset %d, want 5 from 10", len(records), p.offset)
	}
}

func TestLargeRecordDoesNotWaitForAnotherPartitionsBacklog(t *testing.T) {
	r, next := newRig(t), []int64{0, 0}
	r.write(1, "a", 30, 1000)
	r.write(0, "a", 1, 50_000)
	r.write(1, "a", 200, 1000)
	for next[0] == 0 {
		if r.fetch(next, 1<<20, 10_000); next[1] > 100 {
			t.Fatalf("the other partition is at offset %d, and the large record has not come", next[1])
		}
	}
}
