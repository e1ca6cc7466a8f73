package replay

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/wer"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/route"
	"github.com/tokentape/tokentape/replay/trace"
)

// Options say where and how a trace is sent. Only BaseURL and Out are required.
type Options struct {
	// BaseURL is the engine's address. A path in it goes before every target that
	// lacks it, and a final version such as /v1 or /api/v3 replaces the target's own.
	BaseURL string
	// Replicas are the addresses of further engines like that one, which share the
	// load as Route says. An empty Route is RoundRobin. One named twice counts once.
	Replicas []string
	Route    Route
	// Header is sent with every request, in place of the trace's lines of the
	// same names. The engine's key belongs here.
	Header http.Header
	// CAFile is a PEM file with the only authorities to trust for an https engine.
	CAFile string
	// Insecure accepts any certificate.
	Insecure bool
	// Timeout is how long the engine may stay silent before a request fails.
	// Zero is ten minutes.
	Timeout time.Duration

	// Out is the folder of the capture. One that exists gains the new runs.
	Out string
	// SealEvery and Shipper are those of [capture.WriterOptions].
	SealEvery time.Duration
	Shipper   capture.Shipper
	// Settings are stored with each run, beside those that Run takes from these
	// options. They must hold no credential.
	Settings map[string]string

	// Speed divides the trace's times. Zero is 1.
	Speed float64
	// Duration loops or cuts the trace so that it sends for this long. A trace
	// that is due all at once needs MaxConcurrency too. Zero sends it once.
	Duration time.Duration
	// MaxConcurrency limits the requests in flight, over all shards. Zero is no limit.
	MaxConcurrency int
	// Runs is how many times to send the trace, one after the other. Zero is 1.
	Runs int
	// Shard is nil unless several processes share the trace.
	Shard *Shard

	// Model replaces the model in every request. If it is empty, requests that
	// name none get the first that the engine lists.
	Model string
	// Endpoint, a path, replaces that of the requests of its API. One that is of
	// no known API replaces that of every inference request, which must be of one API.
	Endpoint string
	// ExtraBody is a JSON object whose members are set in every inference request,
	// over any others. One that is null removes its field.
	ExtraBody json.RawMessage
	// Engine is the kind of engine, which decides the fields that edits add: "vllm",
	// "sglang", "llama.cpp", "trtllm", "tgi", "ollama", "transformers", "openai" or
	// "other". If it is empty, the engine is asked.
	Engine string
	// Trial, if set, lets calls with the same engine and edits share their trial requests.
	Trial *Trial
	// PinOutput asks for each reply to be as long as the recorded one.
	PinOutput bool
	// Greedy asks for temperature 0 and a fixed seed, so that the answers of two
	// replays can be compared word for word. With SaltCache, all such runs share their salts.
	Greedy bool
	// Cache is KeepCache if empty, or SaltCache when there are several runs without Greedy.
	Cache Cache
	// Sessions sends the first request of a session at its time, and every other when
	// its links have ended and its think time has passed. One without links keeps its
	// distance from the first. A turn carries the reply before it in place of the
	// recorded one.
	Sessions bool
	// Conversations is like Sessions, but nothing leaves before its time in the trace.
	Conversations bool
	// Users keeps that many sessions alive, over all shards, for Duration. Each user
	// begins part-way through a session, and then plays fresh copies of one after
	// another. It implies Sessions, and can be at most a million.
	Users int

	// EngineMetrics samples the engine's queue, KV use and cache hits every second.
	EngineMetrics bool
	// CountTokens counts what the engine does not. It may be nil, and must be safe
	// for concurrent use.
	CountTokens func(text string) int
	// Normalizer names the rules by which word errors are counted: "basic", which
	// it is if empty, or "english".
	Normalizer string
	// Spellings replaces words under "english", as a Whisper model's normalizer.json does.
	Spellings map[string]string

	// OnExchange, if set, sees each exchange once it has ended, one at a time. It
	// must neither keep nor change it.
	OnExchange func(*capture.Exchange)
	// OnProgress, if set, is called a few times a second, and as each run ends.
	OnProgress func(Progress)
}

// Cache says what a run does about the engine's prefix cache.
type Cache string

