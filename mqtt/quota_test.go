package mqtt

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"weir/internal/registry"
	"weir/internal/testkit"
	"weir/store"
)

// pour sends copies of an event for as long as the broker reads, and waits for no answer.
func (c *client) pour(p *packets.Publish, copies int) {
	var b []byte
	for range copies {
		b = append(b, c.encodePublish(new(*p))...)
	}
	go c.write(b)
	synctest.Wait()
}

func (c *client) numbered(qos byte, count int) (b []byte) {
	for _, n := range numbers(count) {
		b = append(b, c.encodePublish(&packets.Publish{Topic: "a", QoS: qos, Payload: []byte(n)})...)
	}
	return b
}

func (r *rig) acceptedAfter(wait time.Duration, tenant string) int {
	time.Sleep(wait)
	synctest.Wait()
	return int(r.streams.Usage(tenant).Events)
}

func about(t *testing.T, what string, got, want, margin int) {
	t.Helper()
	if got < want-margin || got > want+margin {
		t.Fatalf("%s: got %d, want %d give or take %d", what, got, want, margin)
	}
}

func TestOverARateAPublisherIsSlowedSmoothlyAndLosesNothing(t *testing.T) {
	t.Parallel()
	for qos := range byte(3) {
		t.Run(fmt.Sprint("QoS ", qos), func(t *testing.T) {
			scenario(t, func(t *testing.T, r *rig) {
				const rate, events = 2000, 1000
				watcher := r.connect("watcher").subscribe("a", 0)
				login := r.limited("router", registry.Quota{Rate: rate})
				r.connect("", login).pour(&packets.Publish{Topic: "burst"}, rate)
				c := r.connect("c", login)
				go c.write(c.numbered(qos, events))
				for tenth := 1; tenth <= 5; tenth++ {
					about(t, "events", r.acceptedAfter(100*time.Millisecond, "default")-rate, tenth*rate/10, rate/50)
				}
				time.Sleep(100 * time.Millisecond)
				watcher.receives(numbers(events)...)
				for id := range uint16(events) {
					switch qos {
					case 1:
						equal(t, "PUBACK", expect[*packets.Puback](c).PacketID, id+1)
					case 2:
						equal(t, "PUBREC", expect[*packets.Pubrec](c).PacketID, id+1)
					}
				}
				c.expectNothing()
			})
		})
	}
}

func TestAnEventLargerThanASecondsQuotaOfBytesGetsThrough(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		c := r.connect("c", r.limited("router", registry.Quota{Bytes: 1000}))
		c.pour(&packets.Publish{Topic: "a", QoS: 1, Payload: make([]byte, 4999)}, 2)
		equal(t, "after 3.8 s", r.acceptedAfter(3800*time.Millisecond, "default"), 0)
		equal(t, "after 4.2 s", r.acceptedAfter(400*time.Millisecond, "default"), 1)
		equal(t, "after 8.8 s", r.acceptedAfter(4600*time.Millisecond, "default"), 1)
		equal(t, "after 9.2 s", r.acceptedAfter(400*time.Millisecond, "default"), 2)
	})
}

func TestAFloodDelaysNeitherAnotherTenantNorAQuietDeviceOfItsOwn(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		greedy, quiet := r.neighbours(registry.Quota{Rate: 100})
		for range 4 {
			r.connect("", greedy).pour(&packets.Publish{Topic: "a", Payload: make([]byte, 1000)}, 2000)
		}
		equal(t, "connections that wait", r.streams.Usage("greedy").Waiting, 4)
		r.connect("", quiet).publish("a", "at once", 1)
		sibling := r.connect("", r.device("greedy/sibling", both("#")))
		for range 10 {
			sibling.pour(&packets.Publish{Topic: "a", QoS: 1}, 1)
			time.Sleep(50 * time.Millisecond)
			expect[*packets.Puback](sibling)
		}
		about(t, "events", r.acceptedAfter(0, "greedy"), 150, 2)
		if read := r.tenantNamed("greedy").bytesIn.Load(); read > 160*1010+4*(maxParkedBytes+maxReadBytes+1010) {
			t.Fatalf("%d bytes of the flood were read", read)
		}
	})
}

func TestAHeldClientStillPingsSubscribesAndAcknowledges(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		c := r.connect("c", r.limited("router", registry.Quota{Rate: 1}), receiveMax(1))
		c.write(c.numbered(2, 1))
		expect[*packets.Pubrec](c)
		c.pour(&packets.Publish{Topic: "a", QoS: 1}, maxParked)
		c.ping()
		c.answer(packets.PUBREL, 1)
		expect[*packets.Pubcomp](c)
		c.subscribe("down", 1)
		r.publish("down", numbers(3)...)
		c.receives(numbers(3)...)
	})
}

