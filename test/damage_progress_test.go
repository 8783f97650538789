package test

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// loseChangesWith damages each large commit of one generation that has some text.
func (n *node) loseChangesWith(generation, text string) {
	files, err := filepath.Glob(filepath.Join(n.dir, "store/log", generation+"-*/*.vlog"))
	check(n.t, err)
	for _, path := range files {
		data := []byte(loaded(n.t, path))
		check(n.t, os.WriteFile(path, bytes.ReplaceAll(data, []byte(text), make([]byte, len(text))), 0o600))
	}
	n.serve()
	equal(n.t, "changes are lost", n.status().Store.DamagedChanges > 0, true)
}

func TestGroupPassesOverNothingWhenItsListOfUnsettledEventsIsLost(t *testing.T) {
	t.Parallel()
	n, events := newNode(t), series("%04d", 2000)
	n.publishLines(strings.Join(events, "\n") + "\n")
	n.run("group add jobs --stream events --mode queue --prefetch 1000").succeeds()
	n.bearer("admin").send("POST /v1/groups/jobs/pull", `{"limit": 1000}`).works(t, "a pull that is never answered")
	n.stop()
	// This start saves the group's cursor again, and not the list.
	n.serve()
	n.run("group add newcomer --stream events --from now").succeeds()
	n.stop()
	n.loseChangesWith("0000000001", "group.entries")

	equal(t, "what the group is owed", n.showGroup("jobs").LagEvents, 2000)
	got := strings.Fields(n.run("group consume jobs --count 2000").succeeds())
	equal(t, "it gets each event", slices.Equal(slices.Sorted(slices.Values(got)), events), true)
	equal(t, "what a group is owed that began after the loss", n.showGroup("newcomer").LagEvents, 0)
}

func TestSessionPassesOverNothingWhenItsBacklogIsLost(t *testing.T) {
	t.Parallel()
	n := newNode(t, "--allow-anonymous")
	// A replay's filter is in the record of the session's progress, which it makes large and easy to find.
	mark := rand.Text()
	c, err := n.anonymous().Connect("absent", true)
	check(t, err)
	check(t, c.Subscribe("wanted", "$replay/now/"+mark+strings.Repeat("x", 2000)))
	check(t, c.Disconnect())
	// The last start saves how far the sessions have been told of the log, and not this one's backlog.
	for _, topic := range []string{"wanted", "other"} {
		n.stop()
		n.serve()
		n.run("pub", topic, "first").succeeds()
	}
	n.stop()
	n.loseChangesWith("0000000002", mark)

	n.run("pub wanted second").succeeds()
	c, err = n.anonymous().Connect("absent", true)
	check(t, err)
	for _, want := range []string{"first", "second"} {
		got, err := c.Receive()
		check(t, err)
		equal(t, "what waited for the session", string(got), want)
	}
}

// The lost change may be a PUBREL's, and then the client's next use of the id is no repeat.
func TestALostChangeForgetsQoS2IDsOnce(t *testing.T) {
	t.Parallel()
	n, mark := newNode(t, "--allow-anonymous"), rand.Text()
	n.publishUnreleased("1")
	c, err := n.anonymous().Connect("other", true)
	check(t, err)
	check(t, c.Subscribe(mark+strings.Repeat("x", 2000)))
	check(t, c.Disconnect())
	n.stop()
	n.loseChangesWith("0000000001", mark)
	n.publishUnreleased("2")
	n.kill()
	n.serve()
	n.publishUnreleased("3")
	equal(t, "the log has the new event, and not its repeat", n.payloads(), "1\n2\n")
}
