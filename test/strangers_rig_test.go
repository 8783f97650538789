package test

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
)

// habit is how a stranger behaves: it says its opening, and then one piece after another for ever.
type habit struct {
	secure         *tls.Config
	opening, piece string
}

const meshPing = "\x30\x00\x08AAAAAAAA"

var (
	// silent never says anything.
	silent = habit{}
	// slowHello announces a TLS record of 4,096 bytes, with a hello that fills it.
	slowHello = habit{opening: "\x16\x03\x01\x10\x00\x01\x00\x0f\xfc", piece: "\x03"}
)

// slowConnect has sent so much of a CONNECT of 16,384 bytes.
func slowConnect(secure *tls.Config, sentBytes int) habit {
	return habit{secure, "\x10\x80\x80\x01" + strings.Repeat("x", sentBytes), "x"}
}

// loiterers are the strangers at one TCP port.
type loiterers struct {
	address string
	habits  []habit
	dialled int
	open    map[net.Conn]habit
}

// loiter returns once count strangers have dialled. Until ctx ends they trickle, and more keep coming.
// Half of the first have the address of the test's real clients, as they would behind one NAT.
func loiter(ctx context.Context, t testing.TB, gone *sync.WaitGroup, address string, count int, habits ...habit) {
	const pause, newcomers = 2 * time.Second, 50
	l := &loiterers{address: address, habits: habits, open: map[net.Conn]habit{}}
	for i := range count {
		l.dial(ctx, t, byte(1+i%2))
	}
	gone.Go(func() {
		for tick := time.Tick(pause); ctx.Err() == nil; <-tick {
			l.trickle()
			for range min(newcomers, count-len(l.open)) {
				l.dial(ctx, t, 2)
			}
		}
		for c := range l.open {
			l.drop(c)
		}
	})
}

func (l *loiterers) dial(ctx context.Context, t testing.TB, host byte) {
	h := l.habits[l.dialled/2%len(l.habits)]
	l.dialled++
	c, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, host)}, Timeout: patience}).DialContext(ctx, "tcp", l.address)
	if err != nil {
		if ctx.Err() == nil {
			t.Errorf("the port takes no more connections: %v", err)
		}
		return
	}
	if h.secure != nil {
		c = tls.Client(c, h.secure)
	}
	l.open[c] = h
	l.say(c, h.opening)
}

func (l *loiterers) trickle() {
	for c, h := range l.open {
		l.say(c, h.piece)
	}
}

// say drops a connection that the node has closed, which it may do to any stranger.
func (l *loiterers) say(c net.Conn, text string) {
	err := c.SetDeadline(time.Now().Add(patience))
	if err == nil && text != "" {
		_, err = c.Write([]byte(text))
	}
	if err != nil {
		l.drop(c)
	}
}

func (l *loiterers) drop(c net.Conn) {
	_ = c.Close() // the node may have reset it
	delete(l.open, c)
}

// unknownNode shakes hands with a mesh port under a key that nobody has invited.
func unknownNode(t testing.TB) *tls.Config {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	check(t, err)
	der, err := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), public, private)
	check(t, err)
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, NextProtos: []string{"weir/1"}, InsecureSkipVerify: true}
}

// loiterOverQUIC has count strangers dial. Half stall in the handshake, and the others never greet.
func loiterOverQUIC(ctx context.Context, t testing.TB, gone *sync.WaitGroup, address string, count int) {
	socket, err := net.ListenPacket("udp", "127.0.0.2:0")
	check(t, err)
	to, err := net.ResolveUDPAddr("udp", address)
	check(t, err)
	transport, mute := &quic.Transport{Conn: socket}, unknownNode(t)
	var dialling sync.WaitGroup
	for i := range count {
		secure, reached := mute.Clone(), make(chan struct{})
		arrive := sync.OnceFunc(func() { close(reached) })
		if i >= count/2 {
			secure.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
				arrive()
				<-ctx.Done()
				return nil, ctx.Err()
			}
		}
		dialling.Go(func() {
			defer arrive()
			_, _ = transport.Dial(ctx, to, secure, nil) // the node may refuse a stranger
		})
		<-reached
	}
	gone.Go(func() {
		<-ctx.Done()
		dialling.Wait()
		if err := cmp.Or(transport.Close(), socket.Close()); err != nil {
			t.Error(err)
		}
	})
}
