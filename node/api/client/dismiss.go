package client

import (
	"context"
	"net/http"
)

// Dismissal is the outcome of DismissDamage.
type Dismissal struct {
	// DismissedChanges counts the lost changes of state that had not been dismissed before.
	DismissedChanges uint64 `json:"dismissed_changes"`
	// UnrepairedEvents cannot be dismissed. While there are any, the node goes on warning of them.
	UnrepairedEvents uint64 `json:"unrepaired_events"`
}

// DismissDamage ends the warning of the changes of state that the node's disk has lost so far. A later loss warns again.
func (c *Client) DismissDamage(ctx context.Context) (Dismissal, error) {
	return call[Dismissal](ctx, c, http.MethodPost, "/v1/warnings/damage/dismiss", nil)
}
