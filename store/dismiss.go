package store

import "weir/internal/wire"

// dismissedKey holds how many of the lost edits an operator has seen. Nothing repairs those, so only that ends the warning.
const dismissedKey = "damage.dismissed"

// DismissDamagedEdits raises Stats.DismissedEdits to DamagedEdits, and returns once that is synced.
func (s *Store) DismissDamagedEdits() error {
	// Edits are found to be lost only during recovery, so none can slip in unseen.
	_, edits := s.damage.counts()
	return s.Apply(dismissal(edits))
}

func dismissal(edits uint64) Change {
	return Change{metaTable, dismissedKey, wire.AppendUint(nil, edits)}
}

// dismissedEdits is called with the view locked.
func (v *view) dismissedEdits() uint64 {
	return wire.NewReader(v.state.tables[metaTable][dismissedKey]).Uint()
}

// limitDismissal keeps a dismissal from covering a new loss. It could if the disk has lost the count of earlier ones too.
func (v *view) limitDismissal(earlier uint64) {
	if v.dismissedEdits() > earlier {
		v.state.apply(dismissal(earlier))
	}
}
