package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"weir/internal/lean"
)

func levels(n int) string { return strings.Repeat("a/", n-1) + "a" }

func series(format string, count int) (all []string) {
	for i := range count {
		all = append(all, fmt.Sprintf(format, i))
	}
	return all
}

// subscribeInParts returns the first refusal, or zero.
func (c *rawClient) subscribeInParts(filters []string) (code int) {
	for part := range slices.Chunk(filters, 100) {
		if code = c.subscribe(part...); code != 0 {
			break
		}
	}
	return code
}

func TestMQTTWorksAtEachLimitAndRefusesCheaplyFarAbove(t *testing.T) {
	t.Parallel()
	n := newNode(t, "--allow-anonymous").capMemory(150)
	text := func(bytes int) string { return strings.Repeat("x", bytes) }
	admin := n.bearer("admin")
	for _, name := range series("g%d", 200) {
		admin.send("POST /v1/groups", `{"name": "`+name+`", "stream": "events", "filter": "none"}`).works(t, "a group")
	}
	for _, limit := range []struct {
		name          string
		at, far, code int
		try           func(c *rawClient, size int) int
	}{
		{"packet", 1 << 20, 256 << 20, 0x95, func(c *rawClient, size int) int {
			if size > 1<<20 {
				c.send("\x32" + varint(size-1)) // the header must be enough
				return c.verdict()
			}
			return c.publish("a", "", text(size-10))
		}},
		{"topic bytes", 8192, 65_535, 0x90, func(c *rawClient, size int) int { return c.publish(text(size), "", "") }},
		{"topic levels", 200, 4000, 0x90, func(c *rawClient, size int) int { return c.publish(levels(size), "", "") }},
		{"filter bytes", 8192, 65_535, 0x8f, func(c *rawClient, size int) int { return c.subscribe(text(size)) }},
		{"filter levels", 200, 4000, 0x8f, func(c *rawClient, size int) int { return c.subscribe(levels(size)) }},
		{"topic alias", 128, 65_535, 0x94, func(c *rawClient, size int) int {
			return c.publish("a", string([]byte{0x23, byte(size >> 8), byte(size)}), "")
		}},
		{"filters in a packet", 10_000, 100_000, 0x97, func(c *rawClient, size int) int { return c.subscribe(series("%d", size)...) }},
		{"subscriptions", 10_000, 100_000, 0x97, func(c *rawClient, size int) int { return c.subscribeInParts(series("s/%d", size)) }},
		{"bytes of filters", 128, 1280, 0x97, func(c *rawClient, size int) int { return c.subscribeInParts(series("%8192d", size)) }},
		{"levels of filters", 500, 2000, 0x97, func(c *rawClient, size int) int { return c.subscribeInParts(series(levels(199)+"/%d", size)) }},
		{"replays", 64, 5000, 0x97, func(c *rawClient, size int) int { return c.subscribe(series("$replay/now/r/%d", size)...) }},
		{"groups", 64, 200, 0x97, func(c *rawClient, size int) int {
			if code := c.subscribeAt(1, series("$group/g%d", size)...); code != 1 {
				return code
			}
			return 0
		}},
		{"unanswered publishes", 1024, 60_000, 0x93, func(c *rawClient, size int) int {
			var packets strings.Builder
			for i := range size {
				packets.WriteString(rawPacket(0x34, prefixed("a"), packetID(i), "\x00")) // at QoS 2, and never released
			}
			c.send(packets.String() + rawPacket(0x82, packetID(size), "\x00", prefixed("b"), "\x00"))
			return c.verdict()
		}},
	} {
		for _, step := range [][2]int{{limit.at, 0}, {limit.far, limit.code}} {
			c := n.rawClient(n.anonymous())
			equal(t, "connecting", c.connect("one", ""), 0)
			equal(t, fmt.Sprint("the answer to ", limit.name, " of ", step[0]), limit.try(c, step[0]), step[1])
		}
	}

	connect := func(id, will string) int { return n.rawClient(n.anonymous()).connect(id, will) }
	equal(t, "the longest client id", connect(text(1024), ""), 0)
	equal(t, "a longer one", connect(text(65_535), ""), 0x85)
	equal(t, "the largest CONNECT", connect("large", "\xff\xff\x03\x09"+prefixed(text(65_532))+prefixed("w")+prefixed(text(65_500))), 0)
	huge := n.rawClient(n.anonymous())
	huge.send("\x10" + varint(200<<20))
	equal(t, "the header of a larger one", huge.verdict(), hungUp)

	password := n.device("app")
	password.Password = strings.Repeat("a.", 2) + text(65_000)
	equal(t, "a password or token far too long", n.rawClient(password).connect("app", ""), 0x86)
}

