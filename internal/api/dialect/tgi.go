package dialect

import (
	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
)

// TGI is Text Generation Inference's /generate_stream.
var TGI = &Dialect{
	name:  "tgi",
	paths: []string{"/generate_stream"},
	frame: readTGIFrame,
	whole: readTGIReply,
	grammar: grammar{
		prompt:   func(r *Request, v gjson.Result) { r.addPrompts(v.Get("inputs")) },
		write:    func(o *object, r Request) { o.set("inputs", promptsOf(r)) },
		settings: "parameters",
		caps:     []string{"max_new_tokens"},
		askUsage: func(o *object) { o.within("parameters", func(o *object) { o.set("details", "true") }) },
	},
}

func readTGIFrame(d *Decoder, v gjson.Result) {
	if d.failed(v) {
		return
	}
	if token := v.Get("token"); token.IsObject() {
		if !token.Get("special").Bool() {
			d.emit(0, answerText, token.Get("text").Str)
		}
		d.blank(0, BlankToken)
	}
	// The index counts tokens, from 1.
	if index := countOf(v.Get("index")); index.Tokens > 0 {
		d.countOutput(allChoices, index)
	}
	if v.Get("generated_text").Type == gjson.String {
		endTGI(d, v.Get("details"))
	}
}

func readTGIReply(d *Decoder, v gjson.Result) {
	if v.IsArray() {
		v = v.Get("0")
	}
	if text := v.Get("generated_text"); !d.failed(v) && text.Exists() {
		d.emit(0, answerText, text.Str)
		endTGI(d, v.Get("details"))
	}
}

func endTGI(d *Decoder, details gjson.Result) {
	d.close(details.Get("finish_reason").Str)
	d.countInput(countOf(details.Get("input_length")), capture.Count{})
	d.countOutput(allChoices, countOf(details.Get("generated_tokens")))
}
