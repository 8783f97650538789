package auth

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/registry"
	"weir/internal/testkit"
)

const hashTime = 50 * time.Millisecond

// slowHashes gives r one worker, on which each hash takes hashTime, and counts them.
func (r *rig) slowHashes() *atomic.Int64 {
	count := new(atomic.Int64)
	r.passwords.hasher.maxWorkers = 1
	r.passwords.matches = func(hash string, password []byte) (bool, error) {
		count.Add(1)
		time.Sleep(hashTime)
		return hashMatches(hash, password)
	}
	return count
}

// try logs in, and gives up after a while.
func (r *rig) try(claim Claim, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	login, err := r.Login(ctx, claim)
	if err == nil {
		login.Close()
	}
	return err
}

func TestFleetThatReconnectsAtOnceMakesSteadyProgress(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		const size, patience = 5000, time.Minute
		devices, hashes := fleet(size, quickHash(t, "chosen")), r.slowHashes()
		_, err := r.AddDevices(t.Context(), nil, devices)
		must(t, err)
		var (
			in      atomic.Int64
			trying  sync.WaitGroup
			started = time.Now()
		)
		for _, device := range devices {
			trying.Go(func() {
				for errors.Is(r.try(password(device.Name, "chosen"), patience), context.DeadlineExceeded) {
				}
				in.Add(1)
			})
		}
		for range 4 {
			if pass(patience); in.Load() < int64(time.Since(started)/hashTime)-1 {
				t.Errorf("after %v only %d are in", time.Since(started), in.Load())
			}
		}
		trying.Wait()
		for _, device := range devices {
			must(t, r.try(password(device.Name, "chosen"), hashTime/2))
		}
		if p := r.passwords; hashes.Load() != size || len(p.checks)+len(p.hasher.lanes) > 0 {
			t.Errorf("%d hashes were made, and %d checks and %d lanes are left", hashes.Load(), len(p.checks), len(p.hasher.lanes))
		}
	})
}

func TestHashIsSharedKeptOrSkipped(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		_, err := r.AddDevices(t.Context(), nil, fleet(3, quickHash(t, "chosen")))
		must(t, err)
		hashes := r.slowHashes()
		wantHashes := func(want int64, why string) {
			t.Helper()
			if pass(time.Second); hashes.Swap(0) != want {
				t.Errorf("%s should take %d hashes", why, want)
			}
		}
		wantError(t, r.try(password("r0", "chosen"), hashTime/2), context.DeadlineExceeded)
		wantError(t, r.try(password("r1", "chosen"), hashTime/4), context.DeadlineExceeded)
		wantError(t, r.try(password("r1", "chosen"), 0), context.DeadlineExceeded)
		wantHashes(1, "a client that leaves during its hash, and two that leave before theirs,")
		must(t, r.try(password("r0", "chosen"), time.Second))
		wantHashes(0, "the first one's return")

		for range 20 {
			go func() { wantError(t, r.try(password("r2", "chosen"), time.Second), nil) }()
			go func() { wantError(t, r.try(password("r2", "chosen"), hashTime/2), context.DeadlineExceeded) }()
		}
		wantHashes(1, "forty attempts at once")
		for range 3 {
			wantError(t, r.try(password("r2", "typo"), time.Second), ErrWrongPassword)
		}
		wantHashes(1, "a wrong password that is repeated")
		for range 3 {
			must(t, r.try(password("r2", "chosen"), time.Second))
			wantError(t, r.try(password("r2", "typo"), time.Second), ErrWrongPassword)
		}
		wantHashes(1, "the right one in turn with that")

		r.rotate("r2", quickHash(t, "other"), 0)
		wantError(t, r.try(password("r2", "chosen"), time.Second), ErrWrongPassword)
		wantHashes(1, "a remembered password after its rotation")
	})
}

