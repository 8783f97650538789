package test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"weir/node/api/client"
)

func (n *node) remote(token, line string) *process {
	return command(n.t, binary, append(strings.Fields(line), "--server", n.API, "--ca", n.caFile(), "--token", token)...)
}

// route is a request that succeeds for whoever has the right, after those before it. {name} is the test's own object.
type route struct {
	pattern, body string
	// whole means that it is closed to a tenant's token.
	whole bool
}

func everyRoute(t *testing.T, joinToken string) []route {
	ca, err := json.Marshal(newOwnCA(t).pem)
	check(t, err)
	const named = `{"name": "{name}"}`
	return []route{
		{"GET /v1/status", "", true}, {"GET /v1/audit", "", true}, {"GET /v1/nodes", "", true},
		{"GET /metrics", "", true},
		{"POST /v1/backup", "", true}, {"GET /v1/doctor", "", true}, {"POST /v1/warnings/damage/dismiss", "", true},
		{"POST /v1/invitations", named, true}, {"GET /v1/nodes/{name}", "", true}, {"PATCH /v1/nodes/{name}", "{}", true}, {"DELETE /v1/nodes/{name}", "", true},
		{"POST /v1/join", fmt.Sprintf(`{"token": %q}`, joinToken), true},
		{"POST /v1/bridges", `{"name": "{name}", "url": "mqtt://` + freeAddress(t) + `", "out": ["a"], "password": "secret"}`, true}, {"GET /v1/bridges", "", true},
		{"GET /v1/bridges/{name}", "", true}, {"PATCH /v1/bridges/{name}", `{"in": ["b"]}`, true}, {"DELETE /v1/bridges/{name}", "", true},
		{"POST /v1/tenants", named, true}, {"PATCH /v1/tenants/{name}", `{"quota": {"max_rate": 5}}`, true}, {"DELETE /v1/tenants/{name}", "", true},
		{"GET /v1/tenants", "", false}, {"GET /v1/tenants/acme", "", false},
		{"POST /v1/tokens", named, false}, {"GET /v1/tokens", "", false}, {"DELETE /v1/tokens/{name}", "", false},
		{"POST /v1/routes", `{"name": "{name}", "filter": "in", "to": "out"}`, false}, {"GET /v1/routes", "", false}, {"GET /v1/routes/{name}", "", false},
		{"PATCH /v1/routes/{name}", `{"action": "move"}`, false}, {"DELETE /v1/routes/{name}", "", false},
		{"POST /v1/roles", named, false}, {"GET /v1/roles", "", false}, {"GET /v1/roles/{name}", "", false},
		{"PATCH /v1/roles/{name}", `{"publish": ["a"]}`, false}, {"DELETE /v1/roles/{name}", "", false},
		{"POST /v1/issuers", `{"name": "{name}", "pem": ` + string(ca) + "}", false}, {"GET /v1/issuers", "", false}, {"GET /v1/issuers/{name}", "", false},
		{"PATCH /v1/issuers/{name}", `{"pem": ` + string(ca) + "}", false}, {"DELETE /v1/issuers/{name}", "", false},
		{"POST /v1/streams", `{"name": "{name}", "filters": ["a"]}`, false}, {"GET /v1/streams", "", false}, {"GET /v1/streams/{name}", "", false},
		{"GET /v1/streams/{name}/events", "", false}, {"PATCH /v1/streams/{name}", `{"priority": "low"}`, false}, {"DELETE /v1/streams/{name}", "", false},
		{"POST /v1/groups", `{"name": "{name}", "stream": "events"}`, false}, {"GET /v1/groups", "", false}, {"GET /v1/groups/{name}", "", false},
		{"PATCH /v1/groups/{name}", `{"prefetch": 5}`, false}, {"GET /v1/groups/{name}/position", "", false},
		{"POST /v1/groups/{name}/seek", `{"from": "start"}`, false}, {"POST /v1/groups/{name}/redrive", "", false},
		{"GET /v1/groups/{name}/dead-letters", "", false},
		{"POST /v1/groups/{name}/pull", `{"member": "m"}`, false},
		{"POST /v1/groups/{name}/answer", `{"answers": [{"receipt": "AQEAAAAAAAAA", "verdict": "ack"}]}`, false},
		{"POST /v1/groups/{name}/leave", `{"member": "m"}`, false}, {"DELETE /v1/groups/{name}", "", false},
		{"POST /v1/devices", named, false}, {"GET /v1/devices", "", false}, {"GET /v1/devices/{name}", "", false},
		{"PATCH /v1/devices/{name}", `{"add": {"publish": ["a"]}}`, false}, {"POST /v1/devices/{name}/rotate", "{}", false},
		{"POST /v1/devices/{name}/token", "{}", false}, {"POST /v1/devices/{name}/config", `{"target": "mosquitto"}`, false},
		{"POST /v1/devices/{name}/credentials", "{}", false}, {"DELETE /v1/devices/{name}/credentials/{id}", "", false},
		{"GET /v1/activity", "", false}, {"POST /v1/devices/{name}/disconnect", "", false}, {"GET /v1/topics", "", false}, {"GET /v1/tail", "", false},
		{"DELETE /v1/devices/{name}", "", false}, {"GET /v1/revocations", "", false},
		{"POST /v1/publish", "x", false}, {"POST /v1/publish/batch", `{"events": [{"topic": "a"}]}`, false},
		{"POST /v1/import", `{"devices": [{"name": "imported-{name}"}]}`, false},
	}
}

