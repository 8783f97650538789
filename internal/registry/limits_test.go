package registry

import (
	"errors"
	"slices"
	"testing"
	"time"
)

// tellInPages is tell in pages as large as a link's.
func (n *testNode) tellInPages(other *testNode) (err error) {
	for page := range slices.Chunk(n.RecordsFor(other.key.ID, nil), 4096) {
		err = errors.Join(err, other.Merge(n.key.ID, page))
	}
	return err
}

// learn reports what it costs a node to hear all that some neighbours know, which must be too much for it.
func (n *testNode) learn(b *testing.B, refusal string, neighbours ...*testNode) {
	var err error
	before, began := heapBytes(), time.Now()
	for _, neighbour := range neighbours {
		err = errors.Join(err, neighbour.tellInPages(n))
	}
	b.ReportMetric(time.Since(began).Seconds(), "s/learning")
	b.ReportMetric(float64(heapBytes()-before)/1e6, "heap-MB")
	wantRefusal(b, err, ErrInvalid, refusal)
	known := len(n.graph().edges)
	if n.restart(); len(n.graph().edges) != known {
		b.Errorf("it had %d edges, and after a restart %d", known, len(n.graph().edges))
	}
}

// BenchmarkLimits fails as a test would. Its meshes take minutes to make.
func BenchmarkLimits(b *testing.B) {
	wantCount := func(b *testing.B, what string, got, want int) {
		if got != want {
			b.Errorf("%s: got %d, want %d", what, got, want)
		}
	}
	large := func(b *testing.B) *testNode {
		n := newNode(b, "large")
		for _, name := range numbered("site-", 2*MaxNodes) {
			n.add(name, Site)
		}
		return n
	}
	b.Run("nodes", func(b *testing.B) {
		for b.Loop() {
			n := newNode(b, "learner")
			n.learn(b, "at most 10000 nodes", large(b).join(n, Peer))
			wantCount(b, "other nodes", len(n.graph().nodes)-1, MaxNodes)
			n.add("its-own", Site)
		}
	})
	b.Run("nodes-under-a-site", func(b *testing.B) {
		for b.Loop() {
			n := newNode(b, "learner")
			n.learn(b, "at most 5000 nodes", large(b).join(n, Site))
			wantCount(b, "other nodes", len(n.graph().nodes)-1, maxNodesPerSite)
		}
	})
	b.Run("invitations", func(b *testing.B) {
		for b.Loop() {
			n := newNode(b, "hub")
			for i, name := range numbered("site-", 2*MaxNodes) {
				if _, err := n.Invite(name, Site); i < MaxNodes {
					must(b, err)
				} else {
					wantRefusal(b, err, ErrInvalid, "10000 invitations are unused")
				}
			}
			n.add("site-0", Site) // which supersedes its invitation, and uses the new one
			n.invite("another", Site)
		}
	})
	b.Run("sites", func(b *testing.B) {
		for b.Loop() {
			n := newNode(b, "hub")
			for _, name := range numbered("site-", maxEdges) {
				n.add(name, Site)
			}
			wantRefusal(b, newNode(b, "late").dial(n, Site, n.invite("late", Site)), ErrInvalid, "has had 40000 sites")
		}
	})
	b.Run("links", func(b *testing.B) {
		for b.Loop() {
			n := newNode(b, "learner")
			var hubs []*testNode
			for _, name := range numbered("hub-", 12) {
				hubs = append(hubs, n.add(name, Peer))
			}
			for _, name := range numbered("site-", MaxNodes/2) {
				site := newNode(b, name)
				for _, hub := range hubs {
					site.join(hub, Site)
				}
			}
			n.learn(b, "40000 edges", hubs...)
			wantCount(b, "edges", len(n.graph().edges), maxEdges)
		}
	})
}
