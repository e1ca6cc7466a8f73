package session

import (
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/quote"
	"github.com/tokentape/tokentape/internal/api/shape"
)

// texts gives what an exchange may quote and what may be quoted of it. Few
// exchanges are asked for all of it, so bodies are only searched on demand.
type texts interface {
	// phrases returns, sorted, those within reach of the ends of the request's new
	// texts, which follow the assistant's last turn.
	phrases(reach int) []uint64
	// fragments returns those phrases and their parts, or nil where only hashes were kept.
	fragments() []uint64
	// contains reports whether a new text holds s.
	contains(s string) bool
	arguments() []quote.Excerpt
	// reply returns the excerpt of the reply's text, and the text itself if it is short.
	reply() (excerpt quote.Excerpt, short string)
}

type shapeTexts struct{ links shape.Links }

func (s *shapeTexts) phrases(int) []uint64           { return s.links.Phrases }
func (s *shapeTexts) fragments() []uint64            { return nil }
func (s *shapeTexts) contains(string) bool           { return false }
func (s *shapeTexts) arguments() []quote.Excerpt     { return s.links.Arguments }
func (s *shapeTexts) reply() (quote.Excerpt, string) { return s.links.Text, "" }

// bodyTexts is valid until the next request is read.
type bodyTexts struct {
	reader *bodyReader
	api    *dialect.Dialect
	// turns are the new ones, and parsed holds the texts of those that were needed.
	turns  []turn
	parsed map[int][]string
	answer dialect.Reply
}

func (b *bodyTexts) ofTurn(i int) []string {
	texts, ok := b.parsed[i]
	if !ok {
		for _, p := range b.turns[i].read(b.api).Parts {
			if p.Kind.IsText() && p.Kind != dialect.Tools {
				texts = append(texts, p.Text)
			}
		}
		b.parsed[i] = texts
	}
	return texts
}

func (b *bodyTexts) phrases(reach int) (list []uint64) {
	for i, t := range b.turns {
		key, start := combine(t.text, uint64(reach)), len(list)
		if known, ok := b.reader.systemPhrases.Get(key); ok {
			list = append(list, known...)
			continue
		}
		for _, text := range b.ofTurn(i) {
			list = hashText.Ends(list, text, reach)
		}
		if t.system && reach <= promptReach {
			b.reader.systemPhrases.Put(key, slices.Clone(list[start:]))
		}
	}
	slices.Sort(list)
	return slices.Compact(list)
}

// fragments looks only at a short last text, as there are two for each word.
func (b *bodyTexts) fragments() []uint64 {
	if len(b.turns) == 0 {
		return nil
	}
	texts := b.ofTurn(len(b.turns) - 1)
	if len(texts) == 0 || len(texts[len(texts)-1]) > 2*quote.Reach {
		return nil
	}
	last := texts[len(texts)-1]
	list := hashText.Fragments(hashText.Phrases(nil, last), last)
	slices.Sort(list)
	return list
}

func (b *bodyTexts) contains(s string) bool {
	for i := range b.turns {
		if slices.ContainsFunc(b.ofTurn(i), func(text string) bool { return strings.Contains(text, s) }) {
			return true
		}
	}
	return false
}

func (b *bodyTexts) arguments() []quote.Excerpt { return hashText.Arguments(b.answer.Arguments) }

func (b *bodyTexts) reply() (excerpt quote.Excerpt, short string) {
	const maxShort = 256
	text := dialect.WithoutReasoning(b.answer.Text)
	if len(text) <= maxShort {
		short = strings.Clone(text)
	}
	return hashText.Excerpt(text), short
}