func TestTableOfRoutesIsComplete(t *testing.T) {
	t.Parallel()
	tested := map[string]bool{"GET /mqtt": true, "GET /v1/ca": true, "GET /v1/openapi.json": true, "GET /healthz": true, "GET /readyz": true} // these need no token
	for _, r := range everyRoute(t, "") {
		tested[strings.Replace(r.pattern, "acme", "{name}", 1)] = true
	}
	served := map[string]bool{}
	files, err := filepath.Glob("../node/api/*.go")
	check(t, err)
	source := ""
	for _, file := range files {
		source += loaded(t, file)
	}
	equal(t, "places that register a route", strings.Count(source, "routes.Handle(")+strings.Count(source, "routes.HandleFunc("), 1)
	equal(t, "its callers, which are read, publish, consume and change", strings.Count(source, "s.add(route{"), 4)
	for _, match := range regexp.MustCompile(`s\.(read|publish|consume|change)\("([^"]+)"`).FindAllStringSubmatch(source, -1) {
		served[map[string]string{"read": "GET ", "publish": "POST ", "consume": "POST "}[match[1]]+match[2]] = true
	}
	for _, pattern := range slices.Concat(slices.Collect(maps.Keys(served)), slices.Collect(maps.Keys(tested))) {
		equal(t, pattern+" is both served and tested", served[pattern] && tested[pattern], true)
	}
}

