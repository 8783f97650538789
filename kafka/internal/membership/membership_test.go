package membership

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"weir/internal/testkit"
)

const (
	session   = 10 * time.Second
	rebalance = time.Minute
)

// play is a group and its clock.
type play struct {
	*Group
	t   *testing.T
	now time.Time
}

func newPlay(t *testing.T) *play { return &play{New(), t, time.Unix(1_000_000, 0)} }

// pass ticks only when the group asks for it.
func (p *play) pass(d time.Duration) {
	end := p.now.Add(d)
	for due := p.Due(); !due.IsZero() && !due.After(end); due = p.Due() {
		if due.After(p.now) {
			p.now = due
		}
		if p.Tick(p.now); p.Due().Equal(due) {
			p.t.Fatal("a tick has left the same time due")
		}
	}
	p.now = end
}

func (p *play) join(member, instance string, protocols ...string) <-chan Joined {
	r := JoinRequest{Member: member, Instance: instance, Kind: consumerKind, SessionTimeout: session, RebalanceTimeout: rebalance}
	for _, name := range protocols {
		r.Protocols = append(r.Protocols, Protocol{Name: name})
	}
	return p.Join(p.now, r)
}

func answered[T any](t *testing.T, answer <-chan T) (value T) {
	t.Helper()
	if len(answer) == 0 {
		t.Fatal("there is no answer yet")
	}
	return <-answer
}

func (p *play) expect(got, want error) {
	p.t.Helper()
	if !errors.Is(got, want) {
		p.t.Fatalf("got %v, want %v", got, want)
	}
}

// settled returns the members of a stable group, the leader first. Each is assigned its own id.
func (p *play) settled(instances ...string) (callers []Caller) {
	var answers []<-chan Joined
	for _, instance := range instances {
		answers = append(answers, p.join("", instance, "range"))
	}
	p.pass(initialDelay)
	assignments := map[string][]byte{}
	for i, answer := range answers {
		j := answered(p.t, answer)
		callers, assignments[j.Member] = append(callers, Caller{j.Member, instances[i], j.Generation}), []byte(j.Member)
	}
	for _, c := range callers {
		p.expect(answered(p.t, p.Sync(p.now, c, assignments)).Err, nil)
	}
	return callers
}

func TestMemberThatBeatsButNeverJoinsAgainIsLeftOut(t *testing.T) {
	p := newPlay(t)
	stuck := p.settled("")[0]
	newcomer := p.join("", "", "range")
	for range rebalance / time.Second {
		p.expect(p.Heartbeat(p.now, stuck), kerr.RebalanceInProgress)
		p.expect(p.MayCommit(p.now, stuck), nil)
		p.pass(time.Second)
	}
	if j := answered(t, newcomer); j.Leader != j.Member || len(j.Members) != 1 {
		t.Fatalf("got %+v", j)
	}
	p.expect(p.MayCommit(p.now, stuck), kerr.UnknownMemberID)
}

func TestFollowerIsReleasedWhenTheLeaderDiesBeforeAssigning(t *testing.T) {
	p := newPlay(t)
	p.join("", "", "range")
	second := p.join("", "", "range")
	p.pass(initialDelay)
	j := answered(t, second)
	follower := Caller{Member: j.Member, Generation: j.Generation}
	waiting := p.Sync(p.now, follower, nil)
	p.expect(p.MayCommit(p.now, follower), kerr.RebalanceInProgress)
	p.pass(session)
	p.expect(answered(t, waiting).Err, kerr.RebalanceInProgress)
	p.expect(answered(t, p.join(j.Member, "", "range")).Err, nil)
	p.expect(p.MayCommit(p.now, follower), kerr.IllegalGeneration)
}

func TestStaticMemberTakesItsOwnPlaceAndFencesItsPredecessor(t *testing.T) {
	p := newPlay(t)
	callers := p.settled("a", "b")
	old := callers[0]
	j := answered(t, p.join("", "a", "range"))
	if j.Generation != old.Generation || j.Leader == j.Member {
		t.Fatalf("got %+v", j)
	} else if s := answered(t, p.Sync(p.now, Caller{j.Member, "a", j.Generation}, nil)); string(s.Assignment) != old.Member {
		t.Fatalf("got %+v", s)
	}
	p.expect(p.Heartbeat(p.now, callers[1]), nil)
	p.expect(p.MayCommit(p.now, old), kerr.FencedInstanceID)
	p.expect(p.Leave(p.now, "", "a"), nil)
	p.expect(p.Heartbeat(p.now, callers[1]), kerr.RebalanceInProgress)
}

