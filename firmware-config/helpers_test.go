package firmware

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"weir/internal/testkit"
)

// awkward are passwords that mean something in one syntax or another.
var awkward = []string{
	`it's "quoted" \ \\ \n \' \`, "$HOME ${HOME} $$ $(echo x) `echo x` $", "a;b #c //d /* e", " two  spaces ", "Zürich 東京 🔑 é1",
	"no", "1e3", "null", "??/ ??= ???(", `{{.Key}} {% x %} <% y %> %s %prefix%`, "!secret &a *a: - [x] | >", "END", "-n",
}

var check = testkit.NoError

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func selfSigned(t *testing.T) (certificatePEM, keyPEM []byte) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key)
	check(t, err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	return []byte(encodePEM("CERTIFICATE", certificate)), []byte(encodePEM("PRIVATE KEY", der))
}

// withPassword has a name with every kind of punctuation, an IPv6 address, and a bundle of authorities.
func withPassword(t *testing.T, password string) Settings {
	s := Settings{Device: "0a:b@c.d_e-f", Username: "acme/0a:b@c.d_e-f", Password: password, Host: "2001:db8::1", Port: 8884}
	for range 3 {
		ca, _ := selfSigned(t)
		s.CAPEM = append(s.CAPEM, ca...)
	}
	s.RSAKey = &rsa.PublicKey{N: new(big.Int).Lsh(big.NewInt(1), 2047), E: 65537}
	return s
}

func withCertificate(t *testing.T) Settings {
	s := withPassword(t, "")
	s.CertificatePEM, s.KeyPEM = selfSigned(t)
	return s
}

// everyCredential calls test with each awkward password, and then with a certificate.
func everyCredential(t *testing.T, test func(Settings)) {
	for _, password := range awkward {
		test(withPassword(t, password))
	}
	test(withCertificate(t))
}

// login is what a parser has read back.
type login struct{ Username, Password, CA, Certificate, Key string }

func loginOf(s Settings) login {
	if s.Password == "" {
		s.Username = ""
	}
	return login{s.Username, s.Password, string(s.CAPEM), string(s.CertificatePEM), string(s.KeyPEM)}
}

func render(t *testing.T, target string, s Settings) string {
	t.Helper()
	text, err := Render(target, s)
	check(t, err)
	return text
}

func needs(t *testing.T, program string, args ...string) {
	t.Helper()
	if err := exec.Command(program, args...).Run(); err != nil {
		t.Skipf("needs %s %s: %v", program, args, err)
	}
}

func run(t *testing.T, input, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
	return string(output)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(text), 0o755))
}

// read returns nothing for a path that is empty.
func read(t *testing.T, path string) string {
	t.Helper()
	if path == "" {
		return ""
	}
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

func closedToOthers(t *testing.T, path string) {
	t.Helper()
	info, err := os.Stat(path)
	check(t, err)
	equal(t, "what others may do with "+path, info.Mode().Perm()&0o007, 0)
}
