package test

import (
	"crypto/rand"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"weir/internal/natstest"
)

func TestMeshOfThisTreeOpensWhole(t *testing.T) {
	t.Parallel()
	dir, archive := t.TempDir(), filepath.Join(t.TempDir(), "stored.tar.gz")
	var known meshKeepsake
	storeTwins(t, dir, &known)
	storeRegion(t, dir, &known)
	encoded, err := json.Marshal(known)
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "keepsake.json"), encoded, 0o600))
	if *record != "" {
		archive = filepath.Join("testdata", "stored", "mesh", *record+".tar.gz")
	}
	command(t, "tar", "--create", "--gzip", "--sparse", "--exclude", "api.sock", "--exclude", "ballast", "--owner", "0", "--group", "0", "--file", archive, "--directory", dir, ".").succeeds()
	meshOpensWhole(t, archive)
}

// storeTwins leaves a twin that was stopped, with a thinned generation and damage, and one that went on alone and was killed.
func storeTwins(t *testing.T, dir string, known *meshKeepsake) {
	left := newNodeIn(t, filepath.Join(dir, "left"), append([]string{"--name", "left"}, storedFlags...)...)
	storeThinned(left)
	known.Router = left.issued("device add router")
	right := newNodeIn(t, filepath.Join(dir, "right"), append([]string{"--join", left.run("invite right --twin").succeeds(), "--alone", "continue"}, storedFlags...)...)
	left.awaitLink("right", settled)

	events := left.publishApart(3, 2000)
	left.stop()
	right.stop()
	left.harm(events[0], flipBit)
	left.harm(events[1], flipBit)
	right.harm(events[1], flipBit)
	left.serve()
	right.serve()
	eventually(t, "both have found their damage, and one event is repaired", func() bool {
		return damageAt(left) == [3]uint64{2, 1, 1} && damageAt(right) == [3]uint64{1, 0, 1}
	})
	known.TwinsCA, known.Left = string(left.ca()), intactEvents(left)
	left.stop()
	right.stop()
	right.serve()
	right.run("pub a alone").succeeds()
	known.Right = intactEvents(right)
	right.kill()
}

// storeThinned has retention take a stream's events out of a generation that keeps another's.
func storeThinned(n *node) {
	n.run("stream add brief --filter brief --max-age 1s").succeeds()
	n.run("pub a kept").succeeds()
	n.run("pub brief").reading(io.LimitReader(rand.Reader, 500_000)).succeeds()
	n.stop()
	n.serve()
	eventually(n.t, "the generation is thinned", func() bool {
		holes, err := filepath.Glob(filepath.Join(n.dir, "store/log/*/HOLES"))
		check(n.t, err)
		return len(holes) > 0
	})
}

// storeRegion leaves a region's node and JetStream with a command for a site that is away, and that site with a backlog.
func storeRegion(t *testing.T, dir string, known *meshKeepsake) {
	r := newRegion(t, natstest.Options{Dir: filepath.Join(dir, "jetstream")})
	cloud := newNodeIn(t, filepath.Join(dir, "cloud"), append([]string{"--name", "cloud", "--jetstream", r.URL()}, storedFlags...)...)
	outpost := newNodeIn(t, filepath.Join(dir, "outpost"), append([]string{"--join", cloud.run("invite outpost").succeeds()}, storedFlags...)...)
	outpost.awaitLog("first=")
	known.RegionCA, known.Application = string(cloud.ca()), cloud.issued("device add application")
	cloud.run("pub a own").succeeds()
	for _, stream := range []string{regionEvents, "weir_default_security"} {
		r.reconfigure(stream, func(c *jetstream.StreamConfig) { c.MaxAge = 0 })
	}
	outpost.run("pub a crossed").succeeds()
	outpost.awaitDrained()
	outpost.stop()
	cloud.run("pub $site/outpost/command waited").succeeds()
	cloud.stop()
	r.Kill(0)

	outpost.serve()
	storeBacklog(outpost)
	storeWhileFull(outpost)
}

// storeBacklog leaves a device's share of the backlog, and a window that is open.
func storeBacklog(n *node) {
	n.run("route add mean --filter readings --window 31d --value json.n --to means").succeeds()
	n.pubLines("readings", "{\"n\":1}\n{\"n\":3}\n")
	c := connected(n.t, n.as(n.issued("device add meter --allow a --max-disk 1MB")))
	c.Publish("a", []byte("backlog"))
	check(n.t, c.AwaitAck())
	// A stop does not save it, since the log could tell it again.
	eventually(n.t, "the window is saved", func() bool {
		return command(n.t, "grep", "--recursive", "--quiet", "stream.windows", filepath.Join(n.dir, "store/log")).start().exitCode() == 0
	})
	n.stop()
}

// storeWhileFull leaves a count of dropped events, and a change that waits for room in the journal.
// The disk is filled with a file among those of the backlog, which the archive can then do without.
func storeWhileFull(n *node) {
	generations, err := filepath.Glob(filepath.Join(n.dir, "store/log/*"))
	check(n.t, err)
	padding := filepath.Join(slices.Max(generations), "padding")
	check(n.t, os.WriteFile(padding, make([]byte, 90_000_000), 0o600))
	n.serve()
	n.run("pub a dropped --qos 0").succeeds()
	n.awaitWarning("qos0_dropped")
	n.run("device add added-while-full").succeeds()
	n.awaitLog("a change is not in the journal yet")
	n.stop()
	check(n.t, os.Remove(padding))
}
