package main

import (
	"fmt"
	"strings"

	"weir/internal/units"
	"weir/node/api/client"
)

func describeNodes(t *table, nodes []client.Node) {
	t.row("NAME", "IS", "LINK", "REPORTED", "BACKLOG", "OLDEST", "DISK")
	for _, n := range nodes {
		t.row(append([]string{n.Name, standing(n), linkState(n)}, reportCells(n)...)...)
	}
}

// standing says what a node is to this one.
func standing(n client.Node) string {
	switch {
	case n.Self:
		return "this node"
	case n.Link != nil:
		return string(n.Link.Relation)
	case len(n.Hubs) > 0:
		return "site of " + strings.Join(n.Hubs, ", ")
	}
	return "-"
}

func linkState(n client.Node) string {
	if n.Link == nil {
		return "-"
	}
	return string(n.Link.State) + " " + span(n.Link.StateSeconds)
}

func reportCells(n client.Node) []string {
	// A report is passed on every few seconds, so one from further away is never quite new.
	const freshSeconds = 15
	r := n.LastReport
	if r == nil {
		return []string{"-", "unknown", "-", "-"}
	}
	backlog, oldest := units.Count(r.BacklogEvents), "-"
	if r.AgeSeconds > freshSeconds || n.Link != nil && n.Link.BacklogEvents == nil {
		backlog = "unknown (was " + backlog + ")"
	}
	if r.BacklogEvents > 0 {
		oldest = span(r.OldestSeconds)
	}
	return []string{span(r.AgeSeconds) + " ago", backlog, oldest, describeDisk(r.DiskUsedBytes, r.MaxDiskBytes, r.Full, r.UntilFullSeconds)}
}

func describeNode(t *table, n client.Node) {
	t.row("name", n.Name)
	t.row("site", n.Site)
	t.row("is", standing(n))
	if l := n.Link; l != nil {
		if l.Transport == "" {
			t.row("link", linkState(n))
		} else {
			t.row("link", fmt.Sprintf("%s, %s, at %s", linkState(n), describePath(l.Transport, l.RTTSeconds), l.Address))
		}
		t.fact("problem", l.Problem)
		if l.MaxRate > 0 {
			t.row("cap", units.Size(l.MaxRate)+"/s")
		}
		t.row("carried", units.Quantity(l.Events, "event")+" in "+units.Size(int64(l.Bytes)))
		t.row("to send", describeBacklog(l.Outbound))
		t.row("to come", describeInbound(*l))
	}
	if n.LastReport != nil {
		describeReport(t, n.LastReport)
	}
}

func describeReport(t *table, r *client.Report) {
	t.row("reported", span(r.AgeSeconds)+" ago")
	t.row("clients", units.Count(r.Connected))
	t.row("disk", describeDisk(r.DiskUsedBytes, r.MaxDiskBytes, r.Full, r.UntilFullSeconds))
	t.row("clients lost", units.Quantity(r.DroppedEvents, "event"))
	if r.DamagedEvents > 0 {
		t.row("damage", describeDamage(r.Damage, 0))
	}
	if len(r.Links) == 0 {
		return
	}
	t.row()
	t.row("ITS LINK", "IS", "STATE", "RTT", "TO SEND", "LOST")
	for _, l := range r.Links {
		t.row(l.Name, string(l.Relation), string(l.State), describePath(l.Transport, l.RTTSeconds), describeBacklog(l.Outbound), units.Count(l.Outbound.LostEvents))
	}
}
