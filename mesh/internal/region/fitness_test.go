package region

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestNodeIsUnfitOnlyWhileItIsCutOffOrBehind(t *testing.T) {
	var f fitness
	now, down := time.Now(), errors.New("refused")
	want := func(later time.Duration, down error, verdict string) {
		t.Helper()
		now = now.Add(later)
		if got := fmt.Sprint(f.judge(now, down)); !strings.Contains(got, verdict) {
			t.Fatalf("got %q, want %q", got, verdict)
		}
	}
	f.noteAnswer(now)
	want(0, nil, "catching up")
	f.caughtUp.Store(true)
	want(5*time.Second, down, "<nil>")
	want(time.Millisecond, down, "lost NATS")
	want(time.Hour, down, "lost NATS")
	f.noteAnswer(now)
	want(4*time.Second, down, "<nil>")
	want(time.Second, nil, "<nil>")
	want(5*time.Second, down, "<nil>")
	want(20*time.Second, nil, "<nil>")
	want(time.Millisecond, nil, "no answer from JetStream")
	want(time.Hour, nil, "no answer from JetStream")
	f.noteAnswer(now)
	want(tick, nil, "<nil>")
}
