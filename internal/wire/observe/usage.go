package observe

import (
	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
)

// bytesPerToken is the estimate for a reply's text, of which only the size is kept.
const bytesPerToken = 4

// setUsage takes each count from the best source that has it.
func (t *Tap) setUsage(req *request, reply dialect.Reply, followed bool) {
	u := capture.Usage{Input: fromEngine(reply.Input), Output: fromEngine(reply.Output), Cached: fromEngine(reply.Cached)}
	count := t.recorder.options.CountTokens
	if u.Input.Source == "" {
		u.Input = t.input
	}
	if u.Input.Source == "" || u.Input.Source == capture.Estimated && count != nil {
		if counted := CountPrompt(req.read(), count); counted.Source != "" {
			u.Input = counted
		}
	}
	answered := t.x.Outcome == capture.OK || reply.Streamed && t.x.Outcome != capture.HTTPError
	if u.Output.Source == "" && answered && followed && t.dialect.Generates() {
		u.Output = t.countOutput(reply, count)
	}
	t.x.Usage = u
}

func fromEngine(c dialect.Count) capture.Count {
	if !c.Known {
		return capture.Count{}
	}
	return capture.Count{Tokens: c.Tokens, Source: capture.FromEngine}
}

// CountPrompt returns the length of a prompt, as an estimate if count is nil. It has
// none for a prompt with media, whose tokens only the engine knows.
func CountPrompt(r dialect.Request, count func(string) int) capture.Count {
	if len(r.Turns) == 0 {
		return capture.Count{}
	}
	total := capture.Count{Source: capture.FromTokenizer}
	add := func(text string) {
		switch {
		case text == "":
		case count == nil:
			total = capture.Count{Tokens: total.Tokens + shape.Estimate(text), Source: capture.Estimated}
		default:
			total.Tokens += count(text)
		}
	}
	add(r.Tools)
	for _, turn := range r.Turns {
		if len(turn.Parts) == 0 && turn.Role == "" {
			return capture.Count{}
		}
		for _, p := range turn.Parts {
			switch p.Kind {
			case dialect.Text, dialect.Call:
				add(p.Name + p.Text)
			case dialect.TokenIDs:
				total.Tokens += len(p.IDs)
			case dialect.Reasoning: // chat templates leave out that of earlier turns
			default:
				return capture.Count{}
			}
		}
	}
	if count == nil && total.Tokens == 0 {
		total.Source = capture.Estimated // no tokenizer had a part in it
	}
	return total
}

func (t *Tap) countOutput(reply dialect.Reply, count func(string) int) capture.Count {
	switch {
	case count != nil && reply.HasText:
		tokens := 0
		for _, text := range append([]string{reply.Text, reply.Reasoning}, reply.Rest...) {
			if text != "" {
				tokens += count(text)
			}
		}
		return capture.Count{Tokens: tokens, Source: capture.FromTokenizer}
	case reply.Streamed:
		return capture.Count{Tokens: t.reading.outputs, Source: capture.Estimated}
	case reply.TextSize == 0 && reply.Choices == 0:
		return capture.Count{} // the body was not what this API answers
	default:
		return capture.Count{Tokens: (reply.TextSize + bytesPerToken - 1) / bytesPerToken, Source: capture.Estimated}
	}
}
