package mqtt

import (
	"crypto/tls"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"weir/internal/auth"
)

func TestConnackStatesTheLimits_MQTT_3_2_2_3(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		props := r.connect("a").connack.Properties
		equal(t, "Maximum Packet Size", *props.MaximumPacketSize, defaultPacketBytes)
		equal(t, "Receive Maximum", *props.ReceiveMaximum, receiveMaximum)
		equal(t, "Topic Alias Maximum", *props.TopicAliasMaximum, maxTopicAliases)
		equal(t, "Assigned Client Identifier", props.AssignedClientID, "")
		equal(t, "Server Keep Alive", props.ServerKeepAlive, nil)
	})
}

func TestEmptyClientIDIsAssignedOne_MQTT_3_1_3_6(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		first, second := r.connect("", persistent), r.connect("")
		id := first.connack.Properties.AssignedClientID
		if id == "" || id == second.connack.Properties.AssignedClientID || first.isClosed() {
			t.Fatalf("the two clients did not get ids of their own: %q", id)
		}
		equal(t, "session present under that id", r.connect(id, persistent).connack.SessionPresent, true)
		equal(t, "3.1.1 with a clean session", r.connect311("", true).connack.ReasonCode, 0)
		equal(t, "3.1.1 with a kept session", r.connect311("", false).connack.ReasonCode, 2)
		equal(t, "3.1", r.connectOld("MQIsdp", 3, "", true).connack.ReasonCode, 2)
	})
}

func TestUnknownProtocolLevelIsRefused_MQTT_3_1_2_2(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		c := r.connectOld("MQTT", 6, "a", true)
		equal(t, "return code", c.connack.ReasonCode, 1)
		c.expectClosed()
	})
}

func TestMQIsdpClientPublishesAndSubscribes(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		c := r.connectOld("MQIsdp", 3, "old", false).subscribe("a", 2)
		c.disconnect()
		r.connectOld("MQIsdp", 3, "other", true).publish("a", "x", 2)
		c = r.connectOld("MQIsdp", 3, "old", false)
		equal(t, "the flag that 3.1 lacks", c.connack.SessionPresent, false)
		c.receives("x")
	})
}

func TestBridgeGetsNoEchoAndKeepsRetainFlags(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		for protocol, level := range map[string]byte{"MQIsdp": 0x83, "MQTT": 0x84} {
			bridge := r.connectOld(protocol, level, "bridge", true).subscribe(protocol+"/#", 1)
			bridge.retain(protocol+"/own", "mine")
			bridge.retain("$SYS/broker/connection/bridge/state", "1")
			r.connect("").retain(protocol+"/other", "theirs")
			equal(t, "retain flag", bridge.receives("theirs")[0].Retain, true)
			r.connectOld(protocol, level, "bridge", true).subscribe(protocol+"/#", 1).receives("theirs")
		}
	})
}

func TestLoginsAreCheckedAndTheLogSaysWhy(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		password := r.addDevice("router")
		r.connect("a", as("router", password))
		wrong, unknown := r.tryConnect("a", as("router", "guess")), r.tryConnect("a", as("nobody", password))
		equal(t, "wrong password", wrong.connack.ReasonCode, 0x86)
		equal(t, "what a client can tell apart", unknown.connack.Properties.ReasonString, wrong.connack.Properties.ReasonString)
		wrong.expectClosed()
		r.wantLog("wrong password for device")
		r.wantLog("unknown device")
		equal(t, "still connected", r.Stats().Connected, 1)
		equal(t, "refused logins", r.Stats().RefusedLogins, 2)
	})
}

func TestAuthenticationMethodIsRefused_MQTT_4_12_0_1(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		c := r.tryConnect("a", func(p *packets.Connect) { p.Properties.AuthMethod = "SCRAM-SHA-1" })
		equal(t, "code", c.connack.ReasonCode, 0x8c)
		c.expectClosed()
	})
}

func TestResponseInformationIsGivenOnlyOnRequest_MQTT_3_1_2_28(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		login := as("router", r.addDevice("router"))
		equal(t, "unasked", r.connect("a", login).connack.Properties.ResponseInfo, "")
		asking := r.connect("b", login, func(p *packets.Connect) { p.Properties.RequestResponseInfo = new(byte(1)) })
		asking.subscribe(asking.connack.Properties.ResponseInfo+"/1", 1)
	})
}

func TestSilentClientIsDroppedAtOneAndAHalfKeepAlives_MQTT_3_1_2_22(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		c, timeless := r.connect("a", keepAlive(10)), r.connect("b")
		time.Sleep(14 * time.Second)
		c.send(&packets.Pingreq{})
		expect[*packets.Pingresp](c)
		time.Sleep(15*time.Second - time.Millisecond)
		equal(t, "closed early", c.isClosed(), false)
		time.Sleep(time.Millisecond)
		c.expectDisconnect(0x8d)
		equal(t, "closed with no keep-alive", timeless.isClosed(), false)
	})
}

func TestServerKeepAliveCapsTheClients_MQTT_3_2_2_21(t *testing.T) {
	scenarioWith(t, settings{Options: Options{MaxKeepAlive: 10 * time.Second}}, func(t *testing.T, r *rig) {
		equal(t, "below the cap", r.connect("short", keepAlive(5)).connack.Properties.ServerKeepAlive, nil)
		long, none, old := r.connect("long", keepAlive(60)), r.connect("none"), r.connect311("old", true)
		equal(t, "above it", *long.connack.Properties.ServerKeepAlive, 10)
		time.Sleep(15 * time.Second)
		long.expectDisconnect(0x8d)
		none.expectDisconnect(0x8d)
		equal(t, "a client that could not be told is closed", old.isClosed(), false)
	})
}

