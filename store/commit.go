package store

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"syscall"
	"time"

	"weir/internal/disk"
	"weir/internal/wire"
	"weir/store/internal/kv"
)

const (
	epochKey = "epoch"
	// On a disk that syncs more slowly than this, the committer lingers.
	slowSync = 2 * time.Millisecond
	// maxScratchBytes is the largest encoding buffer that is kept between commits.
	maxScratchBytes = 1 << 20
	// Waiting for free bytes uses none of maxRotateTries, but waiting for inodes does: Badger leaks a little each time that it fails to open.
	maxRotateTries = 60
)

// committer is the one goroutine that appends to the log. It takes whatever has
// arrived, numbers it, writes it in one synced transaction, shows it to readers
// and only then tells the writers. So a sync is shared by as many writes as
// arrived during the one before, and nobody sees what a crash could take back.
type committer struct {
	*Store
	active  *generation
	growing *summarizer // of active

	// The numbers to give out next.
	next    mark
	seqs    map[Lane]Seq      // this epoch's lanes
	arrived map[Lane]arrivals // by the commit in hand; the view has the rest
	offsets map[partitionID]Offset
	follows Epoch

	accepted []laneEnd // by the commit in hand
	scratch  []byte

	lastTook, linger time.Duration
}

func (c *committer) run() {
	spare := newBatch()
	for stopping := false; !stopping; {
		<-c.commitBell
		time.Sleep(c.linger)
		var b *batch
		b, stopping = c.take(spare)
		err := c.Err()
		if err == nil {
			if err = c.commit(b); err == nil && b.snapshot != nil {
				err = c.cut(b.snapshot)
			}
			if err != nil {
				err = c.fail(err)
			}
		}
		for _, done := range c.settle(b, err) {
			done.call(err)
		}
		b.reset()
		spare = b
	}
	c.queue.Lock()
	abandoned, reason := c.queue.gate.abandon(), c.queue.stopped
	c.queue.Unlock()
	for _, done := range abandoned {
		done.call(reason)
	}
}

func (c *committer) take(replacement *batch) (b *batch, last bool) {
	c.queue.Lock()
	defer c.queue.Unlock()
	b, c.queue.open = c.queue.open, replacement
	for lane := range b.gaps {
		b.gaps[lane] = slices.Clone(c.queue.lanes.gaps[lane])
	}
	c.queue.taken.fire()
	return b, c.queue.stopped != nil
}

func (c *committer) commit(b *batch) error {
	c.linger, c.accepted = 0, c.accepted[:0]
	// A reader that has passed over damage never does so again, so the damage is stored no later than its progress.
	b.changes = append(b.changes, c.damage.unsaved()...)
	if b.empty() && b.seal != c.active {
		return nil
	}
	blocks, err := c.number(b)
	if err != nil {
		return err
	}
	b.placeRuns(blocks)
	records, size := c.encode(blocks, b.changes)
	if err := c.awaitDisk(size); err != nil {
		return err
	}
	// Only a generation of one commit is larger than the room for a rewrite.
	if b.seal == c.active || c.active.bytes > 0 && (c.active.bytes+size > c.sizes.generation || size > c.sizes.valueLog) {
		if err := c.rotate(); err != nil {
			return fmt.Errorf("starting a new generation: %w", err)
		}
	}
	if len(records) == 0 {
		return nil
	}
	var took time.Duration
	if err := c.insist(kv.ErrNoRoom, math.MaxInt, size, func() (err error) {
		took, err = c.write(records)
		return err
	}); err != nil {
		return fmt.Errorf("writing to %s: %w", c.active.dir, err)
	}
	// The writers that we are about to answer will send more at once. On a slow
	// disk it pays to let them all in, or the first one back gets a sync to itself.
	// One slow sync is only a hiccup, which lingering would prolong.
	if usual := min(took, c.lastTook); usual > slowSync && len(b.done) > 1 {
		c.linger = min(usual/4, 10*slowSync)
	}
	c.lastTook = took
	if err := c.witness.note(c.next); err != nil {
		return err
	}
	c.show(b, blocks, size)
	return nil
}

func (c *committer) write(records []kv.Record) (took time.Duration, err error) {
	began := time.Now()
	c.syncingSince.Store(&began)
	err = c.active.db.Append(records)
	c.syncingSince.Store(nil)
	took = time.Since(began)
	c.syncNanos.Add(int64(took))
	return took, err
}

func (c *committer) number(b *batch) ([]*Block, error) {
	blocks, now := make([]*Block, len(b.drafts)), c.Now()
	clear(c.arrived)
	for i, d := range b.drafts {
		block, err := d.block(c.origin)
		if err != nil {
			return nil, err
		}
		if d.received == nil {
			if len(c.seqs) == 0 {
				b.changes = append(b.changes, Change{metaTable, epochKey, wire.AppendFixed(nil, c.origin.Epoch)})
			}
			if block.First = c.seqs[block.Lane]; block.First == 0 {
				block.Follows = c.follows
			}
			c.seqs[block.Lane] = block.EndSeq()
			c.accepted = append(c.accepted, laneEnd{block.Lane, block.EndSeq()})
		}
		block.filing.arrivals = c.countArrival(&block.Header)
		partition := partitionID{block.Lane.Stream, block.Partition}
		block.Pos, block.Offset, block.Stored = c.next.pos, c.offsets[partition], now
		c.next.pos = block.End()
		c.offsets[partition] += Offset(block.Count)
		blocks[i] = block
	}
	return blocks, nil
}

