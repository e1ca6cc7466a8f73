package trace

import (
	"slices"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
)

// An expander builds the bytes to send from what a trace holds in their place.
type expander struct{ words *shape.Filler }

func (e expander) expand(form form, data []byte) ([]byte, error) {
	if form == shaped {
		return e.fillShape(data, true)
	}
	f, err := parseFiller(data)
	if err != nil {
		return nil, err
	}
	return f.build(e.words)
}

func (e expander) fillShape(data []byte, adjusted bool) ([]byte, error) {
	s, err := shape.Parse(data)
	if err != nil {
		return nil, err
	}
	if !adjusted {
		s.Adjust = 0
	}
	_, body, err := e.words.Fill(s)
	return body, err
}

// keepParentsWhole makes the filled prompt of a turn the exact beginning of its
// follower's. The few words that bring a shape to the engine's count would stand
// between the two, and the follower would miss the cache from there on.
func (e expander) keepParentsWhole(t *Trace) {
	t.source = transform(t.source, func() func(*Request) bool {
		return func(r *Request) bool {
			if b := r.Body; b != nil && b.form == shaped && t.followers[r.ID] > 0 {
				r.Body = &Body{form: shaped, load: b.load, digest: b.digest}
				r.Body.expand = func(data []byte) ([]byte, error) { return e.fillShape(data, false) }
			}
			return true
		}
	})
}

// takeShape returns the shape of r, whose bytes are body, or nil if that is no
// request of a known API.
func takeShape(taker *shape.Taker, r *Request, body []byte, promptTokens int) *shape.Shape {
	body, err := plainBody(r.Header, body)
	if err != nil {
		return nil
	}
	s, err := taker.Take(shape.Source{
		Dialect: dialect.ByPath(r.Target), ContentType: capture.HeaderValue(r.Header, "Content-Type"),
		Body: body, PromptTokens: promptTokens,
	})
	if err != nil {
		return nil
	}
	return s
}

// filledHeader returns the header of a request that is built from a shape.
func filledHeader(api *dialect.Dialect, header []capture.Header) []capture.Header {
	contentType, _, _ := api.WriteRequest(dialect.Request{}, nil)
	return slices.Concat([]capture.Header{{Name: "Content-Type", Value: contentType}}, shape.Header(api, header))
}
