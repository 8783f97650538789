package stream

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"weir/store"
)

// pile writes events straight to the log, and returns their stream.
func (n *node) pile(id store.StreamID, events, size int) map[store.StreamID]bool {
	entry := store.Entry{Destination: store.Destination{Stream: id}, Event: store.Event{Topic: "a", Payload: make([]byte, size)}}
	for ; events > 0; events-- {
		check(n.t, n.store.Submit(store.Write{Entries: []store.Entry{entry}}))
	}
	check(n.t, n.store.Apply())
	return map[store.StreamID]bool{id: true}
}

func (n *node) countNewest(streams map[store.StreamID]bool) (events int) {
	_, err := n.Newest(n.t.Context(), streams, 0, func(*store.Block, Message) bool {
		events++
		return true
	})
	check(n.t, err)
	return events
}

func TestALookTakes10000EventsFromTheLast200000(t *testing.T) {
	n := newNode(t, "hub")
	quiet := n.pile(1, 1, 0)
	busy := n.pile(2, 9_999, 0)
	equal(t, "just below the limit", n.countNewest(busy), 9_999)
	n.pile(2, 190_000, 0)
	equal(t, "far above it", n.countNewest(busy), 10_000)
	equal(t, "the 200,000th from the end", n.countNewest(quiet), 1)
	n.pile(2, 1, 0)
	equal(t, "the 200,001st", n.countNewest(quiet), 0)
}

func TestALookTakes32MiB(t *testing.T) {
	const size = 1<<20 - 1000
	n := newNode(t, "hub")
	large := n.pile(1, 32, size)
	equal(t, "just below the limit", n.countNewest(large), 32)
	n.pile(1, 8, size)
	if got := n.countNewest(large); got < 16 || got > 33 {
		t.Errorf("above it, %d were shown", got)
	}
}

func TestOnlyFourLookAtOnce(t *testing.T) {
	n := newNode(t, "hub")
	streams, inside, leave := n.pile(1, 1, 0), make(chan error), make(chan struct{})
	var looking sync.WaitGroup
	defer looking.Wait()
	defer close(leave)
	patience, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for range 4 {
		looking.Go(func() {
			if _, err := n.Newest(patience, streams, 0, func(*store.Block, Message) bool {
				inside <- nil
				<-leave
				return false
			}); err != nil {
				inside <- err
			}
		})
		check(t, <-inside)
	}
	// A look that gives up before its turn leaves the position where it was.
	gone, giveUp := context.WithCancel(t.Context())
	giveUp()
	for range 100 {
		next, err := n.Newest(gone, streams, 0, nil)
		equal(t, "the position of a fifth", next, 0)
		equal(t, "it gave up", errors.Is(err, context.Canceled), true)
	}
}
