package load

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/datasets"
	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/analysis/session"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/identity"
	"github.com/tokentape/tokentape/internal/skip"
)

// defaultOutputLen is vLLM's cap for a prompt that comes with no length. Without
// a cap, one model that never stops would decide the figures.
const defaultOutputLen = 256

// AddDataset reads the dataset at path, which the user knows by name.
func (b *Builder) AddDataset(ctx context.Context, name, path string) error {
	options := b.Dataset
	options.Format = cmp.Or(b.Format, options.Format)
	options.Synthetic.Count, options.Synthetic.OutputLen, options.Synthetic.Seed = b.NumPrompts, b.OutputLen, uint64(b.Seed)
	if b.tokenizer != nil {
		options.Synthetic.Tokenizer = b.tokenizer
	}
	dataset, err := datasets.Open(ctx, path, options)
	if err != nil {
		return err
	}
	if dataset.Kind() == "request-bodies" && options.Format == "" && (b.Backend != "" || b.OutputLen != 0) {
		b.Warnf("%s: With --backend or --output-len only the first prompt of each request is used, and none of its settings.", name)
		if dataset, err = AsPrompts(ctx, dataset, path, options); err != nil {
			return err
		}
	}
	defer dataset.Close()
	source := &Source{Name: name, Kind: dataset.Kind(), Skipped: skip.Counts{}, untimed: !dataset.Timed()}

	for _, warning := range dataset.Warnings() {
		b.Warnf("%s: %s", name, warning)
	}
	// These are kept by the clock, and their writers start a new file now and then.
	if slices.Contains([]string{"dynamo", "tracelab", "litellm", "otel", "har", "export"}, source.Kind) &&
		slices.ContainsFunc(b.sources, func(other Source) bool { return other.Kind == source.Kind }) {
		b.Warnf("The %s sources all start at 0, and no session goes from one to another. If they are parts of one recording, name their folder instead.", source.Kind)
	}

	rows := &rowReader{Builder: b, source: source, times: map[string]time.Duration{}, delays: map[string]time.Duration{}}
	defer rows.recording.close()
	list := b.edit(ctx, rows.requests(ctx, dataset), source)
	// The rest of a large file is not worth reading, or downloading.
	if b.NumPrompts > 0 && source.untimed && b.Busiest == 0 {
		list = first(list, b.NumPrompts)
	}
	kept, err := b.Spool.keep(ctx, list)
	source.Skipped.Merge(dataset.Skipped())
	if rows.imagesLeftOut > 0 {
		b.Warnf("The source gives no sizes for the images of %s, so only their text is sent.", english.Plural(rows.imagesLeftOut, "request", ""))
	}
	if rows.withoutPrompt > 0 {
		if q := b.Select; len(b.Where) > 0 || q.Path != "" || !q.Since.IsZero() || !q.Until.IsZero() {
			return optionsError(name + " has calls without their prompts, among which --where, --since, --until and --path cannot select; filter the file first")
		}
		b.Warnf("%s has no prompt for %s, so filler of the recorded length is sent, which shares no prefix.", name, english.Plural(rows.withoutPrompt, "request", ""))
	}
	if rows.partlyLogged > 0 {
		b.Warnf("%s holds too little text for the recorded length of %s, as when tools or a system prompt were not logged. They are sent as logged, so the load is lighter than it was.", name, english.Plural(rows.partlyLogged, "prompt", ""))
	}
	b.add(source, fromZero(rows.linked(kept)))
	return err
}

// AsPrompts closes a dataset of request bodies, and opens its source as one of prompts.
func AsPrompts(ctx context.Context, bodies *datasets.Dataset, source string, o datasets.Options) (*datasets.Dataset, error) {
	defer bodies.Close()
	o.Format = "custom"
	for s := range bodies.Samples() {
		if gjson.GetBytes(s.Body, "messages").Exists() {
			o.Format = "sharegpt"
		}
		break
	}
	return datasets.Open(ctx, source, o)
}

// A rowReader makes requests of the samples of one dataset.
type rowReader struct {
	*Builder
	source *Source
	// times holds when each request that could be a parent is due.
	times map[string]time.Duration
	// threaded holds the requests that only their threads and times can link, and
	// delays the gaps that the source states for them.
	threaded  []session.Timed
	delays    map[string]time.Duration
	recording recording

	imagesLeftOut, withoutPrompt, partlyLogged int
}

func (d *rowReader) requests(ctx context.Context, dataset *datasets.Dataset) Requests {
	return func(yield func(*Request, error) bool) {
		for s, err := range dataset.Samples() {
			if err != nil {
				yield(nil, err)
				return
			}
			for r, err := range d.ofSample(&s) {
				if err != nil {
					err = fmt.Errorf("%s: row %d: %w", d.source.Name, s.Row+1, err)
				}
				if !yield(r, err) || err != nil {
					return
				}
			}
		}
		d.ofRecording(ctx)(yield)
	}
}

// schedule gives r the time of its sample, and notes its thread.
func (d *rowReader) schedule(r *Request, s *datasets.Sample) {
	r.At = s.At
	if s.Session == "" || d.Unlinked {
		return
	}
	d.threaded = append(d.threaded, session.Timed{ID: r.ID, Thread: s.Session, Above: s.ParentSession, Start: s.At, End: s.At + s.Duration})
	if s.Think != nil {
		d.delays[r.ID] = *s.Think
	}
}

