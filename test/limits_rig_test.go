package test

import (
	"bufio"
	bin "encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"weir/internal/lean"
	"weir/internal/testkit"
)

// capMemory fails the test if the node's memory grows by more than so much before the test ends.
func (n *node) capMemory(maxGrowthMB float64) *node {
	n.capMemoryUntil(maxGrowthMB)
	return n
}

// capMemoryUntil is capMemory for a test that ends the node, and calls judge first.
func (n *node) capMemoryUntil(maxGrowthMB float64) (judge func()) {
	needsLinux(n.t)
	n.status() // it has started in full
	return testkit.CapMemory(n.t, n.Process.Pid, maxGrowthMB)
}

// rawClient speaks MQTT 5 byte by byte, since a library would keep to the limits.
type rawClient struct {
	net.Conn
	t     testing.TB
	in    *bufio.Reader
	login lean.Target
}

func (n *node) rawClient(login lean.Target) *rawClient {
	conn, err := net.Dial("tcp", n.MQTT)
	check(n.t, err)
	n.t.Cleanup(func() { _ = conn.Close() }) // the test may have closed it
	check(n.t, conn.SetDeadline(time.Now().Add(patience)))
	return &rawClient{conn, n.t, bufio.NewReader(conn), login}
}

func prefixed(text string) string {
	return string(bin.BigEndian.AppendUint16(nil, uint16(len(text)))) + text
}

func varint(n int) string { return string(bin.AppendUvarint(nil, uint64(n))) }

func rawPacket(first byte, parts ...string) string {
	body := strings.Join(parts, "")
	return string([]byte{first}) + varint(len(body)) + body
}

// will is the part of a CONNECT, with a payload of so many bytes.
func will(topic string, payloadBytes int) string {
	return "\x00" + prefixed(topic) + prefixed(strings.Repeat("w", payloadBytes))
}

// send leaves it to the answer, or the lack of one, to tell whether the node has hung up meanwhile.
func (c *rawClient) send(packet string) {
	_ = c.SetDeadline(time.Now().Add(patience))
	_, _ = io.WriteString(c, packet)
}

// next returns a packet's type and body, or zero if the node has hung up.
func (c *rawClient) next() (kind byte, body []byte) {
	c.t.Helper()
	first, err := c.in.ReadByte()
	if timeout, ok := errors.AsType[net.Error](err); err != nil && (!ok || !timeout.Timeout()) {
		return 0, nil
	}
	check(c.t, err)
	size, err := bin.ReadUvarint(c.in)
	check(c.t, err)
	body = make([]byte, size)
	_, err = io.ReadFull(c.in, body)
	check(c.t, err)
	return first >> 4, body
}

// hungUp stands in for a reason code.
const hungUp = -1

// verdict returns the highest reason code of the next answer, be that a CONNACK, PUBACK, SUBACK or DISCONNECT.
func (c *rawClient) verdict() int {
	c.t.Helper()
	const connack, puback, suback, disconnect = 2, 4, 9, 14
	for {
		switch kind, body := c.next(); kind {
		case 0:
			return hungUp
		case connack:
			return int(body[1])
		case puback:
			return int(append(body, 0)[2])
		case suback:
			properties, n := bin.Uvarint(body[2:])
			return int(slices.Max(body[2+n+int(properties):]))
		case disconnect:
			return int(body[0])
		}
	}
}

func (c *rawClient) connect(id, will string) int {
	c.t.Helper()
	flags, login := byte(2), ""
	if will != "" {
		flags |= 4
	}
	if c.login.Username != "" {
		flags, login = flags|0xc0, prefixed(c.login.Username)+prefixed(c.login.Password)
	}
	c.send(rawPacket(0x10, prefixed("MQTT"), string([]byte{5, flags, 0, 0, 0}), prefixed(id), will, login))
	return c.verdict()
}

func (c *rawClient) publish(topic, properties, payload string) int {
	c.t.Helper()
	c.send(rawPacket(0x32, prefixed(topic), "\x00\x01", varint(len(properties)), properties, payload))
	return c.verdict()
}

func (c *rawClient) subscribe(filters ...string) int {
	c.t.Helper()
	return c.subscribeAt(0, filters...)
}

func (c *rawClient) subscribeAt(options byte, filters ...string) int {
	c.t.Helper()
	parts := []string{"\x00\x01\x00"}
	for _, filter := range filters {
		parts = append(parts, prefixed(filter), string([]byte{options}))
	}
	c.send(rawPacket(0x82, parts...))
	return c.verdict()
}

// pour writes an opening and then a piece so many times, and returns how many went before the node stopped reading or hung up.
// A node that is only slow passes for one that has stopped, so a busy machine can weaken a test but not fail it.
func pour(conn net.Conn, opening, piece string, times int) (poured int) {
	const stalled = 2 * time.Second
	write := func(data []byte) bool {
		err := conn.SetWriteDeadline(time.Now().Add(stalled))
		if err == nil {
			_, err = conn.Write(data)
		}
		return err == nil
	}
	if data := []byte(piece); write([]byte(opening)) {
		for poured < times && write(data) {
			poured++
		}
	}
	return poured
}

// pourIntoAll is pour for many connections at once.
func pourIntoAll(conns []net.Conn, opening, piece string, times int) {
	var pouring sync.WaitGroup
	for _, conn := range conns {
		pouring.Go(func() { pour(conn, opening, piece, times) })
	}
	pouring.Wait()
}

// countHangUps returns a count of the connections that the node has closed so far.
func countHangUps(conns []net.Conn) *atomic.Int64 {
	closed := new(atomic.Int64)
	for _, conn := range conns {
		go func() {
			_, _ = io.Copy(io.Discard, conn) // a reset is a hang-up too
			closed.Add(1)
		}()
	}
	return closed
}

func (n *node) connectedRaw(login lean.Target, id string) *rawClient {
	c := n.rawClient(login)
	equal(n.t, "connecting", c.connect(id, ""), 0)
	return c
}

// isHeard requires that the next packet is the answer to a new ping.
func (c *rawClient) isHeard() {
	c.t.Helper()
	const pingResponse = 13
	c.send("\xc0\x00")
	kind, _ := c.next()
	equal(c.t, "the kind of packet after a ping", kind, pingResponse)
}

func packetID(i int) string { return string(bin.BigEndian.AppendUint16(nil, uint16(1+i))) }

func (n *node) publishLarge(topic string, events, bytes int) {
	c, payload := n.connectedRaw(n.anonymous(), ""), strings.Repeat("x", bytes)
	for range events {
		equal(n.t, "the answer is no refusal", c.publish(topic, "", payload)&0x80, 0)
	}
	check(n.t, c.Close())
}
