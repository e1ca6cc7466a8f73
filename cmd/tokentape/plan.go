package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/internal/analysis/steps"
	"github.com/tokentape/tokentape/internal/job/plan"
	"github.com/tokentape/tokentape/internal/render/html"
)

type planCommand struct {
	source sourceFlags
	output outputFlags
	// options holds the flags that go to plan.Run as they are, until check completes it.
	options                          plan.Options
	attainment, profile, saveProfile string
}

func newPlanCommand() *cobra.Command {
	c := new(planCommand)
	cmd := &cobra.Command{
		Use:   "plan SOURCE...",
		Short: "Predict another load, more replicas or a larger cache, from a capture alone",
		Long: `Fit an engine's costs to the times of a capture's chunks, check the fit on a part
that it did not use, and simulate the sources on it. Nothing is sent. If the check
fails, or the engine's steps cannot be seen, there is no prediction. What a prefix
cache would hold is told for any source, with no fit.

` + sourceHelp,
		Example: `  tokentape plan ./capture
  tokentape plan ./capture --scale 3 --goodput ttft:500 tpot:50 --price 2.50
  tokentape plan ./capture --scale 3 --replicas 4 --route session --html plan.html
  tokentape plan ./capture --slots 256 --batch-tokens 8192 --save-profile h100.json
  tokentape plan sharegpt.json --request-rate 5 --profile h100.json`,
		Args: needsSource,
		RunE: func(cmd *cobra.Command, sources []string) error { return c.run(cmd.Context(), sources) },
	}
	flags, o := cmd.Flags(), &c.options
	flags.StringArrayVar(&o.Fit, "fit", nil, "fit the engine to this `CAPTURE`; repeatable (default the sources that are captures)")
	flags.StringVar(&c.profile, "profile", "", "take the engine from this `FILE` of --save-profile, in place of a fit")
	flags.StringVar(&c.saveProfile, "save-profile", "", "keep the fit and its check in `FILE`, for plan and sim")
	flags.IntVar(&o.Replicas, "replicas", 0, "share the load among `N` such engines (default as many as served the source at once, or 1 with --fit or --profile)")
	addRoute(cmd, &o.Route)
	flags.IntVar(&o.Limits.Slots, "slots", 0, "an engine runs at most `N` requests at once (default inferred, if the traffic reached it)")
	flags.IntVar(&o.Limits.BatchTokens, "batch-tokens", 0, "a step takes at most `N` tokens (default inferred, if the traffic reached it)")
	flags.IntVar(&o.Limits.CacheTokens, "cache-tokens", 0, "an engine's prefix cache holds `N` tokens (default inferred, if the traffic filled it)")
	flags.StringVar(&o.ModelConfig, "model-config", "", "give the cache's sizes in GiB too, from the `path` of the model's config.json or its folder; keys and values are taken to be 16-bit unless the model is float32")
	c.output.addGoodput(flags)
	flags.Lookup("goodput").Usage = "find the most load, and the replicas needed, within these `limits` in ms, such as ttft:500 tpot:50, on ttft, tpot and e2el"
	flags.StringVar(&c.attainment, "attainment", "99%", attainmentUsage)
	flags.Float64Var(&o.Price, "price", 0, "what a replica costs `PER_HOUR`, for the cost of a million output tokens")
	flags.BoolVar(&o.ShowPrompts, "show-prompts", false, "quote the prompts where their prefixes break")
	flags.StringVar(&c.output.json, "json", "", jsonUsage)
	flags.StringVar(&c.output.html, "html", "", htmlUsage)
	c.source.add(cmd)
	// These are refused with a remedy, as the simulation has neither.
	_, _ = flags.MarkHidden("users"), flags.MarkHidden("conversations")
	setHelp(cmd, "reference/plan.md", common("scale replicas route goodput attainment price html"),
		flagGroup{"Simulated engine", "fit profile save-profile slots batch-tokens cache-tokens model-config"},
		resultGroup, selectGroup, loadGroup, sessionGroup, requestGroup, datasetGroup, syntheticGroup, speechGroup)
	return cmd
}

