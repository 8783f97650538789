package tui

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"weir/internal/units"
	"weir/node/api/client"
)

type streamsScreen struct {
	table[client.Stream]
	m   *model
	all []client.Stream
}

func streamName(s client.Stream) string { return qualified(s.Tenant, s.Name) }

func newStreams(m *model) *streamsScreen {
	s := &streamsScreen{m: m}
	s.key, s.empty = streamName, "Loading."
	s.text = func(st client.Stream) string { return streamName(st) + " " + strings.Join(st.Filters, " ") }
	s.columns = []column[client.Stream]{
		{name: "STREAM", cell: func(st client.Stream) line { return plain.say(streamName(st)) }},
		{name: "CAPTURES", cell: captures, widest: 30, spare: 2},
		{name: "GOES", cell: func(st client.Stream) line { return plain.say(st.Replication) }, spare: 3},
		{name: "PRIORITY", cell: func(st client.Stream) line { return plain.say(st.Priority) }, spare: 5},
		{name: "WHEN FULL", cell: func(st client.Stream) line { return plain.say(st.WhenFull) }, spare: 4},
		{name: "PARTS", cell: func(st client.Stream) line { return count(plain, st.Partitions) }, figure: true},
		{name: "EVENTS", cell: func(st client.Stream) line { return count(plain, st.Events) }, figure: true, order: descending(func(st client.Stream) uint64 { return st.Events })},
		{name: "DISK", cell: func(st client.Stream) line { return plain.say(units.Size(st.Bytes)) }, figure: true, order: descending(func(st client.Stream) int64 { return st.Bytes })},
		{name: "OF THE CAP", spare: 1, rest: func(st client.Stream, width int) line {
			return bar(accent, share(st.Bytes, m.nodes[0].status.Store.MaxDiskBytes), min(width, 50))
		}},
	}
	return s
}

func captures(s client.Stream) line {
	switch {
	case !s.Captures:
		return faint.say("nothing now")
	case s.Name == "events":
		return faint.say("all the rest")
	case len(s.Filters) == 0:
		return none
	}
	return plain.say(strings.Join(s.Filters, " "))
}

func (*streamsScreen) title() string { return "Streams" }

func (s *streamsScreen) load() request {
	return func(ctx context.Context) (outcome, error) {
		all, err := s.m.in(client.Every, "").Streams(ctx)
		return func() { s.all = all }, err
	}
}

func (s *streamsScreen) bindings() []binding {
	return []binding{
		view("enter", "open", s.with(func(st client.Stream) { s.m.open(&streamScreen{m: s.m, stream: st}) })),
		view("s", "sort", s.nextSort),
		view("t", "tail", s.with(s.m.tailStream)),
	}
}

func (m *model) tailStream(s client.Stream) {
	m.open(newTail(m, s.Tenant, client.Tail{Stream: s.Name}))
}

func (s *streamsScreen) draw(width, height int) []line {
	s.set(s.all)
	disk := &s.m.nodes[0].status.Store
	use, t := fmt.Sprintf(" %s of %s", units.Size(disk.DiskUsedBytes), units.Size(disk.MaxDiskBytes)), accent
	if disk.Full {
		use, t = use+", FULL", bad
	}
	if disk.HeldBy != "" {
		use += ", the oldest kept for " + disk.HeldBy
	}
	gauge := join(strong.say("Disk "), bar(t, share(disk.DiskUsedBytes, disk.MaxDiskBytes), width/4), plain.say(use))
	return append([]line{gauge, nil}, withPreview(&s.table, width, height-2, func(st client.Stream, _ int) []line {
		return append([]line{rule(streamName(st), nil, width)}, describeStream(st, width)...)
	})...)
}

func describeStream(s client.Stream, width int) []line {
	f := facts{width: width}
	f.add("captures", plain, captures(s).String())
	f.add("holds", plain, units.Quantity(s.Events, "event")+" in "+units.Size(s.Bytes))
	f.add("partitions", plain, fmt.Sprint(s.Partitions, ", by ", s.Key))
	f.add("replication", plain, s.Replication+", at "+s.Priority+" priority")
	f.add("when full", plain, s.WhenFull)
	if seconds := orZero(s.MaxAgeSeconds); seconds > 0 {
		f.add("kept for", plain, period(seconds))
	}
	if size := orZero(s.MaxSizeBytes); size > 0 {
		f.add("kept up to", plain, units.Size(size))
	}
	if seconds := orZero(s.DedupeWindowSeconds); seconds > 0 {
		f.add("resends", plain, units.Count(s.Duplicates)+" removed, in a window of "+period(seconds))
	}
	return f.lines
}

type streamScreen struct {
	pager
	m      *model
	stream client.Stream
	rates  []meter
}

func (s *streamScreen) title() string { return streamName(s.stream) }

func (s *streamScreen) bindings() []binding {
	return []binding{view("t", "tail", func() { s.m.tailStream(s.stream) })}
}

func (s *streamScreen) load() request {
	c, name := s.m.in(s.stream.Tenant, ""), s.stream.Name
	return func(ctx context.Context) (outcome, error) {
		stream, err := c.Stream(ctx, name)
		at := wallSeconds()
		return func() {
			if s.stream = stream; len(s.rates) != len(stream.PartitionEvents) {
				s.rates = make([]meter, len(stream.PartitionEvents))
			}
			for i, events := range stream.PartitionEvents {
				s.rates[i].observe(events, at)
			}
		}, err
	}
}

func (s *streamScreen) draw(width, height int) []line {
	events := s.stream.PartitionEvents
	most, numbers := slices.Max(append([]uint64{1}, events...)), make([]int, len(events))
	for i := range numbers {
		numbers[i] = i
	}
	partitions := table[int]{columns: []column[int]{
		{name: "PARTITION", cell: func(i int) line { return plain.say(strconv.Itoa(i)) }, figure: true},
		{name: "EV/S", cell: func(i int) line { return plain.say(rate(s.rates[i].last())) }, figure: true},
		{name: "EVER TAKEN", cell: func(i int) line { return count(plain, events[i]) }, figure: true},
		{rest: func(i, width int) line { return bar(accent, float64(events[i])/float64(most), min(width, 80)) }},
	}}
	return s.show(slices.Concat(describeStream(s.stream, width), []line{nil}, partitions.layOut(numbers, width)), height)
}
