package main

import (
	"strings"

	"github.com/spf13/cobra"
)

// examples is by a command's path, for those that state none themselves.
var examples = map[string][]string{
	"": {"weir demo", "weir serve --name hub", "weir device add router1", "weir read events --follow", "weir top"},

	"serve": {"weir serve", "weir serve --name hub --advertise hub.example.net --max-disk 200GB",
		`weir serve --join "$TOKEN" --mesh off`, "weir serve --config /etc/weir/weir.toml"},
	"config check": {"weir config check", "weir config check new.toml && cp new.toml /etc/weir/weir.toml"},
	"demo":         {"weir demo", "weir demo --for 20s"},
	"status":       {"weir status", "weir status --json | jq .warnings"},
	"top":          {"weir top", `weir top --server hub.example.net:8443 --ca ca.pem --token "$TOKEN"`},
	"audit":        {"weir audit", "weir audit --json"},
	"bench": {"weir bench", "weir bench --workload latency --dir /var/lib", "weir bench mqtt://localhost --devices 1000 --rate 10 --for 1m",
		"weir bench mqtts://hub.example.net --ca ca.pem --username load --topic devices/load"},
	"version": {"weir version"},
	"ca":      {"weir ca > ca.pem", "weir ca --site branch > branch.pem"},

	"dismiss damage": {"weir dismiss damage"},

	"pub": {"weir pub sensors/7/temp 21.5", "weir pub '$site/branch/commands/router1' reboot --ttl 1h",
		"weir pub config/interval 60 --retain", "weir pub logs/app --lines < app.log"},
	"sub": {"weir sub 'sensors/#' --verbose", "weir sub '$site/+/alarms/#' --count 1", "weir sub '$replay/1h/sensors/#'"},
	"read": {"weir read events --from 10m --filter 'sensors/+/temp'", "weir read events --from now --follow --format json",
		"weir read security --limit 20"},

	"invite":      {"weir invite branch", "weir invite europe --peer", "weir invite branch-b --twin"},
	"join":        {`weir join "$TOKEN"`, "weir join - --uplink relay.example.net:7443 < token.txt"},
	"node list":   {"weir node list"},
	"node show":   {"weir node show branch"},
	"node set":    {"weir node set branch --max-rate 2Mbit/s", "weir node set branch --max-rate off"},
	"node remove": {"weir node remove branch"},

	"device add": {"weir device add router1", "weir device add dashboard --subscribe 'sensors/#'",
		"weir device add meter7 --site branch --role meter --certificate"},
	"device set":               {"weir device set router1 --add --publish 'alarms/{device}/#'", "weir device set router1 --max-rate 100"},
	"device list":              {"weir device list", "weir device list --site branch", "weir device list --revoked --all-tenants"},
	"device show":              {"weir device show router1"},
	"device config":            {"weir device config router1 --target routeros > router1.rsc", "weir device config probe --target telegraf --snmp 192.0.2.1"},
	"device rotate":            {"weir device rotate router1 --overlap 7d"},
	"device token":             {"weir device token router1 --valid 1h"},
	"device enrol":             {"weir device enrol meter7 --valid 2d"},
	"device revoke":            {"weir device revoke router1", "weir device revoke meter7 --site branch"},
	"device credential add":    {"weir device credential add router1 --csr router1.csr", "weir device credential add router1 --password-stdin < password.txt"},
	"device credential remove": {`weir device credential remove router1 "$ID"`},

	"role add":    {"weir role add router --publish 'telemetry/{site}/{device}/#' --subscribe 'commands/{device}/#'"},
	"role set":    {"weir role set router --add --deny 'commands/+/reboot'"},
	"role list":   {"weir role list"},
	"role show":   {"weir role show router"},
	"role remove": {"weir role remove router"},

	"issuer add":    {"weir issuer add factory factory-ca.pem"},
	"issuer set":    {"weir issuer set factory old-and-new-ca.pem"},
	"issuer list":   {"weir issuer list"},
	"issuer show":   {"weir issuer show factory"},
	"issuer remove": {"weir issuer remove factory"},

	"tenant add":    {"weir tenant add acme --max-rate 5000 --max-disk 10GB"},
	"tenant set":    {"weir tenant set acme --device-max-rate 50", "weir tenant set acme --max-disk off"},
	"tenant list":   {"weir tenant list"},
	"tenant show":   {"weir tenant show acme"},
	"tenant remove": {"weir tenant remove acme"},

	"token add":    {"weir token add laptop", "weir token add prometheus --read-only", "weir token add portal --tenant acme"},
	"token list":   {"weir token list"},
	"token remove": {"weir token remove laptop"},

	"stream add": {"weir stream add alarms --filter '+/+/alarm/#' --priority high", "weir stream add video --filter 'cameras/#' --replication local",
		"weir stream add meters --filter 'meters/#' --partitions 32 --partition-key topic:2"},
	"stream set":    {"weir stream set video --max-age 6h --max-size 2GB", "weir stream set meters --dedupe-window 10m"},
	"stream list":   {"weir stream list", "weir stream list --all-tenants"},
	"stream show":   {"weir stream show events"},
	"stream remove": {"weir stream remove video"},

	"route set":    {"weir route set hot --when 'json.c > 35'"},
	"route list":   {"weir route list"},
	"route show":   {"weir route show hot"},
	"route remove": {"weir route remove hot"},

	"group add":      {"weir group add archive --stream events", "weir group add tickets --stream events --filter 'alarms/#' --mode queue --from now"},
	"group consume":  {"weir group consume tickets --exec ./open-ticket --parallel 4", "weir group consume archive --format json --idle 5s >> archive.jsonl"},
	"group set":      {"weir group set tickets --max-attempts 10 --ack-timeout 2m"},
	"group list":     {"weir group list"},
	"group show":     {"weir group show tickets"},
	"group pause":    {"weir group pause tickets"},
	"group resume":   {"weir group resume tickets"},
	"group seek":     {"weir group seek archive --from 2h", "weir group seek archive --position archive.position"},
	"group position": {"weir group position archive > archive.position"},
	"group redrive":  {"weir group redrive tickets"},
	"group remove":   {"weir group remove tickets"},

	"completion bash":       {"weir completion bash > ~/.local/share/bash-completion/completions/weir"},
	"completion zsh":        {`weir completion zsh > "${fpath[1]}/_weir"`},
	"completion fish":       {"weir completion fish > ~/.config/fish/completions/weir.fish"},
	"completion powershell": {"weir completion powershell | Out-String | Invoke-Expression"},
	"help":                  {"weir help device add"},
}

// addExamples gives a command that only holds others the first example of each of those.
func addExamples(cmd *cobra.Command) {
	var inherited []string
	for _, sub := range cmd.Commands() {
		addExamples(sub)
		first, _, _ := strings.Cut(sub.Example, "\n")
		inherited = append(inherited, strings.TrimSpace(first))
	}
	lines, listed := examples[pathOf(cmd)]
	if !listed {
		lines = inherited
	}
	if cmd.Example == "" && len(lines) > 0 {
		cmd.Example = "  " + strings.Join(lines, "\n  ")
	}
}

// pathOf returns the words after the program's name.
func pathOf(cmd *cobra.Command) string {
	_, path, _ := strings.Cut(cmd.CommandPath(), " ")
	return path
}
