package main

import (
	"context"
	"errors"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/internal/arrival"
	"github.com/tokentape/tokentape/internal/job/sweep"
	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/trace"
)

type sweepCommand struct {
	loadFlags
	attainment           string
	rates, concurrencies []string
}

func newSweepCommand() *cobra.Command {
	c := new(sweepCommand)
	cmd := &cobra.Command{
		Use:   "sweep SOURCE... --base-url URL --goodput LIMITS",
		Short: "Find the most load at which an engine meets latency limits",
		Long: `Search for the highest request rate, or for a timed trace the highest speed, at
which enough requests meet the --goodput limits. With --scale, search for the highest
multiple of the source's sessions; with --users, for the most sessions at once. Or walk
a list of rates or concurrencies. Each step starts cold with the engine drained,
and ends early once it has plainly failed.

` + sourceHelp,
		Example: `  tokentape sweep prompts.jsonl --base-url http://127.0.0.1:8000 --goodput ttft:500 tpot:50
  tokentape sweep ./capture --busiest 2m --pin-output --base-url http://127.0.0.1:8000 --goodput ttft:1000
  tokentape sweep ./capture --users 16 --pin-output --base-url http://127.0.0.1:8000 --goodput ttft:2000
  tokentape sweep random --base-url http://127.0.0.1:8000 --concurrencies 1 4 16 64 --json curve.json`,
		Args: needsSource,
		RunE: func(cmd *cobra.Command, sources []string) error { return c.run(cmd.Context(), sources) },
	}
	flags := cmd.Flags()
	const numbers = `^[\d.,]+$`
	flags.StringVar(&c.attainment, "attainment", "99%", attainmentUsage)
	listVar(flags, &c.rates, "rates", numbers, "walk this `list` of requests a second, such as 1 2 4, in place of a search; a timed trace is sped up or scaled to each")
	listVar(flags, &c.concurrencies, "concurrencies", numbers, "walk this `list` of requests in flight, such as 1 8 64, or with --sessions of users, in place of a search")
	c.add(cmd, loadUsage{
		speed:    "for a timed trace, start the search at speed `X`",
		duration: "the length of a step (default 30s, or longer where the limits or the replies are long)",
		cache:    "leave the engine's prefix cache, make each step cold with a salt, or call its reset route (default salt)",
	})
	flags.Lookup("goodput").Usage = "a request must be within " + limitsHelp
	flags.Lookup("timeout").Usage += "; a limit on ttft or e2el cuts it to about a step's length"
	flags.Lookup("request-rate").Usage = "start the search at `R` requests a second, and ignore the source's own times"
	flags.Lookup("scale").Usage = "search for the highest multiple of the source's sessions, starting at `X`; implies --sessions"
	flags.Lookup("users").Usage = "search for the most sessions at once, starting at `N`; implies --sessions"
	// With random gaps, the verdict of a short step would depend on the draw.
	c.source.options.Burstiness, flags.Lookup("burstiness").DefValue = math.Inf(1), "inf"
	setHelp(cmd, "reference/sweep.md", common("base-url goodput attainment pin-output html"),
		flagGroup{"Steps", "duration rates concurrencies"},
		loadGroup, sessionGroup, requestGroup, engineGroup, resultGroup, selectGroup, datasetGroup, syntheticGroup, speechGroup)
	return cmd
}

