package est

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"io"
	"iter"
	"log/slog"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"weir/internal/auth"
	"weir/internal/registry"
	"weir/internal/testkit"
	"weir/store"
)

const root = "/.well-known/est/"

var quiet = slog.New(slog.DiscardHandler)

var must = testkit.NoError

// nowhere stands in for the store of a node that is never restarted.
type nowhere struct{ full atomic.Bool }

func (n *nowhere) Apply(...store.Change) error {
	if n.full.Load() {
		return errors.New("the disk is full")
	}
	return nil
}

func (*nowhere) State(store.Table) iter.Seq2[string, []byte] { return maps.All(map[string][]byte{}) }
func (*nowhere) StateRoom() int64                            { return math.MaxInt32 }

// sharedKeys is the first test's authority, which spares the others the making of RSA keys.
var sharedKeys []byte

// rig is an enrolment port on loopback, and a directory in which outside programs run.
type rig struct {
	t         testing.TB
	dir       string
	storage   nowhere
	registry  *registry.Registry
	authority *auth.Authority
	directory *auth.Directory
	handler   http.Handler
	address   string

	mu    sync.Mutex
	noted []Outcome
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t, dir: t.TempDir()}
	if sharedKeys != nil {
		r.save("authority.pem", sharedKeys)
	}
	key, err := registry.LoadKey(r.dir)
	must(t, err)
	r.authority, err = auth.OpenAuthority(r.dir, []string{"hub"})
	must(t, err)
	sharedKeys = r.authority.Export()
	r.save("ca.pem", r.authority.PEM())
	r.registry, err = registry.Open(&r.storage, key, "hub")
	must(t, err)
	r.directory, err = auth.NewDirectory(r.registry, auth.Options{Key: key, Authority: r.authority, Log: quiet})
	must(t, err)
	r.handler = Handler(r.directory, r.authority, r.note, quiet)
	server := httptest.NewUnstartedServer(r.handler)
	server.Listener, r.address = tls.NewListener(server.Listener, TLSConfig(r.authority)), server.Listener.Addr().String()
	server.Start()
	t.Cleanup(server.Close)
	return r
}

func (r *rig) note(o Outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.noted = append(r.noted, o)
}

func (r *rig) outcomes() []Outcome {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.noted)
}

func (r *rig) save(name string, content []byte) {
	r.t.Helper()
	must(r.t, os.WriteFile(filepath.Join(r.dir, name), content, 0o600))
}

// run returns the output of a command line whose words hold no spaces, with more arguments after it.
func (r *rig) run(stdin []byte, line string, more ...string) []byte {
	r.t.Helper()
	words := append(strings.Fields(line), more...)
	cmd := exec.CommandContext(r.t.Context(), words[0], words[1:]...)
	if cmd.Err != nil {
		r.t.Skipf("needs %s: %v", words[0], cmd.Err)
	}
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stderr = r.dir, bytes.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("%s: %v\n%s", line, err, &stderr)
	}
	return out
}

// add returns a new device's code.
func (r *rig) add(tenant, name string) string {
	r.t.Helper()
	device := auth.NewDevice{Proof: auth.Proof{Kind: auth.ProofCode}}
	device.Tenant, device.Name = tenant, name
	issued, err := r.directory.AddDevices(r.t.Context(), nil, []auth.NewDevice{device})
	must(r.t, err)
	return issued[0].Code
}

const p256 = "ec -pkeyopt ec_paramgen_curve:P-256"

// request has OpenSSL make NAME.key, and returns the base64 of a request for it.
func (r *rig) request(name, keyType string) string {
	r.t.Helper()
	der := r.run(nil, "openssl req -new -nodes -outform DER -subj /CN=anything -newkey "+keyType+" -keyout "+name+".key")
	return base64.StdEncoding.EncodeToString(der)
}

// certificates has OpenSSL take an answer apart, and saves what is in it as NAME.crt.
func (r *rig) certificates(name string, answer []byte) (all []*x509.Certificate) {
	r.t.Helper()
	text := r.run(r.run(answer, "openssl base64 -d -A"), "openssl pkcs7 -inform DER -print_certs")
	r.save(name+".crt", text)
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		certificate, err := x509.ParseCertificate(block.Bytes)
		must(r.t, err)
		all = append(all, certificate)
	}
	return all
}

func (r *rig) curl(operation, body, flags string) []byte {
	r.t.Helper()
	return r.run([]byte(body), "curl --silent --show-error --fail --noproxy * --cacert ca.pem --data-binary @- -H Content-Type:application/pkcs10 "+flags,
		"https://"+r.address+root+operation)
}

func (r *rig) clientTLS() *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	config.RootCAs.AppendCertsFromPEM(r.authority.PEM())
	return config
}

// call is a request for Go's client. With a body it is a POST of application/pkcs10.
type call struct {
	operation, body string
	user, code      string
	// pair names the client's certificate and key.
	pair   string
	header http.Header
}

type answer struct {
	status int
	header http.Header
	body   []byte
}

func (r *rig) prepare(c call) *http.Request {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodGet, "https://"+r.address+root+c.operation, strings.NewReader(c.body))
	must(r.t, err)
	if c.body != "" {
		request.Method = http.MethodPost
		request.Header.Set("Content-Type", "application/pkcs10")
	}
	if maps.Copy(request.Header, c.header); c.user != "" {
		request.SetBasicAuth(c.user, c.code)
	}
	return request
}

func (r *rig) send(c call) answer {
	r.t.Helper()
	transport := &http.Transport{TLSClientConfig: r.clientTLS(), DisableKeepAlives: true}
	if path := filepath.Join(r.dir, c.pair); c.pair != "" {
		pair, err := tls.LoadX509KeyPair(path+".crt", path+".key")
		must(r.t, err)
		transport.TLSClientConfig.Certificates = []tls.Certificate{pair}
	}
	response, err := transport.RoundTrip(r.prepare(c))
	must(r.t, err)
	body, err := io.ReadAll(response.Body)
	must(r.t, errors.Join(err, response.Body.Close()))
	return answer{response.StatusCode, response.Header, body}
}

func (r *rig) wants(status int, c call) answer {
	r.t.Helper()
	got := r.send(c)
	if got.status != status {
		r.t.Fatalf("%s as %q: got %d %s, want %d", c.operation, c.user+c.pair, got.status, got.body, status)
	}
	return got
}

func (r *rig) logsIn(certificates []*x509.Certificate) bool {
	login, err := r.directory.Login(r.t.Context(), auth.Claim{Certificates: certificates})
	if err == nil {
		login.Close()
	}
	return err == nil
}
