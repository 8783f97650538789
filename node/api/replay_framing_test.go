package api

import (
	"context"
	"errors"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"weir/node/api/client"
)

func TestQuietEventStreamIsKeptAliveWithItsLatestCursor(t *testing.T) {
	const ms = time.Millisecond
	for quiet, reminders := range map[time.Duration]int{15*time.Second - ms: 0, 15*time.Second + ms: 1, 30*time.Second - ms: 1, 30*time.Second + ms: 2} {
		synctest.Test(t, func(t *testing.T) {
			w := httptest.NewRecorder()
			events := &serverEvents{out: newJSONLines(w)}
			err := errors.Join(events.begin("a"), events.write(&client.Line{CaughtUp: true, Cursor: "b"}), events.write(&client.Line{CaughtUp: true, Cursor: "c"}))
			ctx, cancel := context.WithTimeout(t.Context(), quiet)
			defer cancel()
			want := ": keep-alive\nid: a\n\n" + "event: caught_up\ndata: {\"caught_up\":true,\"cursor\":\"b\"}\nid: b\n\n" + strings.Repeat(": keep-alive\nid: c\n\n", reminders)
			if err := errors.Join(err, events.keepAlive(ctx)); err != nil || w.Body.String() != want {
				t.Errorf("after %v: got %q, %v", quiet, w.Body, err)
			}
		})
	}
}
