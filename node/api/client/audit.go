package client

import (
	"context"
	"net/http"
)

// Audit accounts for every event that a node knows of.
type Audit struct {
	Lanes []LaneAudit `json:"lanes"`
	// Unseen names the neighbours that may hold events of which this node has not heard.
	Unseen []string `json:"unseen"`
	// Damage and DamagedChanges include a lost end of the log, which belongs to no known lane.
	Damage
	DamagedChanges uint64 `json:"damaged_changes"`
	// Problems says where the numbers do not add up. It is empty if they do.
	Problems []string `json:"problems"`
}

// LaneAudit accounts for the events of one stream, from one run of one node, for one destination.
// Accepted is the sum of Arrived, Coming and the gaps.
type LaneAudit struct {
	// Lane is the part of its events' ids before the dash.
	Lane   string `json:"lane"`
	Node   string `json:"node"`
	Stream string `json:"stream"`
	// Destination is up, local, everywhere or $site/NAME.
	Destination string `json:"destination"`
	Accepted    uint64 `json:"accepted"`
	Arrived     uint64 `json:"arrived"`
	// Coming still wait at other nodes.
	Coming uint64 `json:"coming"`
	Gaps   []Gap  `json:"gaps"`
	// Of those that arrived, Late filled a gap. Held are on disk and intact, Damaged were lost by the disk and never repaired, and Freed went to retention.
	Late    uint64 `json:"late"`
	Held    uint64 `json:"held"`
	Damaged uint64 `json:"damaged"`
	Freed   uint64 `json:"freed"`
	// Onward has an entry for each node that this one must pass the lane on to.
	Onward []Onward `json:"onward"`
}

// Onward accounts for a lane on its way to a neighbour, or to any one of several.
type Onward struct {
	To        []string `json:"to"`
	Confirmed uint64   `json:"confirmed"`
	Waiting   uint64   `json:"waiting"`
	Gaps      []Gap    `json:"gaps"`
}

// Gap is a range of a lane that a node lacks.
type Gap struct {
	First  uint64 `json:"first"`
	Events uint64 `json:"events"`
	// Reason is expired, damaged, too-large or dropped, which are losses, or elsewhere or before, which are not.
	Reason string `json:"reason"`
	Lost   bool   `json:"lost"`
}

// Audit has the node read and check its whole log, which takes as long as that does.
func (c *Client) Audit(ctx context.Context) (Audit, error) {
	return call[Audit](ctx, c, http.MethodGet, "/v1/audit", nil)
}
