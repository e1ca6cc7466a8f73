package datasets

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/valyala/fastjson"

	"github.com/tokentape/tokentape/internal/store/spool"
)

// Index gives a dataset's rows in any order. Its methods may be called from
// several goroutines, until the Dataset is closed.
type Index struct {
	dataset *Dataset
	entries []indexEntry
	parsers fastjson.ParserPool
}

// indexEntry says where a row's JSON is, or else holds what the row gave.
type indexEntry struct {
	turns int

	file         *file
	in           io.ReaderAt
	offset       int64
	length, line int

	sample *Sample
	err    error
}

// Index reads the whole dataset once. Of a JSON file it keeps only where each
// row is, and a compressed one is unpacked to a temporary file for that. The
// samples of other files are held in memory.
func (d *Dataset) Index() (*Index, error) {
	b := indexBuilder{rowDecoder: &rowDecoder{Dataset: d}}
	defer b.close()
	ix := &Index{dataset: d}
	if d.generator != nil {
		return ix, nil
	}
	for r, err := range d.rows {
		if err != nil {
			return nil, err
		}
		if d.kind.readMany != nil {
			for s, err := range b.samples(r) {
				if err != nil && !errors.Is(err, ErrSkipped) {
					return nil, err
				}
				ix.entries = append(ix.entries, indexEntry{turns: len(s.Turns), sample: &s, err: err})
			}
			continue
		}
		e, err := b.entry(r, len(ix.entries))
		if err != nil {
			return nil, err
		}
		ix.entries = append(ix.entries, e)
	}
	// Opened only now, when all that had to be downloaded is in the cache.
	opened := map[*file]content{}
	for i := range ix.entries {
		e := &ix.entries[i]
		if e.file == nil || e.in != nil {
			continue
		}
		if opened[e.file] == nil {
			c, err := e.file.open()
			if err != nil {
				return nil, err
			}
			opened[e.file] = c
			d.closeLater(c)
		}
		e.in = opened[e.file]
	}
	return ix, nil
}

// Len returns the number of rows, usable or not.
func (ix *Index) Len() int {
	if g := ix.dataset.generator; g != nil {
		return g.count
	}
	return len(ix.entries)
}

// Turns returns how many turns a row has, without reading it.
func (ix *Index) Turns(row int) int {
	if ix.dataset.generator != nil {
		return 1
	}
	return ix.entries[row].turns
}

// Sample returns a row from 0 to Len()-1. Unlike Samples it does not ask that
// a conversation has known roles and a prompt. The error for a row that gives
// no sample at all matches ErrSkipped.
func (ix *Index) Sample(number int) (Sample, error) {
	dec := &rowDecoder{Dataset: ix.dataset}
	if dec.generator != nil {
		return dec.sample(nil, number)
	}
	e := &ix.entries[number]
	if e.sample != nil {
		return *e.sample, e.err
	}
	r := &row{file: e.file, line: e.line, raw: make([]byte, e.length)}
	if n, err := e.in.ReadAt(r.raw, e.offset); n < e.length {
		return Sample{}, r.wrap(fmt.Errorf("reading the row again: %w", err))
	}
	parser := ix.parsers.Get()
	defer ix.parsers.Put(parser)
	if err := r.parse(parser); err != nil {
		return Sample{}, err
	}
	return dec.sample(r, number)
}

type indexBuilder struct {
	*rowDecoder
	unpacked *spool.File
}

func (b *indexBuilder) entry(r *row, number int) (e indexEntry, err error) {
	// A row of a production trace can depend on those before it.
	rereadable := r.raw != nil && !b.kind.timed
	if rereadable && b.kind.countTurns != nil {
		r.unpackedValues = 0
		e.turns = b.kind.countTurns(r)
		if err = context.Cause(b.ctx); r.unpackedValues > maxValues {
			err = r.wrap(errManyValues)
		}
	} else {
		var s Sample
		s, err = b.sample(r, number)
		if e.turns = len(s.Turns); !rereadable {
			e.sample, e.err = &s, err
		}
	}
	switch {
	case err != nil && !errors.Is(err, ErrSkipped):
		return e, err
	case !rereadable:
		return e, nil
	}
	e.file, e.line, e.length, e.offset = r.file, r.line, len(r.raw), r.offset
	if r.offset >= 0 {
		return e, nil
	}
	e.in, e.offset, err = b.spoolRow(r)
	return e, err
}

// spoolRow copies a row of a compressed file, which cannot be read at an offset.
func (b *indexBuilder) spoolRow(r *row) (in io.ReaderAt, offset int64, err error) {
	if b.unpacked == nil {
		if b.unpacked, err = spool.Create(); err != nil {
			return nil, 0, r.wrap(err)
		}
		b.closeLater(b.unpacked)
	}
	offset, err = b.unpacked.Append(r.raw)
	return b.unpacked, offset, r.wrap(err)
}
