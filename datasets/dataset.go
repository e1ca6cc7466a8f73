// Package datasets reads prompts, conversations, images, speech, production traces
// and other tools' recordings from files, folders and the Hugging Face Hub as samples.
//
// It knows nothing of engines or schedules. Which samples to send, how often
// and when is for the caller to choose.
package datasets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/skip"
	"github.com/tokentape/tokentape/internal/wire/observe"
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

// rowDecoder turns rows into samples, and holds the state of one iteration.
type rowDecoder struct {
	*Dataset
	opening       bool // set while Open looks for the first sample, which may add warnings
	next          int  // the Row of the next sample
	lastOfSession map[string]string
	lastAt        map[string]time.Duration
	lastOfReply   map[string]interval
	names         map[string]int
	recorder      *observe.Recorder
	exchanges     chan *capture.Exchange // from the recorder
}

func (dec *rowDecoder) close() {
	if dec.recorder != nil {
		dec.recorder.Close()
	}
}

// samples yields what the next row holds, which for most kinds is one sample.
func (dec *rowDecoder) samples(r *row) iter.Seq2[Sample, error] {
	return func(yield func(Sample, error) bool) {
		if dec.kind.readMany == nil {
			dec.next++
			yield(dec.sample(r, dec.next-1))
			return
		}
		r.unpackedValues = 0
		more := true
		err := dec.kind.readMany(dec, r, func(read func(*Sample) error) bool {
			dec.next++
			more = yield(dec.fill(r, dec.next-1, read))
			return more
		})
		if err = cmp.Or(err, context.Cause(dec.ctx)); more && err != nil {
			yield(Sample{Row: dec.next}, r.wrap(err))
		}
	}
}

func (dec *rowDecoder) sample(r *row, number int) (Sample, error) {
	return dec.fill(r, number, func(s *Sample) error { return dec.kind.read(dec, r, s) })
}

// fill returns the sample that read makes. The row of a synthetic one is nil.
func (dec *rowDecoder) fill(r *row, number int, read func(*Sample) error) (Sample, error) {
	s := Sample{Row: number}
	if err := context.Cause(dec.ctx); err != nil {
		return s, err
	}
	if r != nil {
		r.unpackedValues = 0
	}
	err := read(&s)
	if r != nil && r.unpackedValues > maxValues {
		err = errManyValues
	}
	if err != nil {
		return Sample{Row: number}, r.wrap(err)
	}
	s.At -= dec.origin
	return s, nil
}

// unique returns name the first time, and then with a number: "a", "a+2", "a+3".
func (dec *rowDecoder) unique(name string) string {
	if dec.names == nil {
		dec.names = map[string]int{}
	}
	for given := name; ; name = given + "+" + strconv.Itoa(dec.names[given]) {
		if dec.names[name] == 0 {
			dec.names[strings.Clone(name)] = 1
			return name
		}
		dec.names[given]++
	}
}

// ErrSkipped matches the error for a row that is well formed but of no use,
// such as one whose image is missing.
var ErrSkipped = skip.Err

// usable returns the reason why no request can be made of a conversation.
func usable(s *Sample) error {
	if s.Audio != nil || s.Body != nil || s.Exchange != nil || s.InputTokens > 0 {
		return nil
	}
	problem := "no user turn"
	for _, t := range s.Turns {
		switch {
		case !slices.Contains([]Role{System, User, Assistant, Tool}, t.Role):
			return &skip.Error{Reason: "unknown role", Detail: fmt.Sprintf("%.40q", t.Role)}
		case t.Role != User || problem == "":
		case strings.TrimSpace(t.Text) != "" || t.HasMedia():
			problem = ""
		default:
			problem = "empty prompt"
		}
	}
	if problem != "" {
		return skip.For(problem)
	}
	return nil
}
