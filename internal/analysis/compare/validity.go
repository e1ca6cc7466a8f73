package compare

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// A Concern is a way in which the sides differ that is not the engine.
type Concern struct {
	// Kind is client, mixed_runs, trace, load, input_length, output_length, cache,
	// lateness, open_loop, reference, normalizer or answers.
	Kind string
	// Text says what differs, and Remedy how to remove the difference.
	Text, Remedy string
	// Invalidates says that it made the verdict on a figure invalid.
	Invalidates bool

	// effect is nil for a concern that leaves nothing comparable.
	effect func(figure, estimate) effect
}

// An effect is what a concern may have done to a figure, as logarithms of
// factors. Positive is for the worse.
type effect struct {
	// most is the most that it could explain of a change that was seen.
	most float64
	// likely is what it must be expected to have done, even if no change was seen.
	likely float64
	// voids says that the figure does not measure the engine at all.
	voids bool
}

// Differences below these are the noise of any two runs.
const (
	lengthTolerance   = 0.05
	loadTolerance     = 0.1
	cacheTolerance    = 0.05
	latenessTolerance = 10 // milliseconds
	// queueing is the power to which a queue may raise a difference in work.
	queueing = 3
)

// workEffect is the effect of the new side having had ratio times the work. direct
// tells the figures that such work is a part of.
func workEffect(ratio float64, direct func(figure) bool) func(figure, estimate) effect {
	log := math.Log(min(max(ratio, 0.01), 100))
	return func(f figure, e estimate) effect {
		switch {
		case f.key == werKey:
			return effect{}
		case f.rate != nil:
			// More work lowers a rate that the engine limits and raises one that the
			// trace does.
			return effect{most: math.Copysign(queueing*log, e.base-e.new)}
		case direct(f):
			return effect{most: queueing * log, likely: log}
		default:
			return effect{most: queueing * log}
		}
	}
}

func differs(base, new, tolerance float64) bool {
	return base != new && math.Abs(math.Log(new/base)) > math.Log1p(tolerance)
}

// findConcerns lists the differences. replayed says that one side replays the other.
func findConcerns(base, new *input, replayed bool) []*Concern {
	if base.byVLLM != new.byVLLM {
		return []*Concern{{
			Kind:   "client",
			Text:   "One side was measured by vLLM's client, whose TTFT is the time to the first chunk of any kind and includes connecting.",
			Remedy: "Measure both sides with tokentape bench.",
		}}
	}
	var concerns []*Concern
	for _, side := range []*input{base, new} {
		if side.lostShards {
			concerns = append(concerns, &Concern{
				Kind:   "trace",
				Text:   fmt.Sprintf("A shard of %s is missing or did not end, so its engine had only a part of the load.", side.Name),
				Remedy: "Replay it again into a new --out.",
			})
		}
		if side.workloads > 1 {
			concerns = append(concerns, &Concern{
				Kind:   "mixed_runs",
				Text:   fmt.Sprintf("The runs in %s are of %d different loads, not repeats of one.", side.Name, side.workloads),
				Remedy: "Give each load its own --out folder or result file.",
			})
		}
	}
	sameTrace := replayed || base.Trace != "" && base.Trace == new.Trace
	for _, concern := range []*Concern{
		traceConcern(base, new, sameTrace), loadConcern(base, new), inputConcern(base, new, sameTrace),
		outputConcern(base, new), cacheConcern(base, new), latenessConcern(base, new), referenceConcern(base, new),
		normalizerConcern(base, new),
	} {
		if concern == nil {
			continue
		}
		// No flag changes what production was sent, or what its cache held.
		if base.production && new.production && concern.Kind != "lateness" || (base.production || new.production) && concern.Kind == "cache" {
			concern.Remedy = "Replay one capture against both engines with --pin-output --cache salt, and compare the replays."
		}
		concerns = append(concerns, concern)
	}
	return concerns
}

const sameTraceRemedy = "Write one trace with import -o, and replay that file on both sides."

func traceConcern(base, new *input, sameTrace bool) *Concern {
	baseCount, newCount := float64(base.Requests)/float64(base.repeats), float64(new.Requests)/float64(new.repeats)
	onlyShown := func(figure, estimate) effect { return effect{} }
	switch {
	case (sameTrace || base.byVLLM) && differs(baseCount, newCount, loadTolerance) && !ranUnpacedAlike(base, new):
		return &Concern{
			Kind: "trace", Remedy: "Run both to the end, with the same --duration or --num-prompts.",
			Text: fmt.Sprintf("The sides sent different parts of the trace: %s a run against %.0f.", requestsText(baseCount), newCount),
		}
	case sameTrace || base.Summary == nil && new.Summary == nil && base.Trace == "" && new.Trace == "":
		return nil
	case reseeded(base, new):
		return &Concern{
			Kind: "trace", Text: "The sides drew their requests from different seeds.", effect: onlyShown,
			Remedy: "For less noise, use the same seeds and restart the engine in between.",
		}
	case base.Trace == "" || new.Trace == "":
		return &Concern{Kind: "trace", Text: "The sides did not serve the same requests.", Remedy: sameTraceRemedy, effect: onlyShown}
	}
	concern := &Concern{Kind: "trace", Remedy: sameTraceRemedy, Text: fmt.Sprintf("The traces differ: %s against %s.", base.Trace, new.Trace)}
	// A fingerprint also changes with the model's name in the bodies.
	sameRate := base.settings.Sessions && new.settings.Sessions || !differs(base.rate, new.rate, 1e-4)
	if baseCount == newCount && base.InputTokens == new.InputTokens && sameRate {
		concern.Text += " They agree in the number, rate and prompt length of their requests."
		concern.effect = onlyShown
	}
	return concern
}

