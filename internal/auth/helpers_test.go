package auth

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"weir/internal/testkit"
)

// patience only ends a test that would otherwise hang.
const patience = time.Minute

// sharedKeys spares most tests the making of RSA keys.
var sharedKeys = sync.OnceValues(generateKeys)

var must = testkit.NoError

func keysDir(t testing.TB) string {
	t.Helper()
	data, err := sharedKeys()
	must(t, err)
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, authorityFile), data, 0o600))
	return dir
}

func openAuthority(t testing.TB, dir string, hosts ...string) *Authority {
	t.Helper()
	a, err := OpenAuthority(dir, hosts)
	must(t, err)
	return a
}

// manyHosts makes a certificate several records long.
func manyHosts() []string {
	hosts := make([]string, 64)
	for i := range hosts {
		hosts[i] = fmt.Sprintf("gateway-%d.branches.example.net", i)
	}
	return hosts
}

// modernClient dials by IP address, and so sends no SNI.
func modernClient(t testing.TB, a *Authority) *tls.Config {
	t.Helper()
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(a.PEM()) {
		t.Fatal("the authority's PEM does not parse")
	}
	return &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"}
}

// smallClient offers what an ESP8266 does, with a clock that was never set.
func smallClient(t testing.TB, a *Authority) *tls.Config {
	t.Helper()
	config := modernClient(t, a)
	config.MaxVersion = tls.VersionTLS12
	config.CipherSuites = []uint16{tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256}
	config.CurvePreferences = []tls.CurveID{tls.CurveP256}
	config.Time = func() time.Time { return time.Unix(0, 0) }
	return config
}

func listen(t testing.TB) *net.TCPListener {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { must(t, listener.Close()) })
	must(t, listener.SetDeadline(time.Now().Add(patience)))
	return listener
}

func accept(t testing.TB, listener net.Listener) *watchedConn {
	t.Helper()
	conn, err := listener.Accept()
	must(t, err)
	return &watchedConn{Conn: bounded(t, conn)}
}

func bounded(t testing.TB, conn net.Conn) net.Conn {
	t.Helper()
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	t.Cleanup(func() { _ = conn.Close() }) // The test may have closed it already.
	return conn
}

func socketPair(t testing.TB) (client net.Conn, server *watchedConn) {
	t.Helper()
	listener := listen(t)
	client, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	return bounded(t, client), accept(t, listener)
}

// watchedConn is a server's socket that measures what is written to it.
type watchedConn struct {
	net.Conn
	writes, longestRecord int
}

func (c *watchedConn) Write(p []byte) (int, error) {
	c.writes++
	for rest := p; len(rest) > 0; {
		size := 5 + int(rest[3])<<8 + int(rest[4])
		c.longestRecord = max(c.longestRecord, size)
		rest = rest[size:]
	}
	return c.Conn.Write(p)
}
