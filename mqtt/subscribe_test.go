package mqtt

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

func TestSubscriptionGetsNothingFromBeforeIt(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		sub := r.connect("sub", receiveMax(1)).subscribe("a", 1)
		r.publish("a", "1", "2")
		r.publish("b", "too early")
		r.publish("a", "3")
		first := expect[*packets.Publish](sub)
		sub.subscribe("b", 1)
		r.publish("b", "4")
		sub.answer(packets.PUBACK, first.PacketID)
		sub.receives("2", "3", "4")
	})
}

func TestOverlappingSubscriptionsGiveOneCopyAtTheHighestQoS_MQTT_3_3_4_2(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		for _, others := range []int{0, maxScanned} {
			sub := r.connect("sub")
			for i := range others {
				sub.subscribe(fmt.Sprint("other/", i), 2)
			}
			sub.trySubscribe(&packets.Properties{SubscriptionIdentifier: new(300)}, packets.SubOptions{Topic: "a/#"})
			sub.subscribe("a/+", 1)
			r.connect("").publish("a/b", "x", 2)
			p := sub.receives("x")[0]
			equal(t, "QoS", p.QoS, 1)
			equal(t, "subscription identifier", *p.Properties.SubscriptionIdentifier, 300)
		}
	})
}

func TestUnsubscribeStopsNewEventsButCompletesThoseBegun_MQTT_3_10_4_3(t *testing.T) {
	eachEnding(t, func(t *testing.T, r *rig, end func()) {
		sub := r.connect("sub", persistent).subscribe("a", 1)
		r.publish("a", "begun")
		expect[*packets.Publish](sub)
		equal(t, "code", sub.unsubscribe("a"), 0)
		equal(t, "code the second time", sub.unsubscribe("a"), 0x11)
		end()
		r.publish("a", "after")
		r.connect("sub", persistent).receives("begun")
	})
}

func TestNoLocal_MQTT_3_8_3_3(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		c := r.connect("a")
		c.trySubscribe(nil, packets.SubOptions{Topic: "a", NoLocal: true})
		c.publish("a", "own", 1)
		r.publish("a", "other")
		c.receives("other")
		c.send(&packets.Subscribe{PacketID: 1, Subscriptions: []packets.SubOptions{{Topic: "$share/g/a", NoLocal: true}}})
		c.expectDisconnect(0x82)
	})
}

func TestEachFilterGetsItsOwnCode_MQTT_3_8_4_6(t *testing.T) {
	scenarioWith(t, settings{deny: []string{"a/secret"}}, func(t *testing.T, r *rig) {
		c, codes := r.connect("a", as("app", r.addDevice("app", "a/#"))), map[string]byte{
			"a/#": 1, "$share/g/a/b": 1, "$replay/1h/a/b": 1,
			"#": 0x87, "a/secret": 0x80, "$share/g/b": 0x87, "$replay/start/#": 0x87, "$SYS/#": 0x87,
			"a/#/b": 0x8f, "a+": 0x8f, "$share/g": 0x8f, "$share/+/a": 0x8f, "$replay/soon/a": 0x8f, "$share/g/$replay/start/a": 0x8f,
		}
		var filters []packets.SubOptions
		for filter := range codes {
			filters = append(filters, packets.SubOptions{Topic: filter, QoS: 1})
		}
		for i, code := range c.trySubscribe(nil, filters...) {
			equal(t, filters[i].Topic, code, codes[filters[i].Topic])
		}
		equal(t, "at 3.1.1", r.connect311("old", true).trySubscribe(nil, packets.SubOptions{Topic: "a/secret"})[0], 0x80)
	})
}

func TestSubscriptionLimit(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		c, filters := r.connect("a", persistent), make([]packets.SubOptions, maxSubscriptions)
		for i := range filters {
			filters[i].Topic = fmt.Sprint("a/", i)
		}
		equal(t, "granted", bytes.Count(c.trySubscribe(nil, filters...), []byte{0}), maxSubscriptions)
		equal(t, "one more", c.trySubscribe(nil, packets.SubOptions{Topic: "b"})[0], 0x97)
		c.subscribe("a/77", 1)
		r.restart()
		r.publish("a/77", "x")
		r.connect("a", persistent).receives("x")
	})
}

