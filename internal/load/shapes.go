package load

import (
	"slices"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
)

// expand builds the bytes to send from what a trace holds in their place.
func (s *Spool) expand(form Form, data []byte) ([]byte, error) {
	if form == Shaped {
		return s.fillShape(data, true)
	}
	f, err := parseFiller(data)
	if err != nil {
		return nil, err
	}
	return f.build(s.words)
}

func (s *Spool) fillShape(data []byte, adjusted bool) ([]byte, error) {
	parsed, err := shape.Parse(data)
	if err != nil {
		return nil, err
	}
	if !adjusted {
		parsed.Adjust = 0
	}
	_, body, err := s.words.Fill(parsed)
	return body, err
}

// keepParentsWhole makes the filled prompt of a turn the exact beginning of its
// follower's. The few words that bring a shape to the engine's count would stand
// between the two, and the follower would miss the cache from there on.
func (s *Spool) keepParentsWhole(t *Trace) {
	t.source = Transform(t.source, func() func(*Request) bool {
		return func(r *Request) bool {
			if b := r.Body; b != nil && b.form == Shaped && t.graph.linked[r.ID].followers > 0 {
				r.Body = &Body{form: Shaped, load: b.load, digest: b.digest}
				r.Body.expand = func(data []byte) ([]byte, error) { return s.fillShape(data, false) }
			}
			return true
		}
	})
}

// filledHeader returns the header of a request that is built from a shape.
func filledHeader(api *dialect.Dialect, header []capture.Header) []capture.Header {
	contentType, _, _ := api.WriteRequest(dialect.Request{}, nil)
	return slices.Concat([]capture.Header{{Name: "Content-Type", Value: contentType}}, shape.Header(api, header))
}

// recordedShapeHeader is filledHeader with the hashed headers that the proxy was told to keep.
func recordedShapeHeader(api *dialect.Dialect, header []capture.Header) []capture.Header {
	filled := filledHeader(api, header)
	return append(filled, slices.DeleteFunc(content.PlainHeader(header), func(h capture.Header) bool {
		return capture.HeaderValue(filled, h.Name) != ""
	})...)
}
