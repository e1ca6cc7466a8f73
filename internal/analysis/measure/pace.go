package measure

import (
	"math"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
)

// A pace lays a stream's tokens out in time, so that a time is only ever divided
// by the tokens that took it. Where the engine counts more tokens than there were
// events, frames without text are taken for tokens, as special tokens make them:
// those before the first event leave the count, and those after the last add their
// time. Where chunk times were lost, the rest of the tokens took until the reply's end.
type pace struct {
	// events carried shown tokens, in so many choices. span is from each choice's first
	// event to its last, summed.
	events         []capture.Event
	shown, choices int
	span           time.Duration
	// early tokens came before the events, and late ones in the wait after them, which
	// is summed as span is.
	early, late int
	wait        time.Duration
	// unknown says that some tokens cannot be placed.
	unknown bool
}

func paceOf(x *capture.Exchange) pace {
	r, output := &x.Reply, x.Usage.Output
	p := pace{events: r.Events, shown: output.Tokens}
	if !r.Streamed || len(p.events) == 0 {
		return pace{unknown: true}
	}
	counted := output.Source == capture.FromEngine
	if counted {
		p.unknown = r.HiddenReasoning
		p.leaveOutReasoning(r.ReasoningTokens, x.Lost.Times)
	}
	p.choices, p.span = spanOfChoices(p.events)
	switch last := p.events[len(p.events)-1].At; {
	case x.Lost.Times:
		// An estimate counts only the events that were kept.
		p.unknown = p.unknown || !counted
		p.late, p.wait = max(0, p.shown-len(p.events)), (finish(x)-last)*time.Duration(p.choices)
		p.shown -= p.late
	case counted:
		t := r.Textless
		p.early, p.late, p.wait, p.shown = p.early+t.Before, t.After, t.Wait, p.shown-t.Before-t.After
		if p.choices == 1 {
			p.addFrameless(r.Finish-last-t.Wait, capped(r.FinishReason))
		}
	}
	return p
}

// leaveOutReasoning keeps only the answer, if the reasoning was not streamed or only
// a summary of it was.
func (p *pace) leaveOutReasoning(reasoning int, cut bool) {
	if reasoning == 0 {
		return
	}
	first := slices.IndexFunc(p.events, func(e capture.Event) bool { return !e.Reasoning })
	if first < 0 || cut && first > 0 {
		return
	}
	thoughts := 0
	for _, e := range p.events {
		if e.Reasoning {
			thoughts++
		}
	}
	answer, said := p.shown-reasoning, len(p.events)-thoughts
	// With more events than the answer has tokens, the reasoning came as text. A
	// summary has far more tokens counted for each event than the answer has.
	if answer >= said && reasoning*said > 2*answer*thoughts {
		p.events, p.shown, p.early = p.events[first:], answer, reasoning
	}
}

// addFrameless takes the time from the last frame of a token to the finish. Engines
// send no frame for the token that ends a reply, and some none for any special one.
func (p *pace) addFrameless(wait time.Duration, capped bool) {
	unseen, gaps := p.shown-len(p.events), time.Duration(len(p.events)-1)
	if unseen <= 0 || wait <= 0 || p.span+p.wait <= onePieceSpan {
		return
	}
	// Where more are unseen the frames held several tokens each, unless a reply that
	// ran to its cap fell silent for longer than a frame takes.
	switch silent := 2*wait*gaps > 3*p.span; {
	case unseen == 1:
	case silent && capped:
		unseen = min(unseen, int(math.Round(float64(p.shown+p.late-1)*float64(wait)/float64(p.span+p.wait+wait))))
	case !silent && !capped && 2*wait*gaps > p.span:
		unseen = 1 // the token that ends the reply took a step of its own
	default:
		return
	}
	p.shown, p.late, p.wait = p.shown-unseen, p.late+unseen, p.wait+wait
}

// capped reports whether a finish reason says that the reply reached its cap.
func capped(reason string) bool {
	return reason == "length" || reason == "max_tokens" || reason == "max_output_tokens" || reason == "limit"
}

// onePiece reports whether the text came at once. It was then buffered, and its
// tokens took a time that we did not see.
func (p pace) onePiece() bool {
	return p.span <= onePieceSpan*time.Duration(p.choices) && (p.wait <= onePieceSpan || p.shown > len(p.events))
}

// perToken is the time for each token after a choice's first.
func (p pace) perToken() (time.Duration, bool) {
	tokens := p.shown + p.late - p.choices
	if p.unknown || p.onePiece() || tokens <= 0 {
		return 0, false
	}
	return (p.span + p.wait) / time.Duration(tokens), true
}

func spanOfChoices(events []capture.Event) (choices int, span time.Duration) {
	if oneChoice(events) {
		return 1, events[len(events)-1].At - events[0].At
	}
	last := map[int32]time.Duration{}
	for _, event := range events {
		if before, ok := last[event.Choice]; ok {
			span += event.At - before
		}
		last[event.Choice] = event.At
	}
	return len(last), span
}
