package test

import (
	"fmt"
	"strings"
	"testing"

	"weir/internal/lean"
	"weir/internal/natstest"
	"weir/node/api/client"
)

// BenchmarkLimits fills the limits that take too long for a test. It fails as a test would, and reports the node's memory.
func BenchmarkLimits(b *testing.B) {
	for _, limit := range []struct {
		name string
		fill func(n *node)
	}{
		{"streams", func(n *node) { countLimit{"POST /v1/streams", newStream, 2, 1000}.fill(n.bearer("admin")) }},
		{"roles", func(n *node) { countLimit{"POST /v1/roles", newName, 0, 4000}.fill(n.bearer("admin")) }},
		{"tokens", func(n *node) { countLimit{"POST /v1/tokens", newName, 1, 1000}.fill(n.ownToken("a")) }},
		{"groups", fillNodeWithGroups},
		{"routes", fillNodeWithRoutes},
		{"import", tryLargeImports},
		{"members", fillGroupWithMembers},
		{"in-flight", fillGroupWithDeliveries},
		{"message-ids", fillNodeWithMessageIDs},
		{"kafka-groups", fillNodeWithKafkaGroups},
		{"kafka-members", fillNodeWithKafkaMembers},
		{"kafka-offsets", fillNodeWithKafkaOffsets},
		{"kafka-producers", fillNodeWithKafkaProducers},
	} {
		b.Run(limit.name, func(b *testing.B) {
			for b.Loop() {
				limit.fill(newKafkaNode(b, "--max-disk", "8GB").capMemory(600))
			}
		})
	}
}

func fillNodeWithGroups(n *node) {
	admin := n.bearer("admin")
	for _, tenant := range series("t%d", 5) {
		n.run("tenant add " + tenant).succeeds()
		limit := countLimit{"POST /v1/groups?tenant=" + tenant, newGroup, 0, 1000}
		if tenant == "t4" {
			limit.had, limit.limit = 4000, 4000
		}
		limit.fill(admin)
	}
}

// fillNodeWithRoutes gives each tenant its most, until they and their routes are all the policies that a node may have.
func fillNodeWithRoutes(n *node) {
	const perTenant, policies = 64, 4000
	admin := n.bearer("admin")
	for had := 0; had < policies; had += 1 + perTenant {
		tenant := fmt.Sprint("t", had)
		admin.send("POST /v1/tenants", `{"name": "`+tenant+`"}`).works(n.t, "a tenant")
		limit := countLimit{"POST /v1/routes?tenant=" + tenant, newRoute, 0, perTenant}
		if had+1+perTenant > policies {
			limit.had, limit.limit = had+1, policies
		}
		limit.fill(admin)
	}
}

func tryLargeImports(n *node) {
	admin := n.bearer("admin")
	devices := func(count int) string {
		return `{"dry_run": true, "devices": [` + strings.Join(series(`{"name": "d%d"}`, count), ",") + "]}"
	}
	admin.send("POST /v1/import", devices(100_000)).works(n.t, "the most devices")
	admin.send("POST /v1/import", devices(2_000_000)).namesLimit(n.t, "far more", "100000")
	admin.send("POST /v1/import", `{"devices": [{"name": "a", "publish": [`+strings.Repeat(`"",`, 20_000_000)+`""]}]}`).namesLimit(n.t, "a device with millions of filters", "limit")
}

// fillGroupWithMembers relies on a named member's staying for an acknowledgement timeout.
func fillGroupWithMembers(n *node) {
	admin := n.bearer("admin")
	admin.send("POST /v1/groups", `{"name": "jobs", "stream": "events", "ack_timeout_seconds": 3600}`).works(n.t, "the group")
	countLimit{"POST /v1/groups/jobs/pull", `{"member": "NAME"}`, 0, 10_000}.fill(admin)
}

// fillGroupWithDeliveries has members who could hold far more than the group may have in flight.
func fillGroupWithDeliveries(n *node) {
	const events, members, perMember, limit = 500_000, 20, 10_000, 65_536
	n.run("group add jobs --stream events --mode queue --ack-timeout 1h --prefetch", fmt.Sprint(perMember)).succeeds()
	_, err := lean.Load{Devices: 10, InFlight: 500, Events: events / 10}.Publish(n.anonymous(), nil)
	check(n.t, err)
	c := n.api()
	held := map[string][]client.Answer{}
	pull := func(member string) int {
		pulled, err := c.Pull(n.t.Context(), "jobs", client.Pull{Member: member, Limit: client.MaxPullEvents, WaitSeconds: 1})
		check(n.t, err)
		for _, d := range pulled.Deliveries {
			held[member] = append(held[member], client.Answer{Receipt: d.Receipt, Verdict: client.VerdictAck})
		}
		return len(pulled.Deliveries)
	}
	for _, member := range series("m%d", members) {
		for pull(member) > 0 {
		}
	}
	equal(n.t, "what the first member holds", len(held["m0"]), perMember)
	equal(n.t, "the events in flight", n.showGroup("jobs").InFlight, limit)
	_, err = c.Answer(n.t.Context(), "jobs", held["m0"][:100]...)
	check(n.t, err)
	equal(n.t, "what an answer makes room for", pull("last"), 100)
}

