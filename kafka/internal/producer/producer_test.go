package producer

import (
	"errors"
	"log/slog"
	"maps"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"weir/internal/testkit"
	"weir/store"
)

var check = testkit.NoError

func newTable(t *testing.T) *Table {
	st, err := store.Open(store.Options{Dir: t.TempDir(), Node: 1, MaxDisk: store.MinDisk, Log: slog.New(slog.DiscardHandler)})
	check(t, err)
	t.Cleanup(func() { check(t, st.Close()) })
	table, err := Open(st)
	check(t, err)
	return table
}

// offer reports whether a batch was taken for a new one. With a refusal, the store does not take it.
func (t *Table) offer(key Key, c Claim, refusal error) (fresh bool, _ error) {
	e, receipt := t.Use(key, c), NewReceipt()
	defer t.Release(e)
	got, err := t.Accept(e, c, receipt, func(changes []store.Change, _ func()) error {
		if refusal != nil {
			return refusal
		}
		return t.store.Submit(store.Write{Changes: changes})
	})
	return got == receipt, err
}

func TestBatchCannotOvertakeAFirstOneThatWasHeldBack(t *testing.T) {
	table := newTable(t)
	first, second := Claim{Sequence: math.MaxInt32 - 1, Count: 3}, Claim{Sequence: 1, Count: 1}
	if _, err := table.offer(Key{}, first, store.ErrFull); !errors.Is(err, store.ErrFull) {
		t.Fatal(err)
	} else if _, err := table.offer(Key{}, second, nil); !errors.Is(err, kerr.OutOfOrderSequenceNumber) {
		t.Fatal(err)
	}
	for _, c := range []Claim{first, second} {
		if fresh, err := table.offer(Key{}, c, nil); !fresh || err != nil {
			t.Fatalf("%+v: got %v and %v", c, fresh, err)
		}
	}
}

func TestDeviceWithManyProducersPushesOutItsOwnAndAllExpire(t *testing.T) {
	table, steady, c := newTable(t), Key{Username: "steady"}, Claim{Count: 1}
	table.limit = 10
	_, err := table.offer(steady, c, nil)
	check(t, err)
	for id := range int64(100) {
		_, err := table.offer(Key{Username: "wasteful", Producer: id}, c, nil)
		check(t, err)
	}
	if fresh, err := table.offer(steady, c, nil); fresh || err != nil {
		t.Fatalf("the steady device's resend: got %v and %v", fresh, err)
	} else if early := table.Expire(table.store.Now().Add(Lifetime)); early != 91 {
		t.Fatalf("%d were forgotten early", early)
	}
	check(t, errors.Join(table.Purge(), table.store.Apply()))
	if left := maps.Collect(table.store.State(stateTable)); len(left) > 0 {
		t.Fatalf("%d are still on disk", len(left))
	}
}

func TestProducerIsRememberedFor24Hours(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for idle, forgotten := range map[time.Duration]bool{24*time.Hour - time.Millisecond: false, 24 * time.Hour: true} {
			table, c := newTable(t), Claim{Count: 1}
			_, err := table.offer(Key{}, c, nil)
			check(t, errors.Join(err, table.store.Apply()))
			end := table.store.Now().Add(idle)
			time.Sleep(time.Minute)
			restarted, err := Open(table.store)
			check(t, err)
			for _, table := range []*Table{table, restarted} {
				table.Expire(end)
				fresh, err := table.offer(Key{}, c, nil)
				check(t, err)
				testkit.Equal(t, "a resend is stored again after "+idle.String(), fresh, forgotten)
			}
		}
	})
}

func TestLastFiveBatchesAreRemembered(t *testing.T) {
	const batches = 100
	table := newTable(t)
	for sequence := range int32(batches) {
		_, err := table.offer(Key{}, Claim{Sequence: sequence, Count: 1}, nil)
		check(t, err)
	}
	for back, want := range map[int32]error{1: nil, 5: nil, 6: kerr.OutOfOrderSequenceNumber, batches: kerr.OutOfOrderSequenceNumber} {
		if fresh, err := table.offer(Key{}, Claim{Sequence: batches - back, Count: 1}, nil); fresh || !errors.Is(err, want) {
			t.Errorf("a resend from %d back: got %v and %v", back, fresh, err)
		}
	}
}
