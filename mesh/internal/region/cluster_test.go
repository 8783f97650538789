package region

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/testkit"
	"weir/mesh/internal/jet"
)

func TestEachStepOfTheStartWaitsThirtySecondsForJetStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Cluster{log: slog.New(slog.DiscardHandler)}
		for _, away := range []time.Duration{30 * time.Second, 30*time.Second + 500*time.Millisecond, time.Hour} {
			back := time.Now().Add(away)
			err := c.Persist(func() error {
				if time.Now().Before(back) {
					return errors.New("no leader")
				}
				return nil
			})
			testkit.Equal(t, fmt.Sprint("it outwaits ", away), err == nil, away <= 30*time.Second)
		}
	})
}

func TestStartWithoutNATSFailsAfterThirtySeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		// The port is not valid, so no socket is opened.
		_, err := Connect(jet.Access{URL: "127.0.0.1:99999"}, slog.New(slog.DiscardHandler))
		if took := time.Since(began); !strings.HasPrefix(fmt.Sprint(err), "cannot use JetStream at") || took < 30*time.Second || took > 31500*time.Millisecond {
			t.Errorf("after %v: %v", took, err)
		}
	})
}
