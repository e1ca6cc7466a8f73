package compare

import (
	"fmt"
	"math"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// notableRise is a share of requests that is large enough to move a p99.
const notableRise = 0.01

const normalQuantile = 1.96

// A Rise is a growth in the share of requests that got no answer, or a bad one.
type Rise struct {
	// Kind is failed, gave_up, malformed or cut.
	Kind string
	Text string
	// Change is the new share less the base's, and Low and High are its 95% interval.
	Change, Low, High measure.Number
	// Verdict is Worse if the interval is above 0. Otherwise it is Inconclusive for
	// a point or more of unserved requests, and else NotWorse.
	Verdict    Verdict
	RunsNeeded int
}

// A badCount counts the requests of one run that went wrong in one way, a kind of Rise.
type badCount struct {
	count, requests int
	// positions are their places in the order of sending. A result file may lack them.
	positions []int32
	// sessionVariance is that of count, as the sessions show it. Answers have it in place of positions.
	sessionVariance float64
}

func (u *badCount) add(bad bool) {
	if bad {
		u.count, u.positions = u.count+1, append(u.positions, int32(u.requests))
	}
	u.requests++
}

func gaveUp(x *capture.Exchange) bool {
	_, left := measure.GaveUp(x)
	return left
}

func findRises(base, new *input) []Rise {
	var rises []Rise
	for _, kind := range []struct {
		name, what string
		base, new  []badCount
	}{
		{"failed", "More requests failed", base.failed, new.failed},
		{"gave_up", "More clients gave up before any output", base.gaveUp, new.gaveUp},
	} {
		rise := estimateRise(kind.base, kind.new)
		if !(rise.Change > 0) {
			continue
		}
		rises = append(rises, rise.named(kind.name, kind.what, kind.base, kind.new))
	}
	return rises
}

func (r Rise) named(kind, what string, base, new []badCount) Rise {
	a, b := sum(base), sum(new)
	r.Kind = kind
	r.Text = fmt.Sprintf("%s: %d of %d, up from %d of %d (%+.2f points, 95%% interval %+.2f to %+.2f).",
		what, b.count, b.requests, a.count, a.requests, 100*r.Change, 100*r.Low, 100*r.High)
	return r
}

func (r Rise) ofAnswers() bool { return r.Kind == malformedRise || r.Kind == cutRise }

// estimateRise gives Newcombe's interval for the difference of two shares, which
// holds at a count of 0, with every count divided by the dispersion.
func estimateRise(base, new []badCount) Rise { return estimateRiseAmong(1, base, new) }

// estimateRiseAmong gives one of tests intervals that hold together 95 times in 100.
func estimateRiseAmong(tests int, base, new []badCount) Rise {
	a, b := sum(base), sum(new)
	factor, quantile := dispersion(base, new)
	quantile *= widening(tests)
	before := wilson(a.share(), float64(a.requests)/factor, quantile)
	after := wilson(b.share(), float64(b.requests)/factor, quantile)
	change := b.share() - a.share()
	rise := Rise{
		Change:  measure.Number(change),
		Low:     measure.Number(change - math.Hypot(b.share()-after.low, before.high-a.share())),
		High:    measure.Number(change + math.Hypot(after.high-b.share(), a.share()-before.low)),
		Verdict: NotWorse,
	}
	switch {
	case rise.Low > 0:
		rise.Verdict = Worse
	case change >= notableRise-1e-12:
		perRun := float64(len(base))/float64(a.requests) + float64(len(new))/float64(b.requests)
		pooled := sum([]badCount{a, b}).share()
		rise.Verdict = Inconclusive
		rise.RunsNeeded = estimate{new: change, runs: min(len(base), len(new))}.runsToDecide(0, factor*pooled*(1-pooled)*perRun)
	}
	return rise
}

func sum(runs []badCount) (total badCount) {
	for _, run := range runs {
		total.count, total.requests = total.count+run.count, total.requests+run.requests
	}
	return total
}

func (u badCount) share() float64 { return float64(u.count) / float64(u.requests) }

// binomialVariance is the variance that the count would have if each request
// went wrong independently of the others.
func (u badCount) binomialVariance() float64 {
	if u.count == 0 {
		return 0
	}
	return float64(u.count) * (1 - u.share())
}

// wilson is the score interval of a share of n independent trials.
func wilson(share, n, quantile float64) interval {
	pull := quantile * quantile / n
	center, halfWidth := share+pull/2, math.Sqrt(pull*share*(1-share)+pull*pull/4)
	return interval{center - halfWidth, center + halfWidth}.times(1 / (1 + pull))
}

// dispersion says by what factor the counts vary more than those of independent
// requests, within runs or between them: about the length of a burst. The sides
// are pooled, since one without failures shows nothing of how they would come.
// quantile allows for how little a few runs tell of their variance.
func dispersion(sides ...[]badCount) (factor, quantile float64) {
	var within, between fraction
	var freedom float64
	for _, runs := range sides {
		for _, run := range runs {
			if run.sessionVariance > 0 {
				within.amount, within.per = within.amount+run.sessionVariance, within.per+run.binomialVariance()
			} else if run.count > 0 && len(run.positions) == run.count {
				within.amount, within.per = within.amount+run.blockVariance(), within.per+run.binomialVariance()
			}
		}
		if total, n := sum(runs), float64(len(runs)); n > 1 && total.binomialVariance() > 0 {
			for _, run := range runs {
				deviation := float64(run.count) - float64(run.requests)*total.share()
				between.amount += deviation * deviation * n / (n - 1)
			}
			between.per, freedom = between.per+total.binomialVariance(), freedom+n-1
		}
	}
	factor = 1
	if within.per > 0 {
		factor = max(factor, within.amount/within.per)
	}
	if !(between.amount > factor*between.per) {
		return factor, normalQuantile
	}
	// By Satterthwaite: only the part that the blocks do not explain is uncertain.
	ofRuns := between.amount / between.per
	uncertain := 1 - factor/ofRuns
	return ofRuns, tQuantile(min(freedom/(uncertain*uncertain), MostRuns))
}

// blockVariance is the variance of the run's count, as its blocks show it. The
// covariance of neighbours is in it, since a burst may lie across a boundary.
func (u badCount) blockVariance() float64 {
	blocks := min(fineBlocks, u.requests)
	if blocks < 2 {
		return 0
	}
	deviations := make([]float64, blocks)
	for _, position := range u.positions {
		deviations[int64(position)*int64(blocks)/int64(u.requests)]++
	}
	var squares, neighbours float64
	for i := range deviations {
		deviations[i] -= float64(u.count) / float64(blocks)
		squares += deviations[i] * deviations[i]
		if i > 0 {
			neighbours += deviations[i-1] * deviations[i]
		}
	}
	return (squares + 2*max(neighbours, 0)) * float64(blocks) / float64(blocks-1)
}
