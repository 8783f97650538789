package mqtt

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"weir/internal/topic"
	"weir/store"
)

func TestDeliveryIsAtTheLowerQoS_MQTT_3_8_4_8(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		for wanted := range byte(3) {
			sub, pub := r.connect("sub").subscribe("a/+", wanted), r.connect311("pub", true)
			for qos := range byte(3) {
				pub.publish("a/b", "x", qos)
				equal(t, "QoS", sub.receives("x")[0].QoS, min(qos, wanted))
			}
		}
	})
}

func TestPipelinedPublishesShareSyncsAndAreAnsweredInOrder_MQTT_4_6_0_2(t *testing.T) {
	scenarioWith(t, settings{deny: []string{"secret"}}, func(t *testing.T, r *rig) {
		const n = 900
		c, before := r.connect("a"), r.store.Stats().Commits
		var burst []byte
		for i := range n {
			burst = append(burst, c.encodePublish(&packets.Publish{Topic: []string{"open", "open", "secret"}[i%3], QoS: 1})...)
		}
		c.write(burst)
		for i := range n {
			ack := expect[*packets.Puback](c)
			equal(t, "packet id", int(ack.PacketID), i+1)
			equal(t, "code", ack.ReasonCode, []byte{0, 0, 0x87}[i%3])
		}
		equal(t, "events stored", r.store.Head(), n*2/3)
		if commits := r.store.Stats().Commits - before; commits > n/10 {
			t.Fatalf("%d publishes took %d commits", n, commits)
		}
	})
}

func TestForbiddenPublishIsNeverAcknowledgedAsStored(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		c := r.connect("a", as("router", r.addDevice("router")))
		for qos, code := range []byte{0, 0x87, 0x87} {
			equal(t, "code", c.exchange(&packets.Publish{Topic: "devices/other/x", QoS: byte(qos)}), code)
		}
		equal(t, "closed", c.isClosed(), false)
		r.wantLog(`cannot publish to \"devices/other/x\": not permitted`)
		old := r.connect311("old", true)
		old.write(old.encodePublish(&packets.Publish{Topic: "$SYS/broker/uptime", QoS: 1}))
		old.expectClosed()
		equal(t, "events stored", r.store.Head(), 0)
	})
}

func TestPropertiesArriveUnchanged_MQTT_3_3_2_17(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		sub, old := r.connect("sub").subscribe("a", 1), r.connect311("old", true).subscribe("a", 1)
		sent := &packets.Properties{
			PayloadFormat: new(byte(1)), ContentType: "text/plain", ResponseTopic: "reply/1", CorrelationData: []byte{0, 255},
			User: []packets.User{{Key: "z", Value: "1"}, {Key: "a", Value: "2"}, {Key: "z", Value: "3"}},
		}
		r.connect("pub").exchange(&packets.Publish{Topic: "a", QoS: 1, Payload: []byte("x"), Properties: sent})
		if got := sub.receives("x")[0].Properties; !reflect.DeepEqual(got, sent) {
			t.Fatalf("got %v, want %v", got, sent)
		}
		old.receives("x")
	})
}

func TestMetadataGoesOnlyToThoseWhoAsk(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		asking, plain := r.connect("asking"), r.connect("plain").subscribe("#", 1)
		asking.trySubscribe(&packets.Properties{User: []packets.User{{Key: "weir-metadata", Value: "true"}}}, packets.SubOptions{Topic: "#"})
		r.connect("pub", as("router", r.addDevice("router"))).publish("devices/router/a", "x", 1)
		user := asking.receives("x")[0].Properties.User
		want := []packets.User{{Key: "weir-site", Value: "here"}, {Key: "weir-device", Value: "router"}, {Key: "weir-time", Value: "2030-01-01T00:00:00.000Z"}}
		if user[0].Key != "weir-id" || !reflect.DeepEqual(user[1:], want) {
			t.Fatalf("got %v", user)
		}
		equal(t, "properties unasked", len(plain.receives("x")[0].Properties.User), 0)
	})
}

