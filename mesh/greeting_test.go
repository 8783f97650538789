package mesh

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"testing"
	"time"

	"weir/mesh/internal/carrier"
)

// stranger connects to the box from an address of its own, and says nothing.
func (b *box) stranger(address string) carrier.Conn {
	return b.w.open(address, make(ed25519.PublicKey, ed25519.PublicKeySize)).connect(b.port)
}

func TestAStrangerHasThirtySecondsToShowAKnownKey(t *testing.T) {
	simulate(t, func(w *world) {
		conn := w.box("hub").stranger("stranger")
		pass(30*time.Second - time.Millisecond)
		check(w.T, context.Cause(conn.Context()))
		pass(time.Millisecond)
		says(w.T, context.Cause(conn.Context()), "the greeting took too long")
	})
}

func TestAStrangerKeepsItsPlaceAmongEqualsForFiveSeconds(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		oldest := hub.stranger("oldest")
		for i := range 255 {
			hub.stranger(fmt.Sprint("stranger-", i))
		}
		pass(5*time.Second - time.Millisecond)
		early := hub.stranger("early")
		pass(time.Millisecond)
		says(w.T, context.Cause(early.Context()), "too many nodes are connecting")
		check(w.T, context.Cause(oldest.Context()))
		timely := hub.stranger("timely")
		pass(time.Millisecond)
		check(w.T, context.Cause(timely.Context()))
		says(w.T, context.Cause(oldest.Context()), "too many nodes are connecting")
	})
}
