package arrival

// RateOf returns the rate at which request i of n arrives.
func (p Pattern) RateOf(i, n int) float64 { return p.rateAt(float64(i) / float64(max(n-1, 1))) }
