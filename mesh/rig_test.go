package mesh

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/auth"
	"weir/internal/registry"
	"weir/internal/relay"
	"weir/internal/storetest"
	"weir/internal/stream"
	"weir/internal/testkit"
	"weir/mesh/internal/carrier"
	"weir/store"
)

// These tests run real stores, registries and links inside a synctest bubble, so time is exact and costs nothing.

func TestMain(m *testing.M) { storetest.Main(m) }

var check = testkit.NoError

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	testkit.Equal(t, what, got, want)
}

// world is a test's nodes and their network. With no fabric they use real sockets, and real time.
type world struct {
	*testing.T
	*fabric
	transport string
	boxes     []*box
}

func simulate(t *testing.T, test func(*world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, fabric: newFabric()}
		// Until then no node would take its clock for set.
		time.Sleep(time.Until(time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)))
		defer w.workers.Wait()
		defer w.stop()
		test(w)
	})
}

// onLoopback runs a test with a relay in front of each node, which lets one transport through.
func onLoopback(t *testing.T, transport string, test func(*world)) {
	t.Parallel()
	w := &world{T: t, transport: transport}
	defer w.stop()
	test(w)
}

func (w *world) stop() {
	for _, b := range w.boxes {
		b.stop()
	}
}

func (w *world) eventually(what string, holds func() bool) {
	w.Helper()
	for deadline := time.Now().Add(5 * time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting until %s\n%s", what, w.describe())
		}
	}
}

// pass lets so much simulated time go by, and all that is due by then happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) describe() string {
	var out strings.Builder
	for _, b := range w.boxes {
		if b.Mesh != nil {
			fmt.Fprintf(&out, "%s: %+v\n", b.address, b.store.Stats())
			for _, l := range b.status().Links {
				fmt.Fprintf(&out, "\t%+v, no room: %v, refuses %v, %s\n", l.LinkReport, l.NoRoom, l.Unwanted, l.Problem)
			}
		}
	}
	return out.String()
}

// settle waits until every running node is linked to its neighbours and owes them nothing.
func (w *world) settle() {
	w.Helper()
	quiet := 0
	w.eventually("the mesh has settled", func() bool {
		quiet++
		for _, b := range w.boxes {
			if b.Mesh != nil && slices.ContainsFunc(b.status().Links, func(l Link) bool { return l.Events > 0 || l.Transport == "" }) {
				quiet = 0
			}
		}
		time.Sleep(250 * time.Millisecond)
		return quiet > 8
	})
}

func (w *world) cut(a, b *box)  { w.setCut(a.address, b.address, true) }
func (w *world) heal(a, b *box) { w.setCut(a.address, b.address, false) }

// box is one machine. Mesh is nil while it is stopped.
type box struct {
	*Mesh
	w                  *world
	name, address, dir string
	settings           Options
	maxDisk            int64
	maxAge             time.Duration
	wrapNetwork        func(network) network

	port      *port
	relay     *relay.Relay
	streams   *stream.Service
	directory *auth.Directory
	who       *auth.Identity
	authority authority
	diary     diary
	listener  deaf
}

// authority stands in for the real one, whose keys take long to make.
type authority struct{ secret []byte }

func (a *authority) Export() []byte { return a.secret }

func (a *authority) Adopt(secret []byte) error {
	a.secret = secret
	return nil
}

func (w *world) box(name string, adjust ...func(*box)) *box {
	b := &box{w: w, name: name, address: fmt.Sprint(name, ":", len(w.boxes)), dir: w.TempDir(), maxDisk: store.MinDisk}
	b.authority.secret = []byte(b.address)
	if w.fabric == nil {
		b.listen()
	}
	for _, change := range adjust {
		change(b)
	}
	w.boxes = append(w.boxes, b)
	b.start()
	return b
}

// listen gives the box a real port, and the address of a relay that leads to it.
func (b *box) listen() {
	udp, tcp, err := relay.Listen()
	check(b.w.T, err)
	b.relay, err = relay.Start(udp.LocalAddr().String(), time.Millisecond)
	check(b.w.T, err)
	b.w.Cleanup(func() { check(b.w.T, errors.Join(b.relay.Close(), udp.Close())) })
	if b.settings.UDP, b.address = udp, b.relay.Address(); b.w.transport == carrier.QUIC {
		check(b.w.T, tcp.Close())
		return
	}
	b.relay.SetUDPBlocked(true)
	b.settings.TCP = tcp
	b.w.Cleanup(func() { check(b.w.T, tcp.Close()) })
}

func roomy(b *box)     { b.maxDisk = 8 * store.MinDisk }
func forgetful(b *box) { b.maxAge = time.Second }

