package mqtt

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"weir/internal/registry"
	"weir/internal/stream/group"
)

const jobs = "$group/jobs"

// queue adds a group for the topics under its name.
func (r *rig) queue(name string, settings group.Settings) {
	r.t.Helper()
	_, err := r.opts.Groups.Add(group.Definition{Name: name, Stream: "events", Filter: name + "/#", Mode: group.Queue, Settings: settings}, group.Start{})
	check(r.t, err)
}

func (r *rig) jobs() group.Status {
	r.t.Helper()
	synctest.Wait()
	g, err := r.opts.Groups.Get(registry.DefaultTenant, "jobs")
	check(r.t, err)
	return g.Status()
}

// hold returns the events that come, and answers none.
func (c *client) hold() (got []*packets.Publish) {
	for p := c.poll(); p != nil; p = c.poll() {
		got = append(got, p.Content.(*packets.Publish))
	}
	return got
}

func userProperty(p *packets.Publish, key string) string {
	for _, u := range p.Properties.User {
		if u.Key == key {
			return u.Value
		}
	}
	return ""
}

// attempts lists events as PAYLOAD#ATTEMPT.
func attempts(all []*packets.Publish) string {
	var out []string
	for _, p := range all {
		out = append(out, string(p.Payload)+"#"+userProperty(p, "weir-attempt"))
	}
	return strings.Join(out, " ")
}

// deadLetter returns the user properties of the only one, as text.
func (r *rig) deadLetter() string {
	r.t.Helper()
	time.Sleep(time.Second)
	got := r.connect("").subscribe("$replay/start/$dead/#", 1).drain()
	equal(r.t, "dead letters", len(got), 1)
	return fmt.Sprint(got[0].Properties.User)
}

func mentions(t *testing.T, text, fragment string) {
	t.Helper()
	if !strings.Contains(text, fragment) {
		t.Fatalf("%q is not in %q", fragment, text)
	}
}

func TestMembersOfEveryVersionShareAGroupAndPubackSettles(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.queue("jobs", group.Settings{Prefetch: 2})
		five, old := r.connect("five").subscribe(jobs, 1), r.connect311("old", true).subscribe(jobs, 1)
		r.publish("other", "not for the group")
		r.publish("jobs/a", numbers(5)...)
		first, second := five.hold(), old.hold()
		equal(t, "shares", fmt.Sprint(payloads(first), payloads(second)), "[0 2] [1 3]")
		old.answer(packets.PUBACK, second[1].PacketID)
		old.receives("4")
		status := r.jobs()
		equal(t, "acknowledged and in flight", fmt.Sprint(status.Acked, status.InFlight), "2 3")
		equal(t, "members", status.Members[0].Name+" "+status.Members[1].Name, "five old")
	})
}

func TestAGroupDeliversAtQoS1WithItsPropertiesFirst(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.queue("jobs", group.Settings{})
		c, pub := r.connect("c"), r.connect("pub")
		equal(t, "QoS granted", c.trySubscribe(&packets.Properties{SubscriptionIdentifier: new(7)}, packets.SubOptions{Topic: jobs, QoS: 2})[0], 1)
		for qos := range byte(3) {
			pub.exchange(&packets.Publish{Topic: "jobs/a", QoS: qos, Retain: true, Payload: []byte("x"), Properties: &packets.Properties{User: []packets.User{{Key: "weir-attempt", Value: "forged"}}}})
			time.Sleep(time.Second)
			p := c.receives("x")[0]
			var keys []string
			for _, u := range p.Properties.User {
				keys = append(keys, strings.TrimPrefix(u.Key, "weir-"))
			}
			equal(t, "properties", strings.Join(keys, " "), "attempt partition offset id site device time attempt")
			equal(t, "delivery", fmt.Sprintln(p.Topic, p.QoS, p.Retain, *p.Properties.SubscriptionIdentifier, userProperty(p, "weir-attempt"), userProperty(p, "weir-offset"), userProperty(p, "weir-site")),
				fmt.Sprintln("jobs/a 1 false 7 1", qos, "here"))
		}
	})
}

func TestAFailureCodeRejectsWithItsReason(t *testing.T) {
	t.Parallel()
	for reason, want := range map[string]string{"no such customer": "no such customer", "": "reason code 0x99"} {
		t.Run(want, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *rig) {
				r.queue("jobs", group.Settings{MaxAttempts: 2})
				r.publish("jobs/a", "poison")
				c := r.connect("c").subscribe(jobs, 1)
				for _, attempt := range []string{"poison#1", "poison#2"} {
					got := c.hold()
					equal(t, "delivery", attempts(got), attempt)
					c.send(&packets.Puback{PacketID: got[0].PacketID, ReasonCode: 0x99, Properties: &packets.Properties{ReasonString: reason}})
					c.expectNothing()
					time.Sleep(2 * time.Second)
				}
				c.expectNothing()
				mentions(t, r.deadLetter(), want)
			})
		})
	}
}

