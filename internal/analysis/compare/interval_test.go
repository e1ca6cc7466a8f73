package compare

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/dev/testenv"
)

const trials = 1000

func mustFigure(key string) figure {
	f, err := parseFigure(key)
	if err != nil {
		panic(err)
	}
	return f
}

// A queue is an engine with one slot. Requests come at random with exponential
// sizes, and each takes its size times a noise of 30%.
type queue struct {
	requests int
	load     float64
	// oneTrace gives every run the same arrivals and sizes, as a replay does.
	oneTrace bool
	// betweenRuns is the noise in the speed of a whole run.
	betweenRuns float64
}

func (q queue) side(random *rand.Rand, runs int, slowness float64, cut []figure) *input {
	side := &input{Side: Side{Runs: runs}}
	if cut != nil {
		side.blocks = newBlocks(q.requests, cut, measure.Limits{})
	}
	for run := range runs {
		trace := random
		if q.oneTrace {
			trace = rand.New(rand.NewPCG(1, 2))
		}
		perSize := 0.1 * slowness * math.Exp(q.betweenRuns*random.NormFloat64())
		summary := &measure.Summary{Totals: measure.Totals{Latency: map[measure.Figure]*measure.Distribution{measure.FigureE2EL: {}}}}
		x := &capture.Exchange{Outcome: capture.OK}
		var now, free float64
		for range q.requests {
			now += trace.ExpFloat64() * 0.1 / q.load
			free = max(free, now) + perSize*trace.ExpFloat64()*math.Exp(0.3*random.NormFloat64()-0.045)
			x.Start, x.Reply.End = resultEpoch.Add(seconds(now)), seconds(free-now)+time.Microsecond
			summary.Latency[measure.FigureE2EL].Add(x.Reply.End)
			summary.Completed, summary.Duration = summary.Completed+1, seconds(free)
			if run == 0 && cut != nil {
				side.blocks.add(x)
			}
		}
		side.values = append(side.values, func(f figure) measure.Number { return f.of(summary) })
	}
	return side
}

// The true change of a figure is its mean, in logarithms, over all the trials,
// whose own error is a thirtieth of one trial's.
func TestIntervalsCoverTheTruthOnANoisyQueue(t *testing.T) {
	figures := []figure{mustFigure("mean_e2el_ms"), mustFigure("median_e2el_ms"), mustFigure("p99_e2el_ms"), mustFigure("request_throughput")}
	for name, test := range map[string]struct {
		queue
		baseRuns, newRuns int
		slowness          float64
	}{
		"three runs":               {queue{200, 0.8, false, 0.05}, 3, 3, 1.1},
		"three runs, one trace":    {queue{200, 0.8, true, 0.02}, 3, 3, 1.1},
		"one run against three":    {queue{200, 0.7, true, 0.02}, 1, 3, 1.1},
		"blocks":                   {queue{500, 0.7, false, 0}, 1, 1, 1.1},
		"blocks, nearly saturated": {queue{500, 0.9, false, 0}, 1, 1, 1.1},
		"blocks, short and busy":   {queue{200, 0.8, false, 0}, 1, 1, 1.1},
		"blocks, one trace":        {queue{500, 0.7, true, 0}, 1, 1, 1.1},
		"blocks, twice as slow":    {queue{200, 0.35, true, 0}, 1, 1, 2},
		"blocks, all at once":      {queue{200, 1000, true, 0}, 1, 1, 1.1},
		"blocks, overloaded":       {queue{200, 1.5, true, 0}, 1, 1, 1.1},
		"blocks, a short run":      {queue{60, 0.5, false, 0}, 1, 1, 1.1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(7, 0))
			estimates := make([][]estimate, len(figures))
			for range trials {
				var cut []figure
				if test.baseRuns == 1 {
					cut = figures
				}
				base, new := test.side(random, test.baseRuns, 1, cut), test.side(random, test.newRuns, test.slowness, cut)
				for i, f := range figures {
					estimates[i] = append(estimates[i], estimateFigure(f, base, new))
				}
			}
			for i, f := range figures {
				covered, width := coverage(estimates[i])
				t.Logf("%s: covered in %d of %d, at %.1f times the least width", f.key, covered, trials, width)
				if covered < trials*93/100 {
					t.Errorf("%s: covered in only %d of %d", f.key, covered, trials)
				}
				// An endless interval would cover everything.
				if f.rate == nil && width > 3 {
					t.Errorf("%s: %.1f times as wide as it need be", f.key, width)
				}
			}
		})
	}
}

