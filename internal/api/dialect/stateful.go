package dialect

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A stateful turn of the Responses API names the reply before it, and holds only the
// items that came since. The engine has stored the rest: that reply's input and output.
// Instructions and tools are sent anew each time.

// PreviousReplyField is where a stateful turn names that reply.
const PreviousReplyField = "previous_response_id"

// StoredState returns the id of the reply that a Responses request continues, or "",
// and whether it lets the engine store its own.
func StoredState(body []byte) (previous string, stores bool) {
	if !bytes.Contains(body, []byte(PreviousReplyField)) && !bytes.Contains(body, []byte(`"store"`)) {
		return "", true
	}
	_, root, err := Responses.parse(Responses.withoutHistory(body))
	if err != nil {
		return "", false
	}
	return strings.Clone(root.Get(PreviousReplyField).Str), root.Get("store").Type != gjson.False
}

// NamesStoredItems reports whether a Responses request names a conversation or an
// item that the engine has stored.
func NamesStoredItems(body []byte) bool {
	if !bytes.Contains(body, []byte(`"conversation"`)) && !bytes.Contains(body, []byte("item_reference")) {
		return false
	}
	_, root, err := Responses.parse(view(body))
	return err == nil && (root.Get("conversation").Type != gjson.Null || root.Get(`input.#(type=="item_reference")`).Exists())
}

// keepItem adds an item of a reply's output to Reply.Items.
func (d *Decoder) keepItem(item gjson.Result) {
	if !d.reply.HasText || !item.IsObject() || item.Get("type").Str == "reasoning" {
		return
	}
	d.reply.Items = append(d.reply.Items, strings.Clone(item.Raw))
	d.answers.textHeld += len(item.Raw)
}

// History returns a Responses reply as a list of input items that any engine takes.
// They have no ids, by which an engine would look them up, and no reasoning.
func (r Reply) History() []byte {
	items := r.Items
	if items == nil && r.Text != "" {
		items = []string{objectOf("type", `"message"`, "content", quote(r.Text))}
	}
	return []byte(arrayOf(items, func(raw string) string {
		item := gjson.Parse(raw)
		switch {
		case !valid(raw):
			return ""
		case item.Get("type").Str == "message":
			return objectOf("type", `"message"`, "role", `"assistant"`, "content", quote(readResponsesItem(item).Text()))
		case isCall(item):
			call := parseObject(raw)
			call.remove("id", "status")
			return call.String()
		}
		return raw
	}))
}

// An input that is a string stands for one item, which these enclose.
const stringItemStart, stringItemEnd = `{"role":"user","content":`, `,"type":"message"}`

func openInput(body []byte) (o *object, items []string, err error) {
	if _, _, err := Responses.parse(view(body)); err != nil {
		return nil, nil, err
	}
	o = parseObject(view(body))
	input := o.get("input")
	if input.Type == gjson.String {
		return o, []string{stringItemStart + input.Raw + stringItemEnd}, nil
	}
	return o, itemsOf(input), nil
}

func itemsOf(list gjson.Result) (items []string) {
	each(list, func(_ int, item gjson.Result) { items = append(items, item.Raw) })
	return items
}

func listOf(items []string) string { return "[" + strings.Join(items, ",") + "]" }

// WithHistory returns a stateful turn as a request that needs no state, and how many
// of its items are the turn's own. before is the request whose reply it continues, with
// its own history, and reply is that reply's History. If they are not known, both are nil.
func WithHistory(turn, before, reply []byte) (whole []byte, own int, err error) {
	o, items, err := openInput(turn)
	if err != nil {
		return nil, 0, err
	}
	var history []string
	if before != nil {
		if _, history, err = openInput(before); err != nil {
			return nil, 0, err
		}
		history = append(history, itemsOf(gjson.Parse(view(reply)))...)
	} else {
		items, _ = answerCalls(items, nil, nil)
	}
	o.remove(PreviousReplyField)
	return o.set("input", listOf(append(history, items...))).bytes(), len(items), nil
}

