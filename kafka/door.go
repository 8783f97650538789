package kafka

import (
	"errors"
	"fmt"
	"sync"

	"weir/internal/lobby"
)

// door bounds the connections that have not logged in and, apart from them, those that have.
type door struct {
	open *lobby.Door[*conn]

	mu      sync.Mutex
	members map[*conn]struct{}
}

func (d *door) init(files *lobby.Files) {
	d.open, d.members = lobby.NewDoor[*conn](files.Lobby(maxStrangers)), map[*conn]struct{}{}
}

var errDisplaced = errors.New("too many connections are waiting to log in, and this was the oldest from the busiest address")

func (d *door) enter(c *conn, address string) bool {
	return d.open.Enter(c, address, func() { c.stop(errDisplaced) })
}

func (d *door) admit(c *conn, limit int) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.members) >= limit {
		return fmt.Errorf("the node has %d Kafka connections already: raise --max-connections", len(d.members))
	}
	d.members[c] = struct{}{}
	d.open.Recognise(c)
	return nil
}

func (d *door) leave(c *conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.members, c)
	d.open.Leave(c)
}

func (d *door) count() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.members)
}

func (d *door) shut() { d.open.Shut(func(c *conn) { c.stop(errStopping) }) }
