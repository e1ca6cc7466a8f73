package trace

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/recent"
	"github.com/tokentape/tokentape/internal/store/spool"
	"github.com/tokentape/tokentape/internal/strictjson"
)

// holdsTrace reports whether start is that of a trace file.
func holdsTrace(start []byte) bool {
	start = bytes.TrimSpace(start)
	return bytes.HasPrefix(start, []byte("{")) && gjson.GetBytes(start, "tokentape_trace").Exists()
}

// A reader reads a trace file once, and puts its parts in the spool.
type reader struct {
	ctx    context.Context
	name   string
	in     *bufio.Reader
	number int
	spool  *load.Spool

	head  head
	parts map[spool.Digest]spool.Extent
	// joined holds bodies of several pieces by their JSON, so that the repeats of
	// an image are not read and hashed again.
	joined recent.Map[spool.Digest, *load.Body]
}

// newReader reads the file's head.
func newReader(ctx context.Context, name string, in io.Reader, s *load.Spool) (*reader, error) {
	r := &reader{ctx: ctx, name: name, in: bufio.NewReaderSize(in, 64<<10), spool: s, parts: map[spool.Digest]spool.Extent{}}
	r.joined.Limit = spool.RecentPieces
	if err := r.readHead(); err != nil {
		return nil, r.placed(err)
	}
	return r, nil
}

func (r *reader) placed(err error) error {
	return fmt.Errorf("%s:%d: %w", r.name, max(r.number, 1), err)
}

func (r *reader) scaling() load.Scaling {
	return load.Scaling{Scale: r.head.Scale, Seed: r.head.Seed, Users: r.head.Users}
}

var errCutOff = errors.New(`the trace is cut off: it lacks its last line, {"end":true}; copy or import it again`)

func (r *reader) requests(yield func(*load.Request, error) bool) {
	if err := r.read(func(request *load.Request) bool { return yield(request, nil) }); err != nil {
		yield(nil, r.placed(err))
	}
}

func (r *reader) read(emit func(*load.Request) bool) error {
	for {
		data, err := r.expectLine()
		if err != nil {
			return err
		}
		l := line{fields: &fields{}}
		if err := strictjson.Unmarshal(data, &l); err != nil {
			return r.orCutOff(err)
		}
		switch {
		case l.End:
			return r.end()
		case l.Part != "":
			if err := r.part(l.piece); err != nil {
				return err
			}
		default:
			if request, err := r.request(l); err != nil || !emit(request) {
				return err
			}
		}
	}
}

// next returns the next line that is not empty, or io.EOF.
func (r *reader) next() ([]byte, error) {
	for {
		data, err := readLine(r.in)
		if errors.Is(err, io.EOF) {
			return nil, err
		}
		if r.number++; errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, errCutOff
		}
		if data = bytes.TrimSpace(data); len(data) > 0 || err != nil {
			return data, err
		}
	}
}

// expectLine is next where the trace has not ended.
func (r *reader) expectLine() ([]byte, error) {
	data, err := r.next()
	if errors.Is(err, io.EOF) {
		return nil, errCutOff
	}
	return data, err
}

// orCutOff tells a line that ends early because the file does from a broken one.
func (r *reader) orCutOff(err error) error {
	if !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	if _, err := r.in.Peek(1); err == nil {
		return errors.New("the line ends inside its JSON value; a trace has one on each line, as jq -c writes them")
	}
	return errCutOff
}

func (r *reader) readHead() error {
	data, err := r.expectLine()
	if err != nil {
		return err
	}
	// A newer head may have fields that this one lacks.
	h := &r.head
	decoder := json.NewDecoder(bytes.NewReader(data))
	switch err := decoder.Decode(h); {
	case h.Version > formatVersion:
		return fmt.Errorf("the trace has format %d and this tokentape reads up to %d; upgrade tokentape", h.Version, formatVersion)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return r.orCutOff(err)
	case h.Version > 1 && decoder.InputOffset() == int64(len(data)):
		// A misspelled "scale" must not pass for none.
		return cmp.Or(strictjson.Unmarshal(data, h), r.scaling().Check())
	case err != nil || h.Version < 1:
		return errors.New(`not a trace, which begins with {"tokentape_trace":1}`)
	case decoder.More():
		return strictjson.ErrSeveralValues
	}
	return r.scaling().Check()
}

func (r *reader) end() error {
	// Reading on also checks the checksum of a compressed file.
	if _, err := r.next(); err == nil {
		return errors.New("the file goes on after the trace's end; to merge traces, name each as a SOURCE")
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}
