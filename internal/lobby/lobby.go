// Package lobby bounds the connections that have not yet shown who they are.
//
// Making newcomers wait, or turning them away, would let anyone shut a port with
// idle sockets. So a full lobby puts somebody out: the oldest connection of the
// address that has the most. A flood thus displaces only itself, however fast it dials.
package lobby

import (
	"container/list"
	"net/netip"
	"sync"
	"time"
)

// Lobby is safe for concurrent use.
type Lobby struct {
	limit int
	grace time.Duration

	mu      sync.Mutex
	taken   int
	sources map[string]*source
	// ranks[n] has the sources with n+1 places, in the order in which they came to that. The last is never empty.
	ranks []*list.List
}

type source struct {
	name   string
	places list.List // oldest first
	rank   *list.Element
}

// Place is one connection's.
type Place struct {
	lobby  *Lobby
	source *source
	since  time.Time
	putOut func()
	// entry is nil once it has left.
	entry *list.Element
}

// New returns a lobby with so many places. For the time of grace, a place is kept from addresses that
// have about as many, so that a crowd of honest peers cannot push each other out before any has finished.
func New(places int, grace time.Duration) *Lobby {
	return &Lobby{limit: places, grace: grace, sources: map[string]*source{}}
}

// Enter finds a place for a connection from a HOST:PORT. It returns nil only if grace protects
// the others. putOut is called, at most once, if the place is taken away. It must not wait.
func (l *Lobby) Enter(address string, putOut func()) *Place {
	p, displaced := l.enter(Source(address), putOut)
	if displaced != nil {
		displaced.putOut()
	}
	return p
}

func (l *Lobby) enter(name string, putOut func()) (p, displaced *Place) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.taken == l.limit {
		displaced = l.nextOut()
		if l.held(name)+1 >= displaced.source.places.Len() && time.Since(displaced.since) < l.grace {
			return nil, nil
		}
		l.remove(displaced)
	}
	return l.add(name, putOut), displaced
}

// nextOut returns the oldest place of the address that has the most. The lobby must not be empty.
func (l *Lobby) nextOut() *Place {
	return l.ranks[len(l.ranks)-1].Front().Value.(*source).places.Front().Value.(*Place)
}

// putOneOut does what a newcomer to a full lobby would. It reports whether anybody was there.
func (l *Lobby) putOneOut() bool {
	l.mu.Lock()
	if l.taken == 0 {
		l.mu.Unlock()
		return false
	}
	displaced := l.nextOut()
	l.remove(displaced)
	l.mu.Unlock()
	displaced.putOut()
	return true
}

// Reserve is for a lobby whose connections cannot be put out. It returns nil once
// an address holds as many places as are free, which leaves some for the next.
func (l *Lobby) Reserve(address string) *Place {
	name := Source(address)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held(name) >= l.limit-l.taken {
		return nil
	}
	return l.add(name, func() {})
}

// Len returns how many places are taken.
func (l *Lobby) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.taken
}

// Leave frees the place of a connection that has logged in or ended. It may be called again.
func (p *Place) Leave() {
	p.lobby.mu.Lock()
	defer p.lobby.mu.Unlock()
	if p.entry != nil {
		p.lobby.remove(p)
	}
}

func (l *Lobby) held(name string) int {
	if s := l.sources[name]; s != nil {
		return s.places.Len()
	}
	return 0
}

func (l *Lobby) add(name string, putOut func()) *Place {
	s := l.sources[name]
	if s == nil {
		s = &source{name: name}
		l.sources[name] = s
	}
	p := &Place{lobby: l, source: s, since: time.Now(), putOut: putOut}
	l.change(s, func() { p.entry = s.places.PushBack(p) })
	return p
}

func (l *Lobby) remove(p *Place) {
	l.change(p.source, func() { p.source.places.Remove(p.entry) })
	p.entry = nil
}

// change keeps the ranks and the count true through an edit that adds or removes one place.
func (l *Lobby) change(s *source, edit func()) {
	before := s.places.Len()
	if before > 0 {
		l.ranks[before-1].Remove(s.rank)
	}
	edit()
	after := s.places.Len()
	if l.taken += after - before; after > len(l.ranks) {
		l.ranks = append(l.ranks, list.New())
	}
	if after > 0 {
		s.rank = l.ranks[after-1].PushBack(s)
	} else {
		delete(l.sources, s.name)
	}
	if last := len(l.ranks) - 1; l.ranks[last].Len() == 0 {
		l.ranks = l.ranks[:last]
	}
}

// Source names the machine behind a HOST:PORT. An IPv6 /64 counts as one, since a single machine has all of it.
func Source(address string) string {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil {
		return address
	}
	ip := parsed.Addr().Unmap()
	if ip.Is6() {
		return netip.PrefixFrom(ip, 64).Masked().String()
	}
	return ip.String()
}
