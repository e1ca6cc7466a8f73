package shape

import (
	"slices"

	"github.com/tokentape/tokentape/internal/api/dialect"
)

// repeatedParts counts the parts that open a stateful turn with its tools and instructions.
func repeatedParts(r dialect.Request) (n int) {
	if r.Stateful && r.Tools != "" {
		n++
	}
	if r.Instructed {
		n += len(r.Turns[0].Parts)
	}
	return n
}

// WithHistory turns the shape of a stateful turn into that of a request which needs no
// state, and returns how many of its turns are its own. before is the shape of the
// request that it continues, with its history, whose reply had replyTokens.
func (s *Shape) WithHistory(before *Shape, replyTokens int) (own int, err error) {
	turns := s.Turns
	if s.Repeated > 0 && len(turns) > 0 {
		// A fill has them as text of its first turn, so the history holds them already.
		first := &turns[0]
		if first.Parts = first.Parts[min(s.Repeated, len(first.Parts)):]; len(first.Parts) == 0 {
			turns = turns[1:]
		}
	}
	// A block's hash has to cover the prompt from its start.
	last := before.Next
	for _, t := range before.Turns {
		for _, p := range t.Parts {
			if len(p.Blocks) > 0 {
				last = before.Next ^ p.Blocks[len(p.Blocks)-1].Hash()
			}
		}
	}
	after := func(hash uint64) uint64 {
		last = max(1, source(last<<16^hash).Uint64()>>16)
		return last
	}
	const perBlock = 16
	reply := Part{Kind: dialect.Text}
	for left := min(max(replyTokens, 1), maxFill/usualWord); left > 0; left -= perBlock {
		tokens := uint64(min(left, perBlock))
		reply.Blocks = append(reply.Blocks, Block{after(tokens), tokens * usualWord, tokens})
	}
	for _, t := range turns {
		for _, p := range t.Parts {
			for i := range p.Blocks {
				p.Blocks[i][0] = after(p.Blocks[i].Hash())
			}
		}
	}
	s.Turns, s.Repeated = slices.Concat(before.Turns, []Turn{{Role: "assistant", Key: before.Next, Parts: []Part{reply}}}, turns), 0
	_, err = s.fillSize()
	return len(turns), err
}