// The ways to treat the cache.
const (
	// KeepCache leaves it as it is, so a repeated run finds it warm.
	KeepCache Cache = "keep"
	// SaltCache gives each request a cache_salt, or opens its prompt with a tag,
	// that is new for each run and loop, but see Options.Greedy.
	SaltCache Cache = "salt"
	// ResetCache calls the engine's reset route before each run.
	ResetCache Cache = "reset"
)

const defaultTimeout = 10 * time.Minute

// longestRun keeps every time far inside a time.Duration.
const longestRun = 100 * 365 * 24 * time.Hour

// Check reports options that contradict each other or the trace. Run checks too.
func (o Options) Check(t *trace.Trace) error {
	o = o.withDefaults()
	switch {
	case !(o.Speed > 0) || math.IsInf(o.Speed, 1):
		return errors.New("--speed must be a number above 0")
	case float64(t.Period())/o.Speed > float64(longestRun) || o.Duration > longestRun:
		return errors.New("the run would last over 100 years; check --speed and --duration")
	case o.Runs < 0 || o.MaxConcurrency < 0 || o.Duration < 0 || o.Timeout < 0:
		return errors.New("--runs, --max-concurrency, --duration and --timeout cannot be negative")
	case o.Cache != KeepCache && o.Cache != SaltCache && o.Cache != ResetCache:
		return fmt.Errorf("--cache must be keep, salt or reset, not %q", o.Cache)
	case o.Normalizer != "" && o.Normalizer != wer.Basic && o.Normalizer != wer.English:
		return fmt.Errorf("--normalizer must be basic or english, not %q", o.Normalizer)
	case route.Check(string(o.Route)) != nil:
		return route.Check(string(o.Route))
	case o.Sessions && o.Conversations:
		return errors.New("--conversations keeps the recorded times, so it goes with none of --sessions, --scale and --users")
	case o.Users < 0 || o.Users > load.MaxUsers:
		return errors.New("--users must be from 1 to a million")
	case o.Users > 0 && o.Duration == 0:
		return errors.New("--users needs --duration, since its users never run out of sessions")
	case o.Users > 0 && o.Shard != nil && o.Users < o.Shard.Count:
		return fmt.Errorf("--users is the total over all shards, so %d leaves some of the %d shards none", o.Users, o.Shard.Count)
	case o.closedLoop(t) && o.MaxConcurrency == 0 && o.Users == 0:
		return errors.New("every request of the trace is due at once, so --duration needs --request-rate or --max-concurrency, or --users")
	}
	if err := cmp.Or(checkHeader(o.Header), o.checkEdits(t)); err != nil || o.Shard == nil {
		return err
	}
	return o.Shard.check(o.MaxConcurrency)
}

func (o *Options) checkEdits(t *trace.Trace) error {
	if _, err := dialect.ParseEngine(o.Engine); err != nil && o.Engine != "" {
		return err
	}
	if _, err := dialect.ParseFields(o.ExtraBody); err != nil && len(o.ExtraBody) > 0 {
		return fmt.Errorf("--extra-body is %w", err)
	}
	_, err := o.endpointAPI(t)
	return err
}

func (o *Options) normalizer() wer.Normalizer {
	if o.Normalizer == wer.English {
		return wer.NewEnglish(o.Spellings)
	}
	return wer.Normalizer{}
}

// closedLoop reports whether the run lasts by the clock and not by the trace's times.
func (o *Options) closedLoop(t *trace.Trace) bool {
	return o.Duration > 0 && (o.Users > 0 || o.scale(t.Period()) == 0)
}

// followsLinks reports whether a request waits for all its links.
func (o *Options) followsLinks() bool { return o.Sessions || o.Conversations }

func (o *Options) scale(d time.Duration) time.Duration {
	return time.Duration(min(float64(d)/o.Speed, float64(longestRun)))
}

func (o Options) withDefaults() Options {
	o.Speed = cmp.Or(o.Speed, 1)
	o.Route = cmp.Or(o.Route, RoundRobin)
	o.Runs = cmp.Or(o.Runs, 1)
	o.Sessions = o.Sessions || o.Users > 0
	o.Timeout = cmp.Or(o.Timeout, defaultTimeout)
	if o.Runs > 1 && !o.Greedy {
		o.Cache = cmp.Or(o.Cache, SaltCache)
	}
	o.Cache = cmp.Or(o.Cache, KeepCache)
	return o
}
