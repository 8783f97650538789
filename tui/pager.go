package tui

import (
	"slices"

	"weir/internal/units"
)

// pager scrolls text that may be taller than the screen.
type pager struct{ top, height, length int }

func (p *pager) move(key string) { p.top += distance(key, p.height, p.length) }

func (p *pager) show(lines []line, height int) []line {
	if p.height, p.length = height, len(lines); len(lines) <= height {
		p.top = 0
		return lines
	}
	p.height = max(height-1, 1)
	p.top = max(min(p.top, len(lines)-p.height), 0)
	more := "↑ the rest is above"
	if below := len(lines) - p.top - p.height; below > 0 {
		more = "↓ " + units.Quantity(below, "more line")
	}
	return append(slices.Clone(lines[p.top:p.top+p.height]), faint.say(more))
}
