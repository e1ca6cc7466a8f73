package steps

import (
	"math"
	"slices"
	"time"
)

// Fit fits a profile to the times for which window is true, or to all if it is nil.
// It leaves the model, the upstream and the cache's size to the caller.
// Its error is a *Refusal.
func (r *Recording) Fit(known Limits, window func(time.Time) bool) (Profile, error) {
	r.finish()
	in := r.window(window)
	if err := r.checkRequests(in); err != nil {
		return Profile{}, err
	}
	shared, err := r.checkSteps(in)
	if err != nil {
		return Profile{}, err
	}
	p := Profile{TokensPerFrame: r.tokensPerFrame, CacheTokens: limit(known.CacheTokens, 0, 0)}
	whole := r.withoutEdges(in)
	var f fit
	// The budget is read from the costs, and then tells how many steps were not seen.
	budget := known.BatchTokens
	var a *attribution
	for range 3 {
		if f, err = fitRows(r.rows(whole, budget, a)); err != nil {
			return Profile{}, err
		}
		p.Costs = f.costs.costs()
		a = r.attribute(p.Costs)
		p.Seen = r.seenIn(in, a)
		p.BatchTokens = limit(known.BatchTokens, r.inferBudget(whole, a), assumedBudget(p.Seen))
		p.Slots = limit(known.Slots, r.inferSlots(whole, a, p), 0)
		p.Costs.Request, p.Costs.RequestToken = r.fitDelay(whole, a, p)
		budget = p.BatchTokens.Value
	}
	if !shared && p.Slots.Value != 1 {
		return Profile{}, refuse(TooLittle, "requests hardly ever ran at the same time, so the cost of one more stream is unknown")
	}
	if err := checkVariety(f.rows); err != nil && p.Slots.Value != 1 {
		return Profile{}, err
	}
	if p.BatchTokens.Source != Assumed {
		p.Seen.Prompt = min(p.Seen.Prompt, budget) // it was told from noisy times
	}
	p.Fast, p.Slow = f.spread()
	return p, nil
}

const (
	// parts is the number of stretches of equal busy time whose speeds are compared.
	parts = 8
	// momentRows is a stretch over which the engine's speed is taken to be the same, and
	// mostShared keeps some weight on the differences between such moments.
	momentRows = 8
	mostShared = 0.95
	// worstRowError is how far off the median row may be.
	worstRowError = 0.3
	// leastSpread is for what the model leaves out, however well it fits.
	leastSpread = 0.03
	// nextOfFour is how many standard deviations of four normal samples hold a fifth 9 times
	// in 10: Student's t times √(1 + 1/4). Their own extremes would hold it only 6 times.
	nextOfFour = 2.63
)

// A fit holds the costs, and what it takes to judge them.
type fit struct {
	rows  []row
	costs vector
	// parts has the equations of each stretch, and without the costs when it is left out.
	parts   [parts]normal
	without [parts]vector
}

func fitRows(rows []row) (fit, error) {
	prompts := 0
	for i := range rows {
		if rows[i].work[termPrompt] > 0 {
			prompts++
		}
	}
	if len(rows) < 2*parts || prompts < 5 {
		return fit{}, refuse(TooLittle, "too few stretches of steps had work that is known: %d, and %d with a prompt", len(rows), prompts)
	}
	f := fit{rows: rows}
	allowed := termSet(1<<terms - 1)
	f.refit(allowed)
	// A term that the data cannot tell from the others would be noise, which a prediction
	// for another load multiplies.
	for _, term := range []int{termRequestToken, termDepth, termContext} {
		if f.costs[term] <= 1.5*f.standardError(func(v *vector) float64 { return v[term] }) {
			allowed &^= 1 << term
			f.refit(allowed)
		}
	}
	if off := f.medianError(); off > worstRowError {
		return fit{}, refuse(PoorFit, "streams and prompts do not explain how long the steps took (the median is %.0f%% off), "+
			"as when other traffic reaches the engine or its speed changes", 100*off)
	}
	return f, nil
}

