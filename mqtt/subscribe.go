package mqtt

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"weir/internal/stream"
	"weir/mqtt/internal/packet"
	"weir/store"
)

// metadataProperty, on a SUBSCRIBE, asks for each event's id, site, device and time.
const metadataProperty = "weir-metadata"

// edit is what a SUBSCRIBE or an UNSUBSCRIBE has changed, to be stored before it is answered.
type edit struct {
	codes []packet.Code
	// reason is why the first group was refused, since the codes cannot say.
	reason  string
	changes []store.Change
	touched []progress
}

func (c *conn) onSubscribe(h packet.Header, body []byte) error {
	request, err := packet.DecodeSubscribe(h, body, c.peer.version)
	if err != nil {
		return err
	}
	if err := c.submit(); err != nil {
		return err
	}
	defer c.settleState()
	e, answerType := &edit{codes: make([]packet.Code, len(request.Filters))}, packet.TypeSuback
	if err = c.awaitEarlierPublishes(); err == nil && h.Type == packet.TypeSubscribe {
		err = c.subscribe(&request, e)
	} else if err == nil {
		answerType = packet.TypeUnsuback
		c.unsubscribe(&request, e)
	}
	if c.followSubscriptions(); err == nil && c.session.durable {
		err = c.broker.saver.commit(e.changes, append(e.touched, c.session)...)
	}
	if _, breach := errors.AsType[*packet.Error](err); breach {
		return err
	} else if err != nil {
		return packet.Errorf(packet.UnspecifiedError, "cannot store a subscription: %v", err)
	}
	c.sendAndResume(e.answer(answerType, request.ID, &c.peer))
	return nil
}

func (e *edit) answer(t packet.Type, id uint16, p *peer) []byte {
	if e.reason != "" && p.wantsReasons {
		if full := packet.AppendSubackWithReason(nil, id, e.codes, e.reason); len(full) <= p.maxPacketBytes {
			return full
		}
	}
	return packet.AppendSuback(nil, t, id, e.codes, p.version)
}

// awaitEarlierPublishes keeps a client's own events, and everyone's retained
// values, from arriving as if they had followed its SUBSCRIBE. Otherwise it does
// not wait, so that the subscription misses nothing that comes right behind it.
func (c *conn) awaitEarlierPublishes() error {
	if !c.inbox.published && !c.broker.streams.RetainedAreComing() {
		return nil
	}
	c.inbox.published = false
	return c.broker.store.Apply()
}

// wish is a subscription that has been asked for and found to be in order.
type wish struct {
	*subscription
	start stream.Start // of a replay
	code  *packet.Code
}

func (c *conn) subscribe(request *packet.Subscribe, e *edit) error {
	var wishes []wish
	for i, f := range request.Filters {
		if strings.HasPrefix(f.Text, "$share/") && f.Options&packet.NoLocal != 0 {
			return packet.Errorf(packet.ProtocolError, "a shared subscription cannot have the No Local option")
		}
		w, code, err := c.vet(request, f)
		if e.codes[i], w.code = code, &e.codes[i]; err != nil {
			c.refuseFilter(f.Text, err, e)
		} else {
			wishes = append(wishes, w)
		}
	}
	b, s := c.broker, c.session
	if slices.ContainsFunc(wishes, func(w wish) bool { return w.watchesSys() }) {
		b.refreshSys(c.tenant)
	}
	return b.streams.Hold(func(pos store.Pos) {
		b.router.mu.Lock()
		defer b.router.mu.Unlock()
		s.mu.Lock()
		defer s.mu.Unlock()
		c.sender.pauses++
		for _, w := range wishes {
			if err := c.grant(w, pos, e); err != nil {
				*w.code = packet.QuotaExceeded
				c.refuseFilter(w.text, err, e)
			}
		}
	})
}

func (c *conn) refuseFilter(text string, cause error, e *edit) {
	if e.reason == "" && strings.HasPrefix(text, groupPrefix) {
		e.reason = reasonString(cause)
	}
	c.broker.counters.refusedSubscriptions.Add(1)
	reason := fmt.Errorf("cannot subscribe to %.200q: %w", text, cause)
	c.broker.streams.NoteRefusal(c.who, stream.AttemptSubscribe, reason)
	c.warn("refused a subscription", reason)
}

