package stream

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/auth"
	"weir/internal/registry"
	"weir/store"
)

const (
	diskQuota      = 1_000_000
	diskEventBytes = 20_000
	uplinkHolder   = "the link to hub"
)

// diskSite is a node whose uplink is owed the events that it has not confirmed.
type diskSite struct {
	*Service
	t         *testing.T
	dir       string
	key       registry.Key
	directory *auth.Directory
	random    *rand.ChaCha8

	mu        sync.Mutex
	confirmed map[store.Lane]store.Seq // nil while the link keeps up
}

func newDiskSite(t *testing.T) *diskSite {
	key, err := registry.LoadKey(t.TempDir())
	check(t, err)
	s := &diskSite{t: t, dir: t.TempDir(), key: key, random: rand.NewChaCha8([32]byte{})}
	s.start()
	t.Cleanup(s.stop)
	return s
}

func (s *diskSite) start() {
	log := slog.New(slog.DiscardHandler)
	st, err := store.Open(store.Options{Dir: s.dir, Node: s.key.ID, MaxDisk: store.MinDisk, Log: log})
	check(s.t, err)
	reg, err := registry.Open(st, s.key, "site")
	check(s.t, err)
	s.directory, err = auth.NewDirectory(reg, auth.Options{Key: s.key, Log: log})
	check(s.t, err)
	s.Service, err = Open(st, reg, log)
	check(s.t, errors.Join(err, s.Follow(deaf{})))
	st.Keep(func(e store.Extent) (store.Claim, string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.confirmed == nil || e.End <= s.confirmed[e.Lane] {
			return store.Unclaimed, ""
		} else if def, _ := reg.Topology().Stream(e.Lane.Stream, e.Lane.Node); def.WhenFull == registry.DropOldest {
			return store.Wanted, uplinkHolder
		}
		return store.Owed, uplinkHolder
	})
	check(s.t, st.StartRetention())
}

func (s *diskSite) stop() { check(s.t, errors.Join(s.Unfollow(), s.store.Close())) }

// cut stops the link once it has confirmed that fraction of each lane.
func (s *diskSite) cut(fraction float64) {
	check(s.t, s.store.Apply())
	lanes, _ := s.store.Lanes()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.confirmed = map[store.Lane]store.Seq{}
	for lane, r := range lanes {
		s.confirmed[lane] = store.Seq(float64(r.End) * fraction)
	}
}

func (s *diskSite) heal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.confirmed = nil
}

func (s *diskSite) until(what string, holds func() bool) {
	s.t.Helper()
	tick, deadline := time.Tick(5*time.Millisecond), time.After(time.Minute)
	for !holds() {
		select {
		case <-tick:
		case <-deadline:
			s.t.Fatalf("gave up waiting until %s; holds: %+v; usage: %+v", what, s.DiskHolds(), s.store.Usage())
		}
	}
}

// tenant adds a tenant with one device, which it returns.
func (s *diskSite) tenant(name string, quota int64) *auth.Identity {
	check(s.t, s.registry.AddTenant(registry.Tenant{Name: name}))
	s.setQuota(name, quota)
	return s.device(name, "router", 0)
}

func (s *diskSite) setQuota(tenant string, quota int64) {
	_, err := s.registry.SetTenant(tenant, func(t *registry.Tenant) { t.Quota.Disk = quota })
	check(s.t, err)
	s.until("the quota is in force", func() bool { return quota > 0 == ((*s.disk.tenants.Load())[tenant] != nil) })
}

func (s *diskSite) device(tenant, name string, quota int64) *auth.Identity {
	check(s.t, s.registry.AddDevices(nil, registry.Device{
		DeviceName: registry.DeviceName{Tenant: tenant, Name: name},
		Rights:     registry.Rights{Publish: []string{"#"}}, Quota: registry.Quota{Disk: quota},
	}))
	return s.identity(tenant, name)
}

func (s *diskSite) identity(tenant, name string) *auth.Identity {
	who, err := s.directory.Identity(tenant, name)
	check(s.t, err)
	return who
}