// refit is iteratively reweighted least squares. A row's variance is taken to grow with
// its length, so that the fitted times add up to the real ones: a queue feels the mean
// and not the median. Only rows that are far off count for less.
//
// Requests pile up whenever the machine is slow, so full steps would look dearer than
// they are. Each moment therefore has a speed of its own, as a random effect: taking away
// a share of the moment's sum leaves mostly the differences between its own rows.
func (f *fit) refit(allowed termSet) {
	for range 4 {
		far := max(0.1, 4*f.medianError())
		var total, done float64
		for i := range f.rows {
			total += f.expected(&f.rows[i])
		}
		f.parts = [parts]normal{}
		shared := f.sharedError()
		for moment := range slices.Chunk(f.rows, momentRows) {
			part := &f.parts[min(parts-1, int(parts*done/total))]
			var sum row
			var sumExpected float64
			for i := range moment {
				row := &moment[i]
				expected, trust := f.expected(row), 1.0
				if off := math.Abs(row.ms/expected - 1); off > far {
					trust = far / off
				}
				part.add(&row.work, row.ms, trust/expected)
				for term, work := range row.work {
					sum.work[term] += trust * work
				}
				sum.ms, sumExpected, done = sum.ms+trust*row.ms, sumExpected+trust*expected, done+expected
			}
			part.add(&sum.work, sum.ms, -shared/sumExpected)
		}
		f.costs = f.solveWithout(-1, allowed)
	}
	for part := range parts {
		f.without[part] = f.solveWithout(part, allowed)
	}
}

// sharedError returns the share of a moment's error that is due to the engine's speed
// just then, and not to the noise of its rows.
func (f *fit) sharedError() float64 {
	var within, between []float64
	for moment := range slices.Chunk(f.rows, momentRows) {
		var took, expected, squares float64
		for i := range moment {
			took, expected = took+moment[i].ms, expected+f.expected(&moment[i])
		}
		for i := range moment {
			ms := f.expected(&moment[i])
			off := moment[i].ms - ms*took/expected
			squares += off * off / ms
		}
		within = append(within, squares/float64(max(1, len(moment)-1)))
		between = append(between, (took-expected)*(took-expected)/expected)
	}
	// 0.455 is the median of the square of a standard normal variable.
	noise, all := quantile(within, 0.5), quantile(between, 0.5)/0.455
	if all <= noise {
		return 0
	}
	return min(mostShared, 1-noise/all)
}

// expected is the row's fitted time, or its real one before there is a fit.
func (f *fit) expected(row *row) float64 {
	if ms := f.costs.dot(&row.work); ms > 0 {
		return ms
	}
	return row.ms
}

func (f *fit) solveWithout(part int, allowed termSet) vector {
	var n normal
	for i := range f.parts {
		if i != part {
			n.merge(&f.parts[i])
		}
	}
	return n.solve(allowed)
}

func (f *fit) medianError() float64 {
	stride := 1 + len(f.rows)/4096
	var errors []float64
	for i := 0; i < len(f.rows); i += stride {
		errors = append(errors, math.Abs(f.rows[i].ms/f.expected(&f.rows[i])-1))
	}
	return quantile(errors, 0.5)
}

func (f *fit) standardError(of func(*vector) float64) float64 {
	var values [parts]float64
	for i := range values {
		values[i] = of(&f.without[i])
	}
	return jackknifeError(values[:])
}

// spread returns the factors on the costs that cover how the engine's speed drifted, and
// how unsure the fit is of a load with fuller steps than it saw.
func (f *fit) spread() (fast, slow float64) {
	var all vector
	var total float64
	for i := range f.rows {
		total += f.expected(&f.rows[i])
		for term, work := range f.rows[i].work {
			all[term] += work
		}
	}
	var took, expected [parts]float64
	var done float64
	for i := range f.rows {
		part, ms := min(parts-1, int(parts*done/total)), f.expected(&f.rows[i])
		took[part], expected[part], done = took[part]+f.rows[i].ms, expected[part]+ms, done+ms
	}
	// A quarter of the capture at a time, as a whole run's speed varies less than a moment's.
	var squares float64
	for i := 0; i < parts; i += 2 {
		if ms := expected[i] + expected[i+1]; ms > 0 {
			squares += math.Pow(math.Log((took[i]+took[i+1])/ms), 2)
		}
	}
	drift := nextOfFour * math.Sqrt(squares/3)
	all[termStep] /= 3
	all[termRequest], all[termRequestToken] = 0, 0
	unsure := math.Hypot(leastSpread, f.standardError(func(v *vector) float64 { return v.dot(&all) })/max(1e-9, f.costs.dot(&all)))
	slow = math.Exp(math.Hypot(drift, unsure))
	return 1 / slow, slow
}
