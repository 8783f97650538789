package firmware

import (
	"crypto/rsa"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestEveryTargetRendersForTheLongestNames(t *testing.T) {
	var names []string
	for _, target := range Targets() {
		names = append(names, target.Name)
		s := withPassword(t, "")
		s.Device = strings.Repeat("d", 64)
		s.Username, s.Host = strings.Repeat("t", 64)+"/"+s.Device, "mqtt.branch-7.example.net"
		check(t, Check(target.Name, s))
		s.CertificatePEM, s.KeyPEM = selfSigned(t)
		equal(t, target.Name+" takes a certificate", Check(target.Name, s) == nil, target.TakesCertificate)
	}
	equal(t, "targets", strings.Join(names, " "), "routeros openwrt rutos telegraf tasmota esphome esp-idf shelly mosquitto")
}

func TestTopicsAreTheDevicesOwnAndCoverThoseThatAreRendered(t *testing.T) {
	for _, target := range Targets() {
		s := withPassword(t, "secret")
		publish, subscribe, err := Topics(target.Name, s.Device)
		check(t, err)
		own, filters := "devices/"+s.Device+"/", slices.Concat(publish, subscribe)
		equal(t, target.Name+" publishes", len(publish) > 0, true)
		for _, filter := range filters {
			equal(t, filter+" is the device's own", strings.HasPrefix(filter, own), true)
		}
		for _, topic := range regexp.MustCompile(regexp.QuoteMeta(own)+`[\w/#]+`).FindAllString(render(t, target.Name, s), -1) {
			covers := func(filter string) bool {
				stem, wild := strings.CutSuffix(filter, "#")
				return topic == filter || wild && strings.HasPrefix(topic, stem) || strings.HasSuffix(topic, "/") && strings.HasPrefix(filter, topic)
			}
			equal(t, target.Name+" is granted "+topic, slices.ContainsFunc(filters, covers), true)
		}
	}
	_, _, err := Topics("shelly", "a/#")
	equal(t, "a name with a wildcard is refused", err != nil, true)
}

func TestHostsAreSpelledAsEachTargetReadsThem(t *testing.T) {
	for _, c := range []struct{ target, host, want string }{
		{"mosquitto", "[2001:DB8:0::1]", "\naddress 2001:db8::1:8884\n"},
		{"mosquitto", "::ffff:192.0.2.1", "\naddress 192.0.2.1:8884\n"},
		{"mosquitto", "Hub.Example.NET.", "\naddress hub.example.net:8884\n"},
		{"telegraf", "2001:db8::1", `["tls://[2001:db8::1]:8884"]`},
		{"esphome", "2001:db8::1", "enable_ipv6: true"},
		{"esphome", "no", `broker: "no"`},
		{"openwrt", "on", `Host "on"`},
	} {
		s := withPassword(t, "secret")
		s.Host = c.host
		equal(t, c.target+" has "+c.want, strings.Contains(render(t, c.target, s), c.want), true)
	}
}

func TestNothingButCertificatesIsTakenFromTheTrustedFile(t *testing.T) {
	s := withPassword(t, "secret")
	want := render(t, "openwrt", s)
	_, key := selfSigned(t)
	s.CAPEM = slices.Concat([]byte("END\nsubject=x\n"), key, []byte(strings.ReplaceAll(string(s.CAPEM), "\n", "\r\n")))
	equal(t, "the script", render(t, "openwrt", s), want)
}

func TestWhatATargetCannotExpressIsRefusedWithTheCause(t *testing.T) {
	password := func(text string) func(*Settings) { return func(s *Settings) { s.Password = text } }
	host := func(text string) func(*Settings) { return func(s *Settings) { s.Host = text } }
	for _, c := range []struct {
		target string
		change func(*Settings)
		cause  string
	}{
		{"junos", password("secret"), "choose one of routeros, "},
		{"mosquitto", password("one\nlistener 1"), "not printable"},
		{"esp-idf", password("nul\x00byte"), "not printable"},
		{"shelly", password("latin\xe9"), "not printable"},
		{"routeros", password(strings.Repeat("x", 1025)), "longer than 1024 bytes"},
		{"mosquitto", password(" leading"), "space"},
		{"rutos", password("trailing "), "space"},
		{"rutos", password(strings.Repeat("'", 200)), "its console takes 500"},
		{"telegraf", password("x@{vault:key}"), "reference to a secret"},
		{"tasmota", password("a; Reset 1"), "semicolon"},
		{"tasmota", password("open{brace"), "unpaired brace"},
		{"tasmota", password("1234"), "fewer than the 5"},
		{"tasmota", password("Zürich"), "not ASCII"},
		{"tasmota", password("trailing "), "space"},
		{"tasmota", password(strings.Repeat("x", 400)), "its console takes 790"},
		{"tasmota", host("hub.local"), "mDNS"},
		{"tasmota", func(s *Settings) { s.Device, s.Username = "1", "1" }, "clear or reset"},
		{"tasmota", func(s *Settings) { s.RSAKey = nil }, "the node has none"},
		{"openwrt", host(""), "not a host"},
		{"openwrt", host("hub:8883"), "not a host"},
		{"openwrt", host("hub\nreboot"), "not a host"},
		{"openwrt", host("fe80::1%$(reboot)"), "zone"},
		{"openwrt", func(s *Settings) { s.Port = 65536 }, "not a port"},
		{"openwrt", func(s *Settings) { s.Device = "a'b" }, "contains '\\''"},
		{"openwrt", func(s *Settings) { s.Username = "a/b/c" }, "contains '/'"},
		{"openwrt", func(s *Settings) { s.CAPEM = nil }, "there is no certificate"},
		{"openwrt", func(s *Settings) { s.Dir = "/etc" }, "no choice of directory"},
		{"openwrt", func(s *Settings) { s.SNMP = []string{"switch"} }, "use the target telegraf"},
		{"openwrt", func(s *Settings) { s.CertificatePEM, s.KeyPEM = selfSigned(t) }, "one credential"},
		{"openwrt", func(s *Settings) { *s = withCertificate(t); _, s.KeyPEM = selfSigned(t) }, "does not match"},
		{"mosquitto", func(s *Settings) { s.Dir = "certs" }, "not an absolute path"},
		{"mosquitto", func(s *Settings) { s.Dir = "/a\nb" }, "not an absolute path"},
		{"telegraf", func(s *Settings) { s.GNMI = []string{"switch:gnmi"} }, "does not end in a port"},
		{"telegraf", func(s *Settings) { s.SNMP = []string{`"switch"`} }, "not a host"},
	} {
		s := withPassword(t, "hunter2")
		c.change(&s)
		if err := Check(c.target, s); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%s: got %v, want %q", c.target, err, c.cause)
		} else if s.Password != "" && strings.Contains(err.Error(), s.Password) {
			t.Errorf("%s repeats the password: %v", c.target, err)
		}
	}
}

