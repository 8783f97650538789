package mqtt

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/eclipse/paho.golang/packets"

	"weir/mqtt/internal/backlog"
	"weir/store"
)

// claimed returns how many events the broker's keeper claims, block by block, and the last holder.
func (r *rig) claimed() (events int, holder string) {
	time.Sleep(time.Second) // for the router to tell where it is
	synctest.Wait()
	for from := r.store.Floor(); from < r.store.Head(); {
		page, err := r.store.Read(store.Query{From: from})
		check(r.t, err)
		for _, b := range page.Blocks {
			if claim, name := r.keeper.claim(store.Extent{Lane: b.Lane, From: b.Pos, To: b.End()}); claim == store.Owed {
				events, holder = events+b.Count, name
			}
		}
		from = page.Next
	}
	return events, holder
}

func (r *rig) wantClaimed(what string, want int) (holder string) {
	r.t.Helper()
	got, holder := r.claimed()
	equal(r.t, "events claimed "+what, got, want)
	return holder
}

func TestCommandOutlastsRetentionUntilItIsAcknowledged(t *testing.T) {
	scenarioWith(t, settings{maxAge: 10 * time.Second}, func(t *testing.T, r *rig) {
		r.connect("device", persistent).subscribe("a/#", 1).disconnect()
		r.connect("worker", persistent).subscribe("$share/g/b", 2).disconnect()
		r.publish("a/telemetry", "before")
		r.publish("$site/here/a/reboot", "for the device")
		r.publish("a/telemetry", "between", "and again")
		r.publish("$site/here/b", "for the share")
		time.Sleep(time.Minute)
		r.wantLog("retention has overtaken a session")
		r.crash()
		time.Sleep(time.Minute)
		equal(t, "held", r.store.Stats().Events <= 4, true)
		device := r.connect("device", persistent)
		expect[*packets.Publish](device)
		device.unsubscribe("a/#")
		time.Sleep(time.Minute)
		r.restart()
		time.Sleep(time.Minute)
		equal(t, "sent again", payloads(r.connect("device", persistent).drain())[0], "for the device")
		r.connect("worker", persistent).receives("for the share")
		time.Sleep(time.Minute)
		equal(t, "held afterwards", r.store.Stats().Events, 0)
	})
}

func TestLossesAroundAKeptCommandAreCountedWhileItsSessionIsAway(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.connect("device", persistent).subscribe("a", 1).disconnect()
		r.publish("$site/here/a", "command")
		pub := r.connect("pub")
		const total = 150
		for i := range total {
			pub.publish("a", noise(byte(i), 500_000), 1)
		}
		time.Sleep(sysInterval + time.Second)
		_, counted := r.Brief()
		got := payloads(r.connect("device", persistent).drain())
		if lost := uint64(total + 1 - len(got)); got[0] != "command" || lost == 0 || counted != lost || r.Stats().Lost != lost {
			t.Fatalf("%d events were lost, %d counted beforehand and %d afterwards; the first was %.10q", lost, counted, r.Stats().Lost, got[0])
		}
	})
}

func TestAbandonedSessionKeepsOnlyItsOwnCommands(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.connect("abandoned", expiry(600)).subscribe("a/#", 1).disconnect()
		r.connect("careless", persistent).subscribe("#", 0).disconnect()
		pub := r.connect("pub")
		const own = backlog.MaxSpans + 50
		for range own {
			pub.publish("$site/here/a", "own", 1)
			pub.flood("$site/here/b", numbers(40))
		}
		pub.publish("a/telemetry", "no", 1)
		pub.publish("$site/here/a", "at QoS 0", 0)
		pub.exchange(&packets.Publish{Topic: "$site/here/a", QoS: 1, Properties: &packets.Properties{MessageExpiry: new(uint32(30))}})
		equal(t, "holder", r.wantClaimed("at first", own+1), "MQTT client abandoned")
		time.Sleep(time.Minute)
		r.wantClaimed("once one has expired", own)
		time.Sleep(10 * time.Minute)
		r.wantClaimed("once the session has", 0)
		r.connect("curious", receiveMax(1)).subscribe("$replay/start/a", 1)
		time.Sleep(time.Minute)
		r.wantClaimed("for a replay", own)
	})
}

func TestBacklogIsKeptOnlyWhileItsReaderKeepsUp(t *testing.T) {
	for _, filter := range []string{"a", "$share/g/a"} {
		t.Run(filter, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *rig) {
				sub := r.connect("sub", persistent, receiveMax(1)).subscribe(filter, 1)
				r.connect("QoS 0", receiveMax(1)).subscribe("a", 0).stall()
				work := func(perSecond, seconds int) {
					for range perSecond * seconds {
						sub.answer(packets.PUBACK, expect[*packets.Publish](sub).PacketID)
						time.Sleep(time.Second / time.Duration(perSecond))
					}
				}
				kept := func(what string, want bool) {
					t.Helper()
					events, _ := r.claimed()
					equal(t, what, events > 0, want)
				}
				time.Sleep(time.Minute)
				r.connect("pub").flood("a", numbers(2000))
				kept("as a burst begins", true)
				work(20, 20)
				kept("at a pace that clears it in 80 s", true)
				work(2, 20)
				kept("at one that takes 13 minutes", false)
				work(20, 10)
				kept("at the first again", true)
				time.Sleep(3 * paceWindow)
				kept("stalled", false)
				sub.drop()
				sub = r.connect("sub", persistent, receiveMax(1))
				kept("reconnected", false)
				work(20, 10)
				kept("at work again", true)
				sub.drop()
				kept("absent", false)
			})
		})
	}
}

