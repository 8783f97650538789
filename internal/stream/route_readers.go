package stream

import (
	"errors"
	"fmt"
	"strings"

	"weir/internal/wire"
	"weir/store"
)

const (
	// cursorTable is keyed by routeKey, and windowTable by that, a NUL and a windowKey.
	cursorTable store.Table = "stream.routes"
	windowTable store.Table = "stream.windows"

	// routesPin names no route, since a tenant may be told what holds its events.
	routesPin = "routes"
)

// loadRoutes pins what the routes have yet to read. A reader whose route has gone is loaded too, and ends in good order.
func (s *Service) loadRoutes() error {
	readers := map[routeKey]*routeReader{}
	for key, value := range s.store.State(cursorTable) {
		in := wire.NewReader(value)
		r := s.newReader(routeKey(key), min(store.Pos(in.Uint()), s.store.Head()))
		if r.basis = (basis{in.Fixed(), in.Text()}); in.End() != nil {
			return fmt.Errorf("reading the position of route %q: %w", key, in.Err())
		}
		readers[r.key] = r
	}
	for key, value := range s.store.State(windowTable) {
		owner, rest, _ := strings.Cut(key, "\x00")
		w, err := decodeWindow(rest, value)
		if r := readers[routeKey(owner)]; err == nil && r != nil {
			r.keep(w)
		} else if err == nil { // the disk has lost the change that closed it, and the route has gone since
			err = s.store.Submit(store.Write{Changes: []store.Change{{Table: windowTable, Key: key}}})
		}
		if err != nil {
			return fmt.Errorf("reading a window of route %q: %w", owner, err)
		}
	}
	s.router.readers = readers
	s.router.tables.Store(&routeTables{byKey: map[routeKey]*liveRoute{}, accepting: map[string]*routeTable{}})
	s.routes()
	return nil
}

// addReaders is called with the router locked.
func (s *Service) addReaders(tables *routeTables, from store.Pos) {
	for key, live := range tables.byKey {
		if !live.followsLog() || !live.runsAt(s.store.Origin().Node) || s.router.readers[key] != nil {
			continue
		}
		r := s.newReader(key, from)
		r.live, r.basis, s.router.readers[key] = live, basisOf(live.Rule), r
		// The log is ordered, so no later event is stored without this. If there is no room, the reader tries again.
		r.unsaved = s.store.Submit(store.Write{Changes: []store.Change{r.cursor()}}) != nil
		if s.router.running {
			s.startReader(r)
		}
	}
}

func (s *Service) startReader(r *routeReader) {
	s.router.ended.Go(func() {
		if err := r.run(); err == nil {
			s.router.mu.Lock()
			defer s.router.mu.Unlock()
			// The route may have come back meanwhile.
			delete(s.router.readers, r.key)
			s.addReaders(s.router.tables.Load(), s.store.Head())
		} else if !errors.Is(err, errStopped) {
			r.live.stopped.Store(true)
			r.live.fail(fmt.Errorf("it has stopped until the node's next start: %w", err))
			s.log.Error("a route has stopped", "route", r.key, "reason", err)
		}
	})
}

// runRoutes runs the readers until stop is closed.
func (s *Service) runRoutes(stop <-chan struct{}) {
	s.router.mu.Lock()
	s.router.running = true
	for _, r := range s.router.readers {
		s.startReader(r)
	}
	s.router.mu.Unlock()
	for stopping := false; !stopping; {
		select {
		case <-s.routes().topology.Outdated():
		case <-stop:
			stopping = true
		}
	}
	s.router.mu.Lock()
	s.router.running = false
	s.router.mu.Unlock()
	s.router.ended.Wait()
}
