package plan

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/steps"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/replay/trace"
)

func planOf(t *testing.T, source string, o Options) *render.Plan {
	t.Helper()
	opened, err := trace.Open(t.Context(), []string{source}, trace.Options{Select: o.Select})
	if err != nil {
		t.Fatal(err)
	}
	defer opened.Close()
	o.Sources, o.Sweep, o.Attainment = []string{source}, "tokentape sweep", 0.99
	result, err := Run(t.Context(), (*load.Trace)(opened), o)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// evenTrace has n requests, a gap apart, with replies of 10 tokens.
func evenTrace(t *testing.T, n int, gap time.Duration) string {
	var rows strings.Builder
	for i := range n {
		fmt.Fprintf(&rows, `{"timestamp":%d,"input_length":100,"output_length":10,"hash_ids":[%d]}`+"\n", (time.Duration(i) * gap).Milliseconds(), i)
	}
	path := filepath.Join(t.TempDir(), "even.jsonl")
	if err := os.WriteFile(path, []byte(rows.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// oneSlot serves a request of evenTrace in ten steps of 10 ms, so ten in a second.
func oneSlot() *steps.File {
	return &steps.File{
		Profile: steps.Profile{
			Costs: steps.Costs{Step: 10}, Slots: steps.Limit{Value: 1, Source: steps.Inferred}, TokensPerFrame: 1, Fast: 0.9, Slow: 1.2,
			Seen: steps.Seen{Streams: 1, Context: 200, Prompt: 100, Input: 100},
		},
		Check: steps.Check{Requests: 30, Figures: map[string]steps.Compared{
			"mean_ttft_ms": {Real: 10, Predicted: 10}, "mean_tpot_ms": {Real: 10, Predicted: 10}, "mean_e2el_ms": {Real: 110, Predicted: 100},
		}},
	}
}

func between[T ~float64](t *testing.T, what string, got T, low, high float64) {
	t.Helper()
	if !(float64(got) >= low-1e-6 && float64(got) <= high+1e-6) {
		t.Errorf("%s is %v, want %v to %v", what, got, low, high)
	}
}

func limitsOf(t *testing.T, text string) measure.Limits {
	limits, err := measure.ParseLimits([]string{text})
	if err != nil {
		t.Fatal(err)
	}
	return limits
}

func TestRangeCoversDriftAndCheck(t *testing.T) {
	result := planOf(t, evenTrace(t, 50, time.Second), Options{Profile: oneSlot(), Price: 3.6})
	e2el, tpot := result.Predicted.Ranges["mean_e2el_ms"], result.Predicted.Ranges["p99_tpot_ms"]
	between(t, "E2EL", e2el.Value, 100, 100)
	between(t, "its low end", e2el.Low, 90/1.1, 90/1.1)
	between(t, "its high end", e2el.High, 120*1.1, 120*1.1)
	between(t, "the high end of a figure whose check was exact", tpot.High, 12*1.05, 12*1.05)
	// 500 tokens in 49.1 seconds, at a thousandth a second.
	between(t, "the cost", result.Cost(), 98.2, 98.2)
	if len(result.Predicted.Beyond) > 0 {
		t.Errorf("beyond what was seen: %q", result.Predicted.Beyond)
	}
}

func TestCapacityOfAKnownEngine(t *testing.T) {
	// The trace lasts for 5 seconds, in which no overload would break the limit.
	source, goodput := evenTrace(t, 25, 200*time.Millisecond), limitsOf(t, "ttft:3000")
	result := planOf(t, source, Options{Profile: oneSlot(), Goodput: goodput, Scale: 7, Price: 3.6, Curve: true})
	c := result.Capacity
	between(t, "the most scale", c.MaxScale.Value, 1.9, 2.15)
	between(t, "its low end", c.MaxScale.Low, 2/1.32/1.15, 2.15/1.32)
	between(t, "its high end", c.MaxScale.High, 2*1.1/0.9, 2.15*1.1/0.9*1.1)
	between(t, "the rate", c.Rate, 9.5, 10.6)
	between(t, "the cost at that rate", result.CostAt(c.OutputRate), 9.4, 10.6)
	if want := (render.Range{Value: 4, Low: 3, High: 5}); c.Replicas != want {
		t.Errorf("35 requests a second need %v replicas, want %v", c.Replicas, want)
	}
	first, last := result.Curve[0], result.Curve[len(result.Curve)-1]
	if first.Attainment != 1 || !(last.Attainment < 0.5) || !(first.Figures["p99_ttft_ms"].High < last.Figures["p99_ttft_ms"].Low) {
		t.Errorf("the curve goes from %+v to %+v", first, last)
	}

	three := planOf(t, source, Options{Profile: oneSlot(), Goodput: goodput, Replicas: 3})
	between(t, "the most scale on three replicas", three.Capacity.MaxScale.Value, 5.7, 6.45)
}

func TestAnOverloadMakesNoTokenCheaper(t *testing.T) {
	// The curve goes up to 15 requests a second, and the engine gives 100 tokens.
	curve := planOf(t, evenTrace(t, 300, 100*time.Millisecond), Options{Profile: oneSlot(), Curve: true}).Curve
	between(t, "the tokens a second at the lightest load", curve[0].OutputRate, 24, 26)
	between(t, "those at the heaviest", curve[len(curve)-1].OutputRate, 95, 101)
}

func TestAGrowingQueueFailsALimitOnTPOT(t *testing.T) {
	result := planOf(t, evenTrace(t, 300, 200*time.Millisecond), Options{Profile: oneSlot(), Goodput: limitsOf(t, "tpot:50")})
	between(t, "the most scale", result.Capacity.MaxScale.Value, 1.8, 2.2)
}

func TestLimitsThatNothingMeets(t *testing.T) {
	c := planOf(t, evenTrace(t, 40, time.Second), Options{Profile: oneSlot(), Goodput: limitsOf(t, "tpot:5")}).Capacity
	if c.MaxScale.Value != 0 || c.Replicas.Value.Known() || c.Rate.Known() {
		t.Errorf("got %+v", c)
	}
}

func TestAnAssumedLimitIsNamedWhenItMatters(t *testing.T) {
	file, source := oneSlot(), evenTrace(t, 50, 20*time.Millisecond)
	file.Profile.Slots = steps.Limit{Source: steps.Assumed}
	if warnings := strings.Join(planOf(t, source, Options{Profile: file}).Warnings, "\n"); !strings.Contains(warnings, "streams at once against 1 (with an assumed limit; give --slots)") {
		t.Errorf("warned of %q", warnings)
	}
	given := planOf(t, source, Options{Profile: file, Limits: steps.Limits{Slots: 1}})
	between(t, "the duration with one slot", given.Predicted.Summary.Seconds(), 5, 5)
}

var recordedCosts = steps.Costs{Step: 8, Stream: 1, Prompt: 0.1}

// record makes a capture of 240 requests, in six bursts that do not overlap. edit may
// change the engine of each burst, and keep may change an exchange or leave it out.
func record(t *testing.T, run capture.Run, o steps.Options, edit func(burst int, engine *steps.Profile), keep ...func(*capture.Exchange) bool) string {
	dir, rng := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	run.Kind = capture.ProxyRun
	w, err := capture.Create(dir, run, capture.WriterOptions{})
	if err != nil {
		t.Fatal(err)
	}
	number := uint64(0)
	for burst := range checkParts {
		engine := steps.Profile{Model: "m", Costs: recordedCosts, TokensPerFrame: 1}
		if edit != nil {
			edit(burst, &engine)
		}
		requests, at := make([]steps.Request, 40*max(o.Replicas, 1)), time.Duration(burst)*time.Minute
		for i := range requests {
			at += time.Duration(rng.ExpFloat64() * 200e6 / float64(max(o.Replicas, 1)))
			requests[i] = steps.Request{At: at, Input: 20 + rng.IntN(400), Output: 10 + rng.IntN(60)}
		}
		for x, err := range steps.Simulate(t.Context(), requests, engine, o) {
			if err != nil {
				t.Fatal(err)
			}
			text := rng.Uint64()
			if len(keep) > 0 && !keep[0](x) {
				continue
			}
			body := fmt.Appendf(nil, `{"model":%q,"messages":[{"role":"user","content":"%x"}]}`, x.Model, text)
			x.Origin, x.Number, x.Request = nil, number, capture.Request{Method: "POST", Target: "/v1/chat/completions", Size: int64(len(body)), Body: body}
			w.Write(x)
			number++
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return dir
}

func refused(t *testing.T, result *render.Plan, kind steps.RefusalKind) {
	t.Helper()
	if result.Predicted != nil || result.Capacity != nil || result.Refusal == nil || result.Refusal.Kind != kind || !strings.HasPrefix(result.Refusal.Sweep, "tokentape sweep") {
		t.Fatalf("got the refusal %+v and the prediction %v, want only a refusal of kind %s", result.Refusal, result.Predicted, kind)
	}
}

func TestASteadyEnginePassesItsCheck(t *testing.T) {
	result := planOf(t, record(t, capture.Run{}, steps.Options{}, nil), Options{Scale: 2})
	if result.Refusal != nil {
		t.Fatal(result.Refusal.Reason)
	}
	if check := result.Used.Check; check.Requests != 80 || math.Abs(check.Figures["mean_e2el_ms"].Off()) > 0.03 || result.Predicted.Summary.Completed != 480 {
		t.Errorf("checked %+v, and predicted %d requests", check, result.Predicted.Summary.Completed)
	}
}

func TestTheCheckDoesNotSeeWhatIsHeldOut(t *testing.T) {
	e := new(engine)
	c, err := capture.Open(record(t, capture.Run{}, steps.Options{}, func(burst int, engine *steps.Profile) {
		if burst%3 == 2 {
			engine.Costs = engine.Costs.Scaled(1.3)
		}
	}))
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	for x, err := range c.Exchanges(capture.Query{}) {
		if err != nil {
			t.Fatal(err)
		}
		e.add(x)
	}
	check, err := e.check(t.Context(), steps.Limits{})
	if err != nil || check.Failure() == "" {
		t.Fatalf("the check gave %+v, %v", check, err)
	}
	// Slower steps also make fuller ones, so the error is more than 1 - 1/1.3.
	between(t, "the error of TPOT", check.Figures["mean_tpot_ms"].Off(), -0.4, -0.23)
}

func TestRefusals(t *testing.T) {
	sampled := capture.Run{Settings: map[string]string{"sample": "0.5"}}
	refused(t, planOf(t, record(t, sampled, steps.Options{}, nil), Options{}), steps.Sampled)
	for _, run := range []capture.Run{{Dropped: 1}, {Shard: &capture.Shard{Group: "g", Count: 2}}} {
		refused(t, planOf(t, record(t, run, steps.Options{}, nil), Options{}), steps.Incomplete)
	}

	file := oneSlot()
	file.Check.Figures["mean_e2el_ms"] = steps.Compared{Real: 200, Predicted: 100}
	refused(t, planOf(t, evenTrace(t, 10, time.Second), Options{Profile: file, Goodput: limitsOf(t, "ttft:100")}), checkFailed)
}

func TestEachModelHasItsFit(t *testing.T) {
	dir := record(t, capture.Run{}, steps.Options{}, func(burst int, engine *steps.Profile) {
		if burst%2 == 1 {
			engine.Model, engine.Costs = "large", engine.Costs.Scaled(2)
		}
	})
	both := planOf(t, dir, Options{})
	if refused(t, both, severalModels); len(both.Fits) != 2 {
		t.Errorf("fitted %+v", both.Fits)
	}
	large := planOf(t, dir, Options{Select: capture.Query{Model: "large"}})
	if large.Predicted == nil {
		t.Fatal(large.Refusal.Reason)
	}
	between(t, "its cost of a step", large.Used.Profile.Costs.Step, 15, 17)
}

func TestEachUpstreamHasItsFit(t *testing.T) {
	result := planOf(t, record(t, capture.Run{}, steps.Options{Replicas: 2}, nil), Options{})
	if len(result.Fits) != 2 || result.Replicas != 2 || result.Predicted == nil {
		t.Errorf("%d fits and %d replicas, with the refusal %+v", len(result.Fits), result.Replicas, result.Refusal)
	}
}

func TestACacheThatWasNotReportedIsNotCountedTwice(t *testing.T) {
	source := filepath.Join(t.TempDir(), "twice.jsonl")
	row := `{"timestamp":%d,"input_length":1024,"output_length":10,"hash_ids":[1,2]}` + "\n"
	if err := os.WriteFile(source, fmt.Appendf(nil, row+row, 0, 1000), 0o600); err != nil {
		t.Fatal(err)
	}
	file := oneSlot()
	between(t, "the cached share", planOf(t, source, Options{Profile: file}).Predicted.Summary.Cache.Share(), 0.48, 0.5)
	file.Profile.CacheTokens.Source = steps.Unreported
	between(t, "that share, unreported", planOf(t, source, Options{Profile: file}).Predicted.Summary.Cache.Share(), 0, 0)
}

func TestALongTraceIsSearchedAtItsBusiest(t *testing.T) {
	// Ten minutes at 20 a second lie between two half hours at 3 a second.
	var rows strings.Builder
	rows.WriteString("TIMESTAMP,ContextTokens,GeneratedTokens\n")
	for at := time.Duration(0); at < 70*time.Minute; at += 50 * time.Millisecond {
		if at >= 30*time.Minute && at < 40*time.Minute || at%(350*time.Millisecond) == 0 {
			fmt.Fprintf(&rows, "%s,1,1\n", steps.SimulatedStart.Add(at).Format("2006-01-02 15:04:05.000"))
		}
	}
	source := filepath.Join(t.TempDir(), "long.csv")
	if err := os.WriteFile(source, []byte(rows.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	opened, err := trace.Open(t.Context(), []string{source}, trace.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer opened.Close()
	p := &planner{trace: (*load.Trace)(opened), result: new(render.Plan)}
	if err := p.narrowToBusiest(t.Context()); err != nil {
		t.Fatal(err)
	}
	// 10,000 of the 22,286 requests take 31 minutes on average.
	if want := 12_000 + 21*60*1000/350; p.result.Searched != 31*time.Minute || p.trace.Start() != 0 || p.trace.Len() < want-2 || p.trace.Len() > want+2 {
		t.Errorf("kept %d requests of %v from %v, want %d", p.trace.Len(), p.result.Searched, p.trace.Start(), want)
	}
}
