package dialect

import (
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
)

// An Engine is a kind of server. They differ in the fields that they honour.
type Engine string

// The kinds of engine. An unknown one is taken to be like most: it is sent
// max_tokens and ignore_eos.
const (
	UnknownEngine  Engine = ""
	VLLMEngine     Engine = "vllm"
	SGLangEngine   Engine = "sglang"
	LlamaCppEngine Engine = "llama.cpp"
	TRTLLMEngine   Engine = "trtllm"
	TGIEngine      Engine = "tgi"
	OllamaEngine   Engine = "ollama"
	OpenAIEngine   Engine = "openai"
)

var (
	ignoringEOS = []Engine{UnknownEngine, VLLMEngine, SGLangEngine, LlamaCppEngine, TRTLLMEngine}
	withMinimum = []Engine{VLLMEngine, SGLangEngine, TRTLLMEngine}
	stopKeys    = []string{"stop", "stop_sequences", "stop_token_ids", "stop_regex"}
)

// Pinned says what Pin achieved.
type Pinned struct {
	// Tokens is the length that was asked for, summed over the choices. It is 0
	// if the request could not be pinned.
	Tokens int
	// Forced says that the engine was told to reach it, and not only to stop there.
	Forced bool
}

// Pin asks for a reply of so many tokens, shared evenly among its choices, and
// for its usage. A body that cannot be pinned is returned as it is.
func (d *Dialect) Pin(body []byte, tokens int, engine Engine) ([]byte, Pinned) {
	g, root, err := d.parse(view(body))
	if err != nil || len(g.caps) == 0 || tokens <= 0 {
		return body, Pinned{}
	}
	r, err := g.read(root)
	if err != nil {
		return body, Pinned{}
	}
	choices := r.Choices
	perChoice := max(1, (tokens+choices/2)/choices)
	limit := strconv.Itoa(perChoice)
	name := g.caps[len(g.caps)-1]
	if d == Chat && engine == OpenAIEngine {
		name = "max_completion_tokens" // its reasoning models refuse the older name
	}
	// A grammar that has ended allows only the token that ignore_eos forbids.
	free := !constrained(root) && !constrained(g.settingsOf(root))
	pinned := Pinned{Tokens: perChoice * choices, Forced: free && slices.Contains(g.ignoreEOS, engine)}

	o := parseObject(view(body))
	o.within(g.settings, func(o *object) {
		o.remove(slices.DeleteFunc(slices.Clone(g.caps), func(c string) bool { return c == name })...)
		o.remove(g.minimum)
		o.set(name, limit)
		if free {
			o.remove(stopKeys...)
		}
		if pinned.Forced {
			o.set("ignore_eos", "true")
			if g.minimum != "" && slices.Contains(withMinimum, engine) {
				o.set(g.minimum, limit)
			}
		}
	})
	return d.AskUsage("", o.bytes()), pinned
}

// constrained reports whether an object's keys set a grammar, a schema or a
// tool that the reply must follow.
func constrained(settings gjson.Result) (found bool) {
	settings.ForEach(func(key, v gjson.Result) bool {
		switch key.Str {
		case "grammar", "json_schema", "regex", "ebnf", "structural_tag", "structured_outputs", "format",
			"guided_json", "guided_regex", "guided_choice", "guided_grammar":
			found = v.String() != ""
		case "response_format":
			found = v.IsObject() && v.Get("type").Str != "text"
		case "text":
			kind := v.Get("format.type").Str
			found = v.IsObject() && kind != "" && kind != "text"
		case "tool_choice", "function_call":
			if v.IsObject() {
				found = v.Get("type").Str != "auto" && v.Get("type").Str != "none"
			} else {
				found = v.Str == "required" || v.Str == "any"
			}
		}
		return !found
	})
	return found
}
