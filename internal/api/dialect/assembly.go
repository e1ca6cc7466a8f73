package dialect

import (
	"cmp"
	"slices"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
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

// An assembly holds the tool calls of each choice, and how it ended. The nil
// *assembly takes everything and keeps nothing.
type assembly struct {
	choices map[int]*assembled
	// continued is the call that the last piece added arguments to, or nil.
	continued *partialCall
	// held is about how many bytes all this takes.
	held int
}

// mapSize is about what a small map takes, and entrySize one more entry of it.
const mapSize, entrySize = 256, 48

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

func (as *assembly) size() int {
	if as == nil {
		return 0
	}
	return as.held
}

func (as *assembly) at(choice int) *assembled {
	if as.choices == nil {
		as.choices = map[int]*assembled{}
	}
	if as.choices[choice] == nil {
		as.choices[choice] = &assembled{}
		as.held += int(unsafe.Sizeof(assembled{})) + entrySize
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
	as.continued = nil
	c := a.latest[p.key]
	if c == nil && p.name == "" && p.id == "" {
		c = a.latest[""] // some servers number the frames, not the calls
	}
	switch {
	case c == nil && p.name == "" && p.arguments == "":
		return
	case c == nil || p.begins || c.endsBefore(p):
		c = &partialCall{callPiece: callPiece{id: strings.Clone(p.id), name: strings.Clone(p.name), kind: p.kind, initial: strings.Clone(p.initial)}}
		if a.latest == nil {
			a.latest, as.held = map[string]*partialCall{}, as.held+mapSize
		}
		a.calls, a.latest[strings.Clone(p.key)] = append(a.calls, c), c
		as.held += int(unsafe.Sizeof(*c)) + entrySize + len(p.key) + len(p.id) + len(p.name) + len(p.initial)
	case p.name != c.name && len(c.name) < maxModel:
		c.name, as.held = strings.Clone(c.name+p.name), as.held+len(p.name)
	}
	if a.latest[""] = c; p.arguments != "" {
		as.continued = c
		as.addArguments(c, p.arguments)
	}
}

// addArguments adds to c's arguments, unless a piece of another call has come since its last.
// Only parsing then tells whose they are.
func (as *assembly) addArguments(c *partialCall, arguments string) bool {
	if as == nil {
		return true
	}
	if c == nil || c != as.continued {
		return false
	}
	before := cap(c.text)
	c.text = append(c.text, arguments...)
	as.held += cap(c.text) - before
	return true
}

func (c *partialCall) whole() ToolCall {
	return ToolCall{c.name, cmp.Or(string(c.text), c.initial), c.kind}
}

// describeCalls lists the first choice's calls as the next request would repeat them.
// Only the Messages API has calls of built-in tools there in the form of others.
func (d *Decoder) describeCalls(r *Reply) {
	const maxCalls, maxName = 128, 128
	if !r.HasText {
		return
	}
	cut := func(s string) string { return s[:min(len(s), maxName)] }
	for i := range d.answers.list {
		a := d.assembly.choices[i]
		if a == nil || i > 0 && !r.Renumbered {
			continue
		}
		for _, partial := range a.calls {
			switch c := partial.whole(); {
			case c.Kind == BuiltInCall && d.dialect != Messages:
			case c.Name != "" && len(r.Calls) == maxCalls:
				return
			case c.Name != "":
				r.Calls, r.CallIDs, r.Arguments = append(r.Calls, cut(c.Name)), append(r.CallIDs, cut(partial.id)), append(r.Arguments, c.Arguments)
			case i > 0 && len(r.Calls) > 0:
				r.Arguments[len(r.Calls)-1] += c.Arguments
			}
		}
	}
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
		p.id, p.name, p.initial, p.begins = block.Get("id").Str, block.Get("name").Str, block.Get("input").Raw, true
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
		as.addItem(frame.Get("output_index").Raw, frame.Get("item"))
	case "response.function_call_arguments.delta", "response.custom_tool_call_input.delta":
		as.add(0, callPiece{key: frame.Get("output_index").Raw, arguments: frame.Get("delta").Str})
	case "response.refusal.delta":
		as.refuse(0, true)
	}
}

// addItem takes an item of a Responses reply's output, which may begin a call.
func (as *assembly) addItem(key string, item gjson.Result) {
	if as == nil {
		return
	}
	if c, ok := callOfItem(item); ok {
		as.add(0, callPiece{key: key, id: item.Get("call_id").Str, name: c.Name, initial: c.Arguments, kind: c.Kind, begins: true})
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

// Choices returns the answers in order of index, if the Reply has text. There is
// always at least one.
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
			c.Calls = append(c.Calls, call.whole())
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
