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
	input, cached capture.Count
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

// readUsage reads a usage object in OpenAI's two spellings.
func (d *Decoder) readUsage(v gjson.Result, choice int) {
	if !v.IsObject() {
		return
	}
	var input, output, cached, total capture.Count
	v.ForEach(func(key, v gjson.Result) bool {
		switch key.Str {
		case "prompt_tokens", "input_tokens":
			input = cmp.Or(countOf(v), input)
		case "completion_tokens", "output_tokens":
			output = cmp.Or(countOf(v), output)
		case "prompt_tokens_details", "input_tokens_details":
			cached = cmp.Or(countOf(v.Get("cached_tokens")), cached)
		case "total_tokens":
			total = countOf(v)
		}
		return true
	})
	if !known(input) && d.dialect.silent {
		input = total
	}
	// Ollama fills the frames before the last with zeros.
	if input.Tokens == 0 && output.Tokens == 0 {
		return
	}
	d.countInput(input, cached)
	d.countOutput(choice, output)
}

// countInput takes a count of the whole prompt, and of its cached part.
func (d *Decoder) countInput(all, cached capture.Count) {
	d.repeat.effects++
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
	if u.totalIsFinal && u.finishedSince && d.answers.begun > 1 {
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
		sum = plus(sum, a.tokens)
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
