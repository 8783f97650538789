package doctor

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/testkit"
	"weir/mesh"
	"weir/node/api/client"
	"weir/store"
)

// These are the conditions that a test cannot give a real machine.
func TestJudgements(t *testing.T) {
	const ok, warning, failure = client.FindingOK, client.FindingWarning, client.FindingFailure
	now, ms := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC), time.Millisecond
	newYear := time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
	silent := mesh.Handshake{Err: errors.New("no answer")}
	dead := mesh.Path{QUIC: silent, TCP: silent}
	for name, c := range map[string]struct {
		want  client.FindingLevel
		judge func(*report)
	}{
		"quick syncs":            {ok, func(r *report) { r.judgeSyncs([]time.Duration{50 * ms, time.Second, 50 * ms}) }},
		"slow syncs":             {warning, func(r *report) { r.judgeSyncs([]time.Duration{51 * ms, ms, 51 * ms}) }},
		"a stalled sync":         {warning, func(r *report) { r.judgeSyncs([]time.Duration{ms, time.Second + ms, ms}) }},
		"1970":                   {failure, func(r *report) { r.judgeClock(time.Unix(9, 0), now, false, true) }},
		"the end of 2024":        {failure, func(r *report) { r.judgeClock(newYear.Add(-ms), now, true, true) }},
		"the start of 2025":      {ok, func(r *report) { r.judgeClock(newYear, now, true, true) }},
		"a clock that went back": {warning, func(r *report) { r.judgeClock(now, now.Add(time.Hour), false, false) }},
		"a corrected clock":      {ok, func(r *report) { r.judgeClock(now, now.Add(time.Hour), true, true) }},
		"a drifting clock":       {warning, func(r *report) { r.judgeClock(now, now, false, true) }},
		"a silent kernel":        {ok, func(r *report) { r.judgeClock(now, now, false, false) }},
		"32 MB free":             {ok, func(r *report) { r.judgeRoom(0, 32_000_000, 0) }},
		"a byte less":            {failure, func(r *report) { r.judgeRoom(0, 31_999_999, 0) }},
		"a full disk":            {failure, func(r *report) { r.roomInUse(store.Stats{Full: true, HeldBy: "hub"}, nil) }},
		"a filling disk":         {warning, func(r *report) { r.roomInUse(store.Stats{}, &mesh.Report{UntilFull: time.Hour - ms}) }},
		"a slowly filling disk":  {ok, func(r *report) { r.roomInUse(store.Stats{}, &mesh.Report{UntilFull: time.Hour + ms}) }},
		"1,024 spare files":      {ok, func(r *report) { r.MaxConnections = 100; r.judgeFiles(1124) }},
		"a file less":            {warning, func(r *report) { r.MaxConnections = 100; r.judgeFiles(1123) }},
		"7 MiB each way":         {ok, func(r *report) { r.judgeBuffers(7<<20, 7<<20, nil) }},
		"less to receive":        {warning, func(r *report) { r.judgeBuffers(7<<20-1, 7<<20, nil) }},
		"less to send":           {warning, func(r *report) { r.judgeBuffers(7<<20, 7<<20-1, nil) }},
		"one good address":       {ok, func(r *report) { r.judgePaths("hub", []mesh.Path{dead, {}}) }},
		"no fallback":            {warning, func(r *report) { r.judgePaths("hub", []mesh.Path{{TCP: silent}}) }},
		"no path":                {failure, func(r *report) { r.judgePaths("hub", []mesh.Path{dead, dead}) }},
	} {
		var r report
		if c.judge(&r); len(r.findings) != 1 || r.findings[0].Level != c.want {
			t.Errorf("%s: got %+v, want %s", name, r.findings, c.want)
		}
	}
}

func TestCertificateEndsSoonInItsLastFifthAndWithin30Days(t *testing.T) {
	const day = 24 * time.Hour
	end := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	for life, notice := range map[time.Duration]time.Duration{10 * day: 2 * day, 3650 * day: 30 * day} {
		from, first := end.Add(-life), end.Add(-notice)
		if endsSoon(from, end, first.Add(-time.Second)) || !endsSoon(from, end, first.Add(time.Second)) {
			t.Errorf("one that lasts %v is not warned of from %v before its end", life, notice)
		}
	}
}

// A sync takes none of synctest's time, so only their number ends them.
func TestQuickDiskIsSynced30Times(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		times, err := timeSyncs(t.TempDir())
		testkit.NoError(t, err)
		testkit.Equal(t, "syncs", len(times), 30)
	})
}
