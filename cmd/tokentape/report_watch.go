package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/internal/store/s3"
)

const (
	watchWindow  = 5 * time.Minute
	watchEvery   = 2 * time.Second
	watchSlowest = 3
)

// watchFlags are the flags of report that --watch heeds. It refuses the others.
var watchFlags = []string{"watch", "since", "path", "only-model", "where", "by", "goodput", "slowest", "sort", "json"}

// newWatchableReportCommand is report with --watch.
func newWatchableReportCommand() *cobra.Command {
	cmd := newReportCommand()
	cmd.Example += "\n  tokentape report ./capture --watch --since 15m"
	watch := cmd.Flags().Bool("watch", false, "redraw the last 5 minutes of a live capture, or as long as --since says, until Ctrl-C")
	once := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, locations []string) error {
		if !*watch {
			return once(cmd, locations)
		}
		w, err := parseWatch(cmd.Flags(), locations)
		if err != nil {
			return err
		}
		switch {
		case cmd.Flags().Changed("json"):
			return w.Run(cmd.Context(), printFrameJSON)
		case term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("TERM") != "dumb":
			fmt.Print(clearScreen)
			return w.Run(cmd.Context(), redrawFrame)
		}
		w.Every = plainProgressEvery
		return w.Run(cmd.Context(), printFrame)
	}
	return cmd
}

func parseWatch(flags *pflag.FlagSet, locations []string) (w job.Watch, err error) {
	text := func(name string) string { return flags.Lookup(name).Value.String() }
	flags.Visit(func(f *pflag.Flag) {
		if !slices.Contains(watchFlags, f.Name) {
			err = usageErrorf("--%s does not go with --watch; run report without --watch for it", f.Name)
		}
	})
	switch {
	case err != nil:
		return w, err
	case flags.Changed("json") && text("json") != toStdout:
		return w, usageErrorf("with --watch, use --json -, which prints a line for each frame")
	case slices.ContainsFunc(locations, s3.Is):
		return w, usageErrorf("--watch needs the folder that is recorded in; for s3://, run report --since 5m")
	}
	w = job.Watch{Folders: locations, Window: watchWindow, Every: watchEvery}
	w.By, w.Sort, w.Slowest = strings.TrimSpace(text("by")), strings.TrimSpace(text("sort")), watchSlowest
	selection := selectFlags{path: text("path"), model: text("only-model"), where: *flags.Lookup("where").Value.(*whereFlag)}
	w.Selection = selection.selection(job.Sessions{})
	if flags.Changed("since") {
		if w.Window = time.Since(flags.Lookup("since").Value.(*timeFlag).at).Round(time.Second); w.Window <= 0 {
			return w, usageErrorf("with --watch, --since must be at least 1s ago, such as 15m")
		}
	}
	if flags.Changed("slowest") {
		if w.Slowest, err = strconv.Atoi(text("slowest")); err != nil || w.Slowest < 1 {
			return w, usageErrorf("--slowest must be at least 1")
		}
	}
	output := outputFlags{goodput: flags.Lookup("goodput").Value.(pflag.SliceValue).GetSlice()}
	w.Goodput, err = output.parse()
	return w, err
}

// ANSI sequences. Drawing over the frame before, and not on a blank screen, avoids flicker.
const (
	clearScreen = "\x1b[2J"
	cursorHome  = "\x1b[H"
	clearLine   = "\x1b[K"
	clearBelow  = "\x1b[J"
)

func redrawFrame(frame *render.Frame) error {
	screen := render.Screen{Columns: 80, Rows: 24}
	if columns, rows, err := term.GetSize(int(os.Stdout.Fd())); err == nil && columns > 1 && rows > 0 {
		screen = render.Screen{Columns: columns, Rows: rows}
	}
	screen.Columns-- // clearLine would erase a character in the last column
	_, err := fmt.Print(cursorHome, strings.Join(frame.Lines(screen), clearLine+"\n"), clearLine+"\n"+clearBelow)
	return err
}

func printFrame(frame *render.Frame) error {
	_, err := fmt.Print(strings.Join(frame.Lines(render.Screen{}), "\n"), "\n\n")
	return err
}

func printFrameJSON(frame *render.Frame) error {
	return render.NewEncoder(os.Stdout).Encode(frame.Object())
}
