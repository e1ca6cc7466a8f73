package bench

import (
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/datasets"
	"github.com/tokentape/tokentape/internal/backend"
	"github.com/tokentape/tokentape/replay/trace"
)

const requestIDHeader = "X-Request-Id"

// A load makes its requests as they are read, so that a repeat costs no memory.
type load struct {
	*Benchmark
	count   int
	prompts []prompt
	// bodies has one for each prompt and model.
	bodies [][]*trace.Body
	times  iter.Seq[time.Duration]
}

func (b *Benchmark) buildTrace(prompts []prompt) (err error) {
	count := len(prompts)
	switch {
	case count >= b.NumPrompts || b.Data.Dataset.Generated():
	case b.NoOversample:
		b.Notef("Sending the %d usable rows, where %d requests were asked for", count, b.NumPrompts)
	default:
		count = b.NumPrompts
		b.warnf("%d of the %d requests repeat another, and repeats hit the prefix cache. --no-oversample sends each row once.", count-len(prompts), count)
	}
	l := load{Benchmark: b, count: count, prompts: prompts}
	for _, p := range prompts {
		l.bodies = append(l.bodies, b.bodiesOf(p))
	}
	if l.times, err = b.Arrivals.Times(count); err != nil {
		return err
	}
	if b.Trace, err = trace.New(l.requests, b.warnings...); err != nil {
		return err
	}
	b.Notef("Ready: %d requests, %d of them repeats", count, count-len(prompts))
	b.caps = l.newCapCheck()
	b.Replay.Header = b.Replay.Header.Clone()
	b.Replay.Header.Del(requestIDHeader)
	b.first, err = trace.Of([]trace.Request{*l.request(0, 0)})
	return err
}

// bodiesOf returns a prompt's body for each model.
func (b *Benchmark) bodiesOf(p prompt) []*trace.Body {
	if p.spooled != nil {
		return p.spooled
	}
	var fields []backend.Field
	if b.ignoresEOS() {
		fields = append(fields, backend.Field{Name: "ignore_eos", Value: []byte("true")})
	}
	if b.Data.TemplateVariables != nil && b.chats() {
		fields = append(fields, backend.Field{Name: "chat_template_kwargs", Value: b.Data.TemplateVariables})
	}
	fields = append(fields, b.Fields...)
	models := b.LoRAs
	if len(models) == 0 {
		models = []string{b.ServedModel}
	}
	bodies := make([]*trace.Body, len(models))
	for i, model := range models {
		bodies[i] = trace.NewBody(func() ([]byte, error) {
			return b.Backend.Body(p.Prompt, backend.Style{Model: model, VLLM: true, Extra: fields})
		})
	}
	return bodies
}

// putAway moves a prompt's bodies to the spool, and lets go of its media.
func (b *Benchmark) putAway(p prompt) (_ prompt, err error) {
	kept := prompt{Prompt: backend.Prompt{MaxTokens: p.MaxTokens}, input: p.input, spooled: b.bodiesOf(p)}
	if p.Audio != nil {
		kept.Audio = &datasets.Audio{Duration: p.Audio.Duration, Transcript: p.Audio.Transcript}
	}
	for i, body := range kept.spooled {
		if kept.spooled[i], err = b.spool.keep(body); err != nil {
			return p, err
		}
	}
	return kept, nil
}

// choices yields each request's number and the index of its prompt: every
// prompt once, and then draws from them.
func (l load) choices(yield func(number, chosen int) bool) {
	repeats := newPyRandom(l.selectionSeed())
	for number := range l.count {
		chosen := number
		if chosen >= len(l.prompts) {
			chosen = repeats.below(len(l.prompts))
		}
		if !yield(number, chosen) {
			return
		}
	}
}

func (l load) requests(yield func(*trace.Request, error) bool) {
	nextTime, stop := iter.Pull(l.times)
	defer stop()
	adapters, models := newPyRandom(l.Seed+1), len(l.bodies[0])
	for number, chosen := range l.choices {
		model := number % models
		if !l.LoRAInTurn {
			model = adapters.below(models)
		}
		r := l.request(chosen, model)
		r.ID = strconv.Itoa(number)
		r.At, _ = nextTime()
		r.Header = append(r.Header, capture.Header{Name: requestIDHeader, Value: l.RequestIDPrefix + r.ID})
		if !yield(r, nil) {
			return
		}
	}
}

func (l load) request(chosen, model int) *trace.Request {
	p := l.prompts[chosen]
	r := &trace.Request{ID: "0", Target: l.Endpoint, Header: l.Backend.Header(), Body: l.bodies[chosen][model], Input: p.input}
	if p.Audio != nil {
		r.Audio = p.Audio.Duration
		// An answer to the clip, or a translation of it, cannot be scored.
		if path, _, _ := strings.Cut(l.Endpoint, "?"); strings.HasSuffix(path, "/transcriptions") {
			r.Reference = p.Audio.Transcript
		}
	}
	return r
}
