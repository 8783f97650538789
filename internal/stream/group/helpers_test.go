package group

import (
	"cmp"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/auth"
	"weir/internal/registry"
	"weir/internal/storetest"
	"weir/internal/stream"
	"weir/internal/testkit"
	"weir/store"
)

var check = testkit.NoError

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	testkit.Equal(t, what, got, want)
}

func refused(t testing.TB, err, class error, says string) {
	t.Helper()
	if !errors.Is(err, class) || !strings.Contains(err.Error(), says) {
		t.Fatalf("got %v, want a %q that says %q", err, class, says)
	}
}

type deaf struct{}

func (deaf) See(string, *store.Block, store.Pos) {}
func (deaf) Seen()                               {}
func (deaf) Save(store.Pos, bool) error          { return nil }

// rig is groups on a real store. They have no goroutines: the test takes their steps, and can put their clock forward.
type rig struct {
	*Service
	t       testing.TB
	key     registry.Key
	devices *auth.Directory
	who     *auth.Identity
	skipped time.Duration
}

// newRig has the stream "jobs", whose key is the second level of jobs/#.
func newRig(t testing.TB, partitions int) *rig {
	r := newNode(t, "here", 4*store.MinDisk)
	r.addJobs(partitions)
	return r
}

func newNode(t testing.TB, name string, disk int64) *rig {
	key, err := registry.LoadKey(t.TempDir())
	check(t, err)
	quiet := slog.New(slog.DiscardHandler)
	st, err := store.Open(store.Options{Dir: t.TempDir(), Node: key.ID, MaxDisk: disk, Log: quiet})
	check(t, err)
	reg, err := registry.Open(st, key, name)
	check(t, err)
	directory, err := auth.NewDirectory(reg, auth.Options{Key: key})
	check(t, err)
	streams, err := stream.Open(st, reg, quiet)
	check(t, err)
	check(t, errors.Join(streams.Follow(deaf{}), st.StartRetention()))
	r := &rig{Service: newService(st, reg, streams, quiet), t: t, key: key, devices: directory, who: directory.Operator("", false)}
	r.crash()
	t.Cleanup(func() { check(t, errors.Join(r.Close(), streams.Unfollow(), st.Close())) })
	return r
}

func TestMain(m *testing.M) { storetest.Main(m) }

// inBubble gives a test a rig in virtual time.
func inBubble(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t, 1)) })
}

// liveInBubble is inBubble for groups that have their goroutines.
func liveInBubble(t *testing.T, test func(*testing.T, *rig)) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.launch = func(g *Group) { r.running.Go(g.run) }
		test(t, r)
	})
}

// handed is take for liveInBubble, where the test takes no steps.
func (r *rig) handed(m *Member) []Delivery {
	synctest.Wait()
	got, err := m.Take(nil, MaxPrefetch)
	check(r.t, err)
	return got
}

// comesAfter requires that something in a bubble is so after a span, and not a millisecond earlier.
func comesAfter(t *testing.T, span time.Duration, what string, holds func() bool) {
	t.Helper()
	synctest.Wait()
	time.Sleep(span - time.Millisecond)
	synctest.Wait()
	equal(t, what+" just before "+span.String(), holds(), false)
	time.Sleep(time.Millisecond)
	synctest.Wait()
	equal(t, what+" after "+span.String(), holds(), true)
}

func (r *rig) addJobs(partitions int) {
	_, err := r.registry.AddStream(registry.Stream{
		Tenant: registry.DefaultTenant, Name: "jobs", Filters: []string{"jobs/#"}, Partitions: partitions, Key: registry.PartitionKey{Level: 2},
	})
	check(r.t, err)
}

// crash loses whatever the groups have not submitted.
func (r *rig) crash() {
	check(r.t, r.store.Apply())
	old := r.List(registry.All)
	r.Service = newService(r.store, r.registry, r.streams, r.log)
	r.now, r.launch = func() store.Instant { return r.store.Now().Add(r.skipped) }, func(*Group) {}
	check(r.t, r.load())
	for _, g := range old {
		g.unclaim()
	}
}

