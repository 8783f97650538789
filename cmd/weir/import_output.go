package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"weir/internal/inventory"
	"weir/internal/units"
	"weir/node/api/client"
)

// importResult is what --json prints.
type importResult struct {
	DryRun       bool                `json:"dry_run"`
	Added        int                 `json:"added"`
	Skipped      int                 `json:"skipped"`
	Devices      []importedDevice    `json:"devices"`
	Roles        []client.ImportRole `json:"roles,omitempty"`
	Notes        []string            `json:"notes"`
	Problems     []inventory.Problem `json:"problems,omitempty"`
	ProblemCount int                 `json:"problem_count,omitempty"`
}

// login says where a device's credential comes from.
type login string

const (
	loginGenerated login = "generated"
	loginPassword  login = "password"
	loginHash      login = "hash"
	loginIssuer    login = "issuer"
	loginExisting  login = "existing"
)

type importedDevice struct {
	client.Imported
	Login login `json:"login"`
	// given is what was asked for.
	given *client.ImportDevice
}

func loginOf(given *client.ImportDevice, skipped bool) login {
	switch {
	case skipped:
		return loginExisting
	case given.Password != "":
		return loginPassword
	case given.Hash != "":
		return loginHash
	case given.Issuer != "":
		return loginIssuer
	}
	return loginGenerated
}

func (im *importer) resultOf(inv *inventory.Inventory, request client.Import, imported []client.Imported) importResult {
	result := importResult{DryRun: im.dryRun, Devices: make([]importedDevice, len(imported)), Roles: request.Roles, Notes: inv.Notes()}
	for i, d := range imported {
		result.Devices[i] = importedDevice{d, loginOf(&request.Devices[i], d.Skipped), &request.Devices[i]}
	}
	result.Skipped = result.with(loginExisting)
	result.Added = len(imported) - result.Skipped
	return result
}

func (r importResult) with(kind login) int {
	return count(r.Devices, func(d importedDevice) bool { return d.Login == kind })
}

// printProblems returns the command's error.
func (im *importer) printProblems(inv *inventory.Inventory) error {
	failed := fmt.Errorf("nothing was imported, because of %s", units.Quantity(inv.ProblemCount, "problem"))
	if inv.ProblemCount > len(inv.Problems()) {
		failed = fmt.Errorf("%w; the first %d are shown", failed, len(inv.Problems()))
	}
	for _, p := range inv.Problems() {
		note("%s: %s", p.Place, strings.ReplaceAll(p.Message, "\n", "\n  "))
	}
	if !im.asJSON {
		return failed
	}
	result := importResult{DryRun: im.dryRun, Devices: []importedDevice{}, Notes: inv.Notes(), Problems: inv.Problems(), ProblemCount: inv.ProblemCount}
	return errors.Join(failed, show(true, result, nil))
}

func (im *importer) handOver(ctx context.Context, c *client.Client, result importResult) error {
	var err error
	if generated := result.with(loginGenerated); generated > 0 && !im.dryRun {
		if err = im.printPasswords(ctx, result); err != nil {
			return undoImport(ctx, c, result, err)
		}
		defer noteGenerated(generated)
	} else if im.dryRun || im.asJSON {
		err = show(im.asJSON, result, describeImport)
	}
	summary := "imported " + units.Quantity(result.Added, "device")
	if im.dryRun {
		summary = "dry run: would import " + units.Quantity(result.Added, "device")
	}
	if result.Skipped > 0 {
		summary += fmt.Sprintf(", and skipped %d that existed", result.Skipped)
	}
	note("%s", summary)
	if slices.ContainsFunc(result.Devices, func(d importedDevice) bool {
		return d.Username != d.Name && (d.Login == loginPassword || d.Login == loginHash)
	}) {
		note("outside the default tenant a device keeps its password, but its user name becomes TENANT/NAME")
	}
	return err
}

func describeImport(t *table, result importResult) {
	words := func(list []string) string { return cmp.Or(strings.Join(list, "; "), "-") }
	t.row("NAME", "SITE", "TENANT", "LOGIN", "ROLES", "PUBLISH", "SUBSCRIBE", "DENY")
	row := func(name, site, tenant, login string, g client.Grants) {
		deny := slices.Compact(slices.Sorted(slices.Values(slices.Concat(g.DenyPublish, g.DenySubscribe))))
		t.row(name, site, tenant, login, words(g.Roles), words(g.Publish), words(g.Subscribe), words(deny))
	}
	for _, d := range result.Devices {
		grants := d.given.Grants
		if d.Skipped {
			grants = client.Grants{}
		} else if len(grants.Roles)+len(grants.Publish)+len(grants.Subscribe) == 0 && !d.given.NoDefaultRights {
			grants.Publish, grants.Subscribe = []string{"devices/" + d.Name + "/#"}, []string{"devices/" + d.Name + "/#"}
		}
		row(d.Name, d.Site, d.Tenant, string(d.Login), grants)
	}
	for _, role := range result.Roles {
		row("role "+role.Name, "-", cmp.Or(role.Tenant, "-"), "-", client.Grants{Rights: role.Rights})
	}
}
