package tui

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"weir/internal/units"
	"weir/node/api/client"
)

var (
	none    = faint.say("-")
	unknown = uneasy.say("?")
)

func period(seconds float64) string {
	const century = 100 * 365 * 24 * 3600
	return units.Duration(time.Duration(min(seconds, century) * float64(time.Second)))
}

// age is period for a figure that would only flicker below a second.
func age(seconds float64) string {
	if seconds < 1 {
		return "0s"
	}
	return period(seconds)
}

func rate(perSecond float64) string {
	if perSecond > 0 && perSecond < 9.95 {
		return strconv.FormatFloat(max(perSecond, 0.1), 'f', 1, 64)
	}
	return units.Count(int64(math.Round(perSecond)))
}

func whole(n float64) string { return units.Count(int64(n)) }

// count is faint for zero, so that the eye finds what is not.
func count[N int | uint64](t tone, n N) line {
	if n == 0 {
		t = faint
	}
	return t.say(units.Count(n))
}

func share(used, limit int64) float64 { return min(float64(used)/float64(max(limit, 1)), 1) }

func percent(used, limit int64) string { return fmt.Sprintf("%.0f%%", 100*share(used, limit)) }

// qualified names a tenant's thing as the commands take it.
func qualified(tenant, name string) string {
	if tenant == "default" || tenant == "" {
		return name
	}
	return tenant + "/" + name
}

func oneLine(text string) string { return strings.ReplaceAll(text, "\n", "; ") }

// clock shows an event's time of day in the user's zone.
func clock(e *client.Event) string {
	t, err := time.Parse(time.RFC3339, e.Time)
	if err != nil {
		return e.Time
	} else if time.Since(t) > 24*time.Hour {
		return t.Local().Format("Jan _2 15:04")
	}
	return t.Local().Format("15:04:05.000")
}

// orZero is for the fields of an answer that may be null.
func orZero[T any](value *T) (zero T) {
	if value == nil {
		return zero
	}
	return *value
}
