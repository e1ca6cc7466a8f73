package trace

import (
	"cmp"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
	"github.com/tokentape/tokentape/internal/wire/observe"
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

// countPrompt returns the length of the prompt in a body, if it can be read.
func (b *builder) countPrompt(r *Request, body []byte) capture.Count {
	body, err := plainBody(r.Header, body)
	if err != nil {
		return capture.Count{}
	}
	request, _ := dialect.ByPath(r.Target).ReadRequest(capture.HeaderValue(r.Header, "Content-Type"), body)
	if b.tokenizer == nil {
		return observe.CountPrompt(request, nil)
	}
	return observe.CountPrompt(request, b.tokenizer.Count)
}

// recount replaces a recorded estimate of the prompt's length with the tokenizer's count.
func (b *builder) recount(r *Request) error {
	if b.tokenizer == nil || r.Input.Source != capture.Estimated || r.Body == nil || r.Body.form != exact {
		return nil
	}
	body, err := r.Body.load()
	r.Input = cmp.Or(b.countPrompt(r, body), r.Input)
	return err
}
