package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"
	"unicode/utf8"

	"weir/internal/stream"
	"weir/mqtt"
	"weir/node/api/client"
	"weir/store"
)

// errRangeDone ends a replay that has sent all that was asked for.
var errRangeDone = errors.New("the range has been sent")

func (s *Server) replay(w http.ResponseWriter, r *http.Request) error {
	rr, err := s.replayRange(r, wantsEvents(r))
	if err != nil {
		return err
	}
	lines := newJSONLines(w)
	sink := &replaySink{Server: s, replayRange: rr, name: r.PathValue("name"), out: lines, damage: newDamageTally(s.opts.Store.Stats())}
	sink.covered = s.opts.Store.Head()
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no") // or nginx holds the events back
	w.Header().Set("Content-Type", linesType)
	events := &serverEvents{out: lines}
	if wantsEvents(r) {
		w.Header().Set("Content-Type", eventsType)
		sink.out = events
	}
	err = sink.out.begin(sink.cursor())
	// A client that has stopped reading must not keep the node from stopping.
	defer context.AfterFunc(r.Context(), func() {
		if err := lines.response.SetWriteDeadline(time.Now().Add(time.Second)); err != nil {
			s.opts.Log.Debug("ending a replay", "reason", err)
		}
	})()
	ctx, cancel := context.WithCancelCause(r.Context())
	var keeping sync.WaitGroup
	defer keeping.Wait()
	defer cancel(nil)
	if err == nil && wantsEvents(r) {
		keeping.Go(func() { cancel(events.keepAlive(ctx)) })
	}
	if err == nil {
		err = s.opts.Streams.Replay(ctx, rr.Selection, sink)
	}
	if errors.Is(err, context.Canceled) {
		err = context.Cause(ctx)
	}
	if err != nil && !errors.Is(err, errRangeDone) {
		s.opts.Log.Debug("a replay ended early", "reason", errors.Join(err, sink.out.write(&client.Line{Error: err.Error()})))
	}
	return nil
}

// replaySink keeps a replay to its range. Its Pos follows the replay, and is where a cursor goes on.
type replaySink struct {
	*Server
	replayRange
	name   string
	out    framing
	sent   uint64
	damage damageTally
	// covered is a head of the log from before the replay last looked, so it has been reached by the next CaughtUp.
	covered store.Pos
}

func (s *replaySink) cursor() string { return s.cursorAt(s.Stream, s.Start) }

func (s *replaySink) Event(b *store.Block, m stream.Message) error {
	if s.Reader != nil && !s.Reader.MayRead(s.name) {
		return errors.New("this device has lost its right to the stream")
	} else if m.Pos >= s.end {
		s.covered = s.end
		return cmp.Or(s.CaughtUp(), errRangeDone)
	} else if m.UnixMilli >= s.untilUnixMilli {
		return nil
	}
	e, err := s.shownAt(b.Partition, b.Offset+store.Offset(m.Pos-b.Pos), m)
	if err != nil {
		return err
	}
	s.Pos, s.sent = m.Pos+1, s.sent+1
	if err := s.out.write(&client.Line{Event: e, Cursor: s.cursor()}); err != nil || s.sent != s.limit {
		return err
	}
	return cmp.Or(s.out.write(&client.Line{LimitReached: true, Cursor: s.cursor()}), errRangeDone)
}

func (s *replaySink) Missed(expired, damaged, repaired uint64) error {
	repaired += s.damage.pass(damaged-repaired, s.opts.Store.Stats().DamagedEvents)
	return s.out.write(&client.Line{Missed: &client.Missed{Expired: expired, Damaged: damaged, Repaired: repaired}})
}

func (s *replaySink) CaughtUp() error {
	s.Pos, s.covered = max(s.Pos, min(s.covered, s.end)), s.opts.Store.Head()
	return s.out.write(&client.Line{CaughtUp: true, Cursor: s.cursor()})
}

func (s *Server) shownAt(partition uint16, offset store.Offset, m stream.Message) (*client.Event, error) {
	props, err := mqtt.DecodeProperties(m.Properties)
	if err != nil {
		return nil, err
	}
	e := &client.Event{
		ID: m.Lane.ID(m.Seq).String(), Time: time.UnixMilli(m.UnixMilli).UTC().Format(stream.TimeLayout),
		Site: s.opts.Streams.Site(m.Lane), Device: m.Device, Client: m.Client,
		Partition: partition, Offset: uint64(offset), Topic: s.opts.Streams.Topic(m), QoS: m.QoS, Retain: m.Retain, Late: m.Late,
		ContentType: props.ContentType, ResponseTopic: props.ResponseTopic, CorrelationData: props.CorrelationData,
	}
	for _, p := range props.User {
		e.UserProperties = append(e.UserProperties, client.UserProperty(p))
	}
	if m.Expires {
		e.ExpirySeconds = new(m.Expiry)
	}
	if utf8.Valid(m.Payload) {
		e.Payload = new(string(m.Payload))
	} else {
		e.PayloadBase64 = m.Payload
	}
	return e, nil
}
