package region

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"weir/internal/auth"
	"weir/internal/stream"
	"weir/internal/wake"
	"weir/mesh/internal/jet"
	"weir/store"
)

// turn is one batch of commands, all of one tenant.
type turn struct {
	*Region
	first  jetstream.Msg
	began  time.Time
	source jetstream.Stream

	who   *auth.Identity
	batch stream.Batch
	// last is the sequence of the last command that is in the batch or refused.
	last uint64
}

// take returns nil only if it has removed the oldest command, or found none.
func (t *turn) take(ctx context.Context) error {
	defer t.batch.Reset()
	// The command may be for a site that another node has just invited, and must follow those that it has taken.
	if err := errors.Join(t.Registry.Follow(false), t.takeRelayed(ctx)); err != nil {
		return err
	} else if err := t.gather(ctx); err != nil || t.last == 0 {
		return err
	} else if time.Since(t.began) > turnTime/2 {
		return errors.New("this node was held up for so long that another may have taken the same commands")
	} else if err := t.publish(ctx); err != nil {
		return err
	}
	// Giving up now would make a repeat certain.
	for err := t.remove(ctx); err != nil; err = t.remove(ctx) {
		t.noteTrouble(commandsJob, errors.Join(err, t.first.InProgress()))
		if wake.After(ctx, retryPause) != nil {
			return err
		}
	}
	return nil
}

// gather begins at the oldest command, since remove takes all that lie before the last.
func (t *turn) gather(ctx context.Context) (err error) {
	if t.source, err = t.conn.Ensure(ctx, commandsConfig); err != nil {
		return err
	}
	for range store.MaxEntries {
		m, err := t.message(ctx, t.source, commandSubject+">", t.last+1)
		if m == nil {
			return err
		} else if added, err := t.add(ctx, m); !added || err != nil {
			return err
		}
		if t.last = m.Sequence; t.batch.Full() || time.Since(t.began) > turnTime/4 {
			break
		}
	}
	return nil
}

// remove leaves a stream alone that has been made anew, since its sequences belong to other commands.
func (t *turn) remove(ctx context.Context) error {
	s, err := t.conn.Ensure(ctx, commandsConfig)
	if err != nil || !s.CachedInfo().Created.Equal(t.source.CachedInfo().Created) {
		return err
	}
	return purge(ctx, s, commandSubject+">", t.last)
}

// add reports false for another tenant's command, which must wait for the next turn.
func (t *turn) add(ctx context.Context, m *jetstream.RawStreamMsg) (bool, error) {
	tenant, e, refusal := readCommand(m)
	if _, known := t.Registry.Topology().Tenant(tenant); refusal == nil && !known {
		refusal = fmt.Errorf("there is no tenant %.80q", tenant)
	} else if refusal == nil && len(e.Payload)+len(e.Properties) > t.Streams.MaxEventBytes() {
		refusal = store.ErrTooLarge
	}
	if refusal == nil {
		if t.batch.Len() == 0 {
			t.who = t.Operator(tenant)
		} else if t.who.Tenant != tenant {
			return false, nil
		}
		if refusal = t.Streams.Add(&t.batch, t.who, &e); refusal == nil {
			return true, nil
		}
	}
	return true, t.setAside(ctx, m, refusal)
}

// readCommand takes weir-command.TENANT.SITE.TOPIC apart.
func readCommand(m *jetstream.RawStreamMsg) (tenant string, e store.Event, err error) {
	read, err := jet.Decode(strings.TrimPrefix(m.Subject, commandSubject), m.Header)
	levels := strings.SplitN(read.Topic, "/", 3)
	if err != nil {
		return "", e, err
	} else if len(levels) < 3 {
		return "", e, errors.New("the subject is not " + commandSubject + "TENANT.SITE.TOPIC")
	}
	e = read.Event
	// At QoS 0 it would not wait for its device.
	e.Topic, e.Payload, e.QoS, e.UnixMilli = stream.WithSite(levels[1], levels[2]), m.Data, max(e.QoS, 1), m.Time.UnixMilli()
	return levels[0], e, nil
}

func (t *turn) setAside(ctx context.Context, m *jetstream.RawStreamMsg, reason error) error {
	t.log.Warn("a command from JetStream is refused, and set aside", "subject", fmt.Sprintf("%.200s", m.Subject), "reason", reason.Error())
	// The copy has none of the command's headers, which may be conditions on a write that no longer hold.
	header := nats.Header{reasonHeader: {strconv.QuoteToASCII(fmt.Sprintf("%.300s", reason))}, jetstream.MsgIDHeader: {fmt.Sprint("refused-", m.Sequence)}}
	kept := m.Data[:min(len(m.Data), max(int(t.conn.NATS().MaxPayload())-4*headerBytes, 0))]
	subject := refusedSubject + strings.TrimPrefix(m.Subject, commandSubject)
	subject = strings.TrimRight(subject[:min(len(subject), maxRefusedSubjectBytes)], ".")
	if _, err := t.send(ctx, &nats.Msg{Subject: subject, Header: header, Data: kept}); err != nil {
		return err
	}
	t.commands.refused.Add(1)
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return t.source.Purge(ctx, jetstream.WithPurgeSubject(refusedSubject+">"), jetstream.WithPurgeKeep(maxRefused))
}

// publish keeps the turn for as long as the gate holds the batch.
func (t *turn) publish(ctx context.Context) error {
	if t.batch.Len() == 0 {
		return nil
	}
	done := make(chan error, 1)
	if err := t.Streams.Submit(&t.batch, nil, func(err error) { done <- err }); err != nil {
		return err
	}
	for renew := time.Tick(turnTime / 4); ; {
		select {
		case err := <-done:
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-renew:
			// Giving up would only make a repeat certain.
			t.noteTrouble(commandsJob, t.first.InProgress())
		}
	}
}
