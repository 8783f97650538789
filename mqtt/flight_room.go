package mqtt

import (
	"errors"
	"time"
)

// A stored session's record has its flights, so together they could pass the store's budget for state many times
// over. They take their room from an allowance before they are sent, and a session that gets none has a smaller
// window meanwhile. It may have one flight anyway, so its own client's acknowledgements keep it going. Only one
// with a long text can be refused even so, when those of other sessions have taken far more, and all else waits behind that.
const (
	// flightBytes is about the most that a stored flight takes besides its text.
	flightBytes = 8
	// ownFlightBytes is what a session may use without asking.
	ownFlightBytes = 8 * flightBytes
	// flightRoomStepBytes is taken ahead, so that few deliveries touch what all sessions share.
	flightRoomStepBytes = 64 * flightBytes
	// A session's only flight is never refused up to shortFlightBytes, which is about what the session itself takes.
	// A longer one may overdraw the allowance to flightOverdraft times its size.
	shortFlightBytes    = flightBytes + 250
	flightOverdraft     = 4
	flightRetryInterval = time.Second
)

// storedBytes errs on the high side, but leaves out the flights of groups.
func (w *window) storedBytes() int64 {
	return int64((len(w.flights)-w.consumed)*flightBytes + w.textBytes)
}

// takeFlightRoom reports whether the session's record may have one more flight.
func (d *delivery) takeFlightRoom(f *flight) bool {
	s, room := d.s, d.broker.flights
	stored, size := s.window.storedBytes(), int64(flightBytes+f.textBytes())
	lacking := stored + size - ownFlightBytes - s.flightRoomBytes
	switch {
	case !s.durable || lacking <= 0:
	case room.Take(s.tenant.name, lacking+flightRoomStepBytes):
		s.flightRoomBytes += lacking + flightRoomStepBytes
	case stored > 0:
		d.retryLater()
		return false
	case size <= shortFlightBytes || room.FitsWithin(flightOverdraft*room.Limit, s.tenant.name, lacking):
		room.Add(s.tenant.name, lacking)
		s.flightRoomBytes += lacking
	default:
		d.warn("a delivery waits", errNoFlightRoom)
		d.retryLater()
		return false
	}
	return true
}

// retryLater looks for room that other sessions have given back, of which nothing tells. The session is locked.
func (c *conn) retryLater() {
	if c.sender.retry == nil {
		c.sender.retry = time.AfterFunc(flightRetryInterval, c.wake)
	} else {
		c.sender.retry.Reset(flightRetryInterval)
	}
}

var errNoFlightRoom = errors.New("the unacknowledged deliveries of other stored sessions have all the room for state that they may\nraise --max-disk")

// trimFlightRoom leaves the session with just the room that its flights need. The session is locked.
func (s *session) trimFlightRoom() {
	var needed int64
	if s.durable && !s.ended {
		needed = max(0, s.window.storedBytes()-ownFlightBytes)
	}
	if needed != s.flightRoomBytes {
		s.broker.flights.Add(s.tenant.name, needed-s.flightRoomBytes)
		s.flightRoomBytes = needed
	}
}
