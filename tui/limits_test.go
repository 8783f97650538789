package tui

import (
	"cmp"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"weir/internal/testkit"
	"weir/node/api/client"
)

// answeredBy returns a dashboard whose node answers with what a function makes of a request's path, cursor and limit.
func answeredBy(t *testing.T, answer func(path string, cursor, limit int) any) *model {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cursor, cursorErr := strconv.Atoi(cmp.Or(r.FormValue("cursor"), "0"))
		limit, limitErr := strconv.Atoi(cmp.Or(r.FormValue("limit"), "100"))
		if err := cmp.Or(cursorErr, limitErr, json.NewEncoder(w).Encode(answer(r.URL.Path, cursor, limit))); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(server.Close)
	c, err := client.Remote(server.URL, "", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	testkit.NoError(t, err)
	t.Cleanup(c.Close)
	return newModel(t.Context(), Options{Nodes: []*client.Client{c}})
}

func samples(from, to int) client.Samples {
	page := client.Samples{Next: strconv.Itoa(to)}
	for i := from; i < to; i++ {
		page.Events = append(page.Events, client.Sample{Event: client.Event{ID: strconv.Itoa(i)}})
	}
	return page
}

func perform(t *testing.T, r request) {
	t.Helper()
	apply, err := r(t.Context())
	testkit.NoError(t, err)
	apply()
}

func TestOldest1000DeadLettersAreListed(t *testing.T) {
	// A node ends a page early if its letters are large, or far apart in the log.
	for _, pageEnd := range []int{500, 128, 499} {
		for _, dead := range []int{999, 1000, 1001, 1_000_000} {
			g := client.Group{Dead: uint64(dead)}
			g.Name = "jobs"
			s := newLetters(answeredBy(t, func(path string, cursor, limit int) any {
				if !strings.HasSuffix(path, "/dead-letters") {
					return g
				}
				page := samples(cursor, min(cursor+limit, cursor+pageEnd, dead))
				if cursor+len(page.Events) == dead {
					page.Next = ""
				}
				return page
			}), g)
			for range 20 {
				perform(t, s.load())
			}
			what, want := fmt.Sprintf("of %d in pages of %d, ", dead, pageEnd), min(dead, 1000)
			testkit.Equal(t, what+"how many, the first and the last", fmt.Sprintln(len(s.all), s.all[0].ID, s.all[len(s.all)-1].ID), fmt.Sprintln(want, 0, want-1))
			testkit.Equal(t, what+"it says that there are more", strings.Contains(fmt.Sprint(s.draw(80, 24)), "the oldest 1,000 letters of"), dead > 1000)
		}
	}
}

func TestTailAdds250EventsARefreshAndKeeps500(t *testing.T) {
	for _, arriving := range []int{249, 251, 1_000_000} {
		s := newTail(answeredBy(t, func(_ string, cursor, limit int) any {
			return samples(cursor+max(arriving-limit, 0), cursor+arriving)
		}), "default", client.Tail{Filter: "#"})
		for round := 1; round <= 10; round++ {
			perform(t, s.load())
			what := fmt.Sprintf("after %d times %d events, ", round, arriving)
			testkit.Equal(t, what+"those kept", len(s.all), min(round*min(arriving, 250), 500))
			testkit.Equal(t, what+"the newest", s.all[0].ID, strconv.Itoa(round*arriving-1))
			testkit.Equal(t, what+"it says that it skips some", s.skipped, round > 1 && arriving > 250)
		}
	}
}

func TestPayloadToPublishMayHave16KiB(t *testing.T) {
	for size, want := range map[int]int{16 << 10: 16 << 10, 16<<10 + 1: 0, 1 << 20: 0} {
		m := crowded()
		m.publish("default", "a")
		m.press("tab", "")
		m.press("", strings.Repeat("x", size))
		testkit.Equal(t, fmt.Sprint("what is entered of ", size, " bytes"), len(m.dialog.fields[1].value), want)
		testkit.Equal(t, "it says why not", strings.Contains(m.dialog.problem, "16 KiB"), want == 0)
	}
}
