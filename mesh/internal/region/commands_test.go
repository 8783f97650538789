package region

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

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

func TestTheLast1000RefusedCommandsStay(t *testing.T) {
	c, err := Connect(jet.Access{URL: natstest.Start(t, natstest.Options{}).URL()}, slog.New(slog.DiscardHandler))
	testkit.NoError(t, err)
	defer c.Close()
	taking := &turn{Region: &Region{Cluster: c}}
	testkit.NoError(t, taking.gather(t.Context()))
	var refused uint64
	for _, count := range []uint64{1000, 1001, 3000} {
		for ; refused < count; refused++ {
			command := &jetstream.RawStreamMsg{Subject: commandSubject + "default.nowhere.cmd", Sequence: refused + 1}
			testkit.NoError(t, taking.setAside(t.Context(), command, errors.New("there is no such site")))
		}
		info, err := taking.source.Info(t.Context())
		testkit.NoError(t, err)
		testkit.Equal(t, "those that stay", info.State.Msgs, 1000)
		testkit.Equal(t, "the oldest", info.State.FirstSeq, count-999)
	}
}
