package test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"weir/internal/testkit"
)

// This file has what benchmarks read from Linux about a process.

// processorTime is what a process has used so far, in user and system mode.
func processorTime(t testing.TB, pid int) (used time.Duration) {
	const tick = 10 * time.Millisecond // USER_HZ, on every Linux
	stat := loaded(t, fmt.Sprintf("/proc/%d/stat", pid))
	for _, field := range strings.Fields(stat[strings.LastIndexByte(stat, ')'):])[12:14] {
		ticks, err := strconv.Atoi(field)
		check(t, err)
		used += time.Duration(ticks) * tick
	}
	return used
}

func (p *process) memory() testkit.Memory { return testkit.MemoryOf(p.t, p.Process.Pid) }

func (p *process) peakMemory() (stop func() testkit.Memory) {
	return testkit.PeakMemory(p.t, p.Process.Pid)
}

// writtenBytes is what a process has caused to be written to any disk.
func (p *process) writtenBytes() float64 {
	written, err := testkit.ProcessFigure(p.Process.Pid, "io", "write_bytes")
	check(p.t, err)
	return written
}