func (c *conn) vet(request *packet.Subscribe, f packet.Filter) (w wish, code packet.Code, err error) {
	w.subscription = &subscription{session: c.session, options: f.Options, id: request.SubscriptionID}
	if w.address, err = parseAddress(f.Text); err != nil {
		return w, packet.TopicFilterInvalid, err
	} else if w.groupName != "" {
		code, err = c.vetGroup(w.subscription)
		return w, code, err
	}
	if code, err = c.checkRight(&w.address); err != nil {
		return w, code, err
	}
	if w.replayFrom != "" {
		if w.start, err = c.broker.streams.Locate(w.replayFrom); err != nil {
			return w, packet.TopicFilterInvalid, err
		}
	}
	if c.peer.bridge && w.shareName == "" {
		w.options |= packet.NoLocal | packet.RetainAsPublished
	}
	w.metadata = slices.Contains(request.User, packet.UserProperty{Key: metadataProperty, Value: "true"})
	return w, packet.Code(f.Options.QoS()), nil
}

// grant makes a subscription at a position. One that exists takes the new
// options and flows on: it misses nothing, and a replay does not start again.
func (c *conn) grant(w wish, pos store.Pos, e *edit) error {
	s := c.session
	sub, existed := s.subscriptions.byText[w.text]
	if existed {
		s.broker.router.setOptions(sub, w.options)
		sub.id, sub.metadata = w.id, w.metadata
	} else if err := s.subscriptions.checkRoom(w.address); err != nil {
		return err
	} else if s.durable && !c.promiseState(w.firstStateBytes()) {
		return errors.New("sessions and retained values have used up their share of the disk: see --max-disk")
	} else {
		sub = w.subscription
		s.begin(sub, w.start, pos)
	}
	if sub.ordinary() && sub.options&packet.RetainedNever == 0 && (!existed || sub.options&packet.RetainedIfNew == 0) {
		if existed {
			s.dropSnapshot(sub)
		}
		s.snapshots, sub.reported = append(s.snapshots, &snapshot{via: sub, at: pos}), nil
	}
	if e.changes = append(e.changes, sub.change()); sub.share != nil {
		e.touched = append(e.touched, sub.share)
	}
	s.touch(moved)
	return nil
}

func (s *session) begin(sub *subscription, start stream.Start, pos store.Pos) {
	if sub.from = pos; sub.replayFrom != "" {
		sub.replay = &replay{sinceUnixMilli: start.SinceUnixMilli}
		if sub.replay.backlog.AddHistory(start.Pos, pos); sub.options.QoS() > 0 {
			sub.replay.assured = pos
		}
		s.broker.keeper.reconsider()
	}
	s.broker.keeper.pacer.watch(s)
	s.subscriptions.add(sub)
	if s.broker.router.add(sub); sub.share != nil {
		sub.share.join(sub, s.conn)
	}
}

func (s *session) dropSnapshot(sub *subscription) {
	s.snapshots = slices.DeleteFunc(s.snapshots, func(snap *snapshot) bool { return snap.via == sub })
}

func (c *conn) unsubscribe(request *packet.Subscribe, e *edit) {
	r, s := &c.broker.router, c.session
	r.mu.Lock()
	defer r.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	c.sender.pauses++
	for i, f := range request.Filters {
		sub := s.subscriptions.byText[f.Text]
		if sub == nil {
			e.codes[i] = packet.NoSubscriptionExisted
			continue
		}
		s.subscriptions.remove(sub)
		s.dropSnapshot(sub)
		if r.remove(sub); len(s.window.flights) > 0 {
			r.strays[s] = struct{}{}
		}
		if e.changes = append(e.changes, sub.deletion()); sub.share != nil {
			e.touched = append(e.touched, sub.share)
		}
		s.touch(moved)
	}
	c.sender.assigned = slices.DeleteFunc(append(c.sender.assigned, c.takeAssigned()...), func(a assignment) bool {
		if a.via.removed {
			a.via.share.giveBack(a.pos)
		}
		return a.via.removed
	})
}
