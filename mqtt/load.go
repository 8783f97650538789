package mqtt

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"

	"weir/internal/auth"
	"weir/internal/registry"
	"weir/internal/wire"
	"weir/mqtt/internal/packet"
	"weir/store"
)

const serialBytes = 8

// errOrphan marks a record whose session, share or device is gone.
var errOrphan = errors.New("orphan")

// loader rebuilds the broker's memory from the store, before anything else runs.
type loader struct {
	*Broker
	bySerial map[uint64]*session
	restored map[*share]bool
	// due has the wills whose sessions did not survive.
	due []*will
}

func (b *Broker) load() error {
	l := &loader{Broker: b, bySerial: map[uint64]*session{}, restored: map[*share]bool{}}
	for _, step := range []struct {
		table store.Table
		load  func(key string, record []byte) error
	}{
		{sessionTable, l.session}, {subscriptionTable, l.part(l.subscription)}, {shareTable, l.share},
		{progressTable, l.part(l.progress)}, {receivedTable, l.part(l.received)}, {willTable, l.will},
		{countTable, l.count},
	} {
		for key, record := range b.store.State(step.table) {
			err := step.load(key, record)
			if errors.Is(err, errOrphan) {
				err = b.submit([]store.Change{{Table: step.table, Key: key}})
			}
			if err != nil {
				return fmt.Errorf("record %q of %s: %w", key, step.table, err)
			}
		}
	}
	return l.resume()
}

