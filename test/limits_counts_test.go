package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// countLimit is one on how many there may be. In its body, NAME stands for a new name.
type countLimit struct {
	route, body string
	// had is how many there are to begin with.
	had, limit int
}

// fill adds all that the limit allows, and requires that at least as many again are refused.
func (l countLimit) fill(c caller) {
	tooMany := max(l.limit, 100)
	for i := l.had; i < l.limit+tooMany && !c.t.Failed(); i++ {
		r, what := c.send(l.route, strings.ReplaceAll(l.body, "NAME", fmt.Sprint("n", i))), fmt.Sprint(l.route, " number ", i+1)
		if i < l.limit {
			r.works(c.t, what)
		} else {
			r.namesLimit(c.t, what, fmt.Sprint(l.limit))
		}
	}
}

const (
	newStream = `{"name": "NAME", "filters": ["NAME"]}`
	newGroup  = `{"name": "NAME", "stream": "events"}`
	newRoute  = `{"name": "NAME", "filter": "NAME", "to": "out"}`
	newName   = `{"name": "NAME"}`
)

// ownToken adds a tenant, and returns a caller that is limited to it.
func (n *node) ownToken(tenant string) caller {
	n.run("tenant add " + tenant).succeeds()
	return n.bearer(tenant + " --tenant " + tenant)
}

func TestDefinitionsStopAtTheirNumber(t *testing.T) {
	t.Parallel()
	n := newNode(t).capMemory(150)
	admin := n.bearer("admin")
	n.device("r1")
	countLimit{"POST /v1/devices/r1/credentials", `{}`, 1, 32}.fill(admin)
	countLimit{"POST /v1/routes", newRoute, 0, 64}.fill(admin)
	countLimit{"POST /v1/bridges", `{"name": "NAME", "out": ["NAME"], "url": "mqtt://` + freeAddress(t) + `"}`, 0, 64}.fill(admin)
	countLimit{"POST /v1/streams", newStream, 1, 50}.fill(n.ownToken("a"))
	countLimit{"POST /v1/roles", newName, 0, 100}.fill(n.ownToken("b"))
	countLimit{"POST /v1/groups", newGroup, 0, 100}.fill(n.ownToken("c"))
}

func TestDevicesStopAtTheBudgetForState(t *testing.T) {
	t.Parallel()
	const each, far = 2000, 100
	admin, taken := newNode(t, "--max-disk", "64MB").capMemory(120).bearer("admin"), 0
	for i := range far {
		devices := series(fmt.Sprintf(`{"name": "d%d-%%d"}`, i), each)
		if r := admin.send("POST /v1/import", `{"devices": [`+strings.Join(devices, ",")+"]}"); r.status < http.StatusMultipleChoices {
			taken++
		} else {
			contains(t, r.body, "--max-disk")
		}
	}
	if taken == 0 || taken > far/4 {
		t.Errorf("%d imports of %d were taken", taken, far)
	}
}
