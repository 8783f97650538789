package mqtt

import (
	"sync/atomic"

	"weir/internal/auth"
	"weir/store"
)

// recordOverheadBytes is about what a record takes besides its text, with its part of the session's progress.
const recordOverheadBytes = 96

// tenant is one tenant's part of the broker. Only those that have had a client have one.
type tenant struct {
	name string

	connected, sessions, subscriptions atomic.Int64
	received, sent, bytesIn, bytesOut  atomic.Uint64
	// dropped counts events that were given up for any reason.
	dropped atomic.Uint64

	sys      tenantSys
	deferred deferrals
}

func (b *Broker) tenantNamed(name string) *tenant {
	found, ok := b.tenants.Load(name)
	if !ok {
		t := &tenant{name: name}
		t.deferred = deferrals{broker: b, tenant: t, queues: map[*auth.Identity]*deferralQueue{}}
		found, _ = b.tenants.LoadOrStore(name, t)
	}
	return found.(*tenant)
}

// promiseState reports whether the tenant may store more sessions, subscriptions or wills. The other half of
// the budget for state is shared out as retained values. The store counts only what is committed, so the room
// is held until settleState: otherwise all who ask during one sync would be given the same.
func (c *conn) promiseState(bytes int64) bool {
	b := c.broker
	others := b.promisedStateBytes.Add(bytes) - bytes
	if !b.streams.Fits(&b.state, c.tenant.name, bytes, b.store.StateRoom()-others, b.store.MaxStateBytes()/2) {
		b.promisedStateBytes.Add(-bytes)
		return false
	}
	c.promisedStateBytes += bytes
	return true
}

// settleState is for when what was promised has been committed, or never will be.
func (c *conn) settleState() {
	c.broker.promisedStateBytes.Add(-c.promisedStateBytes)
	c.promisedStateBytes = 0
}

func (k sessionKey) stateBytes() int64 {
	return int64(len(k.tenant) + len(k.device) + len(k.client) + recordOverheadBytes)
}

func (a *address) stateBytes() int64 { return int64(len(a.text) + recordOverheadBytes) }

// firstStateBytes allows for the filter's being stored once more: with the retained values that it is owed, its replay or its share.
func (a *address) firstStateBytes() int64 { return a.stateBytes() + int64(len(a.text)) }

func eventBytes(e *store.Event) int64 {
	return int64(len(e.Topic) + len(e.Client) + len(e.Payload) + len(e.Properties) + recordOverheadBytes)
}

// dropForRoom counts events at QoS 0 that could not be stored.
func (b *Broker) dropForRoom(t *tenant, events int) {
	b.counters.droppedFull.Add(uint64(events))
	t.dropped.Add(uint64(events))
}
