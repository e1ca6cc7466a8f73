package compare

import (
	"math"
	"slices"
)

// An estimate is one figure on both sides, with its noise.
type estimate struct {
	// logs says that the noise is of logarithms, which it is unless a value is 0.
	logs      bool
	base, new float64
	// change is the interval of the change, applied to the base's value. alone is
	// that of new itself.
	change, alone interval
	// These are the variances that one run a side would give those two.
	changeVariance, aloneVariance float64
	// runs is the smaller number of runs.
	runs int
	// drifts says that the blocks resemble their neighbours more than the
	// interval can allow for.
	drifts bool
}

// A series is one side's values of a figure, one for each run.
type series struct {
	values []float64
	center float64
	// blocks are those of the first run, in the unit of the noise.
	blocks deviations
}

func estimateFigure(f figure, base, new *input) estimate {
	if f.key == werKey && base.isReference {
		return estimateAgainstRecording(f, new)
	}
	return estimateValues(f, base.runValues(f), new.runValues(f), base.blocks, new.blocks)
}

// estimateValues takes each run's value, and the blocks of the first runs, which may be nil.
func estimateValues(f figure, baseValues, newValues []float64, base, new *blocks) estimate {
	e := estimate{logs: !slices.Contains(baseValues, 0) && !slices.Contains(newValues, 0), runs: min(len(baseValues), len(newValues))}
	a, b := e.series(f, baseValues, base), e.series(f, newValues, new)
	e.base, e.new = a.center, b.center
	alone := b.noise()
	e.alone, e.aloneVariance = e.around(alone), alone.variance*float64(len(b.values))
	switch {
	case e.runs == 0:
		e.change = e.around(unknownNoise)
	case e.runs > 1:
		e.change = e.around(a.noise().plus(alone))
		e.changeVariance = sampleVariance(a.values) + sampleVariance(b.values)
	default:
		e.pairBlocks(a.blocks, b.blocks)
		if e.logs && a.blocks.piledUp() && b.blocks.piledUp() {
			e.allowForBacklog(base, new)
		}
		e.allowForRuns(a.values)
		e.allowForRuns(b.values)
	}
	return e
}

// pairBlocks sets each block against the other side's, since the same stretch of
// a trace is hard on both.
func (e *estimate) pairBlocks(base, new deviations) {
	within, drifts := blockNoise(new.minus(base))
	e.change, e.changeVariance, e.drifts = e.around(within), within.variance, drifts

	// A queue makes a change uneven, which shows as noise in both directions. But
	// if every short block moved one way, the whole moved at least as far as the
	// block that moved least.
	changes := slices.DeleteFunc(difference(base.levels, new.levels), math.IsNaN)
	if !e.logs || len(changes) < fineBlocks {
		return
	}
	if least := e.new * math.Exp(min(slices.Min(changes), 0)); least > e.base {
		e.change.low = max(e.change.low, least)
	}
	if most := e.new * math.Exp(max(slices.Max(changes), 0)); most < e.base {
		e.change.high = min(e.change.high, most)
	}
}

// allowForRuns takes a side's single run to be as noisy as the other side's
// several, where that is more than its blocks show.
func (e *estimate) allowForRuns(values []float64) {
	n := float64(len(values))
	if n < 2 {
		return
	}
	variance := sampleVariance(values)
	e.widen(noise{variance * (1 + 1/n), n - 1}, 2*variance)
}

// leastBacklog is the share of a run that its last requests must have waited for
// the queue to count as one that never empties.
const leastBacklog = 0.15

// allowForBacklog is for a queue that never empties. A wait is then the sum of all
// the work before it, less the time that had passed, so the blocks share their
// errors and cannot show them. The pace of completions can. Twice its variance is
// that of the work before the median request.
func (e *estimate) allowForBacklog(base, new *blocks) {
	completions := figure{rate: rates["request_throughput"]}
	pace, _ := blockNoise(new.deviations(completions, 1).minus(base.deviations(completions, 1)))
	if math.IsNaN(pace.variance) {
		e.drifts = true
	} else if backlog := min(base.backlog(), new.backlog()); backlog > leastBacklog {
		pace.variance *= 2 / (backlog * backlog)
		e.widen(pace, pace.variance)
	}
}

func (e *estimate) widen(n noise, runVariance float64) {
	other := e.around(n)
	e.change = interval{min(e.change.low, other.low), max(e.change.high, other.high)}
	e.changeVariance = max(e.changeVariance, runVariance)
}

func (e estimate) series(f figure, values []float64, b *blocks) series {
	s := series{values: values, center: math.NaN()}
	if len(values) == 0 {
		return s
	}
	first := values[0]
	if e.logs {
		// Relative to the first, so that equal values come back unrounded.
		for i, v := range values {
			values[i] = math.Log(v / first)
		}
		s.center = first * math.Exp(mean(values))
	} else {
		s.center = mean(values)
	}
	if b == nil {
		return s
	}
	s.blocks = b.deviations(f, first)
	for _, cut := range [][]float64{s.blocks.coarse, s.blocks.fine} {
		for i := 0; e.logs && i < len(cut); i++ {
			cut[i] /= first
		}
	}
	return s
}

func (s series) noise() noise {
	if n := float64(len(s.values)); n > 1 {
		return noise{sampleVariance(s.values) / n, n - 1}
	}
	within, _ := blockNoise(s.blocks)
	return within
}

// around gives the interval for the new value under some noise.
func (e estimate) around(n noise) interval {
	halfWidth := n.halfWidth()
	if e.logs {
		return interval{e.new * math.Exp(-halfWidth), e.new * math.Exp(halfWidth)}
	}
	return interval{max(e.new-halfWidth, 0), e.new + halfWidth}
}

// Bounds on the advice of how many runs to make.
const (
	fewestRuns = 3
	// MostRuns stands for that many or more.
	MostRuns = 100
)

// runsToDecide estimates how many runs a side would put the threshold outside
// the interval four times in five, if the figures stay as measured.
func (e estimate) runsToDecide(threshold, runVariance float64) int {
	margin := math.Abs(e.new - threshold)
	if e.logs {
		margin = math.Abs(math.Log(e.new / threshold))
	}
	const fourInFive = 0.84
	for runs := max(e.runs+1, fewestRuns); runs < MostRuns; runs++ {
		n := float64(runs)
		if math.IsNaN(runVariance) || (tQuantile(n-1)+fourInFive)*math.Sqrt(runVariance/n) < margin {
			return runs
		}
	}
	return MostRuns
}
