package mesh

import (
	"testing"

	"weir/internal/wire"
	"weir/mesh/internal/frame"
	"weir/store"
)

func TestStalePageOfConfirmationsDoesNotOutliveTheSitesOwnWord(t *testing.T) {
	site, lane := store.Origin{Node: 1, Epoch: 7}, store.Lane{Destination: store.Destination{Reach: store.ReachSite, Site: "branch"}}
	page := wire.AppendUint(frame.AppendPosition(frame.AppendLane(nil, lane), store.Position{End: 5}), store.Seq(0))
	for name, c := range map[string]struct {
		linked          store.Epoch
		shared, reshare bool
		end             store.Seq
	}{
		"the link is here":                    {linked: site.Epoch, shared: true, reshare: true, end: 8},
		"the site left before this node told": {reshare: true, end: 8},
		"the site is back from a backup":      {shared: true, end: 5},
	} {
		b := &book{entries: map[store.Lane]entry{}}
		l := ledger{books: map[store.NodeID]*book{site.Node: b}, unsaved: map[entryKey]struct{}{}}
		l.confirm(site, lane, store.Position{End: 8})
		b.unshared = !c.shared
		if err := l.takeShared(site.Node, c.linked, page); err != nil || b.entries[lane].End != c.end || b.unshared != c.reshare {
			t.Errorf("%s: the end is %d, and to be shared: %t (%v)", name, b.entries[lane].End, b.unshared, err)
		}
	}
}

func TestEveryLinkThatAskedAboutALaneHearsOfIt(t *testing.T) {
	var lane store.Lane
	first, twin := new(link), new(link)
	first.confirmer.init(first)
	twin.confirmer.init(twin)
	g := &regional{askers: map[store.Lane][]*link{}}
	for _, l := range []*link{first, twin, twin} {
		g.noteAsker(lane, l)
	}
	if g.Advanced(lane); len(first.confirmer.due) != 1 || len(twin.confirmer.due) != 1 {
		t.Error("a link was not told")
	}
	g.forget(twin)
	if g.forget(first); len(g.askers) > 0 {
		t.Errorf("%v are remembered", g.askers)
	}
}

func TestANodeOfARegionGivesASiteCreditFor16MiB(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub", roomy)
		site := hub.site("site")
		site.publish("a", "first")
		w.settle()
		g, l := &regional{mesh: hub.Mesh}, hub.linkTo(site.plan.Load().self.ID)
		var lane store.Lane
		lane.Node = l.ID
		equal(w.T, "the credit", g.credit(l, lane, 0), 16<<20)
	})
}

func TestAnInvitationToARegionNamesEachNodesFirstHostBeforeAnySecond(t *testing.T) {
	for _, nodes := range []int{7, 8, 16, 17, 1000} {
		var lists [][]string
		for _, node := range numbered("node", nodes) {
			lists = append(lists, []string{"first." + node, "second." + node})
		}
		named := interleave(lists)
		equal(t, "the hosts that are named", len(named), min(2*nodes, 16))
		for i := range min(nodes, 16) {
			equal(t, "a host", named[i], lists[i][0])
		}
	}
}
