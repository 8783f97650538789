package carrier

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"weir/internal/testkit"
)

var onlyHub = []string{hubAddress}

// link dials, and waits until data has gone to the echoing hub and back.
func link(t *testing.T, site *Endpoint, addresses ...string) Conn {
	t.Helper()
	c, err := site.Dial(t.Context(), hubKey, addresses, nil)
	must(t, err)
	c.Trust()
	transfer(t, c, c, 0, 100)
	return c
}

func wantTransport(t *testing.T, c Conn, transport string) {
	t.Helper()
	if got := c.Stats().Transport; got != transport {
		t.Fatalf("the link is over %s", got)
	}
}

func TestDataMovesSoonAfterAnOutageOfAnyLength(t *testing.T) {
	for _, c := range []struct {
		transport   string
		rtt, within time.Duration
	}{
		{QUIC, 100 * time.Millisecond, 2 * time.Second},
		{QUIC, 300 * time.Millisecond, 2 * time.Second},
		{QUIC, 600 * time.Millisecond, 5 * time.Second},
		{TCP, 100 * time.Millisecond, 2 * time.Second},
		{TCP, 600 * time.Millisecond, 5 * time.Second},
	} {
		simulate(t, c.rtt, func(t *testing.T, n *network) {
			n.echo()
			if c.transport == TCP {
				n.setDrops(everything)
			}
			site := n.site()
			up := link(t, site, hubAddress)
			for _, outage := range []time.Duration{0, 210, 1010, 2500, 3990, 7020, 12_000, 300_010} {
				time.Sleep(youngAge)
				n.setCut(true)
				<-up.Context().Done()
				back := time.Now().Add(outage * time.Millisecond)
				time.AfterFunc(time.Until(back), func() { n.setCut(false) })
				up = link(t, site, hubAddress)
				// The mesh needs three and a half round trips to bring an event across, and link has used one.
				took := time.Since(back) + 5*c.rtt/2
				if wantTransport(t, up, c.transport); took > c.within {
					t.Errorf("over %s at %v, data would move %v after an outage of %d ms", c.transport, c.rtt, took, outage)
				}
			}
		})
	}
}

func TestTCPIsTriedTwoSecondsAfterQUIC(t *testing.T) {
	simulate(t, 20*time.Millisecond, func(t *testing.T, n *network) {
		n.echo()
		n.setDrops(everything)
		site, began, tried := n.site(), time.Now(), make(chan time.Duration, 10)
		site.connect = func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
			tried <- time.Since(began)
			return n.connect(ctx, to)
		}
		wantTransport(t, link(t, site, hubAddress), TCP)
		testkit.Equal(t, "the first attempt over TCP", <-tried, 2*time.Second)
	})
}

func TestTCPGoesFirstAfterTwoQUICLinksInARowDieWithinThirtySeconds(t *testing.T) {
	const young, old = 30*time.Second - time.Millisecond, 30 * time.Second
	for _, c := range []struct {
		ages []time.Duration
		next string
	}{
		{[]time.Duration{young, young}, TCP},
		{[]time.Duration{young, old}, QUIC},
		{[]time.Duration{young, old, young}, QUIC},
	} {
		simulate(t, 20*time.Millisecond, func(t *testing.T, n *network) {
			n.echo()
			site := n.site()
			for _, age := range c.ages {
				dying := link(t, site, hubAddress).(*conn)
				wantTransport(t, dying, QUIC)
				time.Sleep(age - time.Since(dying.began))
				dying.Close(ErrSilent)
			}
			testkit.Equal(t, fmt.Sprint("the link after ", c.ages), link(t, site, hubAddress).Stats().Transport, c.next)
		})
	}
}

func TestQUICWinsWhenBothComeBackAfterATCPLink(t *testing.T) {
	simulate(t, 100*time.Millisecond, func(t *testing.T, n *network) {
		n.echo()
		n.setDrops(everything)
		site := n.site()
		c := link(t, site, hubAddress)
		wantTransport(t, c, TCP)
		n.setCut(true)
		n.setDrops(nil)
		<-c.Context().Done()
		time.AfterFunc(20*time.Second, func() { n.setCut(false) })
		wantTransport(t, link(t, site, hubAddress), QUIC)
	})
}

