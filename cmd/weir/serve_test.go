package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/testkit"
)

func TestNodeHas25SecondsToStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Minute) // a node that was given up must end before the test does
		taking := func(d time.Duration) func() error {
			return func() error {
				time.Sleep(d)
				return nil
			}
		}
		testkit.NoError(t, awaitStop(taking(25*time.Second-time.Millisecond)))
		if err := awaitStop(taking(25*time.Second + time.Millisecond)); err == nil || !strings.Contains(err.Error(), "not stopped within 25s") {
			t.Errorf("a slower one: %v", err)
		}
	})
}

func TestRetentionIs7DaysUnlessItIsOff(t *testing.T) {
	for flags, want := range map[string]time.Duration{"": 7 * 24 * time.Hour, "--retention off": 0} {
		s, err := loadServeSettings(append(strings.Fields(flags), "--data", t.TempDir()))
		testkit.NoError(t, err)
		testkit.Equal(t, "serve "+flags, s.node.Retention, want)
	}
}
