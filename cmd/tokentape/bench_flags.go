package main

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"math"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/analysis/settings"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/engine"
	"github.com/tokentape/tokentape/internal/arrival"
	"github.com/tokentape/tokentape/internal/job/bench"
)

// benchFlags are the flags of bench.
type benchFlags struct {
	scoring scoringFlags
	set     *pflag.FlagSet
	// direct holds the flags that go to bench.Prepare unchanged.
	direct bench.Options
	data   benchDataFlags
	report benchReportFlags
	target targetFlags
	// engine is set by options.
	engine engine.Replicas

	host, out                 string
	port                      uint16
	maxConcurrency            uint
	warmups                   uint
	rampStart, rampEnd        uint16
	extraBody, loRAAssignment string
	quiet, engineMetrics      bool
}

// samplingFlags each set the body's field of the same name.
var samplingFlags = []string{"temperature", "top-p", "min-p", "frequency-penalty", "presence-penalty", "repetition-penalty", "top-k", "logprobs"}

func (f *benchFlags) add(cmd *cobra.Command) {
	f.set = cmd.Flags()
	f.addEngine(cmd)
	f.data.add(cmd)
	f.addLoad(cmd)
	f.addBody(cmd)
	f.scoring.add(cmd)
	f.report.add(cmd)
	f.set.StringVar(&f.out, "out", "", "keep the run's capture in this `folder` or s3:// prefix (default none is kept)")
	f.set.BoolVar(&f.engineMetrics, "engine-metrics", false, engineMetricsUsage)
	f.set.BoolVar(&f.quiet, "disable-tqdm", false, "show no progress")
	addCompatFlags(cmd)
}

func (f *benchFlags) addEngine(cmd *cobra.Command) {
	flags, o := f.set, &f.direct
	f.report.file.Backend = string(dialect.CompletionsBackend)
	choiceVar(cmd, &f.report.file.Backend, "backend", "the `API`: "+backendHelp, dialect.BackendNames()...)
	flags.StringVar(&f.host, "host", "127.0.0.1", "the engine's `host`, without --base-url")
	flags.Uint16Var(&f.port, "port", 8000, "the engine's `port`, without --base-url")
	f.target.add(cmd)
	flags.Lookup("base-url").Usage += " (default from --host and --port)"
	flags.StringVar(&o.Endpoint, "endpoint", "", "the `path` of the requests (default the backend's usual one)")
	flags.StringVarP(&o.Model, "model", "m", "", "the model's `name`, and the default tokenizer (default the first that the engine lists)")
	flags.StringVar(&o.ServedModel, "served-model-name", "", "the `name` to put in the requests (default the model)")
	flags.StringVar(&o.Tokenizer, "tokenizer", "", "the `path` of a tokenizer.json or its folder, or a Hub id (default the model's, else the engine's route, else estimates)")
	flags.BoolVar(&o.SkipTokenizer, "skip-tokenizer-init", false, "do not look for the model's tokenizer")
}

func (f *benchFlags) addLoad(cmd *cobra.Command) {
	flags, o := f.set, &f.direct
	flags.IntVarP(&o.NumPrompts, "num-prompts", "n", 1000, "send `N` requests, with repeats if the dataset has fewer; also --num-of-req")
	flags.BoolVar(&o.NoOversample, "no-oversample", false, "never repeat a request to reach --num-prompts")
	flags.BoolVar(&o.NoShuffle, "disable-shuffle", false, "keep the dataset's order")
	flags.Uint32Var(&o.Seed, "seed", 0, "the `number` that decides the prompts and their times (default 0)")
	flags.Float64Var(&o.Arrivals.Rate, "request-rate", math.Inf(1), "send `R` requests a second; inf is all at once; also --requests-per-second")
	flags.Float64Var(&o.Arrivals.Burstiness, "burstiness", 1, "the gamma `shape` of the gaps: 1 is Poisson, less is burstier, inf is constant")
	flags.UintVar(&f.maxConcurrency, "max-concurrency", 0, "keep at most `N` requests in flight; also --max-concurrent (default no limit)")
	choiceVar(cmd, &o.Arrivals.Ramp, "ramp-up-strategy", "raise the rate along this curve", string(arrival.Linear), string(arrival.Exponential))
	flags.Uint16Var(&f.rampStart, "ramp-up-start-rps", 0, "start a ramp at `R` requests a second")
	flags.Uint16Var(&f.rampEnd, "ramp-up-end-rps", 0, "end a ramp at `R` requests a second")
	flags.UintVar(&f.warmups, "num-warmups", 0, "first send the first request `N` times, unmeasured")
	durationVar(flags, &o.ReadyWithin, "ready-check-timeout-sec", 0, "wait this many `seconds` for a test request to succeed (default none is sent)")
	flags.BoolVar(&o.Profile, "profile", false, "call the engine's /start_profile and /stop_profile around the run")
}

func (f *benchFlags) addBody(cmd *cobra.Command) {
	flags, o := f.set, &f.direct
	flags.BoolVar(&o.IgnoreEOS, "ignore-eos", false, "have each reply run to its cap (default on for random)")
	flags.BoolVar(&o.HonourEOS, "disable-ignore-eos", false, "send no ignore_eos, even for random")
	for _, name := range samplingFlags {
		if usage := "set " + fieldOf(name) + " in each request to "; name == "top-k" || name == "logprobs" {
			flags.Int(name, 0, usage+"`N`")
		} else {
			flags.Float64(name, 0, usage+"`X`")
		}
	}
	flags.StringVar(&f.extraBody, "extra-body", "", extraBodyUsage)
	flags.StringVar(&o.RequestIDPrefix, "request-id-prefix", "", "the `text` before the number in each X-Request-Id (default bench-RANDOM-)")
	listVar(flags, &o.LoRAs, "lora-modules", anyWord, "send each request to one of these `names` in place of the model")
	f.loRAAssignment = "random"
	choiceVar(cmd, &f.loRAAssignment, "lora-assignment", "how requests are shared among --lora-modules", "random", "round-robin")
}

