package steps

import (
	"math"
	"slices"
)

// The terms of a fit, by the Costs that they give.
const (
	termStep = iota
	termStream
	termPrompt
	termRequest
	termContext
	termDepth
	termRequestToken
	terms
)

type vector [terms]float64

func (v *vector) dot(w *vector) (sum float64) {
	for i := range v {
		sum += v[i] * w[i]
	}
	return sum
}

func (v *vector) costs() Costs {
	return Costs{
		Step: v[termStep], Stream: v[termStream], Context: v[termContext], Prompt: v[termPrompt], Depth: v[termDepth],
		Request: v[termRequest], RequestToken: v[termRequestToken],
	}
}

// A termSet has a bit for each term.
type termSet uint

func (s termSet) has(term int) bool { return s&(1<<term) != 0 }

// normal holds the normal equations of weighted least squares.
type normal struct {
	xx [terms]vector
	xy vector
}

func (n *normal) add(x *vector, y, weight float64) {
	for i, xi := range x {
		if xi == 0 {
			continue
		}
		n.xy[i] += weight * xi * y
		for j, xj := range x {
			n.xx[i][j] += weight * xi * xj
		}
	}
}

func (n *normal) merge(other *normal) {
	for i := range terms {
		n.xy[i] += other.xy[i]
		for j := range terms {
			n.xx[i][j] += other.xx[i][j]
		}
	}
}

// solve returns the best fit in which no cost is negative. With so few terms, trying
// every subset is exact and quick.
func (n *normal) solve(allowed termSet) vector {
	var best vector
	var most float64
	for set := allowed; set > 0; set = (set - 1) & allowed {
		v, ok := n.solveFor(set)
		// At a least-squares solution, this is by how much the squared error fell.
		if gain := v.dot(&n.xy); ok && slices.Min(v[:]) >= 0 && gain > most {
			best, most = v, gain
		}
	}
	return best
}

// solveFor is Gauss-Jordan elimination, which needs no pivoting on normal equations.
// It fails if a term is all but a combination of the others.
func (n *normal) solveFor(set termSet) (vector, bool) {
	a, b := n.xx, n.xy
	for i := range terms {
		if !set.has(i) {
			continue
		}
		if a[i][i] <= 1e-6*n.xx[i][i] {
			return vector{}, false
		}
		for j := range terms {
			if j == i || !set.has(j) {
				continue
			}
			f := a[j][i] / a[i][i]
			b[j] -= f * b[i]
			for k := range terms {
				a[j][k] -= f * a[i][k]
			}
		}
	}
	var v vector
	for i := range terms {
		if set.has(i) {
			v[i] = b[i] / a[i][i]
		}
	}
	return v, true
}

// quantile sorts the values. It is 0 if there are none.
func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[int(q*float64(len(values)-1)+0.5)]
}

// jackknifeError is the standard error of an estimate, given its values with each part
// of the data left out in turn.
func jackknifeError(values []float64) float64 {
	n := float64(len(values))
	var mean, squares float64
	for _, v := range values {
		mean += v / n
	}
	for _, v := range values {
		squares += (v - mean) * (v - mean)
	}
	return math.Sqrt(squares * (n - 1) / n)
}
