package test

import (
	"crypto/rand"
	"strings"
	"testing"

	"weir/internal/disk"
)

// acknowledgeAll takes deliveries at QoS 1 until each of the topics has come.
func (c *rawClient) acknowledgeAll(topics []string) {
	c.t.Helper()
	for i, topic := range topics {
		_, body := c.next()
		rest, found := strings.CutPrefix(string(body), prefixed(topic))
		if !found {
			c.t.Fatalf("delivery %d is %.40q", i, body)
		}
		c.send(rawPacket(0x40, rest[:2]))
	}
}

func (n *node) resumeSession(id string) *rawClient {
	c := n.rawClient(n.anonymous())
	c.send(rawPacket(0x10, prefixed("MQTT"), "\x05\x00\x00\x00", "\x05\x11\x00\x01\x51\x80", prefixed(id)))
	equal(n.t, "connecting "+id, c.verdict(), 0)
	return c
}

// stallOnRetainedValues has stored sessions subscribe at once, and acknowledge nothing.
func (n *node) stallOnRetainedValues(ids []string) {
	var stalled []*rawClient
	for _, id := range ids {
		stalled = append(stalled, n.resumeSession(id))
	}
	n.atOnce(func() {
		for _, c := range stalled {
			c.send(rawPacket(0x82, "\x00\x01\x00", prefixed("+"), "\x01"))
		}
	})
	for _, c := range stalled {
		equal(n.t, "the QoS that is granted", c.verdict(), 1)
		c.send("\xc0\x00")
		c.next() // a delivery, unless it has none by the time of the ping
	}
}

// A session's record has the topic of each retained value that is in flight. These would take 20 times the budget for state.
func TestUnacknowledgedDeliveriesStopAtTheirShareOfState(t *testing.T) {
	t.Parallel()
	const diskBytes, sessions, values, topicBytes = 64_000_000, 640, 80, 2000
	n := newNode(t, "--allow-anonymous", "--max-disk", "64MB")
	publisher, topics := n.connectedRaw(n.anonymous(), ""), make([]string, values)
	for i := range topics {
		for len(topics[i]) < topicBytes {
			topics[i] += rand.Text()
		}
		publisher.send(rawPacket(0x33, prefixed(topics[i]), "\x00\x01\x00x"))
		equal(t, "the answer is no refusal", publisher.verdict()&0x80, 0)
	}
	ids := series("s%d", sessions)
	judge := n.capMemoryUntil(60)
	n.stallOnRetainedValues(ids)
	judge()
	n.stop() // which stores every session's progress
	used, err := disk.Usage(n.dir)
	if check(t, err); used > diskBytes {
		t.Errorf("the data directory has %d bytes", used)
	}
	n.serve()
	n.resumeSession("newcomer")
	for _, id := range []string{ids[0], ids[sessions/2], ids[sessions-1]} {
		n.resumeSession(id).acknowledgeAll(topics)
	}
	equal(t, "the answer to a publish is no refusal", n.connectedRaw(n.anonymous(), "").publish("a/b", "", "")&0x80, 0)
}
