package coordinator

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"weir/kafka/internal/code"
	"weir/kafka/internal/membership"
	"weir/store"
)

// Commit stores all of some offsets or none, and returns once they are synced. It makes the group if there is none.
func (c *Coordinator) Commit(name Name, caller membership.Caller, device string, offsets map[store.Partition]Offset) error {
	g, err := c.getOrAdd(name)
	if err != nil {
		return err
	}
	marks := make(map[store.Partition]mark, len(offsets))
	for p, offset := range offsets {
		marks[p] = mark{Offset: offset, device: device}
	}
	synced := make(chan error, 1)
	if err := g.submit(caller, marks, synced); err != nil {
		return err
	}
	return unavailable(<-synced)
}

func (g *group) submit(caller membership.Caller, marks map[store.Partition]mark, synced chan<- error) error {
	g.writing.Lock()
	defer g.writing.Unlock()
	var reserved int
	err := g.change(func(now time.Time) (err error) {
		if err = g.roll.MayCommit(now, caller); err == nil {
			reserved, err = g.reserve(marks)
		}
		return err
	})
	if err != nil {
		return err
	}
	release := func() { g.of.offsets.Add(g.name.Tenant, int64(-reserved)) }
	w := store.Write{Done: func(err error) {
		if err == nil {
			g.putAll(marks)
		}
		release()
		synced <- err
	}}
	for p, m := range marks {
		w.Changes = append(w.Changes, store.Change{Table: offsetTable, Key: markKey(g.name, p), Value: m.encode()})
	}
	if err = g.of.opts.Store.Submit(w); err != nil {
		release()
	}
	return unavailable(err)
}

// reserve holds the room for marks until they are synced and count themselves. Otherwise all who commit meanwhile would be given the same.
func (g *group) reserve(marks map[store.Partition]mark) (bytes int, _ error) {
	c, growth := g.of, 0
	for p, m := range marks {
		growth += g.bytesOf(&m) - g.bytesOf(g.marks[p])
	}
	if growth <= 0 {
		return 0, nil
	} else if int64(growth) > c.opts.Store.StateRoom() || !c.offsets.Take(g.name.Tenant, int64(growth)) {
		return 0, code.Errorf(kerr.InvalidCommitOffsetSize, "this node has no room for more offsets: remove some Kafka groups, or raise --max-disk")
	}
	return growth, nil
}

func (g *group) putAll(marks map[store.Partition]mark) {
	g.mu.Lock()
	defer g.mu.Unlock()
	unplaced := false
	for p, m := range marks {
		unplaced = g.put(p, m) || unplaced
	}
	if unplaced {
		g.reclaim()
		g.of.bell.Ring()
	}
}

// unavailable makes a client try again after an error of the store's.
func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return code.Errorf(kerr.CoordinatorNotAvailable, "cannot store a group's offsets: %w", err)
}

// Offsets returns what a group has committed, which is nothing if there is no such group.
func (c *Coordinator) Offsets(name Name) map[store.Partition]Offset {
	offsets := map[store.Partition]Offset{}
	if g := c.get(name); g != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		for p, m := range g.marks {
			offsets[p] = m.Offset
		}
	}
	return offsets
}

// Remove deletes a group and its offsets. Unless forced, it refuses one that has members.
func (c *Coordinator) Remove(name Name, force bool) error {
	g := c.get(name)
	if g == nil {
		return kerr.GroupIDNotFound
	}
	err := g.erase(func(store.Partition, *mark) bool { return true }, func(now time.Time) error {
		if !force && !g.roll.Deserted() {
			return kerr.NonEmptyGroup
		}
		g.roll.Disband(now)
		return nil
	})
	if errors.Is(err, errGone) {
		return kerr.GroupIDNotFound
	}
	return err
}

// Forget deletes some of a group's offsets, unless a member may be reading one of their topics.
func (c *Coordinator) Forget(name Name, topics map[store.Partition]string) error {
	g := c.get(name)
	if g == nil {
		return kerr.GroupIDNotFound
	}
	return g.erase(func(p store.Partition, _ *mark) bool { return topics[p] != "" }, func(time.Time) error {
		for _, topic := range topics {
			if g.roll.Wants(topic) {
				return kerr.GroupSubscribedToTopic
			}
		}
		return nil
	})
}

// erase deletes the marks that go if check agrees, and then the group if nothing is left of it. Both run with the group locked.
func (g *group) erase(goes func(store.Partition, *mark) bool, check func(now time.Time) error) error {
	g.writing.Lock()
	defer g.writing.Unlock()
	st := g.of.opts.Store
	// Commits that are on their way must have become marks.
	if err := st.Apply(); err != nil {
		return unavailable(err)
	}
	var doomed []store.Partition
	var deletions []store.Change
	err := g.change(func(now time.Time) error {
		for p, m := range g.marks {
			if goes(p, m) {
				doomed, deletions = append(doomed, p), append(deletions, store.Change{Table: offsetTable, Key: markKey(g.name, p)})
			}
		}
		return check(now)
	})
	if err != nil {
		return err
	} else if err := st.Apply(deletions...); err != nil {
		return unavailable(err)
	}
	if g.drop(doomed) {
		g.of.forget(g.name)
		g.unclaim()
	}
	return nil
}

func (g *group) drop(partitions []store.Partition) (gone bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, p := range partitions {
		g.of.offsets.Add(g.name.Tenant, int64(-g.bytesOf(g.marks[p])))
		delete(g.marks, p)
	}
	g.reclaim()
	g.gone = len(g.marks) == 0 && g.roll.Deserted()
	return g.gone
}
