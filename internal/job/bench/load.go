package bench

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/trace"
)

const requestIDHeader = "X-Request-Id"

var ignoreEOS = dialect.Field{Name: dialect.IgnoreEOSField, Value: []byte("true")}

// spoolPrompt makes a prompt's request for each model, and lets go of its text and
// media, which are soon more than memory holds.
func (b *Benchmark) spoolPrompt(p prompt) (kept prompt, err error) {
	fields := p.LanguageFields(b.Backend, "")
	if b.ignoresEOS() {
		fields = append(fields, ignoreEOS)
	}
	if b.Data.TemplateVariables != nil && b.Backend.Chats() {
		fields = append(fields, dialect.Field{Name: "chat_template_kwargs", Value: b.Data.TemplateVariables})
	}
	fields = append(fields, b.Fields...)
	models := b.LoRAs
	if len(models) == 0 {
		models = []string{b.ServedModel}
	}
	for _, model := range models {
		r := p.Request(b.Backend, dialect.Style{Model: model, VLLM: true, Extra: fields})
		r.ID, r.Target, r.Input, r.Output.Tokens = "0", b.Endpoint, p.input, p.MaxTokens
		// A translation cannot be scored.
		if strings.HasSuffix(dialect.BarePath(b.Endpoint), "/translations") {
			r.Reference = ""
		}
		if r.Body, err = b.spool.KeepBody(r.Body); err != nil {
			return kept, err
		}
		kept.requests = append(kept.requests, r)
	}
	return kept, nil
}

func (b *Benchmark) buildTrace(ctx context.Context, prompts []prompt) error {
	count := len(prompts)
	switch {
	case count >= b.NumPrompts || b.Data.Dataset.Generated():
	case b.NoOversample:
		b.Notef("Sending the %s, where %d requests were asked for", english.Plural(count, "usable row", ""), b.NumPrompts)
	default:
		count = b.NumPrompts
		b.warnf("%d of the %d requests %s another, and repeats hit the prefix cache. --no-oversample sends each row once.",
			count-len(prompts), count, english.PluralWord(count-len(prompts), "repeats", "repeat"))
	}
	list, err := b.repeated(ctx, prompts, count)
	if err != nil {
		return err
	}
	if list, err = load.Paced(ctx, list, count, b.Arrivals); err != nil {
		return err
	}
	all, err := load.New(ctx, list, b.warnings)
	if err != nil {
		return err
	}
	b.Notef("Ready: %s, with %s", english.Plural(count, "request", ""), english.Plural(count-len(prompts), "repeat", ""))
	b.caps = b.newCapCheck(list)
	b.Replay.Header = b.Replay.Header.Clone()
	b.Replay.Header.Del(requestIDHeader)
	first, err := load.New(ctx, requestsOf(prompts[:1]), nil)
	if err != nil {
		return err
	}
	added := b.addedFields()
	all.SetAdded(added)
	first.SetAdded(added)
	b.Trace, b.first, b.Replay.Trial = (*trace.Trace)(all), (*trace.Trace)(first), new(replay.Trial)
	return nil
}

// addedFields tells the fields that are vLLM's habit, and go if the engine
// refuses them, from those that the user named.
func (b *Benchmark) addedFields() load.Added {
	optional := b.Backend.VLLMFields(load.TrialCap)
	if b.ignoresEOS() {
		optional = append(optional, ignoreEOS)
	}
	optional = slices.DeleteFunc(optional, func(f dialect.Field) bool { return dialect.HasField(b.Fields, f.Name) })
	return load.Added{Optional: optional, Given: b.Fields}
}

// requestsOf yields each prompt's request for the first model, with its index for an ID.
func requestsOf(prompts []prompt) load.Requests {
	return func(yield func(*load.Request, error) bool) {
		for i, p := range prompts {
			r := *p.requests[0]
			if r.ID = strconv.Itoa(i); !yield(&r, nil) {
				return
			}
		}
	}
}

// repeated returns count requests: every prompt once, and then vLLM's draws from
// them. Each has its number for an ID, and its LoRA.
func (b *Benchmark) repeated(ctx context.Context, prompts []prompt, count int) (load.Requests, error) {
	list := requestsOf(prompts)
	if count > len(prompts) {
		once, err := load.New(ctx, list, nil)
		if err == nil {
			list, err = load.Oversample(ctx, once, count, func() func(int) int { return newPyRandom(b.selectionSeed()).below })
		}
		if err != nil {
			return nil, err
		}
	}
	return load.Transform(list, func() func(*load.Request) bool {
		adapters, number := newPyRandom(b.Seed+1), 0
		return func(r *load.Request) bool {
			original, _, _ := strings.Cut(r.ID, load.RepeatMark)
			index, _ := strconv.Atoi(original)
			models := prompts[index].requests
			model := number % len(models)
			if !b.LoRAInTurn {
				model = adapters.below(len(models))
			}
			r.ID, r.Body = strconv.Itoa(number), models[model].Body
			r.Header = append(slices.Clip(r.Header), capture.Header{Name: requestIDHeader, Value: b.RequestIDPrefix + r.ID})
			number++
			return true
		}
	}), nil
}
