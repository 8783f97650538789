package stream

import (
	"errors"
	"testing"

	"weir/internal/testkit"
	"weir/store"
)

func TestPublishesThatWaitForASecondCopyStopAtTheirNumber(t *testing.T) {
	const limit, far = 131_072, 1_000_000
	if testkit.RanCapped(t, 100) {
		return
	}
	n, waiting := newNode(t, "hub"), 0
	n.store.SetGate(store.GateWaiting)
	var b Batch
	for range far {
		b.Reset()
		check(t, n.Add(&b, n.who, new(event("a", ""))))
		if err := n.Submit(&b, nil, func(error) {}); err == nil {
			waiting++
		} else if !errors.Is(err, store.ErrFull) {
			t.Fatal(err)
		}
	}
	// Each commit counts too.
	if waiting < limit/2 || waiting > limit {
		t.Errorf("%d publishes wait", waiting)
	}
}
