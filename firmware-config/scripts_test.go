package firmware

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
)

// shelly keeps what its RPC methods are told.
type shelly struct {
	mu      sync.Mutex
	files   map[string]string
	config  shellyConfig
	reboots int
	refuses string
	// password is the admin's, if it has one.
	password string
}

var digestField = regexp.MustCompile(`(\w+)="?([^",]*)`)

// admits checks a login by RFC 7616, with SHA-256.
func (s *shelly) admits(r *http.Request) bool {
	hash := func(parts ...string) string {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(parts, ":"))))
	}
	given := map[string]string{}
	for _, field := range digestField.FindAllStringSubmatch(r.Header.Get("Authorization"), -1) {
		given[field[1]] = field[2]
	}
	return s.password == "" || given["response"] == hash(hash("admin", "shelly", s.password), "1", given["nc"], given["cnonce"], "auth", hash("POST", "/rpc"))
}

type shellyConfig struct {
	Server, User, Pass string
	CA                 string `json:"ssl_ca"`
	UseCertificate     bool   `json:"use_client_cert"`
}

func (s *shelly) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.admits(r) {
		w.Header().Set("WWW-Authenticate", `Digest qop="auth", realm="shelly", nonce="1", algorithm=SHA-256`)
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	var call struct {
		Method string
		Params struct {
			Data   string
			Append bool
			Config shellyConfig
		}
	}
	answer := `{"id":1,"result":{}}`
	switch err := json.NewDecoder(r.Body).Decode(&call); {
	case err != nil || r.URL.Path != "/rpc" || call.Method == s.refuses:
		answer = `{"id":1,"error":{"code":-103,"message":"Invalid argument"}}`
	case call.Method == "MQTT.SetConfig":
		s.config = call.Params.Config
	case call.Method == "Shelly.Reboot":
		s.reboots++
	case call.Params.Append:
		s.files[call.Method] += call.Params.Data
	default:
		s.files[call.Method] = call.Params.Data
	}
	_, _ = w.Write([]byte(answer)) // curl tells
}

func startShelly(t *testing.T, refuses string) (*shelly, string) {
	needs(t, "curl", "--version")
	t.Parallel()
	device := &shelly{files: map[string]string{}, refuses: refuses}
	server := httptest.NewServer(device)
	t.Cleanup(server.Close)
	return device, server.Listener.Addr().String()
}

func TestShellyScriptUploadsItsSettingsInPlaceOfTheLast(t *testing.T) {
	device, address := startShelly(t, "")
	for i, s := range []Settings{withPassword(t, strings.Join(awkward, "")), withCertificate(t)} {
		run(t, render(t, "shelly", s), "sh", "-s", address)
		device.mu.Lock()
		c, files := device.config, device.files
		equal(t, "login", login{c.User, c.Pass, files["Shelly.PutUserCA"], files["Shelly.PutTLSClientCert"], files["Shelly.PutTLSClientKey"]}, loginOf(s))
		equal(t, "settings", c, shellyConfig{"[2001:db8::1]:8884", c.User, c.Pass, "user_ca.pem", s.Password == ""})
		equal(t, "reboots", device.reboots, i+1)
		device.mu.Unlock()
	}
}

func TestShellyScriptSendsNoPasswordIfTheAuthorityIsRefused(t *testing.T) {
	device, address := startShelly(t, "Shelly.PutUserCA")
	output, err := exec.Command("sh", "-c", render(t, "shelly", withPassword(t, "secret")), "sh", address).CombinedOutput()
	equal(t, "it fails and says why", err != nil && strings.Contains(string(output), "Shelly.PutUserCA failed"), true)
	device.mu.Lock()
	defer device.mu.Unlock()
	equal(t, "settings", device.config, shellyConfig{})
}

func TestShellyScriptLogsInWithNoSecretAmongCurlsArguments(t *testing.T) {
	device, address := startShelly(t, "")
	password, arguments := "hidden"+strings.Join(awkward, ""), filepath.Join(t.TempDir(), "arguments")
	device.mu.Lock()
	device.password = password
	device.mu.Unlock()
	spy := "SHELLY_PASSWORD=" + quoteShell(password) + "\ncurl() { echo \"$@\" >>" + quoteShell(arguments) + `; command curl "$@"; }` + "\n"
	run(t, spy+render(t, "shelly", withPassword(t, "hidden too")), "sh", "-s", address)
	seen := read(t, arguments)
	equal(t, "the arguments have the address and no secret", strings.Contains(seen, address) && !strings.Contains(seen, "hidden"), true)
	device.mu.Lock()
	defer device.mu.Unlock()
	equal(t, "the password for weir", device.config.Pass, "hidden too")
}

// uci stands in for the real one, with a file for each option.
const uci = `#!/bin/sh
cd "${0%/*}/../options"
[ "$1" != -q ] || shift
case $1 in
get) cat "$2" 2>/dev/null ;;
set | add_list) printf %s "${2#*=}" >"${2%%=*}" ;;
delete) rm "$2" "$2".* 2>/dev/null ;;
esac
`

func TestRutOSScriptReplacesItsBridgeAndKeepsTheBrokersSettings(t *testing.T) {
	needs(t, "busybox", "true")
	t.Parallel()
	root := t.TempDir()
	for path, text := range map[string]string{
		"bin/uci": uci, "etc/init.d/mosquitto": "", "etc/config/mosquitto": "", "options/mosquitto.mqtt.local_port": "1884 1885",
	} {
		write(t, filepath.Join(root, path), text)
	}
	option := func(name string) string {
		return run(t, "", "sh", "-c", `cat "$0" 2>/dev/null || :`, filepath.Join(root, "options/mosquitto."+name))
	}
	for _, s := range []Settings{withPassword(t, strings.Join(awkward, "")), withCertificate(t)} {
		run(t, "PATH="+quoteShell(root)+"/bin:$PATH\n"+strings.ReplaceAll(render(t, "rutos", s), "/etc/", root+"/etc/"), "busybox", "sh")
		equal(t, "login", login{
			option("weir.remote_username"), option("weir.remote_password"),
			read(t, option("weir.bridge_cafile")), read(t, option("weir.bridge_certfile")), read(t, option("weir.bridge_keyfile")),
		}, loginOf(s))
	}
	closedToOthers(t, option("weir.bridge_keyfile"))
	closedToOthers(t, filepath.Join(root, "etc/config/mosquitto"))
	for name, want := range map[string]string{
		"mqtt.local_port": "1884 1885", "mqtt.anonymous_access": "", "mqtt.max_queued_messages": "50000",
		"weir.bridge_protocol_version": "mqttv311", "weir.use_bridge_login": "1",
		"weir_events.qos": "1", "weir_events.connection_name": "weir", "weir_commands.topic": "devices/0a:b@c.d_e-f/commands/#",
	} {
		equal(t, name, option(name), want)
	}
	equal(t, "what an upgrade keeps", read(t, filepath.Join(root, "etc/sysupgrade.conf")), root+"/etc/weir/\n")
}
