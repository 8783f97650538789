package jet

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"
)

func TestAServerIsGivenUpAfterSixSecondsOfSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, server := dial(t, Access{URL: nowhere}), new(script)
		server.serve(t, c)
		// Its last word is the answer to a ping at the end of this.
		pass(time.Minute)
		server.locked(func() { server.mute = true })
		pass(6*time.Second - time.Millisecond)
		check(t, c.Err())
		pass(time.Millisecond)
		same(t, "given up", c.Err() != nil, true)
	})
}

func TestAServerIsGivenUpWhenAWriteHasTakenTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, server := dial(t, Access{URL: nowhere}), new(script)
		// Pings wait for the lock that the write holds, and that would stop the fake clock.
		server.serve(t, c, nats.PingInterval(time.Hour))
		defer time.Sleep(time.Minute) // so would Close, if the write were still under way
		server.locked(func() { server.deaf = true })
		check(t, c.NATS().Publish("a", make([]byte, 16<<10)))
		pass(10*time.Second - time.Millisecond)
		check(t, c.Err())
		pass(time.Millisecond)
		same(t, "given up", c.Err() != nil, true)
	})
}

func TestAttemptsToConnectAreUpToASecondApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := new(script)
		server.serve(t, dial(t, Access{URL: nowhere}))
		server.locked(func() { server.mute = true })
		pass(10 * time.Minute)
		var longest time.Duration
		server.locked(func() {
			attempts := append(server.dialled[1:], time.Now())
			for i := range attempts[1:] {
				longest = max(longest, attempts[i+1].Sub(attempts[i]))
			}
		})
		// Each of some 800 is drawn from the upper half of the limit.
		if longest < 950*time.Millisecond || longest > time.Second {
			t.Errorf("the longest pause is %v", longest)
		}
	})
}