func TestARepeatThatIsParkedIsNotTakenForANewEvent(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		c := r.connect("c", r.limited("router", registry.Quota{Rate: 1}))
		first := c.encodePublish(&packets.Publish{Topic: "a", QoS: 2})
		c.write(bytes.Join([][]byte{first, c.numbered(0, 1), first, raw(0x62, u16(1))}, nil))
		equal(t, "events", r.acceptedAfter(5*time.Second, "default"), 2)
		expect[*packets.Pubrec](c)
		expect[*packets.Pubrec](c)
		expect[*packets.Pubcomp](c)
	})
}

func TestAClientThatIsHeldUnreadOutlivesItsKeepAlive(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		c := r.connect("c", r.limited("router", registry.Quota{Rate: 1}), keepAlive(30))
		c.pour(&packets.Publish{Topic: "a", Payload: make([]byte, maxStretchedBytes/maxParked)}, 2*maxParked)
		expectAfter[*packets.Pingresp](c, 15*time.Second) // half the keep-alive
		for range 9 {
			expectAfter[*packets.Pingresp](c, 5*time.Second)
		}
		c.expectNothing()
		r.setQuota("router", registry.Quota{})
		equal(t, "events once the quota is lifted", r.acceptedAfter(time.Second, "default"), 2*maxParked)
	})
}

func TestAClientWithNoKeepAliveGetsNoPingrespUnderARateQuota(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		c := r.connect("c", r.limited("router", registry.Quota{Rate: 1}))
		c.pour(&packets.Publish{Topic: "a"}, 2*maxParked)
		time.Sleep(time.Minute)
		c.expectNothing()
	})
}

func TestWhatAClientLeavesBehindGoesInOrderAtItsPace(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(*client){"dropped": (*client).drop, "taken over": func(*client) {}} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *rig) {
				watcher, login := r.connect("watcher").subscribe("#", 1), r.limited("router", registry.Quota{Rate: 2})
				c := r.connect("c", login, leaving("will", 0))
				c.write(c.numbered(0, 5))
				synctest.Wait()
				leave(c)
				c = r.connect("c", login)
				c.pour(&packets.Publish{Topic: "will", QoS: 1, Payload: []byte("back")}, 1)
				watcher.receives("0", "1")
				time.Sleep(1100 * time.Millisecond)
				watcher.receives("2", "3")
				time.Sleep(2 * time.Second)
				watcher.receives("4", "gone", "back")
				equal(t, "bytes still parked", r.parked.Used(), 0)
			})
		})
	}
}

func TestNextConnectionIsNotReadWhile256LeftPublishesWait(t *testing.T) {
	t.Parallel()
	for left, isRead := range map[int]bool{255: true, 256: false} {
		t.Run(fmt.Sprint(left), func(t *testing.T) {
			scenario(t, func(t *testing.T, r *rig) {
				login := r.limited("router", registry.Quota{Rate: 1})
				leave := func(id string, publishes int) {
					c := r.connect(id, login)
					c.pour(&packets.Publish{Topic: "a"}, publishes)
					c.drop()
					synctest.Wait()
				}
				leave("a", 1+200) // the first is within the quota
				leave("b", left-200)
				held := r.parked.Used()
				r.connect("c", login).pour(&packets.Publish{Topic: "a"}, 10)
				taken := (r.parked.Used() - held) / (held / int64(left))
				equal(t, "read past its first publish", taken > 1, isRead)
			})
		})
	}
}

func TestWillsAreNoWayRoundAQuota(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		login := r.limited("router", registry.Quota{Rate: 2})
		for range 20 {
			r.connect("c", login, leaving("will", 0)).drop()
		}
		other := r.connect("other", login)
		other.pour(&packets.Publish{Topic: "a", QoS: 1}, 1)
		about(t, "events", r.acceptedAfter(3*time.Second, "default"), 8, 1)
		expect[*packets.Puback](other) // it takes turns with them, and does not wait for them all
		r.restart()
		time.Sleep(10 * time.Second)
		equal(t, "wills in the end", len(r.connect("").subscribe("$replay/start/will", 1).drain()), 20)
	})
}

func TestAWillThatWaitsForItsTurnGoesWithItsDevice(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		c := r.connect("c", r.limited("router", registry.Quota{Rate: 1}), leaving("will", 0))
		c.publish("a", "", 1)
		c.drop()
		r.revoke("router")
		r.addDevice("router", "#")
		r.crash()
		r.connect("").subscribe("$replay/start/will", 1).receives()
	})
}

