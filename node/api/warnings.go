package api

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"weir/internal/auth"
	"weir/internal/registry"
	"weir/internal/stream"
	"weir/internal/stream/group"
	"weir/internal/units"
	"weir/node/api/client"
	"weir/store"
)

const (
	// linkGrace keeps a link that is just starting, or redialling, out of the warnings.
	linkGrace = 3 * time.Second
	// silentAfter is well above the time that a report takes to be passed up a chain of hubs.
	silentAfter = time.Minute
	fillingSoon = time.Hour
)

type warnings []client.Warning

func (w *warnings) add(applies bool, code, action, format string, args ...any) {
	if applies {
		*w = append(*w, client.Warning{Code: code, Message: fmt.Sprintf(format, args...), Action: action})
	}
}

func (w *warnings) aboutStore(disk store.Stats, streams stream.Stats) {
	w.add(disk.Full && disk.HeldBy != "", "disk_full", "restore that reader, or raise --max-disk",
		"the disk is full of events that %s is still owed, so publishers are held back", disk.HeldBy)
	w.add(disk.Full && disk.HeldBy == "", "disk_full", "free some space on the data directory's file system",
		"the file system is full, so publishers are held back")
	w.add(disk.UnrepairedEvents > 0, "damage", "check the disk; linked nodes are asked for copies, and `weir audit` names the lanes",
		"the disk has lost %s that no other node has replaced", events(disk.UnrepairedEvents))
	w.add(disk.DamagedEdits > disk.DismissedEdits, "damage", "check the disk, and that devices and definitions are as you left them; then run `weir dismiss damage`",
		"the disk has lost changes of state, %s in all", units.Count(disk.DamagedEdits))
	w.add(streams.RetainedRefused > 0, "retained_full", "clear retained values, or raise --max-disk",
		"%s retained values from sites found no room", units.Count(streams.RetainedRefused))
	w.add(!store.ClockIsSet(time.Now()), "clock_unset", "give this machine a time source", "the clock is not set, so events get wrong times")
}

func (w *warnings) aboutBroker(b *client.MQTTStatus) {
	w.add(b.LostEvents > 0, "session_overtaken", "raise --retention, --max-disk or the stream's limits, or speed up the subscriber",
		"retention took %s from the backlogs of MQTT sessions", events(b.LostEvents))
	w.add(b.DroppedFull > 0, "qos0_dropped", "publish at QoS 1, or raise --max-disk",
		"the full disk had no room for %s at QoS 0", events(b.DroppedFull))
	w.add(b.TooLarge > 0, "delivery_too_large", "raise the subscriber's maximum packet size; the log names it",
		"a subscriber's own size limit kept %s from it", events(b.TooLarge))
}

func (w *warnings) aboutDiskQuotas(holds []stream.DiskHold) {
	var devices []string
	for _, h := range holds {
		if h.Device != "" {
			devices = append(devices, auth.Username(h.Tenant, h.Device))
			continue
		}
		what := "tenant " + h.Tenant + " is"
		if h.Commands {
			what = "the commands of tenant " + h.Tenant + " are"
		}
		w.add(true, "tenant_disk_quota", "restore that reader, or run `weir tenant set "+h.Tenant+" --max-disk SIZE`",
			"%s held back: %s wait for %s, and its quota is %s", what, units.Size(h.Backlog), cmp.Or(h.HeldBy, "a reader"), units.Size(h.Quota))
	}
	w.add(len(devices) > 0, "device_disk_quota", "restore the reader that is owed their events, or run `weir device set NAME --max-disk SIZE`",
		"their disk quotas hold these devices back: %s", some(devices))
}

// aboutSlowed leaves out a tenant whose waiting a disk quota explains.
func (w *warnings) aboutSlowed(tenants []client.Tenant, holds []stream.DiskHold) {
	var slowed []string
	for _, t := range tenants {
		if t.Usage.Waiting > 0 && !slices.ContainsFunc(holds, func(h stream.DiskHold) bool { return h.Tenant == t.Name }) {
			slowed = append(slowed, t.Name)
		}
	}
	w.add(len(slowed) > 0, "rate_quota", "`weir tenant show NAME` has the quotas, and `weir tenant set` or `weir device set` raises them",
		"a quota of rate or bandwidth is slowing publishers down in these tenants: %s", some(slowed))
}

func (w *warnings) aboutRevocations(all []registry.Revocation) {
	var pending []string
	for _, v := range all {
		if isPending(v) {
			pending = append(pending, auth.Username(v.Tenant, v.Name)+" at "+v.Site)
		}
	}
	w.add(len(pending) > 0, "revocation_pending", "restore the link, or revoke them at the site; `weir device list --revoked --all-tenants` has them all",
		"these revoked devices may still have access: %s", some(pending))
}

func (w *warnings) aboutGroups(groups []*group.Group) {
	var stalled, behind, troubled []string
	for _, g := range groups {
		st := g.Status()
		name := auth.Username(st.Tenant, st.Name)
		lag := fmt.Sprintf("%s (%s, oldest %s)", name, events(st.Lag), units.Duration(st.LagTime))
		switch {
		case st.Trouble != "":
			troubled = append(troubled, name+" ("+st.Trouble+")")
		case st.Stalled:
			stalled = append(stalled, lag)
		case st.FallingBehind:
			behind = append(behind, lag)
		}
	}
	w.add(len(troubled) > 0, "group_trouble", "follow the reason; their events wait meanwhile", "these groups cannot go on: %s", some(troubled))
	w.add(len(stalled) > 0, "group_stalled", "start or mend their members, or pause or remove them; `weir group show NAME` has the members",
		"these groups settle nothing: %s", some(stalled))
	w.add(len(behind) > 0, "group_behind", "add members, or speed them up", "these groups are falling behind: %s", some(behind))
}

func (w *warnings) aboutRoutes(routes []registry.Route, statsOf func(registry.Route) stream.RouteStats) {
	var failing, missing, looping []string
	for _, def := range routes {
		st := statsOf(def)
		note := func(list *[]string, applies bool, count uint64) {
			if applies {
				*list = append(*list, auth.Username(def.Tenant, def.Name)+" ("+events(count)+")")
			}
		}
		note(&failing, st.Failing, st.Failed)
		note(&missing, st.Missed > 0, st.Missed)
		note(&looping, st.Looped > 0, st.Looped)
	}
	w.add(len(failing) > 0, "route_failing", "`weir route show NAME` has the reason", "these routes are passing events by: %s", some(failing))
	w.add(len(missing) > 0, "route_missed", "raise --max-disk, or restore the reader that is holding the disk",
		"events were gone before these routes could read them: %s", some(missing))
	w.add(len(looping) > 0, "route_looped", "change or remove a route of the loop, or shorten the chain",
		"these routes have passed by events that had been routed too often: %s", some(looping))
}
