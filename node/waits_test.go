package node

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/testkit"
	"weir/node/api/client"
	"weir/store"
)

const anAnswer = `{"answers": [{"receipt": "AQAAAAAAAAAB", "verdict": "ack"}]}`

func TestPullWaitsForAllOf20Seconds(t *testing.T) {
	withNode(t, func(t *testing.T, r *rig) {
		r.must("POST /v1/groups", `{"name": "jobs", "stream": "events", "filter": "a", "mode": "queue"}`)
		r.send("POST /v1/groups/jobs/pull", `{"wait_seconds": 20}`).is(t, "a pull that gets nothing", "ok", 20*time.Second)
	})
}

func TestSyncAndCopyAreAwaitedFor15Seconds(t *testing.T) {
	withNode(t, func(t *testing.T, r *rig) {
		r.must("POST /v1/groups", `{"name": "jobs", "stream": "events", "filter": "b", "mode": "queue"}`)
		st := r.parts.Store
		slowDisk := func(d time.Duration) {
			testkit.NoError(t, st.Submit(store.Write{Done: func(error) { time.Sleep(d) }}))
		}
		slowTwin := func(d time.Duration) {
			st.SetGate(store.GateWaiting)
			time.AfterFunc(d, func() { st.SetGate(store.GateOpen) })
		}
		for _, c := range []struct {
			what, route, body string
			hold              func(time.Duration)
		}{
			{"a publish's sync", "POST /v1/publish?topic=a", "x", slowDisk},
			{"a publish's copy", "POST /v1/publish?topic=a", "x", slowTwin},
			{"an answer's sync", "POST /v1/groups/jobs/answer", anAnswer, slowDisk},
		} {
			c.hold(15*time.Second - moment)
			r.send(c.route, c.body).is(t, c.what, "ok", 15*time.Second-moment)
			c.hold(15*time.Second + moment)
			r.send(c.route, c.body).is(t, c.what, "unconfirmed", 15*time.Second)
			time.Sleep(time.Second)
		}
	})
}

// At 10 events a second, of which 10 may go at once, a batch of n has paid after (n-10)/10 seconds.
func TestPublishWaits3SecondsInLineAndThen10ForItsRateQuota(t *testing.T) {
	withNode(t, func(t *testing.T, r *rig) {
		const batch = "POST /v1/publish/batch"
		r.must("PATCH /v1/tenants/default", `{"quota": {"max_rate": 10}}`)
		r.send(batch, batchOf(101)).is(t, "more than 10 s allow", "too_large", 0)
		r.send(batch, batchOf(100)).is(t, "all that they allow", "ok", 9*time.Second)
		token, device := r.login, r.device(`{"name": "router", "publish": ["a"]}`)
		for _, c := range []struct {
			what           string
			rival          string
			rivals, events int
			outcome        string
			took           time.Duration
		}{
			{"2.9 s in line and 9.9 s for the quota", token, 39, 99, "ok", 12800 * time.Millisecond},
			{"3.1 s in line", token, 41, 1, "rate_quota", 3 * time.Second},
			{"9.9 s for a shared quota", device, 20, 89, "ok", 9900 * time.Millisecond},
			{"10.1 s for it", device, 20, 91, "rate_quota", 10 * time.Second},
		} {
			time.Sleep(2 * time.Second) // for the quota to fill
			r.login = c.rival
			rival := r.begin(r.ports.api, batch, batchOf(c.rivals), 0)
			r.login = token
			r.send(batch, batchOf(c.events)).is(t, c.what, c.outcome, c.took)
			testkit.Equal(t, "its rival", (<-rival).outcome(), "ok")
		}
	})
}

func TestPublishMayHave10SecondsOfItsBandwidth(t *testing.T) {
	withNode(t, func(t *testing.T, r *rig) {
		r.must("PATCH /v1/tenants/default", `{"quota": {"max_bandwidth": 10000}}`)
		for _, c := range []struct {
			bytes   int
			outcome string
		}{{100_001, "too_large"}, {1 << 20, "too_large"}, {100_000, "ok"}} {
			testkit.Equal(t, "the outcome", r.send("POST /v1/publish?topic=a", noise(c.bytes-len("a"))).outcome(), c.outcome)
		}
	})
}

func TestPublishWaits3SecondsForItsDiskQuota(t *testing.T) {
	withNode(t, func(t *testing.T, r *rig) {
		const publish = "POST /v1/publish?topic=a"
		r.must("POST /v1/groups", `{"name": "idle", "stream": "events"}`)
		r.must("PATCH /v1/tenants/default", `{"quota": {"max_disk_bytes": 1000000}}`)
		time.Sleep(time.Second)
		r.must(publish, noise(2_000_000))
		r.send(publish, "x").is(t, "behind a backlog", "disk_quota", 3*time.Second)
		waiting := r.begin(r.ports.api, publish, "x", 0)
		time.Sleep(2900 * time.Millisecond)
		r.must("PATCH /v1/tenants/default", `{"quota": {"max_disk_bytes": 0}}`)
		(<-waiting).is(t, "until the quota is lifted", "ok", 2900*time.Millisecond)
	})
}

func TestMemberLeavesAfterAnAcknowledgementTimeoutOfSilence(t *testing.T) {
	withNode(t, func(t *testing.T, r *rig) {
		r.must("POST /v1/groups", `{"name": "jobs", "stream": "events", "filter": "a", "ack_timeout_seconds": 45}`)
		r.must("POST /v1/groups/jobs/pull", `{"member": "worker"}`)
		members := func() int { return len(decode[client.Group](t, r.send("GET /v1/groups/jobs", "")).Members) }
		time.Sleep(45*time.Second - moment)
		testkit.Equal(t, "members just before", members(), 1)
		time.Sleep(2 * moment)
		testkit.Equal(t, "members just after", members(), 0)
	})
}

// The store takes no further write while its next commit is full, and the 15 s must cover that wait too.
func TestHungDiskWithAFullQueueIsStillAnsweredIn15Seconds(t *testing.T) {
	withNode(t, func(t *testing.T, r *rig) {
		const publish = "POST /v1/publish?topic=a"
		r.must("POST /v1/groups", `{"name": "jobs", "stream": "events", "filter": "b", "mode": "queue"}`)
		large := strings.Repeat("x", 4<<20-100)
		// The group must have saved its place, or it would hang with a lock, and time stands still while anything waits for one.
		time.Sleep(time.Minute)
		testkit.NoError(t, r.parts.Store.Submit(store.Write{Done: func(error) { time.Sleep(time.Minute) }}))
		synctest.Wait()
		for range 2 {
			r.send(publish, large).is(t, "a publish that fills the queue", "unconfirmed", 15*time.Second)
		}
		waiting := []<-chan reply{r.begin(r.ports.api, "POST /v1/groups/jobs/answer", anAnswer, 0)}
		for range 15 {
			waiting = append(waiting, r.begin(r.ports.local, publish, large, 0))
		}
		for _, done := range waiting {
			(<-done).is(t, "a request behind the queue", "unconfirmed", 15*time.Second)
		}
		r.send(publish, large).is(t, "a publish while those still hold the 64 MiB", "too_many_requests", 0)
		time.Sleep(time.Minute)
		r.send(publish, large).is(t, "one after the disk has come back", "ok", 0)
	})
}