// reseeded reports whether bench drew the same load for both sides, from other seeds.
func reseeded(base, new *input) bool {
	return base.Trace != new.Trace && base.settings.Dataset != "" && base.settings.Load == new.settings.Load &&
		(base.mixedTraces || new.mixedTraces || base.settings.Seed != new.settings.Seed)
}

// ranUnpacedAlike reports whether both sides sent all that they could for the same time,
// so that the slower one sent less. A saved summary has only its length to show it.
func ranUnpacedAlike(base, new *input) bool {
	if base.settings.Sessions && new.settings.Sessions && base.settings.Duration != 0 {
		return base.settings.Duration == new.settings.Duration
	}
	if math.IsNaN(base.rate) || math.IsNaN(new.rate) {
		return !base.byVLLM && !differs(base.seconds, new.seconds, loadTolerance)
	}
	return math.IsInf(base.rate, 1) && base.settings.Duration != 0 && base.settings.Duration == new.settings.Duration
}

func loadConcern(base, new *input) *Concern {
	none := func(figure) bool { return false }
	if concern := sessionLoadConcern(base, new); concern != nil {
		return concern
	}
	// With --sessions a slower engine is sent fewer requests a second, for the same load.
	byRate := !base.settings.Sessions && !new.settings.Sessions
	// A file has the rate that was asked for and a capture the one that came of it.
	if byRate && (base.Summary == nil) == (new.Summary == nil) && differs(base.rate, new.rate, loadTolerance) {
		return &Concern{
			Kind: "load", Remedy: "Use the same --speed or --request-rate on both sides.", effect: workEffect(new.rate/base.rate, none),
			Text: fmt.Sprintf("The load differs: %s against %s.", rateText(base.rate), rateText(new.rate)),
		}
	}
	if a, b := base.speed(), new.speed(); (!byRate || base.Summary == nil || new.Summary == nil) && a > 0 && b > 0 && differs(a, b, loadTolerance) {
		return &Concern{
			Kind: "load", Remedy: "Use the same --speed on both sides.", effect: workEffect(b/a, none),
			Text: fmt.Sprintf("The load differs: --speed %g against %g.", a, b),
		}
	}
	baseOpen, newOpen := base.open(), new.open()
	if base.concurrency != new.concurrency && differs(baseOpen, newOpen, loadTolerance) {
		return &Concern{
			Kind: "load", Remedy: "Use the same --max-concurrency on both sides.", effect: workEffect(newOpen/baseOpen, none),
			Text: fmt.Sprintf("The concurrency limits differ: up to %s at once against %.0f.", requestsText(baseOpen), newOpen),
		}
	}
	return nil
}

// speed is 0 where it is not known.
func (s *input) speed() float64 {
	if s.production && s.Summary != nil {
		return 1
	}
	return s.settings.Speed
}

// open is the most requests that were open at once, as far as is known.
func (s *input) open() float64 {
	switch {
	case s.concurrency > 0 && !(s.peak < s.concurrency):
		return s.concurrency
	case s.peak > 0:
		return s.peak
	default:
		return float64(s.Requests / s.repeats)
	}
}

func requestsText(n float64) string { return english.Plural(int(math.RoundToEven(n)), "request", "") }

func rateText(rate float64) string {
	if math.IsInf(rate, 1) {
		return "all requests at once"
	}
	return fmt.Sprintf("%.2f requests/s", rate)
}

func inputConcern(base, new *input, sameTrace bool) *Concern {
	a, b := float64(base.InputTokens), float64(new.InputTokens)
	if sameTrace || !differs(a, b, lengthTolerance) {
		return nil
	}
	return &Concern{
		Kind: "input_length", Remedy: sameTraceRemedy, effect: workEffect(b/a, figure.firstOutput),
		Text: fmt.Sprintf("The prompt lengths differ: %.1f tokens on average against %.1f.", a, b),
	}
}

