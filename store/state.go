package store

import (
	"iter"
	"maps"

	"weir/internal/wire"
)

// Table is a named part of the mutable state. Names that begin with "store."
// are the store's own.
type Table string

// Change sets a key of a table. A nil Value deletes the key. The store keeps
// Value, so the caller must not change it afterwards.
type Change struct {
	Table Table
	Key   string
	Value []byte
}

// changeOverheadBytes stands for a change's lengths on disk and its map entry in memory.
const changeOverheadBytes = 32

func (c Change) size() int { return changeOverheadBytes + len(c.Table) + len(c.Key) + len(c.Value) }

func appendChange(b []byte, c Change) []byte {
	b = wire.AppendBytes(wire.AppendBytes(b, c.Table), c.Key)
	if c.Value == nil {
		return append(b, 0)
	}
	return wire.AppendBytes(append(b, 1), c.Value)
}

func readChange(r *wire.Reader) Change {
	c := Change{Table: Table(r.Text()), Key: r.Text()}
	if r.UpTo(1) == 1 {
		c.Value = append([]byte{}, r.Bytes()...)
	}
	return c
}

// state is every table as of the last commit. It lives in memory: the log holds
// its changes and a checkpoint now and then holds all of it.
type state struct {
	tables map[Table]map[string][]byte
	bytes  int64
}

func newState() state { return state{tables: map[Table]map[string][]byte{}} }

func (s *state) apply(c Change) {
	table := s.tables[c.Table]
	if old, ok := table[c.Key]; ok {
		s.bytes -= int64(Change{c.Table, c.Key, old}.size())
	}
	if c.Value == nil {
		delete(table, c.Key)
		return
	}
	if table == nil {
		table = map[string][]byte{}
		s.tables[c.Table] = table
	}
	table[c.Key] = c.Value
	s.bytes += int64(c.size())
}

// all yields a change for each key, in no order.
func (s *state) all(yield func(Change) bool) {
	for name, table := range s.tables {
		for key, value := range table {
			if !yield(Change{name, key, value}) {
				return
			}
		}
	}
}

// clone shares the values, which never change.
func (s *state) clone() state {
	out := state{tables: make(map[Table]map[string][]byte, len(s.tables)), bytes: s.bytes}
	for name, table := range s.tables {
		out.tables[name] = maps.Clone(table)
	}
	return out
}

// State returns a snapshot of a table, in no order. Do not change the values.
func (s *Store) State(table Table) iter.Seq2[string, []byte] {
	s.view.RLock()
	defer s.view.RUnlock()
	return maps.All(maps.Clone(s.view.state.tables[table]))
}

// StateRoom returns how many more bytes of state fit the store's budget. The
// store cannot know which changes can be refused, so it is for the callers
// that let state grow at a client's request to ask first.
func (s *Store) StateRoom() int64 { return s.sizes.state - s.stateBytes.Load() }

// MaxStateBytes returns the store's budget for state.
func (s *Store) MaxStateBytes() int64 { return s.sizes.state }
