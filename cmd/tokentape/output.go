package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tokentape/tokentape/internal/analysis/compare"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/internal/render/html"
)

// toStdout is the file name that stands for standard output.
const toStdout = "-"

// outputFlags are the flags of the commands that print figures. Each command adds
// those that it has.
type outputFlags struct {
	goodput    []string
	json, html string
	showErrors bool
	// selection tells a page which exchanges it is about. It is empty for all.
	selection string
}

const (
	jsonUsage  = "write the figures as JSON to `FILE`; - is stdout, in place of the table"
	limitsHelp = "these `limits` in ms, such as ttft:500 tpot:50, on ttft, tpot and e2el, or speech output's ttfs and underrun"
	htmlUsage  = "also write a page with charts, which works offline, to `FILE`"
)

func (o *outputFlags) addGoodput(flags *pflag.FlagSet) {
	listVar(flags, &o.goodput, "goodput", `^\w+:[-+.\d]`, "count the requests within "+limitsHelp)
}

func (o *outputFlags) addFiles(flags *pflag.FlagSet) {
	flags.StringVar(&o.json, "json", "", jsonUsage)
	flags.BoolVar(&o.showErrors, "show-errors", false, "put the engine's error messages, which may quote prompts, in files too")
	flags.StringVar(&o.html, "html", "", htmlUsage)
}

// parse returns the limits of --goodput. It refuses a file that cannot be written,
// before a long run is spent.
func (o *outputFlags) parse() (measure.Limits, error) {
	limits, err := measure.ParseLimits(o.goodput)
	switch {
	case err != nil:
		return limits, &exitError{exitUsage, err}
	case o.html == toStdout:
		return limits, usageErrorf("--html needs a file")
	}
	return limits, errors.Join(checkOutput("--json", o.json), checkOutput("--html", o.html))
}

func checkOutput(flag, name string) error {
	if name == "" || name == toStdout {
		return nil
	}
	if strings.HasPrefix(name, "--") {
		return usageErrorf("%s needs a value before %s, such as a file's name", flag, name)
	}
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		return usageErrorf("%s %s: that is a folder; name a file", flag, name)
	}
	if info, err := os.Stat(filepath.Dir(name)); err != nil || !info.IsDir() {
		return usageErrorf("%s %s: there is no folder %s", flag, name, filepath.Dir(name))
	}
	return nil
}

// print writes the text to stdout, unless the JSON goes there, and the JSON to
// where it was asked for.
func (o *outputFlags) print(text func(io.Writer) error, object render.Object) error {
	var err error
	if o.json != toStdout {
		err = text(os.Stdout)
	}
	return errors.Join(err, writeOutput(o.json, func(w io.Writer) error { return render.JSON(w, object) }))
}

// printResult prints a summary and writes its page.
func (o *outputFlags) printResult(subject string, result *job.Result, options render.Options) error {
	options.ShowErrors = o.showErrors
	table := func(w io.Writer) error { return render.Table(w, result.Summary, options) }
	return errors.Join(o.print(table, render.Summary(result.Summary, options)), o.writeReport(subject, result))
}

func (o *outputFlags) writeReport(subject string, result *job.Result) error {
	return writePage(o.html, func(w io.Writer) error {
		side, err := html.NewSide(result.Summary, result.Exchanges)
		if err != nil {
			return err
		}
		return html.Report{
			Subject: subject, Selection: o.selection, Side: side, ShowErrors: o.showErrors,
			Explain: result.Explain, Tail: result.Tail, LongestSessions: result.LongestSessions,
		}.Write(w)
	})
}

func writeComparison(name string, c *compare.Comparison) error {
	return writePage(name, func(w io.Writer) error { return html.Comparison(w, c) })
}

// writePage is writeOutput, and says where the page is.
func writePage(name string, page func(io.Writer) error) error {
	err := writeOutput(name, page)
	if err == nil && name != "" {
		notef("The page is in %s", name)
	}
	return err
}

// writeOutput writes to a file, to stdout for "-", and nowhere for "".
func writeOutput(name string, write func(io.Writer) error) error {
	switch name {
	case "":
		return nil
	case toStdout:
		return write(os.Stdout)
	}
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	if err := os.WriteFile(name, content.Bytes(), 0o666); err != nil {
		return fmt.Errorf("saving the figures: %w", err)
	}
	return nil
}

// notef tells the user, on stderr, what a command found or is doing.
func notef(format string, args ...any) {
	fmt.Fprintln(os.Stderr, render.Printable(fmt.Sprintf(format, args...)))
}
