package api

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/testkit"
	"weir/mesh"
	"weir/mqtt"
)

func TestHungDiskKeeps4096SyncsAndOthersWaitForAPlace(t *testing.T) {
	if testkit.RanCapped(t, 60) {
		return
	}
	synctest.Test(t, func(t *testing.T) {
		s, back := New(Options{Mesh: new(mesh.Mesh), Broker: new(mqtt.Broker)}), make(chan error)
		var begun, unconfirmed atomic.Int32
		hung := func(context.Context) error {
			begun.Add(1)
			return <-back
		}
		answer := func(requests int) {
			var waiting sync.WaitGroup
			for range requests {
				waiting.Go(func() {
					if errors.Is(s.syncAside(t.Context(), hung), context.DeadlineExceeded) {
						unconfirmed.Add(1)
					}
				})
			}
			waiting.Wait()
		}
		answer(4095)
		testkit.Equal(t, "syncs just below the limit", begun.Load(), 4095)
		for range 50 {
			answer(1000)
		}
		testkit.Equal(t, "syncs far above it", begun.Load(), 4096)
		testkit.Equal(t, "requests that were given up", unconfirmed.Load(), 4095+50*1000)
		time.AfterFunc(15*time.Second-time.Millisecond, func() { close(back) })
		testkit.NoError(t, s.syncAside(t.Context(), hung))
	})
}
