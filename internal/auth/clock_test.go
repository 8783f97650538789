package auth

import (
	"crypto/x509"
	"testing"
	"time"

	"weir/internal/registry"
)

// wantEndAfter lets the time pass in which a login must go on, and then end.
func wantEndAfter(t *testing.T, login *Login, d time.Duration) {
	t.Helper()
	pass(d - 2*time.Second)
	wantEnd(t, login, nil)
	pass(2 * time.Second)
	wantEnd(t, login, ErrExpired)
}

func TestRotationOverlapsWhateverTheClockDoes(t *testing.T) {
	nothing := func(*rig) {}
	ahead := func(r *rig) { r.setClock(time.Now().Add(200 * day)) }
	back := func(r *rig) { r.setClock(time.Now().Add(-200 * day)) }
	set, unset := func(r *rig) { r.setClock(time.Now()) }, (*rig).unsetClock
	for name, c := range map[string]struct{ atLogin, atRotation, during func(*rig) }{
		"steady": {nothing, nothing, nothing}, "never set": {unset, nothing, nothing},
		"set before it": {unset, set, nothing}, "set during it": {unset, nothing, set}, "lost during it": {nothing, nothing, unset},
		"ahead before it": {nothing, ahead, nothing}, "ahead during it": {nothing, nothing, ahead}, "back during it": {nothing, nothing, back},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				c.atLogin(r)
				old := password("r1", r.add("r1", Proof{}).Password)
				login := r.accepts(old)
				pass(30 * day)
				c.atRotation(r)
				fresh := password("r1", r.rotate("r1", Proof{}, time.Hour).Password)
				successor := r.accepts(fresh)
				r.accepts(old)
				c.during(r)
				_, err := r.registry.SetDevice(nameOf("r1"), func(d *registry.Device) error { d.Quota.Rate++; return nil })
				must(t, err)
				wantEndAfter(t, login, time.Hour)
				wantEnd(t, successor, nil)
				r.accepts(fresh)
			})
		})
	}
}

func TestRotatedPasswordIsRefusedAfterItsOverlapEvenWithNoClock(t *testing.T) {
	for _, unset := range []bool{false, true} {
		inBubble(t, func(t *testing.T, r *rig) {
			if unset {
				r.unsetClock()
			}
			pass(100 * day)
			r.add("r1", quickHash(t, "old"))
			old := password("r1", "old")
			if r.start("hub"); unset {
				r.unsetClock()
			}
			r.rotate("r1", Proof{}, time.Hour)
			pass(time.Hour - time.Second)
			r.accepts(old)
			pass(time.Second)
			r.refuses(old, ErrExpired)
		})
	}
}

func TestHubsRotationOverlapsAtASiteWithAWrongClock(t *testing.T) {
	for _, date := range []time.Time{time.Unix(0, 0), time.Date(2040, 1, 1, 0, 0, 0, 0, time.UTC)} {
		inBubble(t, func(t *testing.T, hub *rig) {
			site, exchange := hub.join("branch", registry.Site)
			login := site.granted("r1", registry.Rights{})
			exchange()
			site.setClock(date)
			_, err := hub.Rotate(t.Context(), registry.DeviceName{Site: "branch", Name: "r1"}, Proof{}, time.Hour)
			must(t, err)
			exchange()
			wantEndAfter(t, login, time.Hour)
		})
	}
}

func TestOverlapThatRanOutWhileTheSiteWasAwayEndsLoginsAtOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, hub *rig) {
		site, exchange := hub.join("branch", registry.Site)
		login := site.granted("r1", registry.Rights{})
		exchange()
		_, err := hub.Rotate(t.Context(), registry.DeviceName{Site: "branch", Name: "r1"}, Proof{}, time.Hour)
		must(t, err)
		pass(day)
		exchange()
		wantEnd(t, login, ErrExpired)
	})
}

func TestNodeThatRestartsIn1970GoesOnServing(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		dated := certificate(t, r.add("dated", Proof{Kind: ProofCertificate, ValidFor: 30 * day}).CertificatePEM)
		lasting := certificate(t, r.add("lasting", Proof{Kind: ProofCertificate}).CertificatePEM)
		token, _, err := r.SignToken(nameOf("lasting"), time.Hour)
		must(t, err)
		r.start("hub")
		r.unsetClock()
		byDate, byToken, forGood := r.accepts(dated), r.accepts(password("lasting", token)), r.accepts(lasting)
		_, _, err = r.SignToken(nameOf("lasting"), time.Hour)
		wantError(t, err, registry.ErrInvalid)
		wantEndAfter(t, byToken, time.Hour)
		wantEndAfter(t, byDate, 30*day-time.Hour)
		r.refuses(dated, ErrExpired)
		r.setClock(time.Now().Add(200 * 365 * day))
		r.accepts(lasting)
		wantEnd(t, forGood, nil)
	})
}

func TestClockCountsAsSetFrom2025(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		root, first := r.addIssuer(""), time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)
		r.add("r1", fromFactory)
		notYetValid := chain(sign(t, root, "r1", x509.Certificate{}))
		r.setClock(first.Add(-time.Millisecond))
		r.accepts(notYetValid)
		_, _, err := r.SignToken(nameOf("r1"), time.Hour)
		wantError(t, err, registry.ErrInvalid)
		pass(time.Millisecond)
		r.refuses(notYetValid, ErrExpired)
		r.accepts(r.token("r1", time.Hour))
	})
}

func TestSamePasswordCanOutlastItsRotation(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.add("r1", quickHash(t, "same"))
		r.accepts(password("r1", "same"))
		r.rotate("r1", quickHash(t, "same"), time.Hour)
		login := r.accepts(password("r1", "same"))
		pass(day)
		wantEnd(t, login, nil)
		r.accepts(password("r1", "same"))
	})
}

func TestRotatingForEverDoesNotFillADevice(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.add("r1", Proof{})
		for i := range 2 * registry.MaxCredentials {
			r.rotate("r1", Proof{Kind: []ProofKind{ProofSecret, ProofCertificate}[i%2]}, time.Hour)
			pass(day)
		}
		if n := len(r.device("r1").Credentials); n != 2 {
			t.Errorf("it has %d credentials", n)
		}
	})
}

func TestRotationShortensACredentialFromAnUnsetClock(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.unsetClock()
		old := password("r1", r.add("r1", Proof{ValidFor: 30 * day}).Password)
		login := r.accepts(old)
		pass(10 * day)
		r.setClock(time.Now())
		r.rotate("r1", Proof{}, time.Hour)
		r.accepts(old)
		wantEndAfter(t, login, time.Hour)
		r.refuses(old, ErrExpired)
	})
}
