package jet

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"weir/internal/natstest"
	"weir/store"
)

// withLogin puts a user and password into a cluster's URL.
func withLogin(c *natstest.Cluster, login string) string {
	return strings.Replace(c.URL(), "://", "://"+login+"@", 1)
}

func (h *hub) connect(a Access) *hub {
	h.conn.Close()
	h.conn = dial(h.t, a)
	return h
}

func TestOnlyTheRightLoginExports(t *testing.T) {
	stranger := natstest.Start(t, natstest.Options{Credentials: true, ClientCert: true})
	for name, c := range map[string]struct {
		server natstest.Options
		access func(*natstest.Cluster) (right, wrong Access)
		cause  string
	}{
		"a token": {natstest.Options{Token: "s3cret"}, func(c *natstest.Cluster) (_, _ Access) {
			return Access{URL: c.URL(), Token: "s3cret"}, Access{URL: c.URL(), Token: "s3cret2"}
		}, "refuses the login"},
		"a password": {natstest.Options{User: "weir", Password: "s3cret/@"}, func(c *natstest.Cluster) (_, _ Access) {
			return Access{URL: withLogin(c, "weir:s3cret%2F%40")}, Access{URL: withLogin(c, "weir:s3cret")}
		}, "refuses the login"},
		"a credentials file": {natstest.Options{Credentials: true}, func(c *natstest.Cluster) (_, _ Access) {
			return Access{URL: c.URL(), Credentials: c.Credentials}, Access{URL: c.URL(), Credentials: stranger.Credentials}
		}, "refuses the login"},
		"the server's authority": {natstest.Options{TLS: true}, func(c *natstest.Cluster) (_, _ Access) {
			return Access{URL: c.URL(), CA: c.CA}, Access{URL: c.URL(), CA: stranger.CA}
		}, "give its CA with --jetstream-ca"},
		"a client certificate": {natstest.Options{ClientCert: true}, func(c *natstest.Cluster) (_, _ Access) {
			return Access{URL: c.URL(), CA: c.CA, Cert: c.Cert, Key: c.Key}, Access{URL: c.URL(), CA: c.CA}
		}, "tls"},
		"no plain text where TLS is asked for": {natstest.Options{}, func(c *natstest.Cluster) (_, _ Access) {
			return Access{URL: c.URL()}, Access{URL: c.URL(), CA: stranger.CA}
		}, "secure connection not available"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, h := single(t, c.server)
			right, wrong := c.access(cluster)
			h.connect(wrong).export().publish(upward, numbered(0, 3)...)
			h.awaitTrouble(c.cause)
			if s := h.Stats(); s.Backlog != 3 || strings.Contains(fmt.Sprint(s.Trouble), "s3cret") {
				t.Fatalf("%+v", s)
			}
			h.Release()
			h.connect(right).export().awaitExported(h.own(upward), 3)
			same(t, "events", h.payloads(), numbers(0, 3))
		})
	}
}

func TestAnAccessThatCannotWorkIsRefusedWithoutItsSecret(t *testing.T) {
	const url = "127.0.0.1:1"
	for cause, a := range map[string]Access{
		"number 1 is not like":       {},
		"number 2 is not like":       {URL: url + ",nats://weir:s3cret/x@" + url},
		"must begin with":            {URL: "http://weir:s3cret@" + url},
		"give only one":              {URL: "weir:s3cret@" + url, Token: "s3cret"},
		"credentials cannot be used": {URL: url, Credentials: []byte("s3cret")},
		"holds no certificate":       {URL: url, CA: []byte("s3cret")},
		"give it and its key":        {URL: url, Key: []byte("s3cret")},
	} {
		shown := fmt.Sprintf("%v %v %+v %#v", a.Check(), a, a, a)
		if !strings.Contains(shown, cause) || strings.Contains(shown, "s3cret") {
			t.Errorf("want %q and no secret in: %s", cause, shown)
		}
	}
}

// documented has the permissions that docs/jetstream.md lists.
var documented = []string{
	"weir.>", "weir-checkpoint.>", "$JS.API.STREAM.INFO.*", "$JS.API.STREAM.CREATE.*", "$JS.API.STREAM.MSG.GET.*",
	"$O.weir-aside.>", "$JS.API.DIRECT.GET.OBJ_weir-aside.>", "$JS.API.STREAM.PURGE.OBJ_weir-aside",
}

func TestTheDocumentedPermissionsAreEnough(t *testing.T) {
	c, h := single(t, natstest.Options{User: "weir", Password: "p", Publish: documented, MaxPayload: 4096})
	h.connect(Access{URL: withLogin(c, "weir:p")}).export().publish(upward, numbered(0, 1)[0], store.Event{Topic: "t", Payload: noise(9000)})
	eventually(t, "the export", func() bool { return h.Stats() == Stats{Exported: 2, SetAside: 1} })
	same(t, "refusals", h.conn.denial.Load(), nil)
}

func TestAMissingPermissionIsNamed(t *testing.T) {
	for missing, subject := range map[string]string{"weir.>": "weir.default.events.a.b", "weir-checkpoint.>": "weir-checkpoint.default.events."} {
		t.Run(missing, func(t *testing.T) {
			allowed := slices.DeleteFunc(slices.Clone(documented), func(s string) bool { return s == missing })
			c, h := single(t, natstest.Options{User: "weir", Password: "p", Publish: allowed})
			h.connect(Access{URL: withLogin(c, "weir:p")}).export().publish(upward, numbered(0, 3)...)
			h.awaitTrouble(`Violation for Publish to "` + subject)
			same(t, "stored", h.stream(eventsStream).CachedInfo().State.Msgs, 0)
		})
	}
}
