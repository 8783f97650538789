package mesh

import (
	"context"
	"crypto/ed25519"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/wake"
)

func TestAProbeGivesAllItsHandshakesTheSame5Seconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		takes := map[string]time.Duration{"silent": time.Hour, "late": 5*time.Second + time.Millisecond, "in time": 5*time.Second - time.Millisecond}
		began, u := time.Now(), Uplink{Addresses: []string{"silent", "late", "in time"}}
		paths := u.probeWith(t.Context(), func(ctx context.Context, _ ed25519.PublicKey, address, _ string) (time.Duration, error) {
			return takes[address], wake.After(ctx, takes[address])
		})
		equal(t, "the wait", time.Since(began), 5*time.Second)
		for i, want := range []bool{false, false, true} {
			equal(t, paths[i].Address+" by QUIC and TCP", [2]bool{paths[i].QUIC.Err == nil, paths[i].TCP.Err == nil}, [2]bool{want, want})
		}
	})
}
