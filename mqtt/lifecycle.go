package mqtt

import (
	"errors"
	"log/slog"
	"time"

	"weir/mqtt/internal/packet"
	"weir/store"
)

// endRetry is how soon to try again when the end of a session could not be stored.
const endRetry = 10 * time.Second

// opening is what a CONNECT asks of its session.
type opening struct {
	will       *will
	cleanStart bool
	expiry     uint32
}

// attach gives a seated connection its session, and returns once that is on disk. The
// session is the connection's even after an error, if c.session is set.
func (b *Broker) attach(c *conn, a opening) (present bool, err error) {
	defer c.settleState()
	b.mu.Lock()
	present, wrote, err := b.claim(c, a)
	b.mu.Unlock()
	if err == nil && wrote {
		err = b.store.Apply()
	}
	if _, refusal := errors.AsType[*packet.Error](err); err != nil && !refusal {
		err = packet.Errorf(packet.ServerUnavailable, "cannot store the session: %v", err)
	}
	return present, err
}

func (b *Broker) claim(c *conn, a opening) (present, wrote bool, err error) {
	s := b.sessions[c.key]
	if err := b.checkOpening(c, a, s); err != nil {
		return false, false, err
	}
	if s != nil && (a.cleanStart || b.untilExpiry(s) <= 0) {
		if err := b.end(s); err != nil {
			return false, false, err
		}
		s, wrote = nil, true
	}
	if present = s != nil; !present {
		s = newSession(b, c.key, c.who, a.expiry > 0)
	}
	var changes []store.Change
	if s.durable {
		changes = append(changes, s.sessionChange(a.expiry, true))
	}
	if s.will != nil {
		changes = append(changes, s.will.deletion()) // the client is back within the delay
	}
	if a.will != nil {
		changes = append(changes, a.will.change(s.serial))
	}
	if err := b.submit(changes); err != nil {
		return false, false, err
	}
	s.stopTimer()
	if !present {
		b.enlist(s)
	}
	b.wills.account(s.will, -1)
	b.wills.account(a.will, 1)
	s.expiry, s.will = a.expiry, a.will
	s.plugIn(c)
	return present, wrote || len(changes) > 0, nil
}

func (b *Broker) checkOpening(c *conn, a opening, existing *session) error {
	var growth int64
	if a.will != nil {
		growth += eventBytes(&a.will.event)
	}
	if a.expiry > 0 && existing == nil {
		growth += c.key.stateBytes()
	}
	switch {
	case b.isClosing():
		return errShuttingDown
	case c.who.Revoked():
		return errRevoked
	case b.seats[c.key] != c:
		return errOvertaken
	case growth > 0 && !c.promiseState(growth):
		return packet.Errorf(packet.QuotaExceeded, "sessions, wills and retained values have used up their share of the disk: see --max-disk")
	}
	return nil
}

func (b *Broker) enlist(s *session) {
	of := s.key.owner()
	if b.owned[of] == nil {
		b.owned[of] = map[*session]struct{}{}
	}
	b.sessions[s.key], b.owned[of][s] = s, struct{}{}
	if s.tenant.sessions.Add(1); s.durable {
		b.state.Add(s.key.tenant, s.key.stateBytes())
	}
}

func (b *Broker) delist(s *session) {
	of := s.key.owner()
	delete(b.sessions, s.key)
	if delete(b.owned[of], s); len(b.owned[of]) == 0 {
		delete(b.owned, of)
	}
	if s.tenant.sessions.Add(-1); s.durable {
		b.state.Add(s.key.tenant, -s.key.stateBytes())
	}
}

func (b *Broker) submit(changes []store.Change) error {
	if len(changes) == 0 {
		return nil
	}
	return b.store.Submit(store.Write{Changes: changes})
}

// setExpiry applies the session expiry that a DISCONNECT gives.
func (b *Broker) setExpiry(s *session, seconds uint32) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.expiry == 0 && seconds != 0 {
		return packet.Errorf(packet.ProtocolError, "DISCONNECT cannot keep a session that CONNECT did not")
	}
	s.expiry = seconds
	return nil
}

// detach takes a session from its connection. A graceful client has withdrawn its will.
func (b *Broker) detach(c *conn, graceful bool) {
	s := c.session
	b.mu.Lock()
	defer b.mu.Unlock()
	s.unplug()
	// When the node stops, the stored session stays as a crash would leave it:
	// its expiry and its will then count from the next start.
	if b.isClosing() && !graceful {
		return
	}
	var changes []store.Change
	if graceful && s.will != nil {
		b.wills.account(s.will, -1)
		changes, s.will = append(changes, s.will.deletion()), nil
	}
	if s.absentSince = b.store.Now(); s.durable {
		changes = append(changes, s.sessionChange(s.expiry, false))
	}
	if err := errors.Join(b.submit(changes), b.saver.submit(nil, s)); err != nil {
		c.warn("cannot store a session", err)
	}
	b.attend(s)
}

// untilExpiry is for an absent session.
func (b *Broker) untilExpiry(s *session) time.Duration {
	if s.who.Revoked() {
		return 0
	}
	return time.Duration(s.expiry)*time.Second - b.store.Now().Sub(s.absentSince)
}

// attend does what has fallen due for an absent session, and sets its timer for what is next.
func (b *Broker) attend(s *session) {
	s.stopTimer()
	wait := b.untilExpiry(s)
	if wait <= 0 {
		err := b.end(s)
		if err == nil {
			return
		}
		b.log.Complain("cannot end a session", slog.String("client", s.key.client), slog.String("reason", err.Error()))
		wait = endRetry
	}
	if s.will != nil {
		if left := s.will.delay - b.store.Now().Sub(s.absentSince); left > 0 {
			wait = min(wait, left)
		} else {
			b.wills.publish(s.will)
			s.will = nil
		}
	}
	if s.expiry == neverExpires && s.will == nil && wait > endRetry {
		return
	}
	s.timer = time.AfterFunc(wait, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.sessions[s.key] == s && s.conn == nil && !b.isClosing() {
			b.attend(s)
		}
	})
}

// end removes an absent session for good, and publishes its will.
func (b *Broker) end(s *session) error {
	if s.durable {
		if err := b.submit(s.deletions()); err != nil {
			return err
		}
	}
	s.stopTimer()
	s.dissolve()
	b.delist(s)
	if s.will != nil {
		b.wills.publish(s.will)
	}
	return nil
}
