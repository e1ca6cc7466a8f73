// Package demo does the product's main job against simulated engines, on
// loopback ports of its own.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"time"

	"github.com/tokentape/tokentape/internal/analysis/compare"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/steps"
	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/internal/sim"
	"github.com/tokentape/tokentape/proxy"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/trace"
)

// production is the engine that is recorded, and candidate the slower one that
// the recording is replayed against.
var (
	production = steps.Costs{Step: 10, Stream: 0.08, Prompt: 0.015, Request: 5}
	candidate  = production.Scaled(slowdown)
)

const (
	slowdown = 1.4
	// The plan is told the slots, as light traffic does not show them.
	slots = 64
)

// Run records, replays, compares and plans, in a new folder under ./runs. It writes the
// figures, the verdict and the plan to w, and has savePage write the comparison's page.
func Run(ctx context.Context, w io.Writer, notef func(format string, args ...any), savePage func(path string, c *compare.Comparison) error) error {
	dir, err := job.NewRunFolder()
	if err != nil {
		return fmt.Errorf("making a folder for the demo's files: %w", err)
	}
	recorded, replayed, page := filepath.Join(dir, "recorded"), filepath.Join(dir, "replayed"), filepath.Join(dir, "report.html")
	report := func(result *job.Result) error {
		// An interrupted demo ends with an error, not with partial figures.
		if err := ctx.Err(); err != nil {
			return err
		}
		defer fmt.Fprintln(w)
		return render.Table(w, result.Summary, render.Options{
			Figures: []measure.Figure{measure.FigureTTFT, measure.FigureTPOT}, Percentiles: []float64{99},
		})
	}

	notef("1/4 Recording chat traffic through the proxy, to a simulated engine")
	if err := record(ctx, recorded); err != nil {
		return err
	}
	if err := job.Summarize(ctx, []string{recorded}, job.Selection{}, job.SummaryOptions{}, report); err != nil {
		return err
	}

	notef("2/4 Replaying it on time, to an engine whose steps take %g times as long", slowdown)
	if err := replayCapture(ctx, recorded, replayed, report); err != nil {
		return err
	}

	notef("3/4 Comparing, as this would: tokentape compare %s %s --html %s", recorded, replayed, page)
	err = job.Compare(ctx, recorded, replayed, job.Sessions{}, compare.Options{}, func(c *compare.Comparison) error {
		if err := savePage(page, c); err != nil {
			return err
		}
		_, err := fmt.Fprintf(w, "\nVerdict: %s\n%s\n\nReport: %s\n", c.Verdict, c.Reason, page)
		return err
	})
	if err != nil {
		return err
	}
	return planGrowth(ctx, w, notef, recorded)
}

// record sends chat traffic through the proxy to production, and leaves the
// capture in dir.
func record(ctx context.Context, dir string) error {
	return withEngine(ctx, production, func(engineURL string) error {
		p, err := proxy.New(proxy.Options{Upstream: engineURL, Capture: dir, Drain: 5 * time.Second})
		if err != nil {
			return err
		}
		err = withServer(ctx, p.Serve, func(proxyURL string) error { return sendTraffic(ctx, proxyURL) })
		return errors.Join(err, p.Close(), ctx.Err())
	})
}

// replayCapture sends the capture in from to candidate, and leaves the new one in to.
func replayCapture(ctx context.Context, from, to string, report func(*job.Result) error) error {
	t, err := trace.Open(ctx, []string{from}, trace.Options{})
	if err != nil {
		return err
	}
	defer t.Close()
	return withEngine(ctx, candidate, func(engineURL string) error {
		return job.Job{Out: to}.Replay(ctx, t, replay.Options{BaseURL: engineURL, EngineMetrics: true}, measure.Limits{}, report)
	})
}

func withEngine(ctx context.Context, costs steps.Costs, use func(url string) error) error {
	o := sim.Options{Profile: &steps.Profile{Costs: costs, Slots: steps.Limit{Value: slots}}}
	return withServer(ctx, func(ctx context.Context, l net.Listener) error { return sim.Serve(ctx, l, sim.New(o)) }, use)
}

// withServer runs a server for as long as use takes.
func withServer(ctx context.Context, serve func(context.Context, net.Listener) error, use func(url string) error) error {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	served := make(chan error)
	go func() { served <- serve(ctx, l) }()
	err = use("http://" + l.Addr().String())
	stop()
	return errors.Join(err, <-served)
}
