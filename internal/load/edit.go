package load

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
	"github.com/tokentape/tokentape/internal/skip"
)

// The reasons for which a request is left out.
const (
	notInference = "not of a known inference API, which --all-requests takes too"
	notWhole     = "the body was not recorded whole"
	notValid     = "not valid HTTP"
	tooLong      = "longer than --max-input-len"
	noShape      = "of no known API, so it has no shape"
)

// edit applies the options that change or leave out single requests. The result
// is for one pass, which counts what it does.
func (b *Builder) edit(ctx context.Context, list Requests, source *Source) Requests {
	return func(yield func(*Request, error) bool) {
		concealer := newConcealer(b.ShapeKey, source.runs)
		for r, err := range interruptible(ctx, list) {
			if err == nil && b.ShapeKey != nil {
				concealer.conceal(r)
			}
			if err == nil && !source.isDataset() {
				err = b.recount(r)
			}
			if err == nil {
				err = b.editOne(r)
			}
			if !source.Skipped.Add(err) && !yield(r, err) {
				return
			}
		}
	}
}

func (b *Builder) editOne(r *Request) error {
	if b.Unlinked && r.Stateful {
		r.SpawnedBy, r.Joins = "", nil
	} else if b.Unlinked && r.hasLinks() {
		if r.Parent, r.SpawnedBy, r.Joins = "", "", nil; r.Think == 0 {
			b.Warnf("The trace has follow-up turns, and without --conversations they do not wait for the replies before them.")
		}
	}
	err := b.dropUnknownState(r)
	if err == nil && !b.shrinks() {
		err = b.fit(r)
	}
	if err == nil && b.Model != "" && r.Body != nil {
		err = setModel(r, b.Model)
	}
	if err == nil && b.ShapeKey != nil {
		err = b.anonymize(r)
	}
	if err == nil && b.shrinks() {
		if err = b.shrink(r); err == nil {
			err = b.fit(r)
		}
	}
	if err != nil {
		return fmt.Errorf("request %s: %w", r.ID, err)
	}
	return nil
}

// fit applies MaxInputLen. Only filler can be cut, so any other longer prompt is left out.
func (b *Builder) fit(r *Request) error {
	if b.MaxInputLen == 0 || r.Body == nil {
		return nil
	}
	if r.Body.form != Filled {
		if r.Input.Tokens > b.MaxInputLen {
			return skip.For(tooLong)
		}
		return nil
	}
	return editFiller(r, func(f *filler) {
		if excess := f.Tokens - b.MaxInputLen; excess > 0 {
			f.shorten(b.MaxInputLen)
			r.Input.Tokens = min(r.Input.Tokens, b.MaxInputLen)
			b.shortened.prompts++
			b.shortened.tokens += excess
		}
	})
}

func editFiller(r *Request, change func(*filler)) error {
	data, err := r.Body.load()
	if err != nil {
		return err
	}
	f, err := parseFiller(data)
	if err != nil {
		return err
	}
	change(&f)
	r.Body, err = f.body()
	return err
}

func setModel(r *Request, model string) error {
	r.NeedsModel = false
	if r.Body.form == Filled {
		return editFiller(r, func(f *filler) { f.Model = model })
	}
	data, err := r.Body.load()
	if err != nil {
		return err
	}
	if r.Body.form == Shaped {
		s, err := shape.Parse(data)
		if err == nil {
			s.Model = model
			r.Body = HeldBody(Shaped, s.JSON())
		}
		return err
	}
	plain := r.open(data)
	// A body that has no place for a model is a bad request under any, and goes as it was.
	if data, err = plain.Dialect.SetModel(plain.ContentType, plain.Body, model); err == nil {
		r.Body, r.Header = HeldBody(Exact, data), content.PlainHeader(r.Header)
	}
	return nil
}

func (b *Builder) anonymize(r *Request) error {
	api := dialect.ByPath(r.Target)
	if api == nil || r.Body == nil {
		return skip.For(noShape)
	}
	if r.Body.form == Exact {
		data, err := r.Body.load()
		if err != nil {
			return err
		}
		counted := 0
		if r.Input.Source == capture.FromEngine {
			counted = r.Input.Tokens
		}
		s, err := b.taker.Take(shape.Source{Request: r.open(data), PromptTokens: counted})
		if err != nil {
			return skip.For(noShape)
		}
		r.Body = HeldBody(Shaped, shape.WithoutLinks(s.JSON()))
	}
	r.Target, r.Header, r.Reference = shape.Target(api, r.Target), filledHeader(api, r.Header), ""
	r.RecordedReference = false
	return nil
}

// recount replaces a recorded estimate of the prompt's length with the tokenizer's count.
func (b *Builder) recount(r *Request) error {
	if b.count == nil || r.Input.Source != capture.Estimated || r.Body == nil || r.Body.form != Exact {
		return nil
	}
	body, err := r.Body.load()
	r.Input = cmp.Or(b.count.Prompt(r.open(body)), r.Input)
	return err
}
