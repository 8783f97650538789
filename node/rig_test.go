package node

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/storetest"
	"weir/internal/testkit"
	"weir/node/api/client"
)

// moment is how far from a limit the tests try each side of it.
const moment = time.Millisecond

// pipes is a listener that works on synctest's time.
type pipes struct {
	arrivals chan net.Conn
	close    func()
}

func newPipes() *pipes {
	arrivals := make(chan net.Conn)
	return &pipes{arrivals, sync.OnceFunc(func() { close(arrivals) })}
}

func (p *pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p.arrivals; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p *pipes) Close() error {
	p.close()
	return nil
}

func (*pipes) Addr() net.Addr { return &net.TCPAddr{} }

// rig is a whole node on synctest's time, whose HTTP ports are pipes.
type rig struct {
	*Node
	t   testing.TB
	dir string
	// login is the Authorization header of requests to the API, at first that of a full token.
	login string
}

func TestMain(m *testing.M) { storetest.Main(m) }

func withNode(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC))) // a node takes 2000 for a clock that is not set
		r := &rig{t: t, dir: t.TempDir()}
		r.start()
		defer func() { testkit.NoError(t, r.Close()) }()
		r.login = "Bearer " + decode[client.Token](t, r.exchange(r.dial(r.ports.local), "POST /v1/tokens", `{"name": "admin"}`, 0)).Token
		test(t, r)
	})
}

func (r *rig) start() {
	n, err := Start(Config{DataDir: r.dir, Name: "hub", Advertise: []string{"localhost"}, MaxDiskBytes: 1 << 30, MaxPacketBytes: 4 << 20, Log: slog.New(slog.DiscardHandler)})
	testkit.NoError(r.t, err)
	testkit.NoError(r.t, n.ports.local.Close()) // time stands still while anything waits on a real socket
	synctest.Wait()
	r.Node, n.ports = n, ports{local: newPipes(), api: newPipes(), enrol: newPipes()}
	testkit.NoError(r.t, n.serve())
}

// restartAfter is the cheap way through a long time, since a running node has work to do every second.
func (r *rig) restartAfter(d time.Duration) {
	testkit.NoError(r.t, r.Close())
	time.Sleep(d)
	r.start()
}

func (r *rig) dial(port net.Listener) net.Conn {
	near, far := net.Pipe()
	r.t.Cleanup(func() { testkit.NoError(r.t, near.Close()) })
	port.(*pipes).arrivals <- far
	return near
}

// connect also shakes hands, on a port that has TLS.
func (r *rig) connect(port net.Listener) net.Conn {
	if port == r.ports.local {
		return r.dial(port)
	}
	root, err := x509.ParseCertificate(r.parts.Authority.Root())
	testkit.NoError(r.t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost"}
	config.RootCAs.AddCert(root)
	conn := tls.Client(r.dial(port), config)
	testkit.NoError(r.t, conn.Handshake())
	return conn
}

// reply has the status 0 if the connection ended without one.
type reply struct {
	status int
	body   string
	took   time.Duration
}

// outcome is the code of a refusal, "ok" or "closed".
func (a reply) outcome() string {
	var refusal client.Error
	if a.status == 0 {
		return "closed"
	} else if a.status < http.StatusMultipleChoices {
		return "ok"
	} else if json.Unmarshal([]byte(a.body), &refusal) != nil {
		return a.body
	}
	return string(refusal.Code)
}

func (a reply) is(t *testing.T, what, outcome string, took time.Duration) {
	t.Helper()
	if a.outcome() != outcome || a.took.Round(moment/10) != took {
		t.Errorf("%s: got %s after %v, want %s after %v: %.200s", what, a.outcome(), a.took, outcome, took, a.body)
	}
}

func decode[T any](t testing.TB, a reply) (value T) {
	t.Helper()
	testkit.Equal(t, a.body, a.outcome(), "ok")
	testkit.NoError(t, json.Unmarshal([]byte(a.body), &value))
	return value
}

// converse sends a request, with a pause before its last byte, and reads the reply.
func converse(conn net.Conn, request string, pause time.Duration) (a reply) {
	began, answered := time.Now(), make(chan struct{})
	defer close(answered)
	go func() {
		// The node may hang up first, which the reply shows.
		_, _ = io.WriteString(conn, request[:len(request)-1])
		select {
		case <-time.After(pause):
			_, _ = io.WriteString(conn, request[len(request)-1:])
		case <-answered:
		}
	}()
	if response, err := http.ReadResponse(bufio.NewReader(conn), nil); err == nil {
		body, err := io.ReadAll(response.Body)
		if cmp.Or(err, response.Body.Close()) == nil {
			a.status, a.body = response.StatusCode, string(body)
		}
	}
	a.took = time.Since(began)
	return a
}

func (r *rig) request(route, body string) string {
	return fmt.Sprintf("%s HTTP/1.1\r\nHost: hub\r\nAuthorization: %s\r\nContent-Length: %d\r\n\r\n%s", route, r.login, len(body), body)
}

// exchange makes a connection's last request.
func (r *rig) exchange(conn net.Conn, route, body string, pause time.Duration) reply {
	defer func() { go untilClosed(conn) }() // a pipe has no buffer for TLS's farewell
	return converse(conn, r.request(route, body), pause)
}

func (r *rig) send(route, body string) reply {
	return r.exchange(r.connect(r.ports.api), route, body, 0)
}

func (r *rig) must(route, body string) {
	r.t.Helper()
	a := r.send(route, body)
	testkit.Equal(r.t, route+" "+a.body, a.outcome(), "ok")
}

// begin returns once the node has done all that it can with a request, and gives the way to wait for the reply.
func (r *rig) begin(port net.Listener, route, body string, pause time.Duration) <-chan reply {
	conn, done := r.connect(port), make(chan reply, 1)
	go func() { done <- r.exchange(conn, route, body, pause) }()
	synctest.Wait()
	return done
}

// untilClosed returns how long it takes the node to end a connection.
func untilClosed(conn net.Conn) time.Duration {
	began := time.Now()
	_, _ = io.Copy(io.Discard, conn) // any end will do
	return time.Since(began)
}

func batchOf(events int) string {
	return `{"events": [` + strings.Repeat(`{"topic": "a"},`, events-1) + `{"topic": "a"}]}`
}

// device adds one, and returns its login.
func (r *rig) device(definition string) string {
	d := decode[client.Device](r.t, r.send("POST /v1/devices", definition))
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(d.Name+":"+d.Password))
}

// noise takes its full size on disk.
func noise(size int) string {
	payload := make([]byte, size)
	rand.Read(payload)
	return string(payload)
}
