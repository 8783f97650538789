package stream

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"weir/internal/testkit"
)

// BenchmarkLimits fails as a test would. It reports the memory of the devices' activity.
func BenchmarkLimits(b *testing.B) {
	if testkit.RanCapped(b, 850) {
		return
	}
	for b.Loop() {
		s, now := new(Service), time.Now()
		publish := func(device int) (remembered bool) {
			name := fmt.Sprint("device-", device)
			s.activities.of("default", name).publish(1, now)
			return s.Activity("default", name, now).Events == 1
		}
		for device := range 3 * 1_048_576 {
			if publish(device) != (device < 1_048_576) {
				b.Fatalf("device %d is on the wrong side of the limit", device)
			}
		}
		if s.ForgetActivity("default", "device-0"); !publish(-1) {
			b.Error("a revoked device has left no room")
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		b.ReportMetric(float64(stats.HeapAlloc)/1e6, "heap-MB")
		runtime.KeepAlive(s)
	}
}
