package auth

import (
	"bytes"
	"crypto/x509"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"weir/internal/registry"
)

func (r *rig) enrolled(code Claim) Claim {
	r.t.Helper()
	enrolment, err := r.Enrol(code, request(r.t, newKey(r.t)))
	must(r.t, err)
	return certificate(r.t, enrolment.Certificate)
}

func (r *rig) renewed(present Claim, csr []byte) Claim {
	r.t.Helper()
	enrolment, err := r.Renew(present.Certificates, csr)
	must(r.t, err)
	return certificate(r.t, enrolment.Certificate)
}

func (r *rig) refusesRenewal(present Claim, want error) {
	r.t.Helper()
	_, err := r.Renew(present.Certificates, request(r.t, newKey(r.t)))
	wantError(r.t, err, want)
}

func TestCodeIsSpentOnceAndItsKeyCanAskAgain(t *testing.T) {
	r := newRig(t, "hub")
	code := password("r1", r.add("r1", Proof{Kind: ProofCode}).Code)
	_, err := r.Enrol(code, []byte("a bad request does not spend it"))
	wantError(t, err, registry.ErrInvalid)
	var (
		racing  sync.WaitGroup
		winners atomic.Int64
	)
	for range 8 {
		csr := request(t, newKey(t))
		racing.Go(func() {
			first, err := r.Enrol(code, csr)
			if err != nil {
				wantError(t, err, ErrWrongPassword)
				return
			}
			winners.Add(1)
			if again, err := r.Enrol(code, csr); err != nil || !bytes.Equal(again.Certificate, first.Certificate) {
				t.Errorf("asking again gave another certificate, or %v", err)
			}
			_, err = r.Enrol(password("r1", "another code"), csr)
			wantError(t, err, ErrWrongPassword)
		})
	}
	if racing.Wait(); winners.Load() != 1 || len(r.device("r1").Credentials) != 1 {
		t.Errorf("%d enrolled, leaving %v", winners.Load(), r.device("r1").Credentials)
	}
}

func TestOnlyAFreshCodeEnrols(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		code, secret := r.add("r1", Proof{Kind: ProofCode}).Code, r.add("r2", Proof{}).Password
		pass(7 * day)
		for want, claims := range map[error][]Claim{
			ErrExpired: {password("r1", code)}, ErrWrongPassword: {password("r2", secret), password("r2", code), password("r1", "")},
			ErrUnknownDevice: {password("r3", code)}, ErrNoCredential: {password("", code)},
		} {
			for _, claim := range claims {
				_, err := r.Enrol(claim, request(t, newKey(t)))
				wantError(t, err, want)
			}
		}
	})
}

func TestCodeLastsSevenDaysOrAsAskedAndItsCertificateForEver(t *testing.T) {
	for asked, life := range map[time.Duration]time.Duration{0: 7 * day, time.Hour: time.Hour, 30 * day: 30 * day} {
		inBubble(t, func(t *testing.T, r *rig) {
			proof := Proof{Kind: ProofCode, ValidFor: asked}
			prompt, late := password("r1", r.add("r1", proof).Code), password("r2", r.add("r2", proof).Code)
			pass(life - time.Millisecond)
			enrolled := r.enrolled(prompt)
			pass(time.Millisecond)
			_, err := r.Enrol(late, request(t, newKey(t)))
			wantError(t, err, ErrExpired)
			pass(150 * year)
			r.accepts(enrolled)
		})
	}
}

func TestOfflineSiteWithNoClockEnrolsWhileTheHubChangesRights(t *testing.T) {
	hub := newRig(t, "hub")
	site, exchange := hub.join("branch", registry.Site)
	name := registry.DeviceName{Site: "branch", Name: "r1"}
	code := password("r1", hub.addDevice(registry.Device{DeviceName: name}, Proof{Kind: ProofCode}).Code)
	exchange()
	site.unsetClock()
	login := site.accepts(site.enrolled(code))
	_, err := hub.registry.SetDevice(name, func(d *registry.Device) error { d.Publish = words("new/#"); return nil })
	must(t, err)
	exchange()
	if wantEnd(t, login, nil); !login.MayPublish("new/a") {
		t.Error("the hub's change is lost")
	}
	_, err = site.Enrol(code, request(t, newKey(t)))
	wantError(t, err, ErrWrongPassword)
}

func TestEarlierCertificateEndsWhenItsSuccessorIsFirstUsed(t *testing.T) {
	r, key := newRig(t, "hub"), newKey(t)
	present := certificate(t, r.add("r1", Proof{Kind: ProofCertificate, CSR: request(t, key)}).CertificatePEM)
	for _, csr := range [][]byte{request(t, key), request(t, newKey(t))} {
		lost, next := r.renewed(present, request(t, newKey(t))), r.renewed(present, csr)
		if !r.renewed(present, csr).Certificates[0].Equal(next.Certificates[0]) || len(r.device("r1").Credentials) != 2 {
			t.Errorf("retries have left %v", r.device("r1").Credentials)
		}
		r.refuses(lost, ErrWrongCertificate)
		old := r.accepts(present)
		r.storage.full = true
		r.accepts(next)
		r.storage.full = false
		wantEnd(t, old, nil)
		wantEnd(t, r.accepts(next), nil)
		wantEnd(t, old, ErrRevoked)
		r.refuses(present, ErrWrongCertificate)
		r.refusesRenewal(present, ErrWrongCertificate)
		present = next
	}
	r.renewed(r.renewed(present, request(t, key)), request(t, key))
	r.refuses(present, ErrWrongCertificate)
}

func TestNewEnrolmentShutsOutAStolenKey(t *testing.T) {
	r := newRig(t, "hub")
	stolen := r.enrolled(password("r1", r.add("r1", Proof{Kind: ProofCode}).Code))
	spare := r.renewed(stolen, request(t, newKey(t)))
	issued, err := r.AddCredential(t.Context(), nameOf("r1"), Proof{Kind: ProofCode})
	must(t, err)
	fresh := r.enrolled(password("r1", issued.Code))
	r.refusesRenewal(stolen, ErrWrongCertificate)
	r.accepts(stolen)
	r.accepts(fresh)
	r.refuses(stolen, ErrWrongCertificate)
	r.refuses(spare, ErrWrongCertificate)
}

func TestExpiredCertificateRenewsUnlessItWasRotatedOut(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		present := certificate(t, r.add("r1", Proof{Kind: ProofCertificate, ValidFor: 30 * day}).CertificatePEM)
		wantEndAfter(t, r.accepts(present), 30*day)
		pass(400 * day)
		_, err := r.AddCredential(t.Context(), nameOf("r1"), Proof{})
		must(t, err)
		r.refuses(present, ErrExpired)
		next := r.renewed(present, request(t, newKey(t)))
		if r.accepts(next); !next.Certificates[0].NotAfter.Equal(time.Now().Add(30 * day)) {
			t.Errorf("the successor lasts until %v", next.Certificates[0].NotAfter)
		}
		// The overlap is longer than the certificate has left.
		r.rotate("r1", Proof{}, 60*day)
		r.accepts(next)
		r.refusesRenewal(next, ErrExpired)
		r.refusesRenewal(chain(sign(t, nil, "r1", x509.Certificate{})), ErrWrongCertificate)
		r.revoke("r1")
		r.refusesRenewal(next, ErrUnknownDevice)
	})
}
