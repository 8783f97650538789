package lobby

import (
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	// Unlimited stands for a system that sets no limit on open files.
	Unlimited = 1 << 30
	// ReservedFiles is how many of a process's files its clients cannot have. Half are for the store, for dialling and
	// for local commands. The rest let a full node hear newcomers, so that it takes a link and tells a client why not.
	ReservedFiles = 1024
	// ampleFiles is what a process needs for all its lobbies to be full, with a fifth to spare for all else.
	ampleFiles = 32_768
	// closingPatience is how long a newcomer waits for the socket of the stranger that was put out for it.
	closingPatience = time.Second
)

// Files shares out what the process may have open. A store that cannot open its next file ends the
// node, so the sockets of all ports together stop short of the limit. When they reach that point a
// newcomer takes a stranger's, and clients that have logged in stop short of it in turn.
type Files struct {
	limit, clients int
	// sockets has an item for each that has been accepted and is still open.
	sockets chan struct{}
	// doubted has a place for every socket, so it is never what puts one out.
	doubted *Lobby

	mu      sync.Mutex
	lobbies []*Lobby
}

// NewFiles takes MaxFiles or Unlimited.
func NewFiles(limit int) *Files {
	sockets := limit - min(ReservedFiles/2, limit/4)
	f := &Files{limit: limit, clients: sockets - min(ReservedFiles/2, limit/8), sockets: make(chan struct{}, sockets), doubted: New(sockets, 0)}
	f.lobbies = []*Lobby{f.doubted}
	return f
}

// Clients returns how many may be logged in, at all ports together.
func (f *Files) Clients() int { return f.clients }

// Lobby returns one that gives no grace. Its places shrink in proportion if the process may open few files.
func (f *Files) Lobby(places int) *Lobby {
	l := New(max(1, places*min(f.limit, ampleFiles)/ampleFiles), 0)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lobbies = append(f.lobbies, l)
	return l
}

// strangers returns their number, and the lobby that has the most.
func (f *Files) strangers() (count int, fullest *Lobby) {
	f.mu.Lock()
	defer f.mu.Unlock()
	most := 0
	for _, l := range f.lobbies {
		n := l.Len()
		if count += n; n > most {
			most, fullest = n, l
		}
	}
	return count, fullest
}

// CheckRoom says whether a client that has just left its lobby may stay.
func (f *Files) CheckRoom() error {
	if strangers, _ := f.strangers(); len(f.sockets)-strangers > f.clients {
		return fmt.Errorf("the node may open %d files, which is enough for %d connections: raise that limit, with LimitNOFILE= or `ulimit -n`", f.limit, f.clients)
	}
	return nil
}

// take finds room for a socket that has just been accepted.
func (f *Files) take() bool {
	select {
	case f.sockets <- struct{}{}:
		return true
	default:
	}
	if _, fullest := f.strangers(); fullest == nil || !fullest.putOneOut() {
		return false
	}
	select {
	case f.sockets <- struct{}{}:
		return true
	case <-time.After(closingPatience):
		return false
	}
}

// Count makes a port's connections count. One for which there is no room is closed, and only the log sees it.
func (f *Files) Count(l *net.TCPListener, log *slog.Logger) net.Listener {
	return &countingListener{l, f, log, rate.Sometimes{Interval: time.Minute}}
}

type countingListener struct {
	*net.TCPListener
	files   *Files
	log     *slog.Logger
	warning rate.Sometimes
}

func (l *countingListener) Accept() (net.Conn, error) {
	for {
		raw, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		} else if l.files.take() {
			return &countedConn{TCPConn: raw, files: l.files}, nil
		}
		l.warning.Do(func() {
			l.log.Warn("closing new connections, because the node is at its limit of open files: raise that, with LimitNOFILE= or `ulimit -n`",
				"port", l.Addr().String(), "files", l.files.limit)
		})
		hangingUp(raw)()
	}
}

type countedConn struct {
	*net.TCPConn
	files  *Files
	closed sync.Once
	doubt  atomic.Pointer[Place]
}

func (c *countedConn) Close() error {
	defer c.closed.Do(func() { <-c.files.sockets })
	Trust(c)
	return c.TCPConn.Close()
}

// Doubt makes a counted connection a stranger until Trust or Close. It is for a port that cannot take its
// lobbies from Files, because they give grace or also hold connections that have no socket.
func Doubt(raw net.Conn) {
	if c, ok := raw.(*countedConn); ok {
		c.doubt.Store(c.files.doubted.Enter(c.RemoteAddr().String(), hangingUp(c)))
	}
}

// Trust ends a doubt, if there is one.
func Trust(raw net.Conn) {
	if c, ok := raw.(*countedConn); ok {
		if place := c.doubt.Load(); place != nil {
			place.Leave()
		}
	}
}
