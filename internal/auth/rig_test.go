package auth

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/registry"
	"weir/store"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

// memory stands in for the store, which cannot run under synctest's clock.
type memory struct {
	mu     sync.Mutex
	values map[string][]byte
	writes int
	full   bool
}

func (m *memory) Apply(changes ...store.Change) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.full {
		return errors.New("the disk is full")
	}
	m.writes++
	for _, c := range changes {
		if m.values[c.Key] = c.Value; c.Value == nil {
			delete(m.values, c.Key)
		}
	}
	return nil
}

func (m *memory) State(store.Table) iter.Seq2[string, []byte] { return maps.All(m.values) }
func (m *memory) StateRoom() int64                            { return math.MaxInt32 }

// rig is a node's directory, with a system clock that a test can move.
type rig struct {
	*Directory
	t       testing.TB
	options Options
	storage *memory
	offset  atomic.Int64
}

func newRig(t testing.TB, name string, deny ...string) *rig {
	t.Helper()
	key, err := registry.LoadKey(t.TempDir())
	must(t, err)
	r := &rig{t: t, storage: &memory{values: map[string][]byte{}}}
	r.options = Options{Key: key, Authority: openAuthority(t, keysDir(t), "hub"), Deny: deny, Log: slog.New(slog.DiscardHandler)}
	r.start(name)
	return r
}

// start forgets all that is not stored.
func (r *rig) start(name string) {
	reg, err := registry.Open(r.storage, r.options.Key, name)
	must(r.t, err)
	r.Directory, err = NewDirectory(reg, r.options)
	must(r.t, err)
	r.clock.system = func() time.Time { return time.Now().UTC().Round(0).Add(time.Duration(r.offset.Load())) }
}

// inBubble runs test on synctest's time, moved on to a date that counts as set.
func inBubble(t *testing.T, test func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)))
		test(t, newRig(t, "hub"))
	})
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) setClock(to time.Time) { r.offset.Store(int64(time.Until(to))) }
func (r *rig) unsetClock()           { r.setClock(time.Unix(60, 0)) }

// join makes another node, and returns it with a function that exchanges records with it.
func (r *rig) join(name string, relation registry.Relation) (other *rig, exchange func()) {
	other, self := newRig(r.t, name), r.registry.Self()
	invitation, err := r.registry.Invite(name, relation)
	must(r.t, err)
	credentials, err := other.registry.Credentials(self.Key, relation, invitation)
	must(r.t, err)
	joined, proof, err := r.registry.Admit(other.registry.Self().Key, credentials)
	must(r.t, err)
	_, err = other.registry.Accept(self.Key, proof)
	must(r.t, err)
	return other, func() {
		must(r.t, other.registry.Merge(self.ID, r.registry.RecordsFor(joined.ID, nil)))
		must(r.t, r.registry.Merge(joined.ID, other.registry.RecordsFor(self.ID, nil)))
		ours, theirs := r.registry.Exchange(joined.ID), other.registry.Exchange(self.ID)
		defer ours.Close()
		defer theirs.Close()
		for r.carry(ours, theirs)+r.carry(theirs, ours) > 0 {
		}
	}
}

func (r *rig) carry(from, to *registry.Exchange) (messages int) {
	for ; ; messages++ {
		message, err := from.Next()
		if must(r.t, err); message == nil {
			return messages
		}
		must(r.t, to.Hear(message))
	}
}

func nameOf(username string) registry.DeviceName { return parseUsername(username).here() }

func (r *rig) addDevice(device registry.Device, proof Proof) Issued {
	r.t.Helper()
	issued, err := r.AddDevices(r.t.Context(), nil, []NewDevice{{Device: device, Proof: proof}})
	must(r.t, err)
	return issued[0]
}

func (r *rig) add(username string, proof Proof) Issued {
	r.t.Helper()
	return r.addDevice(registry.Device{DeviceName: nameOf(username)}, proof)
}

// granted adds a device and logs it in.
func (r *rig) granted(username string, rights registry.Rights, roles ...string) *Login {
	r.t.Helper()
	issued := r.addDevice(registry.Device{DeviceName: nameOf(username), Rights: rights, Roles: roles}, Proof{})
	return r.accepts(password(username, issued.Password))
}

