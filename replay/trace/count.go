package trace

import (
	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/dialect"
	"github.com/tokentape/tokentape/internal/shape"
)

// count returns the length of a text, by the tokenizer if there is one.
func (b *builder) count(text string) capture.Count {
	if b.tokenizer != nil {
		return capture.Count{Tokens: b.tokenizer.Count(text), Source: capture.FromTokenizer}
	}
	return capture.Count{Tokens: shape.Estimate(text), Source: capture.Estimated}
}

// addText returns the length of a prompt after more text. The tokens of a chat
// template are not in it, and those of media cannot be known.
func (b *builder) addText(prompt capture.Count, text string, hasMedia bool) capture.Count {
	sum := b.count(text)
	sum.Tokens += prompt.Tokens
	if prompt.Source == capture.Estimated || hasMedia {
		sum.Source = capture.Estimated
	}
	return sum
}

// countPrompt returns the length of the prompt in a JSON body, if it can be read.
func (b *builder) countPrompt(target string, body []byte) (prompt capture.Count) {
	request, _ := dialect.ByPath(target).ReadRequest("", body)
	for _, turn := range request.Turns {
		prompt = b.addText(prompt, turn.Text(), len(turn.Parts) > 1)
		for _, part := range turn.Parts {
			prompt.Tokens += len(part.IDs)
		}
	}
	return prompt
}
