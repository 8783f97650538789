package registry

import (
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"testing"

	"weir/internal/testkit"
	"weir/store"
)

type testNode struct {
	*Registry
	t     testing.TB
	store Storage
}

var must = testkit.NoError

func wantRefusal(t testing.TB, err, class error, text string) {
	t.Helper()
	if !errors.Is(err, class) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one of class %q that says %q", err, class, text)
	}
}

func seededKey(seed string) Key {
	sum := sha256.Sum256([]byte(seed))
	private := ed25519.NewKeyFromSeed(sum[:])
	public := private.Public().(ed25519.PublicKey)
	return Key{ID: IDOf(public), Public: public, Private: private}
}

// memory is the state table of a store, for tests with many nodes.
type memory map[string][]byte

func (m memory) Apply(changes ...store.Change) error {
	for _, change := range changes {
		if m[change.Key] = change.Value; change.Value == nil {
			delete(m, change.Key)
		}
	}
	return nil
}

func (m memory) State(store.Table) iter.Seq2[string, []byte] { return maps.All(m) }
func (m memory) StateRoom() int64                            { return 1 << 30 }

// newNode takes a name, or NAME#N for another key that has that name.
func newNode(t testing.TB, seed string) *testNode {
	t.Helper()
	name, _, _ := strings.Cut(seed, "#")
	return openNode(t, memory{}, seededKey(seed), name)
}

func openNode(t testing.TB, storage Storage, key Key, name string) *testNode {
	t.Helper()
	r, err := Open(storage, key, name)
	must(t, err)
	return &testNode{r, t, storage}
}

func (n *testNode) restart() {
	n.t.Helper()
	*n = *openNode(n.t, n.store, n.key, "")
}

// backup returns the node as a restore would bring it back.
func (n *testNode) backup() *testNode {
	n.t.Helper()
	return openNode(n.t, memory(maps.Collect(n.store.State(table))), n.key, "")
}

func (n *testNode) invite(name string, as Relation) string {
	n.t.Helper()
	secret, err := n.Invite(name, as)
	must(n.t, err)
	return secret
}

// dial is a whole greeting.
func (n *testNode) dial(other *testNode, as Relation, secret string) error {
	credentials, err := n.Credentials(other.key.Public, as, secret)
	if err != nil {
		return err
	}
	_, proof, err := other.Admit(n.key.Public, credentials)
	if err != nil {
		return err
	}
	_, err = n.Accept(other.key.Public, proof)
	return err
}

// join has inviter invite n under its own name.
func (n *testNode) join(inviter *testNode, as Relation) *testNode {
	n.t.Helper()
	secret := inviter.invite(n.Self().Name, as)
	must(n.t, n.CheckJoin(n.Self().Name, inviter.Self().Name, inviter.key.Public, as))
	must(n.t, n.dial(inviter, as, secret))
	return n
}

// add makes a new node that has joined n.
func (n *testNode) add(name string, as Relation) *testNode {
	n.t.Helper()
	return newNode(n.t, name).join(n, as)
}

// tell sends records one at a time, which is the hardest case for their order.
func (n *testNode) tell(other *testNode, origins ...store.NodeID) (err error) {
	for _, signed := range n.RecordsFor(other.key.ID, origins) {
		err = errors.Join(err, other.Merge(n.key.ID, [][]byte{signed}))
	}
	other.checkCatalog()
	return err
}

// checkCatalog wants what was settled change by change to be what settling everything at once gives.
func (n *testNode) checkCatalog() {
	n.t.Helper()
	got := n.Topology().catalog
	want := emptyCatalog().next(got.definitions, got.governors, n.key.ID)
	same := maps.Equal(got.policies, want.policies) && maps.Equal(got.inForce, want.inForce) && maps.Equal(got.catchAll, want.catchAll)
	for sort := range got.listed {
		same = same && slices.Equal(got.listed[sort], want.listed[sort])
	}
	if !same {
		n.t.Fatalf("the catalog of %s is %+v, and afresh %+v", n.Self().Name, got, want)
	}
}

// tellEnded gives a former neighbour the endings of its edges, as a node that both know might pass them on.
func (n *testNode) tellEnded(other *testNode) (err error) {
	for _, e := range n.graph().edgesWith(other.key.ID) {
		err = errors.Join(err, other.Merge(n.key.ID, [][]byte{e.rec.signed}))
	}
	return err
}

