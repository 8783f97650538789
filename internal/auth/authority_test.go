package auth

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/internal/testkit"
)

func TestRestartKeepsTheKeysAndFollowsTheHosts(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "keys")
	first := openAuthority(t, dir, "old.example.net")
	second := openAuthority(t, dir, "192.0.2.7", "New.Example.net.", "[2001:DB8::1]", "localhost")
	if !bytes.Equal(first.PEM(), second.PEM()) || bytes.Contains(first.PEM(), []byte("KEY-")) {
		t.Errorf("the authority was\n%s\nand is\n%s", first.PEM(), second.PEM())
	}
	want := []string{"new.example.net", "localhost", "192.0.2.7", "2001:db8::1", "127.0.0.1", "::1"}
	for before, after := range map[*x509.Certificate]*x509.Certificate{first.serving.Load().ecdsa.Leaf: second.serving.Load().ecdsa.Leaf, first.serving.Load().rsa.Leaf: second.serving.Load().rsa.Leaf} {
		if !bytes.Equal(before.RawSubjectPublicKeyInfo, after.RawSubjectPublicKeyInfo) {
			t.Errorf("the %v key changed", after.PublicKeyAlgorithm)
		}
		if !slices.Equal(after.DNSNames, want) || after.IsCA {
			t.Errorf("the certificate names %q, or is an authority", after.DNSNames)
		}
		for _, host := range want {
			for _, clock := range []time.Time{time.Unix(0, 0), time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)} {
				_, err := after.Verify(x509.VerifyOptions{Roots: modernClient(t, first).RootCAs, DNSName: host, CurrentTime: clock})
				must(t, err)
			}
		}
	}
	info, err := os.Stat(filepath.Join(dir, authorityFile))
	must(t, err)
	if runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the key file has mode %v", info.Mode())
	}
}

func TestDefaultHostsAreThisMachines(t *testing.T) {
	hosts, err := LocalHosts()
	must(t, err)
	leaf := openAuthority(t, keysDir(t)).serving.Load().rsa.Leaf
	for _, host := range append(hosts, loopbackHosts...) {
		must(t, leaf.VerifyHostname(host))
	}

	var addrs []net.Addr
	for _, ip := range []string{"127.0.0.1", "fe80::1", "2001:db8::1", "10.0.0.1", "10.0.0.1", "::1"} {
		addrs = append(addrs, &net.IPNet{IP: net.ParseIP(ip)})
	}
	for name, want := range map[string]string{"GW1": "gw1 10.0.0.1 2001:db8::1", "Jo's Mac": "10.0.0.1 2001:db8::1"} {
		if got := strings.Join(usableHosts(name, addrs), " "); got != want {
			t.Errorf("host %q gives %q, want %q", name, got, want)
		}
	}
}

func TestBadHostsAreRefused(t *testing.T) {
	if testkit.RanCapped(t, 30) {
		return
	}
	dir := keysDir(t)
	for _, hosts := range [][]string{{""}, {"hub:8883"}, {"https://hub"}, {"büro"}, {"a..b"}, append(manyHosts(), "one-more"), slices.Repeat(manyHosts(), 100)} {
		if _, err := OpenAuthority(dir, hosts); err == nil || !strings.Contains(err.Error(), "cannot advertise") {
			t.Errorf("hosts %q: got %v", hosts, err)
		}
	}
}

func TestDamagedAuthorityIsNotReplaced(t *testing.T) {
	whole, err := sharedKeys()
	must(t, err)
	dir := t.TempDir()
	for _, data := range [][]byte{nil, whole[:len(whole)/2], bytes.ReplaceAll(whole, []byte("\nMII"), []byte("\nAAA"))} {
		must(t, os.WriteFile(filepath.Join(dir, authorityFile), data, 0o600))
		if _, err := OpenAuthority(dir, loopbackHosts); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("got %v", err)
		}
	}
}

func TestCertificateSuitsTheClient(t *testing.T) {
	a := openAuthority(t, keysDir(t), "hub")
	ecdsa12, alpn, pinning := modernClient(t, a), modernClient(t, a), smallClient(t, a)
	ecdsa12.MaxVersion = tls.VersionTLS12
	alpn.NextProtos = []string{"mqtt"}
	pinning.ServerName, pinning.InsecureSkipVerify = "a-name-only-the-router-knows.example", true
	for client, want := range map[*tls.Config]*x509.Certificate{
		modernClient(t, a): a.serving.Load().ecdsa.Leaf, ecdsa12: a.serving.Load().ecdsa.Leaf, alpn: a.serving.Load().ecdsa.Leaf, smallClient(t, a): a.serving.Load().rsa.Leaf, pinning: a.serving.Load().rsa.Leaf,
	} {
		for _, serve := range []func(net.Conn) net.Conn{
			func(raw net.Conn) net.Conn { return a.Server(raw, 0) },
			func(raw net.Conn) net.Conn { return tls.Server(raw, a.TLSConfig()) },
		} {
			clientSide, serverSide := socketPair(t)
			conn := tls.Client(clientSide, client)
			transfer(t, serve(serverSide), conn, 10)
			if state := conn.ConnectionState(); !state.PeerCertificates[0].Equal(want) || state.NegotiatedProtocol != "" {
				t.Errorf("got %v and protocol %q, want %v", state.PeerCertificates[0].PublicKeyAlgorithm, state.NegotiatedProtocol, want.PublicKeyAlgorithm)
			}
		}
	}
}