func TestQUICWinsOnALongLossyLink(t *testing.T) {
	simulate(t, 600*time.Millisecond, func(t *testing.T, n *network) {
		n.echo()
		n.setDrops(randomly(0.05, 3))
		for range 40 {
			c := link(t, n.site(), hubAddress)
			wantTransport(t, c, QUIC)
			c.Close(nil)
		}
	})
}

func TestAddressesThatCannotWorkDelayNothing(t *testing.T) {
	simulate(t, 20*time.Millisecond, func(t *testing.T, n *network) {
		n.echo()
		site := n.site()
		site.lookUp = hosts(map[string][]string{"hub.test": {"2001:db8::1", "192.0.2.1", "192.0.2.9"}})
		began := time.Now()
		link(t, site, "nowhere.test:7443", "no port", "192.0.2.9:7443", "hub.test:7443")
		if took := time.Since(began); took > 300*time.Millisecond {
			t.Errorf("it took %v", took)
		}
	})
}

func TestTheAddressThatLastWorkedGoesFirst(t *testing.T) {
	simulate(t, 20*time.Millisecond, func(t *testing.T, n *network) {
		n.echo()
		site := n.site()
		site.lookUp = hosts(map[string][]string{"a.test": {"192.0.2.1"}, "b.test": {"192.0.2.1"}})
		link(t, site, "b.test:7443")
		for range 10 {
			link(t, site, "a.test:7443", "b.test:7443")
			if last := site.history.of(hubKey).last; last != (route{"b.test:7443", QUIC}) {
				t.Fatalf("it went by %v", last)
			}
		}
	})
}

func TestDialGivesAReasonForEachAddress(t *testing.T) {
	simulate(t, 20*time.Millisecond, func(t *testing.T, n *network) {
		ctx, cancel := context.WithTimeout(t.Context(), 4500*time.Millisecond)
		defer cancel()
		var reasons error
		_, err := n.site().Dial(ctx, publicOf(otherSeed), []string{"nowhere.test:1", "192.0.2.9:1", hubAddress}, func(err error) { reasons = err })
		want := "nowhere.test:1: cannot look up nowhere.test: no such host\n192.0.2.9:1: no answer\n" + hubAddress + ": " + ErrWrongKey.Error()
		if !errors.Is(err, context.DeadlineExceeded) || fmt.Sprint(reasons) != want || !errors.Is(reasons, ErrWrongKey) || !errors.Is(reasons, ErrSilent) {
			t.Errorf("Dial returned %v after:\n%v", err, reasons)
		}
	})
}

func TestTheWrongKeyIsRefused(t *testing.T) {
	overBoth(t, time.Millisecond, func(t *testing.T, n *network, transport string) {
		if _, err := n.site().attempt(t.Context(), publicOf(otherSeed), route{hubAddress, transport}); !errors.Is(err, ErrWrongKey) {
			t.Errorf("the error is %v", err)
		}
	})
}

func TestUpgradeReturnsToQUICAndProbesLessAsTimePasses(t *testing.T) {
	simulate(t, 50*time.Millisecond, func(t *testing.T, n *network) {
		n.echo()
		site := n.site()
		for blocked, within := range map[time.Duration]time.Duration{8 * time.Second: 4 * time.Second, time.Hour: 31 * time.Second} {
			n.setDrops(everything)
			wantTransport(t, link(t, site, hubAddress), TCP)
			back, before := time.Now().Add(blocked), n.packetsSent()
			time.AfterFunc(blocked, func() { n.setDrops(nil) })
			c, err := site.Upgrade(t.Context(), hubKey, []string{"192.0.2.9:1", hubAddress})
			must(t, err)
			wantTransport(t, c, QUIC)
			if packets := n.packetsSent() - before; time.Since(back) > within || packets > 200+int(blocked.Seconds()) {
				t.Errorf("after a block of %v it took %v and %d packets", blocked, time.Since(back), packets)
			}
			transfer(t, c, c, 0, 100)
			c.Close(nil)
		}
	})
}

// probes returns when Upgrade makes its first probes, each of which fails at once.
func probes(t *testing.T, site *Endpoint, count int) (times []time.Duration) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	began := time.Now()
	site.lookUp = func(context.Context, string) ([]net.IPAddr, error) {
		if times = append(times, time.Since(began)); len(times) == count {
			cancel()
		}
		return nil, errNoAddress
	}
	if _, err := site.Upgrade(ctx, hubKey, []string{"hub.test:7443"}); !errors.Is(err, context.Canceled) {
		t.Fatalf("Upgrade returned %v", err)
	}
	return times
}