func (b *box) start() {
	t, log := b.w.T, slog.New(slog.NewTextHandler(b.w.Output(), nil)).With("at", b.address)
	key, err := registry.LoadKey(b.dir)
	check(t, err)
	st, err := store.Open(store.Options{Dir: filepath.Join(b.dir, "store"), Node: key.ID, MaxDisk: b.maxDisk, MaxAge: b.maxAge, Log: log})
	check(t, err)
	reg, err := registry.Open(st, key, b.name)
	check(t, err)
	b.directory, err = auth.NewDirectory(reg, auth.Options{Key: key, Log: log})
	check(t, err)
	b.streams, err = stream.Open(st, reg, nil)
	check(t, err)
	b.diary.follow(t, st)
	check(t, b.streams.Follow(&b.listener))
	b.who = b.directory.Operator(registry.DefaultTenant, false)
	opts := b.settings
	opts.Store, opts.Registry, opts.Streams, opts.Authority, opts.Key, opts.Log = st, reg, b.streams, &b.authority, key, log
	if opts.Addresses = []string{b.address}; b.w.fabric != nil {
		b.port = b.w.open(b.address, key.Public)
		opts.network = b.port
	} else {
		opts.network, err = carrier.New(carrier.Options{Key: key.Private, UDP: opts.UDP, TCP: opts.TCP, Log: log})
		check(t, err)
	}
	if b.wrapNetwork != nil {
		opts.network = b.wrapNetwork(opts.network)
	}
	b.Mesh, err = Start(opts)
	check(t, err)
	check(t, st.StartRetention())
}

func (b *box) stop() { b.end((*Mesh).Close) }

// crash tells nobody, and saves nothing more of the mesh's accounts.
func (b *box) crash() {
	b.port.crash()
	b.end((*Mesh).stop)
}

func (b *box) end(how func(*Mesh) error) {
	if m := b.Mesh; m != nil {
		b.Mesh = nil
		check(b.w.T, errors.Join(how(m), m.store.Apply(), b.diary.unfollow(), b.streams.Unfollow(), m.store.Close()))
	}
}

func (b *box) restart() {
	b.stop()
	b.start()
}

// backup is a copy of a box's disk, and of what it had seen by then.
type backup struct {
	dir  string
	seen []sighting
	pos  store.Pos
}

func (b *box) backup() backup {
	b.stop()
	defer b.start()
	dir := b.w.TempDir()
	check(b.w.T, os.CopyFS(dir, os.DirFS(b.dir)))
	return backup{dir, slices.Clone(b.diary.seen), b.diary.pos}
}

func (b *box) restore(from backup) {
	b.crash()
	check(b.w.T, os.RemoveAll(b.dir))
	b.dir, b.diary.seen, b.diary.pos = from.dir, from.seen, from.pos
	b.start()
}

// deaf stands in for the broker. It only counts the repaired blocks that it is shown.
type deaf struct{ repaired atomic.Int32 }

func (d *deaf) See(_ string, b *store.Block, _ store.Pos) {
	if b.Repaired {
		d.repaired.Add(1)
	}
}
func (*deaf) Seen()                      {}
func (*deaf) Save(store.Pos, bool) error { return nil }

// diary notes every event that a box's log ever holds, before retention can free it.
type diary struct {
	mu       sync.Mutex
	seen     []sighting
	pos      store.Pos
	unfollow func() error
}

type sighting struct {
	label string
	lane  store.Lane
	seq   store.Seq
	late  bool
}

func (d *diary) follow(t *testing.T, st *store.Store) {
	pin, stop, ended := st.Pin("the diary", d.pos), make(chan struct{}), make(chan error)
	d.unfollow = func() error {
		close(stop)
		return <-ended
	}
	go func() {
		var err error
		for stopping := false; err == nil && (!stopping || d.pos < st.Head()); pin.Move(d.pos) {
			select {
			case <-st.Await(d.pos):
				err = d.read(st)
			case <-stop:
				stopping = true
			}
		}
		if err != nil {
			t.Error(err)
		}
		ended <- err
	}()
}

func (d *diary) read(st *store.Store) error {
	page, err := st.Read(store.Query{From: d.pos})
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, b := range page.Blocks {
		for i, e := range b.Events {
			label, _, _ := bytes.Cut(e.Payload, []byte{0})
			d.seen = append(d.seen, sighting{string(label), b.Lane, b.First + store.Seq(i), b.Late})
		}
	}
	d.pos = page.Next
	return err
}

func (b *box) sightings() []sighting {
	b.diary.mu.Lock()
	defer b.diary.mu.Unlock()
	return b.diary.seen
}

// labels lists what the box has seen. A late event has a star.
func (b *box) labels() (labels []string) {
	for _, s := range b.sightings() {
		if labels = append(labels, s.label); s.late {
			labels[len(labels)-1] += "*"
		}
	}
	return labels
}

// holds waits for as many events as are wanted, and a while longer, and requires exactly those.
func (b *box) holds(want ...[]string) {
	b.w.Helper()
	all := slices.Concat(want...)
	b.w.eventually(fmt.Sprint(b.name, " has ", len(all), " events"), func() bool { return len(b.sightings()) >= len(all) })
	time.Sleep(3 * tickInterval)
	if got := b.labels(); !slices.Equal(got, all) {
		b.w.Fatalf("%s has %d events, ending %q; want %d, ending %q", b.name, len(got), got[max(len(got)-10, 0):], len(all), all[max(len(all)-10, 0):])
	}
}

func (b *box) invitation(name string, as registry.Relation) string {
	b.w.Helper()
	token, err := b.Invite(name, as)
	check(b.w.T, err)
	return token
}

