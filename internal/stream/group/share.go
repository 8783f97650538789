package group

const (
	// stateMargin is the room for state below which a group reads only when it has nothing left to hand out.
	stateMargin = 256 << 10
	// entryBytes is about what an entry takes of the state.
	entryBytes = 16
	// maxEntriesBytes keeps the entries' memory, which is some ten times that, from growing with a large disk.
	maxEntriesBytes = 32 << 20
)

// hasRoom reports whether a track may have more entries. Those of all groups get half of the
// budget for state, which the tenants share. Past that a track keeps just enough to go on.
func (g *Group) hasRoom(t *track) bool {
	if t.idle == 0 {
		return true
	} else if t.idle > g.window()*3/4 || g.service.store.StateRoom() <= stateMargin {
		return false
	}
	return t.idle < minReadAhead || g.withinBudget()
}

func (g *Group) withinBudget() bool {
	s := g.service
	budget := min(s.store.MaxStateBytes()/2, maxEntriesBytes)
	return s.streams.Fits(&s.ledger, g.def.Tenant, entryBytes, budget-s.chargedBytes.Load(), budget)
}

// idleLimit returns how many idle entries a track may reach with the next block. A block can have thousands
// of events, so past the budget it is taken in parts. It is called with the group locked.
func (g *Group) idleLimit(slack int) int {
	if g.charge(len(g.entries)); g.withinBudget() {
		return g.window() + slack
	}
	return minTrackWindow
}

// charge notes how many entries the group has now. It is called with the group locked.
func (g *Group) charge(entries int) {
	if more := int64(entries-g.charged) * entryBytes; more != 0 {
		g.charged = entries
		g.service.ledger.Add(g.def.Tenant, more)
		g.service.chargedBytes.Add(more)
	}
}