func (l *loader) resume() error {
	if err := l.streams.Follow(&l.router); err != nil {
		return err
	}
	if err := l.streams.Hold(l.keeper.advance); err != nil {
		return err
	}
	// It is never released: the store may sweep once more after the broker has closed.
	l.store.Keep(l.keeper.claim)
	for _, w := range l.due {
		l.wills.publish(w)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.bySerial {
		l.attend(s)
	}
	return nil
}

func (l *loader) owner(key sessionKey) (*auth.Identity, error) {
	who, err := l.opts.Directory.Identity(key.tenant, key.device)
	if errors.Is(err, registry.ErrNotFound) {
		return nil, errOrphan
	}
	return who, err
}

func (l *loader) session(stored string, record []byte) error {
	parts := strings.Split(stored, "\x00")
	if len(parts) != 3 {
		return wire.ErrMalformed
	}
	key := sessionKey{parts[0], parts[1], parts[2]}
	who, err := l.owner(key)
	if err != nil {
		return err
	}
	s, r := newSession(l.Broker, key, who, true), wire.NewReader(record)
	s.serial, s.expiry = r.Fixed(), uint32(r.UpTo(math.MaxUint32))
	connected := r.UpTo(1) == 1
	// A node with no clock cannot tell how long it was down, or even up, and may resume a little in the past.
	s.absentSince = min(store.Instant(r.Int()), l.store.Now())
	l.bySerial[s.serial] = s
	l.enlist(s)
	if err := r.End(); err != nil || !connected {
		return err
	}
	// It was not the client that left, so its time runs from now.
	s.absentSince = l.store.Now()
	return l.submit([]store.Change{s.sessionChange(s.expiry, false)})
}

// part finds the session that a record belongs to.
func (l *loader) part(load func(s *session, rest string, r *wire.Reader) error) func(string, []byte) error {
	return func(key string, record []byte) error {
		if len(key) < serialBytes {
			return wire.ErrMalformed
		}
		s, r := l.bySerial[binary.BigEndian.Uint64([]byte(key))], wire.NewReader(record)
		if s == nil {
			return errOrphan
		}
		if err := load(s, key[serialBytes:], r); err != nil {
			return err
		}
		return r.End()
	}
}

func (l *loader) subscription(s *session, text string, r *wire.Reader) (err error) {
	sub := &subscription{session: s, options: packet.Options(r.UpTo(math.MaxUint8)), metadata: r.UpTo(1) == 1}
	sub.id, sub.from = uint32(r.UpTo(math.MaxUint32)), store.Pos(r.Uint())
	if sub.address, err = parseAddress(text); err != nil {
		return err
	}
	if sub.replayFrom != "" {
		sub.replay = &replay{sinceUnixMilli: r.Int()}
	}
	s.subscriptions.add(sub)
	l.router.add(sub)
	return nil
}

// share keeps the newest record of a name. A share that ended just before a crash may have left an older one.
func (l *loader) share(key string, record []byte) error {
	parts := strings.SplitN(key, "\x00", 3)
	if len(parts) != 3 || len(parts[2]) != serialBytes {
		return wire.ErrMalformed
	}
	sh := l.router.shares[shareKey{parts[0], parts[1]}]
	r := wire.NewReader(record)
	f := readFeed(r)
	if sh == nil || l.restored[sh] && f.next < sh.feed.next {
		return errOrphan
	} else if l.restored[sh] {
		if err := l.submit([]store.Change{sh.deletion()}); err != nil {
			return err
		}
	}
	l.restored[sh], sh.serial, sh.feed, sh.returned = true, binary.BigEndian.Uint64([]byte(parts[2])), f, nil
	clear(sh.out)
	for pos := store.Pos(0); r.More(); {
		pos += store.Pos(r.Uint())
		sh.out[pos], sh.returned = loan{}, append(sh.returned, pos)
	}
	return r.End()
}

func (l *loader) progress(s *session, _ string, r *wire.Reader) error {
	s.lost, s.feeds[plain], s.feeds[sited] = r.Uint(), readFeed(r), readFeed(r)
	l.counters.lost.Add(s.lost)
	s.tenant.dropped.Add(s.lost)
	subs := s.subscriptions.byText
	for range r.Count() {
		if sub, f := subs[r.Text()], readFeed(r); sub != nil && sub.replay != nil {
			sub.replay.feed = f
		}
	}
	for range r.Count() {
		if snap := (&snapshot{via: subs[r.Text()], next: store.Pos(r.Uint()), at: store.Pos(r.Uint())}); snap.via != nil {
			s.snapshots = append(s.snapshots, snap)
		}
	}
	lastID := uint16(r.UpTo(math.MaxUint16))
	for f := (flight{}); r.More(); {
		f = l.flight(s, f, r)
		s.window.restore(f)
		l.router.strays[s] = struct{}{}
	}
	s.window.resumeIDs(lastID)
	s.trimFlightRoom()
	return nil
}

func (l *loader) flight(s *session, previous flight, r *wire.Reader) flight {
	flags := r.UpTo(flightFlagsEnd - 1)
	f := flight{qos: byte(flags & 3), retain: flags&flightRetain != 0, released: flags&flightReleased != 0, via: previous.via}
	f.id, f.pos = previous.id+uint16(r.UpTo(math.MaxUint16)), previous.pos+store.Pos(r.Int())
	if flags&flightSited != 0 {
		f.form = sited
	}
	if flags&flightNewVia != 0 {
		text := r.Text()
		if f.via = s.subscriptions.byText[text]; f.via == nil && text != "" {
			// A flight is completed even after its subscription has been removed.
			f.via = &subscription{session: s, address: address{text: text}}
		}
	}
	if flags&flightRetainedTopic != 0 {
		f.retainedTopic = r.Text()
	}
	return f
}

func (l *loader) received(s *session, id string, _ *wire.Reader) error {
	if len(id) != 2 {
		return wire.ErrMalformed
	}
	// Its PUBREL may have gone to the old node or into a lost change, so the client's next use of the id would be acknowledged and dropped as a repeat.
	if l.opts.Restored {
		return errOrphan
	}
	s.noteReceived(binary.BigEndian.Uint16([]byte(id)))
	return nil
}

func (l *loader) will(key string, record []byte) error {
	w, owner, serial, err := parseWill(key, record)
	if err != nil {
		return err
	}
	if w.who, err = l.owner(owner); err != nil {
		return err
	}
	l.wills.account(w, 1)
	if s := l.bySerial[serial]; s != nil && s.will == nil {
		s.will = w
	} else {
		l.due = append(l.due, w)
	}
	return nil
}
