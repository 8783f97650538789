// Package natstest runs real NATS servers, with JetStream, inside a test's process.
// Only tests may import it: the server must stay out of the weir binary.
package natstest

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"weir/internal/testkit"
)

const (
	host = "127.0.0.1"
	// patience is long because tests share their machine.
	patience = time.Minute
	// The server reserves the whole of a stream's limit, and its own default depends on the free disk.
	defaultMaxStoreBytes = 4 << 30
)

var check = testkit.NoError

// Options configures every server of a cluster. The zero value is one open server.
type Options struct {
	// Servers is 1 if zero.
	Servers int
	// Dir, if set, holds the servers' disks, and may have them from an earlier cluster.
	Dir string
	// MaxPayload and MaxStore are in bytes, and MaxBatch is the most messages in an atomic batch. Zero leaves a default.
	MaxPayload, MaxStore, MaxBatch int
	// SyncAlways has every write synced before it is acknowledged.
	SyncAlways bool
	// Token, or User and Password, are then required of clients.
	Token, User, Password string
	// Publish, if set, has the only subjects that User may publish to. It may then subscribe only to replies.
	Publish []string
	// Credentials requires the file in Cluster.Credentials.
	Credentials bool
	// TLS serves a certificate from Cluster.CA. ClientCert implies it, and requires Cluster.Cert and Cluster.Key.
	TLS, ClientCert bool
}

// Cluster is one server or several. It stops when its test ends.
type Cluster struct {
	// These are the contents of the files that a client needs. They are empty unless the options call for them.
	Credentials, CA, Cert, Key []byte

	t       testing.TB
	configs []*server.Options
	url     string
	account string // the one that Credentials belong to

	mu      sync.Mutex
	running []*server.Server // nil for one that has been killed
}

// Start returns once JetStream is ready on every server.
func Start(t testing.TB, o Options) *Cluster {
	t.Helper()
	n := max(o.Servers, 1)
	c := &Cluster{t: t, running: make([]*server.Server, n)}
	c.configure(o, n)
	t.Cleanup(func() {
		for i := range n {
			c.Kill(i)
		}
	})
	for i := range n {
		c.Restart(i)
	}
	c.AwaitReady()
	return c
}

func (c *Cluster) configure(o Options, servers int) {
	secure, dir, ports := c.security(o), cmp.Or(o.Dir, c.t.TempDir()), freePorts(c.t, 2*servers)
	clientPorts, routePorts := ports[:servers], ports[servers:]
	for i := range servers {
		config := &server.Options{
			ServerName: fmt.Sprintf("nats-%d", i), Host: host, Port: clientPorts[i], NoLog: true, NoSigs: true,
			JetStream: true, StoreDir: filepath.Join(dir, strconv.Itoa(i)), SyncAlways: o.SyncAlways,
			JetStreamMaxStore: cmp.Or(int64(o.MaxStore), defaultMaxStoreBytes),
			MaxPayload:        int32(o.MaxPayload), JetStreamLimits: server.JSLimitOpts{MaxBatchSize: o.MaxBatch},
		}
		if servers > 1 {
			config.Cluster = server.ClusterOpts{Name: "test", Host: host, Port: routePorts[i]}
			config.Routes = server.RoutesFromStr(urlsOf(routePorts))
			// A reload sorts these in place, unlocked, while the server reads them. In this order it writes nothing.
			slices.SortFunc(config.Routes, func(a, b *url.URL) int { return cmp.Compare(a.String(), b.String()) })
		}
		secure(config)
		c.configs = append(c.configs, config)
	}
	c.url = urlsOf(clientPorts)
}

func urlsOf(ports []int) string {
	var urls []string
	for _, port := range ports {
		urls = append(urls, fmt.Sprintf("nats://%s:%d", host, port))
	}
	return strings.Join(urls, ",")
}

// freePorts holds all of them open at once, so that they differ.
func freePorts(t testing.TB, n int) (ports []int) {
	for range n {
		l, err := net.Listen("tcp", host+":0")
		check(t, err)
		defer func() { check(t, l.Close()) }()
		ports = append(ports, l.Addr().(*net.TCPAddr).Port)
	}
	return ports
}

// URL returns the servers' addresses, with commas between them. A restart does not change them.
func (c *Cluster) URL() string { return c.url }

// URLs returns the same addresses one by one.
func (c *Cluster) URLs() []string { return strings.Split(c.url, ",") }

// Kill stops a server, if it is running, and keeps its disk. One in this process cannot be
// killed outright: it closes its files in good order, and may hand over what it leads.
func (c *Cluster) Kill(i int) {
	c.mu.Lock()
	s := c.running[i]
	c.running[i] = nil
	c.mu.Unlock()
	if s != nil {
		s.Shutdown()
		s.WaitForShutdown()
	}
}

// Restart starts a server from its disk, killing it first if need be. It returns
// once that takes connections, which may be before JetStream has a leader.
func (c *Cluster) Restart(i int) {
	c.t.Helper()
	c.Kill(i)
	s, err := server.NewServer(c.configs[i].Clone())
	check(c.t, err)
	c.mu.Lock()
	c.running[i] = s
	c.mu.Unlock()
	s.Start()
	if !s.ReadyForConnections(patience) {
		c.t.Fatalf("NATS server %d did not start on port %d", i, c.configs[i].Port)
	}
}

// RaiseMaxStore gives every server more storage, in bytes, without a restart.
func (c *Cluster) RaiseMaxStore(bytes int) {
	c.t.Helper()
	for i, s := range c.servers() {
		if c.configs[i].JetStreamMaxStore = int64(bytes); s != nil {
			check(c.t, s.ReloadOptions(c.configs[i].Clone()))
		}
	}
}

func (c *Cluster) servers() []*server.Server {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.running)
}
