package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/render"
)

// toStdout is the file name that stands for standard output.
const toStdout = "-"

// outputFlags are the flags of every command that prints figures.
type outputFlags struct {
	json       string
	showErrors bool
}

func (o *outputFlags) addJSON(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.json, "json", "", "write the figures as JSON to `FILE`; - is stdout, in place of the table")
}

func (o *outputFlags) add(cmd *cobra.Command) {
	o.addJSON(cmd)
	cmd.Flags().BoolVar(&o.showErrors, "show-errors", false, "put the engine's error messages, which may quote prompts, in files too")
}

// check refuses a file that cannot be written, before a long run is spent.
func (o *outputFlags) check() error { return checkOutput("--json", o.json) }

func checkOutput(flag, name string) error {
	if name == "" || name == toStdout {
		return nil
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

func (o *outputFlags) printSummary(s *measure.Summary, options render.Options) error {
	options.ShowErrors = o.showErrors
	return o.print(func(w io.Writer) error { return render.Table(w, s, options) }, render.Summary(s, options))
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

// goodputFlag is --goodput.
type goodputFlag []string

func (g *goodputFlag) add(flags *pflag.FlagSet) {
	listVar(flags, (*[]string)(g), "goodput", `^\w+:[-+.\d]`, "count the requests within these `limits` on ttft, tpot and e2el, in ms: ttft:500 tpot:50")
}

func (g goodputFlag) limits() (measure.Limits, error) {
	limits, err := measure.ParseLimits(g)
	if err != nil {
		return limits, &exitError{exitUsage, err}
	}
	return limits, nil
}
