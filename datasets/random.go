package datasets

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/dustin/go-humanize/english"
)

// randomKind follows the dataset of that name in vLLM's benchmark client.
var randomKind = &kind{name: "random", generate: generateRandom, read: readGenerated}

func generateRandom(o Synthetic, v vocabulary) (*generator, error) {
	inputLen := cmp.Or(o.InputLen, 1024) - v.SpecialCount()
	if inputLen < 0 || inputLen+o.PrefixLen < 1 {
		return nil, fmt.Errorf("the input length leaves no room for text, as the model adds %s to a prompt; raise --input-len",
			english.Plural(v.SpecialCount(), "token", ""))
	}
	random := o.stream(prefixStream)
	_, prefix := v.fit(random, v.draw(random, o.PrefixLen))

	return &generator{count: o.Count, sample: func(number int, s *Sample) {
		random := o.stream(number)
		s.OutputTokens = max(spread(random, o.OutputLen, o.OutputRange), 1)
		ids := v.draw(random, max(spread(random, inputLen, o.InputRange), 1-len(prefix)))
		// Runs from a few hundred words would soon repeat, and hit the prefix cache.
		if o.Tokenizer != nil {
			offset := random.IntN(len(v.ordinary)) + number
			for i := range ids {
				ids[i] = v.ordinary[(offset+i)%len(v.ordinary)]
			}
		}
		v.prompt(random, slices.Concat(prefix, ids), s)
	}}, nil
}

// spread draws a length evenly from within a share of n either way.
func spread(random *rand.Rand, n int, share float64) int {
	low, high := math.Floor(float64(n)*(1-share)), math.Ceil(float64(n)*(1+share))
	return int(low) + random.IntN(int(high-low)+1)
}
