package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/job/filter"
	"github.com/tokentape/tokentape/internal/render"
)

type filterFlags struct {
	selection            selectFlags
	sessionBy            string
	out, record, keyFile string
	inPlace, yes         bool
}

func newFilterCommand() *cobra.Command {
	var f filterFlags
	cmd := &cobra.Command{
		Use:   "filter CAPTURE... (--out FOLDER | --in-place)",
		Short: "Keep only some exchanges of a capture, or only their shapes",
		Long: `Make a capture of only the exchanges that are selected. What --where selects
STAYS: to remove a customer, select the others with !=.

With --in-place it shows what would go, asks, and rewrites the segments so that no
byte of that is left. If it is cut short, nothing else is lost, and the same command
finishes the job. It exits with status 1 if a live or damaged segment may still hold
something that was to go.`,
		Example: `  tokentape filter ./capture --where tenant=acme --since 2d --out ./acme
  tokentape filter ./capture --where 'tenant!=acme' --in-place
  tokentape filter s3://tapes/chat --record shape --out s3://tapes/shapes`,
		Args: needsCapture,
		RunE: func(cmd *cobra.Command, args []string) error {
			o, err := f.options(args)
			if err != nil {
				return err
			}
			if f.inPlace {
				return filterInPlace(cmd.Context(), cmd.OutOrStdout(), args[0], o, f.yes)
			}
			return filterTo(cmd.Context(), cmd.OutOrStdout(), args, f.out, o)
		},
	}
	f.selection.add(cmd)
	flags := cmd.Flags()
	addSessionBy(flags, &f.sessionBy)
	flags.StringVar(&f.out, "out", "", "write a new capture to this `folder` or s3:// prefix")
	flags.BoolVar(&f.inPlace, "in-place", false, "remove all other exchanges from the capture itself, for good")
	flags.BoolVarP(&f.yes, "yes", "y", false, "with --in-place, do not ask")
	addRecord(cmd, &f.record)
	addShapeKeyFile(flags, &f.keyFile)
	setHelp(cmd, "reference/privacy.md", common("out in-place yes record shape-key-file"), selectGroup, sessionGroup)
	return cmd
}

func (f *filterFlags) options(args []string) (o filter.Options, err error) {
	o.Selection = f.selection.selection(job.Sessions{Label: f.sessionBy})
	selects := o.Narrows()
	shapes := f.record == "shape"
	switch {
	case f.inPlace == (f.out != ""):
		return o, usageErrorf("give either --out FOLDER for a new capture, or --in-place to change this one")
	case f.keyFile != "" && !shapes:
		return o, usageErrorf("--shape-key-file needs --record shape")
	case f.inPlace && len(args) > 1:
		return o, usageErrorf("--in-place takes one capture")
	case f.inPlace && !selects && !shapes:
		return o, usageErrorf("say what stays, such as --where 'tenant!=acme', or give --record shape")
	case f.inPlace && selects && shapes:
		// After a kill, the selection would meet labels that are hashed already, and remove their exchanges.
		return o, usageErrorf("in place, first select and then run again with --record shape alone: shapes have hashed labels, which a selection no longer matches")
	case shapes:
		o.ShapeKey, err = shapeKey(f.keyFile)
	}
	return o, err
}

func filterTo(ctx context.Context, w io.Writer, locations []string, out string, o filter.Options) error {
	copied, err := filter.Copy(ctx, locations, out, o)
	if err != nil {
		return err
	}
	fmt.Fprintf(w, "wrote %s in %s to %s\n", english.Plural(copied.Exchanges, "exchange", ""), english.Plural(copied.Segments, "segment", ""), render.Printable(out))
	if copied.HasShapes && len(o.Where) > 0 {
		notef("%s", filter.HashedNote)
	}
	for _, damage := range copied.Damage {
		notef("%s", damage)
	}
	return job.DamageError(len(copied.Damage))
}

func filterInPlace(ctx context.Context, w io.Writer, location string, o filter.Options, yes bool) error {
	plan, err := filter.NewPlan(ctx, location, o)
	if err != nil {
		return err
	}
	defer plan.Close()
	words := func(t filter.Tally) string { return render.Tally(t.Exchanges, t.First, t.Last, t.Labels) }
	preview := fmt.Sprintf("goes:  %s\nstays: %s\n", words(plan.Goes), words(plan.Stays))
	if o.ShapeKey != nil {
		preview = fmt.Sprintf("goes:  the content of %s\nstays: the shapes of %s\n", english.Plural(plan.Shaped, "exchange", ""), words(plan.Stays))
	}
	fmt.Fprint(w, preview)
	if plan.HasShapes && len(o.Where) > 0 {
		notef("%s", filter.HashedNote)
	}
	if plan.Files() > 0 && !yes {
		if !term.IsTerminal(int(os.Stdin.Fd())) {
			return usageErrorf("nothing was changed: there is no terminal to ask on, so add --yes to go ahead")
		}
		if !term.IsTerminal(int(os.Stdout.Fd())) {
			fmt.Fprint(os.Stderr, preview)
		}
		if !confirm(ctx, fmt.Sprintf("Rewrite %s of %s? This cannot be undone.", english.Plural(plan.Files(), "file", ""), render.Printable(location))) {
			return errors.New("nothing was changed")
		}
	}
	done, err := plan.Apply(ctx)
	if err != nil {
		return err
	}
	removed := english.Plural(done.Removed, "exchange", "")
	if o.ShapeKey != nil {
		removed = "the content of " + english.Plural(done.Shaped, "exchange", "")
	}
	fmt.Fprintf(w, "removed %s from %s\n", removed, english.Plural(done.Files, "file", ""))
	if plan.Shipped {
		notef("Segments were shipped from this folder. Filter their s3:// prefix too.")
	}
	for _, sentence := range done.Remains {
		fmt.Fprintln(w, render.Printable(sentence))
	}
	if len(done.Remains) > 0 {
		return errors.New("not all is gone yet")
	}
	return nil
}

// confirm asks a question on the terminal. Ctrl-C is a no.
func confirm(ctx context.Context, question string) bool {
	fmt.Fprint(os.Stderr, question, " [y/N] ")
	answers := make(chan string, 1)
	// A read of the terminal cannot be cancelled; after Ctrl-C it ends with the process.
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		return slices.Contains([]string{"y", "yes"}, answer)
	case <-ctx.Done():
		fmt.Fprintln(os.Stderr)
		return false
	}
}