func (c *planCommand) run(ctx context.Context, sources []string) error {
	if err := c.check(); err != nil {
		return err
	}
	o := c.options
	c.source.keepLinks, c.source.scalesLater = true, true
	opened, err := c.source.open(ctx, sources)
	if err != nil {
		return err
	}
	defer opened.Close()
	t, scale := c.source.originals(opened)
	o.Sources, o.Select, o.Seed = sources, c.source.selection.query(), c.source.options.Seed
	o.Sessions, o.Scale = c.source.sessions, scale
	o.Sweep, o.Notef, o.Curve = c.sweepCommand(sources), notef, c.output.html != ""
	switch {
	case opened.Users() > 0:
		return usageErrorf("plan takes no fixed number of users; give --scale, or measure them with `sweep --users`")
	case o.Goodput.Any() && t.Span() == 0:
		return usageErrorf("every request of the trace is due at once, so there is no load to vary for --goodput; pace it with --request-rate")
	}
	result, err := plan.Run(ctx, t, o)
	if err != nil {
		return err
	}
	err = errors.Join(c.output.print(result.Text, result.JSON()),
		writePage(c.output.html, func(w io.Writer) error { return html.Plan(w, strings.Join(sources, ", "), result) }))
	switch {
	case result.Predicted != nil:
		return errors.Join(err, c.save(result.Used.Profile, result.Used.Check))
	case result.Refusal == nil && (o.Goodput.Any() || o.Price > 0 || c.saveProfile != ""):
		return errors.Join(err, usageErrorf("no source is a capture, so there is no engine to predict; give --fit CAPTURE or --profile FILE"))
	case result.Refusal != nil && slices.ContainsFunc([]string{"fit", "profile", "save-profile", "scale", "goodput", "price"}, c.source.flags.Changed):
		return errors.Join(err, errors.New("no prediction: "+result.Refusal.Reason))
	}
	return err
}

func (c *planCommand) save(profile *steps.Profile, check *steps.Check) error {
	err := writeOutput(c.saveProfile, steps.File{Profile: *profile, Check: *check}.Write)
	if err == nil && c.saveProfile != "" {
		notef("The profile is in %s", c.saveProfile)
	}
	return err
}

// check completes the options that do not depend on the sources.
func (c *planCommand) check() (err error) {
	flags, o := c.source.flags, &c.options
	if err := atLeastOne(flags, "replicas", "slots", "batch-tokens", "cache-tokens"); err != nil {
		return err
	}
	switch {
	case c.source.conversations:
		return usageErrorf("plan has no --conversations; --sessions also plays every turn")
	case o.Replicas > plan.MaxReplicas:
		return usageErrorf("--replicas must be at most %d", plan.MaxReplicas)
	case flags.Changed("price") && !(o.Price > 0 && o.Price < math.Inf(1)):
		return usageErrorf("--price must be above 0")
	case c.profile != "" && o.Fit != nil:
		return usageErrorf("--fit and --profile each give the engine; give one of them")
	case c.saveProfile == toStdout:
		return usageErrorf("--save-profile needs a file")
	case flags.Changed("attainment") && c.output.goodput == nil:
		return usageErrorf("--attainment needs limits, such as --goodput ttft:500 tpot:50")
	}
	if err := cmp.Or(c.source.check(flags.Args()), c.source.checkBurstiness(), checkOutput("--save-profile", c.saveProfile)); err != nil {
		return err
	}
	if o.Attainment, err = parseAttainment(c.attainment); err != nil {
		return err
	}
	if o.Goodput, err = c.output.parse(); err != nil || c.profile == "" {
		return err
	}
	file, err := steps.ReadFile(c.profile)
	o.Profile = &file
	return err
}
