package dialect

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
)

// allChoices stands for a count that is not on one choice's frame.
const allChoices = -1

// usage gathers the token counts that are spread over a reply's frames.
type usage struct {
	input, cached, reasoning capture.Count
	// uncached and written are the other parts of Anthropic's prompt count.
	uncached, written capture.Count

	// total is the newest output count that named no choice. earlier sums those
	// before it that were each a finished choice's own.
	total         capture.Count
	earlier       int
	totalIsFinal  bool
	finishedSince bool

	// stale says that output came after the newest output count.
	stale                       bool
	outputInFrame, countInFrame bool
	fromHead                    bool
}

func (u *usage) endFrame() {
	u.stale = (u.stale || u.outputInFrame) && !u.countInFrame && !u.fromHead
	u.outputInFrame, u.countInFrame = false, false
}

// readUsage reads a usage object in OpenAI's two spellings, and in those of the
// servers that pass for OpenAI.
func (d *Decoder) readUsage(v gjson.Result, choice int) {
	if !v.IsObject() {
		return
	}
	d.idle()
	var input, output, cached, reasoning, total capture.Count
	// Gateways send several names for one count, and a 0 under those that they lack.
	take := func(c *capture.Count, v gjson.Result) {
		if n := countOf(v); known(n) && n.Tokens >= c.Tokens {
			*c = n
		}
	}
	v.ForEach(func(key, v gjson.Result) bool {
		switch key.Str {
		case "prompt_tokens", "input_tokens", "promptTokens", "promptTokenCount", "prompt_token_count", "inputTokenCount":
			take(&input, v)
		case "completion_tokens", "output_tokens", "completionTokens", "candidatesTokenCount", "candidates_token_count", "outputTokenCount":
			take(&output, v)
		case "prompt_tokens_details", "input_tokens_details", "prompt_token_details", "input_token_details":
			take(&cached, v.Get("cached_tokens"))
		case "prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens", "cache_read_input_tokens", "cachedContentTokenCount", "cached_content_token_count":
			take(&cached, v)
		case "completion_tokens_details", "output_tokens_details":
			take(&reasoning, v.Get("reasoning_tokens"))
		case "reasoning_tokens", "thoughtsTokenCount", "thoughts_token_count":
			take(&reasoning, v)
		case "total_tokens", "totalTokens", "totalTokenCount", "total_token_count":
			take(&total, v)
		}
		return true
	})
	if !known(input) && d.dialect.noTokens {
		input = total
	}
	// Ollama fills the frames before the last with zeros.
	if input.Tokens == 0 && output.Tokens == 0 {
		return
	}
	// Only the total shows whether a part stands beside its whole and not inside it:
	// reasoning at xAI and Gemini, cached tokens at gateways to Anthropic.
	switch beside := total.Tokens - input.Tokens - output.Tokens; {
	case beside <= 0 || !known(input) || !known(output):
	case beside == reasoning.Tokens:
		output.Tokens += beside
	case beside == cached.Tokens+countOf(v.Get("cache_creation_input_tokens")).Tokens:
		input.Tokens += beside
	case reasoning.Tokens == 0:
		output.Tokens, reasoning = output.Tokens+beside, capture.Count{Tokens: beside, Source: capture.FromEngine}
	}
	d.usage.reasoning = cmp.Or(reasoning, d.usage.reasoning)
	d.countInput(input, cached)
	d.countOutput(choice, output)
}

// countInput takes a count of the whole prompt, and of its cached part.
func (d *Decoder) countInput(all, cached capture.Count) {
	d.repeat.effects++
	d.idle()
	d.usage.input = cmp.Or(all, d.usage.input)
	d.usage.cached = cmp.Or(cached, d.usage.cached)
}

// countOutput takes a count of all the output so far, of one choice or of all.
func (d *Decoder) countOutput(choice int, n capture.Count) {
	if !known(n) {
		return
	}
	u := &d.usage
	u.countInFrame = true
	d.repeat.effects++
	if choice != allChoices {
		d.answers.at(choice).tokens = n
		if d.answers.begun == 1 {
			u.total = capture.Count{}
		}
		return
	}
	// Where others send one sum, llama.cpp follows each choice's finish with
	// that choice's count.
	if u.totalIsFinal && u.finishedSince && d.answers.finishes > 1 {
		u.earlier += u.total.Tokens
	}
	u.total, u.totalIsFinal, u.finishedSince = n, u.totalIsFinal || u.finishedSince, false
}

func (d *Decoder) outputTokens() capture.Count {
	u := &d.usage
	if u.stale || !d.dialect.Generates() {
		return capture.Count{}
	}
	if known(u.total) {
		return plus(u.total, capture.Count{Tokens: u.earlier})
	}
	var sum capture.Count
	for _, a := range d.answers.list {
		if !d.answers.renumbered() {
			sum = plus(sum, a.tokens)
		} else if a.tokens.Tokens >= sum.Tokens {
			sum = cmp.Or(a.tokens, sum) // each is the count so far
		}
	}
	return sum
}

// countOf reads the engine's count. A number that no engine could mean is none.
func countOf(v gjson.Result) capture.Count {
	if v.Type != gjson.Number || !(v.Num >= 0 && v.Num < 1<<31) {
		return capture.Count{}
	}
	return capture.Count{Tokens: int(v.Num), Source: capture.FromEngine}
}

func known(c capture.Count) bool { return c.Source != "" }

func plus(a, b capture.Count) capture.Count {
	return capture.Count{Tokens: a.Tokens + b.Tokens, Source: cmp.Or(a.Source, b.Source)}
}
