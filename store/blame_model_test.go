package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

// mishaps puts a store through damage, repairs, late arrivals and remade summaries, and knows what is where.
// Every block has one event.
type mishaps struct {
	*Store
	t      *testing.T
	random *rand.Rand
	lanes  []Lane
	// log is indexed by position.
	log  []*Block
	lost map[Pos]bool
}

func newMishaps(t *testing.T, seed uint64) *mishaps {
	m := &mishaps{Store: openStore(t, Options{}), t: t, random: rand.New(rand.NewPCG(seed, 0)), lost: map[Pos]bool{}}
	for i, stream := range []StreamID{1, 1, 2} {
		m.lanes = append(m.lanes, Lane{Origin{NodeID(2 + i), 1}, Destination{Stream: stream}})
	}
	return m
}

// block has a payload that tells it from every other on disk, a copy included.
func (m *mishaps) block(lane Lane, seq Seq) *Block {
	var events eventWriter
	events.append(&Event{Topic: "a/b", Payload: noise(len(m.log), 2000)})
	b := &Block{Header: Header{Lane: lane, First: seq, Count: 1}}
	check(m.t, b.setBody(events.body))
	return b
}

func (m *mishaps) commit(b *Block, err error) {
	check(m.t, errors.Join(err, m.Apply()))
	if m.Head() > Pos(len(m.log)) {
		m.log = append(m.log, b)
	}
}

func (m *mishaps) receive(lane Lane, seq Seq) {
	b := m.block(lane, seq)
	m.commit(b, m.Receive(m.t.Context(), b, nil))
}

func (m *mishaps) skip(lane Lane, seq Seq) {
	check(m.t, errors.Join(m.Skip(m.t.Context(), Gap{lane, Range{seq, seq + 1}, GapElsewhere}, nil), m.Apply()))
}

func (m *mishaps) repair(pos Pos) {
	b := m.block(m.log[pos].Lane, m.log[pos].First)
	m.commit(b, m.Repair(b))
}

// restart damages some blocks meanwhile, and may have the summaries of their generations made again.
func (m *mishaps) restart(remake bool, damaged ...Pos) {
	check(m.t, m.Close())
	for _, pos := range damaged {
		if m.lost[pos] {
			continue
		}
		dir := m.view.chain[m.view.indexOf(pos)].dir
		rewrite(m.t, largest(m.t, dir, ".vlog"), func(data []byte) { data[bytes.Index(data, noise(int(pos), 2000)[100:])] ^= 4 })
		if m.lost[pos] = true; remake {
			check(m.t, os.RemoveAll(filepath.Join(dir, sealFile)))
		}
	}
	m.Store = openStore(m.t, Options{Dir: m.dir})
	check(m.t, (&scrubber{Store: m.Store}).pass())
}

func (m *mishaps) step() {
	lane := m.lanes[m.random.IntN(len(m.lanes))]
	switch p, choice := m.Position(lane), m.random.IntN(8); {
	case choice == 0:
		m.skip(lane, p.End)
	case choice == 1 && len(p.Gaps) > 0:
		m.receive(lane, p.Gaps[m.random.IntN(len(p.Gaps))].First)
	case choice <= 4 && len(m.lost) > 0:
		if pos := Pos(m.random.IntN(len(m.log))); m.lost[pos] {
			m.repair(pos)
		}
	default:
		m.receive(lane, p.End)
	}
}

// truth counts a stream's damaged events between two positions, and those of them that have no later copy there.
func (m *mishaps) truth(stream StreamID, from, to Pos) (damaged, missing uint64) {
	for pos := from; pos < to; pos++ {
		b := m.log[pos]
		if !m.lost[pos] || b.Lane.Stream != stream {
			continue
		}
		copied := false
		for at := pos; at < to; at++ {
			copied = copied || !m.lost[at] && m.log[at].Lane == b.Lane && m.log[at].First == b.First
		}
		if damaged++; !copied {
			missing++
		}
	}
	return damaged, missing
}

func (m *mishaps) checkReader(stream StreamID, q Query) {
	m.t.Helper()
	from, blame := q.From, m.Blame(stream)
	var told, toldMissing uint64
	for q.From < q.To {
		page, err := m.Read(q)
		check(m.t, err)
		damaged, repaired, err := blame.Share(m.t.Context(), q, page)
		check(m.t, err)
		told, toldMissing, q.From = told+damaged, toldMissing+damaged-repaired, page.Next
	}
	if damaged, missing := m.truth(stream, from, q.To); told < damaged || toldMissing < missing {
		m.t.Errorf("stream %d, from %d to %d: told of %d damaged and %d missing, but there are %d and %d", stream, from, q.To, told, toldMissing, damaged, missing)
	}
}

func TestBlameNeverTellsOfTooFew(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := newMishaps(t, seed)
			m.receive(m.lanes[0], 0)
			for range 5 {
				for range 16 {
					m.step()
				}
				var damaged []Pos
				for range 3 {
					damaged = append(damaged, Pos(len(m.log)-1-m.random.IntN(min(len(m.log), 12))))
				}
				m.restart(m.random.IntN(2) == 0, damaged...)
				for from := range m.Head() {
					q := Query{From: from, To: m.Head() - Pos(m.random.IntN(2)), MaxBytes: m.random.IntN(2)}
					m.checkReader(StreamID(1+m.random.IntN(2)), q)
				}
			}
		})
	}
}

// A summary that is made again counts a lost block, but takes its range from the intact ones.
func TestCopyForAnotherGenerationDoesNotExcuseALossOutsideARemadeRange(t *testing.T) {
	t.Run("the lost block came late", func(t *testing.T) {
		m := newMishaps(t, 0)
		lane := m.lanes[0]
		m.skip(lane, 0)
		m.receive(lane, 1)
		m.receive(lane, 0)
		m.skip(lane, 2)
		m.receive(lane, 3)
		m.restart(true, 1)
		m.receive(lane, 2)
		m.restart(false, 3)
		m.repair(3)
		m.checkReader(lane.Stream, Query{To: m.Head()})
	})
	t.Run("only a copy followed it", func(t *testing.T) {
		m := newMishaps(t, 0)
		lane := m.lanes[0]
		m.receive(lane, 0)
		m.receive(lane, 1)
		m.restart(false, 0, 1)
		m.receive(lane, 2)
		m.receive(lane, 3)
		m.repair(0)
		m.restart(true, 3)
		m.repair(1)
		m.checkReader(lane.Stream, Query{To: m.Head()})
	})
}
