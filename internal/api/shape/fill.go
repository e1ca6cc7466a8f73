package shape

import (
	"bytes"
	"slices"

	"github.com/tokentape/tokentape/internal/api/dialect"
)

// Fill builds a request of a shape that Take or Parse returned. Prompts that
// began alike do so again.
func (f *Filler) Fill(s *Shape) (contentType string, body []byte, err error) {
	r := dialect.Request{Model: s.Model, Batch: s.Batch, Turns: make([]dialect.Turn, len(s.Turns))}
	adjust := s.Adjust
	for i, t := range slices.Backward(s.Turns) {
		// Engines refuse a tool's result without the call's id.
		if r.Turns[i].Role = t.Role; t.Role == "tool" {
			r.Turns[i].Role = "user"
		}
		parts := joinTexts(t.Parts)
		for _, p := range slices.Backward(parts) {
			part := dialect.Part{Kind: p.Kind}
			switch p.Kind {
			case dialect.Text:
				part.Text, adjust = f.text(p.Blocks, adjust)
			case dialect.TokenIDs:
				part.IDs = fillIDs(p.Blocks)
			case dialect.Image:
				part.Upload = fillImage(p)
			case dialect.Audio:
				part.Upload = fillAudio(p)
			default:
				continue
			}
			r.Turns[i].Parts = append(r.Turns[i].Parts, part)
		}
		slices.Reverse(r.Turns[i].Parts)
	}
	return dialect.ByName(s.Dialect).WriteRequest(r, s.Settings)
}

// joinTexts makes one part of neighbouring texts, between which some engines
// would put a token.
func joinTexts(parts []Part) []Part {
	var joined []Part
	for _, p := range parts {
		last := len(joined) - 1
		if last >= 0 && p.Kind == dialect.Text && joined[last].Kind == dialect.Text {
			joined[last].Blocks = append(joined[last].Blocks, p.Blocks...)
			continue
		}
		p.Blocks = slices.Clip(p.Blocks)
		joined = append(joined, p)
	}
	return joined
}

// text writes blocks with adjust more tokens at their end, and returns what is
// left of adjust for the text before.
func (f *Filler) text(blocks []Block, adjust int) (string, int) {
	var text []byte
	tokens := 0
	for _, b := range blocks {
		text = f.appendBlock(text, b)
		tokens += b.Tokens()
	}
	if adjust > 0 && len(blocks) > 0 {
		text, adjust = f.Append(text, ^blocks[len(blocks)-1].Hash(), adjust), 0
	}
	// A few words stay, to tell this prompt from others.
	const kept = 4
	for ; adjust < 0 && tokens > kept; adjust, tokens = adjust+1, tokens-1 {
		text = text[:bytes.LastIndexByte(text, ' ')]
	}
	return string(text), adjust
}

// fillIDs takes ids that every vocabulary has, above its first control tokens.
func fillIDs(blocks []Block) []int {
	const lowest, span = 128, 256
	var ids []int
	for _, b := range blocks {
		r := source(b.Hash())
		for range b.Tokens() {
			ids = append(ids, lowest+below(r, span))
		}
	}
	return ids
}
