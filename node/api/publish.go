package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"weir/internal/auth"
	"weir/internal/stream"
	"weir/internal/units"
	"weir/node/api/client"
	"weir/store"
)

// The waits of a publish. Together they are less than the Go client's patience.
const (
	// lineWait is for the sender's earlier publishes to have had their turns, and rateWait for its own.
	lineWait = 3 * time.Second
	rateWait = 10 * time.Second
	// diskWait is long enough for a new look at the backlog, which is often all that a disk quota waits for.
	diskWait = 3 * time.Second
	syncWait = 15 * time.Second
)

var errNoSync = fmt.Errorf("the disk, or the twin, has not answered in %s", syncWait)

// publication is one request to publish, from before its body is read until it is answered.
type publication struct {
	*Server
	*upload
	// ctx also ends when a lowered quota takes the publication's place as a connection.
	ctx       context.Context
	publisher *stream.Publisher
	// blame says which event an error is about.
	blame func(index int, err error) error
	// queued is set if the request was answered while its events still waited for the store to take them.
	queued <-chan error
}

// release keeps the events charged for as long as they are in memory, which bounds what a hung disk can gather.
func (p *publication) release() {
	if p.queued == nil {
		p.end()
		return
	}
	go func() {
		<-p.queued
		p.end()
	}()
}

// publishing is the handler for a function that reads a request's events.
func (s *Server) publishing(read func(*publication, http.ResponseWriter, *http.Request) ([]store.Event, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) (err error) {
		// Unless the connection is to close, the server waits for the rest of the body before it sends a refusal.
		if r.ContentLength != 0 {
			w.Header().Set("Connection", "close")
		}
		// A browser sends a Basic login that it remembers with any site's form.
		if err := s.sameOrigin.Check(r); err != nil {
			return forbid("a page of another site cannot publish here")
		}
		who := s.publisherOf(scopeOf(r))
		ctx, cancel := context.WithCancelCause(r.Context())
		defer cancel(nil)
		p := &publication{Server: s, ctx: ctx, blame: func(_ int, err error) error { return err }}
		if p.upload, err = s.uploads.begin(who); err != nil {
			return err
		}
		defer p.release()
		if p.publisher, err = s.opts.Streams.Connect(who, nil, cancel); err != nil {
			return err
		}
		defer p.publisher.Close()
		events, err := read(p, w, r)
		if err == nil {
			err = p.publish(events)
		}
		if err != nil {
			s.opts.Streams.NoteRefusal(who, stream.AttemptPublish, err)
		}
		if err == nil {
			writeJSON(s, w, http.StatusOK, client.Published{Accepted: len(events)})
		}
		return err
	}
}

func (s *Server) publisherOf(sc *scope) *auth.Identity {
	if sc.device != nil {
		return sc.device.Identity
	}
	return s.opts.Directory.Operator(sc.tenant, sc.readOnly)
}

func (p *publication) readOne(w http.ResponseWriter, r *http.Request) ([]store.Event, error) {
	given, err := describedEvent(r)
	if err != nil {
		return nil, err
	}
	if given.PayloadBase64, err = p.receive(w, r, p.opts.Broker.MaxPacketBytes(), p.eventTooLarge); err != nil {
		return nil, err
	}
	e, err := p.eventOf(given)
	return []store.Event{e}, err
}

// readBatch keeps to maxRequestBytes, which is less than any node, and so any twin, takes in one write.
func (p *publication) readBatch(w http.ResponseWriter, r *http.Request) ([]store.Event, error) {
	if _, err := strictQuery(r, nil); err != nil {
		return nil, err
	}
	body, err := p.receive(w, r, maxRequestBytes, func() error {
		return refuseAs(client.CodeTooLarge, "the batch is over the limit of %s bytes\nsend it in parts", units.Count(maxRequestBytes))
	})
	if err != nil {
		return nil, err
	}
	p.blame = atIndex
	return p.batchedEvents(body)
}

// publish stores the events in one write. Their rights are checked before the
// wait for the quotas, so that a refusal is quick, and again by Add after it.
func (p *publication) publish(events []store.Event) error {
	streams := p.opts.Streams
	each := func(do func(*store.Event) error) error {
		for i := range events {
			if err := do(&events[i]); err != nil {
				return p.blame(i, fmt.Errorf("cannot publish to %.200q: %w", events[i].Topic, err))
			}
		}
		return nil
	}
	if err := each(func(e *store.Event) error { return streams.Check(p.who, e) }); err != nil {
		return err
	} else if err := p.pay(events); err != nil {
		return err
	} else if p.ctx.Err() != nil {
		return p.interrupted()
	}
	batch, now := new(stream.Batch), time.Now().UnixMilli()
	if err := each(func(e *store.Event) error {
		e.UnixMilli = now
		return streams.Add(batch, p.who, e)
	}); err != nil {
		batch.Reset()
		return err
	}
	return p.commit(batch)
}

// commit does not heed the request's context: the events are on their way, and a sync is soon over.
// It submits them aside, since the store makes a writer wait without limit while its next commit is full.
func (p *publication) commit(batch *stream.Batch) (err error) {
	submitted, done := make(chan error, 1), make(chan error, 1)
	go func() {
		err := p.opts.Streams.Submit(batch, nil, func(err error) { done <- err })
		batch.Reset()
		submitted <- err
	}()
	patience := time.After(syncWait)
	select {
	case err = <-submitted:
	case <-patience:
		p.queued = submitted
		return unconfirmed(errNoSync)
	}
	if err != nil {
		return fmt.Errorf("nothing was stored: %w", err)
	}
	select {
	case err = <-done:
	case <-patience:
		err = errNoSync
	}
	if err != nil {
		return unconfirmed(err)
	}
	return nil
}

func unconfirmed(cause error) error {
	return refuseAs(client.CodeUnconfirmed, "the events may have been stored, or none of them: %v", cause)
}

func (p *publication) interrupted() error {
	cause := context.Cause(p.ctx)
	if errors.Is(cause, stream.ErrConnections) {
		return cause
	}
	return refuseAs(client.CodeUnavailable, "the request was ended, and nothing was stored: %v", cause)
}
