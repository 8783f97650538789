package group

import (
	"testing"
	"time"

	"weir/store"
)

// idle puts the clock forward, and takes only the steps for which the group's goroutine would wake.
func (r *rig) idle(g *Group, d time.Duration) {
	for end := r.skipped + d; ; {
		more, wait, _, err := g.step()
		if check(r.t, err); more {
			continue
		} else if r.skipped += wait; r.skipped > end {
			r.skipped = end
			check(r.t, r.store.Apply())
			return
		}
	}
}

func TestADeadLetterIsKeptFor14To28Days(t *testing.T) {
	const fortnight = 14 * 24 * time.Hour
	inBubble(t, func(t *testing.T, r *rig) {
		g := r.add(queue(Settings{}), Start{})
		m := r.join(g, 1)
		bury := func() store.Extent {
			r.publish(job("a", "p"))
			r.answer(m, DeadLetter, r.take(m)...)
			r.pass(0)
			head := r.store.Head()
			return store.Extent{Lane: r.store.Extents(func(l store.Lane) bool { return l.Stream == g.letterStream })[0].Lane, From: head - 1, To: head}
		}
		kept := func(letters ...store.Extent) (n int) {
			for _, letter := range letters {
				if claim, _ := g.keep(letter); claim == store.Wanted {
					n++
				}
			}
			return n
		}
		longest := bury()
		r.idle(g, fortnight-time.Second)
		shortest := bury()
		r.idle(g, time.Minute)
		next := bury()
		r.restart()
		g = r.group("g")
		r.idle(g, fortnight-time.Minute)
		equal(t, "kept at 14 days, and just before 28", kept(shortest, longest), 2)
		r.idle(g, time.Second)
		equal(t, "kept when the first is 28 days old", kept(shortest, longest), 0)
		equal(t, "a later one", kept(next), 1)
	})
}