// fillNodeWithMessageIDs publishes over MQTT, where each id has a record of its own.
func fillNodeWithMessageIDs(n *node) {
	const limit, far, window = 500_000, 2_000_000, 500
	n.run("stream add orders --filter orders --dedupe-window 24h").succeeds()
	publish := func(from, to int) (s client.Stream) {
		c := n.rawClient(n.anonymous())
		equal(n.t, "connecting", c.connect("till", ""), 0)
		for ; from < to; from += window {
			var packets strings.Builder
			for i := range window {
				id := "\x26" + prefixed("weir-message-id") + prefixed(fmt.Sprint(from+i))
				packets.WriteString(rawPacket(0x32, prefixed("orders"), string([]byte{byte(1 + i>>8), byte(i)}), varint(len(id)), id))
			}
			c.send(packets.String())
			for range window {
				equal(n.t, "the answer is no refusal", c.verdict()&0x80, 0)
			}
		}
		s, err := n.api().Stream(n.t.Context(), "orders")
		check(n.t, err)
		return s
	}
	equal(n.t, "ids forgotten at the limit", publish(0, limit).ForgottenIDs, 0)
	equal(n.t, "events after resending the oldest", publish(0, window).Events, limit)
	equal(n.t, "ids forgotten far above it", publish(limit, far).ForgottenIDs, far-limit)
	equal(n.t, "events after resending the oldest that is remembered", publish(far-limit, far-limit+window).Events, far)
	equal(n.t, "events after resending forgotten ones", publish(0, window).Events, far+window)
}

// BenchmarkLimitOfARegion has more nodes than a site is told of. It fails as a test would.
func BenchmarkLimitOfARegion(b *testing.B) {
	const nodes, told = 72, 64
	for b.Loop() {
		r := newRegion(b, natstest.Options{})
		var last *node
		for _, name := range series("hub%02d", nodes) {
			last = r.hub(name, "--max-disk", "64MB").capMemory(100)
		}
		eventually(b, "the nodes know each other", func() bool { return len(last.status().Region.Nodes) == nodes })
		site := newNode(b, "--join", last.weir("invite", "site").succeeds())
		site.publishLines("1\n2\n3\n")
		site.awaitDrained()
		equal(b, "what JetStream has", r.payloads(regionEvents)["site"], "1\n2\n3\n")
		eventually(b, "the site is told of as many as it may be", func() bool {
			for line := range strings.Lines(site.stderr.String()) {
				if strings.Contains(line, "the hub is a region") && strings.Count(line, "[") == 1+told {
					return true
				}
			}
			return false
		})
		b.ReportMetric(last.memory().Anonymous, "MB")
	}
}

// BenchmarkLimitsOfMemory has crowds of clients that each keep to their own limits. It fails as a test would.
func BenchmarkLimitsOfMemory(b *testing.B) {
	for _, limit := range []struct {
		name        string
		maxGrowthMB float64
		fill        func(n *node)
	}{
		{"held-publishes", 280, fillNodeWithHeldPublishes},
		{"kafka-requests", 450, fillNodeWithKafkaRequests},
		{"kafka-responses", 500, fillNodeWithKafkaResponses},
	} {
		b.Run(limit.name, func(b *testing.B) {
			for b.Loop() {
				limit.fill(newKafkaNode(b, "--max-disk", "8GB").capMemory(limit.maxGrowthMB))
			}
		})
	}
}

// BenchmarkLimitOfASitesDevices has a site add twice what its hub is said to have room for. It fails as a test would.
func BenchmarkLimitOfASitesDevices(b *testing.B) {
	const fit = 100_000
	for b.Loop() {
		hub := newNode(b, "--name", "hub", "--max-disk", "1200MB").capMemory(600)
		site, _ := hub.site("branch", 0, "--max-disk", "8GB")
		hub.awaitProfile("branch")
		admin := site.bearer("admin")
		add := func(prefix string) {
			admin.send("POST /v1/import", `{"devices": [`+strings.Join(series(`{"name": "`+prefix+`-%06d"}`, fit), ",")+"]}").works(b, "an import")
		}
		known := func() int {
			devices, err := hub.api().In(client.Scope{Site: "branch"}).Devices(b.Context())
			check(b, err)
			return len(devices)
		}
		add("router-a")
		eventually(b, "the hub has them all", func() bool { return known() == fit })
		add("router-b")
		hub.awaitLog("no room for more devices")
		taken := known()
		equal(b, "it takes only a few more", taken < fit*5/4, true)
		b.ReportMetric(float64(taken), "devices")
		hub.run("device add own").succeeds()
	}
}
