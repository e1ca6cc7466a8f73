package compare

import (
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/mathext"
)

// An interval holds the true value 95 times in 100. Its ends are NaN if nothing
// is known of the noise.
type interval struct{ low, high float64 }

func (i interval) times(factor float64) interval { return interval{i.low * factor, i.high * factor} }

// tQuantile is the multiple of a standard error that a 95% interval reaches.
func tQuantile(freedom float64) float64 {
	switch {
	case !(freedom > 0):
		return math.NaN()
	case freedom < MostRuns && freedom == math.Floor(freedom):
		return wholeQuantiles()[int(freedom)]
	default:
		return searchQuantile(freedom)
	}
}

// searchQuantile inverts P(|T| > t) = I(freedom/(freedom+t²); freedom/2, 1/2).
// gonum's stat and distuv would link in LAPACK for this.
func searchQuantile(freedom float64) float64 {
	x := mathext.InvRegIncBeta(freedom/2, 0.5, 0.05)
	return math.Sqrt(freedom * (1 - x) / x)
}

// wholeQuantiles spares the search for the degrees of freedom that recur.
var wholeQuantiles = sync.OnceValue(func() []float64 {
	quantiles := make([]float64, MostRuns)
	for freedom := 1; freedom < MostRuns; freedom++ {
		quantiles[freedom] = searchQuantile(float64(freedom))
	}
	return quantiles
})

func mean(values []float64) (sum float64) {
	for _, v := range values {
		sum += v
	}
	return sum / float64(len(values))
}

// sampleVariance subtracts the mean's rounding error, so that equal values give 0.
func sampleVariance(values []float64) float64 {
	center, n := mean(values), float64(len(values))
	var sum, squares float64
	for _, v := range values {
		sum, squares = sum+(v-center), squares+(v-center)*(v-center)
	}
	return (squares - sum*sum/n) / (n - 1)
}

// noise is the variance of an estimate, with its degrees of freedom.
type noise struct{ variance, freedom float64 }

var unknownNoise = noise{math.NaN(), math.NaN()}

func (n noise) halfWidth() float64 { return tQuantile(n.freedom) * math.Sqrt(n.variance) }

// plus is the noise of a difference, by Welch and Satterthwaite.
func (n noise) plus(other noise) noise {
	sum := n.variance + other.variance
	if sum == 0 {
		return noise{0, n.freedom + other.freedom}
	}
	a, b := n.variance/sum, other.variance/sum
	return noise{sum, 1 / (a*a/n.freedom + b*b/other.freedom)}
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

// maxInflation caps the allowance for a queue's memory where the whole run counts
// as a single observation.
const maxInflation = coarseBlocks

// blockNoise is the larger noise that the two cuts show, widened by how much each
// short block resembles the one before it.
func blockNoise(d deviations) (n noise, drifts bool) {
	coarse := slices.DeleteFunc(slices.Clone(d.coarse), math.IsNaN)
	fine := slices.DeleteFunc(slices.Clone(d.fine), math.IsNaN)
	if len(d.fine) == 0 && len(coarse) == coarseBlocks { // a few sessions have no short blocks
		return noiseOfMean(coarse), false
	}
	if len(coarse) <= coarseBlocks/2 || len(fine) < fineBlocks/2 {
		return unknownNoise, false
	}
	n = noiseOfMean(coarse)
	if other := noiseOfMean(fine); other.halfWidth() > n.halfWidth() {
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
	r := max(1-steps/(2*float64(len(fine)-1)*sampleVariance(fine)), 0)
	memory := func(r float64) float64 { return (1 + r) / (1 - min(r, 0.99)) }
	// So short a series understates r by about this much, which matters near saturation.
	bias := (1 + 3*r) / float64(len(fine))
	n.variance *= min(memory(r+bias), maxInflation)
	return n, memory(r) > 2*maxInflation
}

func noiseOfMean(deviations []float64) noise {
	squares, n := 0.0, float64(len(deviations))
	for _, d := range deviations {
		squares += d * d
	}
	return noise{squares / (n * (n - 1)), n - 1}
}
