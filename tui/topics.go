package tui

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"weir/internal/units"
	"weir/node/api/client"
)

const maxOpenBranches = 100

type topicsScreen struct {
	table[client.TopicBranch]
	m    *model
	tree client.Topics
	// opened has the open branches, the latest last. Until touched, the first level opens by itself.
	opened  []string
	touched bool
	rates   trends
}

func newTopics(m *model) *topicsScreen {
	s := &topicsScreen{m: m}
	s.key, s.empty = func(b client.TopicBranch) string { return "/" + b.Topic }, "Loading."
	s.columns = []column[client.TopicBranch]{
		{name: "TOPIC", cell: s.branchCell},
		{name: "EV/S", figure: true, cell: func(b client.TopicBranch) line {
			if b.Rate == 0 {
				return faint.say("0")
			}
			return plain.say(rate(b.Rate))
		}},
		{name: "RATE" + strings.Repeat(" ", 36), spare: 1, cell: func(b client.TopicBranch) line { return s.rates[b.Topic].spark(40) }},
		{name: "AGE", figure: true, cell: func(b client.TopicBranch) line { return plain.say(age(b.AgeSeconds)) }},
		{name: "LAST PAYLOAD", wants: 60, rest: func(b client.TopicBranch, width int) line {
			if b.Preview == nil {
				return nil
			}
			return preview(*b.Preview, width)
		}},
	}
	return s
}

func (s *topicsScreen) isOpen(b client.TopicBranch) bool { return slices.Contains(s.opened, b.Topic) }

func (s *topicsScreen) branchCell(b client.TopicBranch) line {
	indent, level := spaces(2*min(strings.Count(b.Topic, "/"), 10)), plain.say(b.Topic[strings.LastIndex(b.Topic, "/")+1:])
	if level.width() == 0 {
		level = faint.say("(empty)")
	}
	switch {
	case b.Children == 0:
		return join(indent, spaces(2), level)
	case s.isOpen(b):
		return join(indent, accent.say("- "), level)
	}
	return join(indent, accent.say("+ "), level, faint.say(fmt.Sprintf(" (%d)", b.Children)))
}

func (*topicsScreen) title() string { return "Topics" }

func (s *topicsScreen) load() request {
	c, q := s.m.in(s.m.tenant, ""), client.TopicQuery{Open: slices.Clone(s.opened), Search: s.filter}
	if s.sorted != "" {
		q.Sort = "rate"
	}
	return func(ctx context.Context) (outcome, error) {
		tree, err := c.Topics(ctx, q)
		return func() {
			s.tree, s.empty = tree, "No events yet. `weir pub TOPIC` publishes one."
			s.rates = trendsOf(s.rates, tree.Branches, func(b client.TopicBranch) (string, float64) { return b.Topic, b.Rate })
			s.set(tree.Branches)
			s.openBusiest()
		}, err
	}
}

// openBusiest saves the first key press.
func (s *topicsScreen) openBusiest() {
	if !s.touched && len(s.rows) > 0 {
		busiest := slices.MinFunc(s.rows, descending(func(b client.TopicBranch) int { return b.Events }))
		s.at = s.key(busiest)
		s.unfold(busiest)
	}
}

func (s *topicsScreen) unfold(b client.TopicBranch) {
	if s.touched = true; b.Children > 0 && !s.isOpen(b) {
		s.opened = append(s.opened[max(len(s.opened)+1-maxOpenBranches, 0):], b.Topic)
		s.m.reload()
	}
}

// collapse closes a branch, or else goes to its parent.
func (s *topicsScreen) collapse(b client.TopicBranch) {
	if s.isOpen(b) {
		s.opened = slices.DeleteFunc(s.opened, func(name string) bool { return name == b.Topic || strings.HasPrefix(name, b.Topic+"/") })
		s.m.reload()
	} else if end := strings.LastIndex(b.Topic, "/"); end >= 0 {
		s.at = "/" + b.Topic[:end]
		s.set(s.tree.Branches)
	}
}

func (s *topicsScreen) move(key string) {
	switch key {
	case "right", "l":
		s.with(s.unfold)()
	case "left", "h":
		s.with(s.collapse)()
	default:
		s.table.move(key)
	}
}

func (s *topicsScreen) tail(b client.TopicBranch) {
	filter := b.Topic
	if b.Children > 0 {
		filter += "/#"
	}
	s.m.open(newTail(s.m, s.m.tenant, client.Tail{Filter: filter}))
}

func (s *topicsScreen) bindings() []binding {
	keys := []binding{
		view("enter", "open", s.with(func(b client.TopicBranch) {
			if b.Children == 0 {
				s.tail(b)
			} else if s.isOpen(b) {
				s.collapse(b)
			} else {
				s.unfold(b)
			}
		})),
		view("t", "tail", s.with(s.tail)),
		view("s", "sort", func() {
			s.sorted = after([]string{"", "EV/S"}, s.sorted)
			s.m.reload()
		}),
		action("P", "publish", func() {
			topic := ""
			s.with(func(b client.TopicBranch) { topic = b.Topic })()
			s.m.publish(s.m.tenant, topic)
		}),
	}
	if tenants := s.m.nodes[0].status.Tenants; len(tenants) > 1 {
		keys = append(keys, view("T", "next tenant", func() {
			i := slices.IndexFunc(tenants, func(t client.Tenant) bool { return t.Name == s.m.tenant })
			s.m.tenant, s.opened, s.touched, s.rows = tenants[(i+1)%len(tenants)].Name, nil, false, nil
			s.m.reload()
		}))
	}
	return keys
}

func (s *topicsScreen) draw(width, height int) []line {
	summary := fmt.Sprintf("the newest %s, over %s", units.Quantity(s.tree.Events, "event"), age(s.tree.SpanSeconds))
	if s.tree.Omitted > 0 {
		summary = count(plain, s.tree.Omitted).String() + " more branches: use the filter; " + summary
	}
	if len(s.m.nodes[0].status.Tenants) > 1 {
		summary = "tenant " + s.m.tenant + ": " + summary
	}
	return append(fill(s.table.draw(width, height-1), height-1), faint.say(summary).right(width))
}

func (m *model) publish(tenant, topic string) {
	d := &dialog{
		title: "Publish in tenant " + tenant, body: "A topic such as $site/NAME/a/b reaches only that site, as a/b.",
		fields: []field{{"topic", topic}, {"payload", ""}},
	}
	d.accept = func(values []string) {
		m.submit(d, func(ctx context.Context) (outcome, error) {
			_, err := m.in(tenant, "").Publish(ctx, client.NewEvent{Topic: values[0], Payload: &values[1]})
			return func() { m.tell(good, "published to "+values[0]) }, err
		})
	}
	m.dialog = d
}
