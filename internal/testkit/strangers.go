package testkit

import (
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// CrowdWithStrangers requires that a port keeps so many silent connections, and no more when three times as many come.
// It runs in a bubble of synctest, over pipes, since few machines let a process open so many sockets.
func CrowdWithStrangers(t *testing.T, limit int, serve func(net.Conn)) {
	t.Helper()
	var open []net.Conn
	for _, arriving := range []int{limit, 1, limit, limit} {
		for range arriving {
			ours, theirs := net.Pipe()
			open = append(open, ours)
			serve(theirs)
		}
		time.Sleep(2 * time.Second) // for a farewell, which nobody reads
		synctest.Wait()
		// A pipe takes no deadline once its other end is closed.
		open = slices.DeleteFunc(open, func(c net.Conn) bool { return c.SetDeadline(time.Time{}) != nil })
		Equal(t, "the strangers that are kept", len(open), limit)
	}
	for _, c := range open {
		NoError(t, c.Close())
	}
}
