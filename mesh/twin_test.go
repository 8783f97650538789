package mesh

import (
	"errors"
	"slices"
	"testing"
	"time"

	"weir/internal/registry"
	"weir/internal/stream"
	"weir/store"
)

func continuing(b *box) { b.settings.ContinueAlone = true }

func (w *world) twins(adjust ...func(*box)) (hub, a, b *box) {
	hub = w.box("hub")
	a = hub.site("a", adjust...)
	b = w.box("b", adjust...).join(a, registry.Twin)
	b.awaitState("hub", Up)
	w.settle()
	return hub, a, b
}

func TestTwinsAcknowledgeOnlyWhatBothHaveAndEitherCarriesItUp(t *testing.T) {
	simulate(t, func(w *world) {
		hub, a, b := w.twins()
		equal(w.T, "the twin's authority", string(b.authority.secret), string(a.authority.secret))
		w.cut(a, hub)
		w.cut(b, hub)
		events := a.publish("x", numbered("", 100)...)
		equal(w.T, "events on the twin's disk at the acknowledgement", b.store.Head(), 100)
		a.crash()
		w.heal(b, hub)
		hub.holds(events)
		equal(w.T, "their site", hub.streams.Site(hub.sightings()[0].lane), "a")
	})
}

func TestTwinsSendEachEventUpOnceAndBothFreeIt(t *testing.T) {
	simulate(t, func(w *world) {
		hub, a, b := w.twins(forgetful)
		first := a.publish("x", numbered("a", 100)...)
		hub.holds(first)
		hub.holds(first, b.publish("x", numbered("b", 100)...))
		equal(w.T, "events carried up", hub.link("a").Carried+hub.link("b").Carried, 200)
		equal(w.T, "the site of the second twin's events", hub.streams.Site(hub.sightings()[199].lane), "a")
		w.eventually("both have freed them", func() bool { return a.store.Stats().Events+b.store.Stats().Events == 0 })
		hub.publish("$site/a/do", "it")
		w.settle()
		equal(w.T, "both have the command", slices.Contains(a.labels(), "it") && slices.Contains(b.labels(), "it"), true)
	})
}

func TestLoneTwinRefusesUntilTheOtherIsBack(t *testing.T) {
	simulate(t, func(w *world) {
		_, a, b := w.twins()
		w.cut(a, b)
		done, err := a.submit(store.Event{Topic: "x", Payload: []byte("in between")})
		check(w.T, err)
		time.Sleep(time.Minute)
		if err := a.try(store.Event{Topic: "x"}); len(done) > 0 || !errors.Is(err, store.ErrAlone) || !a.status().Refusing {
			w.Fatalf("alone, a twin has given %d answers, and then %v", len(done), err)
		}
		w.heal(a, b)
		check(w.T, <-done)
		b.holds([]string{"in between"}, a.publish("x", "after"))
	})
}

func TestLoneTwinContinuesWithAWarningAndIsNotFilledByTheDead(t *testing.T) {
	simulate(t, func(w *world) {
		hub, a, b := w.twins(continuing)
		a.crash()
		events := b.pour("x", "", 400)
		hub.holds(events)
		equal(w.T, "the hub is told", hub.link("b").Report.Alone, true)
		a.start()
		w.eventually("the twin is in step", func() bool { return !b.status().Self.Alone })
		last := b.publish("x", "last")
		equal(w.T, "the twin's end at the acknowledgement", a.store.Position(b.sightings()[0].lane).End, 401)
		hub.holds(events, last)
		equal(w.T, "events lost", a.store.Stats().MissingEvents, 0)
	})
}

func TestDeadTwinIsReplacedUnderItsName(t *testing.T) {
	simulate(t, func(w *world) {
		hub, a, b := w.twins()
		first := a.publish("x", "first")
		a.crash()
		successor := w.box("a").join(b, registry.Twin)
		successor.awaitState("hub", Up)
		w.settle()
		w.cut(b, hub)
		hub.holds(first, b.publish("x", "second"))
	})
}

func TestEventThatTheTwinCouldNotCopyIsRefused(t *testing.T) {
	simulate(t, func(w *world) {
		a := w.box("a", roomy)
		b := w.box("b").join(a, registry.Twin)
		w.settle()
		if err := a.try(bulky("x", "large", b.store.MaxWriteBytes())); !errors.Is(err, stream.ErrTooLarge) {
			w.Fatalf("got %v", err)
		}
		check(w.T, a.try(bulky("x", "largest", b.streams.MaxEventBytes()-100)))
		b.holds([]string{"largest"})
	})
}

func TestTwinCarriesUpWhatTheOtherHasLostToARestore(t *testing.T) {
	simulate(t, func(w *world) {
		hub, a, b := w.twins()
		old := a.backup()
		w.settle()
		w.cut(a, hub)
		w.cut(b, hub)
		events := a.publish("x", numbered("", 10)...)
		a.restore(old)
		w.heal(a, hub)
		time.Sleep(10 * time.Second)
		w.heal(b, hub)
		hub.holds(events)
	})
}

// Or the second run's events would overtake what the hub still lacks of the first's.
func TestTwinCarriesUpADeadRunWhoseLinkOutlastsTheNextRun(t *testing.T) {
	simulate(t, func(w *world) {
		hub, a, b := w.twins()
		hub.holds(b.publish("x", "first"))
		w.settle()
		duty := func() duty { return a.plan.Load().route(hub.sightings()[0].lane).duties[hub.store.Origin().Node] }
		equal(w.T, "the duty while the twin runs", duty(), watch)
		b.crash()
		b.start()
		time.Sleep(tickInterval + tickInterval/2)
		b.stop()
		time.Sleep(tickInterval + tickInterval/2)
		equal(w.T, "the dead link", a.link("b").State, Up)
		equal(w.T, "the duty after both runs", duty(), carry)
	})
}

func TestCommandThatOnlyTheTwinCanCarryOutlastsAFullDisk(t *testing.T) {
	simulate(t, func(w *world) {
		_, a, b := w.twins(continuing)
		far := a.site("far")
		w.settle()
		a.stop()
		command := b.publish("$site/far/do", "it")
		equal(w.T, "events taken", len(b.pour("x", "", 400)), 400)
		a.start()
		far.holds(command)
	})
}
