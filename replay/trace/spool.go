package trace

import (
	"bufio"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"math"

	scratch "github.com/tokentape/tokentape/internal/store/spool"
)

// A spool keeps requests and their bodies in temporary files. Every source is
// read into one before anything is sent: that finds a broken row in time, gives
// random access to compressed and piped input, and leaves a replay nothing to
// parse or unpack.
type spool struct {
	expand func(form, []byte) ([]byte, error)
	files  []*scratch.File

	bodies *scratch.File
	// stored finds the pieces that were written lately, so that a conversation's
	// history or a repeated image takes its room once.
	stored recent[extent]
}

// An extent is a range of the spool's file of bodies.
type extent struct{ Offset, Size int64 }

// A record is a request in the spool. A short body is in Inline.
type record struct {
	Fields  fields
	Form    form
	Digest  digest
	Inline  []byte
	Extents []extent
}

func newSpool(expand func(form, []byte) ([]byte, error)) (*spool, error) {
	s := &spool{expand: expand}
	var err error
	s.bodies, err = s.createFile()
	return s, err
}

func (s *spool) createFile() (*scratch.File, error) {
	file, err := scratch.Create()
	if err == nil {
		s.files = append(s.files, file)
	}
	return file, err
}

func (s *spool) close() error {
	var errs []error
	for _, file := range s.files {
		errs = append(errs, file.Close())
	}
	s.files = nil
	return errors.Join(errs...)
}

// keep reads source to its end and returns the same requests in order of time,
// those of one time in the order that they came.
func (s *spool) keep(ctx context.Context, source requests) (requests, error) {
	file, err := s.createFile()
	if err != nil {
		return nil, err
	}
	buffer := bufio.NewWriterSize(file, 64<<10)
	encoder := gob.NewEncoder(buffer)
	var order disorder
	for r, err := range source {
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return nil, err
		}
		rec, err := s.record(r)
		if err != nil {
			return nil, fmt.Errorf("request %s: %w", r.ID, err)
		}
		if err := encoder.Encode(rec); err != nil {
			return nil, scratch.Explain(err)
		}
		order.add(r.At)
	}
	if err := buffer.Flush(); err != nil {
		return nil, scratch.Explain(err)
	}
	return order.sort(s.requests(file)), nil
}

func (s *spool) record(r *Request) (*record, error) {
	rec := &record{Fields: fieldsOf(r)}
	if r.Body == nil {
		return rec, nil
	}
	rec.Form, rec.Extents = r.Body.form, r.Body.extents
	if rec.Extents != nil {
		var err error
		rec.Digest, err = r.Body.identify()
		return rec, err
	}
	data, err := r.Body.load()
	if err != nil || len(data) == 0 {
		return rec, err
	}
	rec.Digest = digestOf(data)
	if len(data) < minPiece {
		rec.Inline = data
		return rec, nil
	}
	rec.Extents, err = s.store(data)
	return rec, err
}

func (s *spool) requests(file *scratch.File) requests {
	return func(yield func(*Request, error) bool) {
		decoder := gob.NewDecoder(bufio.NewReaderSize(io.NewSectionReader(file, 0, math.MaxInt64), 64<<10))
		for {
			var rec record
			if err := decoder.Decode(&rec); err != nil {
				if !errors.Is(err, io.EOF) {
					yield(nil, scratch.Explain(err))
				}
				return
			}
			r := rec.Fields.request()
			if rec.Extents != nil {
				r.Body = s.body(rec.Form, rec.Extents)
			} else {
				r.Body = heldBody(rec.Form, rec.Inline)
			}
			if r.Body != nil {
				r.Body.digest = rec.Digest
				if form := rec.Form; form != exact {
					r.Body.expand = func(data []byte) ([]byte, error) { return s.expand(form, data) }
				}
			}
			if !yield(r, nil) {
				return
			}
		}
	}
}

// store writes the pieces of data that the spool is not known to hold.
func (s *spool) store(data []byte) ([]extent, error) {
	if len(data) > maxBody {
		return nil, errBodySize
	}
	var extents []extent
	fresh := make([]byte, 0, len(data))
	for piece := range pieces(data) {
		at, known := extent{s.bodies.Size() + int64(len(fresh)), int64(len(piece))}, false
		if len(piece) >= minPiece {
			key := digestOf(piece)
			if earlier, ok := s.stored.get(key); ok {
				at, known = earlier, true
			} else {
				s.stored.put(key, at)
			}
		}
		if !known {
			fresh = append(fresh, piece...)
		}
		extents = appendExtent(extents, at)
	}
	_, err := s.write(fresh)
	return extents, err
}

func (s *spool) write(data []byte) (extent, error) {
	offset, err := s.bodies.Append(data)
	return extent{offset, int64(len(data))}, err
}

func appendExtent(extents []extent, next extent) []extent {
	if n := len(extents); n > 0 && extents[n-1].Offset+extents[n-1].Size == next.Offset {
		extents[n-1].Size += next.Size
		return extents
	}
	return append(extents, next)
}

func sizeOf(extents []extent) (size int64) {
	for _, e := range extents {
		size += e.Size
	}
	return size
}

func (s *spool) body(form form, extents []extent) *Body {
	return &Body{form: form, extents: extents, load: func() ([]byte, error) {
		data := make([]byte, sizeOf(extents))
		rest := data
		for _, e := range extents {
			if _, err := s.bodies.ReadAt(rest[:e.Size], e.Offset); err != nil {
				return nil, scratch.Explain(err)
			}
			rest = rest[e.Size:]
		}
		return data, nil
	}}
}
