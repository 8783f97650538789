package auth

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"weir/internal/registry"
	"weir/internal/testkit"
	"weir/store"
)

func TestRefusedLoginSaysWhyAndKeepsTheSecret(t *testing.T) {
	r := newRig(t, "hub")
	must(t, r.registry.AddTenant(registry.Tenant{Name: "acme"}))
	secret, other, tenants := r.add("r1", Proof{}).Password, r.add("r2", Proof{}).Password, r.add("acme/r1", Proof{}).Password
	code := r.add("new", Proof{Kind: ProofCode}).Code
	for _, text := range []string{secret, code} {
		if !regexp.MustCompile(`^[A-Za-z0-9]{26,}$`).MatchString(text) {
			t.Errorf("a secret is %q", text)
		}
	}
	if login := r.accepts(password("acme/r1", tenants)); login.Tenant != "acme" || login.Name != "r1" {
		t.Errorf("logged in as %s of %s", login.Name, login.Tenant)
	}
	for _, c := range []struct {
		user, password string
		want           error
	}{
		{"", secret, ErrNoCredential}, {"r1", "", ErrNoCredential},
		{"r3", secret, ErrUnknownDevice}, {secret, "r1", ErrUnknownDevice}, {OperatorName, secret, ErrUnknownDevice},
		{secret + "/r1", secret, ErrUnknownDevice}, {"/r1", secret, ErrUnknownDevice}, {"r1/", secret, ErrUnknownDevice},
		{"r2", secret, ErrWrongPassword}, {"r1", other, ErrWrongPassword}, {"r1", secret + "\x00", ErrWrongPassword},
		{"r1", tenants, ErrWrongPassword}, {"acme/r1", secret, ErrWrongPassword}, {"new", code, ErrWrongPassword},
		{"r1", string(registry.HashSecret(secret)), ErrWrongPassword},
	} {
		login, err := r.Login(t.Context(), password(c.user, c.password))
		if login != nil || !errors.Is(err, c.want) || strings.Contains(err.Error(), secret) {
			t.Errorf("user %q: got %v, want %v", c.user, err, c.want)
		}
	}
}

func TestCredentialsOutliveARestartAndNoSecretIsStored(t *testing.T) {
	r, dir := newRig(t, "hub"), t.TempDir()
	open := func() *store.Store {
		s, err := store.Open(store.Options{Dir: dir, Node: r.options.Key.ID, MaxDisk: 128 << 20, Log: slog.New(slog.DiscardHandler)})
		must(t, err)
		reg, err := registry.Open(s, r.options.Key, "hub")
		must(t, err)
		r.Directory, err = NewDirectory(reg, r.options)
		must(t, err)
		return s
	}
	s, chosen := open(), "correct horse"
	secret, keyed := r.add("r1", Proof{}).Password, r.add("r2", Proof{Kind: ProofCertificate})
	r.add("r3", Proof{Kind: ProofPassword, Password: []byte(chosen)})
	code := r.add("r4", Proof{Kind: ProofCode}).Code
	token, _, err := r.SignToken(nameOf("r1"), time.Hour)
	must(t, errors.Join(err, s.Close()))

	s = open()
	defer func() { must(t, s.Close()) }()
	for _, claim := range []Claim{password("r1", secret), password("r1", token), certificate(t, keyed.CertificatePEM), password("r3", chosen)} {
		r.accepts(claim)
	}
	_, err = r.Enrol(password("r4", code), request(t, newKey(t)))
	must(t, err)
	for key, stored := range s.State("registry") {
		for _, hidden := range []string{secret, chosen, code, token, string(derOf(keyed.KeyPEM))} {
			if bytes.Contains(stored, []byte(hidden)) {
				t.Errorf("record %q holds %q", key, hidden)
			}
		}
	}
	var described []string
	for _, name := range []string{"r1", "r2", "r3"} {
		for _, c := range r.device(name).Credentials {
			described = append(described, string(c.Kind)+" "+Describe(c))
		}
	}
	serial := fmt.Sprintf("certificate serial %X", certificate(t, keyed.CertificatePEM).Certificates[0].SerialNumber.Bytes())
	if !slices.Contains(described, serial) || !slices.Contains(described, "password argon2id") || !slices.Contains(described, "secret ") {
		t.Errorf("the credentials are described as %q", described)
	}
}

