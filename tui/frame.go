package tui

import (
	"fmt"
	"slices"
	"strings"

	"weir/internal/units"
)

const (
	minWidth, minHeight = 40, 12
	// chromeHeight is the title, the tabs, the line under them and the keys.
	chromeHeight = 4
)

func (m *model) bodyHeight() int { return max(m.height-chromeHeight, 1) }

func (m *model) frame() []line {
	if m.width < minWidth || m.height < minHeight {
		return wrap(nil, plain, fmt.Sprintf("weir needs a terminal of %d by %d. Press q to quit.", minWidth, minHeight), m.width)
	}
	body := fill(m.screen().draw(m.width, m.bodyHeight()), m.bodyHeight())
	if m.nodes[0].err != nil || m.loading.err != nil {
		for i, l := range body {
			body[i] = l.faded()
		}
	}
	if m.dialog != nil {
		box := m.dialog.draw(m.width)
		box = box[max(len(box)-len(body), 0):]
		copy(body[len(body)-len(box):], box)
	}
	return slices.Concat([]line{m.titleLine(), m.tabLine(), m.placeLine()}, body, []line{m.keyLine()})
}

// faded is how stale figures look. What is bad stays so.
func (l line) faded() line {
	l = slices.Clone(l)
	for i, s := range l {
		if s.tone != bad && s.tone != chosen {
			l[i].tone = faint
		}
	}
	return l
}

func (m *model) titleLine() line {
	n := &m.nodes[0]
	title, verdict := join(strong.say(strings.TrimSpace("weir "+n.status.Name)), spaces(gutter)), good.say("● all well")
	switch troubles := len(m.warnings()); {
	case n.err != nil && !n.heard.IsZero():
		verdict = bad.say("✕ no answer for " + age(m.now.Sub(n.heard).Seconds()) + ": these figures are stale")
	case n.heard.IsZero():
		return join(title, faint.say("connecting"))
	case troubles > 0:
		verdict = bad.say("▲ " + units.Quantity(troubles, "warning"))
	case slices.ContainsFunc(m.members(), (*member).down): // a node gives a link some seconds before it warns
		verdict = uneasy.say("▲ a link is down")
	}
	title = join(title, verdict)
	if m.paused {
		title = join(title, spaces(gutter), chosen.say(" PAUSED "))
	}
	if m.opts.ReadOnly {
		title = join(title, faint.say("  read-only"))
	}
	if n.err != nil {
		return title
	}
	return apart(title, faint.say("up "+age(n.status.UptimeSeconds)+"  "+n.status.Version).cut(m.width/3), m.width)
}

// tabLine has brackets as well as a highlight, which a plain capture would lose.
func (m *model) tabLine() (l line) {
	// The spaces after the names go first, and then the names.
	for _, form := range []string{" %s ", " %s", "%.0s "} {
		l = nil
		for i, t := range m.tabs {
			if i == m.active {
				if i > 0 && !strings.HasSuffix(form, " ") {
					l = join(l, spaces(1))
				}
				l = join(l, chosen.say(fmt.Sprintf("[%d %s]", i+1, t.name)))
			} else {
				l = join(l, accent.say(fmt.Sprint(" ", i+1)), plain.say(fmt.Sprintf(form, t.name)))
			}
		}
		if l.width() <= m.width {
			break
		}
	}
	return l
}

// placeLine says where the user has drilled to, or why the screen is stale.
func (m *model) placeLine() (l line) {
	if err := m.loading.err; err != nil && m.nodes[0].err == nil {
		return bad.say("✕ " + oneLine(err.Error()))
	}
	if stack := m.tabs[m.active].stack; len(stack) > 1 {
		for _, s := range stack[:len(stack)-1] {
			l = join(l, faint.say(s.title()+" › "))
		}
		if here := strong.say(m.screen().title()); l.width()+here.width() > m.width {
			l = join(faint.say("… › "), here)
		} else {
			l = join(l, here)
		}
		l = join(l, spaces(gutter))
	}
	if f, filters := m.screen().(filterer); filters && *f.filterText() != "" && !m.filtering {
		l = join(l, faint.say("filter "), accent.say(*f.filterText()))
	}
	return l
}

func hint(key, help string) line { return join(accent.say(key), plain.say(" "+help), spaces(gutter)) }

func (m *model) keyLine() line {
	f, filters := m.screen().(filterer)
	switch {
	case m.dialog != nil:
		return m.dialog.hints()
	case m.filtering && filters:
		return apart(join(accent.say("/"), input(*f.filterText(), m.width-1)), join(hint("enter", "keep"), hint("esc", "clear")), m.width)
	case m.flash != nil:
		return m.flash
	}
	always := join(hint("?", "help"), hint("q", "quit"))
	if len(m.tabs[m.active].stack) > 1 {
		always = join(hint("esc", "back"), hint("?", "help"))
	}
	always = always[:len(always)-1]
	var l line
	for _, b := range append(m.offered(m.screen()), view("p", map[bool]string{false: "pause", true: "resume"}[m.paused], nil)) {
		if next := join(l, hint(b.key, b.help)); next.width()+always.width() <= m.width {
			l = next
		}
	}
	return join(l, always.right(m.width-l.width()))
}