// countArrival reads the view's lanes unlocked, since only the committer changes them.
func (c *committer) countArrival(h *Header) arrivals {
	before, ok := c.arrived[h.Lane]
	if !ok {
		before = c.view.total.lanes[h.Lane.key()].arrivals
	}
	c.arrived[h.Lane] = before.after(h)
	return c.arrived[h.Lane]
}

// encode returns the commit's records, and the disk that they will take.
func (c *committer) encode(blocks []*Block, changes []Change) (records []kv.Record, size int64) {
	buf := c.scratch[:0]
	add := func(series kv.Series, number uint64, grown []byte) int64 {
		records = append(records, kv.Record{Series: series, Number: number, Value: grown[len(buf):]})
		bytes := kv.DiskBytes(len(grown) - len(buf))
		buf, size = grown, size+bytes
		return bytes
	}
	for _, block := range blocks {
		block.filing.diskBytes = add(seriesBlocks, uint64(block.End()-1), appendBlockRecord(buf, block))
	}
	if len(changes) > 0 {
		add(seriesEdits, c.next.edit, appendEditRecord(buf, c.next.edit, changes))
		c.next.edit++
	}
	if cap(buf) <= maxScratchBytes {
		c.scratch = buf
	}
	return records, size + kv.Padding(records)
}

// awaitDisk returns once the file system can take size more bytes. Badger writes
// through sparse mappings, so running out would be a SIGBUS and not an error.
// Admission leaves room, so this waits only if another program has taken it.
func (c *committer) awaitDisk(size int64) error {
	for {
		free, err := disk.Free(c.dir)
		if err != nil {
			return err
		}
		if c.diskFree.Store(free - size); free >= size+badgerSlackBytes {
			return nil
		}
		if released, err := c.ballast.release(); err != nil {
			return err
		} else if released {
			continue
		}
		if err := c.awaitSweep(); err != nil {
			return err
		}
	}
}

// insist tries a step again while it fails with noRoom, which means that another program has taken the room since we looked.
func (c *committer) insist(noRoom error, tries int, size int64, step func() error) error {
	for ; ; tries-- {
		if err := step(); !errors.Is(err, noRoom) || tries == 1 {
			return err
		} else if err := c.awaitSweep(); err != nil {
			return err
		} else if err := c.awaitDisk(size); err != nil {
			return err
		}
	}
}

func (c *committer) awaitSweep() error {
	c.sweepBell.Ring()
	select {
	case <-time.After(sweepInterval):
		return nil
	case <-c.closing:
		return ErrFull
	}
}

// rotate seals the writable generation and begins the next.
func (c *committer) rotate() error {
	old := c.active
	next := newWritable(c.logDir(), old.number+1, old.summary.mark())
	// Unlike what follows, a close that has failed cannot be tried again.
	if err := old.close(nil); err != nil {
		return err
	}
	var size int64
	if err := c.insist(syscall.ENOSPC, maxRotateTries, 0, func() (err error) {
		if size, err = old.seal(&c.growing.counters); err != nil {
			return err
		} else if err = next.begin(c.sizes.valueLog); err != nil {
			return errors.Join(err, next.close(nil), os.RemoveAll(next.dir))
		}
		return nil
	}); err != nil {
		return err
	}
	// This writes to the summary, so it must come before readers can see that.
	c.active, c.growing = next, newSummarizer(&next.summary)
	c.view.Lock()
	c.used.Add(size - old.bytes)
	old.bytes, old.summary.extents, old.summary.pieces = size, slices.Clone(old.summary.extents), slices.Clone(old.summary.pieces)
	c.view.chain = append(c.view.chain, next)
	c.view.Unlock()
	c.sweepBell.Ring()
	return nil
}

// show makes a synced commit visible, all at once.
func (c *committer) show(b *batch, blocks []*Block, size int64) {
	v := &c.view
	v.Lock()
	defer v.Unlock()
	c.growing.editBytes += size
	for _, block := range blocks {
		v.total.add(&block.Header, block.filing.arrivals)
		c.growing.addBlock(&block.Header, block.filing)
		c.growing.editBytes -= block.filing.diskBytes
		v.lastHeld[block.Lane] = block.End()
		v.tail.add(block)
	}
	for _, change := range b.changes {
		v.state.apply(change)
		v.editBytes += int64(change.size())
	}
	for lane, gaps := range b.gaps {
		v.setGaps(lane, gaps)
	}
	c.growing.endEdit = c.next.edit
	v.total.reach(&c.active.summary)
	v.commits++
	c.active.bytes += size
	c.used.Add(size)
	c.noteStateSize()
	if len(blocks) > 0 {
		v.grown.fire()
	}
}

// settle replaces what was set aside for a batch with what it really took, and
// returns the writes that are to be told err.
func (c *committer) settle(b *batch, err error) []completion {
	q := &c.queue
	q.Lock()
	defer q.Unlock()
	q.space.pending -= b.bytes
	q.space.free = c.freeBytes()
	if len(b.drafts) > 0 {
		q.space.commits++
	}
	q.committed.fire()
	if err != nil {
		return append(q.gate.abandon(), b.done...)
	}
	crowded := q.gate.load >= maxGateLoad
	due := q.gate.pass(c.accepted, b.done)
	if crowded && q.gate.load < maxGateLoad {
		q.room.fire()
	}
	return due
}
