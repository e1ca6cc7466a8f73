package dialect

import (
	"slices"

	"github.com/tidwall/gjson"
)

const (
	temperatureField = "temperature"
	seedField        = "seed"
	// greedySeed is not 0, which some engines take for no seed.
	greedySeed = "1"
)

// GreedyFields returns the settings that ask for the likeliest token at each step.
// One without a Value is to be removed.
func (d *Dialect) GreedyFields(s Support) (fields []Field) {
	zero, seed := Field{temperatureField, []byte("0")}, Field{seedField, []byte(greedySeed)}
	switch {
	case !d.Generates():
	case d == TGI:
		// It refuses a temperature of 0, and samples if any of these is set.
		fields = []Field{{"do_sample", []byte("false")}, seed, {Name: temperatureField}, {Name: "top_k"}, {Name: "top_p"}, {Name: "typical_p"}, {Name: "best_of"}}
	case d == Responses, d == Messages, d == SGLang, d == Transcription && s.Engine != VLLMEngine:
		fields = []Field{zero} // these have no seed
	default:
		fields = []Field{zero, seed}
	}
	return slices.DeleteFunc(fields, func(f Field) bool { return !s.allows(f.Name) })
}

// Greedy asks for the likeliest token at each step, and reports whether the body
// that it returns does so.
func (d *Dialect) Greedy(contentType string, body []byte, s Support) (edited []byte, greedy bool) {
	if d == Transcription {
		edited, err := d.SetFields(contentType, body, d.GreedyFields(s))
		if err != nil {
			return body, false
		}
		f, _ := readForm(contentType, edited)
		return edited, isZero(gjson.ParseBytes(f.value(temperatureField)))
	}
	g, root, err := d.parse(view(body))
	if err != nil || !d.Generates() {
		return body, false
	}
	// Anthropic refuses a temperature beside thinking, also through a gateway's chat API.
	if kind := root.Get("thinking.type").Str; s.Engine == UnknownEngine && kind != "" && kind != "disabled" {
		return body, false
	}
	d, greedy = d.Of(body), true
	edit := func(settings *object) { greedy = d.makeGreedy(settings, s) && greedy }
	o := parseObject(view(body))
	if batch := g.settingsOf(root); batch.IsArray() {
		// SGLang takes settings for each prompt.
		o.set(g.settings, arrayOf(batch.Array(), func(v gjson.Result) string {
			settings := parseObject(v.Raw)
			edit(settings)
			return settings.String()
		}))
	} else {
		o.within(g.settings, edit)
	}
	return o.bytes(), greedy
}

func (d *Dialect) makeGreedy(settings *object, s Support) bool {
	settings.setFields(d.GreedyFields(s))
	switch {
	case d == TGI:
		return !settings.get("do_sample").Bool() && !settings.get(temperatureField).Exists()
	case !s.allows(temperatureField):
	case d == Messages && s.allows("top_p"):
		// Anthropic's newer models refuse it beside a temperature. At 0 it does nothing.
		settings.remove("top_p")
	case s.Engine == VLLMEngine && settings.get("n").Int() > 1:
		// vLLM refuses several choices at temperature 0. A pool of one token picks the same.
		settings.set(temperatureField, "1").set("top_k", "1")
		return true
	}
	return isZero(settings.get(temperatureField))
}

func isZero(v gjson.Result) bool { return v.Type == gjson.Number && v.Num == 0 }

// NestedGreedyFields returns those of Greedy's fields that the user's set inside the
// object that holds the API's settings, such as Ollama's options.
func (d *Dialect) NestedGreedyFields(fields []Field) (names []string) {
	for _, f := range fields {
		if d != nil && (f.Name == d.settings || d == SGLang && f.Name == TGI.settings) {
			for _, m := range parseObject(string(f.Value)).members {
				if HasField(TGI.GreedyFields(Support{}), m.key) { // it has them all
					names = append(names, m.key)
				}
			}
		}
	}
	return names
}
