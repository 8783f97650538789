package test

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"weir/node/api/client"
)

// publishNoise stores an event that a test can find on disk, in a commit of its own.
func (n *node) publishNoise(topic string) []byte {
	event := make([]byte, 2000)
	_, _ = rand.Read(event) // never fails
	n.run("pub", topic).reading(strings.NewReader(string(event))).succeeds()
	return event
}

func asLines(events ...[]byte) (text string) {
	for _, event := range events {
		text += string(event) + "\n"
	}
	return text
}

func TestReplayFailsOnlyOverDamageToItsOwnStream(t *testing.T) {
	t.Parallel()
	hub := newNode(t, "--name", "hub")
	hub.run("stream add sound --filter sound").succeeds()
	hub.run("stream add mended --filter mended").succeeds()
	site, _ := hub.site("branch", 0)
	site.awaitStream("mended")
	// The streams' events lie among each other. Only those from the site have a copy.
	var sound, mended, lost [][]byte
	for range 3 {
		sound, lost, mended = append(sound, hub.publishNoise("sound")), append(lost, hub.publishNoise("lost")), append(mended, site.publishNoise("mended"))
		site.awaitDrained()
	}
	hub.stop()
	hub.harm(mended[0], flipBit)
	hub.harm(lost[1], flipBit)
	hub.serve()
	eventually(t, "one event is repaired, and one is missing", func() bool { return damageAt(hub) == [3]uint64{2, 1, 1} })

	read := hub.run("read sound")
	equal(t, "the stream with no damage is whole", read.succeeds() == asLines(sound...), true)
	equal(t, "what its replay says", read.stderr.String(), "")
	read = hub.run("read mended")
	equal(t, "the repaired stream is whole", read.succeeds() == asLines(mended[1], mended[2], mended[0]), true)
	contains(t, read.stderr.String(), "passed over 1 damaged event: repaired")
	read = hub.run("read events").start()
	equal(t, "the exit status for the stream that lacks an event", read.exitCode(), 1)
	contains(t, read.stderr.String(), "the disk has lost 1 event")
}

func TestLossThatRetentionPassesWhileTheHubIsAwayIsShownAndRepaired(t *testing.T) {
	t.Parallel()
	hub := newNode(t, "--name", "hub")
	site, _ := hub.site("branch", 0, "--allow-anonymous")
	events := site.publishApart(3, 2000)
	site.awaitDrained()
	hub.stop()
	site.stop()
	site.harm(events[1], flipBit)
	site.serve()
	site.awaitWarning("damage")
	site.run("stream set events --max-age 1s").succeeds()
	eventually(t, "the intact events are freed", func() bool { return site.auditOfEvents().Held == 0 })
	site.run("stream set events --max-age 1h").succeeds()
	site.kill()
	site.serve()
	lane := site.auditOfEvents()
	equal(t, "freed and damaged", [2]uint64{lane.Freed, lane.Damaged}, [2]uint64{2, 1})
	site.showsOneDamaged(0, 1)

	hub.serve()
	eventually(t, "the event is repaired", func() bool { return damageAt(site) == [3]uint64{1, 1, 0} })
	indices, _ := site.served(events)
	equal(t, "the events that are served", indices, "1*")
}

func TestLostEndOfTheLogFailsTheReplayOfEveryStream(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.run("stream add other --filter other").succeeds()
	n.publishNoise("a")
	last := n.publishNoise("other")
	n.kill()
	n.harm(last, func(rest []byte) { clear(rest) })
	n.serve()
	for _, stream := range []string{"events", "other"} {
		equal(t, "the exit status for "+stream, n.run("read", stream).start().exitCode(), 1)
	}
}

// loseAChange damages the only copy of a new subscription, and starts the node again.
func (n *node) loseAChange() {
	filter := strings.Repeat(rand.Text(), 80)
	c, err := n.anonymous().Connect("forgotten", true)
	check(n.t, err)
	check(n.t, c.Subscribe(filter))
	check(n.t, c.Disconnect())
	n.stop()
	n.harm([]byte(filter), flipBit)
	// The node may have had the time for a checkpoint.
	for _, name := range []string{"checkpoint", "checkpoint.previous"} {
		path := filepath.Join(n.dir, "store", name)
		if data, err := os.ReadFile(path); !os.IsNotExist(err) {
			if check(n.t, err); strings.Contains(string(data), filter) {
				check(n.t, os.Remove(path))
			}
		}
	}
	n.serve()
}

func TestWarningOfLostChangesEndsWhenDismissedUntilMoreAreLost(t *testing.T) {
	t.Parallel()
	n := newNode(t, "--allow-anonymous")
	warns := func() bool {
		return slices.ContainsFunc(n.status().Warnings, func(w client.Warning) bool { return w.Code == "damage" })
	}
	contains(t, n.run("dismiss damage").succeeds(), "no loss of state")
	n.loseAChange()
	n.stop()
	n.serve()
	equal(t, "it warns", warns(), true)
	contains(t, n.run("status").succeeds(), "then run `weir dismiss damage`")
	n.run("dismiss disk_full").fails(2, "unknown command")

	contains(t, n.run("dismiss damage").succeeds(), "dismissed the loss of 1 change of state")
	equal(t, "it warns once that is dismissed", warns(), false)
	n.awaitJournal("damage.dismiss", "1 dismissed")
	n.kill()
	n.serve()
	equal(t, "it warns after a restart", warns(), false)
	equal(t, "the changes that it has lost", n.status().Store.DamagedChanges, 1)

	n.loseAChange()
	equal(t, "it warns of the next loss", warns(), true)
}

func TestWarningOfLostEventsCannotBeDismissed(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	event := n.publishNoise("a")
	n.stop()
	n.harm(event, flipBit)
	n.serve()
	n.awaitWarning("damage")
	contains(t, n.run("dismiss damage").succeeds(), "the warning of 1 lost event stays")
	n.awaitWarning("damage")
}
