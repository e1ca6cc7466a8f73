// Package credential masks the credentials in the stored copy of an exchange.
//
// A credential is known by its place, never by a word in a prompt. It is
// overwritten with as many asterisks, so JSON stays valid and chunks keep their sizes.
package credential

import (
	"bytes"
	"cmp"
	"net/http"
	"strings"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
)

// Sent is what a request's head holds that may be a credential and is not stored:
// header lines and query parameters. It is kept to recognise a quotation of them.
type Sent struct {
	header, query string
}

// SentIn copies what it needs of a target and of raw "Name: value\r\n" lines.
func SentIn(target string, header []byte) Sent {
	var space [512]byte
	kept := space[:0]
	for line := range bytes.Lines(header) {
		if name, _, ok := bytes.Cut(line, []byte(":")); ok && !isPublicHeader(name) {
			kept = append(kept, line...)
		}
	}
	_, query, _ := strings.Cut(target, "?")
	return Sent{string(kept), strings.Clone(query)}
}

// Size is the memory that s holds.
func (s Sent) Size() int64 { return int64(len(s.header) + len(s.query)) }

// A Visitor is shown each top-level member of a JSON request while that is searched,
// which spares its owner a second pass. It gets the unmasked body from the value on.
// A string within the text that may be the type of an audio part comes as a name with nil.
type Visitor func(name, json []byte)

// MaskValue overwrites the credentials in a short text, such as a header's value.
func MaskValue(value string) string {
	if spans := append(inParameters(value), inURL(value)...); spans != nil {
		return string(overwritten([]byte(value), spans))
	}
	return value
}

// Mask overwrites the credentials in x, and sets x.Masked. plain is the request's
// body without its Content-Encoding, or nil if that could not be undone. Mask
// replaces the slices that it changes, and writes to none. member may be nil.
func (s Sent) Mask(x *capture.Exchange, plain []byte, member Visitor) {
	found := s.maskRequest(x, plain, member)
	failed := x.Reply.Status >= http.StatusMultipleChoices || x.Outcome == capture.StreamError
	// What a model wrote is content, but an API may echo the request's tools beside it.
	if failed || x.Dialect == "" || x.Masked.Request || x.Lost.RequestBody {
		s.maskReply(x, found, failed)
	}
}

// maskRequest returns the values that it masked.
func (s Sent) maskRequest(x *capture.Exchange, plain []byte, member Visitor) (found []string) {
	r := &x.Request
	mask := func(text []byte, spans []span) []byte {
		x.Masked.Request = true
		for _, at := range spans {
			found = append(found, string(text[at.from:at.to]))
		}
		return overwritten(text, spans)
	}
	if spans := inTarget(r.Target); spans != nil {
		r.Target = string(mask([]byte(r.Target), spans))
	}
	body := plain
	if body == nil {
		body = r.Body
	}
	if spans := inBody(capture.HeaderValue(r.Header, "Content-Type"), body, member); spans != nil {
		if r.Body = mask(body, spans); plain != nil && !content.Plain(r.Header) {
			r.Header = content.PlainHeader(r.Header)
		}
	}
	for i, h := range r.Header {
		if spans := inParameters(h.Value); spans != nil {
			r.Header = append([]capture.Header(nil), r.Header...)
			r.Header[i].Value = string(mask([]byte(h.Value), spans))
		}
	}
	return found
}

func (s Sent) maskReply(x *capture.Exchange, found []string, failed bool) {
	k := newKeys(s, found, failed)
	for _, text := range []*string{&x.ErrorMessage, &x.ErrorType} {
		if spans := k.quotedIn([]byte(*text)); spans != nil {
			*text, x.Masked.Reply = string(overwritten([]byte(*text), spans)), true
		}
	}
	r := &x.Reply
	body, encoded := inflate(r.Header, r.Body)
	spans := k.quotedIn(body)
	if r.Streamed {
		spans = append(spans, inJSON(body)...)
	} else {
		spans = append(spans, inBody(capture.HeaderValue(r.Header, "Content-Type"), body, nil)...)
	}
	switch {
	case spans == nil:
		return
	case encoded:
		// Encoded anew, it would no longer fit its chunks.
		r.Body, x.Lost.ReplyBody = nil, true
	default:
		r.Body = overwritten(body, spans)
	}
	x.Masked.Reply = true
}

// inflate returns as much of a reply's body as can be read.
func inflate(header []capture.Header, body []byte) (plain []byte, encoded bool) {
	const most = 64 << 20
	z, _ := content.NewInflater(header, func(p []byte) error {
		if plain = append(plain, p...); len(plain) > most {
			return content.ErrTooLarge
		}
		return nil
	})
	if z == nil {
		return body, false
	}
	if err := cmp.Or(z.Feed(body), z.Close()); err != nil && len(plain) == 0 {
		return body, false // it is not what its header says
	}
	return plain, true
}

// A span is the place of a credential.
type span struct{ from, to int }

func shifted(spans []span, by int) []span {
	for i := range spans {
		spans[i].from += by
		spans[i].to += by
	}
	return spans
}

func overwritten(text []byte, spans []span) []byte {
	text = bytes.Clone(text)
	for _, at := range spans {
		for i := at.from; i < at.to; i++ {
			text[i] = '*'
		}
	}
	return text
}
