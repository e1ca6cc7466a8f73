package dialect

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
)

// The edits take a body without Content-Encoding and never change it. They
// return one in which all that they did not edit has the same bytes.

// SetModel makes a request name a model, whether or not it named one.
func (d *Dialect) SetModel(contentType string, body []byte, model string) ([]byte, error) {
	if f, err := readForm(contentType, body); err == nil {
		return f.with("model", model), nil
	}
	if d == Transcription {
		return nil, errNotForm
	}
	// Every JSON API, known or not, has its model in the same place.
	if _, _, err := Chat.parse(view(body)); err != nil {
		return nil, err
	}
	return parseObject(view(body)).set("model", quote(model)).bytes(), nil
}

// AskUsage makes the engine count the reply's tokens, where it does so only on
// request. A body that needs no edit, or cannot be read, is returned as it is.
func (d *Dialect) AskUsage(contentType string, body []byte) []byte {
	if d == Transcription {
		if f, err := readForm(contentType, body); err == nil && f.isTrue("stream") {
			return f.with("stream_include_usage", "true")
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

// Salt opens the first text of each prompt with a tag, or its token ids with a
// few made from the tag. covered says that every prompt now begins with it, so
// that no cache can hold any of it from before. A body with nothing to edit is
// returned as it is.
func (d *Dialect) Salt(body []byte, tag string) (salted []byte, covered bool) {
	r, err := d.read(view(body))
	if err != nil {
		return body, false
	}
	prompts := [][]Turn{r.Turns}
	if r.Batch {
		prompts = slices.Collect(slices.Chunk(r.Turns, 1))
	}
	var splices []splice
	covered = len(r.Turns) > 0
	for _, turns := range prompts {
		p, first := firstText(turns)
		covered = covered && first
		switch p.Kind {
		case Text:
			quoted := quote(tag)
			splices = append(splices, splice{p.start + 1, p.start + 1, quoted[1 : len(quoted)-1]})
		case TokenIDs:
			splices = append(splices, splice{p.start + 1, p.start + 1, tagIDs(tag)})
		}
	}
	return apply(body, splices), covered
}

// firstText finds the first text of a prompt, and says whether it opens it.
func firstText(turns []Turn) (p Part, first bool) {
	first = true
	for _, t := range turns {
		for _, p := range t.Parts {
			if p.Kind == Text || len(p.IDs) > 0 {
				return p, first
			}
			first = false
		}
	}
	return Part{}, false
}

// tagIDs turns a tag into ids that are low enough for any vocabulary.
func tagIDs(tag string) (ids string) {
	const count, lowest = 4, 128
	sum := sha256.Sum256([]byte(tag))
	for _, b := range sum[:count] {
		ids += strconv.Itoa(lowest+int(b)) + ","
	}
	return ids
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
			return nil, fmt.Errorf("the request has %d turns, so none has the index %d", len(turns), i)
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
