package identity

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/credential"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

const (
	maxLabelValue  = 128
	maxHeaderValue = 8 << 10
	// maxRepeats is how many lines of one name are read.
	maxRepeats = 4
	// keyDigits is the length of a credential's hash.
	keyDigits = 12
	// minKey is the length below which a credential may be a part of any word.
	minKey = 8
)

// A Request gathers what Rules need of one request: first its head, then its body's members.
type Request struct {
	rules   *Rules
	header  []capture.Header
	members []member
}

type member struct {
	name  string
	value gjson.Result
}

// Begin copies what it needs of raw "Name: value\r\n" lines. For most requests
// that is nothing.
func (r *Rules) Begin(header []byte) Request {
	req := Request{rules: r}
	for line := range bytes.Lines(header) {
		colon := bytes.IndexByte(line, ':')
		if colon <= 0 || colon > maxHeaderName || r.initials[colon]&initial(line[0]) == 0 || len(line) > maxHeaderValue {
			continue
		}
		var lower [maxHeaderName]byte
		for i, c := range line[:colon] {
			if lower[i] = c; 'A' <= c && c <= 'Z' {
				lower[i] += 'a' - 'A'
			}
		}
		if name, ok := r.headers[string(lower[:colon])]; ok && req.lines(name) < maxRepeats {
			req.header = append(req.header, capture.Header{Name: name, Value: string(bytes.TrimSpace(line[colon+1:]))})
		}
	}
	return req
}

func (r *Request) lines(name string) (n int) {
	for _, h := range r.header {
		if h.Name == name {
			n++
		}
	}
	return n
}

// Size is about the memory that Begin took.
func (r *Request) Size() (n int64) {
	for _, h := range r.header {
		n += int64(2*unsafe.Sizeof(h)) + int64(len(h.Value))
	}
	return n
}

// Member takes a top-level member of the body. The JSON begins with its value and
// may run on past that. It must not change until Finish.
func (r *Request) Member(name, json []byte) {
	for _, wanted := range r.rules.members {
		if wanted == string(name) {
			r.setMember(wanted, gjson.Parse(unsafe.String(unsafe.SliceData(json), len(json))))
		}
	}
}

// Form takes the fields of a multipart body, if a label may be among them.
func (r *Request) Form(contentType string, body []byte) {
	if !slices.ContainsFunc(r.rules.labels, func(l labelRule) bool { return l.path != nil }) {
		return
	}
	for _, f := range dialect.FormFields(contentType, body) {
		if slices.Contains(r.rules.members, f.Name) {
			r.setMember(f.Name, gjson.Result{Type: gjson.String, Str: string(body[f.Start:f.End])})
		}
	}
}

// setMember lets the last of a name count, as engines do.
func (r *Request) setMember(name string, value gjson.Result) {
	r.members = append(slices.DeleteFunc(r.members, func(m member) bool { return m.name == name }), member{name, value})
}

func (r *Request) member(name string) gjson.Result {
	for i := range r.members {
		if r.members[i].name == name {
			return r.members[i].value
		}
	}
	return gjson.Result{}
}

// Found is the identity of a request. It holds no part of the body's memory.
type Found struct {
	IDs    capture.IDs
	Labels []capture.Label
	// Header has the lines that the rules keep.
	Header []capture.Header
}

// Finish returns what was found, and lets go of the body. With mask, whatever has
// the form of a credential is overwritten; the request's own key always is.
func (r *Request) Finish(mask bool) Found {
	found := Found{IDs: r.ids()}
	if len(r.rules.labels)+len(r.rules.kept) > 0 {
		key := r.key()
		stored := func(value string) string {
			if len(key) >= minKey {
				value = strings.ReplaceAll(value, key, strings.Repeat("*", len(key)))
			}
			if mask {
				value = credential.MaskValue(value)
			}
			return value
		}
		for _, l := range r.rules.labels {
			value := l.text
			switch {
			case l.key && key != "":
				value = Hash(key)[:keyDigits]
			case l.header != "":
				value = labelValue(stored(headerValue(r.header, l.header)))
			case l.path != nil:
				value = labelValue(stored(scalarAt(r.member(l.path[0]), l.path[1:])))
			}
			if value != "" {
				found.Labels = append(found.Labels, capture.Label{Name: l.name, Value: value})
			}
		}
		for _, h := range r.header {
			if name, ok := r.rules.kept[h.Name]; ok {
				found.Header = append(found.Header, capture.Header{Name: name, Value: stored(h.Value)})
			}
		}
	}
	r.header, r.members = nil, nil
	return found
}

// key returns the request's credential without its scheme, such as Bearer.
func (r *Request) key() (key string) {
	for _, name := range keyHeaders {
		key = cmp.Or(key, headerValue(r.header, name))
	}
	return key[strings.LastIndexAny(key, " \t")+1:]
}

// scalarAt follows a path, also into JSON that a string holds. Objects, arrays
// and null give "".
func scalarAt(v gjson.Result, path []string) string {
	for _, step := range path {
		if v.Type == gjson.String {
			v = gjson.Parse(v.Str)
		}
		if v.Type != gjson.JSON {
			return ""
		}
		v = v.Get(gjson.Escape(step))
	}
	switch v.Type {
	case gjson.String:
		return v.Str
	case gjson.Number:
		return v.Raw
	case gjson.True, gjson.False:
		return strconv.FormatBool(v.Bool())
	}
	return ""
}

// labelValue returns a copy that is short and printable. A long value ends in a
// hash of the whole, so that two which begin alike stay apart.
func labelValue(value string) string {
	clean := strings.Map(func(c rune) rune {
		if unicode.IsControl(c) {
			return ' '
		}
		return c
	}, value[:min(len(value), maxLabelValue+1)])
	if len(clean) <= maxLabelValue && len(value) <= maxLabelValue {
		return strings.Clone(clean)
	}
	ending := "~" + Hash(value)
	return strings.ToValidUTF8(clean[:min(len(clean), maxLabelValue-len(ending))], "") + ending
}
