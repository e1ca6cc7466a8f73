// Package load does the work of package trace: it imports captures and datasets,
// edits their requests, spools them, and repeats and times them.
package load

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

// Requests can be ranged over any number of times. Each pass gives the same
// requests as values that the receiver may change, and ends at its first error.
type Requests = iter.Seq2[*Request, error]

// A Trace is trace.Trace, where its methods are explained, and which would inherit
// any exported field.
type Trace struct {
	source Requests
	graph  graph

	length      int
	start, span time.Duration
	needsModel  bool
	stateful    bool
	fingerprint string
	warnings    []string
	examples    []Example
	added       Added
	scaled

	// The rest is set by a Builder.
	sources []Source
	repeats int
	spool   *Spool
	count   func(string) int
}

// New reads source once, to check and fingerprint it.
func New(ctx context.Context, source Requests, warnings []string) (*Trace, error) {
	t := &Trace{source: source, warnings: warnings, scaled: scaled{cache: new(scaleCache)}}
	fingerprint, named := sha256.New(), newNames()
	for r, err := range source {
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return nil, err
		}
		if err := r.Check(); err != nil {
			return nil, fmt.Errorf("request %q: %w", r.ID, err)
		}
		if r.At < t.span {
			return nil, fmt.Errorf("request %q is due at %v, before the one ahead of it at %v", r.ID, r.At, t.span)
		}
		body, err := r.Body.Digest()
		if err != nil {
			return nil, fmt.Errorf("request %q: %w", r.ID, err)
		}
		fmt.Fprintf(fingerprint, "%d %s %s %x %d\n", r.At, cmp.Or(r.Method, http.MethodPost), r.Target, body, r.HangUp)
		named.add(r)
		if t.length++; t.length == 1 {
			t.start = r.At
		}
		t.span = r.At
		t.needsModel = t.needsModel || r.NeedsModel
		t.stateful = t.stateful || r.Stateful
		t.keepExample(r)
	}
	if t.length == 0 {
		return nil, errors.New("the trace has no requests")
	}
	t.fingerprint = hex.EncodeToString(fingerprint.Sum(nil)[:8])
	var err error
	if t.graph, err = newGraph(interruptible(ctx, source), named); err != nil {
		return nil, err
	}
	t.warnings = t.graph.warn(t.warnings)
	return t, nil
}

// Requests fills in each request's session and conversation, and drops the links
// to requests that do not come earlier in that session.
func (t *Trace) Requests() iter.Seq2[*Request, error] {
	if t.originals != nil {
		return t.source
	}
	return func(yield func(*Request, error) bool) {
		walk := t.graph.walk()
		for given, err := range t.source {
			if err != nil {
				yield(nil, err)
				return
			}
			r := *given
			r.Method = cmp.Or(r.Method, http.MethodPost)
			if walk.fill(&r); !yield(&r, nil) {
				return
			}
		}
	}
}

// Each visits the requests until there is an error or ctx ends.
func (t *Trace) Each(ctx context.Context, visit func(*Request) error) error {
	for r, err := range t.Requests() {
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		if err := visit(r); err != nil {
			return fmt.Errorf("request %s: %w", r.ID, err)
		}
	}
	return nil
}

func (t *Trace) Len() int                       { return t.length }
func (t *Trace) Start() time.Duration           { return t.start }
func (t *Trace) Span() time.Duration            { return t.span }
func (t *Trace) NeedsModel() bool               { return t.needsModel }
func (t *Trace) Fingerprint() string            { return t.fingerprint }
func (t *Trace) Warnings() []string             { return t.warnings }
func (t *Trace) Sources() []Source              { return t.sources }
func (t *Trace) TokenCounter() func(string) int { return t.count }
func (t *Trace) Repeats() int                   { return t.repeats }

func (t *Trace) Period() time.Duration {
	covered := t.span - t.start
	return cmp.Or(t.period, max(t.span, covered+covered/time.Duration(max(t.length-1, 1))))
}

func (t *Trace) Close() error {
	if t.spool == nil {
		return nil
	}
	return t.spool.Close()
}
