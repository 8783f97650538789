package tui

import (
	"slices"

	"weir/internal/units"
)

// trace is the numbers of one topic at one site, since a line through several would mean nothing.
// It keeps its own points, because a busy tail forgets an event within seconds.
type trace struct {
	topic, site string
	field       string
	points      []point // oldest first
}

type point struct {
	clock    string
	readings []reading
}

func (t *trace) follows(e tailed) bool { return e.Topic == t.topic && e.Site == t.site }

// add takes events newest first.
func (t *trace) add(events []tailed) {
	for _, e := range slices.Backward(events) {
		if t.follows(e) {
			t.points = append(t.points[max(len(t.points)-maxSamples+1, 0):], point{clock(&e.Event), e.readings})
		}
	}
}

// next goes to the following field of the newest point, and reports whether there is one.
func (t *trace) next() bool {
	fields := []string{""}
	for _, r := range t.points[len(t.points)-1].readings {
		fields = append(fields, r.field)
	}
	t.field = after(fields, t.field)
	return t.field != ""
}

func (t *trace) draw(width, height int) []line {
	var values series
	var first, last string
	for _, p := range t.points {
		if at := slices.IndexFunc(p.readings, func(r reading) bool { return r.field == t.field }); at >= 0 {
			if values, last = append(values, p.readings[at].value), p.clock; len(values) == 1 {
				first = p.clock
			}
		}
	}
	if len(values) == 0 {
		return []line{rule(t.field, faint.say("is no longer in "+t.topic), width)}
	}
	heading := rule(t.field, join(plain.say(number(values.last())), faint.say("  "+t.topic)), width)
	axis := apart(faint.say(first), faint.say(units.Quantity(len(values), "event")+", to "+last), width)
	return slices.Concat([]line{heading}, plot(values, width, height-2), []line{axis})
}
