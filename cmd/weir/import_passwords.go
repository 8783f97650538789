package main

import (
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sync/errgroup"

	"weir/internal/inventory"
	"weir/internal/units"
	"weir/node/api/client"
)

// printPasswords returns nil only once they have left the process, and are on disk if they go to a file.
func (im *importer) printPasswords(ctx context.Context, result importResult) error {
	signal.Ignore(syscall.SIGPIPE) // which would end the process without a word
	defer context.AfterFunc(ctx, func() { note("the devices have been added, and their passwords are still being written") })()
	isFile, err := protectOutput()
	if err != nil {
		return err
	}
	if im.asJSON {
		err = show(true, result, nil)
	} else {
		err = csv.NewWriter(os.Stdout).WriteAll(passwordRows(result))
	}
	if err == nil && isFile {
		err = os.Stdout.Sync()
	}
	return err
}

func passwordRows(result importResult) [][]string {
	rows := [][]string{{"name", "site", "tenant", "username", "password"}}
	for _, d := range result.Devices {
		if d.Login != loginGenerated {
			continue
		}
		row := []string{d.Name, d.Site, d.Tenant, d.Username, d.Password}
		for i, value := range row {
			row[i] = inventory.AsText(value)
		}
		rows = append(rows, row)
	}
	return rows
}

func noteGenerated(count int) {
	out, outErr := os.Stdout.Stat()
	if null, err := os.Stat(os.DevNull); err == nil && outErr == nil && os.SameFile(out, null) {
		note("warning: %s went to %s\n`weir device rotate NAME` and `weir device config NAME` issue another", units.Quantity(count, "generated password"), os.DevNull)
		return
	}
	note("keep the output, which has %s: it cannot be shown again", units.Quantity(count, "generated password"))
}

// undoImport revokes what was added, so that no device is left with a password that nobody knows.
func undoImport(ctx context.Context, c *client.Client, result importResult, cause error) error {
	cause = fmt.Errorf("cannot write the generated passwords: %w", cause)
	note("%v\nrevoking the %s that this import added", cause, units.Quantity(result.Added, "device"))
	revoking, going := errgroup.WithContext(ctx)
	revoking.SetLimit(16) // each waits a moment for its site
	for _, d := range result.Devices {
		if d.Skipped || going.Err() != nil {
			continue
		}
		revoking.Go(func() error {
			_, err := c.In(client.Scope{Site: d.Site, Tenant: d.Tenant}).RevokeDevice(going, d.Name)
			return err
		})
	}
	if err := cmp.Or(revoking.Wait(), ctx.Err()); err != nil {
		return fmt.Errorf("%w; and some of the devices remain: %w\n`weir device list` shows them, and `weir device rotate NAME` gives one a new password", cause, err)
	}
	return fmt.Errorf("%w\nthe devices were revoked: import them again, with an output that can be written", cause)
}
