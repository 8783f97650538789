// Package units reads and writes sizes, durations and counts as people do.
package units

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// ParseSize reads a number of bytes such as 128MB or 2 GiB.
func ParseSize(text string) (int64, error) {
	// humanize drops commas, and so would read 1,5GB as 15GB.
	if strings.Contains(text, ",") {
		return 0, fmt.Errorf("%q is ambiguous: write the size without a comma, such as 1.5GB or 1500MB", text)
	}
	n, err := humanize.ParseBytes(strings.TrimSpace(text))
	if err != nil || n > math.MaxInt64 {
		return 0, fmt.Errorf("%q is not a size such as 128MB or 2GiB", text)
	}
	return int64(n), nil
}

// ParseRate reads bytes a second, such as 50KB/s or 50KB, or bits, such as 2Mbit/s or 512kbps.
func ParseRate(text string) (int64, error) {
	text = strings.TrimSpace(text)
	size, bits := strings.TrimSuffix(strings.TrimSuffix(text, "/s"), "/S"), false
	lower := strings.ToLower(size)
	switch {
	case strings.HasSuffix(size, "Bps"):
		size = strings.TrimSuffix(size, "ps")
	case strings.HasSuffix(lower, "bit"), strings.HasSuffix(lower, "bps"):
		size, bits = size[:len(size)-len("bit")], true
	case strings.HasSuffix(size, "b"):
		return 0, fmt.Errorf("%q could be bits or bytes: write a rate such as 2Mbit/s or 250KB/s", text)
	}
	rate, err := ParseSize(size)
	if err != nil {
		return 0, fmt.Errorf("%q is not a rate such as 2Mbit/s or 250KB/s", text)
	} else if bits {
		return (rate + 7) / 8, nil
	}
	return rate, nil
}

// Size writes a number of bytes in powers of 1,000.
func Size(bytes int64) string { return humanize.Bytes(uint64(max(bytes, 0))) }

// Count writes a number with thousands separators.
func Count[T int | int64 | uint64](n T) string { return humanize.Comma(int64(n)) }

// Quantity is a count with its noun, whose plural takes an s.
func Quantity[T int | int64 | uint64](n T, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return Count(n) + " " + noun + "s"
}

const day = 24 * time.Hour

var days = regexp.MustCompile(`^([0-9]{1,5}(?:\.[0-9]+)?)d`)

// ParseDuration reads a length of time such as 90s, 12h, 7d or 1d12h.
func ParseDuration(text string) (time.Duration, error) {
	rest := strings.ToLower(strings.Join(strings.Fields(text), ""))
	rest = days.ReplaceAllStringFunc(rest, func(number string) string {
		n, _ := strconv.ParseFloat(strings.TrimSuffix(number, "d"), 64) // the pattern admits only numbers
		return strconv.FormatFloat(n*24, 'f', -1, 64) + "h"
	})
	d, err := time.ParseDuration(rest)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a duration such as 90s, 12h or 7d", text)
	}
	return d, nil
}

// Duration writes a length of time briefly, in its two largest units.
func Duration(d time.Duration) string {
	switch {
	case d < 10*time.Millisecond:
		return fmt.Sprintf("%.1fms", d.Seconds()*1000)
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd%02dh", d/day, d%day/time.Hour)
}
