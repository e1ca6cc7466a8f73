package dialect

import (
	"strings"

	"github.com/tidwall/gjson"
)

// SGLang is SGLang's /generate. TGI serves its unstreamed API at the same path,
// so this dialect reads those bodies too.
var SGLang = &Dialect{
	name:        "sglang",
	paths:       []string{"/generate"},
	genericPath: true,
	frame:       func(d *Decoder, v gjson.Result) { readSGLang(d, choiceOf(v.Get("index")), v) },
	whole: func(d *Decoder, v gjson.Result) {
		if !strings.Contains(v.Raw, `"meta_info"`) {
			readTGIReply(d, v)
			return
		}
		each(v, func(i int, v gjson.Result) { readSGLang(d, min(i, maxChoices-1), v) })
		if v.IsObject() {
			readSGLang(d, 0, v)
		}
	},
	grammar: grammar{
		prompt: func(r *Request, v gjson.Result) {
			r.addPrompts(v.Get("text"))
			r.addPrompts(v.Get("input_ids"))
		},
		write: func(o *object, r Request) {
			key := "text"
			if len(r.Turns) > 0 && len(r.Turns[0].Parts) > 0 && r.Turns[0].Parts[0].Kind == TokenIDs {
				key = "input_ids"
			}
			o.set(key, promptsOf(r))
		},
		settings:  "sampling_params",
		caps:      []string{"max_new_tokens"},
		ignoreEOS: ignoringEOS,
		minimum:   "min_new_tokens",
	},
}

// Of returns the dialect that a request's body follows. It differs from d only
// at /generate, which SGLang and TGI share.
func (d *Dialect) Of(body []byte) *Dialect { return d.of(view(body)) }

func (d *Dialect) of(body string) *Dialect {
	if d == SGLang && gjson.Get(body, "inputs").Exists() {
		return TGI
	}
	return d
}

func readSGLang(d *Decoder, choice int, v gjson.Result) {
	meta := v.Get("meta_info")
	if d.failed(v) || !meta.IsObject() {
		return
	}
	d.passOver()
	tokens := countOf(meta.Get("completion_tokens"))
	// Frames hold either all the text so far or only the new part, so it is the
	// count that tells of output.
	if a := d.answers.at(choice); tokens.Tokens > a.tokens.Tokens {
		d.markOutput(choice, answerText)
	}
	d.addText(choice, answerText, newSGLangText(d.answers.at(choice), v, tokens.Tokens))
	if d.assembly != nil && !v.Get("text").Exists() { // without a tokenizer it sends only ids
		d.assembly.otherOutput(choice)
	}
	d.countOutput(choice, tokens)
	d.countInput(countOf(meta.Get("prompt_tokens")), countOf(meta.Get("cached_tokens")))
	if reason := meta.Get("finish_reason"); reason.IsObject() {
		kind := reason.Get("type").Str
		if kind == "abort" {
			d.failAs(kind, reason.Get("message").Str)
		}
		d.finish(choice, kind)
	}
}

func newSGLangText(a *answer, frame gjson.Result, tokens int) string {
	text := frame.Get("text").Str
	if a.text == nil || a.incremental {
		return text
	}
	rest, repeats := strings.CutPrefix(text, view(a.text[answerText]))
	// The same text again may be one token said twice. Then only its own id comes with it.
	if repeats && rest == "" && a.tokens.Tokens == 1 && tokens == 2 {
		repeats = frame.Get("output_ids.#").Int() != 1
	}
	if !repeats {
		a.incremental = true
		return text
	}
	return rest
}