func TestAssignorIsTheFavouriteAmongThoseThatAllOffer(t *testing.T) {
	p := newPlay(t)
	first := p.join("", "", "own", "range", "sticky")
	p.join("", "", "sticky", "range")
	p.join("", "", "sticky", "own", "range")
	p.expect(answered(t, p.join("", "", "own")).Err, kerr.InconsistentGroupProtocol)
	if p.pass(initialDelay); answered(t, first).Protocol != "sticky" {
		t.Fatalf("got %q", p.protocol)
	}
}

func TestIDsThatAreNeverUsedAreBoundedAndLapse(t *testing.T) {
	p := newPlay(t)
	r := JoinRequest{Kind: consumerKind, Protocols: []Protocol{{Name: "range"}}, SessionTimeout: session, TwoStep: true}
	for range MaxMembers {
		p.expect(answered(t, p.Join(p.now, r)).Err, kerr.MemberIDRequired)
	}
	p.expect(answered(t, p.Join(p.now, r)).Err, kerr.GroupMaxSizeReached)
	if p.pass(session); !p.Deserted() || p.Bytes() != 0 {
		t.Fatalf("%d bytes are left", p.Bytes())
	}
}

func TestEveryRequestIsAnsweredWhateverTheMembersDo(t *testing.T) {
	for seed := range uint64(300) {
		p, random := newPlay(t), rand.New(rand.NewPCG(seed, 0))
		var unanswered []func() bool
		for range 200 {
			c := Caller{Instance: []string{"", "", "a", "b"}[random.IntN(4)], Generation: p.generation}
			if i := random.IntN(len(p.members) + 1); i < len(p.members) {
				c.Member, c.Instance = p.members[i].Member, p.members[i].Instance
			}
			switch random.IntN(8) {
			case 0, 1, 2:
				answer := p.join(c.Member, c.Instance, fmt.Sprint(random.IntN(2)), "range")
				unanswered = append(unanswered, func() bool { return len(answer) == 0 })
			case 3, 4:
				answer := p.Sync(p.now, c, nil)
				unanswered = append(unanswered, func() bool { return len(answer) == 0 })
			case 5:
				_ = p.Heartbeat(p.now, c) // any answer will do
			case 6:
				_ = p.Leave(p.now, c.Member, c.Instance) // likewise
			default:
				p.pass(time.Duration(random.Int64N(int64(session))))
			}
			if (p.state == Empty) != (len(p.members) == 0) || (p.state == Syncing || p.state == Stable) && !slices.Contains(p.members, p.leader) {
				t.Fatalf("seed %d: %+v", seed, p.Group)
			}
		}
		if p.pass(3 * rebalance); !p.Deserted() || slices.ContainsFunc(unanswered, func(still func() bool) bool { return still() }) {
			t.Fatalf("seed %d: somebody still waits in %+v", seed, p.Group)
		}
	}
}

func TestRebalanceTimeoutIsCutToAnHour(t *testing.T) {
	if testkit.RanCapped(t, 30) {
		return
	}
	for asked, want := range map[time.Duration]time.Duration{time.Hour - time.Second: time.Hour - time.Second, time.Hour + time.Second: time.Hour, 500 * time.Hour: time.Hour} {
		p := newPlay(t)
		stuck, began := p.settled("")[0], p.now
		newcomer := p.Join(p.now, JoinRequest{Kind: consumerKind, SessionTimeout: session, RebalanceTimeout: asked, Protocols: []Protocol{{Name: "range"}}})
		for len(newcomer) == 0 {
			p.expect(p.Heartbeat(p.now, stuck), kerr.RebalanceInProgress)
			p.pass(time.Second)
		}
		if waited := p.now.Sub(began); waited != want {
			t.Errorf("a member that asked for %v waited %v", asked, waited)
		}
	}
}

func TestSessionTimeoutIsFromASecondTo30Minutes(t *testing.T) {
	join := func(p *play, timeout time.Duration) Joined {
		answer := p.Join(p.now, JoinRequest{Kind: consumerKind, SessionTimeout: timeout, Protocols: []Protocol{{Name: "range"}}})
		p.pass(initialDelay)
		return answered(t, answer)
	}
	for _, timeout := range []time.Duration{-time.Second, 0, time.Second - time.Millisecond, 30*time.Minute + time.Millisecond, 500 * time.Hour} {
		p := newPlay(t)
		p.expect(join(p, timeout).Err, kerr.InvalidSessionTimeout)
	}
	for _, timeout := range []time.Duration{time.Second, 30 * time.Minute} {
		p := newPlay(t)
		j := join(p, timeout)
		p.expect(j.Err, nil)
		p.expect(answered(t, p.Sync(p.now, Caller{Member: j.Member, Generation: j.Generation}, nil)).Err, nil)
		p.pass(timeout - time.Millisecond)
		testkit.Equal(t, "gone early", p.Deserted(), false)
		p.pass(time.Millisecond)
		testkit.Equal(t, "gone", p.Deserted(), true)
	}
}
