package datasets

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/dustin/go-humanize/english"
)

// prefixRepetitionKind follows the dataset of that name in vLLM's benchmark
// client: each of a few prefixes opens equally many prompts, in shuffled order.
var prefixRepetitionKind = &kind{name: "prefix_repetition", generate: generatePrefixRepetition, read: readGenerated}

func generatePrefixRepetition(o Synthetic, v vocabulary) (*generator, error) {
	prefixes := make([]func() []int, min(cmp.Or(o.Prefixes, 10), o.Count+1))
	if o.Count < len(prefixes) {
		return nil, fmt.Errorf("%s fewer than the %d prefixes; raise --num-prompts, or lower --prefix-repetition-num-prefixes",
			english.Plural(o.Count, "prompt is", "prompts are"), cmp.Or(o.Prefixes, 10))
	}
	for i := range prefixes {
		prefixes[i] = sync.OnceValue(func() []int {
			random := o.stream(prefixStream - i)
			_, ids := v.fit(random, v.draw(random, cmp.Or(o.PrefixLen, 256)))
			return ids
		})
	}
	order := o.stream(orderStream).Perm(o.Count - o.Count%len(prefixes))

	return &generator{count: len(order), sample: func(number int, s *Sample) {
		random := o.stream(number)
		prefix := prefixes[order[number]%len(prefixes)]()
		v.prompt(random, slices.Concat(prefix, v.draw(random, cmp.Or(o.InputLen, 256))), s)
		s.OutputTokens = o.OutputLen
	}}, nil
}
