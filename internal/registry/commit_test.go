package registry

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"weir/internal/registry/internal/roster"
	"weir/store"
)

func TestCrashAtAnyWriteOfALargeAdditionLeavesAllOrNone(t *testing.T) {
	const count = 4000
	crash := errors.New("crashed")
	for survived := 0; ; survived++ {
		n := newNode(t, "hub")
		n.enlist("", "r0")
		n.revoke("", "r0")
		before, left := n.digest(), survived
		dying := openNode(t, &hookedStorage{Storage: n.store, before: func() error {
			if left--; left < 0 {
				return crash
			}
			return nil
		}}, n.key, "")
		devices := make([]Device, count)
		for i, name := range numbered("r", count) {
			devices[i] = deviceAt("", name)
		}
		err := dying.AddDevices(nil, devices...)
		if n.restart(); err == nil {
			if n.books[ownShelf].Len() != count || survived < 3 {
				t.Errorf("%d writes stored %d devices", survived, n.books[ownShelf].Len())
			}
			return
		}
		if !errors.Is(err, crash) || n.digest() != before || dying.digest() != before {
			t.Fatalf("a crash after %d writes left %d devices: %v", survived, n.books[ownShelf].Len(), err)
		}
		// What the next write changes must not be undone at the start after it.
		n.enlist("", "r0")
		n.restart()
		n.wantDevices("hub/r0")
	}
}

// commits is a table that remembers how it came about, as the store's log does.
type commits struct {
	memory
	log [][]store.Change
}

func (c *commits) Apply(changes ...store.Change) error {
	c.log = append(c.log, changes)
	return c.memory.Apply(changes...)
}

// startWithout starts the node of key on the first count commits, one of which the disk has lost.
func (c *commits) startWithout(t *testing.T, key Key, lost, count int) *testNode {
	left := memory{}
	for i, changes := range c.log[:count] {
		if i != lost {
			must(t, left.Apply(changes...))
		}
	}
	return openNode(t, left, key, "")
}

func (n *testNode) has(name string) bool {
	return roster.Live(n.books.get(place{ownShelf, DefaultTenant + "/" + name}))
}

func TestLostCommitOfALargeAdditionUndoesNoLaterRevocation(t *testing.T) {
	disk, names, next := &commits{memory: memory{}}, numbered("r", 4000), numbered("s", 4000)
	n := openNode(t, disk, seededKey("hub"), "hub")
	first := len(disk.log)
	n.enlist("", names...)
	last := len(disk.log) - 1
	var revoked []string
	for i := 0; i < len(names); i += 100 {
		n.revoke("", names[i])
		revoked = append(revoked, names[i])
	}
	beforeNext := len(disk.log)
	n.enlist("", next...)

	for lost := first; lost <= last; lost++ {
		// The second start is after a crash in the next large addition.
		for _, count := range []int{beforeNext, beforeNext + 1} {
			after := disk.startWithout(t, n.key, lost, count)
			for range 2 {
				for _, name := range revoked {
					if p := (place{ownShelf, DefaultTenant + "/" + name}); !bytes.Equal(after.books.get(p), n.books.get(p)) {
						t.Fatalf("without commit %d of %d, the revocation of %s is undone", lost, count, name)
					}
				}
				kept := len(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !after.has(name) }))
				if least := len(names) - len(revoked) - len(disk.log[lost]); kept < least {
					t.Fatalf("without commit %d of %d, %d devices are left, want %d", lost, count, kept, least)
				}
				if slices.ContainsFunc(next, after.has) {
					t.Fatalf("without commit %d of %d, an unfinished addition shows", lost, count)
				}
				after.invite("branch", Site)
				after.restart()
			}
			wantNoNotes(t, after)
		}
	}
}

func wantNoNotes(t *testing.T, n *testNode) {
	t.Helper()
	for key := range n.store.State(table) {
		if strings.HasPrefix(key, undoPrefix) {
			t.Fatalf("%s is still stored", key)
		}
	}
}

// The keys and values are spelled out, because they are a stored format.
func TestStoredNotesCountUnlessTheirBatchHasEnded(t *testing.T) {
	note := []byte("\x11device//default/b\x00")
	for name, c := range map[string]struct {
		stored memory
		want   string
	}{
		"no batch":      {memory{"undo/0": note}, "hub/a"},
		"unfinished":    {memory{"undo/X/0": note, "undo/unfinished": []byte("X")}, "hub/a"},
		"ended":         {memory{"undo/X/0": note}, "hub/a hub/b"},
		"another began": {memory{"undo/X/0": note, "undo/unfinished": []byte("Y")}, "hub/a hub/b"},
	} {
		t.Run(name, func(t *testing.T) {
			disk := memory{}
			n := openNode(t, disk, seededKey("hub"), "hub")
			n.enlist("", "a", "b")
			maps.Copy(disk, c.stored)
			n.restart()
			n.wantDevices(c.want)
			n.enlist("", "c")
			n.restart()
			n.wantDevices(c.want + " hub/c")
			wantNoNotes(t, n)
		})
	}
}
