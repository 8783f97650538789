// Package testkit has the checks that the tests of all packages share. Each ends its test if it fails.
package testkit

import (
	"fmt"
	"testing"
	"time"
)

// maxPollInterval is reached by doubling, so that a short wait is short and a long one is cheap.
const maxPollInterval = 20 * time.Millisecond

// NoError requires that err is nil.
func NoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal requires that got is want. It shows only the start of a long value.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %.1000s, want %.1000s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

// Eventually asks until a condition holds, for at most patience.
func Eventually(t testing.TB, patience time.Duration, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for interval := time.Millisecond; !holds(); interval = min(2*interval, maxPollInterval) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %s", what)
		}
		time.Sleep(interval)
	}
}
