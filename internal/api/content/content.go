// Package content reads a stored body, in any encoding, as a prompt or an answer,
// and counts its tokens.
package content

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// A Request is a request's body without its Content-Encoding.
type Request struct {
	Dialect     *dialect.Dialect
	ContentType string
	// Body is nil if Err says why the encoding could not be undone.
	Body []byte
	Err  error

	parsed  bool
	prompt  dialect.Request
	invalid error
}

// Open undoes the encoding of a request's body. It parses nothing yet.
func Open(api *dialect.Dialect, header []capture.Header, body []byte) *Request {
	return OpenWithin(api, header, body, maxHeld)
}

// OpenWithin is Open for a body that may inflate to at most limit bytes.
func OpenWithin(api *dialect.Dialect, header []capture.Header, body []byte, limit int64) *Request {
	r := &Request{Dialect: api, ContentType: capture.HeaderValue(header, "Content-Type")}
	r.Body, r.Err = decode(header, body, int(min(limit, maxHeld)))
	return r
}

func decode(header []capture.Header, body []byte, limit int) ([]byte, error) {
	if len(body) > 0 && strings.EqualFold(capture.HeaderValue(header, "Content-Encoding"), "zstd") {
		return decodeZstd(body, limit)
	}
	var plain []byte
	z, err := NewInflater(header, func(p []byte) error {
		if len(plain)+len(p) > limit {
			return ErrTooLarge
		}
		plain = append(plain, p...)
		return nil
	})
	if z == nil && err == nil {
		return body, nil
	}
	if err == nil {
		err = cmp.Or(z.Feed(body), z.Close())
	}
	if err != nil {
		return nil, err
	}
	return plain, nil
}

// RequestOf opens the request of an exchange.
func RequestOf(x *capture.Exchange) *Request {
	return Open(dialect.ByName(x.Dialect), x.Request.Header, x.Request.Body)
}

// PlainHeader returns the header to send with a Request's Body.
func PlainHeader(header []capture.Header) []capture.Header {
	return slices.DeleteFunc(slices.Clone(header), func(h capture.Header) bool { return strings.EqualFold(h.Name, "Content-Encoding") })
}

// Model returns the model that the request names, or "". It is far cheaper than Prompt.
func (r *Request) Model() string { return r.Dialect.Model(r.ContentType, r.Body) }

// Prompt parses the request, once. With an error it returns the zero value.
func (r *Request) Prompt() (dialect.Request, error) {
	if !r.parsed {
		r.parsed = true
		r.prompt, r.invalid = r.Dialect.ReadRequest(r.ContentType, r.Body)
	}
	return r.prompt, cmp.Or(r.Err, r.invalid)
}

// Answer decodes the stored reply of an exchange, with its text. It is the zero
// Reply if the body was not kept or cannot be read.
func Answer(x *capture.Exchange) dialect.Reply {
	return feed(dialect.ByName(x.Dialect).NewDecoder(&x.Reply, true), x)
}

// Choices is Answer with each choice put together. There are none unless the Reply has text.
func Choices(x *capture.Exchange) (dialect.Reply, []dialect.Choice) {
	decoder := dialect.ByName(x.Dialect).NewDecoder(&x.Reply, true)
	reply := feed(decoder, x)
	if !reply.HasText {
		return reply, nil
	}
	return reply, decoder.Choices()
}

func feed(decoder *dialect.Decoder, x *capture.Exchange) dialect.Reply {
	z, err := NewInflater(x.Reply.Header, func(p []byte) error {
		decoder.Feed(p)
		return nil
	})
	if z != nil {
		// A stream that was cut off still has the text up to there.
		err = z.Feed(x.Reply.Body)
		_ = z.Close()
	} else if err == nil {
		decoder.Feed(x.Reply.Body)
	}
	if err != nil || x.Lost.ReplyBody {
		return dialect.Reply{}
	}
	decoder.Flush()
	return decoder.Reply()
}
