package dialect

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
)

var stopKeys = []string{"stop", "stop_sequences", "stop_token_ids", "stop_regex"}

// A Length is that of a recorded reply.
type Length struct {
	// Tokens is summed over the choices.
	Tokens int
	// Choices is how many came, or 0 if it was as many as were asked for.
	Choices int
}

// Pinned says what Pin achieved.
type Pinned struct {
	// Tokens is the length that was asked for, summed over the choices. It is 0
	// if the request could not be pinned.
	Tokens int
	// Forced says that the engine was told to reach it, and not only to stop there.
	Forced bool
	// Raised says that the cap is above the length, since a lower one is refused.
	// FewerChoices says that it is the length of each of the choices that came,
	// which were fewer than the request asks for. With either, Tokens is 0.
	Raised, FewerChoices bool
}

// Pin asks for a reply of that length, shared evenly among its choices. A body
// that cannot be given a cap is returned as it is.
func (d *Dialect) Pin(body []byte, length Length, s Support) ([]byte, Pinned) {
	g, root, err := d.parse(view(body))
	if err != nil || len(g.caps) == 0 || length.Tokens <= 0 {
		return body, Pinned{}
	}
	r, err := g.read(root)
	if err != nil {
		return body, Pinned{}
	}
	d = d.Of(body)
	choices := min(cmp.Or(length.Choices, r.Choices), r.Choices)
	limit := max(1, (length.Tokens+choices/2)/choices)
	lowest := d.lowestCap(root, r, s.Engine)
	pinned := Pinned{Raised: limit < lowest, FewerChoices: choices < r.Choices}
	limit = max(limit, lowest)

	// A grammar that has ended allows only the token that ignore_eos forbids.
	free := !pinned.Raised && !constrained(root) && !constrained(g.settingsOf(root))
	var forcing []Field
	if free {
		forcing = d.ForcingFields(s, limit)
	}
	if !pinned.Raised && !pinned.FewerChoices {
		pinned.Tokens, pinned.Forced = limit*choices, forcing != nil
	}
	name, o := d.CapField(s), parseObject(view(body))
	o.within(g.settings, func(o *object) {
		o.remove(slices.DeleteFunc(slices.Clone(g.caps), func(c string) bool { return c == name })...)
		o.remove(g.minimum)
		o.set(name, strconv.Itoa(limit))
		if free {
			o.remove(stopKeys...)
		}
		o.setFields(forcing)
	})
	return o.bytes(), pinned
}

// MinResponsesCap is the lowest max_output_tokens that OpenAI takes.
const MinResponsesCap = 16

// lowestCap returns the lowest cap with which a request is still valid.
func (d *Dialect) lowestCap(root gjson.Result, r Request, engine Engine) int {
	lowest := 1
	if d == Responses && (engine == OpenAIEngine || engine == UnknownEngine) {
		lowest = MinResponsesCap
	}
	// Anthropic wants max_tokens above the budget, also through a gateway's chat API.
	if thinking := root.Get("thinking"); thinking.Get("type").Str != "disabled" {
		lowest = max(lowest, countOf(thinking.Get("budget_tokens")).Tokens+1)
	}
	if r.Cap > 0 && r.Cap < lowest {
		return 1 // the request's own cap shows that the rule does not hold for it
	}
	return lowest
}

// LowerCap makes a request ask for at most so many tokens a choice. It fails if
// that would make the request invalid.
func (d *Dialect) LowerCap(body []byte, tokens int, engine Engine) (lowered []byte, ok bool) {
	g, root, err := d.parse(view(body))
	if err != nil {
		return body, false
	}
	if r, err := g.read(root); err != nil || tokens < d.lowestCap(root, r, engine) {
		return body, false
	}
	o := parseObject(view(body))
	o.within(g.settings, func(o *object) {
		for _, name := range append([]string{g.minimum}, g.caps...) {
			if countOf(o.get(name)).Tokens > tokens {
				o.set(name, strconv.Itoa(tokens))
			}
		}
	})
	return o.bytes(), true
}

// Overran reports whether a reply of so many tokens is longer than its request allowed.
func (d *Dialect) Overran(contentType string, body []byte, tokens int) bool {
	// Some engines count the token that ends a choice.
	over := func(limit, choices int) bool { return limit > 0 && tokens > (limit+1)*choices }
	if d != nil && d != Transcription {
		// This is asked of every reply, so the prompt is read only if it could matter.
		g, lowest := &d.Of(body).grammar, 0
		g.settingsOf(gjson.Parse(view(body))).ForEach(func(key, v gjson.Result) bool {
			if n := countOf(v).Tokens; n > 0 && slices.Contains(g.caps, key.Str) {
				lowest = min(n, cmp.Or(lowest, n))
			}
			return true
		})
		if !over(lowest, 1) {
			return false
		}
	}
	r, err := d.ReadRequest(contentType, body)
	return err == nil && over(r.Cap, r.Choices)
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