func (b *box) join(other *box, as registry.Relation) *box {
	b.w.Helper()
	outcome, err := b.Join(b.w.Context(), other.invitation(b.name, as), nil)
	check(b.w.T, err)
	equal(b.w.T, "the problem with joining", outcome.Problem, "")
	return b
}

func (b *box) site(name string, adjust ...func(*box)) *box {
	b.w.Helper()
	return b.w.box(name, adjust...).join(b, registry.Site)
}

// define adds a stream that captures NAME/#.
func (b *box) define(def registry.Stream) {
	b.w.Helper()
	def.Tenant, def.Filters = registry.DefaultTenant, []string{def.Name + "/#"}
	_, err := b.registry.AddStream(def)
	check(b.w.T, err)
}

// submit returns where the answer will come.
func (b *box) submit(e store.Event) (<-chan error, error) {
	var batch stream.Batch
	done := make(chan error, 1)
	e.QoS, e.UnixMilli = 1, cmp.Or(e.UnixMilli, time.Now().UnixMilli())
	if err := b.streams.Add(&batch, b.who, &e); err != nil {
		return nil, err
	}
	return done, b.streams.Submit(&batch, nil, func(err error) { done <- err })
}

func (b *box) try(e store.Event) error {
	done, err := b.submit(e)
	if err != nil {
		return err
	}
	return <-done
}

func (b *box) publish(topic string, labels ...string) []string {
	b.w.Helper()
	var done <-chan error
	for _, label := range labels {
		var err error
		done, err = b.submit(store.Event{Topic: topic, Payload: []byte(label)})
		check(b.w.T, err)
	}
	check(b.w.T, <-done)
	return labels
}

// bulky is an event with a label and bytes that do not compress.
func bulky(topic, label string, size int) store.Event {
	var seed [32]byte
	copy(seed[:], label)
	payload := make([]byte, len(label)+1+size)
	_, _ = rand.NewChaCha8(seed).Read(payload[copy(payload, label)+1:]) // never fails
	return store.Event{Topic: topic, Payload: payload}
}

const bulkBytes = 200_000

// pour publishes bulky events until the box has refused for ten seconds, or has taken enough.
func (b *box) pour(topic, prefix string, enough int) (taken []string) {
	b.w.Helper()
	for refusals := 0; len(taken) < enough && refusals < 10; {
		label := fmt.Sprint(prefix, len(taken))
		if err := b.try(bulky(topic, label, bulkBytes)); errors.Is(err, store.ErrFull) {
			refusals++
			time.Sleep(time.Second)
		} else {
			check(b.w.T, err)
			taken, refusals = append(taken, label), 0
		}
	}
	return taken
}

// fill publishes until the box is full.
func (b *box) fill(prefix string) []string {
	b.w.Helper()
	const tooMany = 1500
	taken := b.pour("a", prefix, tooMany)
	equal(b.w.T, b.name+" is full", b.store.Stats().Full, true)
	return taken
}

func (b *box) retain(topic, payload string) {
	b.w.Helper()
	check(b.w.T, b.try(store.Event{Topic: topic, Payload: []byte(payload), Retain: true}))
}

// retained returns the values that a new subscriber would get.
func (b *box) retained() string {
	var values []string
	check(b.w.T, b.streams.Hold(func(store.Pos) {}))
	for _, m := range b.streams.Retained(registry.DefaultTenant, "", "#", 0, math.MaxUint64) {
		values = append(values, m.Topic+"="+string(m.Payload))
	}
	slices.Sort(values)
	return strings.Join(values, " ")
}

func numbered(prefix string, n int) []string {
	out := make([]string, n)
	for i := range out {
		out[i] = fmt.Sprint(prefix, i)
	}
	return out
}

func (b *box) status() Status {
	st, err := b.Status()
	check(b.w.T, err)
	return st
}

func (b *box) link(name string) Link {
	links := b.status().Links
	if i := slices.IndexFunc(links, func(l Link) bool { return l.To == name }); i >= 0 {
		return links[i]
	}
	return Link{}
}

func (b *box) await(name, what string, holds func(Link) bool) Link {
	b.w.Helper()
	b.w.eventually(fmt.Sprintf("the link from %s to %s %s", b.name, name, what), func() bool { return holds(b.link(name)) })
	return b.link(name)
}

func (b *box) awaitState(name string, state State) Link {
	b.w.Helper()
	return b.await(name, fmt.Sprint("has state ", state), func(l Link) bool { return l.To != "" && l.State == state })
}

// audit requires that the numbers add up.
func (b *box) audit() []LaneAudit {
	b.w.Helper()
	lanes, err := b.Audit(b.w.Context())
	check(b.w.T, err)
	for _, a := range lanes {
		if len(a.Problems) > 0 {
			b.w.Fatalf("the audit of %s: %+v", b.name, a)
		}
	}
	return lanes
}

// missing counts the events in a box's gaps that have a reason.
func (b *box) missing(reason store.GapReason) (events int) {
	for _, g := range b.store.Gaps() {
		if g.Reason == reason {
			events += int(g.Len())
		}
	}
	return events
}
