package test

import (
	"net"
	"strings"
	"testing"
)

// It is not parallel, for the descriptors that it takes.
func TestOnlySoManyStrangersMayHaveSentMuch(t *testing.T) {
	const limit, far = 256, 3000
	// A hello of 65,000 bytes, of which three records have come.
	hello := "\x16\x03\x01\x40\x00\x01\x00\xfd\xe8" + strings.Repeat("\x03", 16_380) + strings.Repeat("\x16\x03\x01\x40\x00"+strings.Repeat("\x03", 16_384), 2)
	for name, crowd := range map[string]struct {
		port    func(*node) string
		opening string
	}{
		"CONNECT":         {func(n *node) string { return n.MQTT }, "\x10" + varint(128_000) + strings.Repeat("x", 127_000)},
		"MQTT hello":      {func(n *node) string { return n.MQTTTLS }, hello},
		"Kafka hello":     {func(n *node) string { return n.KafkaTLS }, hello},
		"API hello":       {func(n *node) string { return n.API }, hello},
		"enrolment hello": {func(n *node) string { return n.Enrol }, hello},
	} {
		t.Run(name, func(t *testing.T) {
			n := newKafkaNode(t).capMemory(170)
			var conns []net.Conn
			for range far {
				conn, err := net.Dial("tcp", crowd.port(n))
				check(t, err)
				t.Cleanup(func() { check(t, conn.Close()) })
				conns = append(conns, conn)
				pour(conn, crowd.opening, "", 0)
			}
			closed := countHangUps(conns)
			eventually(t, "the rest are closed", func() bool { return closed.Load() >= far-limit })
		})
	}
}