// coverage counts the intervals that hold the truth, and sets their mean width
// against that of an interval made by someone who knows the noise.
func coverage(estimates []estimate) (covered int, width float64) {
	var truth, variance float64
	for _, e := range estimates {
		truth += math.Log(e.new/e.base) / trials
	}
	for _, e := range estimates {
		value := e.change
		if want := e.base * math.Exp(truth); value.low <= want && want <= value.high {
			covered++
		}
		variance += math.Pow(math.Log(e.new/e.base)-truth, 2) / trials
		width += math.Log(value.high/value.low) / 2 / trials
	}
	return covered, width / (1.96 * math.Sqrt(variance))
}

func noisyRuns(random *rand.Rand, runs int, value, noise float64) Source {
	var source Source
	for range runs {
		source.results = append(source.results, &result{numbers: map[string]float64{
			"completed": 100, "p99_ttft_ms": value * (1 + noise*random.NormFloat64()),
		}})
	}
	return source
}

func TestVerdictsOverManyTrials(t *testing.T) {
	options := failIf(t, "p99_ttft_ms>+10%")
	for name, test := range map[string]struct {
		slowness    float64
		verdict     Verdict
		least, most int
	}{
		"a 20% slowdown is caught":         {1.2, Worse, 900, 1000},
		"no change passes":                 {1, NotWorse, 900, 1000},
		"no change is not called worse":    {1, Worse, 0, 1},
		"on the limit nothing can be said": {1.1, Inconclusive, 930, 1000},
	} {
		random, count := rand.New(rand.NewPCG(11, 0)), 0
		for range trials {
			if mustCompare(t, noisyRuns(random, 3, 100, 0.02), noisyRuns(random, 3, 100*test.slowness, 0.02), options).Verdict == test.verdict {
				count++
			}
		}
		t.Logf("%s: %s in %d of %d", name, test.verdict, count, trials)
		if count < test.least || count > test.most {
			t.Errorf("%s: %s in %d of %d", name, test.verdict, count, trials)
		}
	}
}

func TestTheRunsAdvisedDecide(t *testing.T) {
	const noise, slowness = 0.08, 1.2
	known := estimate{logs: true, new: 100 * slowness, runs: 3}
	runs := known.runsToDecide(110, 2*noise*noise)
	random, decided := rand.New(rand.NewPCG(13, 0)), 0
	for range 200 {
		if mustCompare(t, noisyRuns(random, runs, 100, noise), noisyRuns(random, runs, 100*slowness, noise), failIf(t, "p99_ttft_ms>+10%")).Verdict == Worse {
			decided++
		}
	}
	if decided < 150 || decided > 190 {
		t.Errorf("%d runs decided %d of 200, want about four in five", runs, decided)
	}
}

func TestIntervalsEqualSciPys(t *testing.T) {
	printed, err := exec.Command(testenv.Python(t), "-c", `
import json, numpy
from scipy import stats
welch = stats.ttest_ind(numpy.log([130, 118, 160, 125]), numpy.log([100, 104, 97]), equal_var=False).confidence_interval()
print(json.dumps([*(numpy.exp(welch) - 1), *stats.t.ppf(0.975, [0.75, 1, 2, 2.7, 4, 19, 198]), *stats.t.ppf(0.975, 1 + numpy.arange(1000) ** 2 / 97)]))`).Output()
	var want []float64
	if err != nil || json.Unmarshal(printed, &want) != nil {
		t.Fatalf("python: %v: %s", err, printed)
	}
	file := func(values ...int) Source {
		text := ""
		for _, v := range values {
			text += fmt.Sprintf(`{"duration": 1, "completed": 1, "p99_ttft_ms": %d}`, v)
		}
		return resultFile(t, text)
	}
	row := mustCompare(t, file(100, 104, 97), file(130, 118, 160, 125), Options{}).Rows[0]
	got := []float64{float64(row.Low), float64(row.High)}
	for _, freedom := range []float64{0.75, 1, 2, 2.7, 4, 19, 198} {
		got = append(got, tQuantile(freedom))
	}
	// Welch's degrees of freedom are seldom whole.
	for i := range 1000 {
		got = append(got, tQuantile(1+float64(i*i)/97))
	}
	for i := range want {
		if !(math.Abs(got[i]/want[i]-1) < 1e-6) {
			t.Errorf("value %d is %v, want %v", i, got[i], want[i])
		}
	}
}
