package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"weir/internal/units"
	"weir/node/api/client"
)

// oneLine is for an error, whose second line says what to do.
func oneLine(text string) string { return strings.ReplaceAll(text, "\n", "; ") }

func filters(list []string) string { return cmp.Or(strings.Join(list, " "), "-") }

func date(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.UTC().Format(time.RFC3339)
}

func span(seconds float64) string {
	return units.Duration(time.Duration(seconds * float64(time.Second)))
}

func spanCell(seconds *float64) string {
	if seconds == nil || *seconds == 0 {
		return "-"
	}
	return span(*seconds)
}

func sizeCell(bytes *int64) string {
	if bytes == nil || *bytes == 0 {
		return "-"
	}
	return units.Size(*bytes)
}

func describePath(transport string, rttSeconds float64) string {
	if transport == "" {
		return "-"
	}
	return span(rttSeconds) + " " + transport
}

func describeBacklog(b client.Backlog) string {
	if b.Events == 0 {
		return "0"
	}
	text := fmt.Sprintf("%s (%s, oldest %s", units.Count(b.Events), units.Size(b.Bytes), span(b.OldestSeconds))
	if b.CatchUpSeconds != nil {
		text += ", done in " + span(*b.CatchUpSeconds)
	}
	return text + ")"
}

func describeInbound(l client.Link) string {
	switch r := l.LastReport; {
	case l.Inbound != nil:
		return describeBacklog(*l.Inbound)
	case l.Relation == client.RelationHub:
		return "-"
	case r != nil:
		return fmt.Sprintf("unknown (%s, %s ago)", units.Count(r.BacklogEvents), span(r.AgeSeconds))
	}
	return "unknown"
}

func describeDisk(used, limit int64, full bool, untilFullSeconds *float64) string {
	text := units.Size(used) + " of " + units.Size(limit)
	if full {
		return text + ", full"
	} else if untilFullSeconds != nil {
		return text + ", full in " + span(*untilFullSeconds)
	}
	return text
}

func describeDamage(d client.Damage, lostChanges uint64) string {
	n := units.Count[uint64]
	text := fmt.Sprintf("%s damaged, %s repaired, %s still missing", units.Quantity(d.DamagedEvents, "event"), n(d.RepairedEvents), n(d.UnrepairedEvents))
	if lostChanges > 0 {
		text += "; " + units.Quantity(lostChanges, "change") + " of state lost"
	}
	return text
}
