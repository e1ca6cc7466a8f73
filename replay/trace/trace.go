// Package trace builds the timed requests that a replay sends: from captures,
// datasets, trace files or a program's own requests.
package trace

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"time"
)

// requests can be ranged over any number of times. Each pass gives the same
// requests as values that the receiver may change, and ends at its first error.
type requests = iter.Seq2[*Request, error]

// A Trace is requests with their send times. It holds none of them in memory,
// and is safe for concurrent use.
type Trace struct {
	source requests
	// followers counts, by ID, the requests that name another as their parent.
	followers map[string]int

	length      int
	start, span time.Duration
	needsModel  bool
	fingerprint string
	warnings    []string

	// The rest is set by Open.
	sources []Source
	repeats int
	spool   *spool
	count   func(string) int
}

// New returns the trace of the given requests, which must come in order of
// time, the same on every pass. It builds each body once, for the fingerprint.
// The warnings are passed on to the reports of its replays.
func New(source iter.Seq2[*Request, error], warnings ...string) (*Trace, error) {
	return survey(context.Background(), source, warnings)
}

func survey(ctx context.Context, source requests, warnings []string) (*Trace, error) {
	t := &Trace{source: source, followers: map[string]int{}, warnings: warnings}
	fingerprint, parents := sha256.New(), map[string]bool{}
	for r, err := range source {
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return nil, err
		}
		if err := r.check(); err != nil {
			return nil, fmt.Errorf("request %q: %w", r.ID, err)
		}
		if r.At < t.span {
			return nil, fmt.Errorf("request %q is due at %v, before the one ahead of it at %v", r.ID, r.At, t.span)
		}
		body, err := r.Body.identify()
		if err != nil {
			return nil, fmt.Errorf("request %q: %w", r.ID, err)
		}
		fmt.Fprintf(fingerprint, "%d %s %s %x %d\n", r.At, cmp.Or(r.Method, http.MethodPost), r.Target, body, r.HangUp)
		if r.Parent != "" {
			parents[r.Parent] = true
		}
		if t.length++; t.length == 1 {
			t.start = r.At
		}
		t.span = r.At
		t.needsModel = t.needsModel || r.NeedsModel
	}
	if t.length == 0 {
		return nil, errors.New("the trace has no requests")
	}
	t.fingerprint = hex.EncodeToString(fingerprint.Sum(nil)[:8])
	if err := t.countFollowers(ctx, parents); err != nil {
		return nil, err
	}
	return t, nil
}

// countFollowers counts the requests that come after the one that they name as
// their parent. Each of parents must be the ID of one request at most.
func (t *Trace) countFollowers(ctx context.Context, parents map[string]bool) error {
	if len(parents) == 0 {
		return nil
	}
	for r, err := range t.source {
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		if _, seen := t.followers[r.Parent]; seen {
			t.followers[r.Parent]++
		}
		if _, seen := t.followers[r.ID]; seen {
			return fmt.Errorf("two requests have the id %q, which another names as its parent; give each its own", r.ID)
		}
		if parents[r.ID] {
			delete(parents, r.ID)
			t.followers[r.ID] = 0
		}
	}
	return nil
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
func (t *Trace) Requests() iter.Seq2[*Request, error] {
	return func(yield func(*Request, error) bool) {
		type open struct {
			conversation string
			awaited      int
		}
		parents := map[string]*open{}
		for given, err := range t.source {
			if err != nil {
				yield(nil, err)
				return
			}
			r := *given
			r.Method = cmp.Or(r.Method, http.MethodPost)
			if parent := parents[r.Parent]; parent == nil {
				r.Conversation, r.Parent, r.Think, r.ReplyTurn = r.ID, "", 0, 0
			} else {
				r.Conversation = parent.conversation
				if parent.awaited--; parent.awaited == 0 {
					delete(parents, r.Parent)
				}
			}
			if r.Followers = t.followers[r.ID]; r.Followers > 0 {
				parents[r.ID] = &open{r.Conversation, r.Followers}
			}
			if !yield(&r, nil) {
				return
			}
		}
	}
}

// Len returns the number of requests, which is at least 1.
func (t *Trace) Len() int { return t.length }

// Span returns when the last request is due. It is 0 if all are due at once.
func (t *Trace) Span() time.Duration { return t.span }

// Period returns the time from one pass to the next when the trace is looped:
// long enough for one average gap after the last request, so that the rate stays
// the same.
func (t *Trace) Period() time.Duration {
	covered := t.span - t.start
	return max(t.span, covered+covered/time.Duration(max(t.length-1, 1)))
}

// NeedsModel reports whether that is true of any request.
func (t *Trace) NeedsModel() bool { return t.needsModel }

// Fingerprint identifies the load: the times, targets and bodies. A source and
// the trace file made of it have the same one.
func (t *Trace) Fingerprint() string { return t.fingerprint }

// Warnings returns, in plain words, what could make the figures of a replay
// misleading, such as requests that were repeated or left out.
func (t *Trace) Warnings() []string { return t.warnings }

// Sources returns what Open read.
func (t *Trace) Sources() []Source { return t.sources }

// TokenCounter returns the count of Options.Tokenizer, or nil if Open had none.
// It is safe for concurrent use.
func (t *Trace) TokenCounter() func(text string) int { return t.count }

// Repeats returns how many of the requests Open added by oversampling.
func (t *Trace) Repeats() int { return t.repeats }

// Close removes the temporary files of a trace that Open returned.
func (t *Trace) Close() error {
	if t.spool == nil {
		return nil
	}
	return t.spool.close()
}
