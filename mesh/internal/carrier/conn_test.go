package carrier

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"weir/internal/testkit"
)

// overBoth runs a test on a fake clock for each transport.
func overBoth(t *testing.T, rtt time.Duration, test func(t *testing.T, n *network, transport string)) {
	eachTransport(t, func(t *testing.T, transport string) {
		simulate(t, rtt, func(t *testing.T, n *network) { test(t, n, transport) })
	})
}

func TestEveryChannelCarriesBytesBothWaysAtOnce(t *testing.T) {
	eachTransport(t, func(t *testing.T, transport string) {
		hub, address := loopbackHub(t)
		up, down := trusted(join(t, newEndpoint(t, Options{Key: keyOf(siteSeed)}), hub, route{address, transport}))
		if !up.Peer().Equal(hubKey) || !down.Peer().Equal(publicOf(siteSeed)) {
			t.Error("an end has the wrong key for its peer")
		}
		var transfers sync.WaitGroup
		for channel := range Channels {
			transfers.Go(func() { transfer(t, up, down, channel, 1<<20+channel) })
			transfers.Go(func() { transfer(t, down, up, channel, 1<<20-channel) })
		}
		transfers.Wait()
		if s := up.Stats(); s.Transport != transport || s.Address != address || s.RTT <= 0 || s.Sent < 4<<20 || s.Received < 4<<20 {
			t.Errorf("stats are %+v", s)
		}
	})
}

func TestARefusalReachesABusyPeerAndUnblocksBothEnds(t *testing.T) {
	eachTransport(t, func(t *testing.T, transport string) {
		hub, address := loopbackHub(t)
		up, down := trusted(join(t, newEndpoint(t, Options{Key: keyOf(siteSeed)}), hub, route{address, transport}))
		errs := make(chan error)
		for _, c := range []Conn{up, down} {
			go func() { _, err := c.Channel(1).Read(make([]byte, 1)); errs <- err }()
			go func() { _, err := c.Channel(2).Write(make([]byte, 8<<20)); errs <- err }()
		}
		go flood(up, 3)
		_, err := io.CopyN(io.Discard, down.Channel(3), 1<<20)
		must(t, err)
		down.Close(Refusal{errors.New("you were removed\nask for a new invitation")})
		down.Close(errors.New("a second reason"))
		for range 4 {
			if refusal, ok := errors.AsType[Refusal](<-errs); !ok || refusal.Error() != "you were removed\nask for a new invitation" {
				t.Errorf("a call ended with %v", refusal.Err)
			}
		}
		if used := hub.budget.inUse(); used != 0 {
			t.Errorf("%d bytes of the budget are still taken", used)
		}
	})
}

func TestAReasonArrivesShortAndPrintable(t *testing.T) {
	overBoth(t, time.Millisecond, func(t *testing.T, n *network, transport string) {
		up, down := n.pair(transport)
		up.Close(errors.New("bye\x1b[2J" + strings.Repeat("é", 5000)))
		<-down.Context().Done()
		reason := context.Cause(down.Context())
		if _, refused := errors.AsType[Refusal](reason); refused || !strings.HasPrefix(reason.Error(), "the other node closed the link: bye [2Jé") || len(reason.Error()) > 1000 {
			t.Errorf("the reason is %q", reason)
		}
	})
}

func TestClosingAnEndpointTellsItsPeersAndEndsItsCalls(t *testing.T) {
	overBoth(t, time.Millisecond, func(t *testing.T, n *network, transport string) {
		up, _ := n.pair(transport)
		errs := make(chan error)
		nowhere := []string{"nowhere.test:1"}
		go func() { _, err := n.hub.Accept(t.Context()); errs <- err }()
		go func() { _, err := n.hub.Upgrade(t.Context(), hubKey, nowhere); errs <- err }()
		go func() { _, err := n.hub.Dial(t.Context(), hubKey, nowhere, nil); errs <- err }()
		time.Sleep(time.Second)
		must(t, n.hub.Close())
		for range 3 {
			if err := <-errs; !errors.Is(err, errStopping) {
				t.Errorf("a call ended with %v", err)
			}
		}
		if _, err := up.Channel(0).Read(make([]byte, 1)); !strings.Contains(err.Error(), "the node is stopping") {
			t.Errorf("the peer saw %v", err)
		}
	})
}

