package mqtt

import (
	"math"
	"time"

	"weir/internal/stream"
	"weir/mqtt/internal/packet"
	"weir/store"
)

// maxRoundReads keeps a search through unrelated events from holding up a connection's answers.
const maxRoundReads = 64

// sender is the writer's state from one round to the next. The session's lock guards it.
type sender struct {
	// pauses counts the CONNACK and SUBACKs that must go out before any more events.
	pauses int
	// since is where the log was when the client connected. QoS 0 events before it are not for this connection.
	since store.Pos
	// owesRetained excepts those that may have replaced a retained value that the session was still to get.
	owesRetained bool
	waitsForRoom bool
	retry        *time.Timer // for room that other sessions have
	releases     []flight
	assigned     []assignment
	bookmark     bookmark // for flights and assignments
	aliases      map[string]uint16
	// turn rotates the sources, so that one with a long backlog cannot keep a small window to itself.
	turn int
}

// snapshot is the retained values that a subscription is owed: those that came
// before it was made. They go out at that point in the session's feed, so they
// neither overtake older events nor follow newer ones.
type snapshot struct {
	via      *subscription
	next, at store.Pos
	values   []*stream.Message // what is left, once it has been looked up
}

// delivery is one round of a connection's writer. It holds the session's lock,
// except while it reads: the router must never wait for a slow client's disk.
type delivery struct {
	*conn
	s   *session
	out *frames

	page    *page // the last that lookUp read
	matches []*subscription
	reads   int
	sent    uint64
	err     error
	// unsaved means that the round has QoS 2 packets, whose phase must be on disk before they leave.
	unsaved bool
}

// deliver fills out with what the client is owed, and reports whether there may be more.
func (c *conn) deliver(out *frames, resumes int) (more bool, err error) {
	d := delivery{conn: c, s: c.session, out: out}
	d.s.mu.Lock()
	c.sender.pauses -= resumes
	c.sender.waitsForRoom = false
	d.fill()
	more = out.full() || d.reads >= maxRoundReads
	d.s.mu.Unlock()
	c.tenant.sent.Add(d.sent)
	if d.err == nil && d.unsaved {
		d.err = c.broker.saver.commit(nil, d.s)
	}
	return more, d.err
}

// open reports whether the round can go on. Whatever was known before a read must be looked at again after it.
func (d *delivery) open() bool {
	return d.s.conn == d.conn && d.sender.pauses == 0 && !d.sender.waitsForRoom && d.err == nil && !d.out.full() && d.reads < maxRoundReads
}

func (d *delivery) fill() {
	if d.s.conn != d.conn {
		return
	}
	for i := range d.sender.releases {
		d.putRelease(&d.sender.releases[i])
	}
	d.sender.releases = nil
	d.resend()
	d.reportSys()
	first, served := d.sender.turn, false
	for i := 0; d.open() && i < d.sources(); i++ {
		source, sent, reads := (first+i)%d.sources(), d.sent, d.reads
		// The first source to use the round up, or to send in it, goes last in the next.
		if d.sendFrom(source); !served && (d.sent > sent || d.reads > reads && d.reads >= maxRoundReads) {
			d.sender.turn, served = source+1, true
		}
	}
}

func (d *delivery) sources() int { return 2 + len(d.s.subscriptions.replays) + len(d.members.all) }

func (d *delivery) sendFrom(source int) {
	switch replays := d.s.subscriptions.replays; {
	case source == 0:
		d.sendOrdinary()
	case source == 1:
		d.sendAssigned()
	case source-2 < len(replays):
		d.sendReplay(replays[source-2])
	default:
		d.sendGroup(d.members.all[source-2-len(replays)])
	}
}

func (d *delivery) read(from, to store.Pos) (p *page) {
	d.s.mu.Unlock()
	defer d.s.mu.Lock()
	d.reads++
	p, d.err = readPage(d.broker.store, from, to)
	return p
}

// lookUp returns the event at a position, whose Event is nil if it is gone. If
// it had to read, ready is false and the caller starts again.
func (d *delivery) lookUp(pos store.Pos) (m stream.Message, ready bool) {
	if !d.page.covers(pos) {
		if d.page = d.sender.bookmark.open(); !d.page.covers(pos) {
			d.page = d.read(pos, 0)
			d.sender.bookmark.keep(d.page)
			return m, false
		}
	}
	if b, _ := d.page.seek(pos); b != nil {
		m = stream.At(b, pos)
	}
	return m, true
}

func (d *delivery) drain(f *feed, limit store.Pos, take func(stream.Message) verdict) {
	mine := func(b *store.Block) bool { return d.broker.streams.Audience(b.Lane) == d.key.tenant }
	for p := f.bookmark.open(); d.open() && !f.backlog.Empty(); {
		if from, to := f.backlog.Front(); from >= limit {
			return
		} else if !p.covers(from) {
			p = d.read(from, to)
		} else {
			d.s.lose(f.scan(p, limit, mine, take))
			d.s.touch(moved)
		}
	}
}

