package tui

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"weir/node/api/client"
)

const hostile = "\x1b[2J\u009b1m\a\r\n\u202e界界 \xff{"

// crowded has 200 sites, of which one is cut off and filling and one lies behind another, and hostile text wherever text can be.
func crowded() *model {
	m := newModel(context.Background(), Options{Nodes: []*client.Client{client.Local("")}})
	status := client.Status{Name: "hub", Version: hostile, Store: client.StoreStatus{HeldBy: hostile}}
	mesh := []client.Node{{Name: "hub", Self: true, LastReport: &client.Report{}}}
	for i := range 200 {
		l := client.Link{LinkReport: client.LinkReport{Name: fmt.Sprint("site", i), Relation: client.RelationSite, State: client.LinkUp, Transport: "quic"}}
		report := &client.Report{AgeSeconds: 0.5, Links: []client.LinkReport{{Name: "hub", State: client.LinkUp}}}
		if l.BacklogEvents = new(uint64(0)); i == 150 {
			l.State, l.Transport, l.BacklogEvents, l.StateSeconds, l.Problem = client.LinkDown, "", nil, 600, hostile
			report.AgeSeconds, report.UntilFullSeconds, report.Links[0].Outbound = 600, new(1800.0), client.Backlog{Events: 5000, OldestSeconds: 40}
		}
		status.Links, mesh = append(status.Links, l), append(mesh, client.Node{Name: l.Name, Link: &l, LastReport: report})
		status.Warnings = append(status.Warnings, client.Warning{Code: "link_down", Message: strings.Repeat(hostile, i%9), Action: fmt.Sprint(hostile, i)})
	}
	mesh = append(mesh, client.Node{Name: "deep", Hubs: []string{"site0"}, LastReport: &client.Report{AgeSeconds: 90}})
	flow := &client.BridgeFlow{Problem: hostile, LastSetAside: hostile, LastLoss: hostile}
	status.Bridges = []client.Bridge{{Name: hostile, Problem: hostile, Outbound: flow, Inbound: flow, BridgeSettings: client.BridgeSettings{URL: new(hostile)}}}
	m.nodes[0].observe(status, mesh, time.Now())

	device := client.DeviceActivity{Name: hostile, Site: hostile, LastRefusal: &client.Refusal{Attempt: hostile, Reason: hostile}}
	m.tabs[devicesTab].stack[0].(*devicesScreen).set([]client.DeviceActivity{device})
	m.tabs[streamsTab].stack[0].(*streamsScreen).all = []client.Stream{{Name: hostile, Captures: true, StreamSettings: client.StreamSettings{Filters: []string{hostile}}}}
	m.tabs[groupsTab].stack[0].(*groupsScreen).all = []client.Group{{Trouble: hostile, Members: []client.GroupMember{{Name: hostile}}}}
	m.tabs[topicsTab].stack[0].(*topicsScreen).set([]client.TopicBranch{{Topic: hostile, Preview: new("{" + hostile)}})
	return m
}

func (m *model) shown() string { return ansi.Strip(m.View().Content) }

// withEvents fills a screen that lists events.
func (m *model) withEvents() {
	var events []client.Sample
	for _, payload := range []string{`{"a":1e308,"b":"` + "\u009b" + `"}`, `{"a":-1e308}`, hostile, strings.Repeat("[", 9000)} {
		events = append(events, client.Sample{PayloadBytes: len(payload), Event: client.Event{
			ID: payload, Time: hostile, Topic: hostile, Client: hostile, Payload: &payload, UserProperties: []client.UserProperty{{Key: "weir-dead-reason", Value: hostile}},
		}})
	}
	switch s := m.screen().(type) {
	case *lettersScreen:
		s.all = events
	case *tailScreen:
		for s.all = nil; len(s.all) < len(events); {
			e := events[len(s.all)]
			s.all = append(s.all, tailed{e, readings(e.Bytes())})
		}
	}
}

func TestEveryScreenFitsAndHoldsNoControlSequence(t *testing.T) {
	colours := regexp.MustCompile(`\x1b\[[0-9;]*m`)
	tour := strings.Fields(`G enter enter 2 s enter esc G i x esc / x esc ? esc 3 R n enter d n 4 enter t 5 S x enter n enter l enter
		6 enter f down down down enter G esc P esc 7 G pgup enter 8 s s enter p`)
	for _, size := range [][2]int{{80, 24}, {200, 60}, {minWidth, minHeight}, {10, 3}} {
		m := crowded()
		m.Update(tea.WindowSizeMsg{Width: size[0], Height: size[1]})
		for step, key := range tour {
			m.View()
			m.press(key, map[string]string{"x": hostile}[key])
			if m.withEvents(); step%7 == 6 {
				m.loading.err = errors.New(hostile)
			}
			rows := strings.Split(colours.ReplaceAllString(m.View().Content, ""), "\n")
			if size[0] >= minWidth && len(rows) != size[1] {
				t.Fatalf("%v after %v: %d rows", size, tour[:step+1], len(rows))
			}
			for _, row := range rows {
				if ansi.StringWidth(row) > size[0] || strings.ContainsFunc(row, func(r rune) bool { return !unicode.IsGraphic(r) }) {
					t.Fatalf("%v after %v: %q", size, tour[:step+1], row)
				}
			}
		}
	}
}