func TestWildcardsPassOverDollarTopics_MQTT_4_7_2_1(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		wild, exact := r.connect("wild").subscribe("#", 1).subscribe("+/a", 1), r.connect("exact").subscribe("$app/#", 1)
		r.publish("$app/a", "x")
		time.Sleep(sysInterval)
		wild.receives()
		exact.receives("x")
	})
}

func TestRetainedValueIsReplacedClearedAndDurable_MQTT_3_3_1_5(t *testing.T) {
	eachEnding(t, func(t *testing.T, r *rig, end func()) {
		pub, live := r.connect("pub"), r.connect("live").subscribe("a/#", 1)
		pub.retain("a/1", "old")
		pub.retain("a/2", "cleared")
		time.Sleep(6 * time.Second) // so that some are in the state, and some only in the log
		pub.retain("a/1", "new")
		pub.retain("a/2", "")
		pub.publish("a/1", "not retained", 1)
		pub.exchange(&packets.Publish{Topic: "a/3", Payload: []byte("QoS 0"), Retain: true})
		for _, p := range live.drain() {
			equal(t, "retain flag on a live event", p.Retain, false)
		}
		end()
		got := r.connect("late").subscribe("a/+", 2).receives("new", "QoS 0")
		equal(t, "flags", [2]bool{got[0].Retain, got[1].Retain}, [2]bool{true, true})
		equal(t, "QoS", [2]byte{got[0].QoS, got[1].QoS}, [2]byte{1, 0})
	})
}

func TestRetainedValueOutlivesTheLog(t *testing.T) {
	scenarioWith(t, settings{maxAge: 10 * time.Second}, func(t *testing.T, r *rig) {
		r.connect("pub").retain("a", "x")
		time.Sleep(time.Minute)
		equal(t, "floor", r.store.Floor(), 1)
		expect[*packets.Publish](r.connect("sub", persistent).subscribe("a", 1))
		r.restart()
		equal(t, "retain flag when sent again", r.connect("sub", persistent).receives("x")[0].Retain, true)
	})
}

func TestRetainHandlingAndRetainAsPublished_MQTT_3_3_1_9(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		pub := r.connect("pub")
		pub.retain("a", "x")
		for handling, want := range [][2][]string{{{"x"}, {"x"}}, {{"x"}, nil}, {nil, nil}} {
			sub := r.connect("sub")
			for _, want := range want {
				sub.trySubscribe(nil, packets.SubOptions{Topic: "a", RetainHandling: byte(handling), RetainAsPublished: true})
				sub.receives(want...)
			}
			pub.retain("a", "x")
			equal(t, "retain flag as published", sub.receives("x")[0].Retain, true)
		}
	})
}

func TestRetainedValuesKeepTheirPlaceAmongOtherEvents(t *testing.T) {
	eachEnding(t, func(_ *testing.T, r *rig, end func()) {
		sub, pub := r.connect("sub", persistent, receiveMax(1)).subscribe("a/1", 1), r.connect("pub")
		pub.publish("a/1", "first", 1)
		pub.publish("a/1", "older", 1)
		pub.retain("a/1", "retained")
		pub.retain("a/2", "other")
		expect[*packets.Publish](sub)
		sub.subscribe("a/+", 1)
		pub.publish("a/1", "newer", 1)
		end()
		r.connect("sub", persistent).receives("first", "older", "retained", "retained", "other", "newer")
	})
}

func TestMoreRetainedValuesThanTheWindowHolds(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		pub, all := r.connect("pub"), numbers(300)
		for _, n := range all {
			pub.retain("a/"+n, n)
		}
		r.connect("sub", receiveMax(7)).subscribe("a/#", 1).receives(all...)
	})
}

