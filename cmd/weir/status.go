package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"weir/internal/units"
	"weir/node/api/client"
)

func newStatus(t *target) *cobra.Command {
	return prints(t, &cobra.Command{Use: "status", Short: "Show the state of this node and its links"}, describeStatus,
		func(ctx context.Context, c *client.Client, _ []string) (client.Status, error) { return c.Status(ctx) })
}

func describeStatus(t *table, s client.Status) {
	describeSelf(t, s)
	describeUsage(t, s.Tenants)
	describeRegion(t, s.Region)
	describeLinks(t, s.Links)
	describeAnyBridges(t, s.Bridges)
	describeSessions(t, s.MQTT.Behind)
	describeWarnings(t, s.Warnings)
}

func describeSelf(t *table, s client.Status) {
	l, m, n := s.Listeners, s.MQTT, units.Count[uint64]
	t.row("node", fmt.Sprintf("%s, weir %s, up %s", s.Name, s.Version, span(s.UptimeSeconds)))
	t.row("ports", fmt.Sprintf("mqtt-tls %s, mqtt %s, mesh %s, api %s, enrol %s, kafka-tls %s, kafka %s",
		cmp.Or(l.MQTTTLS, "off"), cmp.Or(l.MQTT, "off"), cmp.Or(l.Mesh, "off"), cmp.Or(l.API, "off"), cmp.Or(l.Enrol, "off"), cmp.Or(l.KafkaTLS, "off"), cmp.Or(l.Kafka, "off")))
	t.row("store", fmt.Sprintf("%s in %s", units.Quantity(s.Store.Events, "event"), describeDisk(s.Store.DiskUsedBytes, s.Store.MaxDiskBytes, s.Store.Full, s.Store.UntilFullSeconds)))
	if s.Store.DamagedEvents+s.Store.DamagedChanges > 0 {
		t.row("damage", describeDamage(s.Store.Damage, s.Store.DamagedChanges))
	}
	t.row("clients", fmt.Sprintf("%s connected, %s sessions, %s subscriptions, %s retained values",
		units.Count(m.Connected), units.Count(m.Sessions), units.Count(m.Subscriptions), units.Count(m.Retained)))
	t.row("traffic", fmt.Sprintf("%s received, %s sent, %s waiting for sessions", n(m.Received), n(m.Sent), n(m.BacklogEvents)))
	t.row("refused", fmt.Sprintf("%s logins, %s publishes, %s subscriptions", n(m.RefusedLogins), n(m.RefusedPublishes+m.RefusedFull), n(m.RefusedSubscriptions)))
	if k := s.Kafka; l.Kafka != "" || l.KafkaTLS != "" {
		t.row("kafka", fmt.Sprintf("%s connections, %s records produced, %s fetched; refused %s logins, %s batches",
			units.Count(k.Connections), n(k.Produced), n(k.Fetched), n(k.RefusedLogins), n(k.RefusedBatches)))
	}
}

// describeUsage says nothing on a node that has no use for tenants or quotas.
func describeUsage(t *table, tenants []client.Tenant) {
	if len(tenants) <= 1 && !slices.ContainsFunc(tenants, func(one client.Tenant) bool { return one.Usage.SlowedSeconds > 0 || one.Usage.Waiting > 0 }) {
		return
	}
	t.row()
	t.row("TENANT", "CONNECTIONS", "HELD BACK", "SLOWED FOR", "PUBLISHED", "DISK", "BACKLOG")
	for _, one := range tenants {
		u := one.Usage
		t.row(one.Name, units.Count(u.Connections), units.Count(u.Waiting), slowed(u), units.Count(u.Events), units.Size(u.DiskBytes), units.Size(u.BacklogBytes))
	}
}

func describeLinks(t *table, links []client.Link) {
	if len(links) == 0 {
		return
	}
	t.row()
	t.row("LINK", "IS", "STATE", "RTT", "CARRIED", "TO SEND", "TO COME", "PROBLEM")
	for _, l := range links {
		problem := cmp.Or(oneLine(l.Problem), "-")
		t.row(l.Name, string(l.Relation), string(l.State)+" "+span(l.StateSeconds), describePath(l.Transport, l.RTTSeconds)+describeVia(l),
			units.Count(l.Events), describeBacklog(l.Outbound), describeInbound(l), problem)
	}
}

func describeSessions(t *table, sessions []client.Session) {
	if len(sessions) == 0 {
		return
	}
	t.row()
	t.row("SESSION", "DEVICE", "STATE", "WAITING", "LOST")
	for _, s := range sessions {
		state := "absent"
		if s.Connected {
			state = "connected"
		}
		t.row(s.Client, cmp.Or(s.Device, "-"), state, units.Count(s.BacklogEvents), units.Count(s.LostEvents))
	}
}

func describeWarnings(t *table, warnings []client.Warning) {
	for _, w := range warnings {
		t.row()
		t.row("warning: " + oneLine(w.Message))
		t.row("         " + w.Action)
	}
}