func TestMessageExpiryCountsDownAndEnds_MQTT_3_3_2_5(t *testing.T) {
	eachEnding(t, func(t *testing.T, r *rig, end func()) {
		r.connect("sub", persistent).subscribe("#", 1).disconnect()
		pub := r.connect("pub")
		for payload, seconds := range map[string]uint32{"short": 3, "long": 60} {
			pub.exchange(&packets.Publish{Topic: payload, Payload: []byte(payload), QoS: 1, Retain: true, Properties: &packets.Properties{MessageExpiry: &seconds}})
		}
		end()
		time.Sleep(10 * time.Second)
		equal(t, "seconds left", *r.connect("sub", persistent).receives("long")[0].Properties.MessageExpiry, 50)
		r.connect("late").subscribe("#", 1).receives("long")
		equal(t, "retained values", r.streams.Stats().Retained, 1)
	})
}

func TestClientsTopicAliases_MQTT_3_3_2_12(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		sub, pub := r.connect("sub").subscribe("#", 1), r.connect("pub")
		aliased := func(name string, alias uint16) *packets.Publish {
			return &packets.Publish{Topic: name, Properties: &packets.Properties{TopicAlias: &alias}}
		}
		for _, step := range [][2]string{{"a", "a"}, {"", "a"}, {"b", "b"}, {"", "b"}} {
			pub.exchange(aliased(step[0], maxTopicAliases))
			equal(t, "topic", sub.receives("")[0].Topic, step[1])
		}
		for alias, code := range map[uint16]byte{0: 0x94, maxTopicAliases + 1: 0x94, maxTopicAliases: 0x82} {
			pub = r.connect("pub")
			pub.send(aliased("", alias))
			pub.expectDisconnect(code)
		}
	})
}

func TestServersTopicAliasesStayWithinTheClientsMaximum_MQTT_3_3_2_11(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		sub := r.connect("sub", func(p *packets.Connect) { p.Properties.TopicAliasMaximum = new(uint16(1)) }).subscribe("#", 1)
		for _, step := range []struct {
			sent, got string
			aliased   bool
		}{{"a", "a", true}, {"b", "b", false}, {"a", "", true}} {
			r.publish(step.sent, "x")
			p := sub.receives("x")[0]
			equal(t, "topic", p.Topic, step.got)
			equal(t, "has alias 1", p.Properties.TopicAlias != nil && *p.Properties.TopicAlias == 1, step.aliased)
		}
	})
}

func TestPacketAtTheLimitArrivesAndOneByteMoreIsRefused_MQTT_3_2_2_15(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		const overhead = 4 + 3 + 2 + 1
		sub, pub, largest := r.connect("sub").subscribe("a", 1), r.connect("pub"), noise(1, defaultPacketBytes-overhead)
		pub.publish("a", largest, 1)
		pub.publish("a", "small", 1)
		sub.receives(largest, "small")
		pub.write(pub.encodePublish(&packets.Publish{Topic: "a", QoS: 1, Payload: []byte(largest + "x")}))
		pub.expectDisconnect(0x95)
	})
}

func TestEventTooLargeForASubscriberIsCountedAndBlocksNothing_MQTT_3_1_2_25(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		sub := r.connect("sub", func(p *packets.Connect) { p.Properties.MaximumPacketSize = new(uint32(100)) }).subscribe("a", 1)
		r.publish("a", "before", strings.Repeat("x", 100), "after")
		sub.receives("before", "after")
		equal(t, "counted", r.Stats().TooLarge, 1)
		r.wantLog("over the client's limit of 100")
	})
}

func TestTopicLimits(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		c := r.connect("a")
		for _, largest := range []string{strings.Repeat("x", topic.MaxLength), strings.Repeat("/", topic.MaxDepth-1)} {
			c.publish(largest, "", 1)
			equal(t, "publishing past it", c.exchange(&packets.Publish{Topic: largest + "/", QoS: 1}), 0x90)
			equal(t, "subscribing past it", c.trySubscribe(nil, packets.SubOptions{Topic: largest + "/"})[0], 0x8f)
		}
	})
}

func TestClientThatOverrunsReceiveMaximumIsDisconnected_MQTT_3_3_4_7(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		c := r.connect("a")
		for range receiveMaximum + 1 {
			c.write(c.encodePublish(&packets.Publish{Topic: "a", QoS: 2}))
		}
		for range receiveMaximum {
			expect[*packets.Pubrec](c)
		}
		c.expectDisconnect(0x93)
	})
}

// noise is a payload that does not compress, and that the seed alone decides.
func noise(seed byte, size int) string {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b) // never fails
	return string(b)
}

