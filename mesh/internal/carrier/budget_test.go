package carrier

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"weir/internal/testkit"
)

func unread(c *conn) (total int) {
	for _, in := range c.inboxes {
		in.mu.Lock()
		total += in.unread.size
		in.mu.Unlock()
	}
	return total
}

func TestCatchingUpTakesAsLongAsSlowStart(t *testing.T) {
	const rtt = 100 * time.Millisecond
	overBoth(t, rtt, func(t *testing.T, n *network, transport string) {
		up, down := n.pair(transport)
		transfer(t, up, down, 0, 500)
		trusted(up, down)
		transfer(t, down, up, 0, 500)
		// Seven flights, from 32 packets, hold 4.8 MB.
		took := transfer(t, up, down, 2, 3_500_000)
		if t.Log(took); took > 8*rtt {
			t.Error("credit held the transfer back")
		}
	})
}

func TestAStrangerCanMakeANodeHoldLittle(t *testing.T) {
	if testkit.RanCapped(t, 40) {
		return
	}
	overBoth(t, time.Millisecond, func(t *testing.T, n *network, transport string) {
		up, down := n.pair(transport)
		for channel := range Channels {
			go flood(up, channel)
		}
		_, err := io.CopyN(io.Discard, down.Channel(0), 200_000)
		must(t, err)
		time.Sleep(time.Second)
		if held := unread(down); held > 28<<10 {
			t.Errorf("it holds %d bytes", held)
		}
	})
}

func TestSendingPastCreditEndsTheConnection(t *testing.T) {
	overBoth(t, time.Millisecond, func(t *testing.T, n *network, transport string) {
		up, down := n.pair(transport)
		must(t, up.gate.grant(1, 1, false))
		go flood(up, 1)
		<-down.Context().Done()
		if cause := context.Cause(down.Context()); !errors.Is(cause, errProtocol) {
			t.Errorf("the cause is %v", cause)
		}
	})
}

func TestAHubThatStopsReadingKeepsItsBudgetAndItsControl(t *testing.T) {
	overBoth(t, 10*time.Millisecond, func(t *testing.T, n *network, transport string) {
		const sites, total = 30, 4 << 20
		n.hub.budget.total = total
		var ups, downs []*conn
		// One after another is the worst order: each takes all it can before the next has asked.
		for range sites {
			up, down := trusted(n.pair(transport))
			ups, downs = append(ups, up), append(downs, down)
			for channel := 1; channel < Channels; channel++ {
				go flood(up, channel)
				_, err := io.CopyN(io.Discard, down.Channel(channel), 100_000)
				must(t, err)
			}
		}
		time.Sleep(time.Minute)
		held := 0
		for i, down := range downs {
			held += unread(down)
			transfer(t, ups[i], down, 0, 50_000)
		}
		if held < total/2 || held > total {
			t.Errorf("the hub holds %d bytes", held)
		}
	})
}

func TestALinkThatHasCaughtUpGivesItsCreditBack(t *testing.T) {
	overBoth(t, 50*time.Millisecond, func(t *testing.T, n *network, transport string) {
		up, down := trusted(n.pair(transport))
		resting := n.hub.budget.inUse()
		transfer(t, up, down, 2, 3<<20)
		if used := n.hub.budget.inUse(); used < resting+4<<20 {
			t.Errorf("a lone link got only %d bytes", used)
		}
		for range 10 {
			time.Sleep(time.Second)
			transfer(t, up, down, 2, 100)
		}
		if used := n.hub.budget.inUse(); used > resting+maxRestingBytes {
			t.Errorf("it keeps %d bytes, and began with %d", used, resting)
		}
		transfer(t, up, down, 2, 1<<20)
	})
}

func TestTheRealBudgetIsSharedByAnyNumberOfBusyLinks(t *testing.T) {
	for links, leastWindow := range map[int]int64{1: 4 << 20, 200: 64 << 10, 2000: 4 << 10} {
		b := &budget{total: budgetBytes}
		var inboxes []*inbox
		for range links {
			for channel := range Channels {
				in := newInbox(channel, b, newSignals())
				if in.trust(); channel != 0 {
					inboxes = append(inboxes, in)
				}
			}
		}
		for range 8 {
			for _, in := range inboxes {
				// Whatever was promised arrives and is read.
				n := in.promised
				b.charge(-n)
				in.window, in.promised = b.refill(in.channel, 0, in.window+windowGrowth*n)
			}
		}
		for _, in := range inboxes {
			if in.window < leastWindow {
				t.Fatalf("one of %d links has a window of %d", links, in.window)
			}
		}
		if used := b.inUse(); used > budgetBytes {
			t.Errorf("%d links have %d bytes", links, used)
		}
	}
}

func TestAQueueReturnsWhatItWasGivenInAnyPieces(t *testing.T) {
	dice, data := rand.New(rand.NewPCG(1, 1)), noise(1, 1<<20)
	var q queue
	var got []byte
	for rest := data; len(got) < len(data); {
		n := min(dice.IntN(3*pageBytes), len(rest))
		q.write(rest[:n])
		rest = rest[n:]
		if len(q.pages) > q.size/pageBytes+2 {
			t.Fatalf("%d bytes take %d pages", q.size, len(q.pages))
		}
		buf := make([]byte, dice.IntN(3*pageBytes))
		got = append(got, buf[:q.read(buf)]...)
	}
	if !bytes.Equal(got, data) {
		t.Error("the bytes differ")
	}
}

func TestLinksThatWouldFillTheRealBudgetTwiceStayWithinIt(t *testing.T) {
	if testkit.RanCapped(t, 300) {
		return
	}
	simulate(t, 10*time.Millisecond, func(t *testing.T, n *network) {
		const eachBytes, allBytes = 6 << 20, 96 << 20
		const sites = 2*allBytes/((Channels-1)*eachBytes) + 1
		var downs []*conn
		for range sites {
			up, down := trusted(n.pair(TCP))
			downs = append(downs, down)
			for channel := 1; channel < Channels; channel++ {
				go flood(up, channel)
				_, err := io.CopyN(io.Discard, down.Channel(channel), eachBytes) // which opens the window fully
				must(t, err)
			}
		}
		time.Sleep(time.Minute)
		held := 0
		for _, down := range downs {
			held += unread(down)
		}
		if first := unread(downs[0]); first < eachBytes || first > (Channels-1)*eachBytes {
			t.Errorf("the hub holds %d bytes of the first link", first)
		}
		if held < allBytes/2 || held > allBytes {
			t.Errorf("the hub holds %d bytes", held)
		}
	})
}
