package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"weir/cmd/weir/internal/consume"
	"weir/internal/units"
	"weir/node/api/client"
)

const (
	maxParallel      = 100
	passwordVariable = "WEIR_PASSWORD"
)

const consumeHelp = `Join a group, and print and acknowledge each event, or run a command for each.
If standard output loses its reader, the member gives its events back and exits with 1.

The command is a line for /bin/sh, or cmd.exe on Windows, and gets the payload on standard input.
Exit status 0 acknowledges. Any other rejects, with the last 900 bytes of standard error as the reason.
The event is extended for as long as the command runs. The command inherits standard output and the
environment, with these variables added. Publishers choose some of them, so quote them.

  WEIR_GROUP, WEIR_ATTEMPT      the group, and the attempt from 1
  WEIR_EVENT_ID, _TOPIC, _TIME, _SITE, _DEVICE, _CLIENT, _PARTITION, _OFFSET, _CONTENT_TYPE, _RESPONSE_TOPIC
                                those fields of the event
  WEIR_EVENT_CORRELATION_DATA   in base64
  WEIR_EVENT_USER_PROPERTIES    a JSON list of key and value
  WEIR_EVENT_SIZE               the payload's bytes; standard input has fewer only if weir itself was killed

An event with more than the system allows in a variable is rejected.

After SIGINT, SIGTERM or SIGHUP, running commands have --grace to finish. Then, or at a second signal, they are
ended, their events go back with no attempt used, and the member exits with 0. A command is also ended if its
event is taken away, as by a seek. Ending means SIGTERM to its process group, and SIGKILL within a second.

With a fixed --member, a restarted process takes over at once from its former self.
--reconnect does not cover the start, when a node that is away is an error.`

// consumption is the flags of group consume.
type consumption struct {
	consume.Options
	command        consume.Command
	format, device string
	asJSON         *bool
	grace          time.Duration
}

func newGroupConsume(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "consume NAME", Short: "Join a group, and print its events or run a command for each", Args: takes("NAME"),
		Long: consumeHelp,
	}
	var c consumption
	f := cmd.Flags()
	define(f, &c.command.Line, "exec", "", parseGiven, "run this shell `COMMAND` for each event")
	define(f, &c.Parallel, "parallel", "1", parseParallel, "run `N` commands at once, up to 100, each as a member that holds one event")
	define(f, &c.command.Timeout, "timeout", "off", orOff(units.ParseDuration), "end a command that has run for this `DURATION`, and reject its event")
	define(f, &c.grace, "grace", "8s", units.ParseDuration, "after a signal, give running commands this `DURATION` to finish")
	define(f, &c.format, "format", "payload", oneOf("payload", "json"), "without --exec, `FORMAT` payload or json, one event a line")
	define(f, &c.Count, "count", "", parsePositive, "end after `N` deliveries")
	define(f, &c.Idle, "idle", "off", orOff(units.ParseDuration), "end once no event has come for this `DURATION`")
	define(f, &c.Reconnect, "reconnect", "1h", orOff(units.ParseDuration), "keep trying for this `DURATION` when the node is away, or off")
	define(f, &c.Member, "member", "", parseGiven, "the member's `NAME`, which no other may have (default: the host name and a random part)")
	define(f, &c.device, "device", "", parseName, "log in to --server as the device with this `USERNAME`, whose password is in "+passwordVariable)
	c.asJSON = jsonFlag(cmd)
	for _, name := range []string{"format", "json"} {
		cmd.MarkFlagsMutuallyExclusive("exec", name)
	}
	// Not t.run, which would end the process before the grace is over.
	cmd.RunE = run(func(ctx context.Context, args []string) error {
		for _, name := range []string{"parallel", "timeout"} {
			if f.Changed(name) && c.command.Line == "" {
				return usagef("--%s is for --exec", name)
			}
		}
		node, err := c.login(t)
		if err != nil {
			return err
		}
		defer node.Close()
		c.Group, c.command.Group = args[0], args[0]
		return c.run(ctx, node)
	})
	return cmd
}

func parseParallel(text string) (int, error) {
	if n, err := parsePositive(text); err == nil && n <= maxParallel {
		return n, nil
	}
	return 0, fmt.Errorf("give 1 to %d", maxParallel)
}

func (c *consumption) login(t *target) (*client.Client, error) {
	password := os.Getenv(passwordVariable)
	if c.device != "" && (t.server == "" || password == "") {
		return nil, usagef("--device needs --server, and its password in %s", passwordVariable)
	}
	node, err := t.client()
	if err != nil {
		return nil, err
	} else if c.device != "" {
		node = node.AsDevice(c.device, password)
	}
	return node.In(t.scope), nil
}

func (c *consumption) run(ctx context.Context, node *client.Client) error {
	if c.Member == "" {
		host, err := os.Hostname()
		if err != nil {
			return fmt.Errorf("%w\ngive --member a name", err)
		}
		c.Member = fmt.Sprintf("%.64s-%.8s", host, strings.ToLower(rand.Text()))
	}
	if c.Count == 0 {
		c.Count = math.MaxInt
	}
	// One at a time, so that no event waits behind a long command while another member is free.
	c.Batch, c.Handle, c.Note = 1, c.command.Run, note
	if c.command.Line == "" {
		c.Batch, c.Handle = client.MaxPullEvents, (&reading{out: newPrinter(), json: *c.asJSON || c.format == "json"}).deliver
	}
	// With this, a closed pipe is an error after which the member leaves, and not the end of the process.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	stop, abort, release := c.watchSignals(ctx)
	defer release()
	return consume.Run(stop, abort, node, c.Options)
}

// watchSignals returns a context that ends at the first signal, and one that ends after the grace or at the second.
func (c *consumption) watchSignals(ctx context.Context) (stop, abort context.Context, release func()) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	stop, release = context.WithCancel(ctx)
	// A command is in a process group of its own, so a terminal's hang-up does not reach it. nohup must still work.
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	abort, end := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		<-signals
		release()
		awaitGrace(c.grace, signals)
		signal.Stop(signals)
		end()
		// A write to a pipe that nobody reads cannot be interrupted.
		time.AfterFunc(2*signalGrace, func() { os.Exit(exitFailed) })
	}()
	return stop, abort, release
}

func awaitGrace(grace time.Duration, signals <-chan os.Signal) {
	select {
	case <-signals:
	case <-time.After(grace):
	}
}

// deliver acknowledges events once they have been written out.
func (r *reading) deliver(_ context.Context, deliveries []client.Delivery) ([]client.Answer, error) {
	answers := make([]client.Answer, len(deliveries))
	var err error
	for i := 0; i < len(deliveries) && err == nil; i++ {
		answers[i] = client.Answer{Receipt: deliveries[i].Receipt, Verdict: client.VerdictAck}
		err = r.take(&client.Line{Event: &deliveries[i].Event})
	}
	if err = cmp.Or(err, r.out.Flush()); err != nil {
		return nil, err
	}
	return answers, nil
}
