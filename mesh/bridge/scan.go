package bridge

import (
	"context"
	"fmt"
	"time"

	"weir/internal/registry"
	"weir/internal/stream"
	"weir/store"
)

const (
	// saveInterval bounds what is sent again after a crash, beyond what was in flight.
	saveInterval = 200 * time.Millisecond
	// idleSaveInterval is for positions that have only passed other events by, which the log can tell again.
	idleSaveInterval = 5 * time.Second
)

// keep answers retention.
func (b *bridge) keep(e store.Extent) (store.Claim, string) {
	owed, unjudged := b.backlog.holds(e)
	if !owed && !unjudged || !b.hears(e.Lane) {
		return store.Unclaimed, ""
	}
	// The scanner waits for nobody, and an event that it has not seen could not be counted as lost.
	if def, _ := b.opts.Registry.Topology().Stream(e.Lane.Stream, e.Lane.Node); def.WhenFull == registry.DropOldest && !unjudged {
		return store.Wanted, b.holder()
	}
	return store.Owed, b.holder()
}

// holder is the bridge's name where status says what holds the disk.
func (b *bridge) holder() string { return "bridge " + b.Name }

// hears reports whether a lane is of the bridge's stream, and a subscriber of its tenant at this node would see it.
func (b *bridge) hears(lane store.Lane) bool {
	if lane.Stream == registry.SecurityID || b.opts.Streams.Audience(lane) != b.Tenant {
		return false
	}
	def, _ := b.opts.Registry.Topology().Stream(lane.Stream, lane.Node)
	return b.Stream == "" || b.Stream == def.Name
}

// judge says whether an event of such a lane is to go out, or would but for being an echo.
func (b *bridge) judge(m stream.Message) (owed, echo bool) {
	if b.out.match(m.Topic) == nil || b.lapsed.has(m) || b.opts.Streams.Repeats(m) {
		return false, false
	}
	echo = b.isEcho(m.Event)
	return !echo, echo
}

// scan follows the head of the log, whether or not the bridge is connected, and saves the backlog as it changes.
func (b *bridge) scan(ctx context.Context) {
	ticker := time.NewTicker(saveInterval)
	defer ticker.Stop()
	saver := saver{bridge: b, last: b.backlog.snapshot(), at: time.Now()}
	for pause := new(backoff); ctx.Err() == nil; {
		var err error
		_, scanned := b.backlog.positions()
		select {
		case <-b.opts.Store.Await(scanned):
			err = b.scanPage(scanned)
		case <-ticker.C:
			err = saver.saveIfDue()
		case <-ctx.Done():
		}
		if b.report(scanning, err); err == nil {
			pause.reset()
		} else {
			pause.wait(ctx)
		}
	}
}

func (b *bridge) scanPage(from store.Pos) error {
	page, err := b.opts.Store.Read(store.Query{From: from, Want: func(h *store.Header) bool { return b.hears(h.Lane) }})
	if err != nil {
		return fmt.Errorf("cannot read the log: %w", err)
	}
	var found []span
	var echoes uint64
	for _, block := range page.Blocks {
		s := span{Stream: block.Lane.Stream, Since: block.Stored}
		for pos := max(from, block.Pos); pos < min(block.End(), page.Next); pos++ {
			if owed, echo := b.judge(stream.At(block, pos)); echo {
				echoes++
			} else if owed {
				if s.To, s.Events = pos+1, s.Events+1; s.Events == 1 {
					s.From = pos
				}
			}
		}
		if s.Events > 0 {
			found = append(found, s)
		}
	}
	b.backlog.extend(found, echoes, page.Next)
	return nil
}

// saver writes the backlog's record. The log is ordered, so a cursor is never stored without the dead letters before it.
type saver struct {
	*bridge
	last outRecord
	at   time.Time
}

func (s *saver) saveIfDue() error {
	r := s.backlog.snapshot()
	settled := r.Carried+r.SetAside+r.Expired+r.Lost != s.last.Carried+s.last.SetAside+s.last.Expired+s.last.Lost
	if moved := r.Cursor != s.last.Cursor || r.Scanned != s.last.Scanned; !settled && (!moved || time.Since(s.at) < idleSaveInterval) {
		return nil
	}
	err := s.opts.Store.Submit(store.Write{Changes: []store.Change{{Table: outTable, Key: s.Name, Value: encode(r)}}, Done: func(err error) {
		if err == nil { // any other is the end of the store, which the node reports
			s.backlog.markSaved(r.Cursor)
		}
	}})
	if err != nil {
		return fmt.Errorf("cannot save its position: %w", err)
	}
	s.last, s.at = r, time.Now()
	return nil
}