func (r *rig) restart() {
	check(r.t, r.Close())
	r.crash()
}

func (r *rig) add(def Definition, start Start) *Group {
	r.t.Helper()
	def.Stream = "jobs"
	g, err := r.Add(def, start)
	check(r.t, err)
	return g
}

func (r *rig) group(name string) *Group {
	g, err := r.Get("", name)
	check(r.t, err)
	return g
}

func (r *rig) publish(events ...store.Event) {
	var b stream.Batch
	for i := range events {
		events[i].UnixMilli, events[i].QoS = cmp.Or(events[i].UnixMilli, time.Now().UnixMilli()), 1
		if check(r.t, r.streams.Add(&b, r.who, &events[i])); b.Full() || i == len(events)-1 {
			check(r.t, r.streams.Submit(&b, nil, nil))
		}
	}
	check(r.t, r.store.Apply())
}

func job(key, payload string, properties ...string) store.Event {
	e := store.Event{Topic: "jobs/" + key, Payload: []byte(payload)}
	for i := 0; i < len(properties); i += 2 {
		e.Properties = stream.AppendUserProperty(e.Properties, properties[i], properties[i+1])
	}
	return e
}

// jobs returns n events, numbered from first, spread over so many keys.
func jobs(first, n, keys int) (events []store.Event) {
	for i := first; i < first+n; i++ {
		events = append(events, job(strconv.Itoa(i%keys), strconv.Itoa(i)))
	}
	return events
}

// pass lets time pass, and the groups do all that they then have to.
func (r *rig) pass(d time.Duration) {
	r.skipped += d
	for _, g := range r.List(registry.All) {
		for again := 2; again > 0; again-- {
			more, _, _, err := g.step()
			if check(r.t, err); more {
				again++
			}
		}
	}
	check(r.t, r.store.Apply())
}

func (r *rig) join(g *Group, prefetch int) *Member {
	m, err := g.Join(r.who, "m", prefetch, func() {})
	check(r.t, err)
	return m
}

func (r *rig) take(m *Member) []Delivery {
	r.pass(0)
	got, err := m.Take(nil, MaxPrefetch)
	check(r.t, err)
	return got
}

func (r *rig) answer(m *Member, v Verdict, deliveries ...Delivery) {
	r.t.Helper()
	for _, d := range deliveries {
		check(r.t, m.Answer(Answer{Receipt: d.Receipt, Verdict: v, Reason: "bad " + string(d.Payload)}))
	}
}

// drain acknowledges all that a member can get now.
func (r *rig) drain(m *Member) (all []Delivery) {
	for got := r.take(m); len(got) > 0; got = r.take(m) {
		r.answer(m, Ack, got...)
		all = append(all, got...)
	}
	return all
}

func payloads(deliveries []Delivery) string {
	var out []string
	for _, d := range deliveries {
		out = append(out, string(d.Payload))
	}
	return strings.Join(out, " ")
}

// deadLetters returns those that were written from a position on.
func (r *rig) deadLetters(from store.Pos) (found []store.Event) {
	def, _ := r.registry.Topology().StreamByName(registry.DefaultTenant, DefaultDeadLetters)
	check(r.t, r.store.Apply())
	for from < r.store.Head() {
		page, err := r.store.Read(store.Query{From: from, Want: func(h *store.Header) bool { return h.Lane.Stream == def.ID }})
		check(r.t, err)
		for _, b := range page.Blocks {
			found = append(found, b.Events...)
		}
		from = page.Next
	}
	return found
}

func (r *rig) records(table store.Table) (n int) {
	check(r.t, r.store.Apply())
	for range r.store.State(table) {
		n++
	}
	return n
}

// collector takes a replay.
type collector []Delivery

func (c *collector) Event(_ *store.Block, m stream.Message) error {
	*c = append(*c, Delivery{Placed: stream.Placed{Message: m}})
	return nil
}

func (*collector) Missed(_, _, _ uint64) error { return errors.New("the replay has missed events") }
func (*collector) CaughtUp() error             { return nil }