func TestConnectionsPastTheLimitAreRefusedUntilOneLeaves(t *testing.T) {
	t.Parallel()
	const limit = 20
	n := newNode(t, "--allow-anonymous", "--max-connections", fmt.Sprint(limit)).capMemory(50)
	var last *lean.Conn
	for range limit {
		last = connected(t, n.anonymous())
	}
	for _, id := range series("late%d", 20*limit) {
		c := n.rawClient(n.anonymous())
		equal(t, "one too many", c.connect(id, ""), 0x97)
		check(t, c.Close())
	}
	check(t, last.Disconnect())
	eventually(t, "there is room again", func() bool { return getsIn(n.anonymous()) })
}

func TestClientThatNeverReadsIsClosed(t *testing.T) {
	t.Parallel()
	n := newNode(t, "--allow-anonymous").capMemory(80)
	c := n.rawClient(n.anonymous())
	equal(t, "connecting", c.connect("deaf", ""), 0)
	// Each is answered with a byte for every filter. The kernel's buffers take some megabytes first.
	request := rawPacket(0xa2, "\x00\x01\x00", strings.Repeat(prefixed("a"), 10_000))
	for sent := 0; sent < 5000 && (sent%50 != 0 || n.status().MQTT.Connected > 0); sent++ {
		c.send(request)
	}
	n.awaitLog("bytes of answers unread")
}

func TestDeliveriesStopAtTheirNumberUntilSomeAreAcknowledged(t *testing.T) {
	t.Parallel()
	const events = 100_000
	n := newNode(t, "--allow-anonymous").capMemory(150)
	c, member := n.connectedRaw(n.anonymous(), "slow"), n.connectedRaw(n.anonymous(), "member")
	for c, filter := range map[*rawClient]string{c: "load/0", member: "$share/s/load/0"} {
		equal(t, "the QoS that is granted", c.subscribeAt(1, filter), 1)
	}
	_, err := lean.Load{Devices: 1, InFlight: 500, Events: events}.Publish(n.anonymous(), nil)
	check(t, err)
	for c, limit := range map[*rawClient]int{c: 8192, member: 256} {
		c.send(rawPacket(0x40, c.receivesExactly(limit, "load/0")))
		c.receivesExactly(1, "load/0")
	}
}

func (c *rawClient) receivesExactly(count int, topic string) (lastID string) {
	c.t.Helper()
	const publish = 3
	for range count {
		kind, body := c.next()
		equal(c.t, "the kind of packet", kind, publish)
		lastID = string(body[len(prefixed(topic)):][:2])
	}
	c.isHeard()
	return lastID
}

func TestDeliveriesAtQoS2StopAtTheirNumber(t *testing.T) {
	t.Parallel()
	n := newNode(t, "--allow-anonymous").capMemory(50)
	recent, old := n.connectedRaw(n.anonymous(), "recent"), n.rawClient(n.anonymous())
	equal(t, "the QoS that is granted", recent.subscribeAt(2, "a"), 2)
	old.send(rawPacket(0x10, prefixed("MQTT"), "\x04\x02\x00\x00", prefixed("old")) + rawPacket(0x82, "\x00\x01", prefixed("a"), "\x02"))
	equal(t, "connecting with MQTT 3", old.verdict(), 0)
	_, suback := old.next()
	equal(t, "its SUBACK", string(suback), "\x00\x01\x02")
	publisher := n.connectedRaw(n.anonymous(), "publisher")
	for i := range 1000 {
		publisher.send(rawPacket(0x34, prefixed("a"), packetID(i), "\x00"))
	}
	eventually(t, "the events are stored", func() bool { return n.stored() == 1000 })
	recent.receivesExactly(256, "a")
	old.receivesExactly(10, "a")
}