func (c *sweepCommand) run(ctx context.Context, sources []string) error {
	o, err := c.sweepOptions()
	if err != nil {
		return err
	}
	c.source.scalesLater = true
	opened, err := c.open(ctx, sources)
	if err != nil {
		return err
	}
	defer opened.Close()
	originals, scale := c.source.originals(opened)
	t := (*trace.Trace)(originals)
	o.Replay, o.Scale = c.options, scale
	switch axis, flags := o.Axis(t), c.source.flags; {
	case o.Replay.Conversations && (o.Replay.Sessions || axis == sweep.Scale || axis == sweep.Users):
		return usageErrorf("--conversations keeps the recorded times, so it goes with none of --sessions, --scale and --users")
	case (flags.Changed("scale") || flags.Changed("users")) && (o.Rates != nil || o.Concurrencies != nil):
		return usageErrorf("--scale and --users say where a search starts; to walk a list, give --sessions with --rates or --concurrencies")
	case axis == sweep.Users && (o.Rates != nil || o.Arrivals.Rate != 0):
		return usageErrorf("users set the load by themselves, so they go with neither --rates nor --request-rate")
	case axis == sweep.Scale && t.Span() == 0:
		return usageErrorf("every request of the trace is due at once, so --scale has no span to fill; pace it with --request-rate, or search with --users")
	case flags.Changed("speed") && (axis == sweep.Rate || axis == sweep.Concurrency):
		return usageErrorf("--speed is for a source that is swept at its own times; --request-rate starts a search of rates")
	case o.Rates != nil && flags.Changed("speed") && axis == sweep.Speed:
		return usageErrorf("--speed says where a search starts, and --rates takes the place of one")
	case flags.Changed("burstiness") && axis != sweep.Rate:
		return usageErrorf("--burstiness needs --request-rate, or a source without times that is swept by rate")
	}
	// The rest of the options are the sweep's to set for each step.
	if err := (replay.Options{Endpoint: c.options.Endpoint}).Check(t); err != nil {
		return &exitError{exitUsage, err}
	}
	o.Limits, o.Engine = c.limits, c.engine
	return sweep.Run(ctx, c.job, t, o, func(result *sweep.Result) error {
		return errors.Join(c.output.print(result.Table, result.JSON(render.Options{ShowErrors: c.output.showErrors})),
			writePage(c.output.html, func(w io.Writer) error {
				return result.HTML(w, engineHost(o.Replay.BaseURL), c.output.selection)
			}))
	})
}

func (c *sweepCommand) sweepOptions() (o sweep.Options, err error) {
	paced := c.source.options
	o.Arrivals = arrival.Pattern{Rate: paced.Rate, Burstiness: paced.Burstiness, Seed: paced.Seed}
	if o.Attainment, err = parseAttainment(c.attainment); err != nil {
		return o, err
	}
	if o.Rates, err = parseLoads[float64]("--rates", c.rates); err != nil {
		return o, err
	}
	if o.Concurrencies, err = parseLoads[int]("--concurrencies", c.concurrencies); err != nil {
		return o, err
	}
	switch {
	case o.Rates != nil && o.Concurrencies != nil:
		err = usageErrorf("give --rates or --concurrencies, not both")
	case o.Concurrencies != nil && (c.options.MaxConcurrency != 0 || paced.Rate != 0):
		err = usageErrorf("--concurrencies sets the load by itself, so it goes with neither --max-concurrency nor --request-rate")
	case o.Rates == nil && o.Concurrencies == nil && len(c.output.goodput) == 0:
		err = usageErrorf("a search needs limits, such as --goodput ttft:500 tpot:50")
	case math.IsInf(paced.Rate, 1) || math.IsInf(c.options.Speed, 1):
		err = usageErrorf("a search cannot start at inf; --concurrencies sends as fast as the engine answers")
	}
	return o, err
}

const attainmentUsage = "the `share` of requests that must meet the --goodput limits"

func parseAttainment(text string) (float64, error) {
	number, isPercent := strings.CutSuffix(text, "%")
	share, err := strconv.ParseFloat(number, 64)
	if isPercent || share > 1 {
		share /= 100
	}
	if err != nil || !(share > 0 && share <= 1) {
		return 0, usageErrorf("--attainment must be a share such as 99%% or 0.99, not %q", text)
	}
	return share, nil
}

// parseLoads reads numbers separated by spaces or commas.
func parseLoads[T int | float64](flag string, words []string) (loads []T, err error) {
	const highest = 1e6
	for _, word := range strings.FieldsFunc(strings.Join(words, " "), func(r rune) bool { return r == ',' || r == ' ' }) {
		load, err := strconv.ParseFloat(word, 64)
		if err != nil || !(load > 0 && load <= highest) || float64(T(load)) != load {
			return nil, usageErrorf("%s wants a list such as 1 2 4 8, each above 0 and up to a million; %q is not one of those", flag, word)
		}
		loads = append(loads, T(load))
	}
	return loads, nil
}
