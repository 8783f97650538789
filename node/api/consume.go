package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"weir/internal/auth"
	"weir/internal/stream"
	"weir/internal/stream/group"
	"weir/node/api/client"
)

const (
	// maxOpenConsuming bounds the requests that a device, or one tenant's tokens, have open on each
	// of the members' routes. Counting them apart keeps waiting pulls from shutting answers out.
	maxOpenConsuming = 128
	// pullMebibytes is about the most that a pull returns, besides its last event.
	pullMebibytes = 4
	// maxSyncs bounds the answers that wait for the disk, which a hung one keeps beyond their requests. Others wait for a place.
	maxSyncs = 4096
)

type consumerRoute struct {
	who     *auth.Identity
	pattern string
}

// membership is a group, and a login that may consume it.
type membership struct {
	*Server
	*group.Group
	who *auth.Identity
}

// consuming is the endpoint of a member's route. The right is checked first, so a device cannot probe for groups.
func consuming[Request, Answer any](s *Server, do func(membership, context.Context, Request) (Answer, error)) endpoint {
	e := accept(s, http.StatusOK, func(r *http.Request, request Request) (none Answer, err error) {
		g, err := s.group(r)
		if err != nil {
			return none, err
		}
		return do(membership{s, g, s.publisherOf(scopeOf(r))}, r.Context(), request)
	})
	handle := e.handle
	e.handle = func(w http.ResponseWriter, r *http.Request) error {
		sc, name := scopeOf(r), r.PathValue("name")
		who := s.publisherOf(sc)
		if s.sameOrigin.Check(r) != nil {
			return forbid("a page of another site cannot consume here")
		} else if !who.MayConsume(name) {
			return forbid("this device may not consume the group %.80q\ngrant it with `weir device set %s --add --group NAME`", name, auth.Username(who.Tenant, who.Name))
		} else if _, err := strictQuery(r, nil); err != nil {
			return fmt.Errorf("%w\nsend it in the body, as JSON", err)
		}
		if sc.limit != "" {
			key := consumerRoute{who, r.Pattern}
			defer s.consumers.add(key, -1)
			if s.consumers.add(key, +1) > maxOpenConsuming {
				return refuse(http.StatusTooManyRequests, "this login has %d such requests open already\nwait for one, or give each member a device of its own", maxOpenConsuming)
			}
		}
		// A client that has stopped reading must not hold an answer's memory for ever.
		mebibytes := pullMebibytes + s.opts.Broker.MaxPacketBytes()/maxRequestBytes
		if err := http.NewResponseController(w).SetWriteDeadline(time.Now().Add(client.MaxPullWait + time.Duration(mebibytes)*requestTimeout)); err != nil {
			return err
		}
		return handle(w, r)
	}
	return e
}

