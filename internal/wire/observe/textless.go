package observe

import (
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// setFrameCounts records what the frames held besides output events.
func (t *Tap) setFrameCounts(reply dialect.Reply, followed bool) {
	x, tl := t.x, &t.decoding.timeline
	x.Reply.Unread, x.Reply.ReasoningTokens = reply.Unread, reply.ReasoningTokens
	if !followed || x.Outcome != capture.OK {
		return
	}
	x.Reply.Empty, x.Reply.HiddenReasoning = reply.Empty, reply.HiddenReasoning
	unseen := reply.Output.Tokens - len(x.Reply.Events)
	if !slices.ContainsFunc(x.Reply.Events, func(e capture.Event) bool { return e.Reasoning }) {
		unseen -= reply.ReasoningTokens
	}
	if unseen > 0 && !tl.cut && tl.outputs.n > len(x.Reply.Events) {
		var last time.Duration
		x.Reply.Textless, last = textless(tl.blanks(x.Reply.Chunks, reply.Renumbered), unseen)
		x.Reply.Finish = max(x.Reply.Finish, last) // there may be no finish frame
	}
}

// blanks places one choice's frames without text among its events.
type blanks struct {
	spoke, opening         bool
	before, between, after int
	// lastEvent and lastBlank are the times that enclose after.
	lastEvent, lastBlank time.Duration
}

func (tl *timeline) blanks(chunks []capture.Chunk, oneChoice bool) (choices []blanks) {
	for chunk, o := range tl.eachOutput(oneChoice) {
		if missing := int(o.Choice) + 1 - len(choices); missing > 0 {
			choices = append(choices, make([]blanks, missing)...)
		}
		switch c := &choices[o.Choice]; {
		case o.Blank == 0:
			c.spoke, c.between, c.after, c.lastEvent = true, c.between+c.after, 0, chunks[chunk].At
		case c.spoke:
			c.after, c.lastBlank = c.after+1, chunks[chunk].At
		case o.Blank == dialect.BlankOpening && c.before == 0:
			c.opening = true
		default:
			c.before++
		}
	}
	return choices
}

// textless takes as many blanks for tokens as the usage has beyond the events,
// the likeliest first. The others were keep-alives. Last is the time of the latest
// that came after its choice's events.
func textless(choices []blanks, unseen int) (t capture.Textless, last time.Duration) {
	take := func(n int) int {
		n = min(n, unseen)
		unseen -= n
		return n
	}
	for _, c := range choices {
		take(c.between)
		if n := take(c.after); n > 0 {
			wait := ((c.lastBlank - c.lastEvent) * time.Duration(n) / time.Duration(c.after)).Round(time.Microsecond)
			t.After, t.Wait, last = t.After+n, t.Wait+wait, max(last, c.lastEvent+wait)
		}
	}
	for _, c := range choices {
		t.Before += take(c.before)
	}
	for _, c := range choices {
		if c.opening && c.before > 0 {
			t.Before += take(1)
		}
	}
	return t, last
}
