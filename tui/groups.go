package tui

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"weir/internal/units"
	"weir/node/api/client"
)

type groupsScreen struct {
	table[client.Group]
	m   *model
	all []client.Group
}

func groupName(g client.Group) string { return qualified(g.Tenant, g.Name) }

func newGroups(m *model) *groupsScreen {
	s := &groupsScreen{m: m}
	s.key, s.empty = groupName, "Loading."
	s.text = func(g client.Group) string { return groupName(g) + " " + g.Stream + " " + groupState(g).String() }
	s.columns = []column[client.Group]{
		{name: "GROUP", cell: func(g client.Group) line { return plain.say(groupName(g)) }},
		{name: "STREAM", cell: func(g client.Group) line { return plain.say(g.Stream) }, spare: 2},
		{name: "MODE", cell: func(g client.Group) line { return plain.say(g.Mode) }, spare: 4},
		{name: "STATE", cell: groupState},
		{name: "MEMBERS", cell: func(g client.Group) line { return count(plain, len(g.Members)) }, figure: true},
		{name: "LAG", cell: lagCell, figure: true, order: descending(func(g client.Group) uint64 { return g.LagEvents })},
		{name: "TREND", spare: 1, rest: func(g client.Group, width int) line { return m.lags[groupName(g)].spark(width) }},
		{name: "OLDEST", cell: lagAge, figure: true, order: descending(func(g client.Group) float64 { return g.LagSeconds })},
		{name: "IN FLIGHT", cell: func(g client.Group) line { return count(plain, g.InFlight) }, figure: true, spare: 5},
		{name: "RETRYING", cell: func(g client.Group) line { return count(uneasy, g.Retrying) }, figure: true, spare: 6},
		{name: "DEAD", cell: func(g client.Group) line { return count(uneasy, g.Dead) }, figure: true, order: descending(func(g client.Group) uint64 { return g.Dead })},
	}
	return s
}

func groupState(g client.Group) line {
	switch {
	case g.Trouble != "":
		return bad.say("trouble")
	case orZero(g.Paused):
		return faint.say("paused")
	case g.Stalled:
		return bad.say("stalled")
	case g.FallingBehind:
		return uneasy.say("behind")
	}
	return good.say("ok")
}

func lagCell(g client.Group) line {
	if g.Counting && g.LagEvents > 0 && g.LagSeconds >= 1 {
		return plain.say(units.Count(g.LagEvents) + "+")
	}
	return count(plain, g.LagEvents)
}

func lagAge(g client.Group) line {
	if g.LagSeconds < 1 {
		return none
	}
	return plain.say(age(g.LagSeconds))
}

func (*groupsScreen) title() string { return "Groups" }

func (s *groupsScreen) load() request {
	return func(ctx context.Context) (outcome, error) {
		all, err := s.m.in(client.Every, "").Groups(ctx)
		return func() {
			s.all, s.empty = all, "No groups at this node. `weir group add NAME --stream events` adds one."
			s.m.lags = trendsOf(s.m.lags, all, func(g client.Group) (string, float64) { return groupName(g), float64(g.LagEvents) })
		}, err
	}
}

func (s *groupsScreen) bindings() []binding {
	return append([]binding{
		view("enter", "open", s.with(func(g client.Group) { s.m.open(&groupScreen{m: s.m, group: g}) })),
		view("s", "sort", s.nextSort),
	}, s.m.groupBindings(s.with)...)
}

func (m *model) groupBindings(with func(func(client.Group)) func()) []binding {
	return []binding{
		view("l", "dead letters", with(func(g client.Group) { m.open(newLetters(m, g)) })),
		action("r", "redrive", with(m.redrive)),
		action("S", "seek", with(m.seek)),
	}
}

func (s *groupsScreen) draw(width, height int) []line {
	s.set(s.all)
	return withPreview(&s.table, width, height, func(g client.Group, height int) []line {
		return append([]line{rule(groupName(g), nil, width)}, s.m.describeGroup(g, width, height-1)...)
	})
}

