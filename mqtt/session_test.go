package mqtt

import (
	"fmt"
	"io"
	"math"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"weir/internal/registry"
	"weir/store"
)

func TestSessionKeepsItsSubscriptionsAndBacklog_MQTT_3_1_2_23(t *testing.T) {
	eachEnding(t, func(t *testing.T, r *rig, end func()) {
		first := r.connect311("sub", false).subscribe("a/#", 1)
		equal(t, "present at first", first.connack.SessionPresent, false)
		r.publish("a/b", "seen")
		first.receives("seen")
		first.disconnect()
		r.publish("a/b", "1", "2")
		r.publish("other", "no")
		r.connect("").publish("a/b", "QoS 0", 0)
		end()
		r.publish("a/c", "3")
		again := r.connect311("sub", false)
		equal(t, "present again", again.connack.SessionPresent, true)
		r.publish("a/b", "live")
		again.receives("1", "2", "3", "live")
	})
}

func TestCrashRepeatsOnlyTheLastSecondsDeliveries(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		sub := r.connect("sub", persistent).subscribe("a", 1)
		r.publish("a", "1", "2")
		sub.receives("1", "2")
		time.Sleep(time.Second - time.Millisecond)
		r.crash()
		equal(t, "DUP", r.connect("sub", persistent).receives("1", "2")[0].Duplicate, false)
		time.Sleep(time.Second)
		r.publish("a", "3")
		r.crash()
		r.connect("sub", persistent).receives("3")
	})
}

func TestUnacknowledgedEventsAreSentAgainWithTheirIDs_MQTT_4_4_0_1(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		sub := r.connect("sub", persistent).subscribe("a", 1)
		r.publish("a", "1", "2", "3")
		first, second, third := expect[*packets.Publish](sub), expect[*packets.Publish](sub), expect[*packets.Publish](sub)
		sub.answer(packets.PUBACK, second.PacketID)
		sub.drop()
		r.publish("a", "4")
		r.restart()
		got := r.connect("sub", persistent, receiveMax(1)).receives("1", "3", "4")
		equal(t, "ids", [2]uint16{got[0].PacketID, got[1].PacketID}, [2]uint16{first.PacketID, third.PacketID})
		equal(t, "DUP flags", [4]bool{first.Duplicate, got[0].Duplicate, got[1].Duplicate, got[2].Duplicate}, [4]bool{false, true, true, false})
	})
}

func TestCleanStartDiscardsTheSession_MQTT_3_1_2_4(t *testing.T) {
	eachEnding(t, func(t *testing.T, r *rig, end func()) {
		r.connect("sub", persistent).subscribe("a", 1).disconnect()
		r.publish("a", "old")
		equal(t, "present", r.connect("sub", persistent, cleanStart).connack.SessionPresent, false)
		end()
		r.publish("a", "new")
		r.connect("sub", persistent).receives()
	})
}

func TestEndedSessionsLeaveNoRecords(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		c := r.connect("a", expiry(5), leaving("will", 60)).subscribe("a", 2).subscribe("$share/g/a", 1).subscribe("$replay/start/a", 1)
		c.send(&packets.Publish{Topic: "a", QoS: 2, PacketID: 1})
		c.drop()
		time.Sleep(7 * time.Second)
		check(t, r.store.Apply())
		for _, table := range []store.Table{sessionTable, subscriptionTable, progressTable, receivedTable, shareTable, willTable} {
			for key := range r.store.State(table) {
				t.Errorf("%s still has %q", table, key)
			}
		}
		equal(t, "subscriptions", r.Stats().Subscriptions, 0)
	})
}