func (s *diskSite) isHeld(who *auth.Identity) bool {
	for _, h := range s.DiskHolds() {
		if h.Tenant == who.Tenant && (h.Device == "" || h.Device == who.Name) && h.HeldBy == uplinkHolder {
			return s.diskRoom(who, false) != nil
		}
	}
	return false
}

// publish waits for room as a front end does. It returns how many events it had published when the link came to hold it.
func (s *diskSite) publish(who *auth.Identity, topic string, events int) int {
	s.t.Helper()
	for n := range events {
		if s.diskRoom(who, false) != nil {
			held := false
			s.until("there is room or a hold", func() bool { held = s.isHeld(who); return held || s.diskRoom(who, false) == nil })
			if held {
				return n
			}
		}
		var b Batch
		e, done := store.Event{Topic: topic, QoS: 1, Payload: make([]byte, diskEventBytes)}, make(chan error, 1)
		_, err := s.random.Read(e.Payload)
		check(s.t, errors.Join(err, s.Add(&b, who, &e), s.Submit(&b, nil, func(err error) { done <- err })))
		check(s.t, <-done)
	}
	return events
}

// fill demands that a publisher is held once it has published about that many bytes, and returns its wait.
func (s *diskSite) fill(who *auth.Identity, bytes int) <-chan struct{} {
	s.t.Helper()
	want := bytes / diskEventBytes
	if got := s.publish(who, "a", want+20); got < want-2 || got > want+2 {
		s.t.Fatalf("%s was held after %d events, and not %d", who.Name, got, want)
	}
	return s.diskRoom(who, false)
}

func (s *diskSite) awaitRoom(wait <-chan struct{}) {
	s.t.Helper()
	select {
	case <-wait:
	case <-time.After(time.Minute):
		s.t.Fatalf("a publisher was never let go on; holds: %+v", s.DiskHolds())
	}
}

func (s *diskSite) eventsOf(tenant string) (events int) {
	for _, e := range s.store.Extents(func(l store.Lane) bool { return s.payer(l) == tenant }) {
		events += int(e.Events)
	}
	return events
}

func (s *diskSite) bytesOf(tenant string) int64 {
	held, _ := s.diskUsage(tenant)
	return held
}

func TestAFloodingTenantLeavesAQuietOnesHistoryWhole(t *testing.T) {
	s := newDiskSite(t)
	quiet, flood := s.tenant("quiet", 0), s.tenant("flood", diskQuota)
	// The disk has room for less than 30 MB of events.
	const rounds, burst = 200, 10
	var most int64
	for range rounds {
		equal(t, "events of the quiet tenant", s.publish(quiet, "a", 1), 1)
		equal(t, "events of the flood", s.publish(flood, "a", burst), burst)
		most = max(most, s.bytesOf("flood"))
	}
	equal(t, "the quiet tenant's history", s.eventsOf("quiet"), rounds)
	if generation := int64(store.MinDisk / 16); most > 2*diskQuota+2*generation+lookBytes {
		t.Errorf("the flood took %d bytes", most)
	}
}

func TestLoweringAQuotaFreesHistoryButNotTheJournal(t *testing.T) {
	s := newDiskSite(t)
	s.Record(Note{Actor: "operator", Action: "device.add", Object: "router"})
	s.publish(s.device(registry.DefaultTenant, "router", 0), "a", 100)
	s.until("the usage shows", func() bool { return s.bytesOf(registry.DefaultTenant) > 100*diskEventBytes })
	s.setQuota(registry.DefaultTenant, 10*diskEventBytes)
	s.stop() // which lets go of the follower's pin
	s.start()
	s.until("history is freed", func() bool { return s.eventsOf(registry.DefaultTenant) == 10 })
	equal(t, "notes in the journal", s.eventsOf(""), 1)
}

