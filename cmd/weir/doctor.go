package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"weir/internal/localsock"
	"weir/node"
	"weir/node/api/client"
)

const doctorHelp = `Check a node and its machine. It changes nothing, and dials only the node's uplinks.
A running node checks itself. For one that will not start, run this as its user and with its
settings: it takes every flag of weir serve. The exit status is 1 if any check fails.

  settings      fails if one is unknown or wrong
  node          fails if a process has the directory and does not answer; warns if it is not running
  directory     fails if a restore is unfinished, or files belong to another user than the directory
  ports         when stopped: fails if an address is taken or is not this machine's; warns if it needs a privilege
  disk          fails if publishers are held back, or under 32 MB are free;
                warns if it is full within an hour, or --max-disk does not fit
  sync          fails if the directory cannot be written;
                warns if it is in memory, the median of up to 30 syncs is over 50 ms, or one is over 1 s
  clock         fails if it is before 2025; warns if it is not synchronised, or is behind the log's last write
  files         warns if the limit is under --max-connections plus 1,024
  udp           on Linux: warns if a socket gets under 7 MiB each way
  uplink        fails if the right node shakes hands at no address within 5 s, or refuses the link;
                warns if only one of QUIC and TCP gets through
  jetstream     in a region: fails if NATS is away, is full or refuses the node
  bridge        fails if one is down, or is held up in either direction
  certificates  fails if a key is missing or damaged, or --tls-cert is unusable or out of date;
                warns if others can read a key, or --tls-cert lacks a host of --advertise, or if it, an issuer or
                a device's last credential is in the last fifth of its life and within 30 days of its end
  log           fails if events or changes of state are damaged and not repaired, or are missing from within it;
                warns if a checkpoint or a summary is damaged, or the disk has lost something before`

func newDoctor() *cobra.Command {
	cmd := &cobra.Command{
		Use: "doctor", Short: "Check a node and its machine, and say how to fix each finding", Args: takes(), PersistentPreRunE: readsOwnSettings,
		Long:    doctorHelp,
		Example: "  weir doctor\n  weir doctor --config /etc/weir/weir.toml\n  weir doctor --quick --strict --json",
	}
	quick := cmd.Flags().Bool("quick", false, "do not read the whole log")
	strict := cmd.Flags().Bool("strict", false, "let a warning fail too")
	asJSON, s := jsonFlag(cmd), newServeSettings()
	s.own.VisitAll(func(f *pflag.Flag) { f.Hidden = true })
	cmd.Flags().AddFlagSet(s.all)
	cmd.RunE = run(func(ctx context.Context, _ []string) error {
		d, err := diagnose(ctx, s, *quick)
		if err != nil {
			return err
		}
		return errors.Join(show(*asJSON, d, describeDiagnosis), verdict(d, *strict))
	})
	return cmd
}

func diagnose(ctx context.Context, s *serveSettings, quick bool) (client.Diagnosis, error) {
	wrong := s.fillOrPackaged()
	c, err := s.target.client()
	if err != nil {
		return client.Diagnosis{}, errors.Join(wrong, err)
	}
	defer c.Close()
	if s.target.server != "" {
		return c.Doctor(ctx, quick)
	}
	d, err := diagnoseHere(ctx, c, s, quick)
	// Even a running node would meet these at its next start.
	for _, problem := range slices.Backward(unjoin(wrong)) {
		message, action, has := strings.Cut(problem.Error(), "\n")
		if !has {
			action = "correct it, or the node will not start"
		}
		d.Findings = slices.Insert(d.Findings, 0, client.Finding{Check: "settings", Level: client.FindingFailure, Message: message, Action: action})
	}
	return d, err
}

// fillOrPackaged finds the packaged service as other commands do, and then takes its settings too.
func (s *serveSettings) fillOrPackaged() error {
	wrong := s.fill()
	if !s.all.Changed("data") && !exists(s.target.data) && exists(systemData) {
		s.target.data, s.node.DataDir = systemData, systemData
	}
	if s.target.data != systemData || s.target.server != "" || s.all.Changed("config") || !exists(systemConfig) {
		return wrong
	}
	return errors.Join(s.all.Set("config", systemConfig), s.fill())
}

func diagnoseHere(ctx context.Context, c *client.Client, s *serveSettings, quick bool) (client.Diagnosis, error) {
	conn, err := localsock.Dial(ctx, s.target.data)
	if errors.Is(err, fs.ErrPermission) {
		return client.Diagnosis{}, fmt.Errorf("no permission to look into %s\nrun this as the user that runs `weir serve`", s.target.data)
	} else if err == nil && conn.Close() == nil {
		d, err := c.Doctor(ctx, quick)
		if _, refused := errors.AsType[*client.Error](err); err == nil || refused || ctx.Err() != nil {
			return d, err
		}
		note("the node has not answered: %v", err)
	}
	// The check of UDP buffers says it better.
	if err := os.Setenv("QUIC_GO_DISABLE_RECEIVE_BUFFER_WARNING", "true"); err != nil {
		return client.Diagnosis{}, err
	}
	return node.Diagnose(ctx, s.node, quick), ctx.Err()
}

func describeDiagnosis(t *table, d client.Diagnosis) {
	for _, f := range d.Findings {
		level := string(f.Level)
		if f.Action != "" {
			level = strings.ToUpper(level)
		}
		if t.row(level, f.Check, f.Message); f.Action != "" {
			t.row("", "", "fix: "+f.Action)
		}
	}
}

func verdict(d client.Diagnosis, strict bool) error {
	var failed []string
	for _, f := range d.Findings {
		if f.Level == client.FindingFailure || strict && f.Level == client.FindingWarning {
			failed = append(failed, f.Check)
		}
	}
	if len(failed) == 0 {
		return nil
	}
	return errors.New("these checks have failed: " + strings.Join(slices.Compact(failed), ", "))
}
