package bridge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"weir/internal/stream"
	"weir/store"
)

// slowSync is how long a write may take before the bridge counts as held, as it is when a twin is away.
const slowSync = 5 * time.Second

// arrival is an event as the other side has sent it.
type arrival struct {
	store.Event
	// fault is why it cannot be taken, if that is known already.
	fault   error
	expired bool
	// packetID is an MQTT broker's, and zero at QoS 0. sequence is a JetStream stream's.
	packetID uint16
	sequence uint64
}

func (a *arrival) size() int { return len(a.Topic) + len(a.Payload) + len(a.Properties) }

// intake publishes what comes in, as the tenant's operator. It is for one goroutine and one connection.
//
// Each of its writes has the bridge's record as it is after exactly that write's events.
type intake struct {
	*bridge
	publisher *stream.Publisher
	batch     stream.Batch
	// These are what the record does not have yet, besides the batch.
	echoes, expired, next uint64
	// passed counts the arrivals that have been dealt with, and submitted those of them that the store has.
	passed, submitted int
	// written yields once the latest write is synced.
	written chan error
}

func (b *bridge) newIntake() *intake {
	return &intake{bridge: b, publisher: b.opts.Streams.StandIn(b.who)}
}

func (in *intake) close() {
	in.batch.Reset()
	in.publisher.Close()
	in.report(storing, nil)
}

// take submits some arrivals in order. The context ends only its waits, for a quota or for room.
// With an error it returns those that the store does not have.
func (in *intake) take(ctx context.Context, arrivals []arrival) (left []arrival, err error) {
	in.passed, in.submitted = 0, 0
	for i := range arrivals {
		if err := in.add(ctx, &arrivals[i]); err != nil {
			return arrivals[in.submitted:], err
		}
	}
	err = in.flush(ctx)
	return arrivals[in.submitted:], err
}

// add is take for one arrival, but leaves a batch that is not full for flush.
func (in *intake) add(ctx context.Context, a *arrival) error {
	if err := in.takeOne(ctx, a); err != nil || !in.batch.Full() {
		return err
	}
	return in.flush(ctx)
}

func (in *intake) takeOne(ctx context.Context, a *arrival) error {
	a.Device, a.Client, a.UnixMilli = in.who.Name, in.client, time.Now().UnixMilli()
	switch r := in.in.match(a.Topic); {
	case r == nil || a.Topic == "": // the other side may send more than the filters take
	case in.hasLeft(&a.Event):
		in.echoes++
	case a.expired:
		in.expired++
	default:
		e, refusal := a.Event, a.fault
		if refusal == nil {
			e.Topic, refusal = r.rename(a.Topic, "", in.opts.Streams.Here())
		}
		if err := in.awaitTurn(ctx, &e); err != nil {
			return err
		} else if refusal == nil {
			refusal = in.opts.Streams.Add(&in.batch, in.who, &e)
		}
		if refusal != nil {
			return in.refuse(ctx, a, refusal)
		}
	}
	in.pass(a)
	return nil
}

func (in *intake) pass(a *arrival) {
	if in.passed++; a.sequence != 0 {
		in.next = a.sequence + 1
	}
}

func (in *intake) awaitTurn(ctx context.Context, e *store.Event) error {
	wait := in.publisher.Turn(e)
	if wait.Over == nil {
		return nil
	} else if err := in.flush(ctx); err != nil {
		return err
	}
	for ; wait.Over != nil; wait = in.publisher.Turn(e) {
		if wait.ForDisk {
			in.report(storing, fmt.Errorf("tenant %s is at its disk quota\n`weir status` says what it waits for", in.Tenant))
		}
		select {
		case <-wait.Over:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	in.report(storing, nil)
	return nil
}

func (in *intake) flush(ctx context.Context) error {
	events := uint64(in.batch.Len())
	if events == 0 && in.next == 0 {
		in.countIn(func(c *Counts) { c.Echoes += in.echoes })
		in.echoes, in.submitted = 0, in.passed
		return nil
	}
	return in.write(ctx, func(c *Counts) { c.Carried += events }, func(record []store.Change, done func(error)) error {
		return in.opts.Streams.Submit(&in.batch, record, done)
	})
}

// refuse writes a dead letter in the event's place.
func (in *intake) refuse(ctx context.Context, a *arrival, reason error) error {
	if err := errors.Join(in.checkTenant(), in.flush(ctx)); err != nil {
		return err
	}
	reason = fmt.Errorf("cannot publish %.200q: %w", a.Topic, reason)
	e := a.Event
	if errors.Is(reason, stream.ErrTooLarge) || a.size() > in.opts.MaxEventBytes {
		e.Payload, e.Properties = nil, nil
	}
	letter, err := in.inboundLetter(&e, reason)
	if err != nil {
		return err
	}
	in.pass(a)
	return in.write(ctx, func(c *Counts) { c.refused(1, reason) }, func(record []store.Change, done func(error)) error {
		return in.opts.Store.Submit(store.Write{Entries: []store.Entry{letter}, Changes: record, Done: done, Gated: true})
	})
}

// write moves the record on only if the store has taken the write, after which it cannot fail unless the store does.
func (in *intake) write(ctx context.Context, count func(*Counts), submit func([]store.Change, func(error)) error) error {
	update := func(r *inRecord) {
		r.Echoes, r.Expired, r.Next = r.Echoes+in.echoes, r.Expired+in.expired, max(r.Next, in.next)
		count(&r.Counts)
	}
	written := make(chan error, 1)
	err := in.withRoom(ctx, storing, func() error {
		return in.record(update, func(record []store.Change) error { return submit(record, func(err error) { written <- err }) })
	})
	if err == nil {
		in.echoes, in.expired, in.next, in.submitted, in.written = 0, 0, 0, in.passed, written
	}
	return err
}

// record submits the record with an edit, which it keeps if that succeeds. It runs the edit twice.
func (b *bridge) record(edit func(*inRecord), submit func([]store.Change) error) error {
	b.recording.Lock()
	defer b.recording.Unlock()
	r := b.received()
	edit(&r)
	if err := submit([]store.Change{{Table: inTable, Key: b.Name, Value: encode(r)}}); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	edit(&b.inbound)
	return nil
}

// sync waits until all that has been taken is on disk, and on the twin's if two copies are kept.
func (in *intake) sync(ctx context.Context) error {
	for slow := time.After(slowSync); in.written != nil; {
		select {
		case err := <-in.written:
			in.written = nil
			in.report(storing, nil)
			return err
		case <-slow:
			in.report(storing, errors.New("the disk, the twin or the region is slow to confirm its events"))
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (b *bridge) received() inRecord {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.inbound
}

// held reports whether the intake is waiting for something that may take days.
func (b *bridge) held() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.problems[storing] != ""
}

// editInbound changes the record, and returns once that is on disk.
func (b *bridge) editInbound(edit func(*inRecord)) error {
	return b.record(edit, func(record []store.Change) error { return b.opts.Store.Apply(record...) })
}
