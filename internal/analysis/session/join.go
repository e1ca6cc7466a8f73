package session

import (
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/api/quote"
)

// A result is a sub-agent's latest reply, which its parent may quote.
type result struct {
	call *call
	// excerpts are of its text and, as some agents end with a tool call, of its arguments.
	excerpts []quote.Excerpt
	// short is the text itself, if that is known and short.
	short string
	// joined says that a request has waited for it, and quoted that one held all of it.
	joined, quoted bool
}

// maxAwaited is how many of a thread's sub-agents are looked for in its requests.
const maxAwaited = 1024

func (t *thread) setResult(c *call, texts texts) {
	res := &result{call: c}
	var text quote.Excerpt
	if text, res.short = texts.reply(); len(text.Phrases) > 0 {
		res.excerpts = append(res.excerpts, text)
	}
	if c.calledTool {
		// A few words beside a call, such as "Looking.", may be in any text.
		res.excerpts, res.short = append(res.excerpts, texts.arguments()...), ""
	}
	if parent := t.spawner.thread; t.result == nil || t.result.quoted {
		parent.awaited = append(parent.awaited[max(0, len(parent.awaited)+1-maxAwaited):], t)
	}
	t.result = res
}

// findJoins looks for the sub-agents that r waited for.
func (r *request) findJoins() {
	var ended []*thread
	for _, t := range r.thread.awaited {
		if t.result.call.end <= r.start {
			ended = append(ended, t)
		}
	}
	if len(ended) == 0 {
		return
	}
	phrases := r.texts.phrases(math.MaxInt32 / 2)
	// Siblings' results are often alike, so what one of them explains in full is no
	// sign of another.
	var explained []uint64
	for _, t := range ended {
		res := t.result
		if res.quoted = res.isIn(phrases, r.texts); res.quoted {
			for _, e := range res.excerpts {
				explained = append(explained, e.Phrases...)
			}
		}
	}
	slices.Sort(explained)
	rest := slices.DeleteFunc(slices.Clone(phrases), func(phrase uint64) bool {
		_, ok := slices.BinarySearch(explained, phrase)
		return ok
	})
	for _, t := range ended {
		res := t.result
		if res.quoted || !res.joined && (res.isPartlyIn(phrases, rest) || r.waitedFor(t)) {
			res.joined, r.joins = true, append(r.joins, res.call)
		}
	}
	r.thread.awaited = slices.DeleteFunc(r.thread.awaited, func(t *thread) bool { return t.result.quoted })
}

func (res *result) isIn(phrases []uint64, texts texts) bool {
	return res.short != "" && texts.contains(res.short) || slices.ContainsFunc(res.excerpts, func(e quote.Excerpt) bool {
		found, ok := e.Found(phrases)
		return ok && found == len(e.Phrases)
	})
}

// isPartlyIn is true of a text that was cut, or of which a shape kept only one end.
func (res *result) isPartlyIn(phrases, unexplained []uint64) bool {
	return !res.call.calledTool && slices.ContainsFunc(res.excerpts, func(e quote.Excerpt) bool {
		_, ok := e.Found(phrases)
		own, _ := e.Found(unexplained)
		return ok && own > 0
	})
}

// waitedFor goes by the order of times, for a sub-agent whose latest reply has ended.
func (r *request) waitedFor(t *thread) bool {
	res := t.result
	// Its parent sent nothing while it ran.
	blocked := r.parent == t.spawner
	if res.call.calledTool {
		// It is more likely between two turns, unless its parent has waited through several.
		return blocked && t.turns > 1
	}
	return blocked || len(res.excerpts) == 0 && res.short == ""
}