// flood keeps a client guessing at each user name until the test ends.
func (r *rig) flood(usernames ...string) {
	var guessing sync.WaitGroup
	r.t.Cleanup(func() {
		guessing.Wait()
		pass(hashTime) // for the hash that they have left behind
	})
	for client, username := range usernames {
		guessing.Go(func() {
			for n := 0; r.t.Context().Err() == nil; n++ {
				if errors.Is(r.try(password(username, fmt.Sprint(client, "-", n)), time.Hour), ErrBusy) {
					time.Sleep(time.Second)
				}
			}
		})
	}
	synctest.Wait()
}

func TestGuessesDoNotStarveOtherLogins(t *testing.T) {
	for name, c := range map[string]struct {
		tenant           string
		devices, clients int
		after            time.Duration
	}{
		"at one device":            {"", 1, 200, 0},
		"all over another tenant":  {"acme", 200, 200, 0},
		"all over the same, a lot": {"", 200, 200, 201 * hashTime},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				must(t, r.registry.AddTenant(registry.Tenant{Name: "acme"}))
				r.add("honest", quickHash(t, "chosen"))
				r.slowHashes()
				var targets []string
				for i := range c.clients {
					if targets = append(targets, Username(c.tenant, fmt.Sprint("r", i%c.devices))); i < c.devices {
						r.add(targets[i], quickHash(t, "chosen"))
					}
				}
				r.flood(targets...)
				pass(c.after)
				must(t, r.try(password("honest", "chosen"), 3*hashTime+time.Millisecond))
			})
		})
	}
}

func TestOnlySoManyGuessesWaitOnOneCredential(t *testing.T) {
	if testkit.RanCapped(t, 40) {
		return
	}
	inBubble(t, func(t *testing.T, r *rig) {
		r.add("r1", quickHash(t, "chosen"))
		hashes := r.slowHashes()
		var guessing sync.WaitGroup
		var busy atomic.Int64
		for i := range 1000 {
			guessing.Go(func() {
				if errors.Is(r.try(password("r1", fmt.Sprint("guess-", i)), time.Hour), ErrBusy) {
					busy.Add(1)
				}
			})
		}
		guessing.Wait()
		if hashes.Load() != 4 || busy.Load() != 996 {
			t.Errorf("%d guesses were hashed, and %d refused", hashes.Load(), busy.Load())
		}
		must(t, r.try(password("r1", "chosen"), time.Second))
	})
}

func TestDeviceThatHasBeenInGetsPastGuessesAtIt(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.add("r1", quickHash(t, "old"))
		r.rotate("r1", quickHash(t, "new"), day)
		r.slowHashes()
		for _, text := range []string{"old", "new", "old"} {
			must(t, r.try(password("r1", text).from("192.0.2.1:1"), time.Second))
		}
		r.flood("r1", "r1", "r1", "r1", "r1", "r1", "r1", "r1")
		wantError(t, r.try(password("r1", "one more"), time.Second), ErrBusy)
		for _, text := range []string{"old", "new"} {
			must(t, r.try(password("r1", text).from("192.0.2.1:2"), time.Millisecond))
		}
		wantError(t, r.try(password("r1", "new").from("192.0.2.9:1"), time.Millisecond), ErrBusy)
	})
}

func (c Claim) from(address string) Claim {
	c.Address = address
	return c
}

func TestRememberedPasswordDoesNotSpeedUpGuessing(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		const home, away, quick = "192.0.2.1:1", "[2001:db8::9]:1", time.Millisecond
		r.add("r1", quickHash(t, "chosen"))
		r.slowHashes()
		right := password("r1", "chosen")
		must(t, r.try(right.from(away), time.Second))
		must(t, r.try(right.from(home), quick))
		for _, guesser := range []string{away, home} {
			must(t, r.try(right.from(home), time.Second))
			// A client that does not wait for answers cannot tell the right guess from a wrong one.
			for _, claim := range []Claim{password("r1", "guess from "+guesser), right} {
				wantError(t, r.try(claim.from(guesser), quick), context.DeadlineExceeded)
			}
			pass(time.Second)
		}
		must(t, r.try(right.from(away), time.Second))
		must(t, r.try(right.from(home), quick))
	})
}

