package test

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"weir/internal/lean"
	"weir/node/api/client"
)

// replaceBy kills the node, and starts in its place one that is restored from a backup.
func (n *node) replaceBy(file string) {
	n.t.Helper()
	n.kill()
	n.dir = filepath.Join(n.t.TempDir(), "restored")
	contains(n.t, n.weir("restore", file).succeeds(), "now holds the node")
	n.serve()
}

func (n *node) passesAudit() {
	n.t.Helper()
	audit := decode[client.Audit](n.t, n.weir("audit", "--json").succeeds())
	equal(n.t, "damage", audit.DamagedEvents+audit.DamagedChanges, 0)
}

func namesIn(t *testing.T, dir string) string {
	entries, err := os.ReadDir(dir)
	check(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return strings.Join(names, " ")
}

func TestBackupUnderLoadRestoresDevicesSessionsAndGroups(t *testing.T) {
	t.Parallel()
	n, file := newNode(t, "--name", "plant"), filepath.Join(t.TempDir(), "plant.weir")
	app := n.device("app", "--allow", "jobs")
	session, err := app.Connect("app", true)
	check(t, err)
	check(t, session.Subscribe("jobs"))
	check(t, session.Disconnect())
	n.run("stream add jobs --filter jobs").succeeds()
	n.run("group add workers --stream jobs").succeeds()
	n.run("pub jobs --lines").reading(strings.NewReader("0\n1\n2\n3\n")).succeeds()
	equal(t, "before the backup", n.run("group consume workers --count 2").succeeds(), "0\n1\n")

	f := &fleet{t: t, target: n.device("router", "--allow", "load/#")}
	f.start()
	n.awaitMoreEvents()
	f.stop()
	before := &fleet{t: t, acknowledged: f.acknowledged}
	f.start()
	n.awaitMoreEvents()
	backup := n.weir("backup", file)
	contains(t, backup.succeeds(), "holds the node plant")
	contains(t, backup.stderr.String(), "backing up: ")
	n.awaitMoreEvents()
	f.stop()
	original := n.payloads()
	f.verify(original)
	n.awaitJournal("node.backup", "B")
	info, err := os.Stat(file)
	check(t, err)
	equal(t, "the file's mode", info.Mode(), 0o600)

	n.replaceBy(file)
	n.passesAudit()
	kept := n.payloads()
	before.verify(kept)
	equal(t, "the log is a cut of the original", strings.HasPrefix(original, kept) && len(kept) < len(original), true)
	equal(t, "the group goes on", n.run("group consume workers --count 2").succeeds(), "2\n3\n")
	session, err = app.Connect("app", true) // with the old password and the old authority
	check(t, err)
	for i := range 4 {
		payload, err := session.Receive()
		check(t, err)
		equal(t, "the session's backlog", string(payload), fmt.Sprint(i))
	}
	check(t, session.Disconnect())
}

func TestRestoredSiteNeitherLosesNorDoublesAnythingAtTheHub(t *testing.T) {
	t.Parallel()
	hub, file := newNode(t, "--name", "hub"), filepath.Join(t.TempDir(), "site.weir")
	site, link := hub.site("site", 0)
	f, stolen := &fleet{t: t, target: site.device("router", "--allow", "load/#")}, site.device("stolen")

	// The hub has more than the backup, and knows of a revocation that came after it.
	f.start()
	hub.awaitMoreEvents()
	site.weir("backup", file).succeeds()
	site.awaitMoreEvents()
	f.stop()
	site.run("device revoke stolen").succeeds()
	hub.awaitRevocationOf("stolen")
	site.awaitDrained()
	site.replaceBy(file)
	site.awaitRevocationOf("stolen")
	if _, err := stolen.Connect("stolen", false); err == nil {
		t.Fatal("a restore has undone a revocation")
	}

	// The backup has more than the hub.
	f.start()
	hub.awaitMoreEvents()
	link.SetCut(true)
	site.awaitMoreEvents()
	f.stop()
	site.weir("backup", file, "--force").succeeds()
	site.replaceBy(file)
	link.SetCut(false)
	f.start()
	site.awaitMoreEvents()
	f.stop()
	site.awaitDrained()
	f.verify(hub.payloads())
	site.passesAudit()
	hub.passesAudit()
	equal(t, "events that the hub misses", hub.status().Store.MissingEvents, 0)
}

func (n *node) awaitRevocationOf(device string) {
	n.t.Helper()
	eventually(n.t, "the node knows of the revocation", func() bool { return strings.Contains(n.run("device list --revoked").succeeds(), device) })
}

func TestBackupAndRestoreRefuseAndLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	n, dir := newNode(t), t.TempDir()
	n.weir("pub", "a", "--lines").reading(strings.NewReader(lines("event", 100))).succeeds()
	file := filepath.Join(dir, "b.weir")
	whole := n.remote(strings.TrimSpace(n.run("token add admin").succeeds()), "backup -").succeeds()
	n.remote(strings.TrimSpace(n.run("token add reader --read-only").succeeds()), "backup "+file).fails(1, "read-only")
	equal(t, "files after a refusal", namesIn(t, dir), "")
	end := len(whole) - 1536
	equal(t, "the checksum, as the manual defines it", whole[end:end+65], fmt.Sprintf("%x\n", sha256.Sum256([]byte(whole[:end]))))
	check(t, os.WriteFile(file, []byte(whole), 0o600))
	n.weir("backup", file).fails(1, "--force")
	n.weir("backup", dir, "--force").fails(1, "not a plain file")
	contains(t, n.weir("restore", "--check", file).succeeds(), "is whole")

	n.weir("restore", file).fails(1, "in use by a running node")
	n.stop()
	n.weir("restore", file).fails(1, "not empty")
	n.weir("backup", file, "--force").fails(1, "no node is running")
	equal(t, "the old backup after a failed one", loaded(t, file) == whole && namesIn(t, dir) == "b.weir", true)

	n.dir = t.TempDir()
	for reason, content := range map[string]string{
		"cut short":          whole[:len(whole)/2],
		"checksum":           strings.Replace(whole, "PRIVATE KEY", "PRIVATE KEX", 1),
		"has format 2":       strings.Replace(whole, `"format": 1`, `"format": 2`, 1),
		"store has format 9": strings.Replace(whole, `"store_format": 1`, `"store_format": 9`, 1),
		"not a weir backup":  lines("text", 500),
	} {
		n.weir("restore", "-").reading(strings.NewReader(content)).fails(1, reason)
		equal(t, "files after a refusal", namesIn(t, n.dir), "")
	}

	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		restore := n.weir("restore", "-")
		input, err := restore.StdinPipe()
		check(t, err)
		restore.start()
		_, err = input.Write([]byte(whole[:end]))
		check(t, err)
		eventually(t, "the restore has begun", func() bool { return namesIn(t, n.dir) != "" })
		restore.signal(signal)
		restore.exitCode()
		equal(t, "it has cleared up", namesIn(t, n.dir) == "", signal == syscall.SIGINT)
	}
	n.run("serve --mqtt-tls off --mesh off --api off").fails(1, "has not finished")
	n.weir("restore", file).succeeds()
	n.serve()
	equal(t, "events", n.payloads(), lines("event", 100))
}

