package mqtt

import (
	"errors"
	"fmt"
	"net"
	"runtime"
	"testing"
	"time"

	"weir/internal/lean"
	"weir/internal/registry"
	"weir/internal/testkit"
)

func liveBytes() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc + stats.StackInuse
}

// untimed is freed once it is closed, as a socket is. A pipe that has a deadline stays until then.
type untimed struct{ net.Conn }

func (untimed) SetDeadline(time.Time) error     { return nil }
func (untimed) SetReadDeadline(time.Time) error { return nil }

// BenchmarkLimits fails as a test would. Its connections are pipes, since few machines let a process open
// so many sockets, and the memory that it reports is that of both their ends.
func BenchmarkLimits(b *testing.B) {
	if testkit.RanCapped(b, 3300) {
		return
	}
	for b.Loop() {
		key, err := registry.LoadKey(b.TempDir())
		check(b, err)
		r := &rig{t: b, dir: b.TempDir(), key: key}
		r.start()
		connect := func(i int) (*lean.Conn, error) {
			ours, theirs := net.Pipe()
			go r.ServeConn(theirs, r.directory.Anonymous())
			return lean.Login(untimed{ours}, lean.Target{}, fmt.Sprint("device-", i), false)
		}
		conns := make([]*lean.Conn, defaultConnections)
		for i := range conns {
			conns[i], err = connect(i)
			check(b, err)
		}
		b.ReportMetric(float64(liveBytes())/1e6, "live-MB")
		goroutines := runtime.NumGoroutine()
		for i := range 3 * defaultConnections {
			_, err := connect(defaultConnections + i)
			equal(b, "one too many is refused", err != nil, true)
		}
		equal(b, "the refused ones are gone", runtime.NumGoroutine() < goroutines+goroutines/100, true)
		conns[0], err = connect(0) // a takeover
		check(b, err)
		for _, c := range conns {
			c.Publish("up", []byte("1"))
			check(b, c.Flush())
		}
		for _, c := range conns {
			check(b, errors.Join(c.AwaitAck(), c.Disconnect()))
		}
		r.stop()
	}
}

func TestPortKeeps16384Strangers(t *testing.T) {
	if testkit.RanCapped(t, 600) {
		return
	}
	scenario(t, func(t *testing.T, r *rig) {
		testkit.CrowdWithStrangers(t, 16_384, func(c net.Conn) { go r.ServeConn(c, nil) })
	})
}