func TestBacklogOfAStalledReaderIsKeptForFiveSeconds(t *testing.T) {
	for _, filter := range []string{"a", "$share/g/a"} {
		t.Run(filter, func(t *testing.T) {
			scenario(t, func(_ *testing.T, r *rig) {
				r.connect("sub", receiveMax(1)).subscribe(filter, 1)
				time.Sleep(time.Second - time.Millisecond) // so that it is seen at once to be behind
				r.publish("a", "1", "2")
				time.Sleep(4 * time.Second) // and each look takes another
				r.wantClaimed("after 5 s", 2)
				r.wantClaimed("after 6 s", 0)
			})
		})
	}
}

// at returns the instant so many seconds after the store's clock began.
func at(seconds int) store.Instant { return store.Instant(0).Add(time.Duration(seconds) * time.Second) }

func TestPaceMustClearTheBacklogInFiveMinutes(t *testing.T) {
	for waiting, slow := range map[uint64]bool{3000: false, 3001: true, 3_000_000: true} {
		var p pace
		for second := range 60 {
			p.done += 10
			p.judge(at(second), waiting)
		}
		equal(t, fmt.Sprint("slow at 10 a second with ", waiting, " to go"), p.slow.Load(), slow)
	}
}

func TestPaceIsThatOfTheLast7To14Seconds(t *testing.T) {
	var remembered []int
	for busy := 30; busy < 60; busy++ {
		var p pace
		for second := 0; second <= busy || !p.slow.Load(); second++ {
			if second == busy {
				p.done += 999
			}
			p.judge(at(second), 1000)
		}
		remembered = append(remembered, int(p.last.at.Sub(at(busy))/time.Second))
	}
	equal(t, "the shortest", slices.Min(remembered), 7)
	// The work may have been done as much as a second before it was counted.
	equal(t, "the longest", slices.Max(remembered)+1, 14)
}

func TestBurstLargerThanTheDiskWaitsForAHealthySubscriber(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		const total = 200
		sub, pub := r.connect("sub", receiveMax(1)).subscribe("a", 1), r.connect311("pub", true)
		go func() {
			for i := range total {
				pub.write(pub.encodePublish(&packets.Publish{Topic: "a", QoS: 1, Payload: []byte(noise(byte(i), 500_000))}))
			}
		}()
		heldBy := ""
		for i := range total {
			time.Sleep(200 * time.Millisecond)
			p := expect[*packets.Publish](sub)
			equal(t, fmt.Sprint("event ", i), string(p.Payload[:16]), noise(byte(i), 16))
			sub.answer(packets.PUBACK, p.PacketID)
			heldBy = max(heldBy, r.store.Stats().HeldBy)
		}
		equal(t, "held by", heldBy, "MQTT client sub")
	})
}

func TestHeldClientThatHasGoneIsLetGo(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.store.SetGate(store.GateShut)
		c := r.connect311("held", true)
		for range 2 {
			c.write(c.encodePublish(&packets.Publish{Topic: "a", QoS: 1, Payload: make([]byte, 300_000)}))
		}
		time.Sleep(time.Hour)
		equal(t, "connected while it lives", r.Stats().Connected, 1)
		c.drop()
		time.Sleep(probeInterval + 2*farewellTimeout)
		equal(t, "connected once it has gone", r.Stats().Connected, 0)
	})
}

func TestCountOfDroppedEventsSurvives(t *testing.T) {
	eachEnding(t, func(t *testing.T, r *rig, end func()) {
		for want := range uint64(2) {
			r.store.SetGate(store.GateShut)
			r.connect("pub").publish("a", "dropped", 0)
			time.Sleep(time.Second)
			end()
			equal(t, "dropped", r.Stats().DroppedFull, want+1)
		}
	})
}

func (r *rig) copyEverything() {
	synctest.Wait()
	lanes, _ := r.store.Lanes()
	for lane, held := range lanes {
		r.store.Copied(lane, held.End)
	}
}

func TestAnswersWaitForTheSecondCopyAndRefusalsDoNot(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.store.SetGate(store.GateWaiting)
		first, p := r.connect("a", persistent), &packets.Publish{Topic: "a", QoS: 2, PacketID: 1}
		first.send(p)
		first.expectNothing()
		again := r.connect("a", persistent)
		first.expectDisconnect(0x8e)
		again.send(p)
		again.expectNothing()

		r.store.SetGate(store.GateShut)
		equal(t, "another client", r.connect("b").exchange(&packets.Publish{Topic: "a", QoS: 1}), 0x97)
		again.send(&packets.Publish{Topic: "a", QoS: 2, PacketID: 2})
		again.expectNothing()
		old := r.connect311("old", true)
		old.write(old.encodePublish(&packets.Publish{Topic: "a", QoS: 1}))
		r.copyEverything()
		codes := []byte{expect[*packets.Pubrec](again).ReasonCode, expect[*packets.Pubrec](again).ReasonCode}
		equal(t, "answers in order", slices.Equal(codes, []byte{0, 0x97}), true)
		old.expectNothing()
		r.store.SetGate(store.GateOpen)
		expect[*packets.Puback](old)
	})
}

func TestConnectionThatEndsAtTheGateIsNotKeptInMemory(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.store.SetGate(store.GateWaiting)
		c := r.connect("a")
		c.send(&packets.Publish{Topic: "a", QoS: 1, PacketID: 1})
		c.expectNothing()
		var server weak.Pointer[conn]
		r.door.Each(func(open *conn) { server = weak.Make(open) })
		c.drop()
		equal(t, "connected", r.Stats().Connected, 0)
		time.Sleep(time.Minute)
		runtime.GC()
		equal(t, "the connection", server.Value(), nil)
	})
}