func TestAnIdleLinkStaysUpCheaply(t *testing.T) {
	overBoth(t, 100*time.Millisecond, func(t *testing.T, n *network, transport string) {
		up, down := trusted(n.pair(transport))
		time.Sleep(time.Minute)
		before := up.Stats()
		time.Sleep(10 * time.Minute)
		must(t, context.Cause(up.Context()))
		after := up.Stats()
		perSecond := (after.Sent + after.Received - before.Sent - before.Received) / 600
		if t.Logf("%d bytes a second", perSecond); perSecond > 55 {
			t.Error("an idle link costs too much")
		}
		for _, c := range []Conn{up, down} {
			if rtt := c.Stats().RTT; rtt < 100*time.Millisecond || rtt > 130*time.Millisecond {
				t.Errorf("the round trip is given as %v", rtt)
			}
		}
	})
}

func TestPatienceIsFiveSecondsOrTwoAndEightRoundTripsUpToThirty(t *testing.T) {
	for rtt, want := range map[time.Duration]time.Duration{0: 5000, 375: 5000, 376: 5008, 3499: 29_992, 3501: 30_000, 3_600_000: 30_000} {
		testkit.Equal(t, fmt.Sprintf("at %d ms", rtt), patienceFor(rtt*time.Millisecond), want*time.Millisecond)
	}
}

// lastSilence waits for a connection to end, and returns for how long it had received nothing, to the next 10 ms.
func lastSilence(c Conn) time.Duration {
	for heard, received := time.Now(), c.Stats().Received; ; time.Sleep(10 * time.Millisecond) {
		if c.Context().Err() != nil {
			return time.Since(heard)
		} else if now := c.Stats().Received; now != received {
			heard, received = time.Now().Add(-10*time.Millisecond), now
		}
	}
}

func TestBothEndsGiveUpASilentLinkWhenTheirPatienceEnds(t *testing.T) {
	// The second is 6.8 s, and the ends look twice a second.
	for rtt, patience := range map[time.Duration]time.Duration{100 * time.Millisecond: 5 * time.Second, 600 * time.Millisecond: 7 * time.Second} {
		overBoth(t, rtt, func(t *testing.T, n *network, transport string) {
			up, down := trusted(n.pair(transport))
			time.AfterFunc(20*time.Second, func() { n.setCut(true) })
			var ends sync.WaitGroup
			for _, c := range []Conn{up, down} {
				ends.Go(func() {
					silence := lastSilence(c)
					if cause := context.Cause(c.Context()); !errors.Is(cause, ErrSilent) || silence < patience || silence > patience+520*time.Millisecond {
						t.Errorf("at a round trip of %v it ended after a silence of %v: %v", rtt, silence, cause)
					}
				})
			}
			ends.Wait()
		})
	}
}

func TestALongLossyLinkStaysUpBusyAndIdle(t *testing.T) {
	simulate(t, 600*time.Millisecond, func(t *testing.T, n *network) {
		up, down := trusted(n.pair(QUIC))
		n.setDrops(randomly(0.05, 1))
		time.Sleep(20 * time.Minute)
		for channel := 1; channel < Channels; channel++ {
			go flood(up, channel)
			go drain(down, channel)
		}
		go flood(down, 3)
		go drain(up, 3)
		for range 30 {
			time.Sleep(10 * time.Second)
			if took := transfer(t, up, down, 0, 100); took > 5*time.Second {
				t.Errorf("control took %v", took)
			}
		}
		must(t, context.Cause(up.Context()))
	})
}

