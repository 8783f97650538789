package client

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/localsock"
	"weir/internal/testkit"
)

func TestLocalNodeHas3SecondsToStart(t *testing.T) {
	for start, found := range map[time.Duration]bool{2990 * time.Millisecond: true, 3100 * time.Millisecond: false} {
		synctest.Test(t, func(t *testing.T) {
			dir, dialled := t.TempDir(), make(chan error, 1)
			go func() {
				conn, err := dialLocal(t.Context(), dir)
				if err == nil {
					err = conn.Close()
				}
				dialled <- err
			}()
			time.Sleep(start)
			l, err := localsock.Listen(dir)
			testkit.NoError(t, err)
			if err := <-dialled; (err == nil) != found || !found && !strings.Contains(err.Error(), "no node is running") {
				t.Errorf("a node that starts after %v: %v", start, err)
			}
			testkit.NoError(t, l.Close())
		})
	}
}
