package bench

import (
	"math/bits"

	"gonum.org/v1/gonum/mathext/prng"
)

// pyRandom draws what Python's random module does after random.seed, which is
// how a seed comes to select the same prompts here as in vLLM.
type pyRandom struct{ twister *prng.MT19937 }

func newPyRandom(seed uint32) pyRandom {
	twister := prng.NewMT19937()
	twister.SeedFromKeys([]uint32{seed})
	return pyRandom{twister}
}

// below is the index that random.choice takes from n items.
func (r pyRandom) below(n int) int {
	for unused := bits.LeadingZeros32(uint32(n)); ; {
		if drawn := int(r.twister.Uint32() >> unused); drawn < n {
			return drawn
		}
	}
}

// shuffle is random.seed followed by random.shuffle.
func shuffle[T any](items []T, seed uint32) {
	random := newPyRandom(seed)
	for i := len(items) - 1; i > 0; i-- {
		j := random.below(i + 1)
		items[i], items[j] = items[j], items[i]
	}
}
