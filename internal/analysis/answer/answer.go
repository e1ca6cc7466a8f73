// Package answer puts a stored reply together, and checks it against its own request.
package answer

import (
	"slices"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// An Answer is what a reply says.
type Answer struct {
	// Text, Reasoning and Calls are those of the first choice.
	Text, Reasoning string
	Calls           []dialect.ToolCall
	// Finish is why that choice ended, in common words or else the engine's own.
	Finish Finish
	// Skip says why the answer is not judged, and is empty if it is. One that is
	// Pinned or Cut still has its text.
	Skip Skip

	// whole holds the choices that their cap did not cut.
	whole    []dialect.Choice
	request  *content.Request
	contract dialect.Contract
	// thought says that the model reasoned, whether or not the reply shows it.
	thought bool
}

// A Skip is a reason not to judge an exchange.
type Skip string

// The reasons not to judge an exchange.
const (
	// Failed is for any outcome but OK.
	Failed Skip = "failed"
	// NoAnswer is for an API or a request that generates nothing.
	NoAnswer Skip = "no_answer"
	// Pinned is for a reply whose length was forced, which spoils its ending.
	Pinned Skip = "pinned"
	// Cut is for one that reached its cap, or the end of the context.
	Cut Skip = "cut"
	// ShapeOnly is for one whose bodies were left out by choice.
	ShapeOnly Skip = "shape_only"
	// Unreadable is for one whose bodies are lost, masked or not understood.
	Unreadable Skip = "unreadable"
)

// A Finish is a finish reason in words that are the same for every API.
type Finish string

// The common finish reasons.
const (
	Stop      Finish = "stop"
	Length    Finish = "length"
	ToolCalls Finish = "tool_calls"
	Filtered  Finish = "content_filter"
)

// finishOf puts an engine's finish reason in common words. One that has none stays as it is.
func finishOf(reason string) Finish {
	switch reason {
	case "stop", "end_turn", "stop_sequence", "completed", "eos", "eos_token", "word":
		return Stop
	case "length", "max_tokens", "max_output_tokens", "limit", "model_length", "model_context_window_exceeded":
		return Length
	case "tool_calls", "tool_use", "function_call":
		return ToolCalls
	case "content_filter", "refusal":
		return Filtered
	}
	return Finish(reason)
}

// SkipOf is the part of an Answer's Skip that needs no bodies.
func SkipOf(x *capture.Exchange) Skip {
	switch reason := x.Reply.FinishReason; {
	case x.Outcome != capture.OK:
		return Failed
	case !dialect.ByName(x.Dialect).Generates(), reason == "load", reason == "unload": // Ollama's, of a model
		return NoAnswer
	case x.Origin != nil && x.Origin.Pinned.Source != "":
		return Pinned
	}
	return ""
}

// Of assembles the answer of an exchange that was read with both its bodies. The
// Answer points into the request's.
func Of(x *capture.Exchange) Answer {
	a := Answer{Finish: finishOf(x.Reply.FinishReason), Skip: SkipOf(x)}
	if a.Skip != Failed && a.Skip != NoAnswer {
		if skip := a.read(x); a.Skip == "" {
			a.Skip = skip
		}
	}
	return a
}

func (a *Answer) read(x *capture.Exchange) Skip {
	if x.Reply.Body == nil && !x.Lost.ReplyBody {
		return ShapeOnly
	}
	reply, choices := content.Choices(x)
	if len(choices) == 0 {
		return Unreadable
	}
	a.request, a.thought = content.RequestOf(x), reply.HiddenReasoning || reply.ReasoningTokens > 0
	var known bool
	a.contract, known = a.request.Dialect.ReadContract(a.request.Body)

	// llama.cpp's Responses API calls a cut reply completed, and vLLM says tool_calls of a cut call.
	// An engine that is further past the cap did not heed it.
	past := reply.Output.Tokens/len(choices) - a.contract.Cap
	spent := a.contract.Cap > 0 && (past == 0 || past == 1)
	cut := func(c dialect.Choice) bool { return spent || finishOf(c.FinishReason) == Length }
	first := choices[0]
	a.Text, a.Reasoning, a.Calls, a.Finish = first.Text, first.Reasoning, first.Calls, finishOf(first.FinishReason)
	switch {
	case cut(first):
		a.Finish = Length
	case a.Finish == Stop && slices.ContainsFunc(a.Calls, func(c dialect.ToolCall) bool { return c.Kind != dialect.BuiltInCall }):
		a.Finish = ToolCalls
	}
	switch a.whole = slices.DeleteFunc(choices, cut); {
	case len(a.whole) == 0:
		return Cut
	case !known, x.Masked.Reply, reply.Unread > 0 && slices.ContainsFunc(a.whole, silent):
		return Unreadable
	}
	return ""
}
