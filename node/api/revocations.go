package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"weir/internal/registry"
	"weir/internal/wake"
	"weir/mesh"
	"weir/node/api/client"
)

const (
	// confirmWait is how long a revocation waits for the sites that can be reached.
	confirmWait = 3 * time.Second
	confirmPoll = 20 * time.Millisecond
)

func isPending(v registry.Revocation) bool { return len(v.Pending) > 0 }

func revocationOf(r *http.Request, v registry.Revocation) client.Revocation {
	out := client.Revocation{Name: v.Name, Tenant: v.Tenant, Site: v.Site, ID: v.ID, Revoked: v.At, State: client.RevocationApplied, AppliedAt: []string{}, PendingAt: []string{}}
	if isPending(v) {
		out.State = client.RevocationPending
	}
	if scopeOf(r).limit == "" {
		out.AppliedAt, out.PendingAt = listed(v.Applied), listed(v.Pending)
	}
	return out
}

func revocationsOf(r *http.Request, all []registry.Revocation) []client.Revocation {
	out := make([]client.Revocation, len(all))
	for i, v := range all {
		out[i] = revocationOf(r, v)
	}
	return out
}

func (s *Server) listRevocations(w http.ResponseWriter, r *http.Request) error {
	sc := scopeOf(r)
	p, err := pageOf(r)
	if err != nil {
		return err
	}
	all := s.opts.Registry.RevocationPage(cmp.Or(sc.site, client.Every), sc.tenant, p.ofDevices())
	all = cutPage(w, r, p, all, func(v registry.Revocation) sortKey { return keyOfDevice(v.DeviceName) })
	writeJSON(s, w, http.StatusOK, revocationsOf(r, all))
	return nil
}

// revoked returns the pending revocations of the name that a request is about, and the last that is applied.
func (s *Server) revoked(r *http.Request) (pending []registry.Revocation, last *registry.Revocation) {
	sc, name := scopeOf(r), r.PathValue("name")
	sites := []string{sc.site}
	if sc.site == "" || sc.site == client.Every {
		sites = s.opts.Registry.RevokedAt(sc.tenant, name)
	}
	for _, site := range sites {
		switch v, ok := s.opts.Registry.LastRevoked(registry.DeviceName{Site: site, Tenant: sc.tenant, Name: name}); {
		case !ok:
		case isPending(v):
			pending = append(pending, v)
		case last == nil || v.At.After(last.At):
			last = &v
		}
	}
	return pending, last
}

func (s *Server) noDevice(r *http.Request, last *registry.Revocation, notFound error) error {
	if last == nil {
		return s.elsewhere(r, notFound)
	}
	return refuse(http.StatusNotFound, "there is no device %q: it was revoked at %s, and %s has applied that", last.Name, last.At.UTC().Format(time.RFC3339), last.Site)
}

// showRevoked shows a revoked device for as long as it may still have access.
func (s *Server) showRevoked(r *http.Request, notFound error) (client.Device, error) {
	pending, last := s.revoked(r)
	if len(pending) == 0 {
		return client.Device{}, s.noDevice(r, last, notFound)
	}
	out := deviceOf(registry.Device{DeviceName: pending[0].DeviceName, ID: pending[0].ID})
	out.Revocation = new(revocationOf(r, pending[0]))
	return out, nil
}

// revokeDevice can be repeated while a revocation is pending, and reports those from before with its own.
func (s *Server) revokeDevice(r *http.Request) ([]client.Revocation, error) {
	sc, name := scopeOf(r), r.PathValue("name")
	sites := s.opts.Registry.SitesOf(sc.tenant, name)
	switch {
	case sc.site == "" && len(sites) > 1:
		return nil, ambiguous(name, sites, "--site or --all-sites")
	case sc.site != "" && sc.site != client.Every:
		sites = []string{sc.site}
	case len(sites) == 0:
		sites = []string{s.ownSite()} // for the registry's own refusal
	}
	sc.unchanged() // each site gets an entry of its own
	made, err := s.revokeAt(r, sites)
	if err != nil && !errors.Is(err, registry.ErrNotFound) {
		return nil, err
	}
	pending, last := s.revoked(r)
	if len(made)+len(pending) == 0 {
		return nil, s.noDevice(r, last, err)
	}
	made = append(made, pending...)
	slices.SortStableFunc(made, func(a, b registry.Revocation) int { return cmp.Compare(a.Site, b.Site) })
	made = slices.CompactFunc(made, func(a, b registry.Revocation) bool { return a.Site == b.Site })
	awaitSites(r.Context(), made, s.reachable(), s.opts.Registry.LastRevoked)
	return revocationsOf(r, made), nil
}

// revokeAt goes on past a site whose device somebody else has just revoked.
func (s *Server) revokeAt(r *http.Request, sites []string) (made []registry.Revocation, notFound error) {
	for _, site := range sites {
		v, err := s.opts.Registry.RevokeDevice(registry.DeviceName{Site: site, Tenant: scopeOf(r).tenant, Name: r.PathValue("name")})
		if errors.Is(err, registry.ErrNotFound) {
			notFound = err
			continue
		} else if err != nil {
			return made, err
		}
		made = append(made, v)
		s.record(r, site, v.Name, "id "+v.ID)
	}
	return made, notFound
}

// awaitSites brings revocations up to date until they are applied wherever that can happen soon.
func awaitSites(ctx context.Context, made []registry.Revocation, reachable map[string]bool, latest func(registry.DeviceName) (registry.Revocation, bool)) {
	ctx, cancel := context.WithTimeout(ctx, confirmWait)
	defer cancel()
	for {
		waiting := false
		for i, v := range made {
			if now, ok := latest(v.DeviceName); ok && now.ID == v.ID {
				made[i] = now
				waiting = waiting || slices.ContainsFunc(now.Pending, func(node string) bool { return reachable[node] })
			}
		}
		if !waiting || wake.After(ctx, confirmPoll) != nil {
			return
		}
	}
}

// reachable names this node, the neighbours that are linked, and the further nodes that have reported lately.
func (s *Server) reachable() map[string]bool {
	st, err := s.opts.Mesh.Status()
	if err != nil {
		s.opts.Log.Warn("cannot tell which sites are linked", "reason", err)
	}
	nodes := map[string]bool{s.opts.Registry.Self().Name: true}
	for _, n := range st.Nodes {
		nodes[n.Name] = n.Report != nil && n.Report.Age < silentAfter
	}
	for _, l := range st.Links {
		nodes[l.To] = l.State == mesh.Up || l.State == mesh.Standby
	}
	return nodes
}
