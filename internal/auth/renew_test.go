package auth

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/testkit"
)

// served returns the chain that a client is shown.
func served(t *testing.T, a *Authority, client *tls.Config) []*x509.Certificate {
	t.Helper()
	clientSide, serverSide := net.Pipe()
	conn := tls.Client(bounded(t, clientSide), client)
	transfer(t, a.Server(bounded(t, serverSide), 0), conn, 1)
	return conn.ConnectionState().PeerCertificates
}

func wantRenewed(t *testing.T, a *Authority, want bool) {
	t.Helper()
	if pass(3 * pollInterval); isReady(a.Renewed()) != want {
		t.Fatalf("renewed: %v", !want)
	}
}

func TestServerCertificatesFollowTheAddressesAndKeepTheirKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, log := openAuthority(t, keysDir(t)), new(journal)
		before := a.Profile()
		var hosts atomic.Pointer[[]string]
		a.localHosts = func() ([]string, error) {
			if hosts.Load() == nil {
				return nil, errors.New("no network yet")
			}
			return *hosts.Load(), nil
		}
		defer a.FollowHosts(log.logger())()
		wantRenewed(t, a, false)
		hosts.Store(&[]string{"gw1", "192.0.2.9"})
		wantRenewed(t, a, true)
		wantRenewed(t, a, false)
		for _, client := range []*tls.Config{modernClient(t, a), smallClient(t, a)} {
			client.ServerName = "192.0.2.9"
			if key := served(t, a, client)[0].RawSubjectPublicKeyInfo; !bytes.Equal(key, before.RSAKey) && !bytes.Equal(key, before.ECDSAKey) {
				t.Error("a key has changed")
			}
		}
		if after := a.Profile(); !slices.Equal(after.Hosts, words("gw1 192.0.2.9 localhost 127.0.0.1 ::1")) || !bytes.Equal(after.CA, before.CA) || log.count("no network yet") != 1 {
			t.Errorf("the hosts are %q, and the log has\n%s", after.Hosts, &log.text)
		}

		named := openAuthority(t, keysDir(t), "hub")
		defer named.FollowHosts(log.logger())()
		wantRenewed(t, named, false)
	})
}

func (s *signer) keyPEM(t *testing.T) []byte {
	der, err := x509.MarshalPKCS8PrivateKey(s.key)
	must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: keyBlock, Bytes: der})
}

func TestOwnCertificateReloadsAndABadPairKeepsTheOldOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, log, dir := openAuthority(t, keysDir(t), "gw1", "a.edge.example.net"), new(journal), t.TempDir()
		certFile, keyFile, nodes := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"), a.Profile()
		root := sign(t, nil, "root", x509.Certificate{IsCA: true})
		middle, names := sign(t, root, "middle", x509.Certificate{IsCA: true}), x509.Certificate{DNSNames: words("mqtt.example.net *.edge.example.net")}
		first, second := sign(t, middle, "first", names), sign(t, middle, "second", names)
		write := func(path string, parts ...[]byte) { must(t, os.WriteFile(path, slices.Concat(parts...), 0o600)) }
		wantServed := func(want *signer) {
			t.Helper()
			client := modernClient(t, a)
			client.ServerName = "mqtt.example.net"
			if got := served(t, a, client); len(got) != 2 || !got[0].Equal(want.Certificate) || !bytes.Equal(a.Profile().ECDSAKey, want.RawSubjectPublicKeyInfo) {
				t.Fatalf("got %d certificates, for %v", len(got), got[0].Subject)
			}
		}
		write(certFile, first.pem(), middle.pem(), root.pem())
		_, err := a.UseCertificate(certFile, keyFile, log.logger())
		wantError(t, err, os.ErrNotExist)
		write(keyFile, first.keyPEM(t))
		stop, err := a.UseCertificate(certFile, keyFile, log.logger())
		must(t, err)
		defer stop()
		wantRenewed(t, a, true)
		if p := a.Profile(); !p.OwnCertificate || !bytes.Equal(a.PEM(), root.pem()) || !bytes.Equal(a.Root(), nodes.CA) || !slices.Equal(p.Hosts, words("a.edge.example.net mqtt.example.net")) {
			t.Errorf("the profile has the hosts %q, or the wrong authority", p.Hosts)
		}

		for i, damage := range []func(){
			func() { write(certFile, first.pem(), middle.pem()[:100]) },
			func() { write(certFile) },
			func() { write(certFile, second.pem(), middle.pem(), root.pem()) },
		} {
			damage()
			wantRenewed(t, a, false)
			if wantServed(first); log.count("the old one stays") != i+1 {
				t.Errorf("the log has\n%s", &log.text)
			}
		}
		write(keyFile, second.keyPEM(t))
		wantRenewed(t, a, true)
		wantServed(second)

		pinning := smallClient(t, a)
		pinning.InsecureSkipVerify = true
		if key := served(t, a, pinning)[0].RawSubjectPublicKeyInfo; !bytes.Equal(key, nodes.RSAKey) || !bytes.Equal(key, a.Profile().RSAKey) {
			t.Error("a client that knows only RSA has lost the key that it pinned")
		}
		write(certFile, second.pem(), middle.pem())
		if wantRenewed(t, a, true); !bytes.Equal(a.PEM(), middle.pem()) || log.count("append the root") != 1 {
			t.Errorf("with no root, the log has\n%s", &log.text)
		}
	})
}

func TestNewHostsAndNewFilesAreNoticedEveryTwoSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, log, file := openAuthority(t, keysDir(t)), new(journal).logger(), filepath.Join(t.TempDir(), "both.pem")
		var host atomic.Value
		a.localHosts = func() ([]string, error) { return []string{host.Load().(string)}, nil }
		noticed := func(change func(name string)) {
			t.Helper()
			for _, name := range words("b c") {
				change(name)
				pass(2*time.Second - time.Millisecond)
				testkit.Equal(t, "renewed early", isReady(a.Renewed()), false)
				pass(time.Millisecond)
				testkit.Equal(t, "renewed", isReady(a.Renewed()), true)
			}
		}
		host.Store("a")
		stop := a.FollowHosts(log)
		defer stop()
		noticed(func(name string) { host.Store(name) })

		write := func(name string) {
			own := sign(t, nil, name, x509.Certificate{DNSNames: []string{name}})
			must(t, os.WriteFile(file, slices.Concat(own.keyPEM(t), own.pem()), 0o600))
		}
		write("a")
		stop, err := a.UseCertificate(file, file, log)
		must(t, err)
		defer stop()
		<-a.Renewed()
		noticed(write)
	})
}

func TestLongOwnChainReachesASmallClient(t *testing.T) {
	a, file := openAuthority(t, keysDir(t), "hub"), filepath.Join(t.TempDir(), "both.pem")
	link, links := sign(t, nil, "root", x509.Certificate{IsCA: true}), []byte{}
	for _, name := range words("a b c") {
		links, link = slices.Concat(link.pem(), links), sign(t, link, name, x509.Certificate{IsCA: name != "c", IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}})
	}
	must(t, os.WriteFile(file, slices.Concat(link.keyPEM(t), link.pem(), links), 0o600))
	stop, err := a.UseCertificate(file, file, new(journal).logger())
	must(t, err)
	defer stop()
	if _, longest := handshake(t, a, modernClient(t, a), 1024); longest > 1024 {
		t.Errorf("a record has %d bytes", longest)
	}
}