// fillDisk publishes until a pin has the node refuse even small events.
func fillDisk(t *testing.T, r *rig) (release func()) {
	pin, c := r.store.Pin("a test", 0), r.connect("filler")
	for i := 0; !r.store.Stats().Full; i++ {
		if c.exchange(&packets.Publish{Topic: "filler", QoS: 1, Payload: []byte(noise(byte(i), 500_000))}); i > 200 {
			t.Fatal("the disk never filled")
		}
	}
	c.disconnect()
	return func() {
		pin.Release()
		time.Sleep(3 * time.Second)
	}
}

func TestFullDiskRefusesOrHoldsPublishersAndRecoversByItself(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		sub, doomed := r.connect("sub").subscribe("a", 2), r.connect("doomed", leaving("a", 0))
		release := fillDisk(t, r)
		modern, old := r.connect("modern", persistent), r.connect311("old", false)
		equal(t, "QoS 1", modern.exchange(&packets.Publish{Topic: "a", QoS: 1}), 0x97)
		equal(t, "QoS 2", modern.exchange(&packets.Publish{Topic: "a", QoS: 2, PacketID: 7}), 0x97)
		modern.publish("a", "dropped", 0)
		doomed.drop()
		for _, payload := range []string{"held 1", "held 2"} {
			old.write(old.encodePublish(&packets.Publish{Topic: "a", QoS: 1, Payload: []byte(payload)}))
		}
		time.Sleep(5 * time.Second)
		old.send(&packets.Pingreq{})
		expect[*packets.Pingresp](old)
		old.expectNothing()
		equal(t, "QoS 0 dropped", r.Stats().DroppedFull, 1)

		release()
		equal(t, "first answer", expect[*packets.Puback](old).PacketID, 1)
		equal(t, "second answer", expect[*packets.Puback](old).PacketID, 2)
		equal(t, "the refused id, used again", modern.exchange(&packets.Publish{Topic: "a", QoS: 2, PacketID: 7, Payload: []byte("again")}), 0)
		got := payloads(sub.drain())
		if len(got) != 4 || got[3] != "again" || slices.Index(got, "held 1") > slices.Index(got, "held 2") || !slices.Contains(got, "gone") {
			t.Fatalf("got %q", got)
		}
	})
}

func TestHeldQoS2PublishIsNotTakenForARepeatAfterReconnecting(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		sub, release := r.connect("sub").subscribe("a", 2), fillDisk(t, r)
		old, p := r.connect311("old", false), &packets.Publish{Topic: "a", QoS: 2, PacketID: 1, Payload: []byte("x")}
		old.write(old.encodePublish(p))
		old.expectNothing()
		old.drop()
		release()
		p.Duplicate = true
		r.connect311("old", false).exchange(p)
		sub.receives("x")
	})
}

func TestClientThatIsNotBeingReadIsNotTimedOut(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		release, c := fillDisk(t, r), r.dial()
		c.old = true
		c.write(raw(0x10, field("MQTT"), []byte{4, 2, 0, 10}, field("held")))
		expect[*packets.Connack](c)
		for range 2 {
			c.write(c.encodePublish(&packets.Publish{Topic: "a", QoS: 1, Payload: make([]byte, 300_000)}))
		}
		for range 12 {
			expectAfter[*packets.Pingresp](c, 5*time.Second)
		}
		release()
		expect[*packets.Puback](c)
		expect[*packets.Puback](c)
		time.Sleep(30 * time.Second)
		c.expectClosed()
	})
}

func TestHeldClientGetsAPingrespEveryFiveSecondsOrHalfItsKeepAlive(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		r.store.SetGate(store.GateShut)
		for seconds, every := range map[uint16]time.Duration{0: 5 * time.Second, 8: 4 * time.Second, 11: 5 * time.Second, 3600: 5 * time.Second} {
			c := r.dial()
			c.old = true
			c.write(raw(0x10, field("MQTT"), []byte{4, 2}, u16(seconds), field("")))
			expect[*packets.Connack](c)
			c.pour(&packets.Publish{Topic: "a", QoS: 1, Payload: make([]byte, 300_000)}, 2)
			for range 4 {
				expectAfter[*packets.Pingresp](c, every)
			}
		}
	})
}
