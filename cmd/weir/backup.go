package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/spf13/cobra"

	"weir/internal/backup"
	"weir/internal/disk"
	"weir/internal/units"
	"weir/node/api/client"
)

const backupBufferBytes = 256 << 10

func newBackup(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "backup FILE", Short: "Copy a running node to a file: its log, state and keys as of one moment", Args: takes("FILE"),
		Long: "Copy a running node to a file: its log, state and keys as of one moment. The node serves meanwhile.\n" +
			"The file holds the node's private keys, and only you can read it. It gets its name once it is\n" +
			"whole, checked and synced. Until then it is .FILE.partial-*, which only a kill or a power cut\n" +
			"leaves behind. - is standard output. --json prints the backup's manifest.",
		Example: "  weir backup branch.weir\n  weir backup - | age -r \"$RECIPIENT\" > branch.weir.age",
	}
	force := cmd.Flags().Bool("force", false, "replace FILE, once the new backup is whole")
	quiet, asJSON := quietFlag(cmd), jsonFlag(cmd)
	cmd.RunE = t.run(func(ctx context.Context, c *client.Client, args []string) (err error) {
		var m backup.Manifest
		take := func(to io.Writer) (err error) {
			m, err = download(ctx, c, to, newProgress("backing up", *quiet))
			return err
		}
		switch path := args[0]; {
		case path != "-":
			if err := writeWhole(path, *force, take); err != nil {
				return err
			}
			return show(*asJSON, m, func(t *table, m backup.Manifest) { t.row(path + " holds " + describeBackup(m)) })
		case *asJSON:
			return usagef("--json needs a FILE, since the backup itself would go to standard output")
		case isTerminal(os.Stdout):
			return usagef("a backup is not for a terminal: name a FILE, or use a pipe")
		}
		return take(os.Stdout)
	})
	return cmd
}

func describeBackup(m backup.Manifest) string {
	return fmt.Sprintf("the node %s as of %s (%s)", m.Node, date(m.Time), units.Size(m.Bytes))
}

// download checks the backup on its way through, as a restore would.
func download(ctx context.Context, c *client.Client, to io.Writer, p *progress) (m backup.Manifest, err error) {
	from, err := c.Backup(ctx)
	if err != nil {
		return m, err
	}
	defer func() { err = errors.Join(err, from.Close()) }()
	r, err := backup.NewReader(bufio.NewReaderSize(io.TeeReader(from, to), backupBufferBytes))
	if err != nil {
		return m, err
	}
	defer p.follow(r)()
	return r.Manifest, r.Verify()
}

// writeWhole gives path what write has written only if that succeeds, and once it is synced.
func writeWhole(path string, replace bool, write func(io.Writer) error) error {
	if err := checkFree(path, replace); err != nil {
		return err
	}
	dir := filepath.Dir(path)
	f, err := os.CreateTemp(dir, "."+filepath.Base(path)+".partial-*")
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot write in %s: %w", dir, failed.Err)
	} else if err != nil {
		return err
	}
	if info, err := f.Stat(); err == nil && info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
		note("warning: the file system of %s lets others read the backup, which holds the node's private keys", dir)
	}
	if err = write(f); err == nil {
		err = errors.Join(f.Sync(), checkFree(path, replace))
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, disk.Remove(f.Name()))
	}
	return disk.SyncDir(dir)
}

func checkFree(path string, replace bool) error {
	switch info, err := os.Lstat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a plain file\nname a new file, or - for standard output", path)
	case !replace:
		return fmt.Errorf("%s exists\nname another file, or replace it with --force", path)
	}
	return nil
}
