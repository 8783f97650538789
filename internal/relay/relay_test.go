package relay

import (
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"go.uber.org/goleak"

	"weir/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var must = testkit.NoError

// toEcho returns a relay to a server that returns what it gets.
func toEcho(t *testing.T, delay time.Duration) *Relay {
	udp, tcp, err := Listen()
	must(t, err)
	go func() {
		for buf := make([]byte, maxPacket); ; {
			n, from, err := udp.ReadFrom(buf)
			if err != nil {
				return
			}
			_, _ = udp.WriteTo(buf[:n], from)
		}
	}()
	go func() {
		for {
			c, err := tcp.Accept()
			if err != nil {
				return
			}
			go func() {
				_, _ = io.Copy(c, c)
				_ = c.Close()
			}()
		}
	}()
	r, err := Start(tcp.Addr().String(), delay)
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(r.Close(), udp.Close(), tcp.Close())) })
	return r
}

func dial(t *testing.T, protocol string, r *Relay) net.Conn {
	c, err := net.Dial(protocol, r.Address())
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	return c
}

func send(t *testing.T, c net.Conn) {
	_, err := c.Write([]byte{1})
	must(t, err)
}

func arrives(t *testing.T, c net.Conn, within time.Duration) bool {
	must(t, c.SetReadDeadline(time.Now().Add(within)))
	_, err := c.Read(make([]byte, 1))
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return false
	}
	must(t, err)
	return true
}

const brief, ample = 100 * time.Millisecond, 10 * time.Second

func TestBothProtocolsAreDelayedAndCutSilently(t *testing.T) {
	const delay = 20 * time.Millisecond
	for _, protocol := range []string{"udp", "tcp"} {
		r := toEcho(t, delay)
		c := dial(t, protocol, r)
		for range 2 {
			began := time.Now()
			if send(t, c); !arrives(t, c, ample) || time.Since(began) < 2*delay {
				t.Errorf("%s took %v", protocol, time.Since(began))
			}
		}
		r.SetCut(true)
		late := dial(t, protocol, r)
		for _, c := range []net.Conn{c, late} {
			if send(t, c); arrives(t, c, brief) {
				t.Errorf("%s passed a cut", protocol)
			}
		}
		r.SetCut(false)
		for _, c := range []net.Conn{c, late} {
			if protocol == "udp" {
				send(t, c)
			}
			if !arrives(t, c, ample) {
				t.Errorf("%s did not come back", protocol)
			}
		}
	}
}

func TestBlockingUDPLeavesTCP(t *testing.T) {
	r := toEcho(t, 0)
	r.SetUDPBlocked(true)
	udp, tcp := dial(t, "udp", r), dial(t, "tcp", r)
	send(t, udp)
	if send(t, tcp); !arrives(t, tcp, ample) || arrives(t, udp, brief) {
		t.Error("the wrong protocol passed")
	}
}

func TestLossAppliesInEachDirection(t *testing.T) {
	r := toEcho(t, 0)
	r.SetLoss(0.5)
	c := dial(t, "udp", r)
	for range 200 {
		send(t, c)
	}
	back := 0
	for back < 30 && arrives(t, c, ample) || arrives(t, c, brief) {
		back++
	}
	if back < 30 || back > 70 {
		t.Errorf("%d of 200 came back", back)
	}
}
