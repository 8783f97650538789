package auth

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"weir/internal/registry"
)

func (r *rig) token(username string, validFor time.Duration) Claim {
	r.t.Helper()
	token, _, err := r.SignToken(nameOf(username), validFor)
	must(r.t, err)
	return password(username, token)
}

func TestSignedTokenExpiresAndOnlyTheFirstIsAWrite(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.add("r1", Proof{Kind: ProofNone})
		r.add("r2", Proof{Kind: ProofNone})
		other, brief, writes := r.token("r2", 0), r.token("r1", time.Hour), r.storage.writes
		lasting := r.accepts(r.token("r1", 0))
		if r.storage.writes != writes || len(r.device("r1").Credentials) != 1 {
			t.Error("the second token was stored")
		}
		r.refuses(password("r1", string(other.Password)), ErrWrongPassword)
		wantEndAfter(t, r.accepts(brief), time.Hour)
		r.refuses(brief, ErrExpired)
		wantEndAfter(t, lasting, 23*time.Hour)
		_, _, err := r.SignToken(nameOf("r1"), -time.Hour)
		wantError(t, err, registry.ErrInvalid)
	})
}

func TestTokensEndedByRotationOrRevocationStayEnded(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.add("r1", Proof{Kind: ProofNone})
		first := r.token("r1", day)
		login := r.accepts(first)
		r.rotate("r1", Proof{Kind: ProofNone}, time.Hour)
		second := r.token("r1", day)
		successor := r.accepts(second)
		wantEndAfter(t, login, time.Hour)
		r.refuses(first, ErrExpired)
		wantEnd(t, successor, nil)

		r.revoke("r1")
		r.add("r1", Proof{Kind: ProofNone})
		r.accepts(r.token("r1", day))
		r.refuses(second, ErrWrongPassword)
	})
}

func TestRemovedNodesTokensEnd(t *testing.T) {
	r := newRig(t, "hub")
	twin, exchange := r.join("twin", registry.Twin)
	r.add("r1", Proof{})
	exchange()
	token := twin.token("r1", day)
	exchange()
	login := r.accepts(token)
	must(t, r.registry.Remove("twin"))
	r.refuses(token, ErrRevoked)
	wantEnd(t, login, ErrRevoked)
}

func TestDeviceSignsItsOwnTokens(t *testing.T) {
	r := newRig(t, "hub")
	_, edwards, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	for method, key := range map[jwt.SigningMethod]crypto.Signer{
		jwt.SigningMethodES256: newKey(t), jwt.SigningMethodEdDSA: edwards, jwt.SigningMethodRS256: r.authority.serving.Load().keys.rsaServer,
	} {
		name := method.Alg()
		public, err := x509.MarshalPKIXPublicKey(key.Public())
		must(t, err)
		r.add(name, Proof{Kind: ProofTokenKey, PublicKey: pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})})
		token := func(method jwt.SigningMethod, key any, field string, value any) Claim {
			claims := jwt.MapClaims{"sub": name, "aud": "hub", "device_id": r.device(name).ID, "exp": time.Now().Add(time.Hour).Unix()}
			if claims[field] = value; value == nil {
				delete(claims, field)
			}
			text, err := jwt.NewWithClaims(method, claims).SignedString(key)
			must(t, err)
			return password(name, text)
		}
		r.accepts(token(method, key, "nbf", time.Now().Add(time.Minute).Unix()))
		for field, wrong := range map[string]any{"sub": "other", "aud": "branch", "device_id": "earlier", "exp": "never"} {
			t.Run(fmt.Sprint(name, " ", field), func(*testing.T) {
				r.refuses(token(method, key, field, wrong), ErrWrongPassword)
				r.refuses(token(method, key, field, nil), ErrWrongPassword)
			})
		}
		r.refuses(token(method, key, "nbf", time.Now().Add(time.Hour).Unix()), ErrWrongPassword)
		r.refuses(token(method, key, "exp", time.Now().Add(-time.Second).Unix()), ErrExpired)
		r.refuses(token(method, key, "exp", 3600), ErrExpired)
		r.refuses(token(jwt.SigningMethodES256, newKey(t), "", nil), ErrWrongPassword)
		r.refuses(token(jwt.SigningMethodHS256, public, "", nil), ErrWrongPassword)
		r.refuses(token(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, "", nil), ErrWrongPassword)
	}
	_, private, err := generateClientKey()
	must(t, err)
	_, err = r.AddCredential(t.Context(), nameOf("ES256"), Proof{Kind: ProofTokenKey, PublicKey: private})
	wantError(t, err, registry.ErrInvalid)
}

func TestTokenMayBeginFiveMinutesAhead(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		key := newKey(t)
		public, err := x509.MarshalPKIXPublicKey(key.Public())
		must(t, err)
		r.add("r1", Proof{Kind: ProofTokenKey, PublicKey: public})
		beginning := func(ahead time.Duration) Claim {
			claims := jwt.MapClaims{"sub": "r1", "aud": "hub", "device_id": r.device("r1").ID, "nbf": time.Now().Add(ahead).Unix(), "exp": time.Now().Add(2 * year).Unix()}
			text, err := jwt.NewWithClaims(jwt.SigningMethodES256, claims).SignedString(key)
			must(t, err)
			return password("r1", text)
		}
		r.accepts(beginning(5 * time.Minute))
		r.refuses(beginning(5*time.Minute+time.Second), ErrWrongPassword)
		r.refuses(beginning(year), ErrWrongPassword)
	})
}
