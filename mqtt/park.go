package mqtt

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"weir/internal/stream"
	"weir/internal/wake"
	"weir/mqtt/internal/packet"
	"weir/store"
)

// maxStretchedBytes is about what a client's kernel may hold of what it has sent.
const maxStretchedBytes = 8 << 20

// parking has the publishes that wait for a quota, in order, so that the reader
// can go on to the pings and acknowledgements behind them. Past its bounds the
// reader waits too, and TCP holds the client back: a flood is then not even read.
//
// The inbox's lock guards it. A goroutine runs unpark for as long as it has any.
type parking struct {
	queue []publication
	bytes int64
	// failed is why a parked publish has ended the connection. Nothing later may be stored, or a resend would be out of order.
	failed error
	// moved rings when some have left.
	moved wake.Bell
	// paced means that the latest wait was for a rate, and so will end.
	paced atomic.Bool
	// stretched lets publishes at QoS 0 pass the usual bounds, until the queue is next empty.
	stretched bool
	// probeAt is when the client is next owed a sign of life. It is long past while the client is being heard.
	probeAt time.Time
}

// publication is a PUBLISH, with its alias resolved.
type publication struct {
	store.Event
	id uint16
	// done means that it is a request and no event, and has been carried out with this outcome. Only its answer is left.
	done    bool
	outcome error
}

func (p *parking) has(id uint16) bool {
	return slices.ContainsFunc(p.queue, func(parked publication) bool { return parked.QoS == 2 && parked.id == id })
}

// turn charges a publish to the quotas, or says what it must wait for. One that
// will be refused is charged too, since refusing is work.
func (c *conn) turn(p *publication) (w stream.Wait) {
	if p.done || p.QoS == 2 && c.session.received[p.id] {
		return w
	}
	if w = c.tenant.deferred.ahead(c.who, c.key.client, p.Retain); w.Over == nil {
		w = c.publisher.Turn(&p.Event)
	}
	if w.Over != nil {
		c.inbox.parking.paced.Store(!w.ForDisk)
	}
	return w
}

// offer accepts a publish, parks it, or waits until it can do one of those.
func (c *conn) offer(p *publication) error {
	for lot := &c.inbox.parking; ; {
		wait := (<-chan struct{})(lot.moved)
		if lot.failed != nil {
			return lot.failed
		} else if len(lot.queue) == 0 {
			if err := c.makeRoom(); err != nil {
				c.abandon(p)
				return err
			} else if wait = c.turn(p).Over; wait == nil {
				return c.accept(p)
			}
		}
		if c.park(p, wait) {
			return nil
		} else if err := c.holdBack(wait); err != nil {
			c.abandon(p)
			return err
		}
	}
}

// park reports whether there was room. wait is what the publish waits for, if it is the first.
func (c *conn) park(p *publication, wait <-chan struct{}) bool {
	lot := &c.inbox.parking
	full := len(lot.queue) >= maxParked || lot.bytes >= maxParkedBytes
	if lot.stretched && p.QoS == 0 {
		full = lot.bytes >= maxStretchedBytes
	}
	if full || c.tenant.deferred.crowded(c.who) || !c.keep(p) {
		return false
	}
	if len(lot.queue) == 1 {
		lot.moved = wake.NewBell()
		go c.unpark(wait)
	}
	return true
}

// keep queues a copy of a publish, if the tenant has the memory for it.
func (c *conn) keep(p *publication) bool {
	lot, size := &c.inbox.parking, eventBytes(&p.Event)
	if !c.broker.parked.Take(c.tenant.name, size) {
		return false
	}
	own := *p
	own.Topic, own.Payload, own.Properties = strings.Clone(p.Topic), bytes.Clone(p.Payload), bytes.Clone(p.Properties)
	lot.queue, lot.bytes = append(lot.queue, own), lot.bytes+size
	return true
}

