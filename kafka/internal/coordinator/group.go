package coordinator

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"weir/internal/auth"
	"weir/kafka/internal/code"
	"weir/kafka/internal/membership"
	"weir/store"
)

type group struct {
	of      *Coordinator
	name    Name
	holder  string
	timer   *time.Timer
	unclaim func()
	// claims has the position from which each stream is owed to the group.
	claims atomic.Pointer[map[store.StreamID]store.Pos]

	// writing is held from the verdict on a change of offsets until the store has admitted it.
	writing sync.Mutex

	// mu is taken on the committer, so it is never held while the store may wait.
	mu          sync.Mutex
	roll        *membership.Group
	memberBytes int
	// marks has only what is synced.
	marks map[store.Partition]*mark
	// changed is when a request last reached the members.
	changed store.Instant
	lost    uint64
	trend   trend
	gone    bool
}

// errGone sends a client back to find the group's successor.
var errGone = code.Errorf(kerr.CoordinatorNotAvailable, "the group has just been removed")

var errCrowded = code.Errorf(kerr.GroupMaxSizeReached, "the members of Kafka groups take all the memory that this node allows them")

func newGroup(c *Coordinator, name Name) *group {
	g := &group{
		of: c, name: name, holder: fmt.Sprintf("Kafka group %q", auth.Username(name.Tenant, name.Group)),
		roll: membership.New(), marks: map[store.Partition]*mark{}, changed: c.opts.Store.Now(),
	}
	g.timer = time.AfterFunc(math.MaxInt64, g.tick)
	g.reclaim()
	g.unclaim = c.opts.Store.Keep(g.keep)
	return g
}

func (g *group) tick() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.roll.Tick(time.Now())
	g.settle()
}

// settle follows every change to the members.
func (g *group) settle() {
	bytes := g.roll.Bytes()
	g.of.members.Add(g.name.Tenant, int64(bytes-g.memberBytes))
	g.memberBytes = bytes
	if due := g.roll.Due(); due.IsZero() {
		g.timer.Stop()
	} else {
		g.timer.Reset(time.Until(due))
	}
}

// change lets a request at the members. A nil group has none.
func (g *group) change(do func(now time.Time) error) error {
	if g == nil {
		return kerr.UnknownMemberID
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.gone {
		return errGone
	}
	g.changed = g.of.opts.Store.Now()
	defer g.settle()
	return do(time.Now())
}

// Join makes the group if there is none, and waits for the round to end.
func (c *Coordinator) Join(ctx context.Context, name Name, r membership.JoinRequest) membership.Joined {
	var answer <-chan membership.Joined
	g, err := c.getOrAdd(name)
	if err == nil {
		err = g.change(func(now time.Time) error {
			if !c.members.Fits(name.Tenant, int64(g.roll.Growth(&r))) {
				return errCrowded
			}
			answer = g.roll.Join(now, r)
			return nil
		})
	}
	if err != nil {
		return membership.Joined{Err: err, Member: r.Member}
	}
	select {
	case joined := <-answer:
		return joined
	case <-ctx.Done():
		return membership.Joined{Err: kerr.CoordinatorNotAvailable, Member: r.Member}
	}
}

// Sync waits for the leader's assignments.
func (c *Coordinator) Sync(ctx context.Context, name Name, caller membership.Caller, assignments map[string][]byte) membership.Synced {
	var answer <-chan membership.Synced
	g, bytes := c.get(name), 0
	for _, a := range assignments {
		bytes += len(a)
	}
	err := g.change(func(now time.Time) error {
		if !c.members.Fits(name.Tenant, int64(bytes)) {
			return errCrowded
		}
		answer = g.roll.Sync(now, caller, assignments)
		return nil
	})
	if err != nil {
		return membership.Synced{Err: err}
	}
	select {
	case synced := <-answer:
		return synced
	case <-ctx.Done():
		return membership.Synced{Err: kerr.CoordinatorNotAvailable}
	}
}

// Heartbeat keeps a member alive.
func (c *Coordinator) Heartbeat(name Name, caller membership.Caller) error {
	g := c.get(name)
	return g.change(func(now time.Time) error { return g.roll.Heartbeat(now, caller) })
}

// Leave removes a member.
func (c *Coordinator) Leave(name Name, member, instance string) error {
	g := c.get(name)
	return g.change(func(now time.Time) error { return g.roll.Leave(now, member, instance) })
}

// Describe reports whether there is such a group.
func (c *Coordinator) Describe(name Name) (membership.Description, bool) {
	g := c.get(name)
	if g == nil {
		return membership.Description{}, false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.roll.Describe(), true
}
