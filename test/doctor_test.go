package test

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/node/api/client"
)

type diagnosis struct {
	client.Diagnosis
	t testing.TB
}

// doctor has the node's own settings. It requires a fix for every finding that needs one, and an exit status to match.
func (n *node) doctor(t testing.TB, flags ...string) diagnosis {
	t.Helper()
	p := n.weir(slices.Concat([]string{"doctor", "--json", "--mqtt-tls", n.MQTTTLS, "--mesh", n.Mesh, "--api", n.API}, n.flags, flags)...).start()
	status, want := p.exitCode(), 0
	d := diagnosis{decode[client.Diagnosis](t, p.stdout.String()), t}
	for _, f := range d.Findings {
		equal(t, f.Message+" has a fix", f.Action != "", f.Level == client.FindingWarning || f.Level == client.FindingFailure)
		if f.Level == client.FindingFailure {
			want = 1
		}
	}
	equal(t, "exit status", status, want)
	return d
}

func (d diagnosis) finds(check string, level client.FindingLevel, fragment string) diagnosis {
	d.t.Helper()
	if !slices.ContainsFunc(d.Findings, func(f client.Finding) bool {
		return f.Check == check && f.Level == level && strings.Contains(f.Message, fragment)
	}) {
		d.t.Fatalf("no %s of %s says %q: %+v", level, check, fragment, d.Findings)
	}
	return d
}

func (d diagnosis) checks() string {
	var names []string
	for _, f := range d.Findings {
		names = append(names, f.Check)
	}
	return strings.Join(slices.Compact(names), " ")
}

func fingerprint(t *testing.T, dir string) string {
	sum := sha256.New()
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if sum.Write([]byte(path)); err == nil && entry.Type().IsRegular() {
			sum.Write([]byte(loaded(t, path)))
		}
		return err
	}))
	return fmt.Sprintf("%x", sum.Sum(nil))
}

func TestDoctorTestsThePathToTheHubWhetherOrNotTheNodeRuns(t *testing.T) {
	t.Parallel()
	hub := newNode(t, "--name", "hub")
	site, link := hub.site("site", 0, "--max-disk", "64MB")
	site.weir("pub", "a", "--lines").reading(strings.NewReader(lines("event", 50))).succeeds()
	site.awaitDrained()
	d := site.doctor(t).finds("uplink", "ok", "the hub hub answers at "+link.Address()).finds("log", "ok", "intact")
	equal(t, "checks", fmt.Sprint(d.Running, " ", d.checks()), "true node directory disk sync clock files udp uplink certificates log")
	equal(t, "the hub has taken the test for a node", strings.Contains(hub.stderr.String(), "refused"), false)
	contains(t, site.remote(strings.TrimSpace(site.run("token add reader --read-only").succeeds()), "doctor --quick").succeeds(), "a quick check does not read it")

	// After a kill, the hub is known only from a generation that was never closed.
	site.kill()
	site.flags = []string{"--uplink", link.Address()}
	before := fingerprint(t, site.dir)
	link.SetUDPBlocked(true)
	d = site.doctor(t).finds("node", "warning", "no node is running").finds("uplink", "warning", "not over QUIC").finds("log", "ok", "intact")
	equal(t, "checks", fmt.Sprint(d.Running, " ", d.checks()), "false node directory ports disk sync clock files udp uplink certificates log")
	equal(t, "the directory", fingerprint(t, site.dir), before)

	site.flags = []string{"--uplink", newNode(t).Mesh}
	site.doctor(t).finds("uplink", "failure", "another node answers there")
}

func TestDoctorLeavesAnInvitationUnused(t *testing.T) {
	t.Parallel()
	hub := newNode(t, "--name", "hub")
	site := &node{t: t, dir: filepath.Join(t.TempDir(), "new"), flags: []string{"--join", hub.run("invite site").succeeds()},
		Listeners: client.Listeners{MQTTTLS: "off", Mesh: "off", API: "off"}}
	site.doctor(t).finds("node", "warning", "no node has run").finds("uplink", "ok", hub.Mesh)
	equal(t, "what it has made", namesIn(t, filepath.Dir(site.dir)), "")
	newNode(t, site.flags...).awaitDrained()
}

func TestDoctorSaysWhyANodeWillNotStart(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.stop()
	taken, err := net.Listen("tcp", n.API)
	check(t, err)
	defer func() { check(t, taken.Close()) }()
	check(t, os.WriteFile(filepath.Join(n.dir, "keys", "node.pem"), []byte("noise"), 0o600))
	check(t, os.Chmod(filepath.Join(n.dir, "keys", "authority.pem"), 0o644))
	check(t, os.WriteFile(filepath.Join(n.dir, "store", "FORMAT"), []byte("weir store format 99\n"), 0o600))
	n.doctor(t, "--config", saved(t, "max-dsik = \"1GB\"\n"), "--max-disk", "900PB", "--max-connections", "2147483000").
		finds("settings", "failure", "max-dsik").finds("ports", "failure", n.API).finds("disk", "warning", "--max-disk is 900 PB").
		finds("files", "warning", "connections need").finds("certificates", "failure", "node.pem is damaged").
		finds("certificates", "warning", "mode 0644").finds("log", "failure", "newer weir")
}

func TestDoctorFindsDamageAndCertificatesThatRunOut(t *testing.T) {
	t.Parallel()
	ca, leaf := newOwnCA(t), certificateFor("server")
	key, keyPEM := newKey(t)
	leaf.NotBefore, leaf.NotAfter = time.Now().Add(-90*24*time.Hour), time.Now().Add(48*time.Hour)
	pair := func() string {
		return pemOf(t, "CERTIFICATE")(x509.CreateCertificate(rand.Reader, leaf, ca.root, key.Public(), ca.key)) + keyPEM
	}
	file := saved(t, pair())
	n := newNode(t, "--tls-cert", file, "--tls-key", file)
	n.run("device add brief --valid 1s").succeeds()
	n.run("device add lasting --valid 1d").succeeds()
	n.run("pub a the-only-event").succeeds()
	eventually(t, "a device runs out", func() bool { return strings.Contains(n.run("doctor --quick").succeeds(), "soon will: brief\n") })
	n.doctor(t).finds("certificates", "warning", "expires in 1d").finds("certificates", "warning", "does not cover these of --advertise: 127.0.0.1")
	strict := n.run("doctor --quick --strict").start()
	equal(t, "exit status with --strict", strict.exitCode(), 1)
	contains(t, strict.stdout.String(), "fix: renew it")

	n.stop()
	leaf.NotAfter = time.Now().Add(-time.Hour)
	check(t, os.WriteFile(file, []byte(pair()), 0o600))
	files, err := filepath.Glob(filepath.Join(n.dir, "store", "log", "*", "*"))
	check(t, err)
	for _, path := range files {
		check(t, os.WriteFile(path, []byte(strings.ReplaceAll(loaded(t, path), "the-only-event", "the-lost-event")), 0o600))
	}
	n.doctor(t).finds("certificates", "failure", "expired 1h").finds("log", "failure", "the disk has lost")
	n.serve()
	n.doctor(t).finds("log", "failure", "the disk has lost")
}

func TestDoctorFailsWhenItCannotReadTheLogOfACrashedNode(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.kill()
	doctor := n.run("doctor --mqtt-tls off --mesh off --api off")
	doctor.Env = append(doctor.Environ(), "TMPDIR="+filepath.Join(t.TempDir(), "missing"))
	equal(t, "exit status", doctor.start().exitCode(), 1)
	contains(t, doctor.stdout.String(), "fix: set TMPDIR")
}