func (m membership) pull(ctx context.Context, request client.Pull) (pulled client.Pulled, err error) {
	if request.Limit < 0 || request.Limit > client.MaxPullEvents {
		return pulled, refuse(http.StatusBadRequest, "limit cannot be %d: give 1 to %d", request.Limit, client.MaxPullEvents)
	} else if most := client.MaxPullWait.Seconds(); request.WaitSeconds < 0 || request.WaitSeconds > most {
		return pulled, refuse(http.StatusBadRequest, "wait_seconds cannot be %v: give 0 to %v", request.WaitSeconds, most)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	place, err := m.opts.Streams.Connect(m.who, nil, cancel)
	if err != nil {
		return pulled, err
	}
	defer place.Close()
	deliveries, err := m.Pull(ctx, m.who, request.Member, max(request.Limit, 1), duration(request.WaitSeconds))
	if cause := context.Cause(ctx); len(deliveries) == 0 && cause != nil && !errors.Is(cause, stream.ErrConnections) {
		return pulled, refuseAs(client.CodeUnavailable, "the pull was ended: %v", cause)
	} else if err != nil {
		return pulled, cmp.Or(cause, err)
	}
	pulled = client.Pulled{Deliveries: make([]client.Delivery, len(deliveries)), AckTimeoutSeconds: m.Definition().AckTimeout.Seconds()}
	for i, d := range deliveries {
		e, err := m.shownAt(d.Partition, d.Offset, d.Message)
		if err != nil {
			return client.Pulled{}, err
		}
		pulled.Deliveries[i] = client.Delivery{Receipt: d.Receipt.String(), Attempt: d.Attempt, Event: *e}
	}
	return pulled, nil
}

var verdicts = map[client.Verdict]group.Verdict{
	client.VerdictAck: group.Ack, client.VerdictReject: group.Reject, client.VerdictRelease: group.Release,
	client.VerdictDeadLetter: group.DeadLetter, client.VerdictExtend: group.Extend,
}

func answerOf(given client.Answer) (a group.Answer, err error) {
	verdict, known := verdicts[given.Verdict]
	switch {
	case !known:
		return a, refuse(http.StatusBadRequest, "%.40q is not a verdict: give ack, reject, release, dead-letter or extend", given.Verdict)
	case given.WaitSeconds < 0 || given.WaitSeconds > group.MaxWait.Seconds():
		return a, refuse(http.StatusBadRequest, "wait_seconds cannot be %v: give up to 7 days", given.WaitSeconds)
	case given.WaitSeconds != 0 && verdict != group.Reject && verdict != group.Extend:
		return a, refuse(http.StatusBadRequest, "wait_seconds is only for reject and extend")
	}
	a = group.Answer{Verdict: verdict, Reason: given.Reason, Wait: duration(given.WaitSeconds)}
	a.Receipt, err = group.ParseReceipt(given.Receipt)
	return a, err
}

// answersOf checks them all, so that a malformed request settles nothing.
func answersOf(request client.Answers) (answers []group.Answer, err error) {
	if len(request.Answers) == 0 {
		return nil, refuse(http.StatusBadRequest, "the request has no answers")
	} else if len(request.Answers) > client.MaxPullEvents {
		return nil, &client.Error{Status: http.StatusBadRequest, Code: client.CodeTooLarge, Message: fmt.Sprintf("the request has more than the limit of %d answers\nsend them in parts", client.MaxPullEvents)}
	}
	answers = make([]group.Answer, len(request.Answers))
	for i, given := range request.Answers {
		if answers[i], err = answerOf(given); err != nil {
			return nil, atIndexOf("answers", i, err)
		}
	}
	return answers, nil
}

func (m membership) answer(ctx context.Context, request client.Answers) (client.Answered, error) {
	answers, err := answersOf(request)
	if err != nil {
		return client.Answered{}, err
	}
	answered := client.Answered{Stale: []string{}}
	for i, a := range answers {
		if err := m.Answer(a); errors.Is(err, group.ErrStale) {
			answered.Stale = append(answered.Stale, request.Answers[i].Receipt)
		} else if err != nil {
			return client.Answered{}, atIndexOf("answers", i, err)
		}
	}
	answered.Accepted = len(answers) - len(answered.Stale)
	// Even if all are stale: this may repeat a request whose answers are not on disk yet.
	if err := m.syncAside(ctx, m.Sync); err != nil {
		return client.Answered{}, refuseAs(client.CodeUnconfirmed, "the answers were taken, but may not be on disk: %v", err)
	}
	return answered, nil
}

// syncAside calls sync on another goroutine, since a group's heeds its context only once the store has taken the write.
func (s *Server) syncAside(ctx context.Context, sync func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), syncWait)
	defer cancel()
	done := make(chan error, 1)
	select {
	case s.syncs <- struct{}{}:
		go func() {
			defer func() { <-s.syncs }()
			done <- sync(ctx)
		}()
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (m membership) leave(_ context.Context, request client.Leave) (client.Left, error) {
	m.Dismiss(m.who, request.Member)
	return client.Left{}, nil
}
