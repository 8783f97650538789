package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"weir/internal/backup"
	"weir/store"
)

func newRestore(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "restore FILE", Short: "Make a data directory from a backup", Args: takes("FILE"),
		Long: "Make a data directory from a backup. The directory must be empty or missing, and stays empty\n" +
			"unless the whole backup is good. - is standard input. The restored node takes the place of\n" +
			"the one that was backed up, so stop that one first. Run as root, it gives the files to the\n" +
			"directory's owner. --json prints the backup's manifest.",
		Example: "  weir restore branch.weir --data /var/lib/weir\n  weir restore --check branch.weir\n  age -d -i key.txt branch.weir.age | weir restore -",
	}
	checkOnly := cmd.Flags().Bool("check", false, "only read the backup and check it")
	quiet, asJSON := quietFlag(cmd), jsonFlag(cmd)
	cmd.RunE = run(func(ctx context.Context, args []string) error {
		doing, done, use := "checking", "the backup is whole, and holds ", (*backup.Reader).Verify
		switch {
		case args[0] == "-" && isTerminal(os.Stdin):
			return usagef("a backup cannot be typed: name a FILE, or use a pipe")
		case *checkOnly:
		case t.server != "":
			return usagef("a restore cannot go through --server: run it on that machine, with --data")
		case t.data == "":
			return usagef("name the data directory with --data")
		default:
			doing, done, use = "restoring", t.data+" now holds ", func(r *backup.Reader) error { return r.Restore(t.data) }
		}
		m, err := readBackup(ctx, args[0], newProgress(doing, *quiet), use)
		if err != nil {
			return err
		}
		return show(*asJSON, m, func(t *table, m backup.Manifest) { t.row(done + describeBackup(m)) })
	})
	return cmd
}

func readBackup(ctx context.Context, path string, p *progress, use func(*backup.Reader) error) (m backup.Manifest, err error) {
	from := os.Stdin
	if path != "-" {
		if from, err = os.Open(path); err != nil {
			return m, err
		}
		defer func() { err = errors.Join(err, from.Close()) }()
	}
	// A read of standard input cannot be interrupted, and one of this pipe can.
	piped, feed := io.Pipe()
	go func() {
		_, err := io.Copy(feed, from)
		feed.CloseWithError(err)
	}()
	defer context.AfterFunc(ctx, func() { feed.CloseWithError(errors.New("interrupted")) })()
	defer piped.CloseWithError(nil)
	r, err := backup.NewReader(bufio.NewReaderSize(piped, backupBufferBytes))
	if err != nil {
		return m, err
	} else if r.StoreFormat > store.Format {
		return m, fmt.Errorf("the backup's store has format %d, written by a newer weir, and this one reads up to format %d\nupgrade weir", r.StoreFormat, store.Format)
	}
	defer p.follow(r)()
	return r.Manifest, use(r)
}
