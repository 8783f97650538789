package tui

import (
	"context"
	"slices"

	"weir/internal/units"
	"weir/node/api/client"
)

// maxLetters is how many dead letters are held. `weir read` has them all.
const maxLetters = 1000

// lettersScreen gathers a group's dead letters a page at a time, oldest first.
type lettersScreen struct {
	table[client.Sample]
	m     *model
	group client.Group
	all   []client.Sample
	next  string
	// complete means that all has every letter of group, as that was last seen.
	complete bool
}

// property returns the last of a name, since a dead letter's own follow those of its event.
func property(e *client.Event, name string) string {
	for _, p := range slices.Backward(e.UserProperties) {
		if p.Key == name {
			return p.Value
		}
	}
	return ""
}

func newLetters(m *model, g client.Group) *lettersScreen {
	s := &lettersScreen{m: m, group: g}
	topic := func(e client.Sample) string { return e.Topic[min(len("$dead/"+g.Name+"/"), len(e.Topic)):] }
	s.key, s.empty = func(e client.Sample) string { return e.ID }, "Loading."
	s.text = func(e client.Sample) string {
		return topic(e) + " " + property(&e.Event, "weir-dead-reason") + " " + string(e.Bytes())
	}
	s.columns = []column[client.Sample]{
		{name: "GIVEN UP", cell: func(e client.Sample) line { return plain.say(clock(&e.Event)) }},
		{name: "TOPIC", cell: func(e client.Sample) line { return plain.say(topic(e)) }, widest: 32},
		{name: "TRIES", cell: func(e client.Sample) line { return plain.say(property(&e.Event, "weir-dead-attempts")) }, figure: true},
		{name: "REASON", rest: func(e client.Sample, _ int) line { return uneasy.say(property(&e.Event, "weir-dead-reason")) }},
	}
	return s
}

func (s *lettersScreen) title() string { return "Dead letters of " + groupName(s.group) }

func (s *lettersScreen) load() request {
	c, before, next, room := s.m.in(s.group.Tenant, ""), s.group, s.next, maxLetters-len(s.all)
	settled := s.complete || room <= 0
	return func(ctx context.Context) (outcome, error) {
		g, err := c.Group(ctx, before.Name)
		added := g.Totals.DeadLettered - before.Totals.DeadLettered
		redriven := g.Dead != before.Dead+added
		if err != nil || settled && added == 0 && !redriven {
			return func() {}, err
		} else if redriven || settled {
			next, room = "", maxLetters
		}
		page, err := c.DeadLetters(ctx, g.Name, client.Page{Limit: min(room, maxPageItems), Cursor: next})
		return func() {
			if next == "" {
				s.all = nil
			}
			s.group, s.all, s.next, s.complete = g, append(s.all, page.Events...), page.Next, page.Next == ""
			if s.empty = "Searching the log."; s.complete {
				s.empty = "This group has no dead letters."
			}
		}, err
	}
}

func (s *lettersScreen) bindings() []binding {
	return []binding{
		view("enter", "open", s.with(s.m.openEvent)),
		action("r", "redrive all", func() { s.m.redrive(s.group) }),
	}
}

func (s *lettersScreen) draw(width, height int) []line {
	s.set(s.all)
	lines := withPreview(&s.table, width, height-1, func(e client.Sample, _ int) []line {
		f := facts{width: width}
		f.add("reason", uneasy, property(&e.Event, "weir-dead-reason"))
		f.add("published", plain, property(&e.Event, "weir-dead-time")+" by "+e.Device+" at "+property(&e.Event, "weir-dead-site"))
		return slices.Concat([]line{rule("Letter", nil, width)}, f.lines, []line{nil}, payloadLines(e, width))
	})
	summary := units.Quantity(len(s.all), "letter")
	if uint64(len(s.all)) < s.group.Dead {
		summary = "the oldest " + units.Quantity(len(s.all), "letter") + " of " + count(plain, s.group.Dead).String()
	}
	return append(fill(lines, height-1), faint.say(summary).right(width))
}
