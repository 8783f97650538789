package stream

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"weir/internal/registry"
	"weir/store"
)

func (s *diskSite) journal(topic string) (entries []entry) {
	check(s.t, s.store.Apply())
	q := store.Query{From: s.store.Floor(), Want: func(h *store.Header) bool { return h.Lane.Stream == registry.SecurityID }}
	for q.From < s.store.Head() {
		page, err := s.store.Read(q)
		check(s.t, err)
		for _, b := range page.Blocks {
			for _, e := range b.Events {
				if e.Topic == topic {
					entries = append(entries, entry{})
					check(s.t, json.Unmarshal(e.Payload, &entries[len(entries)-1]))
				}
			}
		}
		q.From = page.Next
	}
	return entries
}

// crash goes on from the files as they are at this instant.
func (s *diskSite) crash(image string) {
	check(s.t, os.CopyFS(image, os.DirFS(s.dir)))
	s.stop()
	s.dir = image
	s.start()
}

func accountedFor(entries []entry) (total int) {
	for _, e := range entries {
		total += 1 + int(e.Omitted)
	}
	return total
}

func TestAChangeIsOnDiskWhenRecordReturns(t *testing.T) {
	image, s := t.TempDir(), newDiskSite(t)
	note := Note{Actor: "token:laptop", Address: "192.0.2.7:1", Action: "device.add", Tenant: "acme", Site: "branch", Object: "router", Detail: "a \"line\"\n"}
	s.Record(note)
	s.crash(image)
	entries := s.journal(changeTopic)
	equal(t, "entries", len(entries), 1)
	equal(t, "the note", entries[0].Note, note)
}

// fillLog cuts the site off, and leaves no room for another event.
func (s *diskSite) fillLog() {
	s.cut(1)
	random, who := rand.NewChaCha8([32]byte{}), s.directory.Operator("", false)
	for size := 1 << 20; size >= 16; {
		var b Batch
		e := store.Event{Topic: "a", QoS: 1, Payload: make([]byte, size)}
		_, err := random.Read(e.Payload)
		if err = errors.Join(err, s.Add(&b, who, &e), s.Submit(&b, nil, nil)); errors.Is(err, store.ErrFull) {
			size /= 4
		} else {
			check(s.t, err)
		}
	}
}

func TestChangesOnAFullDiskSurviveARestartInOrder(t *testing.T) {
	s, random := newDiskSite(t), rand.NewChaCha8([32]byte{1})
	s.fillLog()
	const changes = 40
	detail := make([]byte, maxChangeDetailBytes/2)
	for n := range changes {
		_, err := random.Read(detail)
		check(t, err)
		s.Record(Note{Action: "device.add", Object: fmt.Sprint(n), Detail: fmt.Sprintf("%x", detail)})
	}
	equal(t, "some had to wait", len(s.journal(changeTopic)) < changes, true)
	s.stop()
	s.start()
	s.heal()
	s.until("the last change is in the log", func() bool {
		s.flushJournal(false)
		s.changes.mu.Lock()
		defer s.changes.mu.Unlock()
		return len(s.changes.waiting) == 0
	})
	// Retention may have taken those that went in before, but what is left has no hole.
	entries := s.journal(changeTopic)
	equal(t, "some are left", len(entries) > 0, true)
	for i, e := range entries {
		equal(t, "change", e.Object, fmt.Sprint(changes-len(entries)+i))
	}
}

func TestUpTo256KiBOfChangesWaitOnAFullDiskAndTheRestAreCounted(t *testing.T) {
	s := newDiskSite(t)
	s.fillLog()
	const entryBytes, limit, far = 4096, 256 << 10 / 4096, 5000
	e := newEntry(Note{Action: "device.add", Detail: "x"}, 1)
	e.Detail = strings.Repeat("x", 1+entryBytes-len(e.payload()))
	for n := 1; n <= far; {
		if err := s.submitChange(e); err == nil && n == 1 {
			continue // there was room for that much after all
		} else if !errors.Is(err, store.ErrFull) {
			t.Fatalf("change %d: %v", n, err)
		}
		s.changes.mu.Lock()
		waiting, counted := len(s.changes.waiting), 0
		if last := s.changes.last; last != nil {
			counted = accountedFor([]entry{*last})
		}
		s.changes.mu.Unlock()
		equal(t, "waiting and counted", [...]int{waiting, counted}, [...]int{min(n, limit), max(n-limit, 0)})
		n++
	}
}

