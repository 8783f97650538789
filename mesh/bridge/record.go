package bridge

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"time"

	"weir/store"
)

// Each table is keyed by a bridge's name, and holds JSON.
const (
	definitionTable store.Table = "bridge.definitions"
	outTable        store.Table = "bridge.out"
	inTable         store.Table = "bridge.in"
)

type definitionRecord struct {
	Definition
	Sealed []byte `json:"sealed"`
}

// outRecord is how far a bridge has got in this node's log.
type outRecord struct {
	Counts
	// Cursor is the position before which every event is settled.
	Cursor store.Pos `json:"cursor"`
	// Spans has the events between Cursor and Scanned that the bridge is owed, in the order of their beginnings.
	Scanned store.Pos `json:"scanned"`
	Spans   []span    `json:"spans"`
	// Lapsed has the events that were past their age, though still on disk, when the bridge was told where to begin.
	Lapsed lapsed `json:"lapsed,omitempty"`
	// Scope names its checkpoints in JetStream. It is new whenever the bridge is told where to begin.
	Scope string `json:"scope"`
	// LossesTo has, for each lane whose checkpoint there has had gaps, the number up to which they are counted.
	LossesTo map[string]store.Seq `json:"losses_to,omitempty"`
}

// inRecord is how far a bridge has got on the other side.
type inRecord struct {
	Counts
	// Subscribed is what the session at an MQTT broker holds.
	Subscribed []string `json:"subscribed,omitempty"`
	// Next is the first sequence number of a JetStream stream that is not dealt with, or zero to begin at its end.
	// It is only ever written together with the events before it. Created tells that stream from another of its name.
	Next    uint64    `json:"next,omitempty"`
	Created time.Time `json:"created,omitzero"`
}

// records is all that is stored of one bridge.
type records struct {
	Definition
	out outRecord
	in  inRecord
}

func encode[T any](value T) []byte {
	b, _ := json.Marshal(value) // strings, numbers and times of this era never fail
	return b
}

func (s *Service) changesFor(r records) []store.Change {
	return []store.Change{
		{Table: definitionTable, Key: r.Name, Value: encode(definitionRecord{r.Definition, s.vault.seal(r.Name, r.Secrets)})},
		{Table: outTable, Key: r.Name, Value: encode(r.out)},
		{Table: inTable, Key: r.Name, Value: encode(r.in)},
	}
}

func removal(name string) []store.Change {
	return []store.Change{{Table: definitionTable, Key: name}, {Table: outTable, Key: name}, {Table: inTable, Key: name}}
}

func loadTable[T any](st *store.Store, table store.Table) (map[string]T, error) {
	all := map[string]T{}
	for name, value := range st.State(table) {
		var record T
		if err := json.Unmarshal(value, &record); err != nil {
			return nil, fmt.Errorf("reading bridge %q from %s: %w", name, table, err)
		}
		all[name] = record
	}
	return all, nil
}

// certificatesIn leaves out a private key that came in the same file, which would be stored unsealed and shown.
// Text that has no certificate at all is for the check to refuse.
func certificatesIn(text string) string {
	var kept []byte
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			kept = append(kept, pem.EncodeToMemory(block)...)
		}
	}
	if kept == nil {
		return text
	}
	return string(kept)
}