func TestALinkThatBeginsToDropLargePacketsEnds(t *testing.T) {
	simulate(t, 50*time.Millisecond, func(t *testing.T, n *network) {
		up, down := trusted(n.pair(QUIC))
		transfer(t, up, down, 2, 1<<20)
		n.setDrops(func(packet []byte) bool { return len(packet) > 1000 })
		go flood(up, 2)
		go drain(down, 2)
		time.Sleep(20 * time.Second)
		if cause := context.Cause(up.Context()); !pathFailed(cause) {
			t.Errorf("the cause is %v", cause)
		}
	})
}

func TestARestartedListenerEndsAnIdleConnection(t *testing.T) {
	simulate(t, 20*time.Millisecond, func(t *testing.T, n *network) {
		up, _ := trusted(n.pair(QUIC))
		time.Sleep(time.Minute)
		n.startHub()
		time.Sleep(2100 * time.Millisecond)
		if cause := fmt.Sprint(context.Cause(up.Context())); cause != "the other node has restarted" {
			t.Errorf("the cause is %v", cause)
		}
	})
}

func TestTheCapIsSharedByPriorityAndSparesControl(t *testing.T) {
	overBoth(t, 20*time.Millisecond, func(t *testing.T, n *network, transport string) {
		up, down := trusted(n.pair(transport))
		up.Limit(50_000)
		go flood(up, 3)
		go drain(down, 3)
		time.Sleep(10 * time.Second)
		low := down.inboxes[3].total()
		if low < 490_000 || low > 510_000 {
			t.Errorf("%d bytes passed in 10 s", low)
		}
		if took := transfer(t, up, down, 1, 200_000); took < 3900*time.Millisecond || took > 4100*time.Millisecond {
			t.Errorf("the urgent channel took %v", took)
		}
		if slipped := down.inboxes[3].total() - low; slipped > 5000 {
			t.Errorf("%d bytes of a lower channel went meanwhile", slipped)
		}
		if took := transfer(t, up, down, 0, 200_000); took > 200*time.Millisecond {
			t.Errorf("control took %v", took)
		}
		up.Limit(1)
		time.AfterFunc(time.Minute, func() { up.Limit(1 << 20) })
		if took := transfer(t, up, down, 2, 100_000); took < time.Minute || took > time.Minute+time.Second {
			t.Errorf("a write under a cap that was raised after a minute took %v", took)
		}
	})
}

func TestAHigherChannelOvertakesABacklog(t *testing.T) {
	simulate(t, 100*time.Millisecond, func(t *testing.T, n *network) {
		up, down := trusted(n.pair(QUIC))
		n.setDrops(randomly(0.02, 2))
		go flood(up, 3)
		go drain(down, 3)
		time.Sleep(10 * time.Second)
		before := down.inboxes[3].total()
		transfer(t, up, down, 1, 2<<20)
		if slipped := down.inboxes[3].total() - before; slipped > 128<<10 {
			t.Errorf("%d bytes of a lower channel went meanwhile", slipped)
		}
	})
}

func TestABusyConnectionThatSurvivesAnOutageResumesSoon(t *testing.T) {
	for outage := time.Second; outage < IdleTimeout; outage += 450 * time.Millisecond {
		simulate(t, 50*time.Millisecond, func(t *testing.T, n *network) {
			up, down := trusted(n.pair(QUIC))
			up.Limit(1 << 20)
			go flood(up, 2)
			go drain(down, 2)
			time.Sleep(time.Second)
			n.setCut(true)
			time.Sleep(outage)
			n.setCut(false)
			before := down.inboxes[2].total()
			if time.Sleep(2 * time.Second); down.inboxes[2].total() == before && up.Context().Err() == nil {
				t.Errorf("nothing has moved since an outage of %v", outage)
			}
		})
	}
}
