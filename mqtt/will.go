package mqtt

import (
	"errors"
	"log/slog"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"weir/internal/auth"
	"weir/internal/stream"
	"weir/internal/wake"
	"weir/internal/wire"
	"weir/mqtt/internal/packet"
	"weir/store"
)

// willTable is keyed by a random number. A will can outlast its session, while the disk is full.
const willTable store.Table = "mqtt.wills"

// will is stored before the CONNACK, and deleted in the commit that publishes
// it. So it appears exactly once, whenever the node crashes.
type will struct {
	key   string
	who   *auth.Identity
	event store.Event
	delay time.Duration
}

func (w *will) deletion() store.Change { return store.Change{Table: willTable, Key: w.key} }

// change leaves the will sharing the memory of its record, which the store holds anyway.
func (w *will) change(serial uint64) store.Change {
	e := &w.event
	b := wire.AppendFixed(nil, serial)
	b = wire.AppendBytes(wire.AppendBytes(wire.AppendBytes(b, w.who.Tenant), w.who.Name), e.Client)
	b = wire.AppendUint(wire.AppendUint(b, uint32(w.delay/time.Second)), e.Expiry)
	b = wire.AppendUint(b, uint64(e.QoS)|wire.Flag(e.Retain, 4)|wire.Flag(e.Expires, 8))
	b = wire.AppendBytes(b, e.Topic)
	tail := len(b)
	b = wire.AppendBytes(wire.AppendBytes(b, e.Properties), e.Payload)
	r := wire.NewReader(b[tail:])
	e.Properties, e.Payload = r.Bytes(), r.Bytes()
	return store.Change{Table: willTable, Key: w.key, Value: b}
}

// parseWill leaves it to the caller to find the will's owner and session.
func parseWill(key string, record []byte) (w *will, owner sessionKey, serial uint64, err error) {
	r, w := wire.NewReader(record), &will{key: key}
	serial, owner = r.Fixed(), sessionKey{r.Text(), r.Text(), r.Text()}
	e := &w.event
	w.delay, e.Expiry = time.Duration(r.UpTo(math.MaxUint32))*time.Second, uint32(r.UpTo(math.MaxUint32))
	flags := r.UpTo(15)
	e.QoS, e.Retain, e.Expires = uint8(flags&3), flags&4 != 0, flags&8 != 0
	e.Client, e.Topic, e.Properties, e.Payload = owner.client, r.Text(), r.Bytes(), r.Bytes()
	return w, owner, serial, r.End()
}

// wills publishes wills in the order in which they fall due. Those that find the
// disk full wait here; they are bounded by the store's budget for state.
type wills struct {
	broker *Broker
	// waiting lets publishers see, without the lock, that none is overdue.
	waiting atomic.Bool
	mu      sync.Mutex
	overdue []*will
	stuck   wake.Bell // tells the housekeeper that there is something to retry
}

func (ws *wills) init(b *Broker) { ws.broker, ws.stuck = b, wake.NewBell() }

// draft checks the will of a CONNECT, which may have none.
func (ws *wills) draft(who *auth.Identity, client string, request *packet.Will) (*will, error) {
	if request == nil {
		return nil, nil
	}
	w := &will{
		key: string(wire.AppendFixed(nil, rand.Uint64())), who: who,
		event: eventOf(&request.Message, client, 0), delay: time.Duration(request.Delay) * time.Second,
	}
	if err := ws.broker.streams.Check(who, &w.event); err != nil {
		return nil, packet.Errorf(refusalCode(err), "cannot leave a will on %.200q: %v", request.Topic, err)
	}
	return w, nil
}

// account notes that a will, which may be nil, has been stored, or with -1 deleted.
func (ws *wills) account(w *will, n int64) {
	if w != nil {
		ws.broker.state.Add(w.who.Tenant, n*eventBytes(&w.event))
	}
}

// publish is for a will that has fallen due. It goes as soon as its device's quotas allow.
func (ws *wills) publish(w *will) {
	w.event.UnixMilli = time.Now().UnixMilli()
	ws.broker.tenantNamed(w.who.Tenant).deferred.add(w.who, deferral{will: w})
}

// release is for a will that has had its turn.
func (ws *wills) release(w *will) {
	ws.mu.Lock()
	ws.overdue = append(ws.overdue, w)
	ws.waiting.Store(true)
	ws.mu.Unlock()
	if !ws.publishOverdue() {
		ws.stuck.Ring()
	}
}

// retry returns a channel that yields when publishOverdue is worth calling.
func (ws *wills) retry() <-chan struct{} {
	if ws.waiting.Load() {
		return ws.broker.store.Room()
	}
	return ws.stuck
}

// publishOverdue reports whether every will that is due has been submitted.
func (ws *wills) publishOverdue() bool {
	if !ws.waiting.Load() {
		return true
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for len(ws.overdue) > 0 {
		if errors.Is(ws.submit(ws.overdue[0]), store.ErrFull) {
			return false
		}
		ws.account(ws.overdue[0], -1)
		ws.overdue = ws.overdue[1:]
	}
	ws.overdue = nil
	ws.waiting.Store(false)
	return true
}

// submit logs every error but a full disk. If the store has failed, the will is still there at the next start.
func (ws *wills) submit(w *will) error {
	var batch stream.Batch
	defer batch.Reset()
	streams := ws.broker.streams
	refusal := streams.Add(&batch, w.who, &w.event)
	err := streams.Submit(&batch, []store.Change{w.deletion()}, nil)
	if reason := errors.Join(refusal, err); reason != nil && !errors.Is(err, store.ErrFull) {
		ws.broker.log.Complain("cannot publish a will",
			slog.String("client", w.event.Client), slog.String("topic", w.event.Topic), slog.String("reason", reason.Error()))
	}
	return err
}