// cable is a connection between two nodes' exchanges.
type cable struct {
	t    testing.TB
	ends [2]*Exchange
	// bytes counts what has crossed it, and refused has what either end has not taken.
	bytes   int
	refused error
}

func connect(a, b *testNode) *cable {
	return &cable{t: a.t, ends: [...]*Exchange{a.Exchange(b.key.ID), b.Exchange(a.key.ID)}}
}

// pass carries one message from an end, and reports whether there was one.
func (c *cable) pass(from int) bool {
	message, err := c.ends[from].Next()
	must(c.t, err)
	if message != nil {
		c.bytes += len(message)
		c.refused = errors.Join(c.refused, c.ends[1-from].Hear(message))
	}
	return message != nil
}

// drain carries messages until there are none, and returns their size.
func (c *cable) drain() int {
	before := c.bytes
	for more := true; more; {
		more = c.pass(0)
		more = c.pass(1) || more
	}
	return c.bytes - before
}

func (c *cable) cut() {
	c.ends[0].Close()
	c.ends[1].Close()
}

// trade brings two nodes' devices into step over a new connection.
func trade(a, b *testNode) *cable {
	a.t.Helper()
	c := connect(a, b)
	defer c.cut()
	if c.drain(); !closed(c.ends[0].CaughtUp()) || !closed(c.ends[1].CaughtUp()) {
		a.t.Fatalf("%s and %s have fallen silent without catching up", a.Self().Name, b.Self().Name)
	}
	return c
}

// digest stands for all of a node's devices.
func (n *testNode) digest() (sum uint64) {
	for _, book := range n.books {
		sum += book.Digest()
	}
	return sum
}

// settle has neighbours exchange records until nothing changes.
func settle(nodes ...*testNode) {
	for changed := true; changed; {
		changed = false
		for _, from := range nodes {
			for _, to := range nodes {
				if from.graph().edgeWith(to.key.ID) == nil || to.graph().edgeWith(from.key.ID) == nil {
					continue
				}
				from.t.Helper()
				before, devices := to.Changed(), [...]uint64{from.digest(), to.digest()}
				must(from.t, from.tell(to))
				must(from.t, trade(from, to).refused)
				changed = changed || closed(before) || devices != [...]uint64{from.digest(), to.digest()}
			}
		}
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (n *testNode) graph() *graph { return n.Topology().graph }

func (n *testNode) wantNeighbours(want string) {
	n.t.Helper()
	var got []string
	for _, other := range n.Topology().Neighbours() {
		got = append(got, other.Name+":"+other.Relation.String())
	}
	if strings.Join(got, " ") != want {
		n.t.Fatalf("the neighbours of %s are %q, want %q", n.Self().Name, got, want)
	}
}

// plant stores a record as another version of weir might have written it.
func (n *testNode) plant(rec record) {
	n.t.Helper()
	rec.sign(n.key)
	must(n.t, n.store.Apply(store.Change{Table: table, Key: string(rec.kind) + "/" + rec.key, Value: rec.signed}))
}

func (n *testNode) wantHolder(name string, key Key) {
	n.t.Helper()
	holders := slices.DeleteFunc(slices.Clone(n.Topology().Nodes()), func(node Node) bool { return node.Name != name })
	if len(holders) != 1 || holders[0].ID != key.ID {
		n.t.Fatalf("the name %q belongs to %+v, want node %d", name, holders, key.ID)
	}
}

func testDevice(name, credential string) Device {
	return Device{
		DeviceName:  DeviceName{Name: name},
		Rights:      Rights{Publish: []string{"up/#"}, Subscribe: []string{"down/+"}},
		Credentials: []Credential{{ID: credential, Kind: GeneratedSecret, Data: HashSecret(credential)}},
	}
}

func (n *testNode) revoke(site, name string) Revocation {
	n.t.Helper()
	revocation, err := n.RevokeDevice(DeviceName{Site: site, Name: name})
	must(n.t, err)
	return revocation
}

func (n *testNode) addStream(name string, filters ...string) Stream {
	n.t.Helper()
	s, err := n.AddStream(Stream{Name: name, Filters: filters})
	must(n.t, err)
	return s
}

func (n *testNode) wantCapture(topic, name string) Stream {
	n.t.Helper()
	s, ok := n.Topology().Capture(DefaultTenant, topic)
	if !ok || s.Name != name || !s.Captures {
		n.t.Fatalf("at %s, %q goes to %+v, want %q", n.Self().Name, topic, s, name)
	}
	return s
}
