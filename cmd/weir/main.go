// Command weir runs a node of an event mesh, and is the client of one.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"weir/internal/text"
	"weir/internal/version"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	cmd, err := newRoot().ExecuteContextC(ctx)
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "weir:", text.Lines(err.Error()))
	if _, ran := errors.AsType[failure](err); ran {
		os.Exit(exitFailed)
	}
	fmt.Fprintf(os.Stderr, "run `%s --help` for usage\n", cmd.CommandPath())
	os.Exit(exitUsage)
}

func newRoot() *cobra.Command {
	t := new(target)
	root := &cobra.Command{
		Use: "weir", Short: "An edge-to-cloud event mesh: MQTT in, a durable log on disk, QUIC between sites",
		Version: version.String(), SilenceErrors: true, SilenceUsage: true,
	}
	t.addFlags(root.PersistentFlags())
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return t.applySettings(cmd) }
	root.AddCommand(newServe(), newConfig(), newDemo(), newStatus(t), newTop(t), t.atSite(newCA(t)),
		t.inTenant(t.atSite(newDevice(t))), t.inTenant(newRole(t)), t.inTenant(newIssuer(t)), newTenant(t), newToken(t),
		newInvite(t), newJoin(t), newNode(t), t.inTenant(newStream(t)), t.inTenant(newRoute(t)),
		t.inTenant(newGroup(t)), newBridge(t), newAudit(t), newDismiss(t), newBackup(t), newRestore(t), newDoctor(), newBench(t),
		t.inTenant(newPub(t)), t.inTenant(newSub(t)), t.inTenant(newRead(t)), newVersion())
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		// These two would answer an unknown argument with some help, and succeed.
		switch cmd.Name() {
		case "completion":
			cmd.Args, cmd.RunE = cobra.ArbitraryArgs, needsSubcommand
		case "help":
			cmd.Args = namesCommand
		}
	}
	addExamples(root)
	t.addCompletions(root)
	return root
}

// failure is an error from a command that was used rightly. Any other is wrong usage.
type failure struct{ error }

// usageError is wrong usage that only the command itself can see.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func run(do func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		err := do(cmd.Context(), args)
		if _, usage := errors.AsType[usageError](err); err == nil || usage {
			return err
		}
		return failure{err}
	}
}

// group returns a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.ArbitraryArgs, RunE: needsSubcommand}
	cmd.AddCommand(commands...)
	return cmd
}

func needsSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("%s needs a subcommand", cmd.Name())
	}
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}
	return fmt.Errorf("unknown command %q for %q%s", args[0], cmd.CommandPath(), didYouMean(args[0], names))
}

func namesCommand(cmd *cobra.Command, args []string) error {
	found, rest, err := cmd.Root().Find(args)
	if err == nil && len(rest) > 0 && found.HasSubCommands() {
		return needsSubcommand(found, rest)
	}
	return err
}

// takes requires exactly the arguments that it names.
func takes(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < len(names) {
			return fmt.Errorf("%s needs %s", cmd.Name(), names[len(args)])
		} else if len(args) > len(names) {
			return fmt.Errorf("%s does not take the argument %q", cmd.Name(), args[len(names)])
		}
		for i, arg := range args {
			if arg == "" {
				return fmt.Errorf("%s is empty", names[i])
			}
		}
		return nil
	}
}
