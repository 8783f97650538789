package natstest

import (
	"slices"

	"github.com/nats-io/nats-server/v2/server"

	"weir/internal/testkit"
)

// AwaitReady waits until the running servers have a leader, and all follow it.
func (c *Cluster) AwaitReady() {
	c.t.Helper()
	if len(c.configs) == 1 {
		return
	}
	testkit.Eventually(c.t, patience, "JetStream has a leader", func() bool {
		up := slices.DeleteFunc(c.servers(), func(s *server.Server) bool { return s == nil })
		led := slices.ContainsFunc(up, func(s *server.Server) bool { return len(s.JetStreamClusterPeers()) >= len(up) })
		return led && !slices.ContainsFunc(up, func(s *server.Server) bool { return !s.JetStreamIsCurrent() })
	})
}

// Leader waits until a stream has a leader, and returns its index.
func (c *Cluster) Leader(stream string) (leader int) {
	c.t.Helper()
	account := server.DEFAULT_GLOBAL_ACCOUNT
	if len(c.Credentials) > 0 {
		account = c.account
	}
	testkit.Eventually(c.t, patience, "stream "+stream+" has a leader", func() bool {
		leader = slices.IndexFunc(c.servers(), func(s *server.Server) bool { return s != nil && s.JetStreamIsStreamLeader(account, stream) })
		return leader >= 0
	})
	return leader
}

// KillLeader kills the server that leads a stream, and returns its index.
func (c *Cluster) KillLeader(stream string) int {
	c.t.Helper()
	i := c.Leader(stream)
	c.Kill(i)
	return i
}
