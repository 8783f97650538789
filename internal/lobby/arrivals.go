package lobby

import (
	"errors"
	"iter"
	"net"
	"time"
)

// acceptPause lets descriptors come free after the system has refused a connection.
const acceptPause = 100 * time.Millisecond

// Arrivals yields a listener's connections until it is closed. It passes any other error to failed, and tries again.
func Arrivals(l net.Listener, failed func(error)) iter.Seq[net.Conn] {
	return func(yield func(net.Conn) bool) {
		for {
			raw, err := l.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				failed(err)
				time.Sleep(acceptPause)
			} else if !yield(raw) {
				return
			}
		}
	}
}
