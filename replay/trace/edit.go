package trace

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
)

// A skip is the reason for which a request is left out.
type skip string

func (s skip) Error() string { return string(s) }

const (
	notInference skip = "not of a known inference API, which --all-requests takes too"
	notWhole     skip = "the body was not recorded whole"
	notValid     skip = "not valid HTTP"
	tooLong      skip = "longer than --max-input-len"
	noShape      skip = "of no known API, so it has no shape"
)

// edit applies the options that change or leave out single requests. The result
// is for one pass, which counts what it does.
func (b *builder) edit(list requests, source *Source) requests {
	return func(yield func(*Request, error) bool) {
		for r, err := range list {
			if err == nil && !source.isDataset() {
				err = b.recount(r)
			}
			if err == nil {
				err = b.editOne(r)
			}
			if reason, ok := errors.AsType[skip](err); ok {
				source.Skipped[string(reason)]++
			} else if !yield(r, err) {
				return
			}
		}
	}
}

func (b *builder) editOne(r *Request) error {
	if b.Unlinked && r.Parent != "" {
		if r.Parent = ""; r.Think == 0 {
			b.warnf("The trace has follow-up turns, and without --conversations they do not wait for the replies before them.")
		}
	}
	err := b.fit(r)
	if err == nil && b.Model != "" && r.Body != nil {
		err = setModel(r, b.Model)
	}
	if err == nil && b.ShapeKey != nil {
		err = b.anonymize(r)
	}
	if err != nil {
		return fmt.Errorf("request %s: %w", r.ID, err)
	}
	return nil
}

func (b *builder) fit(r *Request) error {
	if b.MaxInputLen == 0 || r.Body == nil {
		return nil
	}
	if r.Body.form != filled {
		if r.Input.Tokens > b.MaxInputLen {
			return tooLong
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
	if r.Body.form == filled {
		return editFiller(r, func(f *filler) { f.Model = model })
	}
	data, err := r.Body.load()
	if err != nil {
		return err
	}
	if r.Body.form == shaped {
		s, err := shape.Parse(data)
		if err == nil {
			s.Model = model
			r.Body = heldBody(shaped, s.JSON())
		}
		return err
	}
	if data, err = plainBody(r.Header, data); err == nil {
		data, err = dialect.ByPath(r.Target).SetModel(capture.HeaderValue(r.Header, "Content-Type"), data, model)
	}
	// A body that has no place for a model is a bad request under any, and goes as it was.
	if err == nil {
		r.Body = heldBody(exact, data)
		r.Header = slices.DeleteFunc(slices.Clone(r.Header), func(h capture.Header) bool {
			return strings.EqualFold(h.Name, "Content-Encoding")
		})
	}
	return nil
}

func (b *builder) anonymize(r *Request) error {
	api := dialect.ByPath(r.Target)
	if api == nil || r.Body == nil {
		return noShape
	}
	if r.Body.form == exact {
		data, err := r.Body.load()
		if err != nil {
			return err
		}
		counted := 0
		if r.Input.Source == capture.FromEngine {
			counted = r.Input.Tokens
		}
		s := takeShape(b.taker, r, data, counted)
		if s == nil {
			return noShape
		}
		r.Body = heldBody(shaped, s.JSON())
	}
	r.Target, r.Header, r.Reference = shape.Target(api, r.Target), filledHeader(api, r.Header), ""
	return nil
}
