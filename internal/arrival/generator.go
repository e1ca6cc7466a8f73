package arrival

import (
	"math"

	"gonum.org/v1/gonum/mathext/prng"
)

// A generator draws the numbers that NumPy's legacy generator does after
// numpy.random.seed. That fixes each method, and the order of its draws.
type generator struct {
	bits *prng.MT19937
	// The polar method makes two normal values at a time.
	spare    float64
	hasSpare bool
}

func newGenerator(seed uint32) *generator {
	bits := prng.NewMT19937()
	bits.Seed(uint64(seed))
	return &generator{bits: bits}
}

func (g *generator) uniform() float64 {
	high, low := uint64(g.bits.Uint32()>>5), uint64(g.bits.Uint32()>>6)
	return float64(high<<26|low) / (1 << 53)
}

func (g *generator) exponential() float64 { return -math.Log(1 - g.uniform()) }

func (g *generator) normal() float64 {
	if g.hasSpare {
		g.hasSpare = false
		return g.spare
	}
	for {
		x, y := 2*g.uniform()-1, 2*g.uniform()-1
		if square := x*x + y*y; square > 0 && square < 1 {
			factor := math.Sqrt(-2 * math.Log(square) / square)
			g.spare, g.hasSpare = factor*x, true
			return factor * y
		}
	}
}

// gamma draws from the gamma distribution of scale 1.
func (g *generator) gamma(shape float64) float64 {
	switch {
	case shape == 1:
		return g.exponential()
	case shape < 1:
		return g.smallGamma(shape)
	}
	// Marsaglia and Tsang's method.
	d := shape - 1.0/3
	c := 1 / math.Sqrt(9*d)
	for {
		x := g.normal()
		root := 1 + c*x
		if root <= 0 {
			continue
		}
		v, u := root*root*root, g.uniform()
		if u < 1-0.0331*x*x*x*x || math.Log(u) < x*x/2+d*(1-v+math.Log(v)) {
			return d * v
		}
	}
}

// smallGamma draws by rejection from a power law below 1 and an exponential
// tail above it.
func (g *generator) smallGamma(shape float64) float64 {
	for {
		u, bound := g.uniform(), g.exponential()
		if u > 1-shape {
			tail := -math.Log((1 - u) / shape)
			u, bound = 1-shape+shape*tail, bound+tail
		}
		if x := math.Pow(u, 1/shape); x <= bound {
			return x
		}
	}
}
