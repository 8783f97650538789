package mesh

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"weir/internal/registry"
	"weir/mesh/internal/frame"
	"weir/store"
)

// damage flips a bit in each of some events that were poured, while the box is stopped.
func (b *box) damage(labels ...string) {
	b.stop()
	defer b.start()
	logs, err := filepath.Glob(filepath.Join(b.dir, "store/log/*/*.vlog"))
	check(b.w.T, err)
	for _, path := range logs {
		data, err := os.ReadFile(path)
		check(b.w.T, err)
		for _, label := range labels {
			if i := bytes.Index(data, bulky("", label, bulkBytes).Payload[1000:1032]); i >= 0 {
				data[i] ^= 1
			}
		}
		check(b.w.T, os.WriteFile(path, data, 0o600))
	}
}

func (b *box) requireWhole(repaired uint64) {
	b.w.Helper()
	for _, a := range b.audit() {
		equal(b.w.T, "events that are held, and damaged", [2]uint64{a.Held, a.Damaged}, [2]uint64{a.Accepted, 0})
	}
	equal(b.w.T, "repaired events", b.store.Stats().RepairedEvents, repaired)
}

func TestDamageIsRepairedFromANeighbour(t *testing.T) {
	for name, relation := range map[string]registry.Relation{"site": registry.Site, "peer": registry.Peer, "twin": registry.Twin} {
		for _, harmed := range []string{"origin", "receiver"} {
			t.Run(name+" is the origin, damage at the "+harmed, func(t *testing.T) {
				simulate(t, func(w *world) {
					receiver := w.box("receiver")
					origin := w.box("origin").join(receiver, relation)
					w.settle()
					events := origin.pour("a", "", 5)
					w.settle()
					b, other := origin, receiver
					if harmed == "receiver" {
						b, other = other, b
					}
					b.damage("0", "2", "4")
					b.holds(events, []string{"0*", "2*", "4*"})
					b.requireWhole(3)
					other.holds(events)
				})
			})
		}
	}
}

func TestRepairFillsTheGapThatTheDamageLeftAbove(t *testing.T) {
	simulate(t, func(w *world) {
		cloud := w.box("cloud")
		hub := cloud.site("hub")
		site := hub.site("site")
		w.settle()
		w.cut(hub, cloud)
		hub.holds(site.pour("a", "", 3))
		w.cut(site, hub)
		hub.damage("1")
		w.heal(hub, cloud)
		cloud.holds([]string{"0", "2"})
		equal(w.T, "events missing at the cloud", cloud.missing(store.GapDamaged), 1)
		w.heal(site, hub)
		cloud.holds([]string{"0", "2", "1*"})
		cloud.requireWhole(0)
	})
}

func TestRepairedCommandIsNotDeliveredAgain(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		site := hub.site("site")
		commands := hub.pour("$site/site/a", "", 2)
		w.settle()
		site.damage("0")
		site.holds(commands, []string{"0*"})
		equal(w.T, "repaired blocks shown to subscribers", site.listener.repaired.Load(), 0)
	})
}

func TestSiteNeitherGetsNorRepairsAnotherSitesEvents(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		owner, other := hub.site("owner"), hub.site("other")
		hub.holds(owner.publish("a", "secret"))
		p, lane := hub.plan.Load(), hub.sightings()[0].lane
		for _, site := range []*box{owner, other} {
			member := p.members[site.registry.Self().ID]
			equal(w.T, site.name+" may get and give the lane", [2]bool{maySpare(p, member, lane), mayRepair(p, member, lane)}, [2]bool{site == owner, site == owner})
		}
	})
}

func TestDamagedEndOfALaneLeavesNoBacklog(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		site := hub.site("site")
		w.cut(site, hub)
		events := site.pour("a", "", 3)
		site.damage("2")
		w.heal(site, hub)
		w.settle()
		hub.holds(events[:2])
		equal(w.T, "events missing at the hub", hub.missing(store.GapDamaged), 1)
	})
}

func TestLossThatNobodyCanRepairIsAskedForInTheEndOnceAnHour(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		site := hub.site("site")
		w.cut(site, hub)
		site.pour("a", "", 3)
		site.damage("1")
		pass(time.Minute)
		w.heal(site, hub)
		var asked []time.Time
		w.overhear(3*time.Hour+10*time.Minute, site.address, hub.address, frame.KindWanted, func([]byte) { asked = append(asked, time.Now()) })
		equal(w.T, "between requests", fmt.Sprint(pauses(asked)), "[2s 4s 8s 16s 32s 1m4s 2m8s 4m16s 8m32s 17m4s 34m8s 1h0m0s 1h0m0s]")
	})
}

func TestTwinGoesOnAfterLosingTheOnlyCopyOfItsLastEvent(t *testing.T) {
	simulate(t, func(w *world) {
		first := w.box("first")
		second := w.box("second", func(b *box) { b.settings.ContinueAlone = true }).join(first, registry.Twin)
		w.settle()
		w.cut(first, second)
		time.Sleep(time.Minute)
		events := second.pour("a", "", 2)
		second.damage("1")
		w.heal(first, second)
		w.settle()
		first.holds(slices.Concat(events[:1], second.publish("a", "next")))
	})
}
