package api

import (
	"net/http"
	"strings"
	"time"

	"weir/internal/units"
)

func seconds(d time.Duration) float64 { return d.Round(time.Microsecond).Seconds() }

// forecast is nil for a time that cannot be told.
func forecast(d time.Duration) *float64 {
	if d == 0 {
		return nil
	}
	return new(seconds(d))
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

func spanOf(field string, seconds float64) (time.Duration, error) {
	if seconds < 0 || seconds > maxSpan.Seconds() {
		return 0, refuse(http.StatusBadRequest, "%s is out of range: give between 0 and 100 years", field)
	}
	return duration(seconds), nil
}

func setIfGiven[T any](into, value *T) {
	if value != nil {
		*into = *value
	}
}

func applySpan(seconds *float64, span *time.Duration) {
	if seconds != nil {
		*span = duration(*seconds)
	}
}

// listed keeps an empty list from being null in JSON.
func listed(items []string) []string {
	if items == nil {
		return []string{}
	}
	return items
}

// maxNamed is how many sites or devices a message lists.
const maxNamed = 10

func some(names []string) string {
	if len(names) > maxNamed {
		return strings.Join(names[:maxNamed], ", ") + " and more"
	}
	return strings.Join(names, ", ")
}

func events(count uint64) string { return units.Quantity(count, "event") }