func TestStoppingTheNodeStoresWhatIsParkedAtQoS0(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		c := r.connect("c", r.limited("router", registry.Quota{Rate: 1}))
		c.write(c.numbered(0, 50))
		synctest.Wait()
		r.restart()
		r.connect("").subscribe("$replay/start/a", 1).receives(numbers(50)...)
	})
}

func TestAParkedPublishNeedsTheRightWhenItsTurnComes(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		c := r.connect("c", r.limited("router", registry.Quota{Rate: 1}))
		c.pour(&packets.Publish{Topic: "a", QoS: 1}, 2)
		equal(t, "the first", expect[*packets.Puback](c).ReasonCode, 0)
		r.setRights("router", both("b"))
		time.Sleep(3 * time.Second)
		equal(t, "the second", expect[*packets.Puback](c).ReasonCode, 0x87)
		c.pour(&packets.Publish{Topic: "b"}, 10)
		r.revoke("router")
		c.expectDisconnect(0x87)
		equal(t, "events", r.acceptedAfter(20*time.Second, "default"), 2)
		equal(t, "bytes still parked", r.parked.Used(), 0)
	})
}

func TestAQuotaOfConnectionsRefusesTheNewAndShedsTheNewest(t *testing.T) {
	if testkit.RanCapped(t, 30) {
		return
	}
	scenario(t, func(t *testing.T, r *rig) {
		r.addTenant("acme", registry.Quota{Connections: 3})
		router, other := r.limited("acme/router", registry.Quota{Connections: 2}), r.device("acme/other", both("#"))
		r.connect("a", router)
		second := r.connect("b", router)
		for _, id := range numbers(50) {
			equal(t, "past the device's", r.tryConnect(id, router).connack.ReasonCode, 0x97)
		}
		third := r.connect("a", other)
		for _, id := range numbers(50) {
			equal(t, "past the tenant's", r.tryConnect(id, other).connack.ReasonCode, 0x97)
		}
		first := r.connect("a", router) // a takeover, which keeps its place

		r.setQuota("acme/router", registry.Quota{Connections: 1})
		second.expectDisconnect(0x97)
		r.setTenantQuota("acme", registry.Quota{Connections: 1})
		third.expectDisconnect(0x97)
		first.ping()
		equal(t, "connected", r.Stats().Connected, 1)
		first.disconnect()
		r.connect("b", other)
	})
}

func TestAFullDiskQuotaHoldsPublishersAndWillsUntilTheBacklogDrains(t *testing.T) {
	t.Parallel()
	const eventBytes, fits = 10_000, 10
	for name, quotas := range map[string][2]registry.Quota{"tenant": {{Disk: fits * eventBytes}, {}}, "device": {{}, {Disk: fits * eventBytes}}} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *rig) {
				r.addTenant("acme", quotas[0])
				login := r.limited("acme/router", quotas[1])
				drain := r.store.Keep(func(store.Extent) (store.Claim, string) { return store.Owed, "the link" })
				c, leaver := r.connect("c", login, keepAlive(10)), r.connect("leaver", login, leaving("will", 0))
				for range 2 * fits {
					payload := make([]byte, eventBytes)
					_, err := rand.Read(payload)
					check(t, err)
					c.pour(&packets.Publish{Topic: "a", QoS: 1, Payload: payload}, 1)
					time.Sleep(100 * time.Millisecond)
				}
				leaver.write(leaver.numbered(0, 1))
				leaver.drop()
				for range fits {
					equal(t, "PUBACK", expect[*packets.Puback](c).ReasonCode, 0)
				}
				for range 10 {
					time.Sleep(10 * time.Second)
					c.ping()
				}
				equal(t, "events while it is held", r.acceptedAfter(0, "acme"), fits)
				r.publish("a", "another tenant goes on")
				drain()
				equal(t, "events in the end", r.acceptedAfter(5*time.Second, "acme"), 2*fits+2)
				for range fits {
					equal(t, "PUBACK", expect[*packets.Puback](c).ReasonCode, 0)
				}
			})
		})
	}
}

func TestAnOldClientGetsItsAnswersBeforeAParkedPublishClosesIt(t *testing.T) {
	scenarioWith(t, settings{deny: []string{"closed"}}, func(t *testing.T, r *rig) {
		r.setTenantQuota(registry.DefaultTenant, registry.Quota{Rate: 100})
		c := r.connect311("old", true)
		c.write(append(c.numbered(1, 150), c.encodePublish(&packets.Publish{Topic: "closed", QoS: 1})...))
		time.Sleep(time.Second)
		for range 150 {
			expect[*packets.Puback](c)
		}
		c.expectClosed()
		equal(t, "bytes still parked", r.parked.Used(), 0)
	})
}

