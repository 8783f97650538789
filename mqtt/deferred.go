package mqtt

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"weir/internal/auth"
	"weir/internal/stream"
	"weir/store"
)

// deferrals publishes, at the pace of the quotas, what a tenant's connections
// have left behind: wills, and parked events at QoS 0. Whatever the same client
// publishes later waits behind them, so hanging up neither loses them nor gets round a quota.
//
// Wills are bounded by the budget for state, and events keep their part of Broker.parked.
type deferrals struct {
	broker *Broker
	tenant *tenant
	// busy lets publishers see, without the lock, that no queue exists.
	busy   atomic.Bool
	mu     sync.Mutex
	queues map[*auth.Identity]*deferralQueue
}

// deferral is a will or else an event.
type deferral struct {
	will  *will
	event store.Event
}

func (item *deferral) content() *store.Event {
	if item.will != nil {
		return &item.will.event
	}
	return &item.event
}

// deferralQueue is one device's.
type deferralQueue struct {
	who       *auth.Identity
	publisher *stream.Publisher
	items     []deferral
	clients   map[string]*deferredClient
	forDisk   bool
	ended     chan struct{}
}

type deferredClient struct {
	items   int
	cleared chan struct{}
}

func (q *deferralQueue) push(item deferral) {
	id := item.content().Client
	if q.clients[id] == nil {
		q.clients[id] = &deferredClient{cleared: make(chan struct{})}
	}
	q.clients[id].items++
	q.items = append(q.items, item)
}

func (q *deferralQueue) pop() {
	id := q.items[0].content().Client
	if q.clients[id].items--; q.clients[id].items == 0 {
		close(q.clients[id].cleared)
		delete(q.clients, id)
	}
	q.items[0], q.items = deferral{}, q.items[1:]
}

func (d *deferrals) add(who *auth.Identity, items ...deferral) {
	d.mu.Lock()
	defer d.mu.Unlock()
	q, running := d.queues[who]
	if !running {
		q = &deferralQueue{who: who, publisher: d.broker.streams.StandIn(who), clients: map[string]*deferredClient{}, ended: make(chan struct{})}
	}
	for _, item := range items {
		q.push(item)
	}
	if running {
		return
	} else if wait := d.advance(q); wait != nil {
		d.queues[who] = q
		d.busy.Store(true)
		d.broker.workers.Go(func() { d.run(q, wait) })
	}
}

// ahead returns what a client's next publish must wait for, if anything. A device's retained
// value waits for all that the device has left, since it may be back under another client id.
func (d *deferrals) ahead(who *auth.Identity, client string, retained bool) stream.Wait {
	if !d.busy.Load() {
		return stream.Wait{}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if q := d.queues[who]; q != nil && q.clients[client] != nil {
		return stream.Wait{Over: q.clients[client].cleared, ForDisk: q.forDisk}
	} else if q != nil && retained && who.Name != "" {
		return stream.Wait{Over: q.ended, ForDisk: q.forDisk}
	}
	return stream.Wait{}
}

// dropRevoked ends the queues of revoked devices, or a restart would send their wills for a successor.
func (d *deferrals) dropRevoked() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for who, q := range d.queues {
		if who.Revoked() {
			d.advance(q)
		}
	}
}

// crowded keeps a device from parking more each time it reconnects.
func (d *deferrals) crowded(who *auth.Identity) bool {
	if !d.busy.Load() {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.queues[who] != nil && len(d.queues[who].items) >= maxParked
}

func (d *deferrals) run(q *deferralQueue, wait <-chan struct{}) {
	for wait != nil {
		select {
		case <-wait:
		case <-d.broker.closing:
		case <-q.ended:
		}
		d.mu.Lock()
		if wait = nil; d.queues[q.who] == q {
			wait = d.advance(q)
		}
		d.mu.Unlock()
	}
}

// advance returns what to wait for, or nil once the queue has ended. When the node
// stops, events go at once, being only in memory, and wills that would wait stay on disk.
func (d *deferrals) advance(q *deferralQueue) (wait <-chan struct{}) {
	b := d.broker
	for ; len(q.items) > 0; q.pop() {
		item, e, w := &q.items[0], q.items[0].content(), stream.Wait{}
		if !q.who.Revoked() {
			w = q.publisher.Turn(e)
		}
		if q.forDisk = w.ForDisk; w.Over != nil && !b.isClosing() {
			return w.Over
		} else if item.will == nil {
			d.publish(q.who, e)
		} else if w.Over == nil {
			b.wills.release(item.will)
		}
	}
	q.publisher.Close()
	delete(d.queues, q.who)
	d.busy.Store(len(d.queues) > 0)
	close(q.ended)
	return nil
}

func (d *deferrals) publish(who *auth.Identity, e *store.Event) {
	b := d.broker
	defer b.parked.Add(d.tenant.name, -eventBytes(e))
	var batch stream.Batch
	defer batch.Reset()
	err := b.streams.Add(&batch, who, e)
	if err != nil {
		b.counters.refusedPublishes.Add(1)
		b.streams.NoteRefusal(who, stream.AttemptPublish, err)
	} else if err = b.streams.Submit(&batch, nil, nil); err == nil {
		d.tenant.received.Add(1)
	} else {
		b.dropForRoom(d.tenant, 1)
	}
	if err != nil && !errors.Is(err, store.ErrFull) {
		b.log.Complain("refused a publish", slog.String("client", e.Client), slog.String("topic", e.Topic), slog.String("reason", err.Error()))
	}
}
