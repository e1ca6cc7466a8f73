package dialect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
)

// A Choice is one answer of a reply, as a client would put it together.
type Choice struct {
	Text, Reasoning string
	Calls           []ToolCall
	// FinishReason is in the engine's words.
	FinishReason string
	// Refused says that Text came as a refusal.
	Refused bool
	// Other says that there was output of another kind, such as speech.
	Other bool
}

// A ToolCall is a whole call of a tool.
type ToolCall struct {
	Name, Arguments string
	Kind            CallKind
}

// A CallKind says what a call's arguments are.
type CallKind uint8

// The kinds of call.
const (
	// FunctionCall takes JSON.
	FunctionCall CallKind = iota
	// CustomCall takes free text.
	CustomCall
	// BuiltInCall is of a tool that the API defines. Its arguments may be left out.
	BuiltInCall
)

// An assembly holds, by choice, what a Decoder otherwise has no use for. The nil
// *assembly takes everything and keeps nothing.
type assembly struct{ choices map[int]*assembled }

type assembled struct {
	Choice
	calls []*partialCall
	// latest is the last call that began under each key.
	latest map[string]*partialCall
}

// A callPiece is what one frame says of a call. Parallel calls may take turns, so
// key says which it continues; without one it continues the last.
type callPiece struct {
	key, id, name, arguments string
	kind                     CallKind
	// begins says that the piece continues no call.
	begins bool
	// initial stands for the arguments if none follow.
	initial string
}

type partialCall struct {
	callPiece
	text []byte
}

// NewAssembler returns a Decoder that also gives Choices. Its memory grows with
// the reply, so it is for bodies that were stored.
func (d *Dialect) NewAssembler(head *capture.Reply) *Decoder {
	dec := d.NewDecoder(head, true)
	dec.assembly = &assembly{choices: map[int]*assembled{}}
	return dec
}

func (as *assembly) at(choice int) *assembled {
	if as.choices[choice] == nil {
		as.choices[choice] = &assembled{latest: map[string]*partialCall{}}
	}
	return as.choices[choice]
}

func (as *assembly) refuse(choice int, refused bool) {
	if as != nil && refused {
		as.at(choice).Refused = true
	}
}

func (as *assembly) otherOutput(choice int) {
	if as != nil {
		as.at(choice).Other = true
	}
}

func (as *assembly) finish(choice int, reason string) {
	if as != nil && reason != "" {
		as.at(choice).FinishReason = identifier(reason)
	}
}

func (as *assembly) add(choice int, p callPiece) {
	a := as.at(choice)
	c := a.latest[p.key]
	if c == nil && p.name == "" && p.id == "" {
		c = a.latest[""] // some servers number the frames, not the calls
	}
	switch {
	case c == nil && p.name == "" && p.arguments == "":
		return
	case c == nil || p.begins || c.endsBefore(p):
		c = &partialCall{callPiece: callPiece{id: strings.Clone(p.id), name: strings.Clone(p.name), kind: p.kind, initial: strings.Clone(p.initial)}}
		a.calls, a.latest[strings.Clone(p.key)] = append(a.calls, c), c
	case p.name != c.name && len(c.name) < maxModel:
		c.name = strings.Clone(c.name + p.name)
	}
	c.text, a.latest[""] = append(c.text, p.arguments...), c
}

// endsBefore reports whether p begins another call under c's key. Some servers give
// every call the index 0, and others repeat the name, or a new id, in every piece.
func (c *partialCall) endsBefore(p callPiece) bool {
	newID := p.id != "" && p.id != c.id
	switch {
	case p.name == "" || c.name == "":
		return false
	case p.name != c.name:
		return newID || len(c.text) > 0
	}
	return (newID || p.id == "" && strings.HasPrefix(p.arguments, "{")) && wholeJSON(view(c.text))
}

// addChatCall takes an element of tool_calls, and the function in it.
func (as *assembly) addChatCall(choice int, call, function gjson.Result, streamed bool) {
	if as == nil {
		return
	}
	arguments := function.Get("arguments")
	p := callPiece{
		key: call.Get("index").Raw, id: call.Get("id").Str, name: function.Get("name").Str, arguments: arguments.String(),
		begins: !streamed || arguments.IsObject(),
	}
	switch kind := call.Get("type").Str; {
	case call.Get("custom").IsObject():
		p.kind, p.arguments = CustomCall, function.Get("input").Str
	case kind != "" && kind != "function" && !call.Get("function").IsObject():
		p.kind, p.name = BuiltInCall, cmp.Or(p.name, kind)
	}
	as.add(choice, p)
}

