package dialect

import (
	"fmt"
	"slices"
	"strings"
)

// The edits take a body without Content-Encoding and never change it. They
// return one in which all that they did not edit has the same bytes.

// SetModel makes a request name a model, whether or not it named one.
func (d *Dialect) SetModel(contentType string, body []byte, model string) ([]byte, error) {
	// Every API, known or not, has its model in the same place.
	return d.SetFields(contentType, body, []Field{{"model", []byte(quote(model))}})
}

// AskUsage makes the engine count the reply's tokens, where it does so only on
// request. A body that needs no edit, or cannot be read, is returned as it is.
func (d *Dialect) AskUsage(contentType string, body []byte, s Support) []byte {
	if slices.ContainsFunc(d.UsageFields(), func(f Field) bool { return !s.allows(f.Name) }) {
		return body
	}
	if d == Transcription {
		if f, err := readForm(contentType, body); err == nil && f.isTrue("stream") {
			return f.with(streamUsageField, "true")
		}
		return body
	}
	g, _, err := d.parse(view(body))
	if err != nil || g.askUsage == nil {
		return body
	}
	o := parseObject(view(body))
	g.askUsage(o)
	return o.bytes()
}

// SetFields sets top-level fields of a JSON object or a form, and removes those
// that have no value.
func (d *Dialect) SetFields(contentType string, body []byte, fields []Field) ([]byte, error) {
	if f, err := readForm(contentType, body); err == nil {
		for _, field := range fields {
			if field.Value == nil {
				body = f.without(field.Name)
			} else {
				body = f.with(field.Name, formValue(string(field.Value)))
			}
			if f, err = readForm(contentType, body); err != nil {
				return nil, err
			}
		}
		return body, nil
	}
	if d == Transcription {
		return nil, errNotForm
	}
	if _, _, err := Chat.parse(view(body)); err != nil {
		return nil, err
	}
	return parseObject(view(body)).setFields(fields).bytes(), nil
}

// RenameField gives a top-level field of a JSON object another name. A field that
// has that name already keeps its value.
func RenameField(body []byte, from, to string) []byte {
	if _, root, err := Chat.parse(view(body)); err != nil || !root.Get(from).Exists() {
		return body
	}
	o := parseObject(view(body))
	if !o.get(to).Exists() {
		o.set(to, o.get(from).Raw)
	}
	o.remove(from)
	return o.bytes()
}

// HasEmptyReply reports whether a request's history holds an assistant's turn with
// nothing in it.
func (d *Dialect) HasEmptyReply(body []byte) bool {
	r, _ := d.read(view(body))
	return slices.ContainsFunc(r.Turns, func(t Turn) bool {
		return t.Role == "assistant" && !slices.ContainsFunc(t.Parts, func(p Part) bool {
			return p.Kind != Reasoning && (p.Kind != Text || strings.TrimSpace(p.Text) != "")
		})
	})
}

// SetTexts replaces the text of turns, given by their index in Request.Turns.
func (d *Dialect) SetTexts(body []byte, texts map[int]string) ([]byte, error) {
	r, err := d.read(view(body))
	if err != nil {
		return nil, err
	}
	turns := r.Turns
	var splices []splice
	for i, text := range texts {
		if i < 0 || i >= len(turns) {
			return nil, fmt.Errorf("the request has no turn with the index %d", i)
		}
		before := len(splices)
		for _, p := range turns[i].Parts {
			if p.Kind == Text {
				splices, text = append(splices, splice{p.start, p.end, quote(text)}), ""
			}
		}
		if len(splices) == before {
			return nil, fmt.Errorf("the request's turn with the index %d has no text to replace", i)
		}
	}
	return apply(body, splices), nil
}

// A splice puts text in the place of body[start:end].
type splice struct {
	start, end int
	text       string
}

func apply(body []byte, splices []splice) []byte {
	if len(splices) == 0 {
		return body
	}
	slices.SortFunc(splices, func(a, b splice) int { return a.start - b.start })
	size := len(body)
	for _, s := range splices {
		size += len(s.text)
	}
	edited, at := make([]byte, 0, size), 0
	for _, s := range splices {
		edited, at = append(append(edited, body[at:s.start]...), s.text...), s.end
	}
	return append(edited, body[at:]...)
}