func (r *rig) rotate(username string, proof Proof, overlap time.Duration) Issued {
	r.t.Helper()
	issued, err := r.Rotate(r.t.Context(), nameOf(username), proof, overlap)
	must(r.t, err)
	return issued
}

func (r *rig) revoke(username string) {
	r.t.Helper()
	_, err := r.registry.RevokeDevice(nameOf(username))
	must(r.t, err)
}

func (r *rig) device(username string) registry.Device {
	r.t.Helper()
	device, err := r.registry.Device(nameOf(username))
	must(r.t, err)
	return device
}

func (r *rig) accepts(claim Claim) *Login {
	r.t.Helper()
	login, err := r.Login(r.t.Context(), claim)
	must(r.t, err)
	r.t.Cleanup(login.Close)
	return login
}

func (r *rig) refuses(claim Claim, want error) {
	r.t.Helper()
	_, err := r.Login(r.t.Context(), claim)
	wantError(r.t, err, want)
}

func password(username, text string) Claim { return Claim{Username: username, Password: []byte(text)} }

func certificate(t testing.TB, pemOrDER []byte) Claim {
	t.Helper()
	leaf, err := x509.ParseCertificate(derOf(pemOrDER))
	must(t, err)
	return Claim{Certificates: []*x509.Certificate{leaf}}
}

func (c Claim) as(username, text string) Claim {
	c.Username, c.Password = username, []byte(text)
	return c
}

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

// wantEnd checks why a login has ended, or with nil that it has not.
func wantEnd(t testing.TB, login *Login, want error) {
	t.Helper()
	wantError(t, login.Err(), want)
	if done := isReady(login.Done()); done != (want != nil) {
		t.Errorf("Done is closed: %v, with the reason %v", done, want)
	}
}

func isReady(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// quickHash is in Mosquitto's form, and costs next to nothing.
func quickHash(t testing.TB, text string) Proof {
	t.Helper()
	salt := []byte(rand.Text()[:12])
	digest, err := pbkdf2.Key(sha512.New, text, salt, 2, sha512.Size)
	must(t, err)
	return Proof{Kind: ProofHash, Hash: fmt.Sprintf("$7$2$%s$%s", base64.StdEncoding.EncodeToString(salt), base64.StdEncoding.EncodeToString(digest))}
}

func newKey(t testing.TB) *ecdsa.PrivateKey {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	return key
}

func request(t testing.TB, key crypto.Signer) []byte {
	t.Helper()
	template := &x509.CertificateRequest{Subject: pkix.Name{CommonName: "someone-else"}, DNSNames: []string{"hub"}}
	der, err := x509.CreateCertificateRequest(rand.Reader, template, key)
	must(t, err)
	return der
}

// signer is a certificate of an operator's, with its key.
type signer struct {
	*x509.Certificate
	key crypto.Signer
}

// sign makes a certificate for a new key, valid for a year from now unless the
// template says otherwise. With no parent it signs itself.
func sign(t testing.TB, parent *signer, name string, template x509.Certificate) *signer {
	t.Helper()
	s := &signer{&template, newKey(t)}
	template.Subject.CommonName, template.BasicConstraintsValid = name, true
	if template.NotBefore.IsZero() {
		template.NotBefore = time.Now()
	}
	if template.NotAfter.IsZero() {
		template.NotAfter = time.Now().Add(365 * day)
	}
	if parent == nil {
		parent = s
	}
	der, err := x509.CreateCertificate(rand.Reader, &template, parent.Certificate, s.key.Public(), parent.key)
	must(t, err)
	s.Certificate, err = x509.ParseCertificate(der)
	must(t, err)
	return s
}

func chain(signers ...*signer) (claim Claim) {
	for _, s := range signers {
		claim.Certificates = append(claim.Certificates, s.Certificate)
	}
	return claim
}

// journal is a log that a test can read.
type journal struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) logger() *slog.Logger { return slog.New(slog.NewTextHandler(j, nil)) }

func (j *journal) count(words string) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return bytes.Count(j.text.Bytes(), []byte(words))
}
