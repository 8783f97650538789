package node

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"weir/internal/testkit"
	"weir/node/api/client"
)

// padded puts spaces before the last byte of some JSON, until it has a size.
func padded(text string, size int) string {
	return text[:len(text)-1] + strings.Repeat(" ", size-len(text)) + text[len(text)-1:]
}

func dryRun(devices ...string) string {
	return `{"dry_run": true, "devices": [` + strings.Join(devices, ",") + "]}"
}

func series(format string, count int) (items []string) {
	for i := range count {
		items = append(items, fmt.Sprintf(format, i))
	}
	return items
}

func TestRequestsAreTakenUpToTheirSizeAndRefusedAbove(t *testing.T) {
	if testkit.RanCapped(t, 300) {
		return
	}
	withNode(t, func(t *testing.T, r *rig) {
		for _, c := range []struct {
			route     string
			most, far int
			says      string
			body      func(n int) string
		}{
			{"POST /v1/roles", 1 << 20, 8 << 20, "1 MiB", func(n int) string { return padded(`{"name": "a"}`, n) }},
			{"POST /v1/publish/batch", 1 << 20, 8 << 20, "too_large", func(n int) string { return padded(batchOf(1), n) }},
			{"POST /v1/import", 1 << 20, 8 << 20, "1 MiB", func(n int) string { return dryRun(padded(`{"name": "a"}`, n)) }},
			{"POST /v1/import", 1 << 20, 8 << 20, "1 MiB", func(n int) string {
				return `{"dry_run": true, "devices": [{"name": "a"}], "roles": [` + padded(`{"name": "b"}`, n) + "]}"
			}},
			{"POST /v1/import", 5000, 20_000, "at most 5000", func(n int) string { return dryRun(series(`{"name": "d%d", "password": "chosen"}`, n)...) }},
		} {
			r.must(c.route, c.body(c.most))
			for _, over := range []int{c.most + 1, c.far} {
				if a := r.send(c.route, c.body(over)); a.status/100 != 4 || !strings.Contains(a.body, c.says) {
					t.Errorf("%s with %d: got %d %.200s", c.route, over, a.status, a.body)
				}
			}
		}
	})
}

func TestImportMayHave64MiB(t *testing.T) {
	if testkit.HasRaceDetector() || testkit.RanCapped(t, 700) { // the detector makes so many bytes very slow
		return
	}
	withNode(t, func(t *testing.T, r *rig) {
		for size, want := range map[int]string{64 << 20: "ok", 64<<20 + 1: "too_large"} {
			a := r.exchange(r.dial(r.ports.local), "POST /v1/import", padded(dryRun(`{"name": "a"}`), size), 0)
			testkit.Equal(t, fmt.Sprint(size, " bytes"), a.outcome(), want)
		}
	})
}

func TestRefusedImportShows100ProblemsAndCountsTheRest(t *testing.T) {
	withNode(t, func(t *testing.T, r *rig) {
		for _, problems := range []int{100, 101, 10_000} {
			var refusal client.ImportError
			testkit.NoError(t, json.Unmarshal([]byte(r.send("POST /v1/import", dryRun(series(`{"name": "bad %d"}`, problems)...)).body), &refusal))
			testkit.Equal(t, "shown and counted", [...]int{len(refusal.Problems), refusal.ProblemCount}, [...]int{100, problems})
		}
	})
}

func TestOpenPublishesCount16KiBEachOf64MiBOrOfFourPackets(t *testing.T) {
	if testkit.RanCapped(t, 500) {
		return
	}
	withNode(t, func(t *testing.T, r *rig) {
		for _, c := range []struct{ packetBytes, budget int }{{1 << 20, 64 << 20}, {17 << 20, 68 << 20}} {
			testkit.NoError(t, r.Close())
			n, err := Start(Config{DataDir: r.dir, Name: "hub", Advertise: []string{"localhost"}, MaxDiskBytes: 1 << 30, MaxPacketBytes: c.packetBytes, Log: slog.New(slog.DiscardHandler)})
			testkit.NoError(t, err)
			testkit.NoError(t, n.ports.local.Close()) // time stands still while anything waits on a real socket
			synctest.Wait()
			r.Node = n
			r.reopenPorts()
			const offer = "POST /v1/publish?topic=a HTTP/1.1\r\nHost: hub\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n"
			limit := c.budget / (16<<10 + 2) // the buffer has a byte more than the body
			var conns []net.Conn
			for i := range limit + 1000 {
				conns = append(conns, r.dial(r.ports.local))
				want := map[bool]int{true: http.StatusContinue, false: http.StatusTooManyRequests}[i < limit]
				testkit.Equal(t, fmt.Sprint("publish ", i+1, " within ", c.budget), converse(conns[i], offer, 0).status, want)
			}
			for _, conn := range conns {
				testkit.NoError(t, conn.Close())
			}
			synctest.Wait()
			r.must("POST /v1/publish?topic=a", "x")
		}
	})
}

func TestEventWithItsCopiesMayHave64MiBOnALargeDisk(t *testing.T) {
	if testkit.RanCapped(t, 600) {
		return
	}
	withNode(t, func(t *testing.T, r *rig) {
		for _, route := range series(`{"name": "r%d", "filter": "a", "to": "b"}`, 16) {
			r.must("POST /v1/routes", route)
		}
		// The rig's disk would allow twice as much, and its largest event makes 68 MiB.
		for size, want := range map[int]string{64 << 20 / 17: "ok", 65 << 20 / 17: "too_large", 4<<20 - 1: "too_large"} {
			testkit.Equal(t, fmt.Sprint("17 times ", size, " bytes"), r.send("POST /v1/publish?topic=a", strings.Repeat("x", size)).outcome(), want)
		}
	})
}

func TestTenantsTokenMayFillAnEqualPartOfHalfTheState(t *testing.T) {
	if testkit.RanCapped(t, 150) {
		return
	}
	withNode(t, func(t *testing.T, r *rig) {
		const tenants = 16
		for _, tenant := range series(`{"name": "t%d"}`, tenants-1) {
			r.must("POST /v1/tenants", tenant)
		}
		r.login = "Bearer " + decode[client.Token](t, r.send("POST /v1/tokens?tenant=t0", `{"name": "own"}`)).Token
		const share, filters, filterBytes = 1 << 30 / 16 / 2 / tenants, 4, 4000
		device := `{"name": "d%d", "publish": [` + strings.Join(series(`"%4000d"`, filters), ",") + "]}"
		const most = share / (filters * filterBytes)
		for devices, want := range map[int]string{most * 95 / 100: "ok", most + 1: "forbidden", 2 * most: "forbidden"} {
			testkit.Equal(t, fmt.Sprint(devices, " devices"), r.send("POST /v1/import", dryRun(series(device, devices)...)).outcome(), want)
		}
	})
}
