package api

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"weir/node/api/client"
)

func TestRetryAfterIs10SecondsForTheDiskAndOtherwise1(t *testing.T) {
	want := map[client.ErrorCode]string{"disk_quota": "10", "disk_full": "10", "too_many_requests": "1", "rate_quota": "1", "unavailable": "1"}
	s := &Server{opts: Options{Log: slog.New(slog.DiscardHandler)}}
	for _, kind := range errorKinds {
		w := httptest.NewRecorder()
		s.writeError(w, new(http.Request), refuseAs(kind.code, "no"))
		if got := w.Header().Get("Retry-After"); got != want[kind.code] {
			t.Errorf("%s: got %q, want %q", kind.code, got, want[kind.code])
		}
	}
}