var memberColumns = []column[client.GroupMember]{
	{name: "MEMBER", cell: func(c client.GroupMember) line { return plain.say(c.Name) }},
	{name: "LOGIN", cell: func(c client.GroupMember) line { return plain.say(cmp.Or(c.Device, "-")) }},
	{name: "STATE", cell: func(c client.GroupMember) line {
		if c.Suspect {
			return bad.say("silent")
		}
		return good.say("ok")
	}},
	{name: "IN FLIGHT", cell: func(c client.GroupMember) line { return plain.say(fmt.Sprint(c.InFlight, " of ", c.Prefetch)) }, figure: true},
	{name: "PARTITIONS", rest: func(c client.GroupMember, _ int) line {
		return plain.say(cmp.Or(strings.Trim(fmt.Sprint(c.Partitions), "[]"), "-"))
	}},
}

func (m *model) describeGroup(g client.Group, width, height int) []line {
	if g.Kafka != nil {
		return m.withLagChart(describeKafkaGroup(g, width), g, width, height)
	}
	f := facts{width: width}
	f.add("reads", plain, strings.TrimSpace(g.Stream+" "+g.Filter)+", in mode "+g.Mode)
	f.add("trouble", bad, g.Trouble)
	f.add("lag", plain, fmt.Sprintf("%s, with %s in flight and %s retrying; %s delayed", lagCell(g), units.Count(g.InFlight), units.Count(g.Retrying), units.Count(g.Delayed)))
	t := g.Totals
	f.add("so far", plain, fmt.Sprintf("%s acked, %s given up, %s expired, %s lost", units.Count(t.Acked), units.Count(t.DeadLettered), units.Count(t.Expired), units.Count(t.Lost)))
	if g.Dead > 0 {
		f.add("dead letters", uneasy, units.Count(g.Dead)+" in the stream "+g.DeadLetters)
	}
	members := table[client.GroupMember]{empty: "No members. `weir group consume " + g.Name + " --exec CMD` is one.", columns: memberColumns}
	return m.withLagChart(slices.Concat(f.lines, []line{nil}, members.layOut(g.Members, width)), g, width, height)
}

func (m *model) withLagChart(lines []line, g client.Group, width, height int) []line {
	if left := min(height-len(lines)-1, maxChartHeight); left >= 3 {
		return slices.Concat(lines, []line{nil}, m.lags[groupName(g)].chart("Lag", whole, width, left))
	}
	return lines
}

type groupScreen struct {
	pager
	m     *model
	group client.Group
}

func (s *groupScreen) title() string { return groupName(s.group) }

func (s *groupScreen) bindings() []binding {
	return s.m.groupBindings(func(do func(client.Group)) func() { return func() { do(s.group) } })
}

func (s *groupScreen) load() request {
	c, name := s.m.in(s.group.Tenant, ""), s.group.Name
	return func(ctx context.Context) (outcome, error) {
		g, err := c.Group(ctx, name)
		return func() {
			lags := s.m.lags[groupName(g)]
			lags.add(float64(g.LagEvents))
			s.group, s.m.lags[groupName(g)] = g, lags
		}, err
	}
}

func (s *groupScreen) draw(width, height int) []line {
	state := join(faint.say("state").left(factNameWidth), groupState(s.group))
	return s.show(append([]line{state}, s.m.describeGroup(s.group, width, height-1)...), height)
}

func (m *model) redrive(g client.Group) {
	m.confirm("Redrive the dead letters of "+groupName(g)+"?", "All of them go back to this group, and to no other.", func(ctx context.Context) (string, error) {
		sent, err := m.in(g.Tenant, "").RedriveGroup(ctx, g.Name)
		return "sent " + units.Quantity(sent.Redriven, "dead letter") + " back to " + groupName(g), err
	})
}

func (m *model) seek(g client.Group) {
	d := &dialog{title: "Seek " + groupName(g), body: "Give start, now, a duration ago such as 1h, an RFC 3339 time or an event id.", fields: []field{{"to", ""}}}
	d.accept = func(values []string) {
		from := strings.TrimSpace(values[0])
		m.dialog = &dialog{
			title: fmt.Sprintf("Move %s to %.60q?", groupName(g), from),
			body:  "It forgets its position and what is in flight. Events before that point are skipped, and those after it are delivered, again if need be.",
			accept: func([]string) {
				m.submit(d, func(ctx context.Context) (outcome, error) {
					_, err := m.in(g.Tenant, "").SeekGroup(ctx, g.Name, client.GroupStart{From: from})
					return func() { m.tell(good, "moved "+groupName(g)+" to "+from) }, err
				})
			},
		}
	}
	m.dialog = d
}
