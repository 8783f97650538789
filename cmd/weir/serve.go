package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"weir/internal/systemd"
	"weir/node"
)

// stopTimeout is for a disk that hangs. It is shorter than the unit's TimeoutStopSec.
const stopTimeout = 25 * time.Second

// reloadable names the settings that a running node can take.
var reloadable = []string{"log-level", "deny", "allow-origin", "max-link-rate"}

func newServe() *cobra.Command {
	cmd := &cobra.Command{
		Use: "serve", Short: "Run a node", Args: takes(), PersistentPreRunE: readsOwnSettings,
		Long: "Run a node. It needs no configuration, and any listener takes off.\n" +
			"Settings come from flags, then WEIR_* variables, then the --config file.\n" +
			"SIGHUP reloads these from the file: " + strings.Join(reloadable, ", ") + ". SIGTERM stops the node.",
		RunE: run(func(ctx context.Context, _ []string) error {
			s, err := loadServeSettings(os.Args[1:])
			if err != nil {
				return usageError{err}
			}
			return (&service{started: s, latest: s}).run(ctx)
		}),
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().AddFlagSet(newServeSettings().own)
	return cmd
}

// service is a node as a process: its signals, its log and its supervisor.
type service struct {
	// started has the settings in force, but for the reloadable ones, which latest has.
	started, latest *serveSettings
	level           slog.LevelVar
	log             *slog.Logger
	node            *node.Node
}

func (s *service) run(ctx context.Context) (err error) {
	// Before the start, or a SIGHUP during a long recovery would end the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	s.level.Set(s.started.level)
	s.log = s.started.newLog(&s.level)
	slog.SetDefault(s.log) // for what libraries have to say
	config := s.started.node
	config.Log = s.log
	if s.node, err = node.Start(config); err != nil {
		return err
	}
	go boundGarbage(ctx)
	s.tell(systemd.Ready)
	for watchdog := time.Tick(systemd.WatchdogInterval()); ; {
		select {
		case <-hangups:
			s.reload()
		case <-watchdog:
			s.feedWatchdog()
		case <-ctx.Done():
			s.log.Info("stopping")
			return s.stop()
		case <-s.node.Failed():
			return s.stop()
		}
	}
}

func (s *service) tell(state systemd.State) {
	if err := systemd.Notify(state); err != nil {
		s.log.Warn("cannot reach systemd", "state", string(state), "reason", err)
	}
}

// feedWatchdog stays silent for a node that is unwell, or blocks with one that is deadlocked. Either way systemd restarts it.
func (s *service) feedWatchdog() {
	if err := s.node.Health(); err != nil {
		s.log.Error("the node is unhealthy", "reason", err)
		return
	}
	s.tell(systemd.Alive)
}

func (s *service) reload() {
	next, err := loadServeSettings(os.Args[1:])
	if err == nil {
		err = s.node.Reload(next.node)
	}
	if err != nil {
		s.log.Error("cannot reload the settings, so the old ones stay", "reason", err)
		return
	}
	changed := slices.DeleteFunc(next.differences(s.latest), func(name string) bool { return !slices.Contains(reloadable, name) })
	waiting := slices.DeleteFunc(next.differences(s.started), func(name string) bool { return slices.Contains(reloadable, name) })
	// The outcome shows if either level admits it.
	s.level.Set(min(s.latest.level, next.level))
	s.log.Info("reloaded the settings", "changed", strings.Join(changed, ","))
	if len(waiting) > 0 {
		s.log.Warn("these settings have changed, but need a restart", "settings", strings.Join(waiting, ","))
	}
	s.level.Set(next.level)
	s.latest = next
}

func (s *service) stop() error {
	s.tell(systemd.Stopping)
	return awaitStop(s.node.Close)
}

func awaitStop(closeNode func() error) error {
	closed := make(chan error, 1)
	go func() { closed <- closeNode() }()
	select {
	case err := <-closed:
		return err
	case <-time.After(stopTimeout): // the node is asked nothing more, since its locks may be stuck
		return fmt.Errorf("the node has not stopped within %v, so its disk may hang: all that it acknowledged is on disk, and the next start recovers", stopTimeout)
	}
}
