package auth

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"weir/internal/registry"
	"weir/internal/testkit"
)

const awkwardPassword = "pässw.or.d: $1"

func run(t *testing.T, program string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	if cmd.Err != nil {
		t.Skipf("needs %s: %v", program, cmd.Err)
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, out)
	}
}

func wantHashToWork(t *testing.T, hash, prefix string) {
	t.Helper()
	if !strings.HasPrefix(hash, prefix) {
		t.Fatalf("the hash is %q", hash)
	}
	r := newRig(t, "hub")
	r.add("r1", Proof{Kind: ProofHash, Hash: hash})
	r.refuses(password("r1", awkwardPassword+"x"), ErrWrongPassword)
	r.refuses(password("r1", hash), ErrWrongPassword)
	r.accepts(password("r1", awkwardPassword))
}

func TestPasswordsFromMosquittoPasswdWork(t *testing.T) {
	for scheme, prefix := range map[string]string{"sha512": "$6$", "sha512-pbkdf2": "$7$"} {
		file := filepath.Join(t.TempDir(), "passwd")
		run(t, "mosquitto_passwd", "-H", scheme, "-c", "-b", file, "r1", awkwardPassword)
		line, err := os.ReadFile(file)
		must(t, err)
		wantHashToWork(t, strings.TrimSpace(strings.TrimPrefix(string(line), "r1:")), prefix)
	}
}

// Mosquitto 2.1 stores what libargon2 encodes, with these costs and sizes. This hash is from
// `argon2 SALT -id -t 1 -k 47104 -p 1 -l 64 -e`.
func TestHashFromLibargon2WithMosquittosSettingsWorks(t *testing.T) {
	const hash = "$argon2id$v=19$m=47104,t=1,p=1$c3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzcw$" +
		"SjfglG7VEz78PTv2v5eGe2fuP/oPVfkNrWyXHeXhFwkdCH9AhX7RpdON2tMhaNDXJbp9ZaC7A6muIIP+ZpdIlg"
	wantHashToWork(t, hash, "$argon2id$v=19$m=47104,t=1,p=1$")
}

func TestDamagedOrCostlyHashIsRefusedWithoutBeingQuoted(t *testing.T) {
	if testkit.RanCapped(t, 30) {
		return
	}
	const salt = "c2FsdHNhbHRzYWx0"
	raw := strings.Repeat("A", 86)
	padded := "$" + salt + "$" + raw + "=="
	for _, good := range []string{"$6" + padded, "$7$500000" + padded, "$7$1$" + raw + "==$" + raw + "==", "$argon2id$v=19$m=65536,t=6,p=1$" + salt + "$" + raw} {
		must(t, CheckHash(good))
	}
	for _, bad := range []string{
		"", salt, "$5" + padded, "$6$" + salt + "$", "$6$" + salt + "$AAAA", "$6$" + salt + "$" + raw, "$6$" + salt + "$" + strings.Repeat("A", 600),
		"$7$0" + padded, "$7$500001" + padded, "$7$99999999999999999999" + padded, "$7$-1" + padded, "$7$1" + padded + "$",
		"$argon2id$v=19$m=65537,t=1,p=1$" + salt + "$" + raw, "$argon2id$v=19$m=64,t=7,p=1$" + salt + "$" + raw,
		"$7$2000000000" + padded, "$argon2id$v=19$m=2000000000,t=1,p=1$" + salt + "$" + raw, "$argon2id$v=19$m=64,t=2000000000,p=1$" + salt + "$" + raw,
		"$argon2id$v=19$m=64,t=0,p=1$" + salt + "$" + raw, "$argon2id$v=19$m=64,t=1,p=4$" + salt + "$" + raw,
		"$argon2id$v=19$m=64,t=1,p=1$" + salt + "$AA", "$argon2id$v=16$m=64,t=1,p=1$" + salt + "$" + raw, "$argon2i$v=19$m=64,t=1,p=1$" + salt + "$" + raw,
	} {
		if err := CheckHash(bad); !errors.Is(err, registry.ErrInvalid) || strings.Contains(err.Error(), salt) {
			t.Errorf("%q: got %v", bad, err)
		}
	}
}

func BenchmarkHashPassword(b *testing.B) {
	for b.Loop() {
		hashPassword([]byte(awkwardPassword))
	}
}
