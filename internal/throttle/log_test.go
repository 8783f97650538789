package throttle

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/testkit"
)

func TestComplaintsAreLimitedTo10ASecondAfterTheFirst200(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := NewLog(slog.New(slog.NewTextHandler(&out, nil)))
		flood := func(after time.Duration) (lines int) {
			time.Sleep(after)
			out.Reset()
			for range 1000 {
				log.Complain("wrong")
			}
			return strings.Count(out.String(), "\n")
		}
		testkit.Equal(t, "at first", flood(0), 200)
		testkit.Equal(t, "just within a second", flood(999*time.Millisecond), 9)
		testkit.Equal(t, "the first counts those left out", strings.Contains(out.String(), "warnings_skipped=800"), true)
		testkit.Equal(t, "just after it", flood(2*time.Millisecond), 1)
		testkit.Equal(t, "after a quiet hour", flood(time.Hour), 200)
	})
}
