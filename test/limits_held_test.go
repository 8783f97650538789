package test

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"weir/internal/lean"
)

// This file has the limits on what MQTT clients can make a node hold.

func TestPublishesThatWaitForAQuotaAreHeldOnlyUpToTheirNumber(t *testing.T) {
	t.Parallel()
	const limit, far = 256, 500_000
	n := newNode(t, "--allow-anonymous").capMemory(30)
	n.run("tenant set default --max-rate 1").succeeds()
	c, event := n.connectedRaw(n.anonymous(), "flood"), rawPacket(0x30, prefixed("a"), "\x00", strings.Repeat("x", 900))
	c.send(strings.Repeat(event, limit))
	c.isHeard()
	equal(t, "the node has stopped reading", pour(c, "", event, far) < far, true)
}

// fillNodeWithHeldPublishes offers eight times the memory for them, and no client more than it may have held.
func fillNodeWithHeldPublishes(n *node) {
	n.run("tenant set default --max-rate 1").succeeds()
	var conns []net.Conn
	for _, id := range series("c%d", 2000) {
		conns = append(conns, n.connectedRaw(n.anonymous(), id))
	}
	pourIntoAll(conns, "", rawPacket(0x30, prefixed("a"), "\x00", strings.Repeat("x", 2000)), 125)
	n.connectedRaw(n.anonymous(), "quiet").isHeard()
}

func TestLargestPacketThatCanBeAllowedIsTaken(t *testing.T) {
	t.Parallel()
	const limit = 64 << 20
	n := newNode(t, "--allow-anonymous", "--max-disk", "1GB", "--max-packet-size", "64MiB").capMemory(500)
	c := n.connectedRaw(n.anonymous(), "large")
	equal(t, "at the limit", c.publish("a", "", strings.Repeat("x", limit-11))&0x80, 0)
	c.send("\x32" + varint(4*limit-1))
	equal(t, "far above it", c.verdict(), 0x95)
}

// noRetainedValues is an option of a subscription. One that is owed some has its filter stored twice meanwhile.
const noRetainedValues = 0x20

// connectForADay asks for a session that is stored.
func connectForADay(id, will string) string {
	flags := "\x02"
	if will != "" {
		flags = "\x06"
	}
	return rawPacket(0x10, prefixed("MQTT"), "\x05", flags, "\x00\x00", "\x05\x11\x00\x01\x51\x80", prefixed(id), will)
}

func TestStateStopsAtItsShareOfTheDisk(t *testing.T) {
	t.Parallel()
	const budgetBytes, itemBytes, tries = 128_000_000 / 16, 60_000, 2000
	large := strings.Repeat("x", itemBytes)
	for name, limit := range map[string]struct {
		bytes int
		try   func(c *rawClient, name string) int
	}{
		"retained values": {budgetBytes / 2, func(c *rawClient, name string) int {
			equal(c.t, "connecting", c.connect("", ""), 0)
			c.send(rawPacket(0x33, prefixed(name), "\x00\x01\x00", large))
			return c.verdict()
		}},
		"wills": {budgetBytes, func(c *rawClient, name string) int { return c.connect(name, will("w", itemBytes)) }},
		"sessions": {budgetBytes, func(c *rawClient, name string) int {
			c.send(connectForADay(name, ""))
			if code := c.verdict(); code != 0 {
				return code
			}
			return c.subscribeAt(noRetainedValues, series("%6000d", itemBytes/6000)...)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			n, taken := newNode(t, "--allow-anonymous", "--max-disk", "128MB").capMemory(110), 0
			for _, name := range series("n%d", tries) {
				c := n.rawClient(n.anonymous())
				if code := limit.try(c, name); code&0x80 == 0 {
					taken += itemBytes
				} else {
					equal(t, "the refusal", code, 0x97)
					check(t, c.Close())
				}
			}
			if taken < limit.bytes*3/4 || taken > limit.bytes {
				t.Errorf("%d bytes were taken, where the limit is %d", taken, limit.bytes)
			}
		})
	}
}

func TestCostliestHashesTakeTurns(t *testing.T) {
	t.Parallel()
	const devices = 16 // whose hashes take 1 GiB together
	n := newNode(t).capMemory(350)
	admin, hash := n.bearer("admin"), "$argon2id$v=19$m=65536,t=1,p=1$c2FsdHNhbHQ$"+strings.Repeat("A", 43)
	var asking sync.WaitGroup
	defer asking.Wait()
	for i := range devices {
		admin.send("POST /v1/import", fmt.Sprintf(`{"devices": [{"name": "d%d", "hash": %q}]}`, i, hash)).works(t, "a device")
	}
	for _, name := range series("d%d", devices) {
		guesser := n.callerWith(basic(lean.Target{Username: name, Password: "wrong"}))
		asking.Go(func() {
			if r, err := guesser.try("POST /v1/publish?topic=a", nil); err != nil || r.status != http.StatusUnauthorized {
				t.Errorf("got %d %s, %v", r.status, r.body, err)
			}
		})
	}
}

// atOnce has the node find all that send has sent at the same moment.
func (n *node) atOnce(send func()) {
	n.signal(syscall.SIGSTOP)
	defer n.signal(syscall.SIGCONT)
	send()
}

func TestStateStopsAtItsShareWhenManyAskAtOnce(t *testing.T) {
	t.Parallel()
	const budgetBytes, itemBytes, clients = 64_000_000 / 16, 64_000, 250
	var filters string
	for _, filter := range series("%8000d", itemBytes/8000) {
		filters += prefixed(filter) + "\x00"
	}
	for name, prepare := range map[string]func(c *rawClient, id string) (packet string){
		"wills": func(_ *rawClient, id string) string { return connectForADay(id, will("w", itemBytes)) },
		"retained values": func(c *rawClient, id string) string {
			equal(c.t, "connecting", c.connect(id, ""), 0)
			return rawPacket(0x33, prefixed(id), "\x00\x01\x00", strings.Repeat("x", itemBytes))
		},
		"subscriptions": func(c *rawClient, id string) string {
			c.send(connectForADay(id, ""))
			equal(c.t, "connecting", c.verdict(), 0)
			return rawPacket(0x82, "\x00\x01\x00", filters)
		},
	} {
		t.Run(name, func(t *testing.T) {
			n, packets := newNode(t, "--allow-anonymous", "--max-disk", "64MB").capMemory(150), map[*rawClient]string{}
			for _, id := range series("c%d", clients) {
				c := n.rawClient(n.anonymous())
				packets[c] = prepare(c, id)
			}
			n.atOnce(func() {
				for c, packet := range packets {
					c.send(packet)
				}
			})
			taken := 0
			for c := range packets {
				if code := c.verdict(); code&0x80 == 0 {
					taken += itemBytes
				} else {
					equal(t, "the refusal", code, 0x97)
				}
			}
			if taken == 0 || taken > budgetBytes {
				t.Errorf("%d bytes were taken, where the limit is %d", taken, budgetBytes)
			}
			equal(t, "the answer to a publish is no refusal", n.connectedRaw(n.anonymous(), "").publish("a", "", "")&0x80, 0)
		})
	}
}
