// Package group lets applications consume a stream as a group: in the order of its partitions, or as a queue with
// retries and dead letters. A group copies no events. It remembers cursors into the log and the few events before
// them that are unsettled, so its memory does not grow with what waits.
package group

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"weir/internal/registry"
	"weir/internal/wake"
	"weir/store"
)

const (
	// retryInterval follows a read or a write that has failed.
	retryInterval = time.Second
	// unhurried is how often a group that nobody is consuming looks at new events.
	unhurried = 200 * time.Millisecond
)

// The kinds of work that can be in trouble.
const (
	reading = iota
	saving
	burying
	kindsOfWork
)

// Group is one consumer group.
type Group struct {
	service          *Service
	name, streamName string
	// holder names the group to whoever asks what fills the disk.
	holder       string
	key          registry.PartitionKey
	letterStream store.StreamID

	claim   atomic.Pointer[claim]
	unclaim func()
	// bell wakes the group's goroutine.
	bell wake.Bell

	// work is held to read the log or write the state, and is taken before mu. The fields below
	// it change only under both, so either is enough to read them.
	work sync.Mutex
	// id is new after each seek, which thus replaces any amount of stored state in one small write.
	id        uint64
	selection selection
	letters   letters
	// stored has the chunks that may have a record.
	stored map[store.Pos]struct{}
	gone   error
	*book

	// mu is never held while the disk is read or written.
	mu      sync.Mutex
	def     Definition
	totals  Totals
	members []*Member
	pullers map[pullerKey]*Member
	// round and then suspects have the members that may have room, in the order in which they are served.
	round, suspects []*Member
	serial          uint64
	// charged is how many entries count against the tenant.
	charged int
	// changed and moved say that a save is due, soon or in a while.
	changed, moved     bool
	savedAt, nextCheck store.Instant
	// wakeAt is when the goroutine wakes by itself.
	wakeAt, nextBurial store.Instant
	trend              trend
	troubles           [kindsOfWork]error
}

func (s *Service) newGroup(id uint64) *Group {
	return &Group{
		service: s, id: id, selection: selection{streams: s.streams}, stored: map[store.Pos]struct{}{},
		bell: wake.NewBell(), pullers: map[pullerKey]*Member{},
		// No receipt from before a restart may be good for a later delivery.
		serial:    rand.Uint64() >> 1,
		nextCheck: never, trend: trend{next: never},
	}
}

// derive fills in what follows from the definition, and claims the whole stream until a save says better.
func (g *Group) derive() {
	g.name, g.streamName, g.holder = g.def.Name, g.def.Stream, "group "+g.def.Name
	if g.def.Tenant != registry.DefaultTenant {
		g.holder += " of tenant " + g.def.Tenant
	}
	g.selection.site, g.selection.filter = splitSite(g.def.Filter)
	if g.selection.stream == g.letterStream {
		g.selection.own = g.letterPrefix()
	}
	g.claimAll()
	g.unclaim = g.service.store.Keep(g.keep)
}

func (g *Group) lock() store.Instant {
	g.mu.Lock()
	return g.service.now()
}

// unlock hands out whatever a change has freed, and sees to it that the change is saved.
func (g *Group) unlock(now store.Instant) {
	if g.gone == nil {
		g.dispatch(now)
	}
	if g.nextSave() < g.wakeAt {
		g.wakeAt = 0
		g.poke()
	}
	g.mu.Unlock()
}

func (g *Group) poke() { g.bell.Ring() }

func (g *Group) run() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var logged string
	for {
		more, wait, grown, err := g.step()
		if errors.Is(err, errStopped) {
			return
		} else if err != nil {
			if err.Error() != logged {
				g.service.log.Error("a group is in trouble, and tries again each second", "group", g.name, "error", err)
			}
			logged, grown, wait = err.Error(), nil, min(wait, retryInterval)
		}
		if more {
			continue
		}
		timer.Reset(wait)
		select {
		case <-g.bell:
		case <-grown:
		case <-timer.C:
		}
	}
}

var errStopped = errors.New("stopped")

// step does a bounded part of all that is to be done. Unless there is more, it says how long to wait, or for what.
func (g *Group) step() (more bool, wait time.Duration, grown <-chan struct{}, err error) {
	g.work.Lock()
	defer g.work.Unlock()
	if g.gone != nil {
		return false, 0, nil, errStopped
	}
	counted := g.tally
	more, scanErr := g.scan()
	now := g.lock()
	g.fireTimers(now)
	g.checkMembers(now)
	more = g.dropExpired(now) || more
	g.sampleLag(now)
	g.changed = g.letters.age(now, g.tally) || g.changed
	burialDue := len(g.dying) > 0 && g.nextBurial <= now
	g.unlock(now)

	var buryErr, saveErr error
	if burialDue {
		var left bool
		left, buryErr = g.bury()
		more = more || left
	}
	now = g.lock()
	saveDue := g.nextSave() <= now
	if g.unlock(now); saveDue {
		saveErr = g.save(burial{})
	}
	now = g.lock()
	defer g.mu.Unlock()
	if buryErr != nil {
		g.nextBurial = now.Add(retryInterval)
	}
	g.wakeAt, err = g.nextWork(now), errors.Join(scanErr, buryErr, saveErr)
	if (len(g.members) == 0 || g.def.Paused) && g.tally != counted && g.tally == g.service.store.Head() {
		return false, min(g.wakeAt.Sub(now), unhurried), nil, err
	}
	return more, g.wakeAt.Sub(now), g.service.store.Await(g.tally), err
}

// nextWork returns when there is next something to do, if nothing happens before.
func (g *Group) nextWork(now store.Instant) store.Instant {
	next := min(now.Add(time.Hour), g.nextSave(), g.nextCheck, g.nextExpiry, g.trend.next, g.letters.eraEnd())
	if e := g.timers.top(); e != nil {
		next = min(next, e.due)
	}
	if len(g.dying) > 0 {
		next = min(next, g.nextBurial)
	}
	for _, t := range g.tracks {
		if len(t.delays.spans) > 0 {
			// The system's clock may be set meanwhile.
			next = min(next, t.delays.nextRelease(now), now.Add(delayHorizon))
		}
	}
	return max(next, now+1)
}

// Definition returns the group as it is now, with its defaults filled in.
func (g *Group) Definition() Definition {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.def
}

// Set changes the settings, durably. change must not call the group.
func (g *Group) Set(change func(*Settings)) error {
	g.work.Lock()
	defer g.work.Unlock()
	def := g.Definition()
	change(&def.Settings)
	if def.Settings = def.Settings.withDefaults(); g.gone != nil {
		return g.gone
	} else if err := def.Settings.check(); err != nil {
		return err
	} else if err := g.service.store.Apply(g.definitionChange(g.id, &def, &g.selection.origin)); err != nil {
		return fmt.Errorf("saving group %q: %w", g.name, err)
	}
	now := g.lock()
	defer g.unlock(now)
	if g.def.Paused && !def.Paused {
		for _, t := range g.tracks {
			t.progressed = now
		}
		g.trend = trend{next: never}
	}
	g.def.Settings = def.Settings
	g.stirAll()
	g.poke()
	return nil
}

// stop ends the group's work and wakes its members. It is called with the work lock.
func (g *Group) stop(why error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.gone = why
	g.charge(0)
	for _, m := range g.members {
		m.rung = false // one with no room never takes until it runs dry
		m.ring()
	}
	g.poke()
}