// Continue is the reverse of WithHistory: it keeps the last own items, and names a
// reply that the engine stored. Tool outputs then answer that reply's calls. adapted
// says that those were not as many, or not of the kinds, as the outputs.
func Continue(whole []byte, own int, stored Reply) (turn []byte, adapted bool, err error) {
	o, items, err := openInput(whole)
	if err != nil {
		return nil, false, err
	}
	cut := len(items) - min(max(own, 0), len(items))
	items, adapted = answerCalls(items[cut:], callsOf(items[:cut]), callsOf(stored.Items))
	input := listOf(items)
	if len(items) == 1 {
		if text := gjson.Get(items[0], "content"); text.Type == gjson.String && items[0] == stringItemStart+text.Raw+stringItemEnd {
			input = text.Raw
		}
	}
	return o.set("input", input).set(PreviousReplyField, quote(stored.ID)).bytes(), adapted, nil
}

// An openCall is an item that waits for an output of the type kind + "_output".
type openCall struct{ kind, id, name string }

func callsOf(items []string) (calls []openCall) {
	for _, raw := range items {
		if !strings.Contains(raw, `"call_id"`) {
			continue
		}
		item := gjson.Parse(raw)
		if kind, id := item.Get("type").Str, item.Get("call_id").Str; id != "" && strings.HasSuffix(kind, "_call") {
			calls = append(calls, openCall{kind, id, item.Get("name").Str})
		}
	}
	return calls
}

// answerCalls makes the outputs among items, which answered the recorded calls, answer
// the live ones. Engines refuse both an output without a call and a call without an
// output. So a spare output becomes the user's words, and a spare call gets an empty one.
func answerCalls(items []string, recorded, live []openCall) (answered []string, adapted bool) {
	byID, inside := map[string]openCall{}, map[string]bool{}
	for _, c := range recorded {
		byID[c.id] = c
	}
	for _, c := range callsOf(items) {
		inside[c.id] = true
	}
	answered = slices.Clone(items)
	// outputs are those that no call of the same tool is left for, and end is after the last of all.
	outputs, end := []int(nil), 0
	// answer gives an output the first live call that fits, if there is one.
	answer := func(i int, fits func(live, recorded openCall) bool) bool {
		item := gjson.Parse(items[i])
		was := byID[item.Get("call_id").Str]
		was.kind = strings.TrimSuffix(item.Get("type").Str, "_output")
		at := slices.IndexFunc(live, func(c openCall) bool { return fits(c, was) })
		if at >= 0 {
			answered[i] = parseObject(items[i]).set("call_id", quote(live[at].id)).String()
			live = slices.Delete(live, at, at+1)
		}
		return at >= 0
	}
	for i, raw := range items {
		item := gjson.Parse(raw)
		if !strings.HasSuffix(item.Get("type").Str, "_call_output") || inside[item.Get("call_id").Str] {
			continue
		}
		if end = i + 1; !answer(i, func(a, b openCall) bool { return a.kind == b.kind && a.name == b.name }) {
			outputs = append(outputs, i)
		}
	}
	var empty, said []string
	for _, i := range outputs {
		if !answer(i, func(a, b openCall) bool { return a.kind == b.kind }) {
			answered[i], said = "", append(said, outputAsMessage(gjson.Get(items[i], "output")))
		}
	}
	for _, c := range live {
		empty = append(empty, objectOf("type", quote(c.kind+"_output"), "call_id", quote(c.id), "output", `""`))
	}
	// No message may come between a call and its output.
	answered = slices.Concat(empty, answered[:end], said, answered[end:])
	return slices.DeleteFunc(answered, func(item string) bool { return item == "" }), empty != nil || said != nil
}

func outputAsMessage(output gjson.Result) string {
	content := quote(output.String())
	if strings.HasPrefix(output.Get("0.type").Str, "input_") && output.IsArray() {
		content = output.Raw // its parts are those of a message
	}
	return objectOf("type", `"message"`, "role", `"user"`, "content", content)
}
