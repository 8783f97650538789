package main

import "testing"

func TestOneEventIsInTheSingular(t *testing.T) {
	for count, want := range map[uint64]string{0: "0 events", 1: "1 event", 1001: "1,001 events"} {
		if got := describeEvents(count); got != want {
			t.Errorf("%d is %q, want %q", count, got, want)
		}
	}
}
