package test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"weir/internal/lean"
	"weir/node/api/client"
)

func (n *node) usage(tenant string) client.Usage {
	n.t.Helper()
	t, err := n.api().Tenant(n.t.Context(), tenant)
	check(n.t, err)
	return t.Usage
}

func TestOverItsRateATenantIsSlowedAndLosesNothing(t *testing.T) {
	t.Parallel()
	const events = 2000
	n := newNode(t).capMemory(60)
	n.run("tenant add acme --max-rate 1").succeeds()
	c, done := connected(t, n.device("acme/noisy", "--allow", "load/#")), make(chan error, 1)
	go func() {
		_, _, err := c.Stream(0, 0, events, 100)
		done <- err
	}()
	n.awaitWarning("rate_quota")
	contains(t, n.run("status").succeeds(), "HELD BACK")
	n.run("pub a neighbour").succeeds()
	equal(t, "it has finished", len(done), 0)

	n.run("tenant set acme --max-rate off").succeeds()
	check(t, receive(t, done))
	equal(t, "its events", strings.Count(n.run("read events --tenant acme").succeeds(), "\n"), events)
	equal(t, "it was slowed", n.usage("acme").SlowedSeconds > 0, true)
	equal(t, "warnings", len(n.status().Warnings), 0)
}

func TestDevicesReplayCountsAsAConnection(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	device, https := n.device("app", "--allow", "#", "--stream", "events", "--max-connections", "1"), n.https()
	replay := func() int {
		status, _ := ask(t, https, n.API, basic(device), "GET /v1/streams/events/events", "")
		return status
	}
	c := connected(t, device)
	equal(t, "a second connection gets in", getsIn(device), false)
	equal(t, "a replay beside the first", replay(), http.StatusTooManyRequests)
	check(t, c.Disconnect())
	eventually(t, "a replay has its place", func() bool { return replay() == http.StatusOK })
}

func TestStatusWarnsOfWhoIsHeldBackByADiskQuota(t *testing.T) {
	t.Parallel()
	hub := newNode(t, "--name", "hub")
	site, link := hub.site("branch", 0)
	site.capMemory(80)
	hub.awaitProfile("branch")
	link.SetCut(true)
	site.run("tenant add acme --max-disk 1MB").succeeds()
	for code, device := range map[string]lean.Target{
		"tenant_disk_quota": site.device("acme/noisy", "--allow", "a"),
		"device_disk_quota": site.device("greedy", "--max-disk", "1MB", "--allow", "a"),
	} {
		c, stopped := connected(t, device), make(chan error, 1)
		go func() {
			noise, payload, err := rand.NewChaCha8([32]byte{}), make([]byte, 32<<10), error(nil)
			for sent := 0; err == nil && sent < 1000; sent++ {
				_, err = noise.Read(payload)
				c.Publish("a", payload)
				err = errors.Join(err, c.AwaitAck())
			}
			stopped <- err
		}()
		site.awaitWarning(code)
		equal(t, "the publisher has ended", len(stopped), 0)
		check(t, c.Close())
		equal(t, "it was still being held", receive(t, stopped) != nil, true)
	}
	eventually(t, "the tenant has a backlog", func() bool { return site.usage("acme").BacklogBytes > 0 })
	contains(t, site.run("tenant show acme").succeeds(), "1.0 MB of disk")
	site.run("pub a neighbour").succeeds()
}

func TestTenantsTokenCannotUseUpWhatTenantsShare(t *testing.T) {
	t.Parallel()
	n, ctx := newNode(t, "--max-disk", "128MB").capMemory(120), t.Context()
	n.run("tenant add acme").succeeds()
	c, err := client.Remote(n.API, strings.TrimSpace(n.run("token add app --tenant acme").succeeds()), n.ca())
	check(t, err)
	defer c.Close()
	refused := func(err error, message string) {
		t.Helper()
		contains(t, fmt.Sprint(err), message)
	}
	fleet := func(prefix string, devices, roles int) error {
		var request client.Import
		for i := range devices {
			request.Devices = append(request.Devices, client.ImportDevice{Name: fmt.Sprint(prefix, i)})
		}
		for i := range roles {
			request.Roles = append(request.Roles, client.ImportRole{Name: fmt.Sprint(prefix, i)})
		}
		_, err := c.ImportDevices(ctx, request)
		return err
	}
	refused(fleet("many-", 20_000, 0), "share of the node's state")
	refused(fleet("many-", 1, 101), "100 roles, issuers and routes")
	refused(fleet("many-", 1, 2000), "100 roles, issuers and routes")
	check(t, fleet("first-", 1000, 100))
	check(t, c.RemoveRole(ctx, "first-0"))
	_, err = c.AddRole(ctx, client.NewRole{Name: "another"})
	refused(err, "100 roles, issuers and routes")
	n.run("role add another --tenant acme").succeeds()

	for i, err := 0, error(nil); err == nil; i++ {
		name := fmt.Sprint("stream-", i)
		if _, err = c.AddStream(ctx, client.NewStream{Name: name, StreamSettings: client.StreamSettings{Filters: []string{name}}}); err != nil {
			refused(err, "50 streams")
			equal(t, "streams that it has added beside events", i, 49)
		}
	}

	open, ended := make(chan struct{}), make(chan error, 64)
	for range cap(ended) {
		go func() {
			ended <- c.Read(ctx, client.Replay{Stream: "events", Follow: true}, func(*client.Line) error {
				open <- struct{}{}
				<-ctx.Done()
				return ctx.Err()
			})
		}()
		receive(t, open)
	}
	_, err = c.Devices(ctx)
	refused(err, "64 requests and replays")
	_, err = c.RevokeDevice(ctx, "first-0")
	check(t, err)
	n.run("device add neighbour").succeeds()
}

// The client has closed long before the node has read it all, and a write to it would reset the connection.
func TestSlowedClientThatSendsAtQoS0AndLeavesLosesNothing(t *testing.T) {
	t.Parallel()
	needs(t, "mosquitto_pub")
	n := newNode(t, "--allow-anonymous")
	n.run("tenant set default --max-rate 300").succeeds()
	sent := lines(strings.Repeat("x", 200), 2000)
	host, port, err := net.SplitHostPort(n.MQTT)
	check(t, err)
	command(t, "mosquitto_pub", "-h", host, "-p", port, "-k", "5", "-t", "a", "-l").reading(strings.NewReader(sent)).succeeds()
	eventually(t, "all are stored", func() bool { return n.stored() == 2000 })
	equal(t, "they are in order", n.payloads() == sent, true)
}

func TestHistoryThatOneTenantLosesToItsQuotaIsNoLossToAnother(t *testing.T) {
	t.Parallel()
	n := newNode(t, "--max-disk", "64MB")
	n.run("tenant add small --max-disk 1MB").succeeds()
	n.run("pub a first").succeeds()
	var noise strings.Builder
	for random := rand.New(rand.NewPCG(1, 0)); noise.Len() < 16_000_000; noise.WriteByte('\n') {
		for range 1000 {
			noise.WriteString(strconv.FormatUint(random.Uint64(), 16))
		}
	}
	n.run("pub a --lines --tenant small").reading(strings.NewReader(noise.String())).succeeds()
	n.run("pub a last").succeeds()
	eventually(t, "some are freed", func() bool { return strings.Count(n.run("read events --tenant small").succeeds(), "\n") < 900 })
	reader := n.run("read events")
	equal(t, "the other's events and notes", reader.succeeds()+reader.stderr.String(), "first\nlast\n")
}
