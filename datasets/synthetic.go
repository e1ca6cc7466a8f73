package datasets

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/api/shape"
)

// Synthetic shapes a generated dataset. A zero stands for the default of
// vLLM's benchmark client. The random numbers are not vLLM's, so one seed gives
// different text in the two.
type Synthetic struct {
	// Count is the number of samples: 1,000.
	Count int
	// InputLen is the tokens of a prompt after its prefix: 1,024 for random, where
	// it includes those that the model adds, and 256 for prefix_repetition.
	InputLen int
	// OutputLen is the tokens of a reply: 128.
	OutputLen int
	// PrefixLen is the tokens of a shared prefix: none for random, and 256 for
	// prefix_repetition.
	PrefixLen int
	// Prefixes is how many different prefixes prefix_repetition has: 10.
	Prefixes int
	// InputRange and OutputRange spread random's lengths evenly by this share
	// either way. They are from 0 to below 1.
	InputRange, OutputRange float64
	// Seed decides all that is random.
	Seed uint64
	// Tokenizer gives the prompts their lengths. If nil they are made of common
	// English words, which most tokenizers count as one token each.
	Tokenizer Tokenizer
}

// Tokenizer is what synthetic prompts need of a model's tokenizer. It must be
// safe for concurrent use.
type Tokenizer interface {
	// Encode returns the ids of text, with none added.
	Encode(text string) []int
	Decode(ids []int) string
	// VocabSize is one more than the highest id.
	VocabSize() int
	IsSpecial(id int) bool
	// SpecialCount is how many tokens the model adds to a prompt.
	SpecialCount() int
}

const (
	defaultCount     = 1000
	defaultOutputLen = 128
	maxCount         = 100_000_000
)

// generator makes any of its samples from the sample's number alone, so that
// passes agree and an Index need hold none of them.
type generator struct {
	count  int
	sample func(number int, s *Sample)
}

func readGenerated(dec *rowDecoder, _ *row, s *Sample) error {
	dec.generator.sample(s.Row, s)
	return nil
}

func (d *Dataset) useGenerator(k *kind) error {
	o := d.options.Synthetic
	o.Count, o.OutputLen = cmp.Or(o.Count, defaultCount), cmp.Or(o.OutputLen, defaultOutputLen)
	v, err := newVocabulary(o)
	if err == nil {
		d.generator, err = k.generate(o, v)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", k.name, err)
	}
	d.kind = k
	d.rows = func(yield func(*row, error) bool) {
		r := &row{file: &file{name: k.name}}
		for range d.generator.count {
			if !yield(r, nil) {
				return
			}
		}
	}
	return nil
}

// Streams of random numbers; that of a sample is its number.
const (
	orderStream  = -1
	prefixStream = -2 // and downwards, one for each prefix
)

func (o Synthetic) stream(number int) *rand.Rand {
	// Multiplied, as PCG's first outputs are alike for neighbouring seeds.
	return rand.New(rand.NewPCG(o.Seed, uint64(number)*0x9e3779b97f4a7c15))
}

// vocabulary is the tokens that prompts are made of.
type vocabulary struct {
	Tokenizer
	ordinary []int
}

func newVocabulary(o Synthetic) (vocabulary, error) {
	v := vocabulary{Tokenizer: o.Tokenizer}
	switch {
	case o.Count < 0 || o.Count > maxCount:
		return v, fmt.Errorf("the number of prompts must be from 1 to %d", maxCount)
	case min(o.InputLen, o.OutputLen, o.PrefixLen, o.Prefixes) < 0 || max(o.InputLen, o.OutputLen, o.PrefixLen) > maxTokens:
		return v, fmt.Errorf("lengths and the number of prefixes must be from 0 to %d", maxTokens)
	case !(min(o.InputRange, o.OutputRange) >= 0 && max(o.InputRange, o.OutputRange) < 1): // also catches NaN
		return v, errors.New("a range ratio must be at least 0 and below 1")
	}
	if v.Tokenizer == nil {
		v.Tokenizer = newCommonWords()
	}
	for id := range v.VocabSize() {
		if !v.IsSpecial(id) {
			v.ordinary = append(v.ordinary, id)
		}
	}
	if len(v.ordinary) == 0 {
		return v, errors.New("the tokenizer has only special tokens")
	}
	return v, nil
}

func (v vocabulary) draw(random *rand.Rand, n int) []int {
	ids := make([]int, n)
	for i := range ids {
		ids[i] = v.ordinary[random.IntN(len(v.ordinary))]
	}
	return ids
}

// fit turns ids into a text of as many tokens, and returns it with its ids.
// Text seldom encodes to the ids that it was decoded from, so its end is cut or
// extended until the count is right, or else nearly so.
func (v vocabulary) fit(random *rand.Rand, ids []int) (text string, encoded []int) {
	const tries = 10
	want := len(ids)
	for range 1 + tries {
		text = strings.ToValidUTF8(v.Decode(ids), "\uFFFD")
		if encoded = v.Encode(text); len(encoded) == want {
			break
		}
		ids = slices.Concat(encoded[:min(len(encoded), want)], v.draw(random, max(want-len(encoded), 0)))
	}
	return text, encoded
}

// prompt fills s with a prompt of these ids.
func (v vocabulary) prompt(random *rand.Rand, ids []int, s *Sample) {
	text, encoded := v.fit(random, ids)
	s.Turns, s.InputTokens = []Turn{{Role: User, Text: text}}, len(encoded)+v.SpecialCount()
}

// commonWords stands in for a tokenizer, with a word for a token.
type commonWords struct {
	words []string
	ids   map[string]int
}

func newCommonWords() commonWords {
	c := commonWords{words: shape.Vocabulary(), ids: map[string]int{}}
	for id, word := range c.words {
		c.ids[word] = id
	}
	return c
}

func (c commonWords) VocabSize() int   { return len(c.words) }
func (commonWords) IsSpecial(int) bool { return false }
func (commonWords) SpecialCount() int  { return 0 }

func (c commonWords) Encode(text string) (ids []int) {
	for word := range strings.FieldsSeq(text) {
		ids = append(ids, c.ids[word])
	}
	return ids
}

func (c commonWords) Decode(ids []int) string {
	chosen := make([]string, len(ids))
	for i, id := range ids {
		chosen[i] = c.words[id]
	}
	return strings.Join(chosen, " ")
}
