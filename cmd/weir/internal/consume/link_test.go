package consume

import (
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/testkit"
)

// The try that decides is the first after the patience has run out, which is up to a pause of 2 s later.
func TestNodeThatIsAwayIsTriedForAsLongAsReconnectSays(t *testing.T) {
	for _, c := range []struct {
		what           string
		known          bool
		patience, away time.Duration
		want           string
	}{
		{"back just in time", true, time.Hour, time.Hour - time.Millisecond, "<nil>"},
		{"back too late", true, time.Hour, time.Hour + 2*time.Second, "gave up after 1h00m: EOF"},
		{"away for a year", true, time.Hour, 365 * 24 * time.Hour, "gave up after 1h00m: EOF"},
		{"with --reconnect off", true, 0, time.Millisecond, "EOF"},
		{"at the start", false, time.Hour, time.Millisecond, "EOF"},
	} {
		synctest.Test(t, func(t *testing.T) {
			began, l := time.Now(), &link{patience: c.patience, note: t.Logf}
			l.known.Store(c.known)
			err := l.try(t.Context(), func() error {
				if time.Since(began) < c.away {
					return io.EOF
				}
				return nil
			})
			testkit.Equal(t, c.what, fmt.Sprint(err), c.want)
		})
	}
}