func TestRevokedDeviceIsOutAndItsNameIsFree(t *testing.T) {
	r := newRig(t, "hub")
	claim := password("r1", r.add("r1", Proof{}).Password)
	old := r.accepts(claim)
	r.add("idle", Proof{})
	var told []string
	old.OnEnd(func(error) { told = append(told, fmt.Sprint("ended, revoked ", old.Revoked())) })
	r.OnRevoke(func(tenant, device string) {
		_, err := r.Identity(tenant, device)
		wantError(t, err, registry.ErrNotFound)
		told = append(told, tenant+"/"+device)
	})
	r.revoke("r1")
	r.revoke("idle")
	if !slices.Equal(told, []string{"ended, revoked true", "default/r1", "default/idle"}) {
		t.Errorf("the broker was told %q", told)
	}
	wantEnd(t, old, ErrRevoked)

	fresh := r.granted("r1", registry.Rights{Publish: []string{"new/#"}})
	r.refuses(claim, ErrWrongPassword)
	if old.MayPublish("devices/r1/x") || old.MaySubscribe("devices/r1/x") || old.MayReceive("devices/r1/x") || old.MayCommand("x") {
		t.Error("the revoked identity still has rights")
	}
	if !fresh.MayPublish("new/x") || fresh.MayPublish("devices/r1/x") {
		t.Error("the new device does not have its own rights")
	}
}

func TestNoLoginOutlivesARevocationOrARotation(t *testing.T) {
	r := newRig(t, "hub")
	for round := range 40 {
		name := fmt.Sprint("r", round)
		claim := password(name, r.add(name, Proof{}).Password)
		var (
			last            [2]*Login
			started, logins sync.WaitGroup
		)
		started.Add(len(last))
		for i := range last {
			logins.Go(func() {
				started.Done()
				for range 1000 {
					login, err := r.Login(t.Context(), claim)
					if err != nil {
						return
					}
					last[i] = login
				}
			})
		}
		if started.Wait(); round%2 == 0 {
			r.revoke(name)
		} else {
			r.rotate(name, Proof{}, 0)
		}
		logins.Wait()
		if slices.ContainsFunc(last[:], func(l *Login) bool { return l != nil && l.Err() == nil }) {
			t.Fatalf("a login missed the change in round %d", round)
		}
	}
}

func TestOnEndIsCalledOnceAndNeverAfterClose(t *testing.T) {
	r := newRig(t, "hub")
	issued := r.add("r1", Proof{})
	closed, open, calls := r.accepts(password("r1", issued.Password)), r.accepts(password("r1", issued.Password)), 0
	closed.OnEnd(func(error) { t.Error("a closed login has ended") })
	open.OnEnd(func(error) { calls++ })
	closed.Close()
	closed.Close()
	must(t, r.RemoveCredential(nameOf("r1"), issued.CredentialID))
	wantError(t, r.RemoveCredential(nameOf("r1"), issued.CredentialID), registry.ErrNotFound)
	r.revoke("r1")
	open.OnEnd(func(error) { calls += 10 })
	if calls != 11 || len(open.logins) != 0 {
		t.Errorf("the calls add up to %d, and %d logins are kept", calls, len(open.logins))
	}
	guest := &Login{Identity: r.Anonymous()}
	guest.OnEnd(func(error) { t.Error("a guest has ended") })
	guest.Close()
	wantEnd(t, guest, nil)
}

func TestStoredSessionsFindTheirOwners(t *testing.T) {
	r := newRig(t, "hub")
	must(t, r.registry.AddTenant(registry.Tenant{Name: "acme"}))
	for _, want := range []*Identity{r.granted("r1", registry.Rights{}).Identity, r.Anonymous(), r.Operator("", false), r.Operator("", true), r.Operator("acme", true)} {
		if got, err := r.Identity(want.Tenant, want.Name); got != want {
			t.Errorf("owner %q: got %v, %v", want.Name, got, err)
		}
		_, err := r.Identity("other", want.Name)
		wantError(t, err, registry.ErrNotFound)
	}
	for _, name := range []string{r.Anonymous().Name, OperatorName, readerName, "+"} {
		_, err := r.AddDevices(t.Context(), nil, []NewDevice{{Device: registry.Device{DeviceName: nameOf(name)}}})
		wantError(t, err, registry.ErrInvalid)
	}
}

