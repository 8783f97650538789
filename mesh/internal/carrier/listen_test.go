package carrier

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quic-go/quic-go"

	"weir/internal/testkit"
)

func TestGarbageOnEitherPortIsShruggedOff(t *testing.T) {
	var log bytes.Buffer
	hub, address := loopbackHub(t, func(o *Options) {
		o.Log = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	})
	for seed := range byte(100) {
		for _, protocol := range []string{"udp", "tcp"} {
			c, err := net.Dial(protocol, address)
			must(t, err)
			_, err = c.Write(noise(seed, 1300))
			must(t, errors.Join(err, c.Close()))
		}
	}
	site := newEndpoint(t, Options{Key: keyOf(siteSeed)})
	for _, transport := range []string{QUIC, TCP} {
		up, down := join(t, site, hub, route{address, transport})
		transfer(t, up, down, 0, 100)
	}
	must(t, hub.Close())
	if lines := strings.Count(log.String(), "\n"); lines == 0 || lines > 15 {
		t.Errorf("the log has %d lines", lines)
	}
}

// idleSockets opens so many to the hub, and returns a count of those that it has closed.
func (n *network) idleSockets(count int) *atomic.Int32 {
	var closed atomic.Int32
	for range count {
		c, err := n.connect(n.t.Context(), netip.MustParseAddrPort(hubAddress))
		must(n.t, err)
		go func() {
			_, _ = io.Copy(io.Discard, c)
			hangUp(c)
			closed.Add(1)
		}()
	}
	return &closed
}

// pass lets so much time go by, and all that is due by then happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestIdleSocketsAreBoundedAndShutNodesOutForOnlyTwoSeconds(t *testing.T) {
	simulate(t, 0, func(t *testing.T, n *network) {
		closed := n.idleSockets(maxHandshakes + 10)
		pass(2*time.Second - time.Millisecond)
		if _, err := n.site().attempt(t.Context(), hubKey, route{hubAddress, TCP}); err == nil {
			t.Error("a newcomer took a place too soon")
		}
		testkit.Equal(t, "turned away", closed.Load(), 10)
		pass(time.Millisecond)
		n.pair(TCP)
		synctest.Wait()
		testkit.Equal(t, "turned away or displaced", closed.Load(), 11)
	})
}

func TestATCPHandshakeHasTenSeconds(t *testing.T) {
	simulate(t, 0, func(t *testing.T, n *network) {
		closed := n.idleSockets(1)
		pass(10*time.Second - time.Millisecond)
		testkit.Equal(t, "closed just before", closed.Load(), 0)
		pass(time.Millisecond)
		testkit.Equal(t, "closed", closed.Load(), 1)
	})
}

func TestAQUICHandshakeHasTenSecondsOrFiveOfSilence(t *testing.T) {
	for silent, limit := range map[bool]time.Duration{false: 10 * time.Second, true: 5 * time.Second} {
		simulate(t, 10*time.Millisecond, func(t *testing.T, n *network) {
			// This dialler hears no answer, and goes on repeating its hello for longer than a node would.
			deaf, patient := n.site(), &quic.Config{HandshakeIdleTimeout: time.Minute}
			deaf.outbound.Conn = deafPort{deaf.outbound.Conn.(*packetPort)}
			go func() {
				_, _ = deaf.outbound.Dial(t.Context(), net.UDPAddrFromAddrPort(netip.MustParseAddrPort(hubAddress)), deaf.clientConfig(hubKey), patient)
			}()
			pass(50 * time.Millisecond)
			n.setCut(silent)
			pass(limit - 50*time.Millisecond)
			testkit.Equal(t, fmt.Sprint("handshakes just before ", limit), n.hub.listener.quicHandshakes.Len(), 1)
			pass(50 * time.Millisecond)
			testkit.Equal(t, fmt.Sprint("handshakes just after ", limit), n.hub.listener.quicHandshakes.Len(), 0)
		})
	}
}

func TestUnfinishedQUICHandshakesAreBoundedAndDoNotShutNodesOut(t *testing.T) {
	simulate(t, 10*time.Millisecond, func(t *testing.T, n *network) {
		deaf := n.site()
		deaf.outbound.Conn = deafPort{deaf.outbound.Conn.(*packetPort)}
		for range 2 * calmHandshakes {
			go func() { _, _ = deaf.attempt(t.Context(), hubKey, route{hubAddress, QUIC}) }()
			time.Sleep(time.Millisecond)
		}
		if open := n.hub.listener.quicHandshakes.Len(); open != calmHandshakes {
			t.Errorf("%d handshakes are open", open)
		}
		n.pair(QUIC)
		time.Sleep(2 * handshakeTimeout)
		if open := n.hub.listener.quicHandshakes.Len(); open != 0 {
			t.Errorf("%d handshakes are still open", open)
		}
	})
}

type deafPort struct{ *packetPort }

func (p deafPort) ReadFrom(b []byte) (int, net.Addr, error) {
	for {
		if _, _, err := p.packetPort.ReadFrom(b); err != nil {
			return 0, nil, err
		}
	}
}
