package dialect

import (
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
)

// LlamaCpp is llama.cpp's own /completion.
var LlamaCpp = &Dialect{
	name:        "llamacpp",
	paths:       []string{"/completion"},
	genericPath: true,
	frame:       readLlamaCpp,
	whole: func(d *Decoder, v gjson.Result) {
		each(v, func(_ int, v gjson.Result) { readLlamaCpp(d, v) })
		if v.IsObject() {
			readLlamaCpp(d, v)
		}
	},
	grammar: grammar{
		prompt:    Completions.prompt,
		write:     Completions.write,
		caps:      []string{"max_completion_tokens", "max_tokens", "n_predict"},
		ignoreEOS: ignoringEOS,
	},
}

func readLlamaCpp(d *Decoder, v gjson.Result) {
	stop := v.Get("stop")
	if d.failed(v) || !stop.IsBool() {
		return
	}
	choice := choiceOf(v.Get("index"))
	d.emit(choice, answerText, v.Get("content").Str)
	if stop.Bool() {
		d.setModel(v.Get("model"))
		d.finish(choice, v.Get("stop_type").Str)
		d.reply.Closed = d.answers.open == 0
		readTimings(d, v.Get("timings"), choice)
	} else {
		d.reply.Closed = false
		d.blank(choice, BlankToken)
	}
	d.countInput(countOf(v.Get("tokens_evaluated")), capture.Count{})
	d.countOutput(choice, countOf(v.Get("tokens_predicted")))
}

// readTimings reads the counts and times that llama.cpp sends even when no usage was
// asked for. Beside a usage object the counts say the same, and that one is read last.
func readTimings(d *Decoder, timings gjson.Result, choice int) {
	if !timings.IsObject() {
		return
	}
	// prompt_n leaves out the cached tokens, so alone it is not the prompt's length.
	if cached, fresh := countOf(timings.Get("cache_n")), countOf(timings.Get("prompt_n")); known(cached) && known(fresh) {
		d.countInput(plus(cached, fresh), cached)
	}
	d.countOutput(choice, countOf(timings.Get("predicted_n")))
	d.setTime(&d.reply.Times.Prefill, timings.Get("prompt_ms"), time.Millisecond)
	d.setTime(&d.reply.Times.Decode, timings.Get("predicted_ms"), time.Millisecond)
}
