package testkit

import (
	"flag"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// unusedHeapMB allows for what Go maps and has not touched, or has given back: the kernel's limit counts both.
const unusedHeapMB = 128

// CapMemory fails the test if a process's memory grows by more than so much before the test ends. Samples can miss
// a peak, or a large allocation that is never touched, so the kernel also refuses the process much more than that,
// for the rest of its life. A benchmark reports the peak. The race detector lifts both bounds, and only Linux has them.
// A test that ends the process calls judge first.
func CapMemory(t testing.TB, pid int, maxGrowthMB float64) (judge func()) {
	if HasRaceDetector() {
		return func() {}
	}
	before, stop := MemoryOf(t, pid), PeakMemory(t, pid)
	capMB := before.writable + 2*maxGrowthMB + unusedHeapMB
	NoError(t, unix.Prlimit(pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: uint64(capMB * 1e6), Max: uint64(capMB * 1e6)}, nil))
	judge = sync.OnceFunc(func() {
		peak := stop()
		grown := peak.Anonymous - before.Anonymous
		t.Logf("memory grew by %.0f MB of the %.0f allowed, to %.0f MB; %.0f MB were mapped, under a cap of %.0f", grown, maxGrowthMB, peak.Anonymous, peak.writable, capMB)
		// Go maps its heap over addresses that it has reserved. The kernel lets one such mapping cross the cap, and refuses the next.
		if grown > maxGrowthMB || peak.writable > capMB {
			t.Error("that is too much memory")
		}
		if b, ok := t.(*testing.B); ok {
			b.ReportMetric(peak.Anonymous, "MB")
		}
	})
	t.Cleanup(judge)
	return judge
}

// cappedVariable names the test that a process was started for.
const cappedVariable = "TESTKIT_CAPPED"

// RanCapped runs the calling test or benchmark in a new process under [CapMemory], where no other test's heap counts
// or lends it room. The caller returns if it has. It has not in that new process, nor where there is no cap.
func RanCapped(t testing.TB, maxGrowthMB float64) bool {
	t.Helper()
	if HasRaceDetector() {
		return false
	}
	if os.Getenv(cappedVariable) == t.Name() {
		CapMemory(t, os.Getpid(), maxGrowthMB)
		return false
	}
	only := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	if b, ok := t.(*testing.B); ok {
		for b.Loop() {
			reportMetrics(b, runAgain(b, "-test.run=^$", "-test.bench="+only, "-test.benchtime=1x"))
		}
	} else {
		runAgain(t, "-test.run="+only)
	}
	return true
}

var cappedLine = regexp.MustCompile(`memory grew by .*`)

// runAgain returns what the new process printed.
func runAgain(t testing.TB, args ...string) string {
	t.Helper()
	flag.Visit(func(f *flag.Flag) {
		if f.Name == "test.short" || f.Name == "test.timeout" || f.Name == "test.gocoverdir" {
			args = append(args, "-"+f.Name+"="+f.Value.String())
		}
	})
	self, err := os.Executable()
	NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self, append(args, "-test.v")...)
	// One that the cap ends cannot remove its own files.
	cmd.Env = append(os.Environ(), cappedVariable+"="+t.Name(), "TMPDIR="+t.TempDir())
	// With cgo each thread maps a stack of 8 MB, which the kernel's limit counts.
	cmd.Env = append(cmd.Env, "GOMAXPROCS="+strconv.Itoa(min(runtime.GOMAXPROCS(0), 4)))
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread() // the signal comes when the thread ends
	defer runtime.UnlockOSThread()
	output, err := cmd.CombinedOutput()
	// Without that line the test has not run. A benchmark that fails in its cleanup still exits with 0.
	if text := string(output); err != nil || !cappedLine.MatchString(text) || strings.Contains(text, "--- FAIL") {
		t.Fatalf("under a memory cap (%v):\n%.10000s", cmd.ProcessState, text)
	}
	t.Log(cappedLine.FindString(string(output)))
	return string(output)
}

var metric = regexp.MustCompile(`\t *(-?[\d.]+) (\S+)`)

func reportMetrics(b *testing.B, output string) {
	for _, match := range metric.FindAllStringSubmatch(output, -1) {
		value, err := strconv.ParseFloat(match[1], 64)
		NoError(b, err)
		b.ReportMetric(value, match[2])
	}
}
