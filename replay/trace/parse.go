package trace

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/shape"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/store/spool"
	"github.com/tokentape/tokentape/internal/strictjson"
)

func (r *reader) part(p piece) (err error) {
	data := p.bytes()
	key := spool.DigestOf(data)
	if p.Part != hex.EncodeToString(key[:]) {
		return fmt.Errorf("the part %.40q does not have that hash: it was changed or damaged", p.Part)
	}
	r.parts[key], err = r.spool.Bodies.PutWhole(data)
	return err
}

func (r *reader) request(l line) (*load.Request, error) {
	request := l.request()
	if request.ID == "" {
		request.ID = strconv.Itoa(r.number)
	}
	if err := request.Check(); err != nil {
		return nil, err
	}
	for _, c := range []capture.Count{request.Input, request.Output} {
		if c != (capture.Count{}) && c.Source != capture.FromEngine && c.Source != capture.FromTokenizer && c.Source != capture.Estimated {
			return nil, fmt.Errorf("the source of a count is %.40q, not engine, tokenizer or estimate", c.Source)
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
		request.Body, err = load.FillerBody(l.Filler)
	default:
		err = errors.New(`a request has only one of "body", "shape" and "filler"`)
	}
	return request, err
}

// shapeBody keeps the value's spacing out of the fingerprint.
func shapeBody(encoded json.RawMessage) (*load.Body, error) {
	if _, err := shape.Parse(encoded); err != nil {
		return nil, err
	}
	compact, err := strictjson.Marshal(encoded)
	return load.HeldBody(load.Shaped, compact), err
}

func (r *reader) body(encoded json.RawMessage) (*load.Body, error) {
	if encoded == nil || string(encoded) == "null" {
		return nil, nil
	}
	if encoded[0] == '"' {
		var data string
		err := json.Unmarshal(encoded, &data)
		return load.HeldBody(load.Exact, []byte(data)), err
	}
	key := spool.DigestOf(encoded)
	if body, ok := r.joined.Get(key); ok {
		return body, nil
	}
	var items []json.RawMessage
	if json.Unmarshal(encoded, &items) != nil {
		return nil, errors.New(`"body" is neither a string nor an array; jq's tojson makes a string of an object`)
	}
	var extents spool.Extents
	for _, item := range items {
		at, err := r.item(item)
		if err = cmp.Or(err, context.Cause(r.ctx)); err != nil {
			return nil, err
		}
		extents = extents.With(at)
	}
	switch size := extents.Size(); {
	case size == 0:
		return nil, nil
	case size > load.MaxBody:
		return nil, load.ErrBodySize
	}
	body := r.spool.BodyAt(extents)
	if extents.Size() >= largePiece {
		r.joined.Put(key, body)
	}
	return body, nil
}

func (r *reader) item(encoded json.RawMessage) (spool.Extent, error) {
	var p piece
	var err error
	if encoded[0] == '"' {
		err = json.Unmarshal(encoded, &p.Text)
	} else {
		err = strictjson.Unmarshal(encoded, &p)
	}
	if err != nil {
		return spool.Extent{}, fmt.Errorf(`in "body": %w`, err)
	}
	if p.Part == "" {
		return r.spool.Bodies.PutWhole(p.bytes())
	}
	if name, err := hex.DecodeString(p.Part); err == nil && len(name) == len(spool.Digest{}) {
		if at, ok := r.parts[spool.Digest(name)]; ok {
			return at, nil
		}
	}
	return spool.Extent{}, fmt.Errorf("no earlier line holds the part %.40q", p.Part)
}