func TestHashesThatRunAtOnceFitInTheirMemory(t *testing.T) {
	for kib, want := range map[int]int64{19 << 10: 2, 19<<10 + 1: 1, 47104: 1, 64 << 10: 1, 8: 4} {
		inBubble(t, func(t *testing.T, r *rig) {
			hash := fmt.Sprintf("$argon2id$v=19$m=%d,t=1,p=1$c2FsdHNhbHQ$%s", kib, strings.Repeat("A", 43))
			_, err := r.AddDevices(t.Context(), nil, fleet(8, Proof{Kind: ProofHash, Hash: hash}))
			must(t, err)
			running, release := new(atomic.Int64), make(chan struct{})
			r.passwords.hasher.maxWorkers = maxHashers
			r.passwords.matches = func(string, []byte) (bool, error) { running.Add(1); <-release; return true, nil }
			for i := range 8 {
				go func() { wantError(t, r.try(password(fmt.Sprint("r", i), "chosen"), time.Second), nil) }()
			}
			if synctest.Wait(); running.Load() != want {
				t.Errorf("%d hashes of %d KiB run at once, want %d", running.Load(), kib, want)
			}
			close(release)
			synctest.Wait()
		})
	}
}

func TestHasherSharesTimeAndNotTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, spent := newHasher(), map[string]*atomic.Int64{"costly": {}, "cheap": {}}
		h.maxWorkers = 1
		for tenant, cost := range map[string]time.Duration{"costly": 500 * time.Millisecond, "cheap": 10 * time.Millisecond} {
			for range 10 * time.Second / cost {
				_, err := h.submit(laneName{tenant: tenant}, false, 0, func() { time.Sleep(cost); spent[tenant].Add(int64(cost)) })
				must(t, err)
			}
		}
		if pass(10 * time.Second); time.Duration(spent["costly"].Load()-spent["cheap"].Load()).Abs() > time.Second {
			t.Errorf("the tenants had %v and %v", time.Duration(spent["costly"].Load()), time.Duration(spent["cheap"].Load()))
		}
		pass(10 * time.Second)
	})
}

func TestHasherLeavesACoreAndBoundsEachQueue(t *testing.T) {
	if testkit.RanCapped(t, 30) {
		return
	}
	synctest.Test(t, func(t *testing.T) {
		h, release, running := newHasher(), make(chan struct{}), new(atomic.Int64)
		defer close(release)
		fill := func(tenant string, doubtful bool) (taken int) {
			for ; ; taken++ {
				if _, err := h.submit(laneName{tenant: tenant}, doubtful, 0, func() { running.Add(1); <-release }); err != nil {
					wantError(t, err, ErrBusy)
					return taken
				} else if taken < maxHashers {
					synctest.Wait()
				}
			}
		}
		got := [...]int{fill("a", true) - h.maxWorkers, fill("a", false), fill("b", true)}
		if want := [...]int{1000, 10_000, 1000}; got != want {
			t.Errorf("the queues took %v, want %v", got, want)
		}
		if n := int(running.Load()); n < 1 || n > max(runtime.GOMAXPROCS(0)-1, 1) {
			t.Errorf("%d hashes run at once", n)
		}
	})
}

func TestRevocationDuringAHashWinsAndDoesNotWait(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.add("r1", quickHash(t, "chosen"))
		r.slowHashes()
		result, started := make(chan error), time.Now()
		go func() { result <- r.try(password("r1", "chosen"), time.Second) }()
		synctest.Wait()
		r.revoke("r1")
		r.granted("r1", registry.Rights{})
		if time.Since(started) != 0 {
			t.Error("others waited for the hash")
		}
		wantError(t, <-result, ErrRevoked)
	})
}
