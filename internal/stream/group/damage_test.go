package group

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"weir/internal/registry"
	"weir/store"
)

func TestALostSeekLeavesOneGroupOfTheName(t *testing.T) {
	r := newRig(t, 1)
	r.publish(jobs(0, 2, 1)...)
	g := r.add(queue(Settings{}), Start{From: "now"})
	before := []store.Change{g.definitionChange(g.id, &g.def, &g.selection.origin), progressChange(g.id, g.book, g.totals, g.letters)}
	check(t, g.Seek(Start{From: "start"}))
	// The disk loses the seek, and a later Set has written the definition under the new id.
	check(t, r.store.Apply(append(before, store.Change{Table: progressTable, Key: recordKey(g.id)})...))
	r.crash()
	equal(t, "groups that hold events", r.perTenant[registry.DefaultTenant], 1)
	equal(t, "it begins where it was last told to", payloads(r.take(r.join(r.group("g"), 10))), "0 1")
	equal(t, "definitions", r.records(definitionTable), 1)
}

func TestTwoGroupsOfOneNameBothStayIfEitherMayBeTheLater(t *testing.T) {
	r, def := newRig(t, 1), queue(Settings{})
	def.Filter = "jobs/old"
	g := r.add(def, Start{})
	r.publish(job("old", "o"))
	removed := []store.Change{g.definitionChange(g.id, &g.def, &g.selection.origin), progressChange(g.id, g.book, g.totals, g.letters)}
	check(t, r.Remove("", "g"))
	def.Filter = "jobs/new"
	other := fmt.Sprintf("g-%016x", r.add(def, Start{From: "now"}).id)
	r.publish(job("new", "n1"), job("new", "n2"))
	check(t, r.store.Apply(removed...))
	r.crash()
	equal(t, "the one that is behind", r.group("g").def.Filter, "jobs/old")
	check(t, r.Remove("", "g"))
	r.crash()
	equal(t, "the other keeps its new name, and its events", payloads(r.take(r.join(r.group(other), 10))), "n1 n2")
}

// progress returns the tables that stop at a lost change.
func (r *rig) progress() (records []store.Change) {
	check(r.t, r.store.Apply())
	for _, table := range ProgressTables() {
		for key, value := range r.store.State(table) {
			records = append(records, store.Change{Table: table, Key: key, Value: value})
		}
	}
	return records
}

func (r *rig) startFrom(progress []store.Change) {
	deletions := r.progress()
	for i := range deletions {
		deletions[i].Value = nil
	}
	check(r.t, r.store.Apply(append(deletions, progress...)...))
	r.crash()
}

func (r *rig) answerAll(m *Member, v Verdict) {
	for got := r.take(m); len(got) > 0; got = r.take(m) {
		r.answer(m, v, got...)
	}
	r.pass(time.Second)
}

func TestRedriveReachesTheLettersBehindThoseWhoseCountWasLost(t *testing.T) {
	r := newRig(t, 1)
	m := r.join(r.add(queue(Settings{}), Start{}), 100)
	r.publish(job("a", "early"))
	r.answerAll(m, DeadLetter)
	before := r.progress()
	// These are more than a group looks ahead.
	const uncounted = windowEntries + 2048
	for range uncounted / 256 {
		r.publish(slices.Repeat([]store.Event{job("b", "x")}, 256)...)
	}
	r.answerAll(m, DeadLetter)
	r.startFrom(before)

	m = r.join(r.group("g"), 100)
	r.answerAll(m, Ack)
	r.publish(job("c", "late"))
	r.answerAll(m, DeadLetter)
	counted, err := r.group("g").Redrive()
	check(t, err)
	equal(t, "letters that are counted", counted, 2)
	// The count runs out here, and the redrive must outlast a restart after that.
	first := r.take(m)
	r.answer(m, Ack, first...)
	r.pass(time.Second)
	equal(t, "letters still counted", r.group("g").letters.redriving, 0)
	r.crash()
	g := r.group("g")
	got := append(first, r.drain(r.join(g, 100))...)
	equal(t, "letters that come back", len(got), uncounted+2)
	equal(t, "the last", payloads(got[len(got)-1:]), "late")
	equal(t, "lost", g.Status().Lost, 0)
	_, err = g.Position()
	check(t, err)
}
