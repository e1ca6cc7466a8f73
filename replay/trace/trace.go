// Package trace builds the timed requests that a replay sends: from captures,
// datasets, trace files or a program's own requests.
package trace

import (
	"context"
	"iter"
	"time"

	"github.com/tokentape/tokentape/internal/arrival"
	"github.com/tokentape/tokentape/internal/load"
)

// A Trace is requests with their send times. It holds none of them in memory,
// and is safe for concurrent use.
type Trace load.Trace

func (t *Trace) inner() *load.Trace { return (*load.Trace)(t) }

// New returns the trace of the given requests, which must come in order of
// time, the same on every pass. It builds each body once, for the fingerprint.
// The warnings are passed on to the reports of its replays.
func New(source iter.Seq2[*Request, error], warnings ...string) (*Trace, error) {
	t, err := load.New(context.Background(), converted(source, (*Request).internal), warnings)
	return (*Trace)(t), err
}

func converted[From, To any](source iter.Seq2[*From, error], convert func(*From) *To) iter.Seq2[*To, error] {
	return func(yield func(*To, error) bool) {
		for r, err := range source {
			if err != nil {
				yield(nil, err)
			}
			if err != nil || !yield(convert(r), nil) {
				return
			}
		}
	}
}

// Of returns the trace of requests that are already in memory, in order of time.
func Of(list []Request, warnings ...string) (*Trace, error) {
	return New(func(yield func(*Request, error) bool) {
		for _, r := range list {
			if !yield(&r, nil) {
				return
			}
		}
	}, warnings...)
}

// Requests yields the requests in order of time, and stops after an error. It
// may be called any number of times. The caller owns each Request. A turn whose
// parent is not in the trace opens a conversation of its own.
func (t *Trace) Requests() iter.Seq2[*Request, error] { return converted(t.inner().Requests(), public) }

// Paced returns the same requests at new times: rate a second on average, with
// gaps from a gamma distribution whose shape is burstiness. A burstiness of 1 (or
// 0) is a Poisson process and +Inf is constant; a rate of +Inf is all at once.
// The result is valid until t is closed.
func (t *Trace) Paced(rate, burstiness float64, seed uint32) (*Trace, error) {
	paced, err := t.inner().Paced(context.Background(), t.Len(), arrival.Pattern{Rate: rate, Burstiness: burstiness, Seed: seed})
	return (*Trace)(paced), err
}

// Scaled returns x times the sessions over about the same span, each with its
// pauses unchanged. Below 1 it picks whole sessions. A copy is shifted by an offset
// that seed decides, and its prompts share with other sessions only what different
// sessions of t share. The result is valid until t is closed.
func (t *Trace) Scaled(ctx context.Context, x float64, seed uint32) (*Trace, error) {
	scaled, err := t.inner().Scaled(ctx, x, seed)
	return (*Trace)(scaled), err
}

// Scale returns what the sessions were multiplied by, or 0 if they were not.
func (t *Trace) Scale() float64 { return t.inner().Scaling().Scale }

// Users returns how many sessions a replay is to keep alive, by Options.Users or a
// trace file, or 0.
func (t *Trace) Users() int { return t.inner().Scaling().Users }

// Len returns the number of requests, which is at least 1.
func (t *Trace) Len() int { return t.inner().Len() }

// Span returns when the last request is due. It is 0 if all are due at once.
func (t *Trace) Span() time.Duration { return t.inner().Span() }

// Period returns the time from one pass to the next when the trace is looped:
// long enough for one average gap after the last request, so that the rate stays
// the same.
func (t *Trace) Period() time.Duration { return t.inner().Period() }

// NeedsModel reports whether that is true of any request.
func (t *Trace) NeedsModel() bool { return t.inner().NeedsModel() }

// Fingerprint identifies the load: each request's time, method, target, body and
// hang-up time, in order. A source and the trace file made of it have the same one.
// A shape or a filler counts as it is written, whatever tokenizer fills it, and
// copies count by their scale and seed.
func (t *Trace) Fingerprint() string { return t.inner().Fingerprint() }

// Warnings returns, in plain words, what could make the figures of a replay
// misleading, such as requests that were repeated or left out.
func (t *Trace) Warnings() []string { return t.inner().Warnings() }

// TokenCounter returns the count of Options.Tokenizer, or nil if Open had none.
// It is safe for concurrent use.
func (t *Trace) TokenCounter() func(text string) int { return t.inner().TokenCounter() }

// Repeats returns how many of the requests Open added by oversampling.
func (t *Trace) Repeats() int { return t.inner().Repeats() }

// Close removes the temporary files of a trace that Open returned.
func (t *Trace) Close() error { return t.inner().Close() }

// CachedShare returns the share of the prompt tokens that a prefix cache would
// hit if it held every earlier prompt to the same model. It is NaN if no prompt
// has a known length. Past a million distinct blocks it is estimated from a
// sample of them.
func (t *Trace) CachedShare(ctx context.Context) (float64, error) { return t.inner().CachedShare(ctx) }
