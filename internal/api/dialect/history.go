package dialect

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// longRequest is the size from which a history is read message by message. gjson
// would pass over all of it for each field that is looked up.
const longRequest = 16 << 10

// historyKey names the list whose messages can each be read alone, or is "".
func (d *Dialect) historyKey() string {
	switch d {
	case Chat, Messages, OllamaChat:
		return "messages"
	case Responses:
		return "input"
	}
	return ""
}

// SplitHistory reads a conversation's request without its messages, and returns
// those as they lie in body. The request is valid if ReadMessage takes each.
func (d *Dialect) SplitHistory(body []byte) (rest Request, messages [][]byte, ok bool) {
	s, messages, ok := d.cutHistory(body)
	if !ok {
		return rest, nil, false
	}
	rest, err := d.read(s)
	return rest, messages, err == nil
}

func (d *Dialect) cutHistory(body []byte) (rest string, messages [][]byte, ok bool) {
	before, after, ok := d.WalkHistory(body, func([]byte) int { return 0 }, func(message []byte) bool {
		messages = append(messages, message)
		return true
	})
	return view(slices.Concat(before, after)), messages, ok
}

// WalkHistory passes over a conversation's messages, and returns the request's
// JSON before and after them. At each message it gives known the rest of the body.
// That returns the message's size, or 0 to have it found and given to visit, which
// reports whether to go on.
func (d *Dialect) WalkHistory(body []byte, known func(rest []byte) int, visit func(message []byte) bool) (before, after []byte, ok bool) {
	s, key := view(body), d.historyKey()
	if key == "" {
		return nil, nil, false
	}
	start, _ := findMember(s, key)
	if start < 0 || start == len(s) || s[start] != '[' {
		return nil, nil, false
	}
	i := start
	for n := 0; i == start || s[i] == ','; n++ {
		from := skipSpace(s, i+1)
		if from == len(s) || s[from] != '{' || n == maxItems {
			return nil, nil, false
		}
		size := known(body[from:])
		if i = skipValue(s, from+size); i >= len(s) || size == 0 && !visit(body[from:i]) {
			return nil, nil, false
		}
	}
	return body[:start+1], body[i:], true
}

// ReadMessage reads one message of SplitHistory as a request of its own.
func (d *Dialect) ReadMessage(message []byte) (Request, error) {
	if d != Responses {
		if t, ok := readPlainMessage(view(message)); ok {
			var r Request
			r.addTurn(t)
			return r, nil
		}
	}
	body := view(slices.Concat([]byte(`{"`+d.historyKey()+`":[`), message, []byte("]}")))
	if !valid(body) {
		return Request{}, errNotJSON
	}
	var r Request
	if d.prompt(&r, gjson.Parse(body)); r.items > maxItems {
		return Request{}, errTooMany
	}
	return r, nil
}

// readLong reads a request through SplitHistory, or reports that it cannot.
func (d *Dialect) readLong(body []byte) (Request, bool) {
	if d == Responses { // its items join into turns
		return Request{}, false
	}
	r, messages, ok := d.SplitHistory(body)
	for i := 0; ok && i < len(messages); i++ {
		one, err := d.ReadMessage(messages[i])
		r.Turns, r.items = append(r.Turns, one.Turns...), r.items+one.items
		ok = err == nil && r.items <= maxItems
	}
	return r, ok
}

// withoutHistory returns a long request with no messages, and any other as it is.
func (d *Dialect) withoutHistory(body []byte) string {
	if len(body) >= longRequest {
		if rest, _, ok := d.cutHistory(body); ok {
			return rest
		}
	}
	return view(body)
}

// readPlainMessage reads the usual message, which has a role and a text and at
// most a few names besides, in one pass. It leaves any other to addMessages.
func readPlainMessage(s string) (t Turn, ok bool) {
	i := 0
	for lead := byte('{'); i < len(s) && s[i] == lead; lead = ',' {
		var key, value string
		if key, i, ok = readString(s, i+1); !ok || i == len(s) || s[i] != ':' {
			return t, false
		}
		if value, i, ok = readString(s, i+1); !ok {
			return t, false
		}
		switch key {
		case "role":
			t.Role = value
		case "content":
			t.Parts = []Part{{Kind: Text, Text: value}}
		case "name", "tool_call_id":
		default:
			return t, false
		}
	}
	return t, i < len(s) && s[i] == '}' && skipSpace(s, i+1) == len(s)
}

// readString returns a copy of the valid string that comes next, and the index
// after it and any space. It refuses one with a \u escape.
func readString(s string, i int) (text string, next int, ok bool) {
	if i = skipSpace(s, i); i == len(s) || s[i] != '"' {
		return "", 0, false
	}
	end := skipString(s, i)
	if end == len(s) || hasControl(s[i:end]) {
		return "", 0, false
	}
	rest := s[i+1 : end-1]
	b := make([]byte, 0, len(rest))
	for n := strings.IndexByte(rest, '\\'); n >= 0; n = strings.IndexByte(rest, '\\') {
		c := unescaped[rest[n+1]]
		if c == 0 {
			return "", 0, false
		}
		b, rest = append(append(b, rest[:n]...), c), rest[n+2:]
	}
	return view(append(b, rest...)), skipSpace(s, end), true
}

var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// hasControl looks for a byte under 0x20, eight bytes at a time.
func hasControl(s string) bool {
	const ones = 0x0101010101010101
	var found uint64
	for ; len(s) >= 8; s = s[8:] {
		x := binary.LittleEndian.Uint64([]byte(s[:8]))
		found |= (x - 0x20*ones) &^ x
	}
	return found&(0x80*ones) != 0 || strings.ContainsFunc(s, func(r rune) bool { return r < 0x20 })
}