func TestQUICIsProbedEveryThreeSecondsAndThenEveryThirty(t *testing.T) {
	simulate(t, 0, func(t *testing.T, n *network) {
		testkit.Equal(t, "probes", fmt.Sprint(probes(t, n.site(), 13)), "[3s 6s 9s 12s 15s 18s 21s 24s 27s 30s 1m0s 1m30s 2m0s]")
	})
}

func TestEachQUICLinkThatDiesYoungDelaysTheFirstProbeUpToThirtyMinutes(t *testing.T) {
	simulate(t, 0, func(t *testing.T, n *network) {
		site := n.site()
		for deaths := 1; deaths <= 100; deaths++ {
			site.history.update(hubKey, func(x *experience) { x.judge(time.Second, ErrSilent) })
			if minutes, ok := map[int]time.Duration{2: 1, 3: 2, 6: 16, 7: 30, 100: 30}[deaths]; ok {
				first := minutes * time.Minute
				testkit.Equal(t, fmt.Sprint("probes after ", deaths), [2]time.Duration(probes(t, site, 2)), [2]time.Duration{first, first + 30*time.Second})
			}
		}
	})
}

// firstPackets is a firewall that passes only so many packets after each handshake.
func firstPackets(limit int) func([]byte) bool {
	passed := 0
	return func(packet []byte) bool {
		if passed++; packet[0]&0x80 != 0 {
			passed = 0
		}
		return passed > limit
	}
}

func TestQUICThatDiesYoungGivesWayToTCPWithoutFlapping(t *testing.T) {
	// The first firewall stops Upgrade's proof. The second lets it pass, and stops the link soon after.
	for limit, mostUpgrades := range map[int]int{20: 0, 200: 6} {
		simulate(t, 50*time.Millisecond, func(t *testing.T, n *network) {
			n.echo()
			n.setDrops(firstPackets(limit))
			site := n.site()
			use := func(c Conn) {
				go drain(c, 2)
				flood(c, 2)
			}
			for range maxStrikes {
				c := link(t, site, hubAddress)
				wantTransport(t, c, QUIC)
				use(c)
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			for upgrades := 0; ; upgrades++ {
				began := time.Now()
				overTCP := link(t, site, hubAddress)
				if wantTransport(t, overTCP, TCP); time.Since(began) > time.Second || upgrades > mostUpgrades {
					t.Fatalf("after %d upgrades, TCP took %v", upgrades, time.Since(began))
				}
				c, err := site.Upgrade(ctx, hubKey, onlyHub)
				if err != nil {
					break
				}
				overTCP.Close(nil)
				use(c)
			}

			n.setDrops(nil)
			c, err := site.Upgrade(t.Context(), hubKey, onlyHub)
			must(t, err)
			time.Sleep(youngAge)
			c.Close(nil)
			wantTransport(t, link(t, site, hubAddress), QUIC)
		})
	}
}

func TestOutagesInQuickSuccessionAreNotBlamedOnQUIC(t *testing.T) {
	simulate(t, 50*time.Millisecond, func(t *testing.T, n *network) {
		n.echo()
		site := n.site()
		for range 5 {
			c := link(t, site, hubAddress)
			wantTransport(t, c, QUIC)
			n.setCut(true)
			time.AfterFunc(12*time.Second, func() { n.setCut(false) })
			<-c.Context().Done()
		}
	})
}

func TestConnectionsThatNobodyAcceptsAreClosed(t *testing.T) {
	overBoth(t, time.Millisecond, func(t *testing.T, n *network, transport string) {
		site := n.site()
		first, err := site.attempt(t.Context(), hubKey, route{hubAddress, transport})
		must(t, err)
		time.Sleep(time.Second)
		n.hub.listener.waiting.Add(maxWaiting - 1)
		extra, err := site.attempt(t.Context(), hubKey, route{hubAddress, transport})
		must(t, err)
		time.Sleep(time.Second)
		if cause := fmt.Sprint(context.Cause(extra.Context())); !strings.Contains(cause, errBusy.Error()) || first.Context().Err() != nil {
			t.Errorf("one too many ended with %v, and the first with %v", cause, first.Context().Err())
		}
		if time.Sleep(waitingTimeout); first.Context().Err() == nil {
			t.Error("the first still waits")
		}
	})
}
