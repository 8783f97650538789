package store

import "time"

// Stats is the store's condition at one moment.
type Stats struct {
	Floor, Head Pos
	// Events counts the events that are held now.
	Events            uint64
	DiskUsed, MaxDisk int64
	// Capacity is the bytes, as Extent.Bytes counts them, that the log could hold
	// if it held only claimed events, before links must wait. Reserved is the
	// part of that which publishers cannot use.
	Capacity, Reserved int64
	// Full is true while publishers are refused. HeldBy then names the reader that
	// is owed the most; it is empty if nothing is owed and the file system itself has run out.
	Full   bool
	HeldBy string
	// Commits counts the syncs since Open.
	Commits uint64
	// SyncTime is what they have taken in all, and Syncing is the age of the one that is under way.
	SyncTime, Syncing time.Duration
	// Shut is true while the gate refuses publishers.
	Shut bool
	// DamagedEvents and DamagedEdits count the events, and the commits of state
	// changes, that the disk has been found to have lost.
	DamagedEvents, DamagedEdits uint64
	// DismissedEdits is how many of DamagedEdits an operator has dismissed.
	DismissedEdits uint64
	// RepairedEvents counts the damaged events that Repair has brought back, and
	// UnrepairedEvents those that are still missing, until retention has passed them and they have been missed for a week.
	RepairedEvents, UnrepairedEvents uint64
	// MissingEvents counts the events in gaps whose reason is a loss.
	MissingEvents uint64
}

// Stats reports the store's condition.
func (s *Store) Stats() Stats {
	st := Stats{DiskUsed: s.usedBytes(), MaxDisk: s.sizes.disk, Capacity: s.capacity()}
	st.Reserved = min(st.Capacity, s.sizes.keptFromPublishers-s.sizes.keptFromLinks)
	st.DamagedEvents, st.DamagedEdits = s.damage.counts()
	st.SyncTime = time.Duration(s.syncNanos.Load())
	if since := s.syncingSince.Load(); since != nil {
		st.Syncing = time.Since(*since)
	}
	s.queue.Lock()
	st.Shut = s.queue.gate.mode == GateShut
	if st.Full = s.queue.space.full; st.Full {
		st.HeldBy = s.queue.space.heldBy
	}
	s.queue.Unlock()

	s.view.RLock()
	st.Floor, st.Head, st.Commits = s.view.floor, s.view.total.end, s.view.commits
	st.MissingEvents = s.view.missing
	st.DismissedEdits = min(st.DamagedEdits, s.view.dismissedEdits())
	for _, g := range s.view.chain[s.view.indexOf(st.Floor):] {
		st.Events += g.summary.events - min(g.hidden, g.summary.events)
	}
	s.view.RUnlock()
	losses := s.wanted.tally(st.Floor, s.Now())
	st.RepairedEvents, st.UnrepairedEvents = losses.repaired, s.damage.unrepaired(st.Floor, losses)
	return st
}