func TestParkedPublishesWaitOutAFullDiskInOrder(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		const events = 3 * maxParked
		drain := r.store.Keep(func(store.Extent) (store.Claim, string) { return store.Owed, "the link" })
		filler, noise := r.connect("filler"), make([]byte, 512<<10)
		for size := len(noise); size >= 8; {
			_, err := rand.Read(noise[:size])
			check(t, err)
			filler.pour(&packets.Publish{Topic: "filler", QoS: 1, Payload: noise[:size]}, 1)
			if time.Sleep(time.Second); expect[*packets.Puback](filler).ReasonCode != 0 {
				size /= 4
			}
		}
		r.setTenantQuota(registry.DefaultTenant, registry.Quota{Rate: 100})
		watcher, c := r.connect("watcher").subscribe("a", 1), r.connect311("old", true)
		go c.write(c.numbered(1, events))
		time.Sleep(20 * time.Second)
		equal(t, "some are held", r.streams.Usage(registry.DefaultTenant).Events < events, true)
		drain()
		time.Sleep(20 * time.Second)
		watcher.receives(numbers(events)...)
	})
}

// Its acknowledgements, which free the commands, come behind more publishes than can be parked.
func TestCommandsThatFillATenantsDiskQuotaHoldBackOnlyCommands(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		const commands, readings = 15, 2 * maxParked
		r.addTenant("acme", registry.Quota{Disk: 100_000})
		login := r.device("acme/router", both("#"))
		r.connect("c", login, expiry(1_000_000)).subscribe("cmd", 1).disconnect()
		app := r.connect("app", r.device("acme/app", both("#", "$site/#")))
		for range commands {
			payload := make([]byte, 10_000)
			rand.Read(payload)
			app.pour(&packets.Publish{Topic: "$site/here/cmd", QoS: 1, Payload: payload}, 1)
			time.Sleep(time.Second)
		}
		taken, holds := r.acceptedAfter(time.Second, "acme"), r.streams.DiskHolds()
		if taken == commands || len(holds) != 1 || !holds[0].Commands {
			t.Fatalf("%d commands were taken, and the holds are %+v", taken, holds)
		}
		c := r.connect("c", login, expiry(1_000_000))
		go c.write(c.numbered(0, readings))
		equal(t, "events taken", r.acceptedAfter(5*time.Second, "acme"), taken+readings)
		c.drain()
		equal(t, "events taken once the commands are acknowledged", r.acceptedAfter(time.Minute, "acme"), commands+readings)
	})
}

func TestDevicesRetainedValueWaitsForItsEarlierWillUnderAnyClientID(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		login := r.limited("router", registry.Quota{Rate: 2})
		c := r.connect("first boot", login, leaving("status", 0))
		c.write(c.numbered(0, 10))
		synctest.Wait()
		c.drop()
		r.connect("second boot", login).pour(&packets.Publish{Topic: "status", QoS: 1, Retain: true, Payload: []byte("back")}, 1)
		time.Sleep(20 * time.Second)
		equal(t, "the statuses", strings.Join(payloads(r.connect("").subscribe("$replay/start/status", 1).drain()), " "), "gone back")
	})
}

func TestPublishesAreHeldUpToTheirNumberOrBytes(t *testing.T) {
	if testkit.RanCapped(t, 300) {
		return
	}
	for name, c := range map[string]struct {
		qos              byte
		eventBytes, want int
		// After half the keep-alive the broker reads as far ahead as it will.
		after time.Duration
	}{
		"256":                {1, 512, 256, 0},
		"256 KiB":            {1, 4 << 10, 64, 0},
		"no more at QoS 1":   {1, 4 << 10, 64, time.Minute},
		"8 MiB at QoS 0":     {0, 64 << 10, 128, time.Minute},
		"over 256, at QoS 0": {0, 16 << 10, 512, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *rig) {
				payload := make([]byte, c.eventBytes-int(eventBytes(&store.Event{Topic: "a", Client: "c"})))
				flood := r.connect("c", r.limited("router", registry.Quota{Rate: 1}), keepAlive(30))
				flood.pour(&packets.Publish{Topic: "a", QoS: c.qos, Payload: payload}, 3*c.want)
				r.acceptedAfter(c.after, "default")
				equal(t, "the bytes that are held", int(r.parked.Used()), c.want*c.eventBytes)
			})
		})
	}
}
