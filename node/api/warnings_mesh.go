package api

import (
	"slices"
	"strings"
	"time"

	"weir/internal/registry"
	"weir/internal/units"
	"weir/mesh"
)

func (w *warnings) aboutMesh(st mesh.Status) {
	w.add(st.Refusing, "twin_away", "restore the twin, or restart with --alone continue",
		"there is no twin to keep the second copy, so publishers are held back")
	w.add(st.Self.Alone && !st.Refusing, "twin_away", "restore the twin", "there is no twin in step, so events are acknowledged with one copy")
	w.add(soon(st.Self.UntilFull), "disk_filling", "restore or speed up the link that has the backlog, or raise --max-disk",
		"at this pace the disk is full in %s", units.Duration(st.Self.UntilFull))
	w.add(st.Astray > 0, "events_astray", "restore that hub; if it is gone for good they are lost, and `weir audit` gives the ranges",
		"%s went by another hub, and never came here", events(st.Astray))
	for _, l := range st.Links {
		w.aboutLink(l)
	}
	for _, n := range st.Nodes {
		if n.Report != nil {
			w.aboutNode(n)
		}
	}
}

func soon(untilFull time.Duration) bool { return untilFull > 0 && untilFull < fillingSoon }

func (w *warnings) aboutLink(l mesh.Link) {
	relation := registry.Relation(l.Relation)
	down := l.State == mesh.Down && l.For > linkGrace
	w.add(l.State == mesh.Refused, "link_refused", "follow the reason, or run `weir node remove "+l.To+"`; events wait on disk meanwhile",
		"the link with %s is refused: %s", l.To, l.Problem)
	w.add(down && relation != registry.Site, "link_down", "check that it runs and that its mesh port can be reached; events wait here meanwhile",
		"no link to %s for %s", l.To, units.Duration(l.For))
	w.add(down && relation == registry.Site, "link_down", "check the site's power and network; its events wait there meanwhile",
		"no link from %s for %s, so its backlog is unknown", l.To, units.Duration(l.For))
	w.add(l.NoRoom, "link_held", "run `weir status` there; events wait here meanwhile", "%s has no room for more, and is holding the link back", l.To)
	w.add(len(l.Unwanted) > 0, "events_refused", "the log of "+l.To+" says why; they wait here meanwhile",
		"%s refuses the events of %s", l.To, strings.Join(l.Unwanted, ", "))
	w.add(l.Cloned, "site_cloned", "wipe one of them, and invite it under another name", "two machines are running as %s", l.To)
	w.add(l.Missing+l.Lost > 0, "events_missing", "`weir audit` gives each range and its reason",
		"%s could not cross the link with %s", events(l.Missing+l.Lost), l.To)
}

func (w *warnings) aboutNode(n mesh.Node) {
	const action = "run `weir status` there"
	r, lost := n.Report, uint64(0)
	for _, l := range r.Links {
		lost = max(lost, l.Lost)
	}
	w.add(n.Relation == 0 && r.Age > silentAfter, "node_silent", "check its power and network, and those of the hubs between",
		"nothing has been heard of %s for %s", n.Name, units.Duration(r.Age))
	w.add(r.Full, "site_full", action, "%s is full, and holds its publishers back", n.Name)
	w.add(soon(r.UntilFull), "site_filling", action, "at the pace that it reported %s ago, %s is full in %s",
		units.Duration(r.Age), n.Name, units.Duration(max(r.UntilFull-r.Age, 0)))
	w.add(r.Alone && n.Relation != registry.Twin, "site_alone", action, "%s has no twin to keep its second copy", n.Name)
	// The counts overlap: a damaged event cannot be passed on either.
	var losses []string
	for what, count := range map[string]uint64{"its links could not pass on ": lost, "its clients lost ": r.Dropped, "its disk still lacks ": r.Unrepaired} {
		if count > 0 {
			losses = append(losses, what+events(count))
		}
	}
	slices.Sort(losses)
	w.add(len(losses) > 0, "site_losses", action, "%s reports that %s", n.Name, strings.Join(losses, ", and "))
}

// regionGrace keeps an election in JetStream out of the warnings.
const regionGrace = 5 * time.Second

func (w *warnings) aboutRegion(r *mesh.RegionStatus) {
	if r == nil {
		return
	}
	w.add(r.Trouble != nil && r.TroubleFor >= regionGrace, "jetstream_trouble", "mend the cluster, or make room in it; sites keep their events meanwhile",
		"JetStream at %s has been failing for %s: %v", r.URL, units.Duration(r.TroubleFor), r.Trouble)
	w.add(r.Export.SetAside > 0, "jetstream_set_aside", "fetch them from the object store weir-aside, and raise max_payload on the NATS servers",
		"%s went to JetStream as a notice only, being too large for a message", events(r.Export.SetAside))
	w.add(r.Export.MissingCheckpoints > 0, "jetstream_purged", "purge only subjects under weir.; consumers can tell a repeat by its Weir-Id",
		"JetStream was found purged of %s, so some events may be there twice", units.Quantity(r.Export.MissingCheckpoints, "checkpoint"))
	w.add(r.RefusedCommands > 0, "command_refused", "read them, with their reasons, on weir-refused.> in the stream weir-commands",
		"this node has refused %s from JetStream", units.Quantity(r.RefusedCommands, "command"))
}