// addBlock takes a content block of the Messages API, or a delta of one.
func (as *assembly) addBlock(frame, block gjson.Result) {
	if as == nil {
		return
	}
	p := callPiece{key: frame.Get("index").Raw}
	switch kind := block.Get("type").Str; {
	case kind == "input_json_delta":
		p.arguments = block.Get("partial_json").Str
	case strings.HasSuffix(kind, "tool_use"):
		p.name, p.initial, p.begins = block.Get("name").Str, block.Get("input").Raw, true
		if kind != "tool_use" {
			p.kind = BuiltInCall
		}
	default:
		return
	}
	as.add(0, p)
}

// addResponsesFrame takes the frames that begin and continue a call.
func (as *assembly) addResponsesFrame(kind string, frame gjson.Result) {
	if as == nil {
		return
	}
	switch kind {
	case "response.output_item.added":
		if c, ok := callOfItem(frame.Get("item")); ok {
			as.add(0, callPiece{key: frame.Get("output_index").Raw, name: c.Name, initial: c.Arguments, kind: c.Kind, begins: true})
		}
	case "response.function_call_arguments.delta", "response.custom_tool_call_input.delta":
		as.add(0, callPiece{key: frame.Get("output_index").Raw, arguments: frame.Get("delta").Str})
	case "response.refusal.delta":
		as.refuse(0, true)
	}
}

func callOfItem(item gjson.Result) (ToolCall, bool) {
	switch kind := item.Get("type").Str; {
	case kind == "function_call":
		return ToolCall{item.Get("name").Str, item.Get("arguments").String(), FunctionCall}, true
	case kind == "custom_tool_call":
		return ToolCall{item.Get("name").Str, item.Get("input").Str, CustomCall}, true
	case strings.HasSuffix(kind, "_call"), kind == "mcp_approval_request":
		return ToolCall{Name: strings.TrimSuffix(kind, "_call"), Kind: BuiltInCall}, true
	}
	return ToolCall{}, false
}

// takeItems prefers a Responses reply's finished items to its deltas, as clients do.
func (c *Choice) takeItems(items []string) {
	var calls []ToolCall
	var text strings.Builder
	for _, raw := range items {
		item := gjson.Parse(raw)
		if call, ok := callOfItem(item); ok {
			calls = append(calls, call)
		}
		each(item.Get("content"), func(_ int, part gjson.Result) {
			c.Refused = c.Refused || part.Get("refusal").Str != ""
			text.WriteString(part.Get("text").Str)
		})
	}
	if c.Text = cmp.Or(c.Text, text.String()); calls != nil {
		c.Calls = calls
	}
}

// Choices returns the answers that an assembler has read, in order of index. There
// is always at least one.
func (d *Decoder) Choices() []Choice {
	var choices []Choice
	for i, a := range d.answers.list {
		if !a.begun {
			continue
		}
		held := d.assembly.at(i)
		c := held.Choice
		if a.text != nil {
			c.Text, c.Reasoning = string(a.text[answerText]), string(a.text[reasoningText])
		}
		for _, call := range held.calls {
			c.Calls = append(c.Calls, ToolCall{call.name, cmp.Or(string(call.text), call.initial), call.kind})
		}
		choices = append(choices, c)
	}
	if len(choices) == 0 || d.answers.renumbered() {
		choices = []Choice{joinChoices(choices)}
	}
	choices[0].Text = d.joints.resolve(choices[0].Text)
	choices[0].takeItems(d.reply.Items)
	return slices.Clip(choices)
}

// joinChoices makes one answer of frames that came under several indexes.
func joinChoices(pieces []Choice) (c Choice) {
	var text, reasoning strings.Builder
	for _, p := range pieces {
		text.WriteString(p.Text)
		reasoning.WriteString(p.Reasoning)
		for _, call := range p.Calls {
			if last := len(c.Calls) - 1; last >= 0 && call.Name == "" {
				c.Calls[last].Arguments += call.Arguments
			} else {
				c.Calls = append(c.Calls, call)
			}
		}
		c.FinishReason, c.Refused, c.Other = cmp.Or(p.FinishReason, c.FinishReason), c.Refused || p.Refused, c.Other || p.Other
	}
	c.Text, c.Reasoning = text.String(), reasoning.String()
	return c
}
