package main

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/testkit"
)

func TestConsumerHas8SecondsOfGraceAndAnHourToReconnect(t *testing.T) {
	flags := newGroupConsume(new(target)).Flags()
	fallback := func(name string) time.Duration { return *flags.Lookup(name).Value.(*parsed[time.Duration]).into }
	testkit.Equal(t, "--reconnect", fallback("reconnect"), time.Hour)
	for second, want := range map[time.Duration]time.Duration{7999 * time.Millisecond: 7999 * time.Millisecond, 8001 * time.Millisecond: 8 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			began, signals := time.Now(), make(chan os.Signal, 1)
			time.AfterFunc(second, func() { signals <- os.Interrupt })
			awaitGrace(fallback("grace"), signals)
			testkit.Equal(t, "the grace with a second signal after "+second.String(), time.Since(began), want)
		})
	}
}
