package credential

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/api/dialect"
)

// inBody finds the credentials in JSON or a form. It tries JSON first, because
// curl declares that as a form.
func inBody(contentType string, body []byte, member Visitor) (spans []span) {
	is := func(kind string) bool { return strings.HasPrefix(strings.ToLower(contentType), kind) }
	switch {
	case isJSON(body):
		return walk(body, settings, member)
	case is("application/x-www-form-urlencoded"):
		return inAssignments(string(body), "&")
	case is("multipart/"):
		for _, f := range dialect.FormFields(contentType, body) {
			name, value := fold(f.Name), body[f.Start:f.End]
			switch s := settings.of(name); {
			case len(value) == 0 || s == text:
			case isJSON(value):
				spans = append(spans, shifted(walk(value, s, nil), f.Start)...)
			case isSecretParameter(name) || strings.Contains(name, "headers"):
				spans = append(spans, span{f.Start, f.End})
			case s == address:
				spans = append(spans, shifted(inURL(string(value)), f.Start)...)
			}
		}
	}
	return spans
}

func isJSON(body []byte) bool {
	body = bytes.TrimLeft(bytes.TrimPrefix(body, []byte("\ufeff")), " \t\r\n")
	return len(body) > 0 && (body[0] == '{' || body[0] == '[')
}

// A scope says what the strings at a place in JSON are.
type scope uint8

const (
	settings   scope = iota // credentials where their names say so
	tools                   // settings, in which "parameters" is a schema
	dataSource              // Azure's settings, in which "key" is a credential
	items                   // the input of Responses: text, but for the tools that an item adds
	text                    // never credentials
	secret                  // all credentials
	ambiguous               // credentials if they look random
	address                 // URLs
)

// of returns the scope of a member of an object, by its folded name.
func (s scope) of(name string) scope {
	switch {
	case s == secret && name == "type":
		return text
	case s == secret:
		return secret
	case name == "tools" || name == "functions":
		return tools
	case s == items, s == tools && name == "parameters", slices.Contains(contentNames, name), endsInAny(name, schemaEndings):
		return text
	case name == "input":
		return items
	case name == "datasources":
		return dataSource
	case isSecretName(name), s == dataSource && name == "key":
		return secret
	case name == "key" || name == "token":
		return ambiguous
	case endsInAny(name, urlEndings):
		return address
	case s == ambiguous || s == address:
		return settings
	}
	return s
}

// IsAt reports whether a path of member names leads to a credential, or to what may be one.
func IsAt(path []string) bool {
	s := settings
	for _, name := range path {
		if s != text && strings.Trim(name, "0123456789") != "" {
			s = s.ofMember([]byte(name))
		}
	}
	return s == secret || s == ambiguous
}

// inJSON takes any number of JSON texts with other lines between them, as in a
// stream. They need not be valid: an engine's refusal is recorded too.
func inJSON(body []byte) []span { return walk(body, settings, nil) }

// Visit shows JSON to a Visitor as Mask would, and masks nothing.
func Visit(body []byte, member Visitor) {
	if isJSON(body) {
		walk(body, settings, member)
	}
}

// walk is the hot path. It jumps from quote to quote, and so reads of a prompt
// only its escaped quotes, and of a conversation not even the names.
func walk(body []byte, outermost scope, member Visitor) (spans []span) {
	var space [32]scope
	open, next := append(space[:0], outermost), outermost
	for i := 0; i < len(body); i++ {
		switch body[i] {
		case '{', '[':
			open = append(open, next)
		case '}', ']':
			open = open[:max(1, len(open)-1)]
			next = open[len(open)-1]
		case '"':
			from := i + 1
			i = closingQuote(body, from)
			within, value := open[len(open)-1], body[from:i]
			switch {
			case within == text:
				if dialect.IsAudioType(value) && member != nil && !isName(body, i) {
					member(value, nil)
				}
			case isName(body, i):
				next = within.ofMember(value)
				if member != nil && len(open) == 2 {
					member(value, body[i+bytes.IndexByte(body[i:], ':')+1:])
				}
			case len(value) == 0:
			case next == secret, next == ambiguous && looksRandom(string(value)):
				spans = append(spans, span{from, i})
			case next == address && !bytes.HasPrefix(value, []byte("data:")):
				spans = append(spans, shifted(inEscaped(value, jsonEscape, inURL), from)...)
			}
		}
	}
	return spans
}

func (s scope) ofMember(name []byte) scope {
	if bytes.IndexByte(name, '\\') >= 0 {
		name = unescaped(name, jsonEscape)
	}
	if s == secret && isPublicHeader(name) {
		return text
	}
	return s.of(fold(name))
}

// closingQuote returns where the string that begins at from ends, or len(body).
func closingQuote(body []byte, from int) int {
	for {
		n := bytes.IndexByte(body[from:], '"')
		if n < 0 {
			return len(body)
		}
		at, backslashes := from+n, 0
		for backslashes < n && body[at-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return at
		}
		from = at + 1
	}
}

// isName reports whether a colon follows the string that ends at quote.
func isName(body []byte, quote int) bool {
	for i := quote + 1; i < len(body); i++ {
		if body[i] > ' ' {
			return body[i] == ':'
		}
	}
	return false
}
