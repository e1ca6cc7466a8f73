package sweep

import (
	"math"

	"github.com/tokentape/tokentape/internal/load"
)

const (
	// stride is the factor between loads. It can be large, as a failing step ends early.
	stride = 4
	// precision is the ratio of the lowest failed load to the highest passed one
	// at which the search ends.
	precision = 1.05
	maxSteps  = 24
)

// search multiplies or divides start until one load passes and another fails,
// and then bisects between them. It tries no load under floor, and after the first
// only those that round gives.
func search(start, floor float64, round func(float64) float64, try func(load float64) (passed bool, err error)) error {
	passes, fails := 0.0, math.Inf(1)
	load := start
	for range maxSteps {
		passed, err := try(load)
		if err != nil {
			return err
		}
		if passed {
			passes = load
		} else {
			fails = load
		}
		switch {
		case fails <= passes*precision || passes == 0 && fails <= floor:
			return nil
		case passes == 0:
			load = max(round(fails/stride), floor)
		case math.IsInf(fails, 1):
			load = round(passes * stride)
		default:
			load = round(math.Sqrt(passes * fails))
		}
		if load == passes || load == fails {
			return nil
		}
	}
	return nil
}

func wholeUsers(users float64) float64 { return min(math.Round(users), load.MaxUsers) }