// linked adds the links of the threads, once all of the source has been read.
func (d *rowReader) linked(list Requests) Requests {
	if len(d.threaded) == 0 {
		return list
	}
	links, delays, key := session.ByTimes(d.threaded), d.delays, d.ShapeKey
	return Transform(list, func() func(*Request) bool {
		return func(r *Request) bool {
			link, ok := links[r.ID]
			if !ok {
				return true
			}
			r.Session, r.Parent, r.SpawnedBy, r.Joins, r.Think = link.Session, link.Parent, link.SpawnedBy, slices.Clone(link.Joins), link.Think
			if delay, stated := delays[r.ID]; stated && r.Parent != "" {
				r.Think = delay
			}
			if key != nil {
				r.Session = identity.NewConcealer(key).Value(r.Session)
			}
			return true
		}
	})
}

func (d *rowReader) ofSample(s *datasets.Sample) Requests {
	return func(yield func(*Request, error) bool) {
		d.source.namesModels = d.source.namesModels || s.Model != ""
		switch {
		case s.Exchange != nil:
			d.correctInput(s.Exchange)
			if err := d.recording.add(s); err != nil {
				yield(nil, err)
			}
		case s.Model != "" && d.Select.Model != "" && s.Model != d.Select.Model:
		case s.Body != nil:
			yield(d.spelledOut(s))
		case s.Audio != nil:
			yield(d.clip(s))
		case len(s.Turns) == 0:
			yield(d.ofLengths(s))
		case d.source.Kind == "aiperf":
			yield(d.ofHistory(s))
		default:
			d.ofTurns(s, yield)
		}
	}
}

func (d *rowReader) backend(usual dialect.Backend) dialect.Backend {
	chosen, _ := dialect.ParseBackend(d.Backend)
	return cmp.Or(chosen, usual)
}

// request returns the request that asks prompt, and leaves the model to the sender.
func (d *rowReader) request(id string, api dialect.Backend, prompt Prompt) (*Request, error) {
	r := prompt.Request(api, dialect.Style{Extra: prompt.LanguageFields(api, d.Language)})
	r.ID, r.Body.generated = id, d.source.Kind == "random" || d.source.Kind == "prefix_repetition"
	return r, prompt.Check(api)
}

// statedOutput returns the length that the user or the row asks of the reply.
func (d *rowReader) statedOutput(api dialect.Backend, stated int, source capture.CountSource) capture.Count {
	if tokens := cmp.Or(d.OutputLen, stated); tokens > 0 && api.Dialect().Generates() {
		return capture.Count{Tokens: tokens, Source: source}
	}
	return capture.Count{}
}

// spelledOut takes a row's body as it is.
func (d *rowReader) spelledOut(s *datasets.Sample) (*Request, error) {
	if d.Backend != "" || d.OutputLen != 0 {
		return nil, fmt.Errorf("it spells out a request to %s, which --backend and --output-len do not change", s.Path)
	}
	r := &Request{Fields{ID: strconv.Itoa(s.Row), Target: s.Path, Header: JSONHeader}, HeldBody(Exact, s.Body)}
	r.NeedsModel, r.Input = !gjson.GetBytes(s.Body, "model").Exists(), d.count.Prompt(r.open(s.Body))
	return r, r.Check()
}

func (d *rowReader) clip(s *datasets.Sample) (*Request, error) {
	api := d.backend(dialect.AudioBackend)
	d.source.transcribed = api == dialect.AudioBackend
	output := d.statedOutput(api, s.OutputTokens, capture.FromTokenizer)
	r, err := d.request(strconv.Itoa(s.Row), api, Prompt{Audio: s.Audio, MaxTokens: output.Tokens})
	r.Output = output
	return r, err
}

// ofLengths makes a request of a row of a production trace.
func (d *rowReader) ofLengths(s *datasets.Sample) (*Request, error) {
	api := d.backend(dialect.ChatBackend)
	r := Prompt{}.Request(api, dialect.Style{})
	r.ID = cmp.Or(s.ID, strconv.Itoa(s.Row))
	d.schedule(r, s)
	if slices.Contains([]string{"export", "litellm", "otel"}, d.source.Kind) {
		d.withoutPrompt++
	}
	r.Input, r.Output = capture.Count{Tokens: s.InputTokens, Source: capture.FromEngine}, d.statedOutput(api, s.OutputTokens, capture.FromEngine)
	if s.ID != "" && !d.Unlinked {
		// These traces do not say when a reply ended, so all the time since the
		// parent's arrival counts as thinking.
		if at, ok := d.times[s.Parent]; ok && at <= s.At {
			r.Parent, r.Think = s.Parent, s.At-at
		}
		d.times[r.ID] = s.At
	}
	if s.NumImages > 0 {
		d.imagesLeftOut++
	}
	f := filler{Backend: api, Tokens: s.InputTokens, MaxTokens: r.Output.Tokens, BlockTokens: s.BlockSize, HashIDs: s.HashIDs}
	if api.Dialect().Generates() {
		f.MaxTokens = cmp.Or(f.MaxTokens, defaultOutputLen)
	}
	// Only copies of sessions need it, and a trace without sessions keeps to format 1.
	if !d.Unlinked {
		f.Preamble = s.PreambleTokens
	}
	if len(f.HashIDs)*f.BlockTokens < f.Tokens {
		// The row's number alone would give two files the same prompts. The seed is
		// kept within what jq's numbers hold.
		f.Seed = int64(prefix.Chain(prefix.Chain(uint64(s.Row), uint64(s.At)), uint64(s.InputTokens)) >> 11)
	}
	if err := f.check(); err != nil {
		return nil, err
	}
	var err error
	r.Body, err = f.body()
	return r, err
}
