package mqtt

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"weir/internal/registry"
	"weir/internal/testkit"
)

// neighbours adds two tenants, and returns a device of each.
func (r *rig) neighbours(quota registry.Quota) (greedy, quiet option) {
	r.addTenant("greedy", quota)
	r.addTenant("quiet", quota)
	return r.device("greedy/d", both("#", "$SYS/#")), r.device("quiet/d", both("#", "$SYS/#"))
}

func TestTenantsShareNoTopicValueShareOrHistory(t *testing.T) {
	eachEnding(t, func(_ *testing.T, r *rig, end func()) {
		one, other := r.neighbours(registry.Quota{})
		logins, filters := map[string]option{"one": one, "other": other, "default": cleanStart}, []string{"a", "$site/#", "$share/g/a"}
		for _, login := range logins {
			for _, filter := range filters {
				r.connect(filter, login, persistent).subscribe(filter, 1).disconnect()
			}
		}
		for name, login := range logins {
			r.connect("", login).retain("a", name)
		}
		end()
		for name, login := range logins {
			for _, filter := range filters {
				r.connect(filter, login, persistent).receives(name)
			}
			r.connect("", login).subscribe("#", 1).receives(name)
			r.connect("", login).subscribe("$replay/start/#", 1).receives(name)
		}
	})
}

func TestSysShowsATenantOnlyItsOwnFigures(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		busy, idle := r.neighbours(registry.Quota{})
		r.connect("away", busy, persistent).subscribe("a", 1).disconnect()
		c := r.connect("", busy)
		c.retain("a", strings.Repeat("x", 10_000))
		c.publish("b", "", 1)
		figures := func(login option) string {
			values := map[string]string{}
			for _, p := range r.connect("", login).subscribe("$SYS/#", 0).drain() {
				values[strings.TrimPrefix(p.Topic, "$SYS/broker/")] = string(p.Payload)
			}
			return fmt.Sprintln(values["clients/connected"], values["clients/total"], values["subscriptions/count"],
				values["retained messages/count"], values["messages/received"], values["messages/stored"], len(values["bytes/received"]) > 4)
		}
		equal(t, "the busy tenant", figures(busy), "2 3 1 1 2 2 true\n")
		equal(t, "the idle tenant", figures(idle), "1 1 0 0 0 0 false\n")
		equal(t, "the node's connections", r.Stats().Connected, 3)
	})
}

// exhaust repeats an attempt until a quota has refused more in a row than it took, and returns how often it succeeded.
func exhaust(t *testing.T, attempt func(n string) (code byte)) int {
	t.Helper()
	taken, refused := 0, 0
	for n := range 2000 {
		if code := attempt(fmt.Sprint(n)); code < 0x80 {
			taken, refused = taken+1, 0
		} else if code != 0x97 {
			t.Fatalf("attempt %d was refused with %#x", n, code)
		} else if refused++; refused > max(taken, 20) {
			return taken
		}
	}
	t.Fatal("no bound was reached")
	return 0
}

func TestATenantCannotUseUpTheConnections(t *testing.T) {
	if testkit.RanCapped(t, 30) {
		return
	}
	scenarioWith(t, settings{Options: Options{MaxConnections: 12}}, func(t *testing.T, r *rig) {
		greedy, quiet := r.neighbours(registry.Quota{})
		for _, tc := range []struct {
			login option
			want  int
		}{{greedy, 8}, {quiet, 2}, {cleanStart, 2}} {
			equal(t, "connections", exhaust(t, func(n string) byte { return r.tryConnect(n, tc.login).connack.ReasonCode }), tc.want)
		}
	})
}

func TestATenantCannotUseUpTheStoredState(t *testing.T) {
	if testkit.RanCapped(t, 100) {
		return
	}
	eachEnding(t, func(t *testing.T, r *rig, end func()) {
		greedy, quiet := r.neighbours(registry.Quota{})
		large := make([]byte, 60_000)
		largeWill := func(p *packets.Connect) { leaving("will", 3600)(p); p.WillMessage = large }
		c := r.connect("c", greedy, persistent)
		exhaust(t, func(n string) byte {
			return c.exchange(&packets.Publish{Topic: n, QoS: 1, Retain: true, Payload: large})
		})
		time.Sleep(10 * time.Second) // the values are stored by then
		exhaust(t, func(n string) byte { return r.tryConnect(n, greedy, persistent, largeWill).connack.ReasonCode })
		exhaust(t, func(n string) byte { return c.subscribeCode(n + strings.Repeat("x", 4000)) })
		exhaust(t, func(n string) byte {
			return r.tryConnect(n+strings.Repeat("x", 1000), greedy, persistent).connack.ReasonCode
		})
		end()
		equal(t, "one more after a restart", r.tryConnect("more", greedy, persistent, largeWill).connack.ReasonCode, 0x97)
		r.connect("c", quiet, persistent, largeWill).subscribe("b", 1).retain("a", string(large))
		r.addDevice("quiet/new")

		r.revoke("greedy/d")
		r.connect("more", r.device("greedy/d", both("#")), persistent, largeWill)
	})
}

func TestATenantCannotUseUpTheMemoryForParking(t *testing.T) {
	if testkit.RanCapped(t, 30) {
		return
	}
	scenario(t, func(t *testing.T, r *rig) {
		greedy, quiet := r.neighbours(registry.Quota{Rate: 1})
		r.parked.Limit = 60_000
		event := &packets.Publish{Topic: "a", Payload: make([]byte, 1000)}
		flooder, neighbour := r.connect("", greedy), r.connect("", quiet)
		flooder.pour(event, 100)
		if used := r.parked.Used(); used < 30_000 || used > 40_000 {
			t.Fatalf("%d bytes are parked", used)
		}
		neighbour.pour(event, 5)
		neighbour.ping()
		time.Sleep(100 * time.Second)
		synctest.Wait()
		equal(t, "events", r.Stats().Received, 105)
		equal(t, "bytes still parked", r.parked.Used(), 0)
	})
}
