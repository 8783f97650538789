package mqtt

import (
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"weir/internal/registry"
	"weir/internal/stream"
	"weir/internal/stream/group"
)

func TestExtendKeepsWhatAMemberHolds(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.queue("jobs", group.Settings{AckTimeout: time.Minute})
		r.publish("jobs/a", "a", "b")
		c := r.connect("c", r.device("worker", registry.Rights{Groups: []string{"jobs"}})).subscribe(jobs, 1)
		c.hold()
		other := r.connect("other").subscribe(jobs, 1)
		for qos := range byte(3) {
			time.Sleep(50 * time.Second)
			c.publish(jobs+"/extend", "", qos)
		}
		c.publish(jobs+"/extend", "10m\n", 1)
		time.Sleep(9 * time.Minute)
		other.expectNothing()
		time.Sleep(2 * time.Minute)
		equal(t, "once the time is up", r.jobs().Failed > 0, true)
		r.connect("").subscribe("$replay/start/#", 1).receives("a", "b")
	})
}

func TestExtendDoesNotWaitBehindAQuotaButItsAnswerDoes(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.queue("jobs", group.Settings{AckTimeout: 2 * time.Second})
		r.publish("jobs/a", "a")
		login := r.device("worker", registry.Rights{Publish: []string{"results"}, Groups: []string{"jobs"}})
		r.setQuota("worker", registry.Quota{Rate: 1})
		c := r.connect("c", login).subscribe(jobs, 1)
		c.hold()
		first := c.lastID + 1
		for range 10 {
			c.write(c.encodePublish(&packets.Publish{Topic: "results", QoS: 1}))
		}
		c.write(c.encodePublish(&packets.Publish{Topic: jobs + "/extend", QoS: 1, Payload: []byte("1h")}))
		time.Sleep(time.Minute)
		for id := first; id <= c.lastID; id++ {
			equal(t, "PUBACK", expect[*packets.Puback](c).PacketID, id)
		}
		equal(t, "failures", r.jobs().Failed, 0)
	})
}

func TestRefusalsOfExtend(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.queue("jobs", group.Settings{})
		c := r.connect("c")
		code := func(name, payload string) byte {
			return c.exchange(&packets.Publish{Topic: name, QoS: 1, Payload: []byte(payload)})
		}
		equal(t, "before joining", code(jobs+"/extend", ""), 0x87)
		c.subscribe(jobs, 1)
		for _, payload := range []string{"soon", "90", "0s", "-1s", "7d1ms", "36500d", "\xff\x00", strings.Repeat("1s", 1000)} {
			equal(t, payload, code(jobs+"/extend", payload), 0x99)
		}
		for _, name := range []string{jobs, jobs + "/other", "$group/extend", "$group/other/extend"} {
			equal(t, name, code(name, ""), 0x87)
		}
		equal(t, "the longest", code(jobs+"/extend", "7d"), 0)
		equal(t, "a will", r.tryConnect("w", leaving(jobs+"/extend", 0)).connack.ReasonCode, 0x87)
		old := r.connect311("old", true)
		old.write(old.encodePublish(&packets.Publish{Topic: jobs + "/extend", QoS: 1}))
		old.expectClosed()
	})
}

func TestAnInvalidDelayIsRefusedWithItsOwnCode(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		c := r.connect("c")
		c.send(&packets.Publish{Topic: "a", QoS: 1, PacketID: 1, Properties: &packets.Properties{User: []packets.User{{Key: stream.DelayProperty, Value: "soon"}}}})
		answer := expect[*packets.Puback](c)
		equal(t, "code", answer.ReasonCode, 0x83)
		mentions(t, answer.Properties.ReasonString, `"soon": give a duration`)
	})
}