func TestATenantIsHeldWhileItsBacklogFillsItsQuota(t *testing.T) {
	s := newDiskSite(t)
	who, other := s.tenant("acme", diskQuota), s.tenant("other", diskQuota)
	s.publish(who, "a", 20)
	s.cut(1)
	s.fill(who, diskQuota)
	if holds := s.DiskHolds(); len(holds) != 1 || holds[0].Device != "" || holds[0].Quota != diskQuota || holds[0].Backlog < diskQuota {
		t.Errorf("the holds are %+v", holds)
	}
	s.until("the usage shows", func() bool { held, backlog := s.diskUsage("acme"); return backlog >= diskQuota && held >= backlog })
	equal(t, "events of another tenant", s.publish(other, "a", 10), 10)
	equal(t, "another device of the tenant is held", s.diskRoom(s.device("acme", "second", 0), false) != nil, true)

	s.stop()
	s.start()
	who = s.identity("acme", "router")
	wait := s.fill(who, 0)
	s.setQuota("acme", 2*diskQuota)
	s.awaitRoom(wait)
	wait = s.fill(who, diskQuota)
	if events := s.eventsOf("acme"); events < 2*diskQuota/diskEventBytes-1 {
		t.Errorf("only %d events are left", events)
	}
	s.heal()
	s.awaitRoom(wait)
	s.cut(1)
	wait = s.fill(who, 2*diskQuota)
	s.setQuota("acme", 0)
	s.awaitRoom(wait)
	equal(t, "holds", len(s.DiskHolds()), 0)
}

func TestADropOldestStreamIsCutAndNeverHoldsItsTenant(t *testing.T) {
	s := newDiskSite(t)
	who := s.tenant("acme", diskQuota)
	_, err := s.registry.AddStream(registry.Stream{Tenant: "acme", Name: "metrics", Filters: []string{"metrics"}, WhenFull: registry.DropOldest})
	check(t, err)
	s.cut(1)
	s.publish(who, "owed", 20)
	equal(t, "events taken", s.publish(who, "metrics", 150), 150)
	s.stop()
	s.start()
	// A remainder that is not worth a rewrite may stay.
	s.until("the oldest are dropped", func() bool { return s.eventsOf("acme") <= 2*diskQuota/diskEventBytes })
	equal(t, "a quota's worth is left", s.eventsOf("acme") >= diskQuota/diskEventBytes, true)
	events, _ := s.registry.Topology().StreamByName("acme", registry.EventsName)
	equal(t, "owed events", s.store.Extents(func(l store.Lane) bool { return l.Stream == events.ID })[0].Events, 20)
}

func TestEventsFromOtherSitesCountAndAreNeverRefused(t *testing.T) {
	s, below := newDiskSite(t), newDiskSite(t)
	who := s.tenant("acme", diskQuota)
	s.cut(1)
	const events = 2 * diskQuota / diskEventBytes
	below.publish(below.tenant("acme", 0), "a", events)
	for from := store.Pos(0); from < below.store.Head(); {
		page, err := below.store.Read(store.Query{From: from})
		for _, b := range page.Blocks {
			err = errors.Join(err, s.store.Receive(t.Context(), b, nil))
		}
		check(t, err)
		from = page.Next
	}
	check(t, s.store.Apply())
	s.until("the tenant's own publishers are held", func() bool { return s.isHeld(who) })
	equal(t, "events", s.eventsOf("acme"), events)
}

func TestARunawayDeviceIsHeldAndItsNeighboursAreNot(t *testing.T) {
	s := newDiskSite(t)
	const tenant, quota = registry.DefaultTenant, diskQuota / 2
	runaway, neighbour := s.device(tenant, "runaway", quota), s.device(tenant, "neighbour", 4*quota)
	equal(t, "events while the link keeps up", s.publish(runaway, "a", 3*quota/diskEventBytes), 3*quota/diskEventBytes)
	s.until("none of them counts as owed", func() bool {
		s.disk.mu.Lock()
		defer s.disk.mu.Unlock()
		return len(s.disk.devices) == 0
	})
	s.cut(1)
	s.publish(neighbour, "a", 30)
	wait := s.fill(runaway, quota)
	equal(t, "events of its neighbour", s.publish(neighbour, "a", 30), 30)
	if holds := s.DiskHolds(); len(holds) != 1 || holds[0].Device != "runaway" || holds[0].Quota != quota {
		t.Errorf("the holds are %+v", holds)
	}
	_, err := s.registry.SetDevice(registry.DeviceName{Name: "runaway"}, func(d *registry.Device) error {
		d.Quota.Disk *= 2
		return nil
	})
	check(t, err)
	s.awaitRoom(wait)
	wait = s.fill(runaway, quota)
	s.heal()
	s.awaitRoom(wait)

	s.stop()
	s.start()
	equal(t, "devices that are remembered with no backlog", len(s.disk.devices), 0)
}

