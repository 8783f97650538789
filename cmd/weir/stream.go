package main

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"weir/internal/registry"
	"weir/internal/units"
	"weir/node/api/client"
)

func newStream(t *target) *cobra.Command {
	list := lists(t, "List the streams", describeStreams, (*client.Client).Streams)
	every(list, &t.scope.Tenant, "tenant", "list those of every tenant")
	return group("stream", "Choose which topics travel where, and which go first", newStreamAdd(t), list, newStreamSet(t),
		shows(t, "Show one stream", describeStream, (*client.Client).Stream),
		removes(t, "Stop a stream's capture; what it holds still drains, and can be read", (*client.Client).RemoveStream))
}

func streamFlags(cmd *cobra.Command) *client.StreamSettings {
	s, f := new(client.StreamSettings), cmd.Flags()
	f.StringArrayVar(&s.Filters, "filter", nil, "a topic `FILTER` that it captures; repeat it for several")
	define(f, &s.Replication, "replication", "", oneOf("up", "local", "everywhere"), "`WHERE` its events go: up, to hubs and peers; local; or everywhere")
	define(f, &s.Priority, "priority", "", oneOf("high", "normal", "low"), "its `PRIORITY` on links: high, normal or low")
	define(f, &s.WhenFull, "when-full", "", oneOf("hold", "drop-oldest"), "`WHAT` a full disk does: hold publishers back, or drop-oldest and count the loss")
	define(f, &s.MaxAgeSeconds, "max-age", "", optional(orOff(parseSeconds)), "keep delivered events for this `DURATION`, or off to go by each node's --retention")
	define(f, &s.MaxSizeBytes, "max-size", "", optional(orOff(units.ParseSize)), "free its oldest delivered events once it takes this `SIZE` of a node's disk, or off")
	define(f, &s.DedupeWindowSeconds, "dedupe-window", "", optional(orOff(parseSeconds)), "for this `DURATION`, remove a publisher's resends with the same user property weir-message-id, or off")
	return s
}

var streamColumns = []string{
	"name", "tenant", "filters", "replication", "priority", "when full", "partitions", "key", "max age", "max size", "dedupe window", "defined by", "events", "size",
}

func describeStream(t *table, s client.Stream) {
	for i, cell := range streamCells(s) {
		t.row(streamColumns[i], cell)
	}
	if s.Duplicates+s.ForgottenIDs > 0 {
		t.row("duplicates", units.Count(s.Duplicates))
		t.row("forgotten ids", units.Count(s.ForgottenIDs))
	}
}

func describeStreams(t *table, streams []client.Stream) {
	t.heading(streamColumns)
	for _, s := range streams {
		t.row(streamCells(s)...)
	}
}

func streamCells(s client.Stream) []string {
	captures := filters(s.Filters)
	if !s.Captures {
		captures += " (not here)"
	} else if s.Name == registry.SecurityName && len(s.Filters) == 0 {
		captures = "(the journal)"
	} else if s.Name == registry.EventsName {
		captures = "(the rest)"
	} else if len(s.Filters) == 0 {
		captures = "(none)"
	}
	return []string{
		s.Name, s.Tenant, captures, s.Replication, s.Priority, s.WhenFull, strconv.Itoa(s.Partitions), s.Key,
		spanCell(s.MaxAgeSeconds), sizeCell(s.MaxSizeBytes), spanCell(s.DedupeWindowSeconds), cmp.Or(s.DefinedBy, "-"), units.Count(s.Events), units.Size(s.Bytes),
	}
}

// parsePartitionKey keeps an unset shell variable from choosing the default for good.
func parsePartitionKey(text string) (string, error) {
	if text == "" {
		return "", errors.New("give publisher, topic:N or property:NAME")
	}
	_, err := registry.ParsePartitionKey(text)
	return text, err
}

func newStreamAdd(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "add NAME", Short: "Add a stream, for this node, its peers and the nodes below them",
		Long: "Add a stream, for this node, its peers and the nodes below them.\nBy default it goes up, at normal priority, and holds publishers back when the disk is full.\n" +
			"With no --filter it has only what routes and Kafka producers write to it, or groups' dead letters.",
	}
	settings := streamFlags(cmd)
	var s client.NewStream
	define(cmd.Flags(), &s.Partitions, "partitions", "", parsePositive, "divide it into `N` partitions, for good: 1 to 256, and 8 by default")
	define(cmd.Flags(), &s.Key, "partition-key", "", parsePartitionKey, "the `KEY` that picks an event's partition, for good: publisher, the default; topic:N, a level counted from 1; or property:NAME")
	return prints(t, cmd, describeStream, func(ctx context.Context, c *client.Client, args []string) (client.Stream, error) {
		s.Name, s.StreamSettings = args[0], *settings
		return c.AddStream(ctx, s)
	})
}

func newStreamSet(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "set NAME", Short: "Change a stream"}
	settings := streamFlags(cmd)
	defineFixed(cmd.Flags(), "a stream's partitions and key never change: add another stream", "partitions", "partition-key")
	cmd.MarkFlagsOneRequired("filter", "replication", "priority", "when-full", "max-age", "max-size", "dedupe-window")
	return prints(t, cmd, describeStream, func(ctx context.Context, c *client.Client, args []string) (client.Stream, error) {
		return c.SetStream(ctx, args[0], *settings)
	})
}
