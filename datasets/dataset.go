// Package datasets reads prompts, conversations, images, speech, production traces
// and other tools' recordings from files, folders and the Hugging Face Hub as samples.
//
// It knows nothing of engines or schedules. Which samples to send, how often
// and when is for the caller to choose.
package datasets

import (
	"context"
	"errors"
	"io"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tokentape/tokentape/internal/skip"
)

// Dataset is an opened source of samples. Its methods may be called from
// several goroutines.
type Dataset struct {
	ctx     context.Context
	options Options
	kind    *kind
	rows    iter.Seq2[*row, error]
	origin  time.Duration // the time that the source gives its first sample
	assets  sync.Map      // the media files that rows have named

	promptField string // of custom prompts

	timed    bool
	warnings []string
	rounds   traceLabSurvey

	generator *generator // of a synthetic dataset

	mu      sync.Mutex
	skipped map[string]int
	counted int // rows before this one are in skipped already
	closers []io.Closer
}

// Kind returns which of Kinds the dataset is.
func (d *Dataset) Kind() string { return d.kind.name }

// Timed reports whether the samples have times of their own in At.
func (d *Dataset) Timed() bool { return d.timed }

// Warnings says what the first row shows the source to hold, and its samples do not.
func (d *Dataset) Warnings() []string { return slices.Clone(d.warnings) }

// Samples yields the usable rows in the source's order, and ends after an
// error. Each call starts again and yields the same samples. Only as much is
// read or downloaded as the loop asks for.
func (d *Dataset) Samples() iter.Seq2[Sample, error] {
	return func(yield func(Sample, error) bool) {
		dec := &rowDecoder{Dataset: d}
		defer dec.close()
		for r, err := range d.rows {
			if err != nil {
				yield(Sample{}, err)
				return
			}
			for s, err := range dec.samples(r) {
				if err == nil {
					err = usable(&s)
				}
				if skipped, ok := errors.AsType[*skip.Error](err); ok {
					d.countSkip(s.Row, skipped.Reason)
				} else if !yield(s, err) || err != nil {
					return
				}
			}
		}
	}
}

// Skipped returns how many rows Samples has passed over, by reason. A row
// counts once however often it is read, and rows never reached do not count.
func (d *Dataset) Skipped() map[string]int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.skipped)
}

// Close releases the files of every Index.
func (d *Dataset) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	var err error
	for _, c := range d.closers {
		err = errors.Join(err, c.Close())
	}
	d.closers = nil
	return err
}

func (d *Dataset) closeLater(c io.Closer) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closers = append(d.closers, c)
}

func (d *Dataset) countSkip(row int, reason string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if row >= d.counted {
		d.skipped[reason]++
		d.counted = row + 1
	}
}
