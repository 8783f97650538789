//go:build linux

package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"weir/test/faults/internal/check"
)

// get gives each JSON value of an answer on the node's local socket, which no fault of the network touches.
func get[T any](n *node, path string) (values []T) {
	n.t.Helper()
	n.requireRunning()
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(n.data(), "api.sock"))
	}
	client := http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}, Timeout: patience}
	response, err := client.Get("http://weir" + path)
	must(n.t, err)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answers %s with %s", n.Name, path, response.Status)
	}
	for lines := json.NewDecoder(response.Body); err == nil && lines.More(); {
		var value T
		err = lines.Decode(&value)
		values = append(values, value)
	}
	must(n.t, errors.Join(err, response.Body.Close()))
	return values
}

type audit struct {
	Lanes []struct {
		Lane, Stream            string
		Accepted, Held, Damaged int
		Gaps                    []struct{ Events int }
	}
	DamagedChanges int `json:"damaged_changes"`
	Problems       []string
}

// audit notes lost changes at once, since a restore would take the node's memory of them.
func (m *mesh) audit(n *node) audit {
	a := get[audit](n, "/v1/audit")[0]
	if a.DamagedChanges > 0 {
		m.record.write(func(h *check.History) {
			if h.Forgetful[n.Name] = true; !h.Flipped[n.Name] {
				m.t.Errorf("%s has lost %d changes of state, though no bit was flipped there", n.Name, a.DamagedChanges)
			}
		})
	}
	return a
}

func (m *mesh) holding(n *node) check.Holding {
	a := m.audit(n)
	h := check.Holding{Lanes: map[string]check.Lane{}, Problems: a.Problems}
	for _, l := range a.Lanes {
		lane := check.Lane{Accepted: l.Accepted, Held: l.Held, Damaged: l.Damaged}
		for _, gap := range l.Gaps {
			lane.Missing += gap.Events
		}
		if slices.Contains(streams, check.Reach(l.Stream)) {
			h.Lanes[l.Lane] = lane
		}
	}
	type line struct {
		Event *shownEvent
		Error string
	}
	for _, s := range streams {
		for _, l := range get[line](n, "/v1/streams/"+string(s)+"/events") {
			if l.Error != "" {
				m.t.Fatalf("reading %s at %s: %s", s, n.Name, l.Error)
			} else if l.Event != nil {
				h.Log = append(h.Log, l.Event.in(s))
			}
		}
	}
	return h
}

type status struct {
	Store struct {
		Damaged  int `json:"damaged_events"`
		Repaired int `json:"repaired_events"`
	}
	Links []struct {
		Transport string
		Backlog   *int `json:"backlog_events"`
	}
}

// caughtUp reports whether the nodes say that every link is up, and that no link or group has work left.
func (m *mesh) caughtUp() bool {
	type group struct {
		Lag int `json:"lag_events"`
	}
	for _, n := range m.nodes {
		links := get[status](n, "/v1/status")[0].Links
		for _, l := range links {
			if l.Transport == "" || l.Backlog == nil || *l.Backlog > 0 {
				return false
			}
		}
		if len(links) != len(m.neighbours(n)) || get[group](n, "/v1/groups/"+readerGroup)[0].Lag > 0 {
			return false
		}
	}
	return true
}

// judge returns nothing as soon as the mesh is sound. Repairs show in no backlog, so
// findings stand only when patience has run out, or when final says that they cannot pass.
func (m *mesh) judge(final func([]check.Finding) bool) []check.Finding {
	for deadline := time.Now().Add(patience); ; time.Sleep(250 * time.Millisecond) {
		caughtUp, late := m.caughtUp(), time.Now().After(deadline)
		if !caughtUp && !late && final == nil {
			continue
		} else if !caughtUp && late {
			m.t.Errorf("all faults are healed, and the mesh does not catch up\n%s", m.describe())
		}
		holdings := map[string]check.Holding{}
		for _, n := range m.nodes {
			holdings[n.Name] = m.holding(n)
		}
		if findings := check.Judge(m.record.snapshot(), holdings); len(findings) == 0 || late || final != nil && final(findings) {
			return findings
		}
		time.Sleep(time.Second)
	}
}

func (m *mesh) requireRunning() {
	for _, n := range m.nodes {
		n.requireRunning()
	}
}

func (m *mesh) describe() string {
	var out strings.Builder
	for _, n := range m.nodes {
		fmt.Fprintf(&out, "%s\n%s\n\n", n.weir("status"), n.weir("group", "show", readerGroup))
	}
	return out.String()
}