func TestSessionExpires_MQTT_4_1_0_2(t *testing.T) {
	eachEnding(t, func(t *testing.T, r *rig, end func()) {
		for _, id := range []string{"early", "late"} {
			r.connect(id, expiry(30)).disconnect()
		}
		r.connect("connected", expiry(30))
		time.Sleep(20 * time.Second)
		end()
		time.Sleep(9 * time.Second)
		equal(t, "before its time", r.connect("early", expiry(30)).connack.SessionPresent, true)
		time.Sleep(2 * time.Second)
		equal(t, "after its time", r.connect("late", expiry(30)).connack.SessionPresent, false)
		equal(t, "one that the node itself cut off", r.connect("connected", expiry(30)).connack.SessionPresent, true)
	})
}

func TestDisconnectMayChangeTheExpiryButNotFromZero_MQTT_3_14_2_2(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		leave := func(c *client, seconds uint32) {
			c.send(&packets.Disconnect{Properties: &packets.Properties{SessionExpiryInterval: &seconds}})
			c.isClosed()
		}
		leave(r.connect("ended", persistent), 0)
		leave(r.connect("extended", expiry(1)), 60)
		time.Sleep(5 * time.Second)
		equal(t, "ended", r.connect("ended", persistent).connack.SessionPresent, false)
		equal(t, "extended", r.connect("extended", persistent).connack.SessionPresent, true)
		c := r.connect("brief")
		leave(c, 60)
		c.expectDisconnect(0x82)
	})
}

func TestResumingWithNoExpiryEndsTheSessionWithTheConnection(t *testing.T) {
	eachEnding(t, func(t *testing.T, r *rig, end func()) {
		r.connect("a", persistent).disconnect()
		equal(t, "resumed", r.connect("a", expiry(0)).connack.SessionPresent, true)
		end()
		equal(t, "present afterwards", r.connect("a", persistent).connack.SessionPresent, false)
	})
}

func TestTakeoverClosesTheOldConnectionAndKeepsTheSession_MQTT_3_1_4_3(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		old := r.connect("a", persistent).subscribe("a", 1)
		r.publish("a", "x")
		expect[*packets.Publish](old)
		r.connect("a", persistent).receives("x")
		old.expectDisconnect(0x8e)
	})
}

func TestStalledConnectionCanBeTakenOver(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		old := r.connect("a", persistent).subscribe("a", 1)
		old.stall()
		r.publish("a", "1", "2", "3")
		c := r.dial()
		c.send(&packets.Connect{ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: "a", Properties: &packets.Properties{}})
		time.Sleep(farewellTimeout)
		equal(t, "present", expect[*packets.Connack](c).SessionPresent, true)
		c.receives("1", "2", "3")
	})
}

func TestDeviceCannotTakeOverAnothersClientID(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		owner := r.connect("id", persistent, as("owner", r.addDevice("owner")))
		equal(t, "present", r.connect("id", persistent, as("other", r.addDevice("other"))).connack.SessionPresent, false)
		equal(t, "the owner is closed", owner.isClosed(), false)
	})
}

func TestReceiveMaximumIsHonoured_MQTT_3_3_4_9(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		sub := r.connect("sub", receiveMax(2)).subscribe("a", 1)
		r.publish("a", "1", "2", "3")
		expect[*packets.Publish](sub)
		second := expect[*packets.Publish](sub)
		sub.expectNothing()
		sub.answer(packets.PUBACK, second.PacketID)
		equal(t, "next", string(expect[*packets.Publish](sub).Payload), "3")
	})
}

func TestPacketIDInFlightIsNotUsedAgain_MQTT_2_2_1_4(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		sub, all := r.connect311("sub", true).subscribe("a", 1), numbers(math.MaxUint16+100)
		r.publish("a", "never acknowledged")
		held := expect[*packets.Publish](sub).PacketID
		r.connect311("pub", true).flood("a", all)
		for _, p := range sub.receives(all...) {
			if p.PacketID == held || p.PacketID == 0 {
				t.Fatalf("event %s got id %d", p.Payload, p.PacketID)
			}
		}
	})
}

