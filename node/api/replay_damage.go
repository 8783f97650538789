package api

import "weir/store"

// damageTally tells a replay how much has been repaired of the damage for which the store can show no copy, as
// in a thinned generation. That is known only in total, so the damage that comes first is taken for what is still missing.
type damageTally struct {
	// settled were repaired, or passed by retention, before the replay began. blamed are those that it has called missing.
	settled, blamed uint64
}

func newDamageTally(disk store.Stats) damageTally {
	return damageTally{settled: disk.DamagedEvents - min(disk.DamagedEvents, disk.UnrepairedEvents)}
}

// pass returns how many of some damaged events count as repaired, given all that the store has found by now.
func (t *damageTally) pass(damaged, found uint64) (repaired uint64) {
	missing := min(damaged, found-min(found, t.settled+t.blamed))
	t.blamed += missing
	return damaged - missing
}
