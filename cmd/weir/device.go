package main

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"weir/internal/registry"
	"weir/internal/units"
	"weir/node/api/client"
)

func newDevice(t *target) *cobra.Command {
	return t.byUsername(group("device", "Manage the identities that log in, here and at the sites below",
		newDeviceAdd(t), newDeviceList(t), newDeviceSet(t), newDeviceRevoke(t), newDeviceConfig(t), newDeviceImport(t),
		shows(t, "Show a device's credentials, rights in force and connections", describeDevice, (*client.Client).Device),
		newDeviceRotate(t), newDeviceToken(t), newDeviceEnrol(t), newDeviceCredential(t)))
}

// byUsername lets each command that takes a device's NAME take TENANT/NAME, as logs and warnings print it.
func (t *target) byUsername(cmd *cobra.Command) *cobra.Command {
	for _, inner := range cmd.Commands() {
		t.byUsername(inner)
	}
	if strings.Contains(cmd.Use, " NAME") {
		cmd.PreRunE = chain(cmd.PreRunE, func(_ *cobra.Command, args []string) error {
			tenant, name, qualified := strings.Cut(args[0], "/")
			if !qualified {
				return nil
			} else if err := cmp.Or(registry.CheckTenantName(tenant), registry.CheckDeviceName(name)); err != nil {
				return usagef("%.80q is neither NAME nor TENANT/NAME: %w", args[0], err)
			} else if t.scope.Tenant != "" && t.scope.Tenant != tenant {
				return usagef("%s is not in tenant %q, which --tenant names", args[0], t.scope.Tenant)
			}
			t.scope.Tenant, args[0] = tenant, name
			return nil
		})
	}
	return cmd
}

func newDeviceAdd(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "add NAME", Short: "Add a device, and print its credential",
		Long: "Add a device, and print its credential. With no right and no role it may use devices/NAME/# only.\n" +
			"Repeat a right's flag for several. Input files are PEM or DER, of up to 256 KiB.\n" +
			"NAME.key gets mode 0600, and no file is overwritten. With --json and no --out, the key and the certificate are in the JSON.",
	}
	var quota client.QuotaChange
	rights := defineRights(cmd)
	rights.defineRoles(cmd)
	defineQuota(cmd, &quota, "", "it")
	return defineCredential(cmd).issues(t, cmd, func(ctx context.Context, c *client.Client, name string, credential client.NewCredential) (client.Device, error) {
		return c.AddDevice(ctx, client.NewDevice{Name: name, Grants: rights.grants(), Quota: quota, Credential: credential})
	})
}

func newDeviceSet(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "set NAME", Short: "Change a device's rights or quota", Long: "Change a device's rights or quota, also while it is connected.\n" + editHelp}
	var quota client.QuotaChange
	rights := defineRights(cmd)
	rights.defineRoles(cmd)
	rights.defineEdits(cmd)
	cmd.MarkFlagsOneRequired(slices.Concat(rightsFlagNames, []string{"role"}, defineQuota(cmd, &quota, "", "it"))...)
	return prints(t, cmd, describeDevice, func(ctx context.Context, c *client.Client, args []string) (client.Device, error) {
		change := rights.change()
		change.Quota = quota
		return c.SetDevice(ctx, args[0], change)
	})
}

func describeDevice(t *table, d client.Device) {
	if t.row("username", d.Username); d.Revocation != nil && d.Revocation.ID == d.ID {
		t.row("site", d.Site)
		t.row("revoked", date(d.Revocation.Revoked)+", "+revocationState(*d.Revocation))
		return
	}
	describeStanding(t, d)
}

// describeStanding shows what is in force, since that answers why a device is refused.
func describeStanding(t *table, d client.Device) {
	if d.SiteOffline {
		d.Site += " (not linked now: changes take effect when it is)"
	}
	if t.row("site", d.Site); len(d.Roles) > 0 {
		t.row("roles", filters(d.Roles))
	}
	if d.InForce != nil && d.InForce.Problem != "" {
		t.row("problem", d.InForce.Problem)
	} else if d.InForce != nil {
		if describeRights(t, d.InForce.Rights); d.InForce.Quota != (client.Quota{}) {
			t.row("quota", describeQuota(d.InForce.Quota))
		}
	}
	if d.Connections != nil {
		t.row("connections", units.Count(*d.Connections))
	}
	if t.row("created", date(d.Created)); d.Revocation != nil {
		t.row("predecessor", "revoked "+date(d.Revocation.Revoked)+", "+revocationState(*d.Revocation))
	}
	t.row()
	t.row("CREDENTIAL", "KIND", "CREATED", "EXPIRES", "DETAIL")
	for _, c := range d.Credentials {
		t.row(c.ID, string(c.Kind), date(c.Created), date(c.Expires), cmp.Or(c.Detail, "-"))
	}
}

func newDeviceList(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the devices of this site and of those below it", Args: takes()}
	revoked := cmd.Flags().Bool("revoked", false, "list the revoked ones, and whether their sites have applied that")
	every(cmd, &t.scope.Tenant, "tenant", "list those of every tenant")
	asJSON := jsonFlag(cmd)
	cmd.RunE = t.run(func(ctx context.Context, c *client.Client, _ []string) error {
		if *revoked {
			revocations, err := c.Revocations(ctx)
			if err != nil {
				return err
			}
			return show(*asJSON, revocations, describeRevocations)
		}
		devices, err := c.Devices(ctx)
		if err != nil {
			return err
		}
		return show(*asJSON, devices, describeDevices)
	})
	return cmd
}

func describeDevices(t *table, devices []client.Device) {
	t.row("NAME", "TENANT", "SITE", "ROLES", "PUBLISH", "SUBSCRIBE", "LOGS IN BY", "CREATED")
	for _, d := range devices {
		var kinds []string
		for _, c := range d.Credentials {
			kinds = append(kinds, string(c.Kind))
		}
		slices.Sort(kinds)
		t.row(d.Name, d.Tenant, d.Site, filters(d.Roles), filters(d.Publish), filters(d.Subscribe), filters(slices.Compact(kinds)), date(d.Created))
	}
}
