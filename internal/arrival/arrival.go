// Package arrival draws the send times of requests that have none of their own.
// A seed gives the times that `vllm bench serve` draws from it.
package arrival

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"time"
)

// A Pattern says how requests arrive. The zero Pattern sends all at once.
type Pattern struct {
	// Rate is in requests a second. 0 and +Inf mean all at once. With a Ramp it is
	// the rate of the first request.
	Rate float64
	// Burstiness is the shape of the gamma distribution of the gaps: 1 (or 0) is a
	// Poisson process, less is burstier, more is smoother and +Inf is constant.
	Burstiness float64
	// Ramp moves the rate to EndRate by the request's index, not by time.
	Ramp    Ramp
	EndRate float64
	Seed    uint32
}

// A Ramp is the curve along which the rate rises.
type Ramp string

// The ramps. The empty one keeps the rate constant.
const (
	Linear      Ramp = "linear"
	Exponential Ramp = "exponential"
)

// horizon keeps every time, looped or slowed, far inside a time.Duration.
const horizon = 20 * 365 * 24 * time.Hour

// Times returns the times of n requests, in order. It holds none in memory, and
// every pass gives the same. Only the call itself, which draws them all once, heeds ctx.
func (p Pattern) Times(ctx context.Context, n int) (iter.Seq[time.Duration], error) {
	if err := p.check(); err != nil {
		return nil, err
	}
	last := 0.0
	for last = range p.sums(n) {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
	// Without a ramp the times are stretched so that the rate is exactly as asked,
	// whatever the seed.
	scale := 1.0
	if p.Ramp == "" && n > 0 && p.Rate > 0 && !math.IsInf(p.Rate, 1) {
		if last == 0 {
			return nil, fmt.Errorf("a burstiness of %g is too small: every gap comes out as 0", p.Burstiness)
		}
		scale = float64(n) / p.Rate / last
	}
	if !(last*scale <= horizon.Seconds()) {
		return nil, fmt.Errorf("%d requests at %g a second would take more than 20 years", n, p.Rate)
	}
	return func(yield func(time.Duration) bool) {
		for sum := range p.sums(n) {
			if !yield(time.Duration(math.Round(sum*scale*1e6)) * time.Microsecond) {
				return
			}
		}
	}, nil
}

func (p Pattern) check() error {
	switch {
	case !(p.Rate >= 0):
		return errors.New("the request rate must be above 0")
	case !(p.Burstiness >= 0):
		return errors.New("the burstiness must be above 0")
	case p.Ramp == "":
		return nil
	case p.Ramp != Linear && p.Ramp != Exponential:
		return fmt.Errorf("the ramp %q is neither linear nor exponential", p.Ramp)
	case p.Rate == 0 || !(p.EndRate >= p.Rate) || math.IsInf(p.EndRate, 1):
		return errors.New("a ramp needs a first rate above 0 and a last rate that is no lower")
	}
	return nil
}

// sums yields the running sums of n gaps, in seconds.
func (p Pattern) sums(n int) iter.Seq[float64] {
	return func(yield func(float64) bool) {
		random := newGenerator(p.Seed)
		sum := 0.0
		for i := range n {
			switch rate := p.RateOf(i, n); {
			case rate == 0 || math.IsInf(rate, 1):
			case math.IsInf(p.Burstiness, 1):
				sum += 1 / rate
			case p.Burstiness == 0:
				sum += random.exponential() / rate
			default:
				sum += random.gamma(p.Burstiness) / (rate * p.Burstiness)
			}
			if !yield(sum) {
				return
			}
		}
	}
}

// RateOf returns the rate at which request i of n arrives.
func (p Pattern) RateOf(i, n int) float64 {
	progress := float64(i) / float64(max(n-1, 1))
	switch p.Ramp {
	case Linear:
		return p.Rate + (p.EndRate-p.Rate)*progress
	case Exponential:
		return p.Rate * math.Pow(p.EndRate/p.Rate, progress)
	}
	return p.Rate
}
