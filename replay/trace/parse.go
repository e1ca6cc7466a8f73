package trace

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/shape"
)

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
		request.Body, err = shapeBody(l.Shape)
	case l.Body == nil && l.Shape == nil:
		request.Body, err = fillerBody(l.Filler)
	default:
		err = errors.New(`a request has only one of "body", "shape" and "filler"`)
	}
	return request, err
}

// shapeBody and fillerBody keep a value's spacing out of the fingerprint.
func shapeBody(encoded json.RawMessage) (*Body, error) {
	if _, err := shape.Parse(encoded); err != nil {
		return nil, err
	}
	compact, err := marshal(encoded)
	return heldBody(shaped, compact), err
}

func fillerBody(encoded json.RawMessage) (*Body, error) {
	f, err := parseFiller(encoded)
	if err != nil {
		return nil, err
	}
	return f.body()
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
		return errSeveralValues
	case !utf8.Valid(data):
		return errors.New("the line is not UTF-8")
	}
	return nil
}
