// Package tokenizer reads the tokenizer.json of a byte-pair model and gives
// the same ids as Hugging Face's tokenizers library. It also renders chat
// templates.
//
// The parts of the file that it takes, alone or in sequences, are the cases of
// addNormalizer, addSplitter, addPostProcessor and addDecoder. A file's truncation
// and padding are not applied.
package tokenizer

import (
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// A Tokenizer is safe for concurrent use.
type Tokenizer struct {
	// raw holds the added tokens that are found before normalizing, and
	// normalized those that are found after.
	raw, normalized addedTokens
	special         map[int]bool
	normalizers     []normalizer
	splitters       []splitter
	model           *bpe
	// before and after are the special tokens that frame a prompt.
	before, after []int
	decoders      []decoder

	encoders sync.Pool
}

// Encode returns the ids of text. It adds no special token, though it knows
// those that text spells out.
func (t *Tokenizer) Encode(text string) []int {
	e := t.encode(text)
	defer t.encoders.Put(e)
	return slices.Clone(e.ids)
}

// Count returns len(Encode(text)).
func (t *Tokenizer) Count(text string) int {
	e := t.encode(text)
	defer t.encoders.Put(e)
	return len(e.ids)
}

// SpecialCount returns how many special tokens, such as BOS, the model puts
// around a prompt. The text of a chat template has its own.
func (t *Tokenizer) SpecialCount() int { return len(t.before) + len(t.after) }

// VocabSize returns one more than the highest id, added tokens included.
func (t *Tokenizer) VocabSize() int { return len(t.model.tokens) }

// IsSpecial says that id is a control token, or no token at all.
func (t *Tokenizer) IsSpecial(id int) bool { return t.special[id] || t.token(id) == "" }

func (t *Tokenizer) token(id int) string {
	if id < 0 || id >= len(t.model.tokens) {
		return ""
	}
	return t.model.tokens[id]
}

// Decode returns the text of ids, special tokens included. It leaves out ids
// that are not in the vocabulary.
func (t *Tokenizer) Decode(ids []int) string {
	tokens := make([]string, 0, len(ids))
	for _, id := range ids {
		if token := t.token(id); token != "" {
			tokens = append(tokens, token)
		}
	}
	if t.decoders == nil {
		return strings.Join(tokens, " ")
	}
	for _, decode := range t.decoders {
		tokens = decode(tokens)
	}
	return strings.Join(tokens, "")
}

func (t *Tokenizer) normalize(text string) string {
	for _, normalize := range t.normalizers {
		text = normalize(text)
	}
	return text
}

// An encoder holds the buffers and the word cache of one call at a time, so
// that calls share no lock.
type encoder struct {
	ids    []int
	merger merger
	// run takes a text through every stage, into ids.
	run func(text string)
}

func (t *Tokenizer) encode(text string) *encoder {
	e, ok := t.encoders.Get().(*encoder)
	if !ok {
		e = t.newEncoder()
	}
	if !utf8.ValidString(text) {
		text = strings.ToValidUTF8(text, "\uFFFD")
	}
	e.ids = e.ids[:0]
	e.run(text)
	return e
}

func (t *Tokenizer) newEncoder() *encoder {
	e := &encoder{merger: merger{model: t.model, cache: map[string][]int{}}}
	split := func(piece string) { e.ids = e.merger.appendPiece(e.ids, piece) }
	for _, s := range slices.Backward(t.splitters) {
		next := split
		split = func(piece string) { s(piece, len(e.ids) == 0, next) }
	}
	added := func(id int) { e.ids = append(e.ids, id) }
	segment := func(text string) { t.normalized.split(t.normalize(text), split, added) }
	e.run = func(text string) { t.raw.split(text, segment, added) }
	return e
}
