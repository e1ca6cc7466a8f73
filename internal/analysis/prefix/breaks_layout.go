package prefix

import (
	"hash/maphash"
	"sort"

	"github.com/tokentape/tokentape/internal/api/shape"
)

// A Layout is one prompt as a string of units, with the place that each came from.
// A unit is a byte, or in a shape a block. A Layout has texts or blocks, never both.
type Layout struct {
	ID string
	// Model scopes the prompt, and API the numbers of its turns.
	Model, API string
	// Path names a field as the request's JSON does. It may be slow.
	Path func(Field) string

	// units holds the text, or for each block its size, plus lastOfField if it ends one.
	units  []byte
	blocks []shape.Block
	spans  []span
}

// A Field is a part of a turn, or the tools.
type Field struct {
	Turn, Part int
	Role       string
	Form       Form
}

// A Form says what a field's bytes are.
type Form uint8

// The forms.
const (
	Prose     Form = iota
	ToolList       // compact JSON; in a shape, what may be the tools
	Arguments      // a call's name and JSON
	TokenIDs       // a fixed number of bytes for each token
	Opaque         // a hash of a medium
)

// opensPrompt reports whether f is what many conversations begin with.
func (f Field) opensPrompt() bool {
	return f.Form == ToolList || f.Role == "system" || f.Role == "developer"
}

// A span holds a field in the units from start to end. Those before text are its role.
type span struct {
	Field
	start, text, end int
	// skipped counts the bytes of the field that come before text.
	skipped int
	tokens  float64
}

const lastOfField = 0x80

// AddText appends a field of so many tokens, without its first skipped bytes.
func (l *Layout) AddText(f Field, text string, skipped int, tokens float64) {
	s := span{Field: f, start: len(l.units), skipped: skipped, tokens: tokens}
	if n := len(l.spans); n == 0 || l.spans[n-1].Turn != f.Turn {
		l.units = append(append(append(l.units, 0), f.Role...), 0)
	}
	s.text = len(l.units)
	l.units = append(l.units, text[skipped:]...)
	s.end = len(l.units)
	l.spans = append(l.spans, s)
}

// AddBlocks appends a field of a shape.
func (l *Layout) AddBlocks(f Field, blocks []shape.Block) {
	if len(blocks) == 0 {
		return
	}
	s := span{Field: f, start: len(l.units), text: len(l.units), end: len(l.units) + len(blocks)}
	for _, b := range blocks {
		l.units = append(l.units, byte(min(b[1], lastOfField-1)))
		s.tokens += float64(b.Tokens())
	}
	l.units[s.end-1] |= lastOfField
	l.blocks, l.spans = append(l.blocks, blocks...), append(l.spans, s)
}

// ScaleTo keeps the fields' proportions, and makes their tokens add up to total.
func (l *Layout) ScaleTo(total int) {
	if sum := l.tokens(0, len(l.units)); sum > 0 && total > 0 {
		for i := range l.spans {
			l.spans[i].tokens *= float64(total) / sum
		}
	}
}

func (l *Layout) shaped() bool { return l.blocks != nil }

// spanIndex returns that of the span which holds a unit, or of the last.
func (l *Layout) spanIndex(at int) int {
	return sort.Search(len(l.spans)-1, func(i int) bool { return l.spans[i].end > at })
}

func (l *Layout) spanAt(at int) span { return l.spans[l.spanIndex(at)] }

// tokens counts those of the units in a range.
func (l *Layout) tokens(from, to int) (n float64) {
	for i := l.spanIndex(from); i < len(l.spans) && l.spans[i].start < to; i++ {
		s := l.spans[i]
		if units := min(to, s.end) - max(from, s.text); units > 0 {
			n += s.tokens * float64(units) / float64(s.end-s.text)
		}
	}
	return n
}

// size counts the bytes of a range of a shape's blocks.
func (l *Layout) size(from, to int) (n int) {
	for _, unit := range l.units[from:to] {
		n += int(unit &^ lastOfField)
	}
	return n
}

// These hashes are only compared within one process.
var layoutSeed = maphash.MakeSeed()

// linkBytes is about 16 tokens, the block of most engines.
const linkBytes = 64

// links yields the end of each whole block, and a hash of all up to there.
func (l *Layout) links(yield func(end int, hash uint64) bool) {
	hash := maphash.String(layoutSeed, l.Model)
	for i, b := range l.blocks {
		if hash = Chain(hash, b.Hash()); !yield(i+1, hash) {
			return
		}
	}
	for end := linkBytes; !l.shaped() && end <= len(l.units); end += linkBytes {
		if hash = Chain(hash, maphash.Bytes(layoutSeed, l.units[end-linkBytes:end])); !yield(end, hash) {
			return
		}
	}
}

// An anchor is a hash of a short stretch that does not depend on what comes before.
// Prompts that share many are worth comparing.
type anchor struct {
	at   int
	hash uint64
}

// fixedHash gives the same anchors, and so the same findings, in every run.
func fixedHash(units []byte) (hash uint64) {
	for _, unit := range units {
		hash = (hash + gear[unit]) * 0x100000001b3
	}
	return Chain(0, hash)
}

var gear = func() (table [256]uint64) {
	for i := range table {
		table[i] = Chain(0, uint64(i))
	}
	return table
}()

func (l *Layout) anchors() (all []anchor) {
	if l.shaped() {
		const window = 12
		for _, s := range l.spans {
			if s.opensPrompt() {
				all = append(all, anchor{s.end - 1, Chain(1, uint64(l.size(s.start, s.end)))})
			}
			for at := s.start; at < s.end; at++ {
				if hash := fixedHash(l.units[max(0, at+1-window) : at+1]); hash%4 == 0 || at == s.end-1 {
					all = append(all, anchor{at, hash})
				}
			}
		}
		return all
	}
	// Of each stretch, take the least rolling hash of 32 bytes. A shifted copy mostly
	// has the same, even if the text repeats itself.
	var hash uint64
	for from := 0; from < len(l.units); {
		to := min(from+min(max(from/8, 32), 256), len(l.units))
		least := anchor{hash: 1<<64 - 1}
		for i, unit := range l.units[from:to] {
			if hash = hash<<2 + gear[unit]; hash < least.hash {
				least = anchor{from + i, hash}
			}
		}
		if s := l.spanAt(from); s.Form == ToolList && from <= s.text && s.text < to {
			all = append(all, anchor{s.end - 1, unordered(l.units[s.text:s.end])})
		}
		all, from = append(all, least), to
	}
	return all
}