func TestOverviewPutsTheWorstOf200SitesFirstAndMarksItStale(t *testing.T) {
	want := `(?s)Time left: ~20m00s, until site150 is full.*more warnings.*202 nodes, 2 cut off.*▸ site150 +down 10m00s[^\n]*~5,000 +~40s +~20m00s[^\n]*\n +deep +silent 1m30s`
	if got := crowded().shown(); !regexp.MustCompile(want).MatchString(got) {
		t.Fatal(got)
	}
}

func TestEveryTabIsNamedAt80Columns(t *testing.T) {
	m := crowded()
	if m.press("2", "2"); !regexp.MustCompile(`1 Overview \[2 Mesh\] 3 .* 8 Bridges`).MatchString(m.shown()) {
		t.Fatal(m.shown())
	}
}

func TestMeshIsATree(t *testing.T) {
	m := crowded()
	if m.press("2", "2"); !regexp.MustCompile(`hub .*\n  ├ site0 .*\n  │ └ deep .*\n  ├ site1 `).MatchString(m.shown()) {
		t.Fatal(m.shown())
	}
}

func TestKafkaTrafficIsInTheRatesAndOnTheNodesScreen(t *testing.T) {
	m := crowded()
	w := &m.nodes[0]
	status := w.status
	status.UptimeSeconds, status.Listeners.Kafka = 10, ":9092"
	w.observe(status, w.mesh, time.Now())
	status.UptimeSeconds, status.MQTT.Sent, status.Kafka = 12, 20, client.KafkaStatus{Connections: 3, Produced: 7, Fetched: 80}
	w.observe(status, w.mesh, time.Now())
	m.open(&nodeScreen{m: m, name: "hub"})
	if w.sent.last() != 50 || !strings.Contains(m.shown(), "3 connections, 7 records produced, 80 fetched") {
		t.Fatal(w.sent.last(), m.shown())
	}
}

func TestOnlyYesConfirms(t *testing.T) {
	for key, sends := range map[string]bool{"y": true, "enter": false, "n": false, "esc": false, "R": false} {
		m := crowded()
		m.press("3", "3")
		m.press("R", "R")
		m.queued = nil
		if m.press(key, key); len(m.queued) > 0 != sends {
			t.Errorf("%s made %d commands", key, len(m.queued))
		}
	}
}

func TestReadingsFindNumbersByPath(t *testing.T) {
	for payload, want := range map[string]string{
		" 21.5\n": "[{value 21.5}]",
		`{"z":1,"a":{"b":["2",true,3]},"s":"x","n":"NaN"}`: "[{z 1} {a.b.0 2} {a.b.2 3}]",
		`{"a":1,"b":`: "[{a 1}]",
		"on":          "[]",
	} {
		if got := fmt.Sprint(readings([]byte(payload))); got != want {
			t.Errorf("%q: got %s, want %s", payload, got, want)
		}
	}
}

func TestPlotSpansItsLeastAndGreatest(t *testing.T) {
	got := fmt.Sprint(plot(series{0, 7}, 7, 2))
	if want := "[7 ┤  ⡠⠊ 0 ┤⡠⠊  ]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if lines := plot(series{math.MaxFloat64, -math.MaxFloat64, 0}, 40, 5); len(lines) != 5 {
		t.Errorf("got %v", lines)
	}
}

func TestPlotKeepsItsTopicWhileTheTailMovesOn(t *testing.T) {
	m := crowded()
	s := newTail(m, "default", client.Tail{Filter: "#"})
	m.open(s)
	arrive := func(topic, payload string) {
		e := client.Sample{Event: client.Event{ID: topic + payload, Topic: topic, Payload: &payload}}
		s.add([]tailed{{e, readings(e.Bytes())}})
	}
	arrive("mine", `{"a":1,"b":10}`)
	m.shown()
	m.press("f", "f")
	arrive("mine", `{"a":2,"b":20}`)
	for i := range maxTailEvents {
		arrive("other", fmt.Sprint(i))
	}
	for _, want := range []string{`(?s)\na 2  mine.*2 events`, `(?s)\nb 20  mine.*2 events`, `\nPayload`} {
		if got := m.shown(); !regexp.MustCompile(want).MatchString(got) {
			t.Fatalf("want %s in\n%s", want, got)
		}
		m.press("f", "f")
	}
}
