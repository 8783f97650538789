package tui

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/testkit"
)

// slowScreen is a list of devices from a node that takes its time.
type slowScreen struct {
	*devicesScreen
	takes time.Duration
	asked int
}

func (s *slowScreen) load() request {
	s.asked++
	return func(ctx context.Context) (outcome, error) {
		select {
		case <-time.After(s.takes):
		case <-ctx.Done():
		}
		return func() {}, ctx.Err()
	}
}

// step runs the one command that is queued, as the terminal's loop would, and returns how long that took.
func (m *model) step() time.Duration {
	began := time.Now()
	m.dequeue()().(outcome)()
	return time.Since(began)
}

func TestScreenRestsBetweenRefreshes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ms, second = time.Millisecond, time.Second
		for _, c := range []struct {
			site, column string
			takes, rest  time.Duration
		}{
			{"", "", ms, second}, {"", "", 250 * ms, second}, {"", "", 251 * ms, 1004 * ms},
			{"", "", 1249 * ms, 4996 * ms}, {"", "", 1251 * ms, 5 * second}, {"", "", 10*second - ms, 5 * second},
			// Only an order that asks every site is refreshed slowly.
			{"", "EV/S", ms, 15 * second}, {"", "SEEN", ms, 15 * second}, {"", "LAST REFUSAL", ms, 15 * second},
			{"", "EXPIRES", ms, second}, {"site1", "EV/S", ms, second},
		} {
			m := crowded()
			s := &slowScreen{devicesScreen: newDevices(m, c.site), takes: c.takes}
			s.sorted = c.column
			m.open(s)
			if took, rest := m.step(), m.step(); took != c.takes || rest != c.rest || s.asked != 2 || m.loading.err != nil {
				t.Errorf("%+v: waited %v, rested %v and asked %d times: %v", c, took, rest, s.asked, m.loading.err)
			}
		}
	})
}

func TestAnswerIsGivenUpAfter10Seconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := crowded()
		m.open(&slowScreen{devicesScreen: newDevices(m, ""), takes: time.Hour})
		testkit.Equal(t, "the wait", m.step(), 10*time.Second)
		testkit.Equal(t, "the outcome", m.loading.err, context.DeadlineExceeded)
		testkit.Equal(t, "the rest before the next attempt", m.step(), time.Second)
	})
}
