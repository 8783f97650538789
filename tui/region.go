package tui

import (
	"slices"

	"weir/internal/units"
	"weir/node/api/client"
)

// drawRegion is a section with the nodes in front of JetStream, and a blank line. It is empty outside a region.
func (m *model) drawRegion(width, height int) []line {
	r := m.nodes[0].status.Region
	if r == nil || height < 4 {
		return nil
	}
	t := table[client.RegionNode]{columns: []column[client.RegionNode]{
		{name: "NODE", cell: func(n client.RegionNode) line {
			if n.Self {
				return join(plain.say(n.Name), faint.say(" (this node)"))
			}
			return plain.say(n.Name)
		}},
		{name: "STATE", cell: func(n client.RegionNode) line {
			if n.Ready {
				return good.say("ready")
			}
			return bad.say("not ready")
		}},
		{name: "SITES", figure: true, cell: func(n client.RegionNode) line { return plain.say(units.Count(n.Sites)) }},
		{name: "TO EXPORT", figure: true, cell: func(n client.RegionNode) line { return count(plain, n.BacklogEvents) }},
	}}
	note := faint.say(units.Quantity(len(r.Nodes), "node") + " in front of JetStream")
	if r.Problem != "" {
		note = bad.say("JetStream is failing")
	}
	lines := []line{rule("Region", note, width)}
	for _, l := range t.layOut(worstFirst(r.Nodes, height-3), width-markerWidth) {
		lines = append(lines, join(spaces(markerWidth), l))
	}
	return append(lines, nil)
}

// worstFirst keeps the order by name if all fit.
func worstFirst(nodes []client.RegionNode, room int) []client.RegionNode {
	if len(nodes) <= room {
		return nodes
	}
	return slices.SortedStableFunc(slices.Values(nodes), descending(func(n client.RegionNode) uint64 {
		if !n.Ready {
			return 1 << 63
		}
		return n.BacklogEvents
	}))[:room]
}
