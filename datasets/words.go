package datasets

import (
	"strings"

	"github.com/tokentape/tokentape/internal/api/shape"
)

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
