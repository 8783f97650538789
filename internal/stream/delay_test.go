package stream

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"weir/store"
)

func TestADelayIsASpanOrATime(t *testing.T) {
	at := time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		properties []string
		wait       time.Duration
		until      time.Time
	}{
		{},
		{properties: []string{"other", "90s", DelayProperty, ""}},
		{properties: []string{DelayProperty, "90s"}, wait: 90 * time.Second},
		{properties: []string{DelayProperty, "7d", DelayProperty, "1s"}, wait: 7 * 24 * time.Hour},
		{properties: []string{DeliverAtProperty, "2026-01-31T10:00:00+01:00"}, until: at},
		{properties: []string{DeliverAtProperty, "2026-01-31 09:00:00z"}, until: at},
	} {
		wait, until, err := Delay(&store.Event{Properties: userProperties(c.properties...)})
		if err != nil || wait != c.wait || !until.Equal(c.until) {
			t.Errorf("%q: got %v, %v, %v", c.properties, wait, until, err)
		}
	}
}

func TestAPublishWithABadDelayIsRefused(t *testing.T) {
	n := newNode(t, "hub")
	publish := func(properties ...string) error {
		return n.publish(store.Event{Topic: "a", Properties: userProperties(properties...)})
	}
	for _, c := range [][]string{
		{"not both", DelayProperty, "1s", DeliverAtProperty, "2026-01-31T09:00:00Z"},
		{"give a duration", DelayProperty, "soon"},
		{"give a duration", DelayProperty, "-5s"},
		{"give a time", DeliverAtProperty, "2026-01-31"},
		{"a year", DelayProperty, "366d1ms"},
		{"a year", DelayProperty, "36500d"},
		{"give a duration", DelayProperty, "1000000000d"},
		{"a year", DeliverAtProperty, "9999-01-01T00:00:00Z"},
	} {
		if err := publish(c[1:]...); !errors.Is(err, ErrInvalidDelay) || !strings.Contains(err.Error(), c[0]) {
			t.Errorf("%q: got %v", c[1:], err)
		}
	}
	check(t, errors.Join(publish(DelayProperty, "366d"), publish(DeliverAtProperty, "2001-01-01T00:00:00Z")))
	equal(t, "accepted", n.Stats().Accepted, 2)
}

func TestATimeOfDeliveryIsAtMost366DaysAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		setClock()
		in := func(d time.Duration) *store.Event {
			return &store.Event{Properties: userProperties(DeliverAtProperty, time.Now().Add(d).Format(time.RFC3339))}
		}
		check(t, checkDelay(in(366*24*time.Hour)))
		equal(t, "a second later is refused", errors.Is(checkDelay(in(366*24*time.Hour+time.Second)), ErrInvalidDelay), true)
	})
}