func TestEveryKindOfTokenMeetsEveryRoute(t *testing.T) {
	t.Parallel()
	n, hub := newNode(t, "--name", "here"), newNode(t, "--name", "hub")
	n.run("tenant add acme").succeeds()
	n.run("tenant add rival").succeeds()
	logins := map[string]string{"nobody": "", "guess": "Bearer guess", "device": basic(n.device("app", "--tenant", "acme", "--subscribe", "#"))}
	for name, flags := range map[string]string{
		"admin": "", "reader": "--read-only", "acme-admin": "--tenant acme", "acme-reader": "--tenant acme --read-only", "rival-admin": "--tenant rival",
	} {
		logins[name] = "Bearer " + strings.TrimSpace(n.run("token add "+name+" "+flags).succeeds())
	}
	https, id, changes, doc := n.https(), "", 0, n.openAPI()
	for _, owner := range []string{"admin", "acme-admin"} {
		for _, r := range everyRoute(t, strings.TrimSpace(hub.run("invite here").succeeds())) {
			fill := strings.NewReplacer("{name}", "of-"+owner, "{id}", id).Replace
			movesEvents, query := regexp.MustCompile(`/publish|/pull|/answer|/leave`).MatchString(r.pattern), "?tenant=acme"
			if r.pattern == "POST /v1/publish" {
				query += "&topic=a"
			}
			try := func(who string, want int) string {
				status, body := ask(t, https, n.API, logins[who], fill(r.pattern)+query, fill(r.body))
				if status != want && (want != http.StatusOK || status > 299) {
					t.Fatalf("%s by %s: got %d %s, want %d", r.pattern, who, status, body, want)
				}
				doc.checkExchange(t, strings.Replace(r.pattern, "acme", "{name}", 1), fill(r.body), status, body)
				return body
			}
			reads := strings.HasPrefix(r.pattern, "GET")
			try("nobody", http.StatusUnauthorized)
			try("guess", http.StatusUnauthorized)
			try("device", map[bool]int{true: http.StatusForbidden, false: http.StatusUnauthorized}[movesEvents || strings.HasSuffix(r.pattern, "/events")])
			try("rival-admin", http.StatusForbidden)
			if reads || strings.Contains(r.pattern, "{name}") {
				// Within its own tenant, or asking for all, the rival finds nothing of the other.
				for _, query := range []string{"", "?tenant=*", "?tenant=rival&site=*"} {
					status, body := ask(t, https, n.API, logins["rival-admin"], fill(r.pattern)+query, fill(r.body))
					if status >= 500 || status < 400 && (strings.Contains(r.pattern, "{name}") || strings.Contains(body, "acme")) {
						t.Fatalf("%s%s by the rival: got %d %s", r.pattern, query, status, body)
					}
				}
			}
			if r.whole && owner != "admin" {
				try(owner, http.StatusForbidden)
				continue
			}
			for reader, may := range map[string]bool{"reader": reads, "acme-reader": reads && !r.whole} {
				body := try(reader, map[bool]int{true: http.StatusOK, false: http.StatusForbidden}[may])
				holdsNone(t, r.pattern, []byte(body), []string{`"password":`, `"token":`, `"key":`, "PRIVATE KEY", `"hash"`})
				if reader == "acme-reader" {
					holdsNone(t, r.pattern, []byte(body), []string{"rival", `"defined_by":"here"`, `"admin"`, `"default"`})
				}
			}
			if body := try(owner, http.StatusOK); strings.Contains(body, "credential_id") {
				id = decode[client.Issued](t, body).CredentialID
			}
			if !reads && !movesEvents {
				changes++
			}
		}
	}
	recorded := 0
	for entry := range strings.Lines(n.run("read security").succeeds()) {
		if strings.Contains(entry, `"token:`) && !strings.Contains(entry, "refuse") {
			recorded++
		}
	}
	equal(t, "changes in the journal", recorded, changes)
	for route, want := range map[string]int{"GET /v1/ca": http.StatusOK, "GET /v1/ca?site=hub": http.StatusUnauthorized} {
		status, _ := ask(t, https, n.API, "", route, "")
		equal(t, route+" by nobody", status, want)
	}
	for _, body := range []string{`{"devices": [{"name": "a", "tenant": "acme"}]}`, `{"devices": [{"name": "a"}], "roles": [{"name": "a", "tenant": "acme"}]}`} {
		status, _ := ask(t, https, n.API, logins["rival-admin"], "POST /v1/import", body)
		equal(t, "the rival's import of "+body, status, http.StatusForbidden)
	}
}

