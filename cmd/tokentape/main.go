// Command tokentape records the traffic of an inference server, replays it on
// time and measures the replies.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/internal/version"
)

// commandGroups lists the commands as the help does.
var commandGroups = []struct {
	heading  string
	commands []func() *cobra.Command
}{
	{"Record traffic and send load", []func() *cobra.Command{newProxyCommand, newReplayCommand, newBenchCommand, newSweepCommand}},
	{"Read the results", []func() *cobra.Command{newReportCommand, newShowCommand, newCompareCommand, newPlanCommand}},
	{"Work on captures and traces", []func() *cobra.Command{newImportCommand, newExportCommand, newFilterCommand, newVerifyCommand}},
	{"Try it without an engine", []func() *cobra.Command{newDemoCommand, newSimCommand}},
}

func main() { os.Exit(run(os.Args[1:])) }

// signalDebounce is how long repeats of a signal count as one. timeout(1)
// signals its child and then its whole group.
const signalDebounce = 250 * time.Millisecond

func run(args []string) int {
	// The first signal asks the command to wind up; a second one ends the process.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, func() { time.AfterFunc(signalDebounce, stop) })

	root := newRoot()
	root.SetArgs(expandListFlags(root, rewriteCompatFlags(root, args)))
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	// Cobra's own errors, about flags and arguments, carry no status.
	status := exitUsage
	if exit, ok := errors.AsType[*exitError](err); ok {
		status = exit.status
	}
	fmt.Fprintln(os.Stderr, "tokentape:", render.Printable(err.Error()))
	if status == exitUsage {
		fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	return status
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "tokentape",
		Short: "Record inference traffic, replay it on time and measure it",
		Long: `Record inference traffic, replay it on time and measure it.

The exit status is 0 when done, 1 when the job failed and 2 for wrong usage. compare --fail-if
exits with 3 for a limit that is broken, and 4 for one that it cannot judge.`,
		Example: `  tokentape demo
  tokentape proxy --upstream http://127.0.0.1:8000 --capture ./capture
  tokentape report ./capture
  tokentape replay ./capture --base-url http://127.0.0.1:8001`,
		Version:       version.Number,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	cobra.EnableCommandSorting = false
	for _, group := range commandGroups {
		root.AddGroup(&cobra.Group{ID: group.heading, Title: group.heading + ":"})
		for _, newCommand := range group.commands {
			cmd := withExitStatus(newCommand())
			cmd.GroupID = group.heading
			root.AddCommand(cmd)
		}
	}
	setHelp(root, "guides")
	root.SetFlagErrorFunc(explainFlagError)
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Example = "  source <(tokentape completion bash)"
	}
	root.InitDefaultHelpCmd()
	if help, _, err := root.Find([]string{"help"}); err == nil {
		help.Example = "  tokentape help replay"
		// Cobra would answer an unknown command with its own usage, and succeed.
		help.Args = func(_ *cobra.Command, args []string) error {
			_, _, err := root.Find(args)
			return err
		}
	}
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	return root
}

// The exit statuses other than 0.
const (
	exitFailed    = 1 // could not do the job, no request succeeded, or found damage
	exitUsage     = 2
	exitWorse     = 3 // worse than a --fail-if limit
	exitUndecided = 4 // a --fail-if limit cannot be judged
)

// An exitError is an error with its exit status.
type exitError struct {
	status int
	error
}

func (e *exitError) Unwrap() error { return e.error }

func usageErrorf(format string, args ...any) error {
	return &exitError{exitUsage, fmt.Errorf(format, args...)}
}

// withExitStatus gives exitFailed to each error of cmd's work that has no
// status of its own.
func withExitStatus(cmd *cobra.Command) *cobra.Command {
	work := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := work(cmd, args)
		if _, has := errors.AsType[*exitError](err); err == nil || has {
			return err
		}
		return &exitError{exitFailed, err}
	}
	return cmd
}