func TestStalledSubscriberLagsOnDiskAndCostsOthersNothing(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		stalled, prompt := r.connect("stalled").subscribe("a", 1), r.connect("prompt").subscribe("a", 1)
		stalled.stall()
		all := numbers(12_000)
		for i := range all {
			all[i] = fmt.Sprintf("%02000d", i) // more in all than the store keeps in memory
		}
		r.connect("pub").flood("a", all)
		prompt.receives(all...)
		behind := r.Stats().Behind
		equal(t, "shown as behind", behind[0], SessionStats{Tenant: registry.DefaultTenant, Client: "stalled", Connected: true, Backlog: 12_000})
		stalled.resume()
		stalled.receives(all...)
	})
}

func TestScatteredBacklogHasNoCountLimit(t *testing.T) {
	eachEnding(t, func(t *testing.T, r *rig, end func()) {
		r.connect("sub", persistent).subscribe("wanted", 1).disconnect()
		pub, wanted := r.connect("pub"), numbers(600)
		for _, payload := range wanted {
			pub.flood("noise", numbers(40))
			pub.publish("wanted", payload, 1)
		}
		end()
		equal(t, "backlog", r.Stats().Backlog, 600)
		r.connect("sub", persistent).receives(wanted...)
		equal(t, "backlog afterwards", r.Stats().Backlog, 0)
	})
}

func TestRetentionOvertakingASessionIsCountedAndShown(t *testing.T) {
	scenarioWith(t, settings{maxAge: 30 * time.Second}, func(t *testing.T, r *rig) {
		sub := r.connect("sub", persistent).subscribe("a", 1)
		r.publish("a", "in flight")
		sub.drop()
		r.publish("a", "1", "2", "3")
		r.publish("unrelated", "4")
		time.Sleep(time.Minute)
		r.wantLog("retention has overtaken a session")
		r.publish("a", "fresh")
		r.restart()
		equal(t, "shown", r.Stats().Behind[0], SessionStats{Tenant: registry.DefaultTenant, Client: "sub", Backlog: 2, Lost: 3})
		r.connect("sub", persistent).receives("fresh")
		equal(t, "lost in all", r.Stats().Lost, 4)
	})
}

func TestSessionsRecordStaysSmallWithLongFilters(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		long := strings.Repeat("x", 8000)
		slow, pub := r.connect("slow", persistent).subscribe("$replay/now/a/"+long, 1).subscribe("$replay/now/b/"+long, 1), r.connect("pub")
		for range 100 {
			pub.publish("a/"+long, "", 1)
			pub.publish("b/"+long, "", 1)
		}
		time.Sleep(2 * time.Second)
		if used := r.store.MaxStateBytes() - r.store.StateRoom(); used > 2*maxFlightTextBytes {
			t.Fatalf("the session takes %d bytes", used)
		}
		equal(t, "delivered", len(slow.drain()), 200)
	})
}

func TestWindowIsSmallWhileOtherSessionsHaveTheRoomForFlights(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		const events = 500
		r.flights.Limit = events * flightBytes / 2
		stalled, late := r.connect("stalled", persistent).subscribe("a", 1), r.connect("late", persistent).subscribe("b", 1)
		r.publish("a", numbers(events)...)
		r.publish("b", numbers(events)...)
		time.Sleep(2 * time.Second)
		held := r.flights.Used()
		if held == 0 || held > r.flights.Limit {
			t.Fatalf("the flights have %d bytes of %d", held, r.flights.Limit)
		}
		late.receives(numbers(events)...)
		stalled.drop()
		r.restart()
		equal(t, "the room that is held after a restart", r.flights.Used(), held)
		r.connect("stalled", cleanStart)
		time.Sleep(2 * time.Second)
		equal(t, "the room that is held once the session has ended", r.flights.Used(), 0)
	})
}

