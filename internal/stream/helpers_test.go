package stream

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/auth"
	"weir/internal/registry"
	"weir/internal/testkit"
	"weir/store"
)

var check = testkit.NoError

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	testkit.Equal(t, what, got, want)
}

type deaf struct{}

func (deaf) See(string, *store.Block, store.Pos) {}
func (deaf) Seen()                               {}
func (deaf) Save(store.Pos, bool) error          { return nil }

// node is a service on a real store and registry.
type node struct {
	*Service
	t         testing.TB
	dir, name string
	key       registry.Key
	who       *auth.Identity
}

func newNode(t testing.TB, name string) *node {
	key, err := registry.LoadKey(t.TempDir())
	check(t, err)
	n := &node{t: t, dir: t.TempDir(), name: name, key: key}
	n.start()
	t.Cleanup(n.stop)
	return n
}

func (n *node) start() {
	st, err := store.Open(store.Options{Dir: n.dir, Node: n.key.ID, MaxDisk: store.MinDisk, Log: slog.New(slog.DiscardHandler)})
	check(n.t, err)
	reg, err := registry.Open(st, n.key, n.name)
	check(n.t, err)
	directory, err := auth.NewDirectory(reg, auth.Options{Key: n.key})
	check(n.t, err)
	n.who = directory.Operator("", false)
	n.Service, err = Open(st, reg, slog.New(slog.DiscardHandler))
	check(n.t, err)
	check(n.t, errors.Join(n.Follow(deaf{}), st.StartRetention()))
}

func (n *node) stop() { check(n.t, errors.Join(n.Unfollow(), n.store.Close())) }

func (n *node) restart() {
	n.stop()
	n.start()
}

// invite returns a new node that has joined this one.
func (n *node) invite(name string, as registry.Relation) *node {
	other := newNode(n.t, name)
	secret, err := n.registry.Invite(name, as)
	check(n.t, err)
	credentials, err := other.registry.Credentials(n.key.Public, as, secret)
	check(n.t, err)
	_, proof, err := n.registry.Admit(other.key.Public, credentials)
	check(n.t, err)
	_, err = other.registry.Accept(n.key.Public, proof)
	check(n.t, err)
	other.learn(n)
	return other
}

// learn takes a neighbour's records, and the names of some origins.
func (n *node) learn(from *node, origins ...store.NodeID) {
	check(n.t, n.registry.Merge(from.key.ID, from.registry.RecordsFor(n.key.ID, origins)))
}

// blocksOf returns the blocks that write adds to the log.
func (n *node) blocksOf(write func()) (blocks []*store.Block) {
	from := n.store.Head()
	write()
	check(n.t, n.store.Apply())
	for from < n.store.Head() {
		page, err := n.store.Read(store.Query{From: from})
		check(n.t, err)
		blocks, from = append(blocks, page.Blocks...), page.Next
	}
	return blocks
}

func (n *node) publish(e store.Event) error {
	var b Batch
	if err := n.Add(&b, n.who, &e); err != nil {
		return err
	}
	return n.Submit(&b, nil, nil)
}

func (n *node) retain(name, payload string) *store.Block {
	n.t.Helper()
	return n.blocksOf(func() { check(n.t, n.publish(store.Event{Topic: name, Payload: []byte(payload), Retain: true})) })[0]
}

func (n *node) entry(reach store.Reach, name, payload string, version uint64) store.Entry {
	def, _ := n.registry.Topology().Capture(registry.DefaultTenant, name)
	return store.Entry{
		Destination: store.Destination{Stream: def.ID, Reach: reach},
		Event:       store.Event{Topic: name, Payload: []byte(payload), Retain: true, Version: version},
	}
}

// retainAt publishes to x as would a node whose clock reads version.
func (n *node) retainAt(payload string, version uint64) *store.Block {
	return n.blocksOf(func() {
		check(n.t, n.store.Submit(store.Write{Entries: []store.Entry{n.entry(store.ReachUp, "x", payload, version)}}))
	})[0]
}

func (n *node) receive(blocks ...*store.Block) {
	n.t.Helper()
	for _, b := range blocks {
		check(n.t, n.store.Receive(n.t.Context(), b, nil))
	}
	n.settle()
}

func (n *node) settle() { check(n.t, errors.Join(n.store.Apply(), n.Hold(func(store.Pos) {}))) }

// values lists what a new subscription would get, as site=payload.
func (n *node) values(site, filter string) string {
	n.settle()
	var out []string
	for _, m := range n.Retained(registry.DefaultTenant, site, filter, 0, n.store.Head()) {
		out = append(out, fmt.Sprintf("%s=%s", n.Site(m.Lane), m.Payload))
	}
	slices.Sort(out)
	return strings.Join(out, " ")
}

func everything(store.Lane, store.Seq) bool { return true }

func keptOf(b *store.Block) Kept { return Kept{b.Lane, b.First, appendPortable(nil, &b.Events[0])} }

// setClock moves a bubble on to a date that a node believes. Call it before anything ticks.
func setClock() { time.Sleep(time.Until(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))) }

// pass lets a bubble's time pass, and everything happen that is then due.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
