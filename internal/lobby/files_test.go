package lobby

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"

	"weir/internal/testkit"
)

// lines hands on what is logged.
type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestNewcomerTakesADoubtedSocketButNoTrustedOne(t *testing.T) {
	port, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testkit.NoError(t, err)
	defer func() { testkit.NoError(t, port.Close()) }()
	logged := make(lines, 1)
	// This leaves three for sockets.
	l := NewFiles(4).Count(port, slog.New(slog.NewTextHandler(logged, nil)))
	arrivals := make(chan net.Conn)
	go func() {
		for raw := range Arrivals(l, func(err error) { t.Error(err) }) {
			arrivals <- raw
		}
	}()
	dial := func() net.Conn {
		c, err := net.Dial("tcp", port.Addr().String())
		testkit.NoError(t, err)
		t.Cleanup(hangingUp(c))
		return c
	}
	wantClosed := func(what string, c net.Conn) {
		if _, err := c.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Fatalf("%s read %v, want the end", what, err)
		}
	}
	var stranger net.Conn
	for i := range 4 {
		if c := dial(); i == 2 {
			stranger = c
		}
		raw := <-arrivals
		t.Cleanup(hangingUp(raw))
		if Doubt(raw); i != 2 {
			Trust(raw)
		}
	}
	wantClosed("the stranger", stranger)
	wantClosed("a newcomer with nobody to displace", dial())
	if line := <-logged; !strings.Contains(line, "limit of open files") {
		t.Errorf("the log says %q", line)
	}
}
