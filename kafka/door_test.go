package kafka

import (
	"net"
	"testing"
	"testing/synctest"

	"weir/internal/testkit"
)

func TestPortKeeps4096Strangers(t *testing.T) {
	if testkit.RanCapped(t, 130) {
		return
	}
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t)
		testkit.CrowdWithStrangers(t, 4096, func(c net.Conn) { s.take(&Listener{}, c) })
	})
}
