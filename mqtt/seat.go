package mqtt

import (
	"weir/internal/stream"
	"weir/mqtt/internal/packet"
)

var (
	errTakenOver = packet.Errorf(packet.SessionTakenOver, "another connection took over this client id")
	errOvertaken = packet.Errorf(packet.ServerUnavailable, "a later connection has this client id")
)

// takeSeat counts a connection that has logged in, and returns once the one
// that had its client id has ended, will and all.
//
// A seat passes straight from one to the other, so a takeover works at any limit
// and the count of connections does not dip. Logins finish in any order, so the
// seat goes to the later CONNECT and not to the later login.
func (b *Broker) takeSeat(c *conn) error {
	b.mu.Lock()
	old := b.seats[c.key]
	err := b.seat(c, old)
	b.mu.Unlock()
	if err == nil && old != nil {
		old.stop(errTakenOver)
		<-old.detached
	}
	return err
}

func (b *Broker) seat(c, old *conn) (err error) {
	var replaces *stream.Publisher
	switch noRoom := b.opts.Files.CheckRoom(); {
	case old != nil && old.arrival > c.arrival:
		return errOvertaken
	case old != nil:
		replaces = old.publisher
	case noRoom != nil:
		return overQuota(noRoom)
	case !b.connections.Take(c.tenant.name, 1):
		return packet.Errorf(packet.QuotaExceeded, "the node has its limit of %d connections, or this tenant its share of them: see --max-connections", b.connections.Limit)
	}
	c.publisher, err = b.streams.Connect(c.who, replaces, func(reason error) { c.stop(overQuota(reason)) })
	if err != nil {
		if old == nil {
			b.connections.Add(c.tenant.name, -1)
		}
		return overQuota(err)
	}
	if b.seats[c.key] = c; old == nil {
		c.tenant.connected.Add(1)
	}
	return nil
}

func overQuota(reason error) error { return packet.Errorf(packet.QuotaExceeded, "%v", reason) }

func (b *Broker) leaveSeat(c *conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.publisher.Close(); b.seats[c.key] == c {
		delete(b.seats, c.key)
		b.connections.Add(c.tenant.name, -1)
		c.tenant.connected.Add(-1)
	}
}

// Disconnect ends a device's connections, and returns their number. Its sessions stay, and its wills are sent.
func (b *Broker) Disconnect(tenant, device string) int {
	var found []*conn
	b.mu.Lock()
	for key, c := range b.seats {
		if key.tenant == tenant && key.device == device {
			found = append(found, c)
		}
	}
	b.mu.Unlock()
	for _, c := range found {
		c.stop(packet.Errorf(packet.AdministrativeAction, "an operator ended the connection"))
	}
	return len(found)
}
