package mqtt

import (
	"maps"
	"slices"

	"weir/internal/wire"
	"weir/store"
)

// A session is stored in parts, so that a change rewrites little. Its main record
// decides whether it exists; parts whose serial has none are removed at start.
const (
	sessionTable      store.Table = "mqtt.sessions"      // by tenant, device and client id, with a NUL between
	subscriptionTable store.Table = "mqtt.subscriptions" // by serial and text
	progressTable     store.Table = "mqtt.progress"      // by serial
	receivedTable     store.Table = "mqtt.received"      // by serial and QoS 2 packet id
	// shareTable is keyed by tenant, text and serial, with a NUL after the tenant and the text.
	shareTable store.Table = "mqtt.shares"
)

// The flags of a stored flight follow its QoS.
const (
	flightRetain = 4 << iota
	flightReleased
	flightNewVia
	flightRetainedTopic
	flightSited
	flightFlagsEnd
)

func (k sessionKey) String() string { return k.tenant + "\x00" + k.device + "\x00" + k.client }

func (s *session) partKey(rest string) string { return string(wire.AppendFixed(nil, s.serial)) + rest }

func (s *session) sessionChange(expiry uint32, connected bool) store.Change {
	b := wire.AppendUint(wire.AppendFixed(nil, s.serial), expiry)
	b = wire.AppendInt(wire.AppendUint(b, wire.Flag(connected, 1)), s.absentSince)
	return store.Change{Table: sessionTable, Key: s.key.String(), Value: b}
}

func (s *session) receivedChange(id uint16, held bool) store.Change {
	c := store.Change{Table: receivedTable, Key: s.partKey(string([]byte{byte(id >> 8), byte(id)}))}
	if held {
		c.Value = []byte{}
	}
	return c
}

// deletions is for an absent session, whose parts nobody else is changing.
func (s *session) deletions() []store.Change {
	changes := []store.Change{{Table: sessionTable, Key: s.key.String()}, {Table: progressTable, Key: s.partKey("")}}
	for _, sub := range s.subscriptions.byText {
		changes = append(changes, sub.deletion())
	}
	for id := range s.received {
		changes = append(changes, s.receivedChange(id, false))
	}
	return changes
}

func (sub *subscription) deletion() store.Change {
	return store.Change{Table: subscriptionTable, Key: sub.session.partKey(sub.text)}
}

func (sub *subscription) change() store.Change {
	c := sub.deletion()
	c.Value = wire.AppendUint(wire.AppendUint(nil, sub.options), wire.Flag(sub.metadata, 1))
	c.Value = wire.AppendUint(wire.AppendUint(c.Value, sub.id), sub.from)
	if sub.replay != nil {
		c.Value = wire.AppendInt(c.Value, sub.replay.sinceUnixMilli)
	}
	return c
}

// capture also moves the session's QoS 2 events out of their shares' records. The
// same write thus has each in exactly one place, and no other member can get it.
func (s *session) capture(changes []store.Change) []store.Change {
	s.mu.Lock()
	defer s.mu.Unlock()
	for sh, begun := range s.window.begun() {
		sh.handOver(begun)
		changes = sh.capture(changes)
	}
	if s.staleness == current || s.ended {
		return changes
	}
	s.staleness = current
	s.trimFlightRoom()
	b := s.feeds[sited].append(s.feeds[plain].append(wire.AppendUint(nil, s.lost)))
	b = wire.AppendUint(b, len(s.subscriptions.replays))
	for _, sub := range s.subscriptions.replays {
		b = sub.replay.append(wire.AppendBytes(b, sub.text))
	}
	b = wire.AppendUint(b, len(s.snapshots))
	for _, snap := range s.snapshots {
		b = wire.AppendUint(wire.AppendUint(wire.AppendBytes(b, snap.via.text), snap.next), snap.at)
	}
	return append(changes, store.Change{Table: progressTable, Key: s.partKey(""), Value: s.window.append(b)})
}

func (s *session) spoil() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.touch(moved)
	for sh := range s.window.begun() {
		sh.spoil()
	}
}

// append leaves out the flights that go back to their share or group in a crash.
func (w *window) append(b []byte) []byte {
	b = wire.AppendUint(b, w.lastID)
	var previous flight
	for _, f := range w.flights {
		if f.borrowed() {
			continue
		}
		b = wire.AppendUint(b, uint64(f.qos)|wire.Flag(f.retain, flightRetain)|wire.Flag(f.released, flightReleased)|
			wire.Flag(f.via != previous.via, flightNewVia)|wire.Flag(f.retainedTopic != "", flightRetainedTopic)|wire.Flag(f.form == sited, flightSited))
		b = wire.AppendInt(wire.AppendUint(b, f.id-previous.id), int64(f.pos-previous.pos))
		if f.via != previous.via && f.via == nil {
			b = wire.AppendBytes(b, "")
		} else if f.via != previous.via {
			b = wire.AppendBytes(b, f.via.text)
		}
		if previous = f; f.retainedTopic != "" {
			b = wire.AppendBytes(b, f.retainedTopic)
		}
	}
	return b
}

func (sh *share) deletion() store.Change {
	return store.Change{Table: shareTable, Key: sh.key.tenant + "\x00" + sh.key.text + "\x00" + string(wire.AppendFixed(nil, sh.serial))}
}

func (sh *share) capture(changes []store.Change) []store.Change {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if sh.staleness == current {
		return changes
	}
	c := sh.deletion()
	if sh.staleness = current; !sh.ended {
		c.Value = sh.feed.append(nil)
		var previous store.Pos
		for _, pos := range slices.Sorted(maps.Keys(sh.out)) {
			if !sh.out[pos].handedOver {
				c.Value, previous = wire.AppendUint(c.Value, pos-previous), pos
			}
		}
	}
	return append(changes, c)
}

func (sh *share) spoil() {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.touch(moved)
}