func TestARaisedDiskQuotaReleasesAPublisherWithinASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newDiskSite(t)
		ofTenant, ofDevice := s.tenant("acme", diskQuota), s.device(registry.DefaultTenant, "router", diskQuota)
		s.cut(1)
		released := func(who *auth.Identity, raise func()) {
			t.Helper()
			wait := s.fill(who, diskQuota)
			pass(time.Minute) // by which the looks are at their rarest
			equal(t, "held before", s.isHeld(who), true)
			raise()
			select {
			case <-wait:
			case <-time.After(time.Second):
				t.Fatalf("a publisher of %s still waits", who.Tenant)
			}
			equal(t, "there is room", s.diskRoom(who, false) == nil, true)
		}
		released(ofDevice, func() {
			_, err := s.registry.SetDevice(registry.DeviceName{Name: "router"}, func(d *registry.Device) error {
				d.Quota.Disk *= 2
				return nil
			})
			check(t, err)
		})
		released(ofTenant, func() { s.setQuota("acme", 2*diskQuota) })
	})
}

func TestADeviceGetsBackTheRoomThatHasDrained(t *testing.T) {
	s := newDiskSite(t)
	who := s.device(registry.DefaultTenant, "router", diskQuota)
	s.cut(1)
	wait := s.fill(who, diskQuota)
	s.cut(0.4)
	s.awaitRoom(wait)
	s.fill(who, diskQuota*4/10)
}

func TestNeitherRestartsNorACrashForgiveADevicesBacklog(t *testing.T) {
	image, s := t.TempDir(), newDiskSite(t)
	const tenant, restarts, each = registry.DefaultTenant, maxSpans + 2, 3
	s.device(tenant, "router", diskQuota)
	s.cut(1)
	for range restarts {
		s.publish(s.identity(tenant, "router"), "a", each)
		s.stop()
		s.start()
	}
	s.fill(s.identity(tenant, "router"), diskQuota-restarts*each*diskEventBytes)

	s.until("the share is stored", func() bool {
		d := diskQuotas{devices: map[deviceKey]*deviceAccount{}}
		check(t, d.loadShares(s.store))
		return d.devices[deviceKey{tenant, "router"}].owed > diskQuota-diskQuota/shareSteps*2
	})
	s.crash(image)
	s.fill(s.identity(tenant, "router"), 0)
}

func TestAShareStaysSmallAndLosesNoBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var sh share
	var total int64
	for n := range store.Seq(10_000) {
		lane := store.Lane{Destination: store.Destination{Reach: store.ReachSite, Site: fmt.Sprint(random.IntN(1 + int(n)/500))}}
		span := store.Extent{Lane: lane, Range: store.Range{First: n, End: n + 1}, From: store.Pos(n), To: store.Pos(n + 1), Events: 1, Bytes: 1 + random.Int64N(1000)}
		sh.add(span, diskQuota)
		total += span.Bytes
		var sum int64
		for _, span := range sh {
			sum += span.Bytes
		}
		if len(sh) > maxSpans || sum != total {
			t.Fatalf("after %d bytes, %d spans hold %d", total, len(sh), sum)
		}
	}
}

func TestWithoutAQuotaPublishersTakeNoLock(t *testing.T) {
	s := newDiskSite(t)
	who := s.tenant("free", 0)
	s.tenant("bounded", diskQuota)
	s.disk.mu.Lock()
	defer s.disk.mu.Unlock()
	equal(t, "events", s.publish(who, "a", 3), 3)
}
