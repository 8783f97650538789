package region

import (
	"log/slog"
	"testing"
	"time"

	"weir/internal/natstest"
	"weir/internal/testkit"
	"weir/mesh/internal/jet"
)

// The server does the timing, so this asks it what it has been told.
func TestTurnAtTheCommandsPassesOnAfterTenSecondsWithoutAWord(t *testing.T) {
	c, err := Connect(jet.Access{URL: natstest.Start(t, natstest.Options{}).URL()}, slog.New(slog.DiscardHandler))
	testkit.NoError(t, err)
	defer c.Close()
	r := &Region{Cluster: c}
	testkit.NoError(t, r.openCommands(t.Context()))
	testkit.Equal(t, "the server's wait", r.commands.turns.CachedInfo().Config.AckWait, 10*time.Second)
}