func outputConcern(base, new *input) *Concern {
	// The work of a transcription is set by its audio.
	a, b := float64(base.generatedTokens), float64(new.generatedTokens)
	if !differs(a, b, lengthTolerance) {
		return nil
	}
	remedy := "Replay with --pin-output, or bench with --ignore-eos."
	pinned := func(s *input) bool { return s.production || s.settings.PinOutput }
	switch {
	case base.byVLLM:
		remedy = "Run both with --ignore-eos."
	case pinned(base) && pinned(new):
		remedy = "They were pinned, so see each side's report for the lengths that were not obeyed or not known."
	}
	return &Concern{
		Kind: "output_length", Remedy: remedy, effect: workEffect(b/a, func(f figure) bool { return f.latency == measure.FigureE2EL || f.ofSessions() }),
		Text: fmt.Sprintf("The output lengths differ: %.1f tokens on average against %.1f.", a, b),
	}
}

func cachesDiffer(base, new *input) bool {
	return math.Abs(float64(base.CachedShare-new.CachedShare)) > cacheTolerance
}

// saltedAlike reports whether both engines began empty and had the same to gain
// from their caches. A difference in hits is then what a release can get wrong.
func saltedAlike(base, new *input) bool {
	return base.settings.FreshSalt() && new.settings.FreshSalt() && base.carriesReplies() == new.carriesReplies()
}

func cacheConcern(base, new *input) *Concern {
	if !cachesDiffer(base, new) || saltedAlike(base, new) {
		return nil
	}
	a, b := float64(base.CachedShare), float64(new.CachedShare)
	remedy := "Replay both sides with --cache salt."
	switch {
	case base.settings.Greedy || new.settings.Greedy:
		remedy = "Judge latency by replays with --pin-output --cache salt, and without --greedy."
	case base.carriesReplies() != new.carriesReplies():
		remedy = "Replay both sides with --cache salt, and with --sessions or --conversations on both or neither."
	case base.settings.Dataset != "":
		remedy = "Restart the engine before each run of bench, or give each run a --seed that it has not seen."
	}
	// Even a prompt that is all cached takes some work.
	const floor = 0.02
	return &Concern{
		Kind: "cache", Remedy: remedy, effect: workEffect((1-b+floor)/(1-a+floor), figure.firstOutput),
		Text: fmt.Sprintf("The cached shares differ: %.0f%% of the prompt tokens against %.0f%%.", 100*a, 100*b),
	}
}

func latenessConcern(base, new *input) *Concern {
	if !(base.Lateness > latenessTolerance || new.Lateness > latenessTolerance) || !(base.Lateness + new.Lateness).Known() {
		return nil
	}
	remedy := "Give tokentape more CPU, or split the load with --shard."
	if base.settings.Follow || new.settings.Follow {
		remedy = "Give tokentape more CPU, or follow a part of the traffic with --where."
	}
	return &Concern{
		Kind: "lateness", Remedy: remedy,
		Text: fmt.Sprintf("tokentape itself sent requests late: %.1f ms at p99 against %.1f ms.", base.Lateness, new.Lateness),
		effect: func(f figure, e estimate) effect {
			gap := math.Abs(float64(new.MeanLateness - base.MeanLateness))
			if f.tail() || f.rate != nil {
				gap = math.Abs(float64(new.Lateness - base.Lateness))
			}
			// Late requests come in bunches or come thinner, so either side may have
			// gained, but by no more than the lateness.
			switch {
			case f.rate != nil:
				return effect{most: math.Copysign(math.Log1p(gap/1000/base.seconds), e.base-e.new)}
			// What sends late also reads late, which spreads the gaps and keeps their mean.
			case f.firstOutput() || f.ofSessions() || f.latency == measure.FigureE2EL || f.latency == measure.FigureLag || f.latency == measure.FigureITL && f.tail():
				explained := e.new - math.Copysign(min(gap, math.Abs(e.new-e.base)), e.new-e.base)
				return effect{most: math.Log(e.new / explained)}
			default:
				return effect{}
			}
		},
	}
}

// undermines reports whether the effect could account for the verdict on a
// figure, or for half of a gain of over 10%. A pass is undermined if it comes only of
// the new side having had less to do. A side that is slower in spite of that stays Worse.
func (ef effect) undermines(limit Limit, e estimate, value interval, verdict Verdict) bool {
	sign := limit.figure.worse()
	without := func(log float64) Verdict {
		if math.IsNaN(value.low) {
			value = interval{e.new, e.new}
		}
		return limit.judge(e.base, value.times(math.Exp(-sign*log)))
	}
	worsening, clearly := sign*math.Log(e.new/e.base), math.Log1p(usualChange)
	switch {
	case ef.voids:
		return true
	case limit.kind == onValue:
		// The base has no part in such a limit.
		return false
	case verdict == Worse:
		return ef.most > 0 && without(ef.most) != Worse
	case worsening < -clearly && ef.most < worsening/2:
		return true
	case verdict == NotWorse:
		return ef.likely < 0 && without(ef.likely) != NotWorse
	default:
		return worsening > clearly && ef.most > worsening || ef.likely < 0 && without(ef.likely) == Worse
	}
}
