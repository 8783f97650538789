package api

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"

	"weir/internal/registry"
	"weir/node/api/client"
)

var activityParameters = []parameter{
	siteParameter,
	{"search", "string", "Text that the site, the tenant or the name must have, in any case. Up to 200 bytes."},
	{"name", "string", "Only the devices of this name."},
	{"sort", "string", "name, which is the default; rate, highest first; refused, latest first; seen, longest gone first; or expires, soonest first."},
	watchedLimit,
	{"cursor", "string", "The next of the page before."},
}

// activityQuery is also what a site is asked, so its JSON is part of the protocol between nodes.
type activityQuery struct {
	Tenant string `json:"tenant"`
	Search string `json:"search"`
	Name   string `json:"name"`
	Sort   string `json:"sort"`
	After  *rank  `json:"after"`
	Limit  int    `json:"limit"`
}

func activityQueryOf(r *http.Request) (activityQuery, error) {
	query := r.URL.Query()
	limit, limitErr := watchedLimitOf(query)
	search, searchErr := searchOf(query)
	order, sortErr := sortOf(query, "name", "rate", "refused", "seen", "expires")
	// One more than the page shows whether another follows.
	q := activityQuery{Tenant: scopeOf(r).tenant, Search: search, Name: query.Get("name"), Sort: order, Limit: limit + 1}
	if cursor := query.Get("cursor"); cursor != "" {
		if b, err := base64.RawURLEncoding.DecodeString(cursor); err != nil || len(b) > 512 || json.Unmarshal(b, &q.After) != nil {
			return q, badCursor(cursor)
		}
	}
	return q, cmp.Or(limitErr, searchErr, sortErr)
}

func (q *activityQuery) wants(n registry.DeviceName) bool {
	has := func(s string) bool { return strings.Contains(strings.ToLower(s), q.Search) }
	return (q.Name == "" || n.Name == q.Name) && (q.Search == "" || has(n.Name) || has(n.Site) || n.Tenant != registry.DefaultTenant && has(n.Tenant))
}

// admits takes a site's word only for what it was asked: its own devices, of the tenant that the
// caller may see, and past the cursor. Otherwise one site could keep a caller on one page for ever.
func (q *activityQuery) admits(site string, d *rankedDevice) bool {
	return d.Site == site && (q.Tenant == client.Every || d.Tenant == q.Tenant) &&
		cmp.Or(registry.CheckTenantName(d.Tenant), registry.CheckDeviceName(d.Name)) == nil &&
		q.wants(d.name()) && (q.After == nil || d.rank().compare(*q.After) > 0)
}

// byRecord reports whether the order needs no word from the sites.
func (q *activityQuery) byRecord() bool { return q.Sort == "name" || q.Sort == "expires" }
