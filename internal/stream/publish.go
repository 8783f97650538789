package stream

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"weir/internal/auth"
	"weir/internal/topic"
	"weir/store"
)

// The reasons for refusing an event. Their text follows the topic in a message.
var (
	ErrInvalidTopic  = errors.New("invalid topic")
	ErrUndeliverable = errors.New("undeliverable command")
	ErrInvalidDelay  = errors.New("invalid delay")
	ErrForbidden     = errors.New("not permitted")
	ErrTooLarge      = errors.New("too large for the twin's disk: raise --max-disk there")
	ErrRetainedFull  = errors.New("retained values have used up their share of the disk: clear some, or raise --max-disk")
)

const (
	// batchBytes is the size at which a batch is full.
	batchBytes = 256 << 10
	// eventMarginBytes is what a write may hold besides its largest event.
	eventMarginBytes = 2 * batchBytes
)

// MaxEventBytes returns the size of the largest event that this node's disk allows.
func (s *Service) MaxEventBytes() int { return s.store.MaxWriteBytes() - eventMarginBytes }

// LimitToTwin refuses the events that a twin with this largest write could not copy. Zero lifts the limit.
func (s *Service) LimitToTwin(maxWriteBytes int) { s.twinWriteBytes.Store(int64(maxWriteBytes)) }

// Check reports why a client may not publish an event.
func (s *Service) Check(who *auth.Identity, e *store.Event) error {
	_, _, err := s.address(who, e)
	return err
}

// address checks an event, and returns the topic to store and, for a command, the site.
func (s *Service) address(who *auth.Identity, e *store.Event) (site, name string, err error) {
	if err := topic.CheckName(e.Topic); err != nil {
		return "", "", fmt.Errorf("%w: %w", ErrInvalidTopic, err)
	}
	if err := checkDelay(e); err != nil {
		return "", "", err
	}
	if e.Topic[0] == '$' {
		if isBridgeState(e) && who.MayCommand(e.Topic) {
			return "", e.Topic, nil
		}
		if first, _, _ := strings.Cut(e.Topic, "/"); first == SiteLevel {
			return s.addressCommand(who, e.Topic)
		} else if Reserved(first) || first == sysLevel || first == JournalLevel || first == DeadLevel {
			return "", "", fmt.Errorf("%w: topics under %s belong to the node", ErrForbidden, first)
		}
	}
	if !who.MayPublish(e.Topic) {
		return "", "", ErrForbidden
	}
	return "", e.Topic, nil
}

// Reserved reports whether a first level has a meaning of its own in a filter, and so cannot begin a topic.
func Reserved(level string) bool {
	return level == "$share" || level == "$replay" || level == SiteLevel || level == "$group"
}

// isBridgeState recognises the note that a Mosquitto bridge leaves about itself,
// by default and in its will. Refusing it would refuse the bridge.
// It needs no grant, so it has no room for anything else.
func isBridgeState(e *store.Event) bool {
	return e.Client != "" && len(e.Payload) <= 1 && len(e.Properties) == 0 && e.Topic == "$SYS/broker/connection/"+e.Client+"/state"
}

// Add checks an event and puts it in a batch that is not full. Every front end
// publishes through here, once Publisher.Turn allows. It sets the event's Device.
func (s *Service) Add(b *Batch, who *auth.Identity, e *store.Event) error {
	if b.Len() == 0 && b.who != nil && b.who != who {
		b.Reset() // it remembers a publisher whose events were all refused
	}
	site, name, err := s.address(who, e)
	if err != nil {
		return err
	}
	if limit := s.twinWriteBytes.Load(); limit > 0 && int64(size(e)+eventMarginBytes) > limit {
		return ErrTooLarge
	}
	t := s.registry.Topology()
	def, err := b.streamFor(t, who.Tenant, name)
	if err != nil {
		return err
	}
	if e.Device = who.Name; b.who == nil {
		b.who, b.hash = who, hashKey(publisherOf(e))
	}
	entry := store.Entry{Destination: store.Destination{Stream: def.ID, Reach: def.Reach()}, Event: *e}
	if entry.Topic = name; site != "" {
		// The name outlives the client's buffer, as part of a lane.
		entry.Reach, entry.Site = store.ReachSite, strings.Clone(site)
	}
	if b.place(&entry, &def); len(b.entries) == 0 {
		b.routes = s.routes().accepting[who.Tenant]
	}
	if b.routes != nil {
		return s.addRouted(b, who.Tenant, entry, nil)
	}
	if e.Retain && !s.reserve(b, who.Tenant, localTopic(t, entry.Destination, name), &entry.Event) {
		return ErrRetainedFull
	}
	b.entries, b.dedupes = append(b.entries, entry), b.dedupes || def.DedupeWindow > 0
	b.count(&entry.Event)
	return nil
}

// Submit queues a batch, together with state changes, as store.Submit does. done
// waits at the store's gate. It resets the batch unless it fails.
// It leaves out the resends that a stream removes, and done then vouches for the events that they repeat.
func (s *Service) Submit(b *Batch, changes []store.Change, done func(error)) (err error) {
	if w := (store.Write{Entries: b.entries, Changes: changes, Done: done, Gated: true}); b.dedupes {
		err = s.submitOnce(b, w)
	} else {
		err = s.submit(b, w)
	}
	if err != nil {
		return err
	}
	if len(b.entries) > 0 {
		s.chargeDisk(b.who, b)
		s.tally(b)
	}
	b.Reset()
	return nil
}

func (s *Service) submit(b *Batch, w store.Write) error {
	if b.run != nil {
		b.run.arrange(&w)
	}
	if b.retains {
		return s.submitRetained(b.who.Tenant, w)
	}
	return s.store.Submit(w)
}

func (s *Service) tally(b *Batch) {
	m, bytes := s.meterOf(b.who.Tenant), b.MeteredBytes()
	events := uint64(b.Len())
	b.tallyRoutes()
	s.accepted.Add(events)
	s.activities.of(b.who.Tenant, b.who.Name).publish(events, time.Now())
	m.events.Add(events)
	m.bytes.Add(uint64(bytes))
}
