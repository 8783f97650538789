package stream

import (
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/registry"
	"weir/store"
)

func TestATurnWithoutAQuotaTakesNoLockAndAllocatesNothing(t *testing.T) {
	s := newDiskSite(t)
	p, err := s.Connect(s.tenant("free", 0), nil, nil)
	check(t, err)
	defer p.Close()
	p.tenant.mu.Lock()
	defer p.tenant.mu.Unlock()
	e := store.Event{Topic: "a"}
	equal(t, "allocations", testing.AllocsPerRun(1000, func() { equal(t, "wait", p.Turn(&e), Wait{}) }), 0)
}

func TestReconnectingEarnsADeviceNothing(t *testing.T) {
	s := newDiskSite(t)
	who := s.tenant("acme", 0)
	_, err := s.registry.SetTenant("acme", func(t *registry.Tenant) { t.DeviceQuota.Bytes = 1000 })
	check(t, err)
	first, err := s.Connect(who, nil, nil)
	check(t, err)
	e := store.Event{Payload: make([]byte, 1000)}
	equal(t, "a second's worth", first.Turn(&e), Wait{})
	meter, standIn := first.device, s.StandIn(who)
	first.Close()
	second, err := s.Connect(who, nil, nil)
	check(t, err)
	equal(t, "all draw on one meter", second.device == meter && standIn.device == meter, true)
	equal(t, "connections", s.Connected("acme", "router"), 1)
	second.Close()
	standIn.Close()
	s.until("the idle device is forgotten", func() bool {
		first.tenant.mu.Lock()
		defer first.tenant.mu.Unlock()
		return len(first.tenant.devices) == 0
	})
}

func TestALiftedRateReleasesAWaitingPublishWithinASecond(t *testing.T) {
	for name, limit := range map[string]registry.Tenant{
		"the tenant's rate":      {Quota: registry.Quota{Rate: 1}},
		"the tenant's bandwidth": {Quota: registry.Quota{Bytes: 1}},
		"the device's rate":      {DeviceQuota: registry.Quota{Rate: 1}},
		"the device's bandwidth": {DeviceQuota: registry.Quota{Bytes: 1}},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newDiskSite(t)
			p, err := s.Connect(s.tenant("acme", 0), nil, nil)
			check(t, err)
			defer p.Close()
			set := func(to registry.Tenant) {
				_, err := s.registry.SetTenant("acme", func(t *registry.Tenant) { t.Quota, t.DeviceQuota = to.Quota, to.DeviceQuota })
				check(t, err)
				pass(0)
			}
			// Some of these end just after a step of the valve, when the next is furthest away.
			for waited := time.Millisecond; waited < 3*time.Second; waited += 505 * time.Millisecond {
				set(limit)
				wait := p.Pay(3600, 3600)
				pass(waited)
				equal(t, "waits for "+name, wait != nil && len(wait) == 0, true)
				set(registry.Tenant{})
				pass(time.Second)
				equal(t, "released from "+name, len(wait), 1)
				<-wait
			}
		})
	}
}

func TestALoweredQuotaEndsTheNewestConnectionWithinASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ended := newDiskSite(t), make(chan int, 2)
		who := s.tenant("acme", 0)
		for i := range 2 {
			p, err := s.Connect(who, nil, func(error) { ended <- i })
			check(t, err)
			defer p.Close()
		}
		_, err := s.registry.SetTenant("acme", func(t *registry.Tenant) { t.Quota.Connections = 1 })
		check(t, err)
		pass(time.Second)
		equal(t, "connections ended", len(ended), 1)
		equal(t, "which", <-ended, 1)
	})
}