func TestOnlyADeliveryWithALongTextWaitsForOtherSessions(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		const topicBytes = 8000
		r.flights.Limit = topicBytes * 3 / 2 / flightOverdraft
		pub := r.connect("pub")
		pub.retain("long/"+strings.Repeat("x", topicBytes), "long")
		pub.retain("short/"+strings.Repeat("x", 100), "short")
		stalled := r.connect("stalled", persistent).subscribe("long/+", 1)
		time.Sleep(time.Second)
		late := r.connect("late", persistent).subscribe("long/+", 1)
		time.Sleep(time.Minute)
		late.expectNothing()
		r.wantLog("a delivery waits")
		r.connect("other", persistent).subscribe("short/+", 1).receives("short")
		stalled.receives("long")
		time.Sleep(5 * time.Second)
		late.receives("long")
	})
}

func TestWindowWidensUnaskedWhenRoomComesBack(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.flights.Limit = 2000
		stalled, late := r.connect("stalled", persistent).subscribe("a", 1), r.connect("late", persistent).subscribe("b", 1)
		r.publish("a", numbers(500)...)
		time.Sleep(2 * time.Second)
		stalled.hold()
		r.publish("b", numbers(20)...)
		first := len(late.hold())
		stalled.drop()
		r.connect("stalled", cleanStart)
		time.Sleep(2 * flightRetryInterval)
		if more := len(late.hold()); first == 20 || first+more != 20 {
			t.Errorf("got %d, then %d more, with %d of the allowance used", first, more, r.flights.Used())
		}
	})
}

func TestDeliveriesStopOnceTheirTextsTake128KiB(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		pub := r.connect("pub")
		for i := range 512 {
			pub.retain(fmt.Sprintf("%01023d", i), "x") // which is 1 KiB with the filter
		}
		equal(t, "the deliveries", len(r.connect("sub").subscribe("+", 1).hold()), 128)
	})
}

func TestSessionHasEightDeliveriesOnceAllHaveAnEighthOfTheBudget(t *testing.T) {
	for roomBytes, want := range map[int64]int{0: 8, 2000: 100} {
		t.Run(fmt.Sprint("with room for ", roomBytes), func(t *testing.T) {
			scenario(t, func(t *testing.T, r *rig) {
				r.flights.Add(registry.DefaultTenant, r.store.MaxStateBytes()/8-roomBytes)
				sub := r.connect("sub", persistent).subscribe("a", 1)
				r.publish("a", numbers(100)...)
				equal(t, "the deliveries", len(sub.hold()), want)
			})
		})
	}
}

func TestTextOfOver250BytesWaitsOnceAllTakeHalfTheBudget(t *testing.T) {
	for _, c := range []struct {
		textBytes int
		roomBytes int64
		want      int
	}{{250, 0, 1}, {251, 0, 0}, {8000, 0, 0}, {251, 300, 1}} {
		t.Run(fmt.Sprint(c.textBytes, " with room for ", c.roomBytes), func(t *testing.T) {
			scenario(t, func(t *testing.T, r *rig) {
				r.flights.Add(registry.DefaultTenant, r.store.MaxStateBytes()/2-c.roomBytes)
				r.connect("pub").retain(strings.Repeat("x", c.textBytes-len("+")), "x")
				equal(t, "the deliveries", len(r.connect("sub", persistent).subscribe("+", 1).hold()), c.want)
			})
		})
	}
}

func TestClientMayLeave1MiBOfAnswersUnread(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		ours, theirs := net.Pipe()
		defer func() { check(t, ours.Close()) }()
		go r.ServeConn(theirs, r.directory.Anonymous())
		send := func(packets string) {
			_, err := io.WriteString(ours, packets)
			check(t, err)
			time.Sleep(time.Second)
		}
		const ping = "\xc0\x00" // whose answer is as long
		send("\x10\x0d\x00\x04MQTT\x04\x02\x00\x00\x00\x01c")
		send(strings.Repeat(ping, 1<<20/len(ping)))
		time.Sleep(time.Minute)
		equal(t, "connected at the limit", r.Stats().Connected, 1)
		send(ping)
		time.Sleep(time.Minute)
		equal(t, "connected past it", r.Stats().Connected, 0)
		r.wantLog("1048578 bytes of answers unread")
	})
}
