package main

import (
	"context"

	"github.com/spf13/cobra"

	"weir/internal/units"
	"weir/node/api/client"
)

func newDismiss(t *target) *cobra.Command {
	damage := &cobra.Command{
		Use: "damage", Short: "End the warning of lost changes of state, until more are lost",
		Long: "End the warning of lost changes of state, until more are lost. It brings nothing back, so first check\n" +
			"that devices and definitions are as you left them. The warning of lost events cannot be dismissed.",
	}
	return group("dismiss", "End a warning that cannot end by itself", prints(t, damage, describeDismissal,
		func(ctx context.Context, c *client.Client, _ []string) (client.Dismissal, error) {
			return c.DismissDamage(ctx)
		}))
}

func describeDismissal(t *table, d client.Dismissal) {
	if d.DismissedChanges == 0 {
		t.row("there is no loss of state to dismiss")
	} else {
		t.row("dismissed the loss of " + units.Quantity(d.DismissedChanges, "change") + " of state")
	}
	if d.UnrepairedEvents > 0 {
		t.row("the warning of " + units.Quantity(d.UnrepairedEvents, "lost event") + " stays until repair ends it, or retention does after a week")
	}
}