func (d *delivery) sendOrdinary() {
	for d.open() && len(d.s.snapshots) > 0 {
		snap := d.s.snapshots[0]
		if d.sendForm(snap.via.form(), snap.at); d.open() && d.sendSnapshot(snap) {
			d.s.snapshots[0], d.s.snapshots = nil, d.s.snapshots[1:]
		}
	}
	// The form that is further behind goes first, so neither can keep a small window to itself.
	first, second := plain, sited
	if d.s.feeds[sited].front() < d.s.feeds[plain].front() {
		first, second = sited, plain
	}
	d.sendForm(first, math.MaxUint64)
	d.sendForm(second, math.MaxUint64)
}

func (d *delivery) sendForm(as form, limit store.Pos) {
	d.drain(&d.s.feeds[as], limit, func(m stream.Message) verdict {
		t, wanted := d.ordinaryTerms(m, as)
		if !wanted || t.qos == 0 && m.Pos < d.sender.since && (!m.Retain || !d.sender.owesRetained) {
			return unrelated
		}
		return d.send(m, t, flight{})
	})
}

// ordinaryTerms merges every subscription that wants an event in one form, so that it is sent once.
func (d *delivery) ordinaryTerms(m stream.Message, as form) (t terms, wanted bool) {
	if d.broker.streams.Repeats(m) {
		return t, false
	}
	d.matches = d.s.subscriptions.match(m.Topic, d.matches[:0])
	for _, sub := range d.matches {
		if sub.form() == as && m.Pos >= sub.from && !sub.echoes(m) && (as == plain || sub.selectsSite(d.broker.streams, m)) {
			t.include(sub, m)
			wanted = true
		}
	}
	return t, wanted
}

func (d *delivery) sendSnapshot(snap *snapshot) (done bool) {
	if snap.values == nil {
		d.s.mu.Unlock()
		values := d.broker.streams.Retained(d.key.tenant, snap.via.site, snap.via.filter, snap.next, snap.at)
		d.s.mu.Lock()
		if !d.open() {
			return false
		}
		snap.values = values
	}
	d.s.touch(moved)
	for ; len(snap.values) > 0; snap.values = snap.values[1:] {
		m := *snap.values[0]
		t := termsOf(snap.via, m)
		// Otherwise a bridge would get its own values back each time it connects.
		echo := d.peer.bridge && snap.via.echoes(m)
		if t.retain = true; !echo && d.send(m, t, flight{via: snap.via, retainedTopic: m.Topic}) == blocked {
			return false
		}
		snap.next = m.Pos + 1
	}
	return true
}

func (d *delivery) sendReplay(sub *subscription) {
	d.drain(&sub.replay.feed, math.MaxUint64, func(m stream.Message) verdict {
		early := m.Pos < sub.from && m.UnixMilli < sub.replay.sinceUnixMilli
		if early || !sub.selects(d.broker.streams, m) || sub.echoes(m) {
			return unrelated
		}
		return d.send(m, termsOf(sub, m), flight{via: sub})
	})
}

func (d *delivery) sendAssigned() {
	queue := &d.sender.assigned
	for *queue = append(*queue, d.takeAssigned()...); d.open() && len(*queue) > 0; {
		a := (*queue)[0]
		if m, ready := d.lookUp(a.pos); !ready {
			continue
		} else if m.Event == nil {
			d.s.lose(1)
			a.via.share.settle(a.pos)
		} else if d.send(m, termsOf(a.via, m), flight{via: a.via}) == blocked {
			return
		}
		*queue = (*queue)[1:]
	}
}

// resend carries on the exchanges that an earlier connection left open, in their first order.
func (d *delivery) resend() {
	for w := &d.s.window; d.open() && w.sent < len(w.flights); {
		if d.sender.waitsForRoom = w.sent >= d.peer.maxFlights && !w.flights[w.sent].released; d.sender.waitsForRoom {
			return
		}
		if f := &w.flights[w.sent]; !f.released {
			m, ready := d.recall(f)
			if !ready {
				continue
			} else if m.Event != nil && d.putAgain(m, f) {
				w.sent++
				continue
			} else if m.Event == nil {
				d.s.lose(1)
			}
			f.settle()
			f.released = true
		}
		// At QoS 2 the client may be holding the id, even of an event that we cannot send again.
		if f := &w.flights[w.sent]; f.qos == 2 {
			d.putRelease(f)
			w.sent++
		} else {
			w.remove(w.sent)
		}
		d.s.touch(moved)
	}
}

func (d *delivery) recall(f *flight) (m stream.Message, ready bool) {
	if f.retainedTopic != "" {
		values := d.broker.streams.Retained(d.key.tenant, stream.AnySite, f.retainedTopic, f.pos, f.pos+1)
		if len(values) > 0 && values[0].Pos == f.pos {
			return *values[0], true
		}
	}
	return d.lookUp(f.pos)
}

func (d *delivery) putRelease(f *flight) {
	d.out.bytes = packet.Ack{Type: packet.TypePubrel, ID: f.id}.Append(d.out.bytes, d.peer.version)
	d.mustSave(f)
}

func (d *delivery) mustSave(f *flight) { d.unsaved = d.unsaved || d.s.durable || f.shared() }