func TestBackupOfAFullFileSystemSpendsTheBallastAndIsThenRefused(t *testing.T) {
	if needs(t, "mkfs.ext4", "mount"); os.Geteuid() != 0 {
		t.Skip("needs root, to mount a loop device")
	}
	t.Parallel()
	image, file := filepath.Join(t.TempDir(), "disk"), filepath.Join(t.TempDir(), "b.weir")
	command(t, "mkfs.ext4", "-q", "-m", "0", image, "100M").succeeds()
	dir := mount(t, image)
	n := newNodeIn(t, filepath.Join(dir, "weir"))
	n.weir("pub", "a", "before").succeeds()
	judge, filler := n.capMemoryUntil(60), fillUp(t, dir)
	n.weir("backup", file).succeeds()
	leaveFree := func(bytes int64) {
		fillUp(t, dir)
		info, err := os.Stat(filler)
		check(t, err)
		check(t, os.Truncate(filler, info.Size()-bytes))
		command(t, "sync", "--file-system", dir).succeeds() // ext4 counts blocks as free once that is committed
	}
	leaveFree(10_000_000)
	n.weir("backup", file, "--force").succeeds()
	for _, free := range []int64{9_000_000, 0} {
		leaveFree(free)
		n.weir("backup", file, "--force").fails(1, "a backup needs 10 MB free")
	}
	judge()
	for _, f := range n.doctor(t, "--quick").finds("sync", "failure", "no space").Findings {
		equal(t, "the fix for "+f.Check+" is to free space", strings.Contains(f.Action, "free some space"), f.Level == client.FindingFailure)
	}
	n.replaceBy(file)
	equal(t, "events", n.payloads(), "before\n")
}

// passOnly relays one connection, and only so many bytes of its answers.
func passOnly(t *testing.T, server string, bytes int64) (address string, cut func()) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	far, err := net.Dial("tcp", server)
	check(t, err)
	ctx, cut := context.WithCancel(t.Context())
	context.AfterFunc(ctx, func() { _, _ = l.Close(), far.Close() })
	go func() {
		// The client shows whatever goes wrong here.
		if near, err := l.Accept(); err == nil {
			go func() { _, _ = io.Copy(far, near) }()
			_, _ = io.CopyN(near, far, bytes)
			context.AfterFunc(ctx, func() { _ = near.Close() })
		}
	}()
	return l.Addr().String(), cut
}

func TestBackupThatIsCutOffLeavesNoFile(t *testing.T) {
	t.Parallel()
	n, dir := newNode(t, "--allow-anonymous"), t.TempDir()
	_, err := lean.Load{Devices: 1, InFlight: 1000, Events: 100_000}.Publish(n.anonymous(), nil)
	check(t, err)
	slow, cut := passOnly(t, n.API, 600_000)
	backup := command(t, binary, "backup", filepath.Join(dir, "b.weir"), "--server", slow, "--ca", n.caFile(), "--token", strings.TrimSpace(n.run("token add admin").succeeds())).start()
	backup.awaitOutput("backing up")
	equal(t, "the file has its name already", strings.HasPrefix(namesIn(t, dir), ".b.weir.partial-"), true)
	cut()
	equal(t, "exit status", backup.exitCode(), 1)
	contains(t, backup.stderr.String(), "ended before the backup did")
	equal(t, "files", namesIn(t, dir), "")
}

// The file was written by the first release that had backups, and must never be replaced. Its keys guard nothing.
func TestBackupOfFormat1StillRestores(t *testing.T) {
	t.Parallel()
	packed, err := os.ReadFile("testdata/format1.weir.gz")
	check(t, err)
	backup, err := gzip.NewReader(bytes.NewReader(packed))
	check(t, err)
	dir := t.TempDir()
	command(t, binary, "restore", "-", "--data", dir).reading(backup).succeeds()
	n := newNodeIn(t, dir, "--retention", "off")
	n.passesAudit()
	equal(t, "events", n.payloads(), "one\ntwo\n")
	equal(t, "the group's next", n.run("group consume workers --count 1").succeeds(), "two\n")
	contains(t, n.run("device list").succeeds(), "router")
}
