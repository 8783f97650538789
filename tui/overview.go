package tui

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"weir/internal/units"
)

// overview answers three questions: is anything wrong, where, and how long is there?
type overview struct {
	m       *model
	nodes   table[*member]
	groups  *groupsScreen
	streams *streamsScreen
}

func newOverview(m *model) *overview {
	return &overview{m: m, nodes: m.memberTable(), groups: newGroups(m), streams: newStreams(m)}
}

func (*overview) title() string     { return "Overview" }
func (o *overview) move(key string) { o.nodes.move(key) }

// tallHeight is the height from which the overview has room for the streams.
const tallHeight = 36

func (o *overview) load() request {
	groups, streams := o.groups.load(), o.streams.load()
	if o.m.bodyHeight() < tallHeight {
		return groups
	}
	return func(ctx context.Context) (outcome, error) {
		applyGroups, groupsErr := groups(ctx)
		applyStreams, err := streams(ctx)
		return func() {
			applyGroups()
			applyStreams()
		}, cmp.Or(groupsErr, err)
	}
}

func (o *overview) bindings() []binding {
	return []binding{view("enter", "open", o.nodes.with(func(n *member) { o.m.open(&nodeScreen{m: o.m, name: n.name}) }))}
}

func (o *overview) draw(width, height int) []line {
	if o.m.nodes[0].heard.IsZero() {
		return o.verdict(nil, width, height)
	}
	members := o.m.members()
	verdict := append(o.verdict(members, width, height*2/5), nil)
	verdict = append(verdict, o.m.drawRegion(width, (height-len(verdict))/3)...)
	left := height - len(verdict)
	nodesHeight := min(len(members)+2, max(left/2, 4))
	lines := slices.Concat(verdict, o.drawNodes(members, width, nodesHeight))
	left -= nodesHeight + 1
	const minChart = 4
	var lists []line
	if room := min(left-minChart-1, len(o.groups.all)+2, left/2); room >= 3 {
		lists = topOf("Groups", &o.groups.table, o.groups.all, "LAG", width, room)
	}
	if room := min(len(o.streams.all)+2, (left-len(lists))/3); room >= 3 && height >= tallHeight {
		lists = append(lists, topOf("Streams", &o.streams.table, o.streams.all, "DISK", width, room)...)
	}
	if left -= len(lists); left >= 2 {
		lines = slices.Concat(lines, []line{nil}, o.drawCharts(width, min(left, maxChartHeight)))
	}
	return append(lines, lists...)
}

func (o *overview) verdict(members []*member, width, height int) (lines []line) {
	warnings := o.m.warnings()
	if members != nil {
		lines = append(lines, timeLeft(members))
	}
	for i, w := range warnings {
		next := w.lines(width)
		if rest := len(warnings) - i; i > 0 && len(lines)+len(next)+min(rest-1, 1) > height {
			return append(lines, join(plain.say("  and "+units.Quantity(rest, "more warning")+": press "), accent.say("7")))
		}
		lines = append(lines, next...)
	}
	if st := &o.m.nodes[0].status; len(warnings) == 0 && members != nil {
		var clients uint64
		for _, n := range members {
			if n.report != nil {
				clients += n.report.Connected
			}
		}
		lines = append(lines, faint.say(fmt.Sprintf("  %s connected. %s holds %s, in %s of %s.",
			units.Quantity(clients, "client"), st.Name, units.Quantity(st.Store.Events, "event"), units.Size(st.Store.DiskUsedBytes), units.Size(st.Store.MaxDiskBytes))))
	}
	return lines
}

// timeLeft is about the node that will first hold its publishers back.
func timeLeft(members []*member) line {
	worst := slices.MinFunc(members, descending((*member).trouble))
	switch _, filling := worst.untilFull(); {
	case filling && worst.report.Full:
		return bad.say("◆ No time left: " + worst.name + " is full, and holds its publishers back.")
	case filling:
		return join(worst.fullCell()[0].tone.say("◆ Time left: "+worst.fullCell().String()), plain.say(", until "+worst.name+" is full at this pace."))
	case worst.stale:
		return join(uneasy.say("◆ Time left: unknown"), plain.say(", since "+worst.name+" cannot report its backlog."))
	case worst.waiting() && worst.catchUpCell()[0] != none[0]:
		return join(good.say("◆ Catching up"), plain.say(": the link with "+worst.name+" needs "+worst.catchUpCell().String()+" more."))
	case worst.waiting() || worst.down():
		return join(uneasy.say("◆ Events wait on disk"), plain.say(" for the link with "+worst.name+". No disk is forecast to fill."))
	}
	return join(good.say("● No backlog"), plain.say(", and no disk is filling."))
}

// drawNodes gives up the tree if it does not fit, so that what is wrong is never below the fold.
func (o *overview) drawNodes(members []*member, width, height int) []line {
	note := units.Quantity(len(members), "node")
	if down := len(slices.DeleteFunc(slices.Clone(members), func(n *member) bool { return !n.down() && (n.seen != nil || !n.stale) })); down > 0 {
		note += fmt.Sprintf(", %d cut off", down)
	}
	if len(members)+2 > height {
		note += ", worst first"
		slices.SortStableFunc(members, descending((*member).trouble))
		for _, n := range members {
			n.branch = ""
		}
		if o.nodes.cursor == 0 {
			o.nodes.rewind()
		}
	}
	o.nodes.set(members)
	return append([]line{rule("Mesh", faint.say(note), width)}, o.nodes.draw(width, height-1)...)
}

// topOf is a blank line, and then a section with as many items as fit, in a column's order.
func topOf[T any](title string, t *table[T], items []T, column string, width, height int) []line {
	t.sorted = column
	t.set(items)
	lines := []line{nil, rule(title, faint.say(units.Count(len(items))), width)}
	for _, l := range t.layOut(t.rows[:min(len(t.rows), height-2)], width-markerWidth) {
		lines = append(lines, join(spaces(markerWidth), l))
	}
	return lines
}

func (o *overview) drawCharts(width, height int) []line {
	n, each := &o.m.nodes[0], (width-columnGap)/2
	if width < 150 {
		return beside(n.stored.chart("Stored/s", rate, each, height), o.m.backlog.chart("Backlog", whole, each, height), each)
	}
	each = (width - 2*columnGap) / 3
	rates := beside(n.stored.chart("Stored/s", rate, each, height), n.sent.chart("To subscribers/s", rate, each, height), each)
	return beside(rates, o.m.backlog.chart("Backlog", whole, each, height), 2*each+columnGap)
}