func TestABurstOf200RefusalsIsWrittenOfWhich20FromOneAddress(t *testing.T) {
	st := newNode(t, "hub").store
	for format, limit := range map[string]int{"192.0.2.1:%d": 20, "[2001:db8::%x]:1": 20, "[2001:db8:0:%x::1]:1": 200} {
		s, written := new(Service), 0 // with nothing that ticks
		s.refusals.init(st)
		for n := 1; n <= 10_000; n++ {
			s.RecordRefusal(Note{Address: fmt.Sprintf(format, n), Actor: fmt.Sprint("guess", n)})
			written, s.refusals.ready = written+len(s.refusals.ready), nil
			equal(t, "written from "+format, written, min(n, limit))
		}
	}
}

func TestAFloodOfRefusalsIsCountedAndHidesNoOtherSource(t *testing.T) {
	s := newDiskSite(t)
	const flood = 10_000
	for n := range flood {
		s.RecordRefusal(Note{Address: fmt.Sprintf("[2001:db8::%x]:1", n), Actor: fmt.Sprint("guess", n), Detail: "wrong password"})
	}
	s.RecordRefusal(Note{Address: "192.0.2.7:1", Actor: "device:router", Detail: "expired"})
	s.until("the other source is written", func() bool {
		return slices.ContainsFunc(s.journal(refusedTopic), func(e entry) bool { return e.Actor == "device:router" })
	})
	s.stop()
	s.start()
	entries := s.journal(refusedTopic)
	equal(t, "refusals accounted for", accountedFor(entries), flood+1)
	if len(entries) > sourceBurst+5 {
		t.Errorf("%d entries were written", len(entries))
	}
}

func TestRefusalsFromManySourcesAreBounded(t *testing.T) {
	s := newDiskSite(t)
	const sources = 5 * maxSources
	for n := range sources {
		s.RecordRefusal(Note{Address: fmt.Sprintf("10.0.%d.%d:1", n/256, n%256), Detail: strings.Repeat("é", 1000)})
	}
	s.refusals.mu.Lock()
	remembered := len(s.refusals.sources)
	s.refusals.mu.Unlock()
	s.stop()
	s.start()
	entries := s.journal(refusedTopic)
	equal(t, "refusals accounted for", accountedFor(entries), sources)
	if detail := entries[0].Detail; len(entries) > promptBurst+summaryBurst+1 || remembered > maxSources+1 || len(detail) > maxRefusalDetailBytes+3 || !utf8.ValidString(detail) {
		t.Errorf("%d entries were written for %d sources, with details such as %q", len(entries), remembered, detail)
	}
}

func TestRefusalsTakeAtMostA64thOfTheDiskInAMonth(t *testing.T) {
	st := newNode(t, "hub").store
	synctest.Test(t, func(t *testing.T) {
		s := new(Service) // with nothing that ticks
		s.refusals.init(st)
		flood := func(span time.Duration) (written int64) {
			for end, n := time.Now().Add(span), 0; time.Now().Before(end); n++ {
				s.RecordRefusal(Note{Address: fmt.Sprintf("192.0.2.%d:1", n%50), Actor: fmt.Sprint("guess", n)})
				s.refusals.summarise(false)
				written, s.refusals.ready = written+int64(len(s.refusals.ready)), nil
				time.Sleep(5 * time.Minute)
			}
			return written
		}
		flood(5 * 24 * time.Hour) // spends the bursts
		written, allowed := flood(30*24*time.Hour), int64(store.MinDisk/64/refusalBytes)
		near(t, "entries in a month", written, allowed, 0.01)
		equal(t, "within the share", written <= allowed, true)
	})
}

func TestAChangeKeeps4KiBOfItsDetail(t *testing.T) {
	s := newDiskSite(t)
	for i, size := range []int{4096, 4097, 1 << 20} {
		s.Record(Note{Action: "device.import", Detail: strings.Repeat("x", size)})
		equal(t, fmt.Sprint("what is kept of ", size, " bytes"), strings.Count(s.journal(changeTopic)[i].Detail, "x"), 4096)
	}
}
