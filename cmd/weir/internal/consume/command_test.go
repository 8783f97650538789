//go:build unix

package consume

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"weir/internal/testkit"
	"weir/node/api/client"
)

func TestReasonHasTheLast900BytesOfStandardError(t *testing.T) {
	for _, size := range []int{899, 900, 901, 3000} {
		c := Command{Line: fmt.Sprintf("printf %%0%dd 7 >&2; exit 3", size)}
		reason, err := c.run(t.Context(), new(client.Delivery))
		testkit.NoError(t, err)
		testkit.Equal(t, "the reason", reason, "exit status 3: "+strings.Repeat("0", min(size, 900)-1)+"7")
	}
}

// os/exec does the waiting, on a real process, so this can only check what it is told.
func TestCommandIsKilledASecondAfterItIsAskedToEnd(t *testing.T) {
	testkit.Equal(t, "the delay", new(Command).prepare(t.Context()).WaitDelay, time.Second)
}
