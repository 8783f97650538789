package test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"weir/internal/testkit"
)

const (
	stateCeilingBytes = 1 << 30
	stateValueBytes   = 60_000
)

// stateValue does not compress, and i alone decides it.
func stateValue(i int) string {
	value, source := make([]byte, stateValueBytes), rand.New(rand.NewPCG(uint64(i), 0))
	for j := range value {
		value[j] = byte(source.Uint32())
	}
	return string(value)
}

// fillHalfOfState offers four times what fits, and returns how many values were taken.
func fillHalfOfState(b *testing.B, what string, offer func(i int) (verdict int)) (taken int) {
	const fit, quotaExceeded = stateCeilingBytes / 2 / stateValueBytes, 0x97
	for i := range 4 * fit {
		if verdict := offer(i); verdict&0x80 == 0 && taken == i {
			taken++
		} else {
			equal(b, "the answer past the limit", verdict, quotaExceeded)
		}
	}
	if taken < fit*99/100 || taken > fit*101/100 {
		b.Fatalf("%d %s were taken, where %d payloads would fill half of the state", taken, what, fit)
	}
	return taken
}

func (c *rawClient) retain(i int) int {
	c.send(rawPacket(0x33, prefixed(fmt.Sprint("value/", i)), "\x00\x01\x00", stateValue(i)))
	return c.verdict()
}

// leaveWill stores a session with a will that is due a day after the client has gone.
func (n *node) leaveWill(i int) int {
	const withWill, day = "\x05\x06\x00\x00", "\x00\x01\x51\x80"
	c := n.rawClient(n.anonymous())
	defer func() { check(n.t, c.Close()) }()
	c.send(rawPacket(0x10, prefixed("MQTT"), withWill, "\x05\x11"+day, prefixed(fmt.Sprint("s", i)), "\x05\x18"+day, prefixed("gone"), prefixed(stateValue(i))))
	return c.verdict()
}

// BenchmarkLimitOfState has a disk of which a sixteenth would be twice the ceiling. It fails as a test would.
func BenchmarkLimitOfState(b *testing.B) {
	const maxGrowthMB = 2000
	for b.Loop() {
		n := newNode(b, "--allow-anonymous", "--max-disk", "32GiB")
		judge := n.capMemoryUntil(maxGrowthMB)
		values := fillHalfOfState(b, "retained values", n.connectedRaw(n.anonymous(), "").retain)
		wills := fillHalfOfState(b, "wills", n.leaveWill)
		equal(b, "they fit together", (values+wills)*stateValueBytes <= stateCeilingBytes, true)
		n.doctor(b).finds("log", "ok", "intact")
		judge()
		n.kill()
		n.serve()
		startKiB, err := testkit.ProcessFigure(n.Process.Pid, "status", "VmHWM")
		check(b, err)
		b.ReportMetric(startKiB*1024/1e6, "MB-to-start")
		equal(b, "a start takes no more memory", startKiB*1024/1e6 <= maxGrowthMB, true)
		equal(b, "sessions after a crash", n.status().MQTT.Sessions, wills)
		c := n.connectedRaw(n.anonymous(), "")
		for i := range values {
			topic := fmt.Sprint("value/", i)
			equal(b, "subscribing", c.subscribe(topic), 0)
			_, body := c.next()
			equal(b, topic, string(body), prefixed(topic)+"\x00"+stateValue(i))
		}
		equal(b, "a replacement is no refusal", c.retain(0)&0x80, 0)
		equal(b, "a plain event is no refusal", c.publish("a/b", "", "")&0x80, 0)
	}
}
