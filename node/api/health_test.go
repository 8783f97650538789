package api

import (
	"testing"
	"time"

	"weir/store"
)

func TestOnlyAHungDiskCallsForARestart(t *testing.T) {
	if err := healthOf(store.Stats{Full: true, Shut: true, Syncing: time.Minute, SyncTime: time.Hour}); err != nil {
		t.Errorf("a full, slow disk: %v", err)
	}
	if healthOf(store.Stats{Syncing: time.Minute + time.Millisecond}) == nil {
		t.Error("a write that has taken over a minute is healthy")
	}
}