func TestTenantsTokenCannotWidenItselfOrItsQuotas(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.run("tenant add acme --max-connections 5 --device-max-rate 10").succeeds()
	n.run("tenant add rival").succeeds()
	n.run("device add hidden --tenant rival").succeeds()
	n.run("token add root").succeeds()
	n.run("token add second --tenant rival").succeeds()
	n.run("token add narrow --tenant default").fails(1, "cannot be limited")
	token := n.run("token add acme --tenant acme").succeeds()
	for line, message := range map[string]string{
		"tenant set acme --max-connections off":               "limited to tenant",
		"stream add old --filter old --max-age 8d":            "longer than the node's retention",
		"tenant show rival":                                   "limited to tenant",
		"tenant show unknown":                                 "limited to tenant",
		"token add wider --tenant rival":                      "limited to tenant",
		"device show rival/hidden":                            "limited to tenant",
		"device revoke hidden":                                "shows them all",
		"status":                                              "concerns the whole node",
		"token remove root":                                   "no token",
		"device add fast --max-rate 11":                       "more than the quota",
		"stream add first --filter a --priority high":         "high priority",
		"stream add wide --filter a --replication everywhere": "everywhere",
		"read security":                                       "no stream",
		"read security --tenant default":                      "limited to tenant",
		"sub $SYS/#":                                          "cannot subscribe",
		"sub $weir/#":                                         "cannot subscribe",
		"pub a x --tenant rival":                              "limited to tenant",
	} {
		n.remote(token, line).fails(1, message)
	}
	equal(t, "the tenant of a token that it adds", decode[client.Token](t, n.remote(token, "token add second --json").succeeds()).Tenant, "acme")
	n.run("token remove second").fails(1, "choose with --tenant")
	n.remote(token, "token remove second").succeeds()
	contains(t, n.run("token list --tenant rival").succeeds(), "second")
	n.awaitJournal("token.remove", "token:acme/acme")
	n.remote(token, "device add slow --max-rate 5").succeeds()
	n.remote(token, "device set slow --max-rate 11").fails(1, "more than the quota")
	equal(t, "the quota in force without its own", decode[client.Device](t, n.remote(token, "device set slow --max-rate off --json").succeeds()).InForce.Quota.MaxRate, 10)
	equal(t, "devices of every tenant", len(decode[[]client.Device](t, n.remote(token, "device list --all-tenants --json").succeeds())), 1)
	equal(t, "the same for the operator", len(decode[[]client.Device](t, n.run("device list --all-tenants --json").succeeds())), 2)

	n.remote(token, "pub a mine").succeeds()
	equal(t, "the tenant's events", n.run("read events --tenant acme").succeeds()+n.payloads(), "mine\n")
	equal(t, "they count as its use", decode[client.Tenant](t, n.remote(token, "tenant show acme --json").succeeds()).Usage.Events, 1)

	n.run("tenant remove acme").fails(1, "still has devices")
	n.run("device revoke slow --tenant acme").succeeds()
	n.run("tenant remove acme").succeeds()
	n.run("tenant add acme --inherit").succeeds()
	n.remote(token, "device list").fails(1, "unknown API token")
}

func TestReadOnlyTokenSubscribesAndCannotPublish(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	token := n.run("token add dashboard --read-only").succeeds()
	n.run("pub a kept --retain").succeeds()
	equal(t, "subscribing", n.remote(token, "sub a -C 1").succeeds(), "kept\n")
	n.remote(token, "pub a x").fails(1, "not permitted")
	equal(t, "events", n.payloads(), "kept\n")

	n.run("tenant add acme").succeeds()
	token = n.run("token add dashboard --read-only --tenant acme").succeeds()
	n.run("pub a theirs --retain --tenant acme").succeeds()
	equal(t, "subscribing within a tenant", n.remote(token, "sub $replay/start/# -C 1").succeeds(), "theirs\n")
	n.remote(token, "pub a x").fails(1, "not permitted")
	n.remote(token, "sub --tenant default").fails(1, "limited to tenant")
}

func TestTenantsTokenEndsWhenAHubRemovesTheTenant(t *testing.T) {
	t.Parallel()
	hub := newNode(t, "--name", "hub")
	hub.run("tenant add acme").succeeds()
	site, _ := hub.site("branch", 0)
	hasTenant := func() bool { return len(site.status().Tenants) == 2 }
	eventually(t, "the site has the tenant", hasTenant)
	token := site.run("token add app --tenant acme").succeeds()
	site.remote(token, "pub a first").succeeds()
	follower := site.remote(token, "read events --follow").start()
	eventually(t, "the replay is open", func() bool { return follower.stdout.String() == "first\n" })
	hub.run("tenant remove acme").succeeds()
	equal(t, "exit status of the replay", follower.exitCode(), 1)
	contains(t, follower.stderr.String(), "the token was removed")
	hub.run("tenant add acme --inherit").succeeds()
	eventually(t, "the site has the next tenant of that name", hasTenant)
	site.remote(token, "device list").fails(1, "unknown API token")
}

func TestRemovedTenantsDataPassesToItsNamesakeOnlyWhenAskedFor(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.run("tenant add acme").succeeds()
	n.run("pub a theirs --tenant acme").succeeds()
	n.run("tenant remove acme").succeeds()
	n.run("tenant add acme").fails(1, "--inherit")
	n.run("tenant add acme --inherit").succeeds()
	equal(t, "its history", n.run("read events --tenant acme").succeeds(), "theirs\n")
}
