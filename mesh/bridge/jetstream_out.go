package bridge

import (
	"context"
	"fmt"
	"sync"
	"time"

	"weir/internal/stream"
	"weir/mesh/internal/jet"
	"weir/store"
)

const (
	// tallyInterval bounds what a crash takes from the counts. The position is JetStream's to keep.
	tallyInterval = 2 * time.Second
	// maxLossyLanes bounds the record of what is counted. Beyond it, a loss may be counted again.
	maxLossyLanes = 2048
)

var errTooLargeForNATS = fmt.Errorf("it did not fit in a NATS message: its stream has a notice, and the object store %s has the event", jet.AsideBucket)

// export is the way out to JetStream. The exporter holds the disk and keeps the position, so of the bridge's
// backlog only the counts, the scope and the cursor at which it began are used.
type export struct {
	*jet.Exporter
	bridge   *bridge
	unmapped sync.Once

	mu sync.Mutex
	// counted has the exporter's figures that are in the bridge's counts.
	counted struct{ exported, setAside uint64 }
	// echoed has, for each lane, the position after the last echo, since the exporter asks again when it retries.
	echoed map[store.Lane]store.Pos
}

func (b *bridge) newExport(conn *jet.Conn) (x *export, err error) {
	r := b.backlog.snapshot()
	x = &export{bridge: b, echoed: map[store.Lane]store.Pos{}}
	x.Exporter, err = jet.Export(jet.ExportOptions{
		Conn: conn, Store: b.opts.Store, Registry: b.opts.Registry, Log: b.log, Name: b.holder(), From: r.Cursor,
		Lanes: b.hears, Topic: x.topicOf, Scope: r.Scope, Mark: b.stamp, Exported: x.countLosses,
	})
	if err != nil {
		return nil, err
	}
	return x, nil
}

// topicOf takes a route's copy that keeps its topic as well as the original, since each lands in its own stream.
func (x *export) topicOf(m stream.Message) (string, bool) {
	b := x.bridge
	r := b.out.match(m.Topic)
	if r == nil || b.lapsed.has(m) {
		return "", false
	} else if b.isEcho(m.Event) {
		x.countEcho(m)
		return "", false
	}
	name, err := r.rename(m.Topic, m.Device, b.opts.Streams.Site(m.Lane))
	if err != nil {
		x.unmapped.Do(func() {
			b.log.Warn("--out-to gives some events no valid topic, so they go to JetStream under their own", "first", m.Topic, "reason", err)
		})
		return m.Topic, true
	}
	return name, true
}

func (x *export) countEcho(m stream.Message) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if m.Pos >= x.echoed[m.Lane] {
		x.echoed[m.Lane] = m.Pos + 1
		x.bridge.backlog.count(func(c *Counts) { c.Echoes++ })
	}
}

// countLosses counts the gaps of a checkpoint that have not been counted, in this run or an earlier one.
func (x *export) countLosses(lane store.Lane, p store.Position) {
	l := x.bridge.backlog
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, g := range p.Gaps {
		key := lane.ID(0).String()
		if g.First = max(g.First, l.LossesTo[key]); g.Len() == 0 || !g.Reason.Lost() {
			continue
		}
		l.lose(g.Len(), g.Reason.String())
		// A snapshot may share the map.
		to := map[string]store.Seq{key: g.End}
		for other, end := range l.LossesTo {
			if other != key && len(to) < maxLossyLanes {
				to[other] = end
			}
		}
		l.LossesTo = to
	}
}

// tally brings the bridge's counts up to date.
func (x *export) tally() jet.Stats {
	s := x.Stats()
	x.mu.Lock()
	defer x.mu.Unlock()
	// Another caller may have got here first with later figures.
	exported, setAside := max(s.Exported, x.counted.exported), max(s.SetAside, x.counted.setAside)
	x.bridge.backlog.count(func(c *Counts) {
		if setAside > x.counted.setAside {
			c.refused(setAside-x.counted.setAside, errTooLargeForNATS)
		}
		c.Carried += exported - x.counted.exported
	})
	x.counted.exported, x.counted.setAside = exported, setAside
	return s
}

func (x *export) flow() Flow {
	s := x.tally()
	f := Flow{Counts: x.bridge.backlog.snapshot().Counts, Backlog: s.Backlog, Oldest: s.Oldest}
	if s.Trouble != nil {
		f.Problem = brief(s.Trouble.Error())
	}
	return f
}

// run saves the counts until the bridge stops, and then stops the exporter.
func (x *export) run(ctx context.Context) {
	b := x.bridge
	ticker := time.NewTicker(tallyInterval)
	defer ticker.Stop()
	for saved := b.backlog.snapshot().Counts; ; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			x.Close()
			x.tally()
			return
		}
		x.tally()
		if r := b.backlog.snapshot(); r.Counts != saved {
			if err := b.opts.Store.Apply(store.Change{Table: outTable, Key: b.Name, Value: encode(r)}); err != nil {
				b.log.Warn("cannot save a bridge's counts", "reason", err)
			} else {
				saved = r.Counts
			}
		}
	}
}
