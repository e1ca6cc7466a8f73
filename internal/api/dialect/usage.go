package dialect

import "github.com/tidwall/gjson"

// allChoices stands for a count that is not on one choice's frame.
const allChoices = -1

// usage gathers the token counts that are spread over a reply's frames.
type usage struct {
	input, cached Count
	// uncached and written are the other parts of Anthropic's prompt count.
	uncached, written Count

	// total is the newest output count that named no choice. earlier sums those
	// before it that were each a finished choice's own.
	total         Count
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
	var input, output, cached, total Count
	v.ForEach(func(key, v gjson.Result) bool {
		switch key.Str {
		case "prompt_tokens", "input_tokens":
			input.update(countOf(v))
		case "completion_tokens", "output_tokens":
			output.update(countOf(v))
		case "prompt_tokens_details", "input_tokens_details":
			cached.update(countOf(v.Get("cached_tokens")))
		case "total_tokens":
			total = countOf(v)
		}
		return true
	})
	if !input.Known && d.dialect.silent {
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
func (d *Decoder) countInput(all, cached Count) {
	d.repeat.effects++
	d.usage.input.update(all)
	d.usage.cached.update(cached)
}

// countOutput takes a count of all the output so far, of one choice or of all.
func (d *Decoder) countOutput(choice int, n Count) {
	if !n.Known {
		return
	}
	u := &d.usage
	u.countInFrame = true
	d.repeat.effects++
	if choice != allChoices {
		d.answers.at(choice).tokens = n
		if d.answers.begun == 1 {
			u.total = Count{}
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

func (d *Decoder) outputTokens() Count {
	u := &d.usage
	if u.stale || !d.dialect.Generates() {
		return Count{}
	}
	if u.total.Known {
		return Count{u.earlier + u.total.Tokens, true}
	}
	var sum Count
	for _, a := range d.answers.list {
		sum = sum.plus(a.tokens)
	}
	return sum
}