func TestConnectMustArriveWithin20Seconds(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		silent, trickling, late := r.dial(), r.dial(), r.dial()
		trickling.write([]byte{0x10, 0xff, 0x01})
		for range 19 {
			time.Sleep(time.Second)
			trickling.write([]byte{0})
		}
		time.Sleep(time.Second - time.Millisecond)
		equal(t, "closed early", silent.isClosed() || trickling.isClosed(), false)
		equal(t, "at the last moment", late.ask("late").awaitConnack().connack.ReasonCode, 0)
		time.Sleep(time.Millisecond)
		silent.expectClosed()
		trickling.expectClosed()
		late.ping()
		r.wantLog("no CONNECT arrived within 20s")
	})
}

func TestTLSHandshakeIsPartOfTheTimeForConnect(t *testing.T) {
	authority, err := auth.OpenAuthority(t.TempDir(), []string{"localhost"})
	check(t, err)
	scenario(t, func(t *testing.T, r *rig) {
		dial := func() net.Conn {
			ours, theirs := net.Pipe()
			go r.ServeConn(authority.Server(theirs, 0), nil)
			return ours
		}
		silent, secure := r.clientOn(dial()), tls.Client(dial(), &tls.Config{InsecureSkipVerify: true}) //nolint:gosec // the server is not what is tested
		time.Sleep(15 * time.Second)
		slow := r.clientOn(secure)
		check(t, secure.HandshakeContext(t.Context()))
		time.Sleep(5*time.Second - time.Millisecond)
		equal(t, "closed early", silent.isClosed() || slow.isClosed(), false)
		time.Sleep(time.Millisecond)
		silent.expectClosed()
		slow.expectClosed()
	})
}

func TestStrangerIsRefusedOnItsFirstBytes(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		for reason, first := range map[string][]byte{
			"over the limit of 131072":          {0x10, 0xff, 0xff, 0xff, 0x7f},
			"the first packet is not a CONNECT": []byte("G"),
			"the client speaks TLS":             {22, 3, 1},
		} {
			c := r.dial()
			c.write(first)
			c.expectClosed()
			r.wantLog(reason)
		}
	})
}

func TestConnectionLimitRefusesNewClientsButNotTakeovers(t *testing.T) {
	scenarioWith(t, settings{Options: Options{MaxConnections: 2}}, func(t *testing.T, r *rig) {
		first := r.connect("a")
		r.connect("b")
		equal(t, "a third", r.tryConnect("c").connack.ReasonCode, 0x97)
		equal(t, "a third at 3.1.1", r.connect311("c", true).connack.ReasonCode, 3)
		r.connect("b")
		first.disconnect()
		r.connect("c")
	})
}

func TestClientIDLimit(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.connect(strings.Repeat("x", maxClientIDBytes))
		equal(t, "one byte more", r.tryConnect(strings.Repeat("x", maxClientIDBytes+1)).connack.ReasonCode, 0x85)
	})
}

func TestBadPacketClosesItsOwnConnectionOnly_MQTT_4_13_1_1(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		bystander := r.connect("bystander").subscribe("#", 1)
		for name, bad := range map[string]struct {
			bytes []byte
			code  byte
		}{
			"QoS 3":              {raw(0x36, field("a"), u16(1), []byte{0}), 0x81},
			"reserved flags":     {raw(0x80, u16(1), []byte{0}, field("a"), []byte{0}), 0x81},
			"five length bytes":  {[]byte{0x30, 0xff, 0xff, 0xff, 0xff, 1}, 0x81},
			"a cut topic":        {raw(0x30, u16(9), []byte("a")), 0x81},
			"a ping with a body": {raw(0xc0, []byte{0}), 0x81},
			"packet id 0":        {raw(0x32, field("a"), u16(0), []byte{0}), 0x82},
			"a second CONNECT":   {encode(&packets.Connect{ProtocolName: "MQTT", ProtocolVersion: 5}), 0x82},
			"AUTH":               {raw(0xf0), 0x82},
			"a server's packet":  {raw(0xd0), 0x82},
			"no topic":           {raw(0x30, field(""), []byte{0}), 0x82},
			"a wildcard":         {raw(0x30, field("a/#"), []byte{0}), 0x90},
			"not UTF-8":          {raw(0x30, field("a\xff"), []byte{0}), 0x90},
			"a declared 256 MB":  {[]byte{0x30, 0xff, 0xff, 0xff, 0x7f}, 0x95},
		} {
			c := r.connect("")
			c.write(append(c.encodePublish(&packets.Publish{Topic: "good", QoS: 1, Payload: []byte(name)}), bad.bytes...))
			expect[*packets.Puback](c)
			equal(t, name, expect[*packets.Disconnect](c).ReasonCode, bad.code)
			c.expectClosed()
			bystander.receives(name)
		}
	})
}

func TestRevocationEndsConnectionsSessionsAndWills(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		watcher, login := r.connect("watcher").subscribe("#", 1), as("router", r.addDevice("router"))
		r.connect("absent", login, persistent).subscribe("devices/router/#", 1).disconnect()
		present := r.connect("present", login, persistent, leaving("devices/router/state", 0))
		r.revoke("router")
		present.expectDisconnect(0x87)
		watcher.receives()
		equal(t, "the old password", r.tryConnect("present", login).connack.ReasonCode, 0x86)
		equal(t, "a successor inherits the session", r.connect("absent", as("router", r.addDevice("router")), persistent).connack.SessionPresent, false)
	})
}

func TestStoppingTellsClients(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		c := r.connect("a")
		r.restart()
		c.expectDisconnect(0x8b)
	})
}