func TestReplayRunsFromHistoryIntoLiveEvents(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.publish("a/b", "old")
		time.Sleep(time.Minute)
		r.connect("").publish("a/b", "recent", 0)
		r.publish("other", "no")
		subs := map[string]*client{}
		for _, from := range []string{"start", "30s", "2030-01-01T00:00:30Z", "now"} {
			subs[from] = r.connect(from).subscribe("$replay/"+from+"/a/#", 1)
		}
		r.publish("a/c", "live")
		equal(t, "topic", subs["start"].receives("old", "recent", "live")[0].Topic, "a/b")
		subs["30s"].receives("recent", "live")
		subs["2030-01-01T00:00:30Z"].receives("recent", "live")
		subs["now"].receives("live")
	})
}

func TestReplayResumesAndRepeatsNothingForOtherSubscriptions(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		sub := r.connect("sub", persistent, receiveMax(1)).subscribe("b", 1)
		r.publish("a", "1", "2", "3")
		r.publish("b", "once")
		sub.receives("once")
		sub.subscribe("$replay/start/a", 1)
		sub.answer(packets.PUBACK, expect[*packets.Publish](sub).PacketID)
		r.restart()
		sub = r.connect("sub", persistent)
		sub.receives("2", "3")
		sub.subscribe("$replay/start/a", 1).receives()
	})
}

func TestSysValuesArriveAtOnceAndThenAsTheyChange(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		watcher := r.connect("watcher").subscribe("$SYS/broker/clients/connected", 1)
		equal(t, "retain flag", watcher.receives("1")[0].Retain, true)
		time.Sleep(20 * time.Second)
		watcher.receives()
		all := r.connect("other").subscribe("$SYS/#", 0).drain()
		equal(t, "the change", string(expectAfter[*packets.Publish](watcher, 10*time.Second).Payload), "2")
		if !slices.ContainsFunc(all, func(p *packets.Publish) bool {
			return p.Topic == "$SYS/broker/uptime" && strings.HasPrefix(string(p.Payload), "20 seconds")
		}) {
			t.Fatalf("no uptime among %v", all)
		}
		equal(t, "events stored", r.store.Head(), 0)
	})
}

func TestRetainedValueReplacedWhileItsSubscriberIsAwayStillArrives(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		pub, sub := r.connect("pub"), r.connect("sub", persistent, receiveMax(1)).subscribe("b", 1)
		pub.retain("state", "old")
		r.publish("b", "1", "2")
		expect[*packets.Publish](sub)
		sub.subscribe("state", 1).drop()
		pub.exchange(&packets.Publish{Topic: "state", Payload: []byte("new"), Retain: true})
		r.connect("sub", persistent).receives("1", "2", "new")
	})
}

func TestBurstOfRetainedValuesStaysWithinTheirBudget(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		c, burst := r.connect("pub"), []byte(nil)
		for i := range 30_000 {
			burst = append(burst, c.encodePublish(&packets.Publish{Topic: fmt.Sprint("t/", i), Retain: true, Payload: []byte("1")})...)
		}
		c.write(burst)
		time.Sleep(7 * time.Second)
		if kept := int64(r.streams.Stats().Retained); kept < 1000 || kept*256 > r.store.MaxStateBytes()/2 {
			t.Fatalf("%d values were kept", kept)
		}
		equal(t, "a new one", c.exchange(&packets.Publish{Topic: "one/more/than/fits", QoS: 1, Retain: true, Payload: make([]byte, 500)}), 0x97)
		c.retain("t/0", "2")
		c.retain("t/1", "")
		r.connect("with a will", leaving("will", 0))
	})
}

func TestSubscriptionFollowsTheClientsOwnPipelinedPublishes(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		c := r.connect("a")
		c.write(slices.Concat(
			encode(&packets.Publish{Topic: "a", Payload: []byte("retained"), Retain: true}),
			encode(&packets.Publish{Topic: "a", Payload: []byte("before")}),
			encode(&packets.Subscribe{PacketID: 1, Subscriptions: []packets.SubOptions{{Topic: "a"}}}),
			encode(&packets.Publish{Topic: "a", Payload: []byte("after")})))
		expect[*packets.Suback](c)
		equal(t, "retain flag", c.receives("retained", "after")[0].Retain, true)
	})
}
