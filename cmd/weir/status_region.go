package main

import (
	"fmt"
	"strings"

	"weir/internal/units"
	"weir/node/api/client"
)

func describeRegion(t *table, r *client.Region) {
	if r == nil {
		return
	}
	t.row()
	t.row("jetstream", fmt.Sprintf("%s, %s exported by this node", r.JetStream, units.Quantity(r.ExportedEvents, "event")))
	t.row()
	t.row("REGION NODE", "STATE", "SITES", "TO EXPORT", "ADDRESSES")
	for _, n := range r.Nodes {
		state := "ready"
		if !n.Ready {
			state = "not ready"
		}
		if n.Self {
			state += ", this node"
		}
		t.row(n.Name, state, units.Count(n.Sites), units.Count(n.BacklogEvents), strings.Join(n.Addresses, " "))
	}
}

func describeVia(l client.Link) string {
	if l.Via == "" {
		return ""
	}
	return " via " + l.Via
}
