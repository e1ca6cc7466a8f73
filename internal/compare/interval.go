package compare

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// An interval holds the true value 95 times in 100. Its ends are NaN if nothing
// is known of the noise.
type interval struct{ low, high float64 }

func (i interval) times(factor float64) interval { return interval{i.low * factor, i.high * factor} }

// tQuantile is the multiple of a standard error that a 95% interval reaches.
func tQuantile(freedom float64) float64 {
	if !(freedom > 0) {
		return math.NaN()
	}
	return distuv.StudentsT{Sigma: 1, Nu: freedom}.Quantile(0.975)
}

// noise is the variance of an estimate, with its degrees of freedom.
type noise struct{ variance, freedom float64 }

var unknownNoise = noise{math.NaN(), math.NaN()}

func (n noise) reach() float64 { return tQuantile(n.freedom) * math.Sqrt(n.variance) }

// plus is the noise of a difference, by Welch and Satterthwaite.
func (n noise) plus(other noise) noise {
	sum := n.variance + other.variance
	if sum == 0 {
		return noise{0, n.freedom + other.freedom}
	}
	a, b := n.variance/sum, other.variance/sum
	return noise{sum, 1 / (a*a/n.freedom + b*b/other.freedom)}
}

// An estimate is one figure on both sides, with its noise.
type estimate struct {
	// logs says that the noise is of logarithms, which it is unless a value is 0.
	logs      bool
	base, new float64
	// change is the noise of new against base, and alone that of new itself.
	change, alone noise
	// runs is the smaller number of runs, and runVariance the variance of the
	// change between one run and another.
	runs        int
	runVariance float64
	// drifts says that the blocks resemble their neighbours more than the
	// interval can allow for.
	drifts bool
}

// A sample is one side's values of a figure.
type sample struct {
	values []float64
	center float64
	// blocks are those of the first run, in the unit of the noise.
	blocks deviations
}

func estimateFigure(f figure, base, new *Side) estimate {
	baseValues, newValues := base.runValues(f), new.runValues(f)
	e := estimate{logs: !slices.Contains(baseValues, 0) && !slices.Contains(newValues, 0), runs: min(len(baseValues), len(newValues))}
	a, b := e.sample(f, baseValues, base.blocks), e.sample(f, newValues, new.blocks)
	e.base, e.new, e.alone = a.center, b.center, b.noise()
	switch {
	case e.runs == 0:
		e.change = unknownNoise
	case e.runs > 1:
		e.change = a.noise().plus(b.noise())
		e.runVariance = stat.Variance(a.values, nil) + stat.Variance(b.values, nil)
	default:
		// The same stretch of a trace is hard on both sides. Pairing takes that out.
		e.change, e.drifts = blockNoise(deviations{difference(a.blocks.coarse, b.blocks.coarse), difference(a.blocks.fine, b.blocks.fine)})
		e.runVariance = e.change.variance
		// A single run is taken to be at least as noisy as those of the other side.
		for _, s := range []sample{a, b} {
			if n := float64(len(s.values)); n > 1 {
				between := noise{stat.Variance(s.values, nil) * (1 + 1/n), n - 1}
				if between.reach() > e.change.reach() {
					e.change, e.runVariance = between, 2*stat.Variance(s.values, nil)
				}
			}
		}
	}
	return e
}

func (e estimate) sample(f figure, values []float64, b *blocks) sample {
	s := sample{values: values, center: math.NaN()}
	if len(values) == 0 {
		return s
	}
	first := values[0]
	if e.logs {
		// Relative to the first, so that equal values come back unrounded.
		for i, v := range values {
			values[i] = math.Log(v / first)
		}
		s.center = first * math.Exp(stat.Mean(values, nil))
	} else {
		s.center = stat.Mean(values, nil)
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

func (s sample) noise() noise {
	if n := float64(len(s.values)); n > 1 {
		return noise{stat.Variance(s.values, nil) / n, n - 1}
	}
	within, _ := blockNoise(s.blocks)
	return within
}

func difference(base, new []float64) []float64 {
	if base == nil || new == nil {
		return nil
	}
	result := make([]float64, len(base))
	for i := range result {
		result[i] = new[i] - base[i]
	}
	return result
}

// maxMemory caps the allowance for a queue's memory where the whole run counts
// as a single observation.
const maxMemory = coarseBlocks

// blockNoise is the larger noise that the two cuts show, widened by how much each
// short block resembles the one before it.
func blockNoise(d deviations) (n noise, drifts bool) {
	coarse := slices.DeleteFunc(slices.Clone(d.coarse), math.IsNaN)
	fine := slices.DeleteFunc(slices.Clone(d.fine), math.IsNaN)
	if len(coarse) <= coarseBlocks/2 || len(fine) < fineBlocks/2 {
		return unknownNoise, false
	}
	n = sectioned(coarse)
	if other := sectioned(fine); other.reach() > n.reach() {
		n = other
	}
	// von Neumann's ratio estimates the correlation r of neighbours, and a series
	// with that correlation has (1+r)/(1-r) times the variance in its mean.
	steps := 0.0
	for i := 1; i < len(fine); i++ {
		steps += (fine[i] - fine[i-1]) * (fine[i] - fine[i-1])
	}
	if steps == 0 {
		return n, false
	}
	r := max(1-steps/(2*float64(len(fine)-1)*stat.Variance(fine, nil)), 0)
	memory := (1 + r) / (1 - r)
	n.variance *= min(memory, maxMemory)
	return n, memory > 2*maxMemory
}

func sectioned(deviations []float64) noise {
	squares, n := 0.0, float64(len(deviations))
	for _, d := range deviations {
		squares += d * d
	}
	return noise{squares / (n * (n - 1)), n - 1}
}

// around gives the interval for the new value under some noise. With the noise
// of the change, that is the interval for the change, carried to the base's value.
func (e estimate) around(n noise) interval {
	reach := n.reach()
	if e.logs {
		return interval{e.new * math.Exp(-reach), e.new * math.Exp(reach)}
	}
	return interval{max(e.new-reach, 0), e.new + reach}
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