func TestAnEventTooLargeForAMemberIsRejected(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.queue("jobs", group.Settings{MaxAttempts: 1})
		r.publish("jobs/a", strings.Repeat("x", 2000), "small")
		r.connect("tiny", func(p *packets.Connect) { p.Properties.MaximumPacketSize = new(uint32(1000)) }).subscribe(jobs, 1).receives("small")
		mentions(t, r.deadLetter(), `too large for MQTT client "tiny"`)
	})
}

func TestLargeEventsOfAGroupArriveWhole(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.queue("jobs", group.Settings{})
		large := strings.Repeat("x", 3*roundBytes)
		all := []string{"a", large, "b", large + "y", large + "z", "c"}
		r.publish("jobs/a", all...)
		r.connect("c").subscribe(jobs, 1).receives(all...)
	})
}

func TestRefusalsOfAGroup(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.queue("jobs", group.Settings{})
		r.queue("other", group.Settings{})
		c := r.connect("c", r.device("worker", registry.Rights{Subscribe: []string{"#"}, Groups: []string{"jobs", "absent"}}))
		for _, refusal := range []struct {
			filter    string
			qos, code byte
			reason    string
		}{
			{jobs, 0, 0x83, "needs QoS 1"},
			{"$group/other", 1, 0x87, "not permitted"},
			{"$group/unheard-of", 1, 0x87, "not permitted"},
			{"$group/absent", 1, 0x8F, `no group "absent" at this node: `},
			{"$group/+", 1, 0x8F, "$group/NAME"},
			{"$group/", 1, 0x8F, "$group/NAME"},
			{jobs + "/#", 1, 0x8F, "$group/NAME"},
			{"$group", 1, 0x8F, ""},
			{"$share/g/" + jobs, 1, 0x8F, ""},
			{"$replay/start/" + jobs, 1, 0x8F, ""},
		} {
			c.send(&packets.Subscribe{PacketID: c.nextID(), Subscriptions: []packets.SubOptions{{Topic: refusal.filter, QoS: refusal.qos}}})
			answer := expect[*packets.Suback](c)
			equal(t, refusal.filter, answer.Reasons[0], refusal.code)
			mentions(t, answer.Properties.ReasonString, refusal.reason)
		}
		equal(t, "MQTT 3", r.connect311("old", true).subscribeCode("$group/absent"), 0x80)
		equal(t, "members", len(r.jobs().Members), 0)
	})
}

func TestLimitsOfMembersAndGroups(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		c := r.connect("c")
		for _, name := range numbers(maxGroups) {
			r.queue(name, group.Settings{})
			c.subscribe("$group/"+name, 1)
		}
		r.queue("jobs", group.Settings{})
		equal(t, "one group too many", c.subscribeCode(jobs), 0x97)
		g, err := r.opts.Groups.Get(registry.DefaultTenant, "jobs")
		for err == nil {
			_, err = g.Join(r.directory.Anonymous(), "", 1, func() {})
		}
		equal(t, "the group's refusal", err, group.ErrCrowded)
		equal(t, "one member too many", r.connect("d").subscribeCode(jobs), 0x97)
	})
}

func TestOnlyALostConnectionUsesAnAttempt(t *testing.T) {
	t.Parallel()
	for name, ending := range map[string]struct {
		end  func(*rig, *client)
		want string
	}{
		"unsubscribe": {func(_ *rig, c *client) { c.unsubscribe(jobs) }, "a#1 b#1"},
		"disconnect":  {func(_ *rig, c *client) { c.disconnect() }, "a#1 b#1"},
		"restart":     {func(r *rig, _ *client) { r.restart() }, "a#1 b#1"},
		"revocation":  {func(r *rig, _ *client) { r.revoke("worker") }, "a#1 b#1"},
		"withdrawal": {func(r *rig, c *client) {
			r.setRights("worker", both("#"))
			c.expectDisconnect(0x87)
		}, "a#1 b#1"},
		"failure": {func(_ *rig, c *client) { c.send(&packets.Disconnect{ReasonCode: 0x80}) }, "a#2 b#2"},
		"loss":    {func(_ *rig, c *client) { c.drop() }, "a#2 b#2"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *rig) {
				r.queue("jobs", group.Settings{})
				r.publish("jobs/a", "a", "b")
				c := r.connect("c", receiveMax(2), r.device("worker", registry.Rights{Groups: []string{"jobs"}})).subscribe(jobs, 1)
				equal(t, "held", attempts(c.hold()), "a#1 b#1")
				ending.end(r, c)
				equal(t, "members", len(r.jobs().Members), 0)
				equal(t, "for the next", attempts(r.connect("next").subscribe(jobs, 1).drain()), ending.want)
			})
		})
	}
}