// holdBack is the reader's wait, during which the client's pings lie unread. It may end early.
func (c *conn) holdBack(wait <-chan struct{}) error {
	if err := c.flush(); err != nil {
		return err
	} else if !c.awaitUnread(wait, c.probe()) {
		return errors.New("the connection ended while it was held back")
	}
	return nil
}

// probe sends a PINGRESP unasked if one is due, and returns when the next is. That keeps a live
// client from giving up, and is a write that fails, and so ends the connection, once the client has gone.
//
// But a write to a client that has sent all it had and closed resets the connection, and loses
// the rest. So if the wait will end by itself, the first comes only as the keep-alive needs it,
// and only after reading as far ahead as such a client's end can be.
func (c *conn) probe() <-chan time.Time {
	lot, now := &c.inbox.parking, time.Now()
	switch paced, begins := lot.paced.Load(), now.Sub(lot.probeAt) > probeInterval; {
	case paced && c.keepAlive == 0:
		return nil
	case paced && begins:
		lot.probeAt = now.Add(c.keepAlive / 2)
	case begins || lot.probeAt.Sub(now) > probeInterval && !paced:
		lot.probeAt = now.Add(c.probeInterval())
	case paced && !lot.stretched && !now.Before(lot.probeAt):
		lot.stretched = true
	case !now.Before(lot.probeAt):
		lot.probeAt = now.Add(c.probeInterval())
		c.send(packet.AppendPingresp(nil))
	}
	return time.After(lot.probeAt.Sub(now))
}

func (c *conn) probeInterval() time.Duration {
	return min(cmp.Or(c.keepAlive/2, probeInterval), probeInterval)
}

func (c *conn) unpark(wait <-chan struct{}) {
	for wait != nil && c.await(wait) {
		var err error
		if wait, err = c.acceptParked(); err != nil {
			// What came before is owed its answer.
			c.stop(errors.Join(err, c.broker.store.Apply()))
			return
		}
	}
}

// acceptParked returns what to wait for, or nil once nothing is parked.
func (c *conn) acceptParked() (wait <-chan struct{}, err error) {
	in, lot := &c.inbox, &c.inbox.parking
	in.mu.Lock()
	defer in.mu.Unlock()
	taken, freed := 0, int64(0)
	for err == nil && taken < len(lot.queue) {
		if p := &lot.queue[taken]; in.full() {
			room := c.broker.store.Room()
			if err = c.submit(); in.full() {
				wait = room
				lot.paced.Store(false)
				break
			}
		} else if wait = c.turn(p).Over; wait != nil {
			break
		} else {
			taken, freed, err = taken+1, freed+eventBytes(&p.Event), c.accept(p)
		}
	}
	c.broker.parked.Add(c.tenant.name, -freed)
	clear(lot.queue[:taken])
	if lot.queue, lot.bytes = lot.queue[taken:], lot.bytes-freed; len(lot.queue) == 0 {
		lot.queue, lot.stretched = nil, false
	}
	lot.moved.Ring()
	lot.failed = errors.Join(err, c.submit())
	return wait, lot.failed
}

// abandon is for the publish in hand when the connection is stopped. At QoS 0 it will not come again.
func (c *conn) abandon(p *publication) {
	if p.QoS == 0 && !c.keep(p) {
		c.broker.dropForRoom(c.tenant, 1)
	}
}

// closeParking leaves what the client will not send again to go in its turn. The rest was never acknowledged.
func (c *conn) closeParking() {
	lot := &c.inbox.parking
	if len(lot.queue) == 0 {
		return
	}
	var left []deferral
	for i := range lot.queue {
		if e := &lot.queue[i].Event; e.QoS == 0 {
			left, lot.bytes = append(left, deferral{event: *e}), lot.bytes-eventBytes(e)
		}
	}
	c.broker.parked.Add(c.tenant.name, -lot.bytes)
	lot.queue, lot.bytes = nil, 0
	c.tenant.deferred.add(c.who, left...)
}
