package datasets

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/skip"
	"github.com/tokentape/tokentape/internal/wire/observe"
)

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
