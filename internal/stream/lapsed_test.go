package stream

import (
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/registry"
	"weir/store"
)

// A bridge claims only the parts of a stream that match its filters, so lapsed events may lie on both sides of its backlog.
func TestOldestUnlapsedFindsAClaimedEventAmongLapsedOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, "node")
		var blocks []*store.Block
		for range 9 {
			blocks = append(blocks, n.blocksOf(func() { check(t, n.publish(store.Event{Topic: "a"})) })...)
		}
		defer n.store.Pin("the test", 0).Release()
		n.store.SetStreamLimits(map[store.StreamID]store.StreamLimit{registry.EventsID: {MaxAge: time.Second}})
		time.Sleep(2 * time.Second)
		for _, b := range blocks {
			release := n.store.Keep(func(e store.Extent) (store.Claim, string) {
				if e.From <= b.Pos && b.Pos < e.To {
					return store.Owed, "a bridge"
				}
				return store.Unclaimed, ""
			})
			oldest, err := n.OldestUnlapsed(registry.EventsID)
			check(t, err)
			equal(t, "the oldest", oldest, b.Pos)
			release()
		}
		oldest, err := n.OldestUnlapsed(registry.EventsID)
		check(t, err)
		equal(t, "the oldest with no claim", oldest, n.store.Head())
	})
}
