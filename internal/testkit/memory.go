package testkit

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// HasRaceDetector means that this process takes several times its usual memory.
func HasRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// ProcessFigure returns the number after a name in one of a process's files in Linux's /proc.
func ProcessFigure(pid int, file, name string) (float64, error) {
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	_, rest, found := strings.Cut(string(content), "\n"+name+":")
	if !found {
		return 0, errors.Join(err, fmt.Errorf("there is no %s in %s", name, file))
	}
	return strconv.ParseFloat(strings.Fields(rest)[0], 64)
}

// Memory is in MB. What is resident and not anonymous is mapped files, which the kernel can take back.
type Memory struct {
	Anonymous, Resident float64
	// writable is what the kernel's cap counts: all that is mapped for writing and not shared, touched or not.
	writable float64
}

// MemoryOf reads what a process has now. It needs Linux.
func MemoryOf(t testing.TB, pid int) Memory {
	megabytes := func(name string) float64 {
		kiB, err := ProcessFigure(pid, "status", name)
		if err != nil && !t.Failed() {
			t.Error(err)
		}
		return kiB * 1024 / 1e6
	}
	return Memory{megabytes("RssAnon"), megabytes("VmRSS"), megabytes("VmData")}
}

// PeakMemory samples until the function that it returns is first called, or the test ends.
func PeakMemory(t testing.TB, pid int) (stop func() Memory) {
	var peak Memory
	sample := func() {
		now := MemoryOf(t, pid)
		peak = Memory{max(peak.Anonymous, now.Anonymous), max(peak.Resident, now.Resident), max(peak.writable, now.writable)}
	}
	stopped := make(chan struct{})
	go func() {
		for tick := time.Tick(20 * time.Millisecond); ; {
			select {
			case <-tick:
				sample()
			case stopped <- struct{}{}:
				return
			}
		}
	}()
	stop = sync.OnceValue(func() Memory {
		<-stopped
		sample()
		return peak
	})
	t.Cleanup(func() { stop() })
	return stop
}
