package compare

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/capture"
)

// A flaky engine fails a share of its requests.
type flaky struct {
	share float64
	// burst is the mean number that fail in a row, or 0 if each fails by itself.
	burst float64
	// betweenRuns is the noise in the logarithm of a whole run's share.
	betweenRuns float64
}

func (f flaky) runs(random *rand.Rand, count, requests int) []badCount {
	runs := make([]badCount, count)
	for i := range runs {
		share := min(f.share*math.Exp(f.betweenRuns*random.NormFloat64()), 0.5)
		begin, goOn := share, share
		if f.burst > 0 {
			begin, goOn = share/(1-share)/f.burst, 1-1/f.burst
		}
		chance := share
		for range requests {
			failed := random.Float64() < chance
			runs[i].add(failed)
			if chance = begin; failed {
				chance = goOn
			}
		}
	}
	return runs
}

func TestFailuresOverManyTrials(t *testing.T) {
	// One end of a 95% interval may be wrong 25 times in 1,000, give or take 10.
	const falseAlarms = 35
	for _, test := range []struct {
		name           string
		runs, requests int
		base, new      flaky
		least, most    int
	}{
		{"0.2% on both", 1, 300, flaky{share: 0.002}, flaky{share: 0.002}, 0, falseAlarms},
		{"2% on both", 1, 300, flaky{share: 0.02}, flaky{share: 0.02}, 0, falseAlarms},
		{"20% on both", 1, 300, flaky{share: 0.2}, flaky{share: 0.2}, 0, falseAlarms},
		{"2% on both", 3, 300, flaky{share: 0.02}, flaky{share: 0.02}, 0, falseAlarms},
		{"5% on both, in bursts of 5", 1, 300, flaky{0.05, 5, 0}, flaky{0.05, 5, 0}, 0, falseAlarms},
		{"5% on both, in bursts of 20", 1, 300, flaky{0.05, 20, 0}, flaky{0.05, 20, 0}, 0, falseAlarms},
		{"5% on both, in bursts of 20", 3, 300, flaky{0.05, 20, 0}, flaky{0.05, 20, 0}, 0, falseAlarms},
		{"5% on both, in bursts of 20", 1, 3000, flaky{0.05, 20, 0}, flaky{0.05, 20, 0}, 0, falseAlarms},
		{"5% on both, twice or half that by the run", 3, 1000, flaky{0.05, 0, 0.7}, flaky{0.05, 0, 0.7}, 0, falseAlarms},

		{"0 to 5%", 1, 200, flaky{}, flaky{share: 0.05}, 850, trials},
		{"0 to 5%", 1, 300, flaky{}, flaky{share: 0.05}, 950, trials},
		{"0 to 5%", 3, 300, flaky{}, flaky{share: 0.05}, 980, trials},
		{"0 to 0.5%", 1, 3000, flaky{}, flaky{share: 0.005}, 950, trials},
		{"2% to 10%", 1, 300, flaky{share: 0.02}, flaky{share: 0.1}, 900, trials},
		{"0 to 5%, in bursts of 5", 3, 1000, flaky{}, flaky{0.05, 5, 0}, 850, trials},
	} {
		random, verdicts := rand.New(rand.NewPCG(17, 0)), map[Verdict]int{}
		for range trials {
			verdicts[estimateRise(test.base.runs(random, test.runs, test.requests), test.new.runs(random, test.runs, test.requests)).Verdict]++
		}
		t.Logf("%s, %d x %d requests: %v", test.name, test.runs, test.requests, verdicts)
		if verdicts[Worse] < test.least || verdicts[Worse] > test.most {
			t.Errorf("%s: worse in %d of %d, want %d to %d", test.name, verdicts[Worse], trials, test.least, test.most)
		}
	}
}

// The values are worked out from SciPy's binomtest(k, n).proportion_ci(method="wilson").
func TestTheIntervalOfIndependentFailuresIsNewcombes(t *testing.T) {
	for _, test := range []struct {
		base, new badCount
		low, high float64
	}{
		{badCount{count: 48, requests: 80}, badCount{count: 56, requests: 70}, 0.0524, 0.3339},
		{badCount{count: 0, requests: 29}, badCount{count: 5, requests: 56}, -0.0381, 0.1926},
	} {
		if rise := estimateRise([]badCount{test.base}, []badCount{test.new}); !near(rise.Low, test.low) || !near(rise.High, test.high) {
			t.Errorf("%+v: got %+v", test, rise)
		}
	}
}

func failing(from, to int) func(int, *capture.Exchange) {
	return func(i int, x *capture.Exchange) {
		if from <= i && i < to {
			x.Outcome, x.Reply.Events = capture.Unreachable, nil
		}
	}
}

func TestVerdictsOnFailures(t *testing.T) {
	firstRunOnly := func(i int, x *capture.Exchange) {
		if x.Run == "run0 0" {
			every(10, capture.HTTPError)(i, x)
		}
	}
	for name, test := range map[string]struct {
		runs int
		edit func(int, *capture.Exchange)
		want Verdict
		says string
	}{
		"one":                     {1, failing(7, 8), NotWorse, "1 of 300, up from 0 of 300 (+0.33 points, 95% interval -0.96 to +1.87). That little may be chance."},
		"15 spread out":           {1, every(20, capture.HTTPError), Worse, "15 of 300, up from 0 of 300 (+5.00 points"},
		"15 in one burst":         {1, failing(100, 115), Inconclusive, "runs a side would decide"},
		"a burst in each of many": {8, failing(100, 115), Worse, "120 of 2400"},
		"dead from half way":      {1, failing(150, 300), Worse, "150 of 300"},
		"one bad run of three":    {3, firstRunOnly, Inconclusive, "30 of 900"},
	} {
		base, new := load{runs: test.runs, requests: 300}, load{runs: test.runs, requests: 300, edit: test.edit}
		c := mustCompare(t, base.source(), new.source(), failIf(t, "mean_ttft_ms>+10%"))
		if said := c.Reason + strings.Join(c.Notes, " "); c.Verdict != test.want || !strings.Contains(said, test.says) {
			t.Errorf("%s: %s: %s\nwant %s with %q", name, c.Verdict, said, test.want, test.says)
		}
	}
}
