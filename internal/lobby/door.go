package lobby

import "sync"

// Door knows every open connection of a server, and keeps those that have not logged in in a lobby.
type Door[C comparable] struct {
	strangers *Lobby

	mu     sync.Mutex
	open   map[C]*Place
	closed bool
	inside sync.WaitGroup
}

// NewDoor takes a lobby that gives no grace.
func NewDoor[C comparable](strangers *Lobby) *Door[C] {
	return &Door[C]{strangers: strangers, open: map[C]*Place{}}
}

// Enter is Lobby.Enter. It reports false once the door is shut. Otherwise Leave must follow.
func (d *Door[C]) Enter(c C, address string, putOut func()) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return false
	}
	d.open[c] = d.strangers.Enter(address, putOut)
	d.inside.Add(1)
	return true
}

// Recognise frees the place of a connection that has logged in.
func (d *Door[C]) Recognise(c C) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open[c].Leave()
}

// Leave forgets a connection that has ended.
func (d *Door[C]) Leave(c C) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open[c].Leave()
	delete(d.open, c)
	d.inside.Done()
}

// Each visits the open connections. visit must not wait, or call the door.
func (d *Door[C]) Each(visit func(C)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for c := range d.open {
		visit(c)
	}
}

// Shut lets nobody else in, stops those inside as Each would, and waits until they have left.
func (d *Door[C]) Shut(stop func(C)) {
	d.mu.Lock()
	d.closed = true
	d.mu.Unlock()
	d.Each(stop)
	d.inside.Wait()
}
