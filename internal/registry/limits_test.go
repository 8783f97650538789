package registry

import (
	"errors"
	"runtime"
	"slices"
	"testing"
	"time"

	"weir/internal/testkit"
)

// pageRecords is as many as a link sends at once.
const pageRecords = 4096

// tellInPages is tell in pages.
func (n *testNode) tellInPages(other *testNode) (err error) {
	for page := range slices.Chunk(n.RecordsFor(other.key.ID, nil), pageRecords) {
		err = errors.Join(err, other.Merge(n.key.ID, page))
	}
	return err
}

// learn reports what it costs a node to hear all that some neighbours know, which must be too much for it.
// They share its process and so its cap, which is why its own heap has a bound as well.
func (n *testNode) learn(b *testing.B, maxHeapMB float64, refusal string, neighbours ...*testNode) {
	var err error
	before, began := heapBytes(), time.Now()
	for _, neighbour := range neighbours {
		err = errors.Join(err, neighbour.tellInPages(n))
	}
	b.ReportMetric(time.Since(began).Seconds(), "s/learning")
	heapMB := float64(heapBytes()-before) / 1e6
	runtime.KeepAlive(neighbours)
	if b.ReportMetric(heapMB, "heap-MB"); heapMB > maxHeapMB {
		b.Errorf("what it has learnt takes %.0f MB, where %.0f are allowed", heapMB, maxHeapMB)
	}
	wantRefusal(b, err, ErrInvalid, refusal)
	known := len(n.graph().edges)
	if n.restart(); len(n.graph().edges) != known {
		b.Errorf("it had %d edges, and after a restart %d", known, len(n.graph().edges))
	}
}

// hubsThatShare adds hubs to a node, and sites that each join all of those.
func (n *testNode) hubsThatShare(count int, as Relation, sites int) (hubs []*testNode) {
	for _, name := range numbered("hub-", count) {
		hubs = append(hubs, n.add(name, as))
	}
	for _, name := range numbered("site-", sites) {
		site := newNode(n.t, name)
		for _, hub := range hubs {
			site.join(hub, Site)
		}
	}
	return hubs
}

// BenchmarkLimits fails as a test would. Its meshes take minutes to make.
func BenchmarkLimits(b *testing.B) {
	try := func(name string, maxGrowthMB float64, fill func(*testing.B)) {
		b.Run(name, func(b *testing.B) {
			if testkit.RanCapped(b, maxGrowthMB) {
				return
			}
			for b.Loop() {
				fill(b)
			}
		})
	}
	wantCount := func(b *testing.B, what string, got, want int) {
		if got != want {
			b.Errorf("%s: got %d, want %d", what, got, want)
		}
	}
	large := func(b *testing.B) *testNode {
		n := newNode(b, "large")
		for _, name := range numbered("site-", 2*10_000) {
			n.add(name, Site)
		}
		return n
	}
	try("nodes", 350, func(b *testing.B) {
		n := newNode(b, "learner")
		n.learn(b, 32, "at most 10000 nodes", large(b).join(n, Peer))
		wantCount(b, "other nodes", len(n.graph().nodes)-1, 10_000)
		n.add("its-own", Site)
	})
	try("nodes-under-a-site", 350, func(b *testing.B) {
		n := newNode(b, "learner")
		n.learn(b, 16, "at most 5000 nodes", large(b).join(n, Site))
		wantCount(b, "other nodes", len(n.graph().nodes)-1, 5000)
	})
	try("invitations", 70, func(b *testing.B) {
		n := newNode(b, "hub")
		for i, name := range numbered("site-", 2*10_000) {
			if _, err := n.Invite(name, Site); i < 10_000 {
				must(b, err)
			} else {
				wantRefusal(b, err, ErrInvalid, "10000 invitations are unused")
			}
		}
		n.add("site-0", Site) // which supersedes its invitation, and uses the new one
		n.invite("another", Site)
	})
	try("sites", 750, func(b *testing.B) {
		n := newNode(b, "hub")
		for _, name := range numbered("site-", 40_000) {
			n.add(name, Site)
		}
		for range 40_000 {
			wantRefusal(b, newNode(b, "late").dial(n, Site, n.invite("late", Site)), ErrInvalid, "has had 40000 sites")
		}
	})
	try("links", 1300, func(b *testing.B) {
		n := newNode(b, "learner")
		hubs := n.hubsThatShare(16, Peer, 2*40_000/16)
		n.learn(b, 90, "40000 edges", hubs...)
		wantCount(b, "edges", len(n.graph().edges), 40_000)
	})
	try("links-under-a-site", 700, func(b *testing.B) {
		n := newNode(b, "learner")
		large := n.add("large", Site)
		hubs := large.hubsThatShare(10, Site, 2*20_000/10)
		err := large.tellInPages(n)
		// The site passes on more than it would take itself.
		for _, hub := range hubs {
			for page := range slices.Chunk(hub.RecordsFor(large.key.ID, nil), pageRecords) {
				err = errors.Join(err, n.Merge(large.key.ID, page))
			}
		}
		wantRefusal(b, err, ErrInvalid, "20000 edges")
		wantCount(b, "edges", len(n.graph().edges), 20_000)
	})
}
