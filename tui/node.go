package tui

import (
	"fmt"
	"slices"

	"weir/internal/units"
	"weir/node/api/client"
)

type nodeScreen struct {
	pager
	m    *model
	name string
}

func (s *nodeScreen) title() string { return s.name }

func (s *nodeScreen) bindings() []binding {
	return []binding{view("enter", "devices", func() {
		if i := slices.IndexFunc(s.m.nodes[0].mesh, func(n client.Node) bool { return n.Name == s.name }); i >= 0 {
			s.m.open(newDevices(s.m, s.m.nodes[0].mesh[i].Site))
		}
	})}
}

func (s *nodeScreen) draw(width, height int) []line {
	for _, n := range s.m.members() {
		if n.name == s.name {
			return s.show(s.m.describeNode(n, width, height), height)
		}
	}
	return []line{faint.say("This node is no longer in the mesh.")}
}

func (m *model) describeNode(n *member, width, height int) []line {
	f := facts{width: width}
	if n.stale && n.report != nil {
		f.add("last report", bad, age(n.silent)+" ago: figures with ~ are from then")
	}
	n.describeLink(&f)
	n.describeReport(&f)
	if st := &m.nodes[0].status; n.name == st.Name {
		f.add("log", plain, units.Quantity(st.Store.Events, "event"))
		f.add("held by", plain, st.Store.HeldBy)
		f.add("MQTT", plain, fmt.Sprintf("%s, %s, %s", units.Quantity(st.MQTT.Sessions, "session"), units.Quantity(st.MQTT.Subscriptions, "subscription"), units.Quantity(st.MQTT.Retained, "retained value")))
		if k := &st.Kafka; st.Listeners.Kafka != "" || st.Listeners.KafkaTLS != "" {
			f.add("Kafka", plain, fmt.Sprintf("%s, %s produced, %s fetched", units.Quantity(k.Connections, "connection"), units.Quantity(k.Produced, "record"), units.Count(k.Fetched)))
		}
	}
	rates, left := m.rates(n), min(height-len(f.lines)-1, maxChartHeight)
	if len(rates) == 0 || left < 3 {
		return f.lines
	} else if n.history == nil {
		return slices.Concat(f.lines, []line{nil}, rates.chart("Stored/s", rate, width, left))
	}
	half := (width - columnGap) / 2
	return slices.Concat(f.lines, []line{nil}, beside(rates.chart("Over the link/s", rate, half, left), n.history.backlog.chart("Backlog", whole, width-half-columnGap, left), half))
}

func (n *member) describeLink(f *facts) {
	if n.link == nil {
		return
	}
	state, t := string(n.link.State), good
	if n.seen != nil {
		state += " for " + age(n.seen.StateSeconds)
	}
	if n.down() {
		t = bad
	} else {
		state += " over " + n.link.Transport + ", round trip " + period(n.link.RTTSeconds)
	}
	if state = "with " + n.parent + ", " + state; n.seen == nil && n.stale {
		state, t = "~"+state, faint
	}
	if f.add("link", t, state); n.seen != nil {
		f.add("problem", bad, n.seen.Problem)
		f.add("address", plain, n.seen.Address)
		if n.seen.MaxRate > 0 {
			f.add("capped at", plain, units.Size(n.seen.MaxRate)+"/s")
		}
	}
	b := n.backlog()
	if n.waiting() {
		f.add("backlog", uneasy, fmt.Sprintf("%s in %s, the oldest for %s", n.reported(uneasy, units.Quantity(b.Events, "event")), units.Size(b.Bytes), n.oldestCell()))
	}
	if left := n.catchUpCell(); left[0] != none[0] {
		f.add("caught up in", good, left.String())
	}
	if b.LostEvents > 0 {
		f.add("lost", bad, units.Quantity(b.LostEvents, "event")+" could not cross")
	}
}

func (n *member) describeReport(f *facts) {
	r := n.report
	if r == nil {
		f.add("reports", faint, "none reach this node")
		return
	}
	disk := n.reported(plain, units.Size(r.DiskUsedBytes)+" of "+units.Size(r.MaxDiskBytes))
	f.add("disk", disk[0].tone, disk.String())
	if _, filling := n.untilFull(); r.Full {
		f.add("full", bad, "publishers are held back")
	} else if filling {
		f.add("full in", n.fullCell()[0].tone, n.fullCell().String())
	}
	f.add("clients", disk[0].tone, n.clientsCell().String())
	if r.Alone {
		f.add("twin", bad, "none is in step")
	}
	if r.DroppedEvents > 0 {
		f.add("dropped", bad, units.Quantity(r.DroppedEvents, "event"))
	}
	if r.UnrepairedEvents > 0 {
		f.add("damage", bad, describeDamage(r.Damage))
	} else if r.DamagedEvents > 0 {
		f.add("damage", plain, describeDamage(r.Damage))
	}
}

func describeDamage(d client.Damage) string {
	return fmt.Sprintf("%s damaged, %s repaired, %s still missing", units.Quantity(d.DamagedEvents, "event"), units.Count(d.RepairedEvents), units.Count(d.UnrepairedEvents))
}
