package firmware

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// target is rendered by the template that has its name.
type target struct {
	Target
	// publish and subscribe are filters below devices/NAME/.
	publish, subscribe []string
	// dir is the default for Settings.Dir, and empty if there is no such choice.
	dir string
	// pins is whether it trusts one key, and no authority.
	pins bool
	// polls is whether it reads other equipment.
	polls bool
	// maxLineBytes is what its console takes before it drops the rest. Zero is unlimited.
	maxLineBytes int
	// check refuses what it has no way to express.
	check func(*view) error
}

const (
	// busyBoxLineBytes is within the 512 that OpenWrt builds its shell's line editor with.
	busyBoxLineBytes = 500
	// tasmotaLineBytes is within the 800 of its command buffer.
	tasmotaLineBytes = 790

	unpackStep = `save this as FILE, and run once: sed -n 's/^#| //p' FILE | sh -s FILE`
)

var targets = []target{{
	Target: Target{
		Name: "routeros", Summary: "MikroTik RouterOS 7.11 or later, with the iot package", TakesCertificate: true,
		Use: "paste this into the router's terminal",
	},
	publish: []string{"system"},
}, {
	Target: Target{
		Name: "openwrt", Summary: "OpenWrt, with collectd", TakesCertificate: true,
		Use: "paste this into the router's root shell",
	},
	publish: []string{"#"}, maxLineBytes: busyBoxLineBytes,
}, {
	Target: Target{
		Name: "rutos", Summary: "Teltonika RutOS 7, as a bridge from its own broker", TakesCertificate: true,
		Use: "paste this into the router's root shell",
	},
	publish: []string{"events/#", "broker/version"}, subscribe: []string{"commands/#"},
	maxLineBytes: busyBoxLineBytes, check: checkUntrimmed,
}, {
	Target: Target{
		Name: "telegraf", Summary: "Telegraf, reading switches and firewalls by SNMP and gNMI", TakesCertificate: true,
		Use: unpackStep,
	},
	publish: []string{"#"}, dir: "/etc/telegraf", polls: true, check: checkTelegraf,
}, {
	Target: Target{
		Name: "tasmota", Summary: "Tasmota, in a build with TLS",
		Use: "paste this line into Tasmota's console",
	},
	publish: []string{"tele/#", "stat/#", "cmnd/POWER"}, subscribe: []string{"cmnd/#"},
	pins: true, maxLineBytes: tasmotaLineBytes, check: checkTasmota,
}, {
	Target: Target{
		Name: "esphome", Summary: "ESPHome on an ESP32", TakesCertificate: true,
		Use: "save this as weir.yaml beside the device's file, and add to that: packages: {weir: !include weir.yaml}",
	},
	publish: []string{"#"}, subscribe: []string{"#"},
}, {
	Target: Target{
		Name: "esp-idf", Summary: "C for ESP-IDF 5 and its esp-mqtt", TakesCertificate: true,
		Use: "save this as main/weir.c, and call weir_start once the network is up",
	},
	publish: []string{"status", "events/#"}, subscribe: []string{"commands/#"},
}, {
	Target: Target{
		Name: "shelly", Summary: "Shelly Gen2 and later", TakesCertificate: true,
		Use: "save this as FILE, and run on the Shelly's network: sh FILE ADDRESS-OF-THE-SHELLY",
	},
	publish: []string{"#"}, subscribe: []string{"rpc"},
}, {
	Target: Target{
		Name: "mosquitto", Summary: "Mosquitto 2, as a bridge", TakesCertificate: true,
		Use: unpackStep,
	},
	publish: []string{"events/#", "broker/version"}, subscribe: []string{"commands/#"}, dir: "/etc/mosquitto/certs", check: checkUntrimmed,
}}

func find(name string) (*target, error) {
	var names []string
	for i := range targets {
		if targets[i].Name == name {
			return &targets[i], nil
		}
		names = append(names, targets[i].Name)
	}
	return nil, fmt.Errorf("there is no target %.40q\nchoose one of %s", name, strings.Join(names, ", "))
}

func badPassword(cause string) error {
	return fmt.Errorf("the password %s\nchoose another, or let weir generate one", cause)
}

// checkUntrimmed is for a syntax with no quotes, where a value is the rest of its line.
func checkUntrimmed(v *view) error {
	if strings.Trim(v.Password, " ") != v.Password {
		return badPassword("begins or ends with a space, which this firmware drops")
	}
	return nil
}

// secretReference is what Telegraf looks up in a secret store, or else prints in a warning. It has no escape.
var secretReference = regexp.MustCompile(`@\{.+?:.+?}`)

func checkTelegraf(v *view) error {
	if secretReference.MatchString(v.Password) {
		return badPassword("contains the form @{store:key}, which Telegraf takes for a reference to a secret")
	}
	return nil
}

const minTasmotaPassword = 5

func checkTasmota(v *view) error {
	switch p := v.Password; {
	case len(p) < minTasmotaPassword:
		return badPassword(fmt.Sprintf("has fewer than the %d characters that Tasmota needs", minTasmotaPassword))
	case strings.Contains(p, ";"):
		return badPassword("contains a semicolon, which ends a Tasmota command")
	case strings.Count(p, "{") != strings.Count(p, "}"):
		return badPassword("contains an unpaired brace, after which Tasmota swallows the next commands")
	case strings.ContainsFunc(p, func(c rune) bool { return c > '~' }):
		return badPassword("is not ASCII, which is all that Tasmota's serial console takes")
	case strings.HasSuffix(v.Host, ".local"):
		return fmt.Errorf("it cannot resolve %s, which needs mDNS\ngive an IP address or a DNS name with --host", v.Host)
	case v.Port == 1 || slices.ContainsFunc([]string{v.Username, v.Host}, func(s string) bool { return s == "0" || s == "1" }):
		return errors.New("it reads a user name, host or port of 0 or 1 as an order to clear or reset that setting\nuse another")
	}
	return checkUntrimmed(v)
}
