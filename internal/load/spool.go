package load

import (
	"bufio"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/shape"
	"github.com/tokentape/tokentape/internal/store/spool"
)

// A Spool keeps requests and their bodies in temporary files. Every source is
// read into one before anything is sent: that finds a broken row in time, gives
// random access to compressed and piped input, and leaves a replay nothing to
// parse or unpack.
type Spool struct {
	Bodies *spool.Bodies
	lists  []*spool.File
	words  *shape.Filler
}

// A storedBody is a body in the spool. A short one is in Inline.
type storedBody struct {
	Form      Form
	Generated bool
	Digest    spool.Digest
	Inline    []byte
	Extents   spool.Extents
}

type record struct {
	Fields Fields
	Body   storedBody
}

// NewSpool returns a spool that sizes filler by count. It must be closed.
func NewSpool(count content.Counter) (*Spool, error) {
	bodies, err := spool.CreateBodies()
	if err != nil {
		return nil, err
	}
	return &Spool{Bodies: bodies, words: shape.NewFiller(count)}, nil
}

// Close removes the files. A second call does nothing.
func (s *Spool) Close() (err error) {
	for _, file := range append(s.lists, s.Bodies.File) {
		if closeErr := file.Close(); !errors.Is(closeErr, os.ErrClosed) {
			err = errors.Join(err, closeErr)
		}
	}
	return err
}

// keep reads source to its end and returns the same requests in order of time,
// those of one time in the order that they came.
func (s *Spool) keep(ctx context.Context, source Requests) (Requests, error) {
	file, err := spool.Create()
	if err != nil {
		return nil, err
	}
	s.lists = append(s.lists, file)
	buffer := bufio.NewWriterSize(file, 64<<10)
	encoder := gob.NewEncoder(buffer)
	var order sorter
	for r, err := range source {
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return nil, err
		}
		body, err := s.store(r.Body)
		if err != nil {
			return nil, fmt.Errorf("request %s: %w", r.ID, err)
		}
		if err := encoder.Encode(&record{r.Fields, body}); err != nil {
			return nil, spool.Explain(err)
		}
		order.add(r.At)
	}
	if err := buffer.Flush(); err != nil {
		return nil, spool.Explain(err)
	}
	if order.unsorted {
		// Sorted once, here, where it can be interrupted. No later pass then holds
		// requests or waits for them.
		defer file.Close()
		return s.keep(ctx, order.sort(interruptible(ctx, s.requests(file))))
	}
	return s.requests(file), nil
}

func (s *Spool) requests(file *spool.File) Requests {
	return func(yield func(*Request, error) bool) {
		decoder := gob.NewDecoder(bufio.NewReaderSize(io.NewSectionReader(file, 0, math.MaxInt64), 64<<10))
		for {
			var rec record
			if err := decoder.Decode(&rec); err != nil {
				if !errors.Is(err, io.EOF) {
					yield(nil, spool.Explain(err))
				}
				return
			}
			if !yield(&Request{rec.Fields, s.body(rec.Body)}, nil) {
				return
			}
		}
	}
}

// KeepBody returns the same body, read from the spool at each use. It is safe for
// concurrent use.
func (s *Spool) KeepBody(b *Body) (*Body, error) {
	stored, err := s.store(b)
	return s.body(stored), err
}

// BodyAt returns the body that is already in Bodies at extents.
func (s *Spool) BodyAt(extents spool.Extents) *Body { return s.body(storedBody{Extents: extents}) }

func (s *Spool) store(b *Body) (stored storedBody, err error) {
	if b == nil {
		return stored, nil
	}
	if stored.Form, stored.Generated, stored.Extents = b.form, b.generated, b.extents; b.extents != nil {
		stored.Digest, err = b.Digest()
		return stored, err
	}
	data, err := b.load()
	switch stored.Digest = spool.DigestOf(data); {
	case err != nil:
	case len(data) > MaxBody:
		err = ErrBodySize
	case len(data) < spool.MinPiece:
		stored.Inline = data
	default:
		stored.Extents, err = s.Bodies.Put(data)
	}
	return stored, err
}

func (s *Spool) body(stored storedBody) *Body {
	form, extents := stored.Form, stored.Extents
	b := HeldBody(form, stored.Inline)
	if extents != nil {
		b = &Body{form: form, extents: extents, load: func() ([]byte, error) { return s.Bodies.Get(extents) }}
	}
	if b == nil {
		return nil
	}
	if b.digest, b.generated = stored.Digest, stored.Generated; form != Exact {
		b.expand = func(data []byte) ([]byte, error) { return s.expand(form, data) }
	}
	return b
}