func fieldOf(flag string) string { return strings.ReplaceAll(flag, "-", "_") }

func (f *benchFlags) options() (o bench.Options, err error) {
	if err := cmp.Or(joinJSONParts(f.set), checkFibTimeout(f.set)); err != nil {
		return o, err
	}
	o = f.direct
	o.Backend, _ = dialect.ParseBackend(f.report.file.Backend) // a choice
	o.Endpoint = endpointUnder(f.target.baseURL(), cmp.Or(o.Endpoint, o.Backend.Dialect().Path()))
	o.Warmups, o.LoRAInTurn = int(min(f.warmups, math.MaxInt32)), f.loRAAssignment == "round-robin"
	if !f.set.Changed("request-id-prefix") {
		var id [4]byte
		_, _ = rand.Read(id[:])
		o.RequestIDPrefix = fmt.Sprintf("bench-%x-", id)
	}
	for _, step := range []func(*bench.Options) error{f.setArrivals, f.data.set, f.setFields, f.setReplay, (*bench.Options).Check} {
		if err := step(&o); err != nil {
			return o, &exitError{exitUsage, err}
		}
	}
	if f.engineMetrics && f.out == "" && !f.set.Changed("html") {
		notef("--engine-metrics has no effect without --html or --out")
	}
	o.Notef = notef
	if !f.quiet {
		o.Progress, o.Replay.OnProgress = os.Stderr, newProgress().show
	}
	return o, nil
}

// endpointUnder prefixes /v1 to an endpoint that lacks it if the base URL ends in
// /v1, since that ending is stripped from every base URL.
func endpointUnder(baseURL, endpoint string) string {
	endpoint = "/" + strings.TrimPrefix(endpoint, "/")
	if strings.HasSuffix(strings.TrimRight(baseURL, "/"), "/v1") && !strings.Contains(endpoint, "/v1/") {
		return "/v1" + endpoint
	}
	return endpoint
}

func (f *benchFlags) setArrivals(o *bench.Options) error {
	a := &o.Arrivals
	switch {
	case !(a.Rate > 0):
		return usageErrorf("--request-rate must be above 0, or inf")
	case !(a.Burstiness > 0):
		return usageErrorf("--burstiness must be above 0, or inf")
	case a.Ramp == "" && max(f.rampStart, f.rampEnd) == 0:
	case a.Ramp == "" || f.rampStart == 0 || f.rampEnd < f.rampStart:
		return usageErrorf("a ramp needs --ramp-up-strategy, --ramp-up-start-rps above 0 and --ramp-up-end-rps no lower")
	case !math.IsInf(a.Rate, 1):
		return usageErrorf("a ramp sets the rate itself; leave out --request-rate")
	default:
		a.Rate, a.EndRate = float64(f.rampStart), float64(f.rampEnd)
	}
	return nil
}

func (f *benchFlags) setFields(o *bench.Options) error {
	if language := f.data.language; f.set.Changed("audio-language") {
		value, _ := json.Marshal(language) // a string always encodes
		o.Fields = append(o.Fields, dialect.Field{Name: "language", Value: value})
	}
	for _, name := range samplingFlags {
		value := []byte(f.set.Lookup(name).Value.String())
		switch {
		case !f.set.Changed(name):
			continue
		case !json.Valid(value):
			return usageErrorf("--%s must be a finite number", name)
		case o.Backend != dialect.CompletionsBackend && (o.Backend != dialect.ChatBackend || name == "logprobs"):
			return usageErrorf("--%s is not for --backend %s; --extra-body sets any field", name, o.Backend)
		}
		o.Fields = append(o.Fields, dialect.Field{Name: fieldOf(name), Value: value})
	}
	extra, err := jsonObject("extra-body", f.extraBody)
	if extra != nil {
		fields, _ := dialect.ParseFields(extra) // it is an object
		o.Fields = append(o.Fields, fields...)
	}
	return err
}

// jsonObject returns nil for a flag that was not given.
func jsonObject(flag, text string) (json.RawMessage, error) {
	if text == "" {
		return nil, nil
	}
	if !json.Valid([]byte(text)) || !gjson.Parse(text).IsObject() {
		return nil, usageErrorf(`--%s wants a JSON object, such as '{"name": 1}'`, flag)
	}
	return json.RawMessage(text), nil
}

func (f *benchFlags) setReplay(o *bench.Options) (err error) {
	if f.set.Changed("max-concurrency") && f.maxConcurrency == 0 {
		return usageErrorf("--max-concurrency must be at least 1; leave it out for no limit")
	}
	if !f.set.Changed("base-url") {
		f.target.baseURLs = []string{"http://" + net.JoinHostPort(strings.Trim(f.host, "[]"), strconv.Itoa(int(f.port)))}
	}
	if f.engine, err = f.target.apply(&o.Replay); err != nil {
		return err
	}
	o.Replay.MaxConcurrency, o.Replay.EngineMetrics = int(min(f.maxConcurrency, math.MaxInt32)), f.engineMetrics
	given := map[string]string{}
	for _, name := range []string{"backend", "num-prompts", "request-rate", "burstiness", "seed", "ramp-up-strategy", "ignore-eos", "disable-ignore-eos", "num-warmups"} {
		if f.set.Changed(name) {
			given[name] = f.set.Lookup(name).Value.String()
		}
	}
	stored := settings.Parse(given)
	stored.Dataset = string(o.Data.Dataset)
	o.Replay.Settings = stored.Map()
	return nil
}
