package test

import (
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"weir/internal/natstest"
	"weir/node/api/client"
)

// Every later release must pass this file unchanged, with every archive in testdata/stored/mesh. None of it may depend on the date.

// meshKeepsake is what the archive's nodes had told their users.
type meshKeepsake struct {
	TwinsCA, RegionCA   string
	Router, Application client.Device
	Left, Right         []client.Event
}

func TestMeshesOfEarlierReleasesOpenWhole(t *testing.T) {
	t.Parallel()
	archives, err := filepath.Glob("testdata/stored/mesh/*.tar.gz")
	check(t, err)
	equal(t, "there are archives", len(archives) > 0, true)
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) { meshOpensWhole(t, archive) })
	}
}

func meshOpensWhole(t *testing.T, archive string) {
	twinsOpenWhole(copyOf(t, archive))
	regionOpensWhole(copyOf(t, archive), true)
	regionOpensWhole(copyOf(t, archive), false)
}

// archiveCopy is a fresh copy of an archive.
type archiveCopy struct {
	meshKeepsake
	t   *testing.T
	dir string
}

func copyOf(t *testing.T, archive string) *archiveCopy {
	dir := t.TempDir()
	command(t, "tar", "--extract", "--no-same-owner", "--file", archive, "--directory", dir).succeeds()
	return &archiveCopy{decode[meshKeepsake](t, loaded(t, filepath.Join(dir, "keepsake.json"))), t, dir}
}

// start needs --uplink for a node that dials, since the addresses that it remembers are not the test's.
func (u *archiveCopy) start(name string, flags ...string) *node {
	return newNodeIn(u.t, filepath.Join(u.dir, name), append(flags, "--max-disk", "128MB", "--retention", "off", "--allow-anonymous")...)
}

// intactEvents passes over damage.
func intactEvents(n *node) []client.Event {
	var events []client.Event
	check(n.t, n.api().Read(n.t.Context(), client.Replay{Stream: "events"}, func(line *client.Line) error {
		if line.Event != nil {
			events = append(events, *line.Event)
		}
		return nil
	}))
	return events
}

// damageAt returns the events that are damaged, repaired and still missing.
func damageAt(n *node) [3]uint64 {
	s := n.status().Store
	return [3]uint64{s.DamagedEvents, s.RepairedEvents, s.UnrepairedEvents}
}

func hasExactly(n *node, want []client.Event) {
	n.t.Helper()
	if got := intactEvents(n); len(want) < 3 || !reflect.DeepEqual(got, want) {
		n.t.Fatalf("got the events %.2000v\nwant %.2000v", got, want)
	}
}

func twinsOpenWhole(u *archiveCopy) {
	t, left := u.t, u.start("left")
	equal(t, "the damage at the first twin", damageAt(left), [3]uint64{2, 1, 1})
	hasExactly(left, u.Left)
	brief := auditOfBrief(left)
	equal(t, "the thinned stream's accepted, freed and damaged events", [3]uint64{brief.Accepted, brief.Freed, brief.Damaged}, [3]uint64{1, 1, 0})
	right := u.start("right", "--uplink", left.Mesh)
	equal(t, "the damage at the second twin", damageAt(right), [3]uint64{1, 0, 1})
	hasExactly(right, u.Right)
	if gaps := auditOfBrief(right).Gaps; len(gaps) != 1 || gaps[0].Events != 1 || gaps[0].Reason != "before" {
		t.Fatalf("for what was gone before it joined, the second twin has the gaps %+v", gaps)
	}

	right.awaitLink("left", settled)
	left.awaitLink("right", settled)
	c := connected(t, left.anonymous())
	c.Publish("a", []byte("together"))
	check(t, c.AwaitAck())
	for twin, before := range map[*node]int{left: len(u.Left), right: len(u.Right) - 1} {
		var later []string
		for _, e := range intactEvents(twin)[before:] {
			later = append(later, string(e.Bytes()))
		}
		equal(t, "the events since they parted", strings.Join(later, " "), "alone together")
		equal(t, "the site", twin.status().Site, "left")
		equal(t, "the authority", string(twin.ca()), u.TwinsCA)
		equal(t, "their device gets in", getsIn(twin.as(u.Router)), true)
	}
	right.stop()
	left.stop()
}

func auditOfBrief(n *node) client.LaneAudit {
	audit, err := n.api().Audit(n.t.Context())
	check(n.t, err)
	i := slices.IndexFunc(audit.Lanes, func(l client.LaneAudit) bool { return l.Stream == "brief" })
	equal(n.t, "the audit has the thinned stream", i >= 0, true)
	return audit.Lanes[i]
}

// regionOpensWhole starts the region's node from its disk, or else an empty one, which has only JetStream to go by.
func regionOpensWhole(u *archiveCopy, withDisk bool) {
	t, r := u.t, newRegion(u.t, natstest.Options{Dir: filepath.Join(u.dir, "jetstream")})
	equal(t, "what JetStream had", r.exported(), "a own\na crossed\n")
	name := "empty"
	if withDisk {
		name = "cloud"
		command(t, binary, "serve", "--data", filepath.Join(u.dir, name), "--mqtt-tls", "off", "--mesh", "off", "--api", "off").fails(1, "start it with --jetstream")
	}
	cloud := u.start(name, "--jetstream", r.URL())
	equal(t, "the region's authority", string(cloud.ca()), u.RegionCA)
	equal(t, "its device gets in", getsIn(cloud.as(u.Application)), true)
	if withDisk {
		equal(t, "its events", cloud.payloadsOn("a"), "own\ncrossed\n")
	}

	outpost := u.start("outpost", "--uplink", cloud.Mesh)
	eventually(t, "the site has its command", func() bool { return outpost.payloadsOn("command") == "waited\n" })
	equal(t, "the events that its full disk dropped", outpost.status().MQTT.DroppedFull, 1)
	outpost.awaitJournal("device.add", "added-while-full")
	// That closes the window, if its time has not come.
	outpost.run("route remove mean").succeeds()
	eventually(t, "the window has its summary", func() bool { return strings.Contains(outpost.payloadsOn("means"), `"count":2`) })
	outpost.awaitDrained()
	equal(t, "the site's events in JetStream", r.payloads(regionEvents)["outpost"], "crossed\n{\"n\":1}\n{\"n\":3}\nbacklog\n"+outpost.payloadsOn("means"))
	outpost.passesAudit()
	cloud.passesAudit()
	outpost.stop()
	cloud.stop()
}
