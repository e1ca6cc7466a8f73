package load

import (
	"cmp"
	"strings"

	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
)

// promptBlocks is a request's prompt as a prefix cache sees it.
type promptBlocks struct {
	all []prefix.Block
	// preamble counts the blocks of the tools and the system prompt.
	preamble int
	// replyEnds has an element for each turn: the count of the blocks up to the end of
	// the assistant's turns that begin there, or 0.
	replyEnds []int
	// fixed says that the body has no text in which a copy could differ.
	fixed bool
}

// blocksOf returns no blocks for a body that is not of a known API.
func blocksOf(r *Request, taker *shape.Taker) (b promptBlocks, err error) {
	if r.Body == nil {
		return b, nil
	}
	data, err := r.Body.load()
	var s *shape.Shape
	switch {
	case err != nil:
	case r.Body.form == Filled:
		f, err := parseFiller(data)
		if err != nil {
			return b, err
		}
		return promptBlocks{all: prefix.For(r.servedBy(f.Model), f.blocks()), preamble: f.outline().preamble}, nil
	case r.Body.form == Shaped:
		s, err = shape.Parse(data)
	default:
		s, _ = taker.Take(shape.Source{Request: r.open(data)})
	}
	if s == nil {
		return b, err
	}
	b.all, b.fixed = prefix.For(r.servedBy(s.Model), prefix.OfShape(s)), r.Body.form == Exact
	end := 0
	for i, turn := range s.Turns {
		inPreamble := b.preamble == end && (turn.Role == "system" || turn.Role == "developer")
		for _, part := range turn.Parts {
			b.fixed = b.fixed && len(part.Blocks) == 0
			if end += len(part.Blocks); part.Hash != 0 {
				end++
			}
		}
		if inPreamble {
			b.preamble = end
		}
		b.replyEnds = append(b.replyEnds, 0)
		for j := i; j >= 0 && s.Turns[j].Role == "assistant"; j-- {
			b.replyEnds[j] = end
		}
	}
	return b, nil
}

// servedBy names whose prefix cache the request meets: the model of its body or, where
// that names none, the beginning of its path, by which a gateway then goes.
func (r *Request) servedBy(model string) string {
	gateway, _, _ := strings.Cut(r.Target, dialect.BarePath(r.Target))
	return cmp.Or(model, gateway)
}
