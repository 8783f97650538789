package api

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/registry"
	"weir/internal/testkit"
)

func TestRevocationWaitsUpTo3SecondsForASiteThatCanBeReached(t *testing.T) {
	for _, c := range []struct {
		reachable      bool
		confirms, took time.Duration
		pending        bool
	}{
		{true, time.Second, time.Second, false},
		{true, 2980 * time.Millisecond, 2980 * time.Millisecond, false},
		{true, 3001 * time.Millisecond, 3 * time.Second, true},
		{true, time.Hour, 3 * time.Second, true},
		{false, time.Second, 0, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			began, made := time.Now(), []registry.Revocation{{Pending: []string{"branch"}}}
			awaitSites(t.Context(), made, map[string]bool{"branch": c.reachable}, func(registry.DeviceName) (v registry.Revocation, ok bool) {
				if time.Since(began) < c.confirms {
					v.Pending = []string{"branch"}
				}
				return v, true
			})
			testkit.Equal(t, fmt.Sprintf("the wait of %+v", c), time.Since(began), c.took)
			testkit.Equal(t, fmt.Sprintf("whether %+v is pending", c), isPending(made[0]), c.pending)
		})
	}
}
