//go:build linux

package main

import (
	"fmt"
	"log"
	"math"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// A target is the median error that a figure may have.
type target struct {
	name, key string
	most      float64
}

var (
	latencyTargets = []target{
		{"Mean E2EL", "mean_e2el_ms", 0.07}, {"Mean TPOT", "mean_tpot_ms", 0.07},
		{"Mean TTFT", "mean_ttft_ms", 0.15}, {"p99 TTFT", "p99_ttft_ms", 0.25},
	}
	mostLoadTarget = target{"Most load", "max_scale", 0.10}
)

// A trial sets a prediction beside one real value. What is missing is NaN.
type trial struct {
	engine, load               string
	target                     target
	real, predicted, low, high float64
}

func (r *rig) judge(recordings []*engineRecord) error {
	for _, rec := range recordings {
		for _, run := range rec.Runs {
			if err := r.hideEngineTimes(rec, run); err != nil {
				return err
			}
		}
	}
	for _, way := range []struct {
		title string
		flags []string
	}{
		{"given --slots and --batch-tokens", []string{"--slots", strconv.Itoa(testenv.MidSlots), "--batch-tokens", strconv.Itoa(testenv.MidBatchTokens)}},
		{"from the captures alone", nil},
	} {
		var trials []trial
		var refusals []string
		for _, rec := range recordings {
			more, refused, err := r.trials(rec, way.flags)
			if err != nil {
				return fmt.Errorf("%s: %w", rec.Engine, err)
			}
			trials, refusals = append(trials, more...), append(refusals, refused...)
		}
		printTrials("Predictions, "+way.title, trials, refusals)
	}
	return r.judgeSplits(recordings)
}

// hidden is the folder with the copies of an engine's runs that tokentape gets to see.
func (r *rig) hidden(rec *engineRecord) string { return filepath.Join(r.path("hidden"), rec.Engine) }

// hideEngineTimes copies a run without the engine's own times, or the replies that hold them.
func (r *rig) hideEngineTimes(rec *engineRecord, run recordedRun) error {
	header, exchanges, err := readRun(filepath.Join(rec.dir, run.Name))
	if err != nil {
		return err
	}
	w, err := capture.Create(filepath.Join(r.hidden(rec), run.Name), header, capture.WriterOptions{})
	if err != nil {
		return err
	}
	for _, x := range exchanges {
		x.Reply.EngineTimes, x.Lost.ReplyBody = capture.EngineTimes{}, true
		w.Write(x)
	}
	return w.Close()
}

// readRun reads a capture of one run, without the bodies of its replies.
func readRun(dir string) (run capture.Run, exchanges []*capture.Exchange, err error) {
	reader, err := capture.Open(dir)
	if err != nil {
		return run, nil, err
	}
	defer reader.Close()
	for x, err := range reader.Exchanges(capture.Query{RequestBodies: true}) {
		if err != nil {
			return run, nil, err
		}
		if x.Outcome != capture.OK {
			log.Printf("warning: %s: request %s ended as %v", dir, x.ID(), x.Outcome)
		}
		exchanges = append(exchanges, x)
	}
	return reader.Runs()[0], exchanges, nil
}

// trials fits on the light runs, and predicts the heavy ones, the other mix and the sweeps.
func (r *rig) trials(rec *engineRecord, flags []string) (trials []trial, refusals []string, err error) {
	flags = slices.Clone(flags)
	for _, run := range rec.Runs {
		if run.Kind == lightKind {
			flags = append(flags, "--fit", filepath.Join(r.hidden(rec), run.Name))
		}
	}
	plan := func(source recordedRun, more ...string) (gjson.Result, error) {
		planned, err := r.figures(slices.Concat([]string{"plan", filepath.Join(r.hidden(rec), source.Name)}, flags, more)...)
		reason := planned.Get("refusal.reason")
		if !reason.Exists() {
			return planned, err
		}
		if line := rec.Engine + ": " + reason.Str; !slices.Contains(refusals, line) {
			refusals = append(refusals, line)
		}
		return planned, nil
	}
	add := func(load string, t target, real float64, planned gjson.Result, key string) {
		bounds := planned.Get("range." + t.key)
		trials = append(trials, trial{rec.Engine, load, t, real, numberOf(planned.Get(key)), numberOf(bounds.Get("low")), numberOf(bounds.Get("high"))})
	}
	for _, run := range rec.Runs {
		if run.Kind != heavyKind && run.Kind != otherKind {
			continue
		}
		real, err := r.figures("report", filepath.Join(rec.dir, run.Name))
		if err != nil {
			return nil, nil, err
		}
		planned, err := plan(run)
		if err != nil {
			return nil, nil, err
		}
		for _, t := range latencyTargets {
			add(fmt.Sprintf("%s, %.0f%%", run.Kind, 100*run.Share), t, numberOf(real.Get(t.key)), planned, "predicted."+t.key)
		}
	}
	planned, err := plan(rec.Runs[0], append([]string{"--attainment", sweepAttainment, "--goodput"}, rec.Goodput...)...)
	for _, scale := range rec.MaxScales {
		if scale == 0 {
			scale = math.NaN()
		}
		add(fmt.Sprintf("scale of a load at %.0f%%", 100*rec.Runs[0].Share), mostLoadTarget, scale, planned, mostLoadTarget.key)
	}
	return trials, refusals, err
}

func numberOf(value gjson.Result) float64 {
	if value.Type != gjson.Number {
		return math.NaN()
	}
	return value.Num
}