func TestAddingIsAllOrNothingAndTheDryRunFindsEveryProblem(t *testing.T) {
	r := newRig(t, "hub")
	var devices []NewDevice
	for i, proof := range []Proof{
		{}, {Kind: ProofPassword}, {Kind: ProofPassword, Password: make([]byte, maxPasswordBytes+1)}, {Kind: ProofHash, Hash: "plain"},
		{Kind: ProofCertificate, CSR: []byte("junk")}, {Kind: ProofIssuer, Issuer: "none"}, {Kind: ProofTokenKey}, {ValidFor: -1}, {Kind: 99},
	} {
		devices = append(devices, NewDevice{Device: registry.Device{DeviceName: nameOf(fmt.Sprint("r", i))}, Proof: proof})
	}
	var at []int
	for _, problem := range r.CheckDevices(nil, append(devices, devices[0])) {
		at = append(at, problem.Index)
	}
	if !slices.Equal(at, []int{1, 2, 3, 4, 5, 6, 7, 8, 9}) {
		t.Errorf("there are problems at %v", at)
	}
	_, err := r.AddDevices(t.Context(), nil, devices)
	wantError(t, err, registry.ErrInvalid)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = r.AddDevices(ended, nil, devices[:1])
	wantError(t, err, context.Canceled)
	_, err = r.registry.Device(nameOf("r0"))
	wantError(t, err, registry.ErrNotFound)
}

func TestTooManyChosenPasswordsAreRefusedBeforeAnyIsHashed(t *testing.T) {
	if testkit.RanCapped(t, 80) {
		return
	}
	r, devices := newRig(t, "hub"), fleet(4*maxChosenPasswords, Proof{Kind: ProofPassword, Password: []byte("chosen")})
	if problems := r.CheckDevices(nil, devices[:maxChosenPasswords]); len(problems) > 0 {
		t.Errorf("at the limit: %v", problems[0])
	}
	for _, devices := range [][]NewDevice{devices[:maxChosenPasswords+1], devices} {
		if _, err := r.AddDevices(t.Context(), nil, devices); !errors.Is(err, registry.ErrInvalid) || r.passwords.hasher.served != 0 {
			t.Errorf("got %v after hashing for %v", err, r.passwords.hasher.served)
		}
	}
}

func fleet(size int, proof Proof) []NewDevice {
	devices := make([]NewDevice, size)
	for i := range devices {
		devices[i].Name, devices[i].Proof = fmt.Sprint("r", i), proof
	}
	return devices
}

func TestAPITokenWorksUntilItOrItsTenantIsRemoved(t *testing.T) {
	r := newRig(t, "hub")
	must(t, r.registry.AddTenant(registry.Tenant{Name: "acme"}))
	_, admin, err := r.AddToken(registry.Token{Name: "ci", Access: registry.Admin})
	must(t, err)
	_, reader, err := r.AddToken(registry.Token{Name: "wall", Access: registry.ReadOnly, Tenant: "acme"})
	must(t, err)
	if token, err := r.CheckToken(reader); token.Access != registry.ReadOnly || token.Tenant != "acme" || len(r.Tokens()) != 2 {
		t.Errorf("got %+v, %v", token, err)
	}
	_, err = r.CheckToken(admin)
	must(t, errors.Join(err, r.RemoveToken("", "ci"), r.registry.RemoveTenant("acme")))
	for _, bad := range []string{admin, reader, r.add("ci", Proof{}).Password, ""} {
		_, err := r.CheckToken(bad)
		wantError(t, err, ErrUnknownToken)
	}
}

func BenchmarkLogin(b *testing.B) {
	for _, size := range []int{100, 100_000} {
		b.Run(fmt.Sprint("devices=", size), func(b *testing.B) {
			r, devices := newRig(b, "hub"), fleet(size, Proof{})
			issued, err := r.AddDevices(b.Context(), nil, devices)
			must(b, err)
			b.ReportAllocs()
			for i := 0; b.Loop(); i = (i + 7919) % size {
				login, err := r.Login(b.Context(), password(devices[i].Name, issued[i].Password))
				if err != nil {
					b.Fatal(err)
				}
				login.Close()
			}
		})
	}
}
