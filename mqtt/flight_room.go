package mqtt

// A stored session's record has its flights, so together they could pass the store's budget for state many times
// over. They take their room from an allowance before they are sent, and a session that gets none has a smaller
// window meanwhile. It may always have one flight, so what it waits for is its own client's next acknowledgement.
const (
	// flightBytes is about the most that a stored flight takes besides its text.
	flightBytes = 8
	// ownFlightBytes is what a session may use without asking.
	ownFlightBytes = 8 * flightBytes
	// flightRoomStepBytes is taken ahead, so that few deliveries touch what all sessions share.
	flightRoomStepBytes = 64 * flightBytes
)

// storedBytes errs on the high side, but leaves out the flights of groups.
func (w *window) storedBytes() int64 {
	return int64((len(w.flights)-w.consumed)*flightBytes + w.textBytes)
}

// takeFlightRoom reports whether the session's record may have one more flight. The session is locked.
func (s *session) takeFlightRoom(f *flight) bool {
	stored := s.window.storedBytes()
	lacking := stored + int64(flightBytes+f.textBytes()) - ownFlightBytes - s.flightRoomBytes
	switch {
	case !s.durable || lacking <= 0:
	case s.broker.flights.take(s.tenant, lacking+flightRoomStepBytes):
		s.flightRoomBytes += lacking + flightRoomStepBytes
	case stored == 0:
		s.broker.flights.add(s.tenant, lacking)
		s.flightRoomBytes += lacking
	default:
		return false
	}
	return true
}

// trimFlightRoom leaves the session with just the room that its flights need. The session is locked.
func (s *session) trimFlightRoom() {
	var needed int64
	if s.durable && !s.ended {
		needed = max(0, s.window.storedBytes()-ownFlightBytes)
	}
	if needed != s.flightRoomBytes {
		s.broker.flights.add(s.tenant, needed-s.flightRoomBytes)
		s.flightRoomBytes = needed
	}
}
