package shape

import "math"

// Shrink makes the text and the token ids about factor times as long, which is at
// most 1. Prompts that began alike still do, for the same share of their length.
func (s *Shape) Shrink(factor float64) {
	// owed is the part of a token that the blocks so far have been rounded by.
	var owed float64
	for _, t := range s.Turns {
		if s.Batch {
			owed = 0
		}
		for i, p := range t.Parts {
			kept := p.Blocks[:0]
			for j, b := range p.Blocks {
				owed += factor * float64(b.Tokens())
				tokens := min(math.Round(owed), float64(b.Tokens()))
				if j == len(p.Blocks)-1 {
					tokens = max(tokens, 1) // its hash stands for those that were left out
				}
				if tokens > 0 {
					owed -= tokens
					size := math.Round(float64(b.Size()) * tokens / float64(max(b.Tokens(), 1)))
					kept = append(kept, Block{b.Hash(), uint64(size), uint64(tokens)})
				}
			}
			t.Parts[i].Blocks = kept
		}
	}
	s.Adjust = int(math.Round(factor * float64(s.Adjust)))
}
