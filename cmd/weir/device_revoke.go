package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"weir/node/api/client"
)

func newDeviceRevoke(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "revoke NAME", Aliases: []string{"remove"}, Short: "End a device's access, connections and sessions",
		Long: "End a device's access, connections and sessions, and report for each site whether that is applied or pending.\n" +
			"It waits up to 3 s for linked sites, and exits with 0 either way. It can be repeated while a site is pending.\n" +
			"If several sites have a device of this name, choose with --site or --all-sites.",
	}
	every(cmd, &t.scope.Site, "site", "at every site that has a device of this name")
	return prints(t, cmd, describeRevocations, func(ctx context.Context, c *client.Client, args []string) ([]client.Revocation, error) {
		revocations, err := c.RevokeDevice(ctx, args[0])
		if slices.ContainsFunc(revocations, func(r client.Revocation) bool { return r.State == client.RevocationPending }) {
			note("where it is pending, the device has access until the link returns, or for good at a node that was removed; `weir device list --revoked` shows when it is applied")
		}
		return revocations, err
	})
}

func describeRevocations(t *table, revocations []client.Revocation) {
	t.row("NAME", "TENANT", "SITE", "REVOKED", "STATE")
	for _, r := range revocations {
		t.row(r.Name, r.Tenant, r.Site, date(r.Revoked), revocationState(r))
	}
}

func revocationState(r client.Revocation) string {
	if len(r.PendingAt) > 0 && len(r.AppliedAt) > 0 {
		return "pending at " + strings.Join(r.PendingAt, ", ")
	}
	return string(r.State)
}