func TestSubscribingAgainKeepsTheMember(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.queue("jobs", group.Settings{})
		r.publish("jobs/a", "a")
		c := r.connect("c").subscribe(jobs, 1)
		held := c.hold()
		c.trySubscribe(nil, packets.SubOptions{Topic: jobs, QoS: 1}, packets.SubOptions{Topic: jobs, QoS: 0}, packets.SubOptions{Topic: jobs, QoS: 2})
		c.expectNothing()
		equal(t, "members", len(r.jobs().Members), 1)

		// The answer to a delivery of an earlier membership must not settle a later one.
		c.unsubscribe(jobs)
		equal(t, "after joining again", attempts(c.subscribe(jobs, 1).hold()), "a#1")
		c.answer(packets.PUBACK, held[0].PacketID)
		equal(t, "in flight", r.jobs().InFlight, 1)
	})
}

func TestAResumedSessionRejoinsAndResendsNothing(t *testing.T) {
	eachEnding(t, func(t *testing.T, r *rig, end func()) {
		r.queue("jobs", group.Settings{})
		c := r.connect("c", persistent).subscribe(jobs, 1).subscribe("plain", 1)
		r.publish("jobs/a", "taken over")
		r.publish("plain", "own")
		equal(t, "held", len(c.hold()), 2)
		time.Sleep(2 * time.Second)
		end()
		other := r.connect("other").subscribe(jobs, 1)
		other.receives("taken over")
		other.disconnect()
		r.publish("jobs/a", "later")
		c = r.connect("c", persistent)
		got := c.receives("own", "later")
		equal(t, "DUP", fmt.Sprint(got[0].Duplicate, got[1].Duplicate), "true false")

		r.publish("jobs/a", "in hand")
		c.hold()
		got = r.connect("c", persistent).receives("in hand")
		equal(t, "after a takeover", fmt.Sprintln(attempts(got), got[0].Duplicate), "in hand#2 false\n")
	})
}

func TestARemovedGroupEndsItsConnectionsAndAResumedSessionWaitsForIt(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.queue("jobs", group.Settings{})
		r.publish("jobs/a", "a")
		c := r.connect("c", persistent, receiveMax(1)).subscribe(jobs, 1)
		c.hold() // so it has no room to take more
		check(t, r.opts.Groups.Remove(registry.DefaultTenant, "jobs"))
		c.expectDisconnect(0x98)
		c = r.connect("c", persistent)
		r.wantLog(`cannot join \"jobs\"`)
		time.Sleep(10*time.Second + time.Millisecond) // just after its third try
		r.queue("jobs", group.Settings{})
		equal(t, "event", string(expectAfter[*packets.Publish](c, 5*time.Second-time.Millisecond).Payload), "a")
	})
}

func TestGroupsShareTheReceiveMaximum(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.queue("jobs", group.Settings{})
		r.queue("mail", group.Settings{})
		c := r.connect("c", receiveMax(6)).subscribe("plain", 1).subscribe(jobs, 1).subscribe("$group/mail", 1)
		for _, name := range []string{"jobs/a", "mail/a", "plain"} {
			r.publish(name, numbers(10)...)
			equal(t, "of "+name, len(c.hold()), 2)
		}
		other := r.connect("other").subscribe(jobs, 1)
		other.receives(numbers(10)[2:]...)
		other.disconnect()
		r.publish("jobs/a", numbers(10)...)
		c.unsubscribe("$group/mail")
		equal(t, "prefetch with one group fewer", r.jobs().Members[0].Prefetch, 3)
	})
}

func TestOnePlaceInTheWindowGoesToEachInTurn(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.queue("jobs", group.Settings{})
		r.queue("mail", group.Settings{})
		c := r.connect("c", receiveMax(1)).subscribe("plain", 1).subscribe(jobs, 1).subscribe("$group/mail", 1)
		r.publish("plain", "p", "p", "p")
		r.publish("jobs/a", "j", "j", "j")
		r.publish("mail/a", "m", "m", "m")
		var order []byte
		for got := c.hold(); len(got) > 0; got = c.hold() {
			equal(t, "in flight", len(got), 1)
			order = append(order, got[0].Payload...)
			c.answer(packets.PUBACK, got[0].PacketID)
		}
		equal(t, "order", string(order), "pjmpjmpjm")
	})
}

func TestAMemberWithAFullWindowLeavesTheRestToOthersAndGetsQoS0(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.queue("jobs", group.Settings{})
		r.publish("jobs/a", numbers(5)...)
		c := r.connect("c", receiveMax(2)).subscribe("news", 0).subscribe(jobs, 1)
		equal(t, "held", attempts(c.hold()), "0#1 1#1")
		r.connect("other").subscribe(jobs, 1).receives("2", "3", "4")
		r.publish("news", "flash")
		c.receives("flash")
	})
}