func TestTasmotaGetsOneBacklogThatPinsTheKeyInBothSlots(t *testing.T) {
	s := withPassword(t, `{it's} "a" \ $x #1 %s`)
	s.RSAKey = &rsa.PublicKey{N: big.NewInt(0xC001), E: 65537}
	// printf '\0\0\0\7ssh-rsa\0\0\0\3\1\0\1\0\0\0\2\300\1' | sha1sum
	const pin = "AC 76 A9 19 B1 AB A5 72 D6 62 A8 AF 7F B6 AB FE 6B 0A 39 8E"
	line, isBacklog := strings.CutPrefix(render(t, "tasmota", s), "Backlog ")
	commands := strings.Split(strings.TrimSuffix(line, "\n"), "; ")
	equal(t, "one backlog within the limit", isBacklog && strings.Count(line, "\n") == 1 && len(commands) <= 30, true)
	for _, want := range []string{
		"SetOption103 1", "SetOption132 1", "MqttFingerprint1 " + pin, "MqttFingerprint2 " + pin, "MqttHost 2001:db8::1", "MqttPort 8884",
		"MqttUser " + s.Username, "MqttPassword " + s.Password, "FullTopic devices/" + s.Device + "/%prefix%/",
	} {
		equal(t, want, slices.Contains(commands, want), true)
	}
}

func TestPasswordIsTakenUpTo1024Bytes(t *testing.T) {
	longest := strings.Repeat("ü", 512)
	equal(t, "the longest is rendered", strings.Contains(render(t, "mosquitto", withPassword(t, longest)), longest), true)
	for _, password := range []string{longest + "x", strings.Repeat(longest, 1000)} {
		err := Check("mosquitto", withPassword(t, password))
		equal(t, "a longer one is refused", err != nil && strings.Contains(err.Error(), "longer than 1024 bytes"), true)
	}
}
