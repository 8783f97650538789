package bridge

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"weir/internal/testkit"
	"weir/internal/wake"
)

// A panic while reading from a broker would end the whole node.
func FuzzWhatABrokerSends(f *testing.F) {
	for _, seed := range []string{
		"\x20\x06\x00\x00\x03\x21\x00\x14", "\x32\x0f\x00\x01a\x00\x01\x07\x26\x00\x01k\x00\x01vhi", "\x40\x02\x00\x01", "\x40\x03\x00\x01\x87",
		"\x90\x04\xff\xff\x00\x01", "\xb0\x04\xff\xff\x00\x00", "\xe0\x00", "\xe0\x01\x8e", "\xd0\x00", "\x32\xff\xff\xff\xff\x7f",
	} {
		f.Add([]byte(seed))
	}
	b := &bridge{opts: &Options{MaxEventBytes: 64}}
	f.Fuzz(func(t *testing.T, data []byte) {
		c := &conn{reader: bufio.NewReader(bytes.NewReader(data)), maxReadBytes: headBytes}
		for p, excess, err := c.read(); err == nil; p, excess, err = c.read() {
			switch p := p.(type) {
			case *packets.Connack:
				if terms := termsOf(p); terms.receiveMaximum < 1 || terms.keepAlive <= 0 || terms.qos > 1 {
					t.Fatalf("terms on which no sender can work: %+v", terms)
				}
			case *packets.Publish:
				if a := b.arrivalOf(p, excess); a.fault == nil && a.size() > b.opts.MaxEventBytes {
					t.Fatalf("an event of %d bytes is let in", a.size())
				}
			case *packets.Puback:
				t.Log(reasonOf(p.ReasonCode, p.Properties))
			case *packets.Suback:
				t.Log(reasonOf(0, p.Properties))
			case *packets.Disconnect:
				t.Log(reasonOf(p.ReasonCode, p.Properties))
			}
		}
	})
}

func TestAConnectionIsGivenUpAfter60SecondsOfSilence(t *testing.T) {
	for name, c := range map[string]struct {
		broker func(net.Conn)
		work   func(*session) error
	}{
		"the broker reads pings and answers no more": {func(far net.Conn) {
			go func() { _, _ = io.Copy(io.Discard, far) }() // until the pipe is closed
			_, _ = new(packets.Pingresp).WriteTo(far)
		}, func(s *session) error {
			go func() { _ = s.keepAlive() }() // the reader fails first
			return s.read()
		}},
		"the broker reads no more": {func(far net.Conn) {
			_, _ = far.Read(make([]byte, chunkBytes))
		}, func(s *session) error {
			return s.conn.send(&packets.Publish{Topic: "a", Payload: make([]byte, 4*chunkBytes), Properties: new(packets.Properties)})
		}},
	} {
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			link := &conn{socket: near, raw: near, terms: termsOf(&packets.Connack{Properties: new(packets.Properties)})}
			defer link.close()
			link.reader, link.writer = bufio.NewReader(patient{link}), bufio.NewWriter(patient{link})
			began := time.Now()
			time.AfterFunc(60*time.Second-time.Millisecond, func() { c.broker(far) })
			err := c.work(&session{conn: link, alive: t.Context(), ponged: wake.NewBell()})
			testkit.Equal(t, name+": timed out", errors.Is(err, os.ErrDeadlineExceeded), true)
			testkit.Equal(t, name+": after", time.Since(began), 2*60*time.Second-time.Millisecond)
		})
	}
}

func TestBridgeToMQTTHas256InFlightByDefault(t *testing.T) {
	p := plan{endpoint: endpoint{protocol: overMQTT}}
	new(Service).fillDefaults(&p)
	testkit.Equal(t, "in flight", p.MaxInFlight, 256)
}

func TestHeldBridgeKeeps4096EventsAtQoS0Or8MiB(t *testing.T) {
	for eventBytes, want := range map[int]int{1: 4096, 2 << 10: 4096, 4 << 10: 2048, 1<<20 - 1: 9, 1 << 20: 8} {
		x, a, kept := newInbox(), arrival{}, 0
		a.Payload = make([]byte, eventBytes)
		for range 100 * want {
			if x.put(a) {
				kept++
			}
		}
		testkit.Equal(t, fmt.Sprint("the events of ", eventBytes, " bytes that are kept"), kept, want)
	}
}

func TestEventIsSetAsideOnceTheBrokerHasHungUpAtItSixTimes(t *testing.T) {
	var s suspect
	for range 5 {
		s.strike(1, io.EOF) // which must not count against the next event
	}
	for failures := 1; failures <= 100; failures++ {
		s.strike(2, io.EOF)
		testkit.Equal(t, fmt.Sprint("it is set aside after ", failures), s.verdict(2) != nil, failures >= 6)
	}
}
