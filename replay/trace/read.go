package trace

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/shape"
)

// maxLine leaves room for the largest body in base64.
const maxLine = 2 * maxBody

const byteOrderMark = "\ufeff"

var opensTrace = regexp.MustCompile(`^\x{feff}?\s*\{\s*"tokentape_trace"`)

// holdsTrace reports whether in begins as a trace file does. It consumes nothing.
func holdsTrace(in *bufio.Reader) bool {
	start, _ := in.Peek(256)
	return opensTrace.Match(start)
}

// A reader reads a trace file once, and puts its parts in the spool.
type reader struct {
	name   string
	lines  *bufio.Scanner
	number int
	spool  *spool

	warnings []string
	parts    map[digest]extent
	// joined holds bodies of several pieces by their JSON, so that the repeats of
	// an image are not read and hashed again.
	joined recent[*Body]
}

func newReader(name string, in io.Reader, s *spool) *reader {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxLine)
	return &reader{name: name, lines: lines, spool: s, parts: map[digest]extent{}}
}

var errCutOff = errors.New(`the trace is cut off: it lacks its last line, {"end":true}; copy or import it again`)

func (r *reader) requests(yield func(*Request, error) bool) {
	if err := r.read(func(request *Request) bool { return yield(request, nil) }); err != nil {
		yield(nil, fmt.Errorf("%s:%d: %w", r.name, max(r.number, 1), err))
	}
}

func (r *reader) read(emit func(*Request) bool) error {
	if err := r.head(); err != nil {
		return err
	}
	for {
		data, err := r.next()
		if err != nil {
			return err
		}
		l := line{fields: &fields{}}
		if err := unmarshal(data, &l); err != nil {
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

// next returns the next line that is not empty.
func (r *reader) next() ([]byte, error) {
	for r.lines.Scan() {
		r.number++
		if data := bytes.TrimSpace(bytes.TrimPrefix(r.lines.Bytes(), []byte(byteOrderMark))); len(data) > 0 {
			return data, nil
		}
	}
	switch err := r.lines.Err(); {
	case err == nil || errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errCutOff
	case errors.Is(err, bufio.ErrTooLong):
		return nil, errors.New("the next line is longer than 1 GiB")
	default:
		return nil, err
	}
}

// orCutOff tells a line that ends early because the file does from a broken one.
func (r *reader) orCutOff(err error) error {
	if !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	if r.lines.Scan() {
		return errors.New("the line ends inside its JSON value; a trace has one on each line, as jq -c writes them")
	}
	return errCutOff
}

func (r *reader) head() error {
	data, err := r.next()
	if err != nil {
		return err
	}
	// A newer head may have fields that this one lacks.
	var h head
	switch err := json.NewDecoder(bytes.NewReader(data)).Decode(&h); {
	case h.Version > formatVersion:
		return fmt.Errorf("the trace has format %d and this tokentape reads up to %d; upgrade tokentape", h.Version, formatVersion)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return r.orCutOff(err)
	case err != nil || h.Version < 1:
		return errors.New(`not a trace, which begins with {"tokentape_trace":1}`)
	}
	r.warnings = h.Warnings
	return nil
}

func (r *reader) end() error {
	// Reading on also checks the checksum of a compressed file.
	if _, err := r.next(); err == nil {
		return errors.New("the file goes on after the trace's end; to merge traces, name each as a SOURCE")
	} else if r.lines.Err() != nil {
		return err
	}
	return nil
}

func (r *reader) part(p piece) (err error) {
	data := p.bytes()
	key := digestOf(data)
	if p.Part != hex.EncodeToString(key[:]) {
		return fmt.Errorf("the part %.40q does not have that hash: it was changed or damaged", p.Part)
	}
	r.parts[key], err = r.spool.write(data)
	return err
}

func (r *reader) request(l line) (*Request, error) {
	request := l.request()
	if request.ID == "" {
		request.ID = strconv.Itoa(r.number)
	}
	if err := request.check(); err != nil {
		return nil, err
	}
	for _, c := range []capture.Count{request.Input, request.Output} {
		if c != (capture.Count{}) && c.Source != capture.FromEngine && c.Source != capture.FromTokenizer && c.Source != capture.Estimated {
			return nil, fmt.Errorf("the source of a count is %q, not engine, tokenizer or estimate", c.Source)
		}
	}
	var err error
	switch {
	case l.Text != "" || l.Base64 != nil:
		err = errors.New(`a request has its bytes in "body"`)
	case l.Shape == nil && l.Filler == nil:
		request.Body, err = r.body(l.Body)
	case l.Body == nil && l.Filler == nil:
		request.Body = heldBody(shaped, l.Shape)
		_, err = shape.Parse(l.Shape)
	case l.Body == nil && l.Shape == nil:
		request.Body = heldBody(filled, l.Filler)
		_, err = parseFiller(l.Filler)
	default:
		err = errors.New(`a request has only one of "body", "shape" and "filler"`)
	}
	return request, err
}

func (r *reader) body(encoded json.RawMessage) (*Body, error) {
	if encoded == nil || string(encoded) == "null" {
		return nil, nil
	}
	if encoded[0] == '"' {
		var data string
		err := json.Unmarshal(encoded, &data)
		return heldBody(exact, []byte(data)), err
	}
	key := digestOf(encoded)
	if body, ok := r.joined.get(key); ok {
		return body, nil
	}
	var items []json.RawMessage
	if json.Unmarshal(encoded, &items) != nil {
		return nil, errors.New(`"body" is neither a string nor an array; jq's tojson makes a string of an object`)
	}
	var extents []extent
	for _, item := range items {
		at, err := r.item(item)
		if err != nil {
			return nil, err
		}
		extents = appendExtent(extents, at)
	}
	switch size := sizeOf(extents); {
	case size == 0:
		return nil, nil
	case size > maxBody:
		return nil, errBodySize
	}
	body := r.spool.body(exact, extents)
	if sizeOf(extents) >= largePiece {
		r.joined.put(key, body)
	}
	return body, nil
}

func (r *reader) item(encoded json.RawMessage) (extent, error) {
	var p piece
	var err error
	if encoded[0] == '"' {
		err = json.Unmarshal(encoded, &p.Text)
	} else {
		err = unmarshal(encoded, &p)
	}
	if err != nil {
		return extent{}, fmt.Errorf(`in "body": %w`, err)
	}
	if p.Part == "" {
		return r.spool.write(p.bytes())
	}
	if name, err := hex.DecodeString(p.Part); err == nil && len(name) == len(digest{}) {
		if at, ok := r.parts[digest(name)]; ok {
			return at, nil
		}
	}
	return extent{}, fmt.Errorf("no earlier line holds the part %.40q", p.Part)
}

// unmarshal reads data, which must be one JSON value with no unknown field: a
// misspelled "body" must not be sent as an empty one.
func unmarshal(data []byte, value any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(value)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if wrong.Field == "" {
			return fmt.Errorf("a JSON %s stands where an object or a string should", wrong.Value)
		}
		return fmt.Errorf("%q cannot be a JSON %s", strings.TrimPrefix(wrong.Field, "fields."), wrong.Value)
	}
	switch {
	case err != nil:
		return err
	case decoder.InputOffset() < int64(len(data)):
		return errors.New("the line holds more than one JSON value")
	case !utf8.Valid(data):
		return errors.New("the line is not UTF-8")
	}
	return nil
}
