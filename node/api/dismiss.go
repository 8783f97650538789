package api

import (
	"fmt"
	"net/http"

	"weir/node/api/client"
)

// dismissDamage succeeds with nothing to dismiss, so that a request whose answer was lost can be repeated.
func (s *Server) dismissDamage(r *http.Request) (client.Dismissal, error) {
	disk := s.opts.Store.Stats()
	if err := s.opts.Store.DismissDamagedEdits(); err != nil {
		return client.Dismissal{}, err
	}
	d := client.Dismissal{DismissedChanges: disk.DamagedEdits - disk.DismissedEdits, UnrepairedEvents: disk.UnrepairedEvents}
	s.record(r, "", "damage", fmt.Sprintf("lost changes of state: %d dismissed, of %d in all", d.DismissedChanges, disk.DamagedEdits))
	return d, nil
}
