package stream

import (
	"cmp"
	"strings"
	"time"

	"weir/internal/auth"
	"weir/internal/wake"
	"weir/store"
)

// Publisher is one connection's standing with the quotas. A front end makes one
// for each connection, and asks it before each event. It is for one goroutine at a time.
type Publisher struct {
	service  *Service
	who      *auth.Identity
	tenant   *tenantMeter
	device   *deviceMeter
	arrival  uint64
	activity *activity
	end      func(reason error)

	// account is made when a quota first applies.
	account      *account
	waitingSince time.Time
}

// account is guarded by the tenant's lock.
type account struct {
	bell wake.Bell
	// flows are the connection's places in its device's valves.
	flows [measures]flow
	// The device's valves come first, so a device that is over its own quota takes no turns from the others.
	valves [2 * measures]*valve
	purses [2 * measures]purse
}

// Connect counts a connection, or fails with ErrConnections. One that takes over
// from another, which may be nil, has that one's place even at the limit.
//
// If a quota is lowered, end is called for the newest connections over it, and must not wait.
func (s *Service) Connect(who *auth.Identity, replaces *Publisher, end func(reason error)) (*Publisher, error) {
	m := s.meterOf(who.Tenant)
	m.mu.Lock()
	defer m.mu.Unlock()
	p := &Publisher{service: s, who: who, tenant: m, device: m.device(who), arrival: m.arrivals, end: end}
	if replaces != nil && m.discount(replaces) {
		p.arrival = replaces.arrival
	} else if err := cmp.Or(p.device.over(1), m.over(1)); err != nil {
		m.retire(p.device)
		return nil, err
	}
	p.activity = s.activities.of(who.Tenant, who.Name)
	p.activity.connect(+1)
	p.device.publishers[p] = struct{}{}
	p.device.users++
	m.connections, m.arrivals = m.connections+1, m.arrivals+1
	return p, nil
}

// StandIn returns a publisher for what a client has left behind, such as a will. It is no connection.
func (s *Service) StandIn(who *auth.Identity) *Publisher {
	m := s.meterOf(who.Tenant)
	m.mu.Lock()
	defer m.mu.Unlock()
	p := &Publisher{service: s, who: who, tenant: m, device: m.device(who), activity: s.activities.of(who.Tenant, who.Name)}
	p.device.users++
	return p
}

// Wait is why an event cannot be added yet. The zero value means that it can.
type Wait struct {
	// Over yields when it is worth asking again.
	Over <-chan struct{}
	// ForDisk means that it may last for days. Any other wait ends at the quota's pace.
	ForDisk bool
}

// Turn charges an event to the quotas, or says what to wait for before asking
// again with the same event. With no quota it takes no lock.
func (p *Publisher) Turn(e *store.Event) (w Wait) {
	if w.Over = p.service.diskRoom(p.who, strings.HasPrefix(e.Topic, SiteLevel+"/")); w.Over != nil {
		w.ForDisk = true
	} else if p.metered() {
		w.Over = p.pay(1, meteredSize(e))
	}
	p.noteOutcome(w.Over)
	return w
}

// Pay is the half of Turn that charges, for many events at once. It returns nil,
// or what to wait for before asking again with the same amounts.
func (p *Publisher) Pay(events, bytes int) (wait <-chan struct{}) {
	if p.metered() {
		wait = p.pay(events, bytes)
	}
	p.noteOutcome(wait)
	return wait
}

// DiskRoom is the other half. It returns nil, or what to wait for if a disk quota holds the publisher back.
func (p *Publisher) DiskRoom() <-chan struct{} {
	wait := p.service.diskRoom(p.who, false)
	p.noteOutcome(wait)
	return wait
}

func (p *Publisher) metered() bool {
	own, shared := p.who.Quota(), p.tenant.quota()
	return own.Rate|own.Bytes|shared.Rate|shared.Bytes != 0
}

func (p *Publisher) noteOutcome(wait <-chan struct{}) {
	if wait != nil || !p.waitingSince.IsZero() {
		p.noteWait(wait != nil)
	}
}

func (p *Publisher) pay(events, bytes int) (wait <-chan struct{}) {
	p.tenant.mu.Lock()
	defer p.tenant.mu.Unlock()
	if p.account == nil {
		p.openAccount()
	}
	a, now, prices := p.account, time.Now(), [measures]float64{float64(events), float64(bytes)}
	for i, v := range a.valves {
		if !v.cover(&a.purses[i], prices[measure(i)%measures], now) {
			return a.bell
		}
	}
	for i := range a.purses {
		a.purses[i].spend()
	}
	return nil
}

func (p *Publisher) openAccount() {
	a := &account{bell: wake.NewBell()}
	for of := range measures {
		a.valves[of], a.purses[of] = &p.device.valves[of], purse{flow: &a.flows[of], bell: a.bell}
		a.valves[measures+of], a.purses[measures+of] = &p.tenant.valves[of], purse{flow: &p.device.flows[of], bell: a.bell}
	}
	p.account = a
}

func (p *Publisher) noteWait(waits bool) {
	now := time.Now()
	if !p.waitingSince.IsZero() {
		p.tenant.slowed.Add(int64(now.Sub(p.waitingSince)))
		p.tenant.waiting.Add(-1)
		p.activity.wait(-1, now)
	}
	if p.waitingSince = (time.Time{}); waits {
		p.waitingSince = now
		p.tenant.waiting.Add(1)
		p.activity.wait(+1, now)
	}
}

// Close frees the connection's place. Call it once.
func (p *Publisher) Close() {
	p.noteWait(false)
	m := p.tenant
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.discount(p); p.account != nil {
		for i, v := range p.account.valves {
			v.leave(&p.account.purses[i])
		}
	}
	p.device.users--
	m.retire(p.device)
}
