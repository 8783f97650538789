package auth

import (
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"math"
	"math/big"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"weir/internal/registry"
	"weir/internal/testkit"
)

func TestSignedTokenWorksUpToItsSize(t *testing.T) {
	if testkit.RanCapped(t, 30) {
		return
	}
	r, key := newRig(t, "hub"), newKey(t)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	must(t, err)
	r.add("r1", Proof{Kind: ProofTokenKey, PublicKey: pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})})
	padded := func(bytes int) string {
		claims := jwt.MapClaims{"sub": "r1", "aud": "hub", "device_id": r.device("r1").ID, "exp": time.Now().Add(time.Hour).Unix(), "note": strings.Repeat("x", bytes)}
		text, err := jwt.NewWithClaims(jwt.SigningMethodES256, claims).SignedString(key)
		must(t, err)
		return text
	}
	room := (4096 - 1 - len(padded(0))) * 3 / 4 // for base64
	r.accepts(password("r1", padded(room)))
	r.refuses(password("r1", padded(room+6)), ErrWrongPassword)
	r.refuses(password("r1", padded(60_000)), ErrWrongPassword)
}

func TestChainWorksUpToItsLength(t *testing.T) {
	if testkit.RanCapped(t, 30) {
		return
	}
	r := newRig(t, "hub")
	root := r.addIssuer("")
	r.add("r1", fromFactory)
	chainOf := func(length int) Claim {
		signers := []*signer{root}
		for i := range length {
			signers = append(signers, sign(t, signers[i], "r1", x509.Certificate{IsCA: i < length-1}))
		}
		slices.Reverse(signers)
		return chain(signers[:length]...)
	}
	r.accepts(chainOf(8))
	r.refuses(chainOf(9), ErrWrongCertificate)
	r.refuses(chainOf(200), ErrWrongCertificate)
}

func TestIssuerIsTakenUpToItsSize(t *testing.T) {
	if testkit.RanCapped(t, 30) {
		return
	}
	const limitBytes = 32 << 10
	r, root := newRig(t, "hub"), sign(t, nil, "root", x509.Certificate{IsCA: true}).Raw
	add := func(name string, bytes int) error {
		return r.registry.AddIssuer(registry.Issuer{Name: name, Certificates: slices.Repeat([][]byte{root}, bytes/len(root))})
	}
	must(t, add("largest", limitBytes))
	wantError(t, add("a-little-larger", limitBytes+len(root)), registry.ErrInvalid)
	wantError(t, add("larger", 100*limitBytes), registry.ErrInvalid)
}

func TestValidityAndOverlapAreTakenUpTo100Years(t *testing.T) {
	ctx, name := t.Context(), nameOf("r1")
	for what, try := range map[string]func(*rig, time.Duration) error{
		"a new device": func(r *rig, d time.Duration) error {
			_, err := r.AddDevices(ctx, nil, fleet(1, Proof{ValidFor: d}))
			return err
		},
		"a certificate": func(r *rig, d time.Duration) error {
			_, err := r.AddCredential(ctx, name, Proof{Kind: ProofCertificate, ValidFor: d})
			return err
		},
		"an overlap": func(r *rig, d time.Duration) error {
			_, err := r.Rotate(ctx, name, Proof{}, d)
			return err
		},
		"a token": func(r *rig, d time.Duration) error {
			_, _, err := r.SignToken(name, d)
			return err
		},
	} {
		r := newRig(t, "hub")
		r.add("r1", Proof{})
		for _, over := range []time.Duration{100*year + time.Millisecond, math.MaxInt64} {
			if err := try(r, over); !errors.Is(err, registry.ErrInvalid) || !strings.Contains(err.Error(), "100 years") {
				t.Errorf("%s of %v: got %v", what, over, err)
			}
		}
		must(t, try(r, 100*year))
	}
}

// BenchmarkLimits fails as a test would. It reports the memory of the remembered passwords, whose hashes it only counts.
func BenchmarkLimits(b *testing.B) {
	if testkit.RanCapped(b, 130) {
		return
	}
	const limit = 200_000
	for b.Loop() {
		p, hashes := newPasswords(), 0
		p.matches = func(string, []byte) (bool, error) {
			hashes++
			return true, nil
		}
		logIn := func(devices int) (hashed int) {
			hashes = 0
			for i := range devices {
				if right, err := p.verify(b.Context(), "", registry.Credential{ID: fmt.Sprint(i)}, password("", "chosen")); !right {
					b.Fatalf("device %d is refused: %v", i, err)
				}
			}
			return hashes
		}
		if first, again := logIn(limit), logIn(limit); first != limit || again != 0 {
			b.Errorf("at the limit, %d were hashed, and then %d again", first, again)
		}
		if logIn(5 * limit); len(p.verdicts) != limit {
			b.Errorf("far above the limit, %d are remembered", len(p.verdicts))
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		b.ReportMetric(float64(stats.HeapAlloc)/1e6, "heap-MB")
		runtime.KeepAlive(p)
	}
}

func TestCertificateRequestIsTakenUpTo16KiB(t *testing.T) {
	if testkit.RanCapped(t, 60) {
		return
	}
	r, csr := newRig(t, "hub"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request(t, newKey(t))})
	r.add("r1", Proof{})
	for size, want := range map[int]error{16 << 10: nil, 16<<10 + 1: registry.ErrInvalid, 16 << 20: registry.ErrInvalid} {
		padded := slices.Concat(csr, slices.Repeat([]byte{'\n'}, size-len(csr)))
		_, err := r.AddCredential(t.Context(), nameOf("r1"), Proof{Kind: ProofCertificate, CSR: padded})
		wantError(t, err, want)
	}
}

// A real key of 8,192 bits takes minutes to make, so these are only numbers of the right length.
func TestRSAKeyIsTakenFrom2048To8192Bits(t *testing.T) {
	for bits, taken := range map[uint]bool{512: false, 2047: false, 2048: true, 8192: true, 8193: false, 100_000: false} {
		err := checkKey(&rsa.PublicKey{N: new(big.Int).Lsh(big.NewInt(1), bits-1), E: 65537})
		testkit.Equal(t, fmt.Sprint("a key of ", bits, " bits is taken"), err == nil, taken)
	}
}
