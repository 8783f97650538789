package carrier

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"io"
	"math/rand/v2"
	"net"
	"net/url"
	"testing"
	"time"

	"go.uber.org/goleak"

	"weir/internal/relay"
	"weir/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func keyOf(seed byte) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize))
}

func publicOf(seed byte) ed25519.PublicKey { return keyOf(seed).Public().(ed25519.PublicKey) }

const hubSeed, siteSeed, otherSeed = 1, 2, 3

var hubKey = publicOf(hubSeed)

var must = testkit.NoError

// newEndpoint returns one that resolves no name and uses no proxy.
func newEndpoint(t *testing.T, opts Options) *Endpoint {
	t.Helper()
	e, err := New(opts)
	must(t, err)
	e.lookUp = hosts(nil)
	e.proxyFor = func(string) (*url.URL, error) { return nil, nil }
	t.Cleanup(func() { must(t, e.Close()) })
	return e
}

func hosts(known map[string][]string) func(context.Context, string) ([]net.IPAddr, error) {
	return func(_ context.Context, host string) (ips []net.IPAddr, err error) {
		for _, ip := range known[host] {
			ips = append(ips, net.IPAddr{IP: net.ParseIP(ip)})
		}
		if ips == nil {
			err = &net.DNSError{Name: host, Err: "no such host"}
		}
		return ips, err
	}
}

// loopbackHub listens on real sockets.
func loopbackHub(t *testing.T, adjust ...func(*Options)) (hub *Endpoint, address string) {
	t.Helper()
	udp, tcp, err := relay.Listen()
	must(t, err)
	t.Cleanup(func() {
		must(t, udp.Close())
		must(t, unlessClosed(tcp.Close()))
	})
	opts := Options{Key: keyOf(hubSeed), UDP: udp, TCP: tcp}
	for _, f := range adjust {
		f(&opts)
	}
	return newEndpoint(t, opts), tcp.Addr().String()
}

func eachTransport(t *testing.T, test func(t *testing.T, transport string)) {
	for _, transport := range []string{QUIC, TCP} {
		t.Run(transport, func(t *testing.T) { test(t, transport) })
	}
}

// join returns both ends of a new connection by one route, neither of them trusted.
func join(t *testing.T, site, hub *Endpoint, r route) (up, down *conn) {
	t.Helper()
	up, err := site.attempt(t.Context(), hubKey, r)
	must(t, err)
	accepted, err := hub.Accept(t.Context())
	must(t, err)
	return up, accepted.(*conn)
}

func trusted(up, down *conn) (*conn, *conn) {
	up.Trust()
	down.Trust()
	return up, down
}

func noise(seed byte, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b) // never fails
	return b
}

// transfer sends bytes on a channel, checks that they arrive, and returns how long that took.
func transfer(t *testing.T, from, to Conn, channel, size int) time.Duration {
	t.Helper()
	began, sent, got := time.Now(), noise(byte(channel), size), make([]byte, size)
	written := make(chan error, 1)
	go func() {
		_, err := from.Channel(channel).Write(sent)
		written <- err
	}()
	if _, err := io.ReadFull(to.Channel(channel), got); err != nil {
		t.Errorf("reading channel %d: %v", channel, err)
	} else if err := <-written; err != nil || !bytes.Equal(sent, got) {
		t.Errorf("channel %d did not deliver what was written: %v", channel, err)
	}
	return time.Since(began)
}

var filler = make([]byte, 256<<10)

// flood writes to a channel until the connection ends.
func flood(c Conn, channel int) {
	for {
		if _, err := c.Channel(channel).Write(filler); err != nil {
			return
		}
	}
}

// drain reads a channel until the connection ends.
func drain(c Conn, channel int) { _, _ = io.Copy(io.Discard, c.Channel(channel)) }

func (b *budget) inUse() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}
