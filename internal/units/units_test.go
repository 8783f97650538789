package units

import (
	"testing"
	"time"
)

func TestSizesAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]int64{"128MB": 128e6, "128 mb": 128e6, " 2GiB ": 2 << 30, "1.5g": 15e8, "4096": 4096} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("%q is %d (%v), want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "-1MB", "1,5GB", "lots", "99EB", "12 parsecs"} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("%q was read as %d", text, got)
		}
	}
}

func TestDurationsAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]time.Duration{"90s": 90 * time.Second, "7d": 7 * day, "7 D": 7 * day, "1d 12h": 36 * time.Hour, "0.5d": 12 * time.Hour, "0": 0} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q is %v (%v), want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "7", "-1h", "d", "999999d", "1,5h"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestDurationsAreBrief(t *testing.T) {
	for d, want := range map[time.Duration]string{300 * time.Microsecond: "0.3ms", 90 * time.Second: "1m30s", 50 * time.Hour: "2d02h"} {
		if got := Duration(d); got != want {
			t.Errorf("%v is %q, want %q", d, got, want)
		}
	}
}

func TestRatesAreReadInBitsOrBytesButNeverGuessed(t *testing.T) {
	for text, want := range map[string]int64{"50KB/s": 50_000, "50 KB": 50_000, "1MiB/s": 1 << 20, "2Mbit/s": 250_000, "512kbps": 64_000, "64KBps": 64_000, "9600bps": 1200, "4000": 4000} {
		if got, err := ParseRate(text); err != nil || got != want {
			t.Errorf("%q gives %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "2Mb/s", "50kb", "fast", "-1KB/s", "bps"} {
		if got, err := ParseRate(text); err == nil {
			t.Errorf("%q gives %d", text, got)
		}
	}
}

func TestOnlyOneIsInTheSingular(t *testing.T) {
	for count, want := range map[int]string{0: "0 events", 1: "1 event", 1001: "1,001 events"} {
		if got := Quantity(count, "event"); got != want {
			t.Errorf("%d is %q, want %q", count, got, want)
		}
	}
}
