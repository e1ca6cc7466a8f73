package answer

import (
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/api/dialect"
)

// A Check is a way for an answer to be malformed, named as in a report.
type Check string

// The checks, and what each lets pass. dialect.Contract says what a request asked for.
const (
	// ArgumentsJSON passes empty arguments, built-in tools and those that take free text.
	ArgumentsJSON Check = "arguments_json"
	// UnknownTool passes any name if the engine may have tools of its own, as with MCP.
	UnknownTool     Check = "unknown_tool"
	ArgumentsSchema Check = "arguments_schema"
	// ResponseFormat passes a tool call, and an answer that the client began.
	ResponseFormat Check = "response_format"
	ToolNotCalled  Check = "tool_not_called"
	// Empty passes transcripts, a gap before a suffix, and what a stop string ended.
	Empty         Check = "empty"
	OnlyReasoning Check = "only_reasoning"
	// Markup passes code, tags that are quoted or that the prompt mentions, and APIs
	// without a chat template.
	Markup Check = "markup"
	// Loop passes valid JSON, closed code blocks, short tables, and repeats that the
	// prompt has or asks for.
	Loop Check = "loop"
	// BrokenCharacters passes those that the prompt has.
	BrokenCharacters Check = "broken_characters"
)

// Checks lists them in the order of a report.
var Checks = []Check{
	ArgumentsJSON, UnknownTool, ArgumentsSchema, ResponseFormat, ToolNotCalled, Empty, OnlyReasoning, Markup, Loop, BrokenCharacters,
}

// Findings are what a Checker made of an answer.
type Findings struct {
	// Failed holds the checks that any choice failed, in the order of Checks.
	Failed []Check
	// UnusableSchema says that a schema could not be compiled, or not be applied
	// within the limits. The other checks were still made.
	UnusableSchema bool
	// CutInLoop says that an answer was looping when its cap cut it. That fails no check.
	CutInLoop bool
}

// Malformed reports whether any check failed.
func (f Findings) Malformed() bool { return len(f.Failed) > 0 }

func (f *Findings) fail(check Check, failed bool) {
	if failed && !slices.Contains(f.Failed, check) {
		f.Failed = append(f.Failed, check)
	}
}

// A Checker checks answers, and keeps the schemas that it has compiled. The zero
// value is ready. It is not safe for concurrent use.
type Checker struct{ schemas schemaCache }

// Check makes every check. An answer with a Skip fails none.
func (c *Checker) Check(a Answer) (f Findings) {
	p := &prompt{request: a.request}
	if a.Skip != "" {
		f.CutInLoop = a.Skip == Cut && (loops(a.Text, p) || loops(a.Reasoning, p))
		return f
	}
	for _, choice := range a.whole {
		if choice.Refused || finishOf(choice.FinishReason) == Filtered {
			continue
		}
		c.checkCalls(&f, &a.contract, choice)
		c.checkText(&f, &a, choice, p)
	}
	slices.SortFunc(f.Failed, func(a, b Check) int { return slices.Index(Checks, a) - slices.Index(Checks, b) })
	return f
}

// maxCalls bounds the calls of a choice that are checked.
const maxCalls = 256

func (c *Checker) checkCalls(f *Findings, contract *dialect.Contract, choice dialect.Choice) {
	wanted := func(call dialect.ToolCall) bool { return contract.Tool == "" || call.Name == contract.Tool }
	f.fail(ToolNotCalled, contract.MustCall && !slices.ContainsFunc(choice.Calls, wanted))
	for _, call := range choice.Calls[:min(len(choice.Calls), maxCalls)] {
		if call.Kind == dialect.BuiltInCall {
			continue
		}
		tools := contract.Tools(call.Name)
		f.fail(UnknownTool, len(tools) == 0 && !contract.OpenTools)
		if call.Kind == dialect.CustomCall || slices.ContainsFunc(tools, func(t dialect.Tool) bool { return t.FreeText }) {
			continue
		}
		arguments := call.Arguments
		if strings.TrimSpace(arguments) == "" { // what engines stream for a tool that takes none
			arguments = "{}"
		}
		if !isJSON(arguments) {
			f.fail(ArgumentsJSON, true)
		} else if len(tools) > 0 {
			f.fail(ArgumentsSchema, !slices.ContainsFunc(tools, func(t dialect.Tool) bool { return !c.breaks(f, t.Schema, arguments) }))
		}
	}
}

func (c *Checker) checkText(f *Findings, a *Answer, choice dialect.Choice, p *prompt) {
	contract, text := &a.contract, choice.Text
	switch {
	case !silent(choice):
		if contract.JSON && len(choice.Calls) == 0 && !choice.Other {
			f.fail(ResponseFormat, (!isJSON(text) || c.breaks(f, contract.Schema, text)) && !p.prefilled())
		}
	case a.thought || strings.TrimSpace(choice.Reasoning) != "":
		f.fail(OnlyReasoning, true)
	default:
		f.fail(Empty, !contract.MayBeEmpty && choice.FinishReason != "stop_sequence")
	}
	if !contract.Raw {
		f.fail(Markup, hasMarkup(text, p) || len(choice.Calls) == 0 && !contract.JSON && isBareCall(text, contract))
	}
	f.fail(Loop, loops(text, p) || loops(choice.Reasoning, p))
	f.fail(BrokenCharacters, isBroken(text, p) || isBroken(choice.Reasoning, p) ||
		slices.ContainsFunc(choice.Calls, func(call dialect.ToolCall) bool { return isBroken(call.Arguments, p) }))
}

// breaks reports whether a JSON text is known to break a schema.
func (c *Checker) breaks(f *Findings, schema, text string) bool {
	if schema == "" {
		return false
	}
	valid, usable := c.schemas.get(schema).validate(text)
	f.UnusableSchema = f.UnusableSchema || !usable
	return usable && !valid
}

func silent(c dialect.Choice) bool {
	return strings.TrimSpace(c.Text) == "" && len(c.Calls) == 0 && !c.Other
}
