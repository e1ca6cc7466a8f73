package dialect

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// WriteRequest builds a request from r's model and turns and from settings that
// Settings returned. Of the parts it takes Text, TokenIDs, and media with an
// Upload, where the API has a place for them.
func (d *Dialect) WriteRequest(r Request, settings Settings) (contentType string, body []byte, err error) {
	if d == nil {
		return "", nil, errUnknown
	}
	_, r.thinks = settings["thinking.budget_tokens"]
	o := d.promptObject(r)
	for path, value := range settings.sorted {
		dot := strings.LastIndexByte(path, '.')
		o.within(path[:max(dot, 0)], func(o *object) { o.set(path[dot+1:], value) })
	}
	return d.encode(o, r)
}

// encode writes o as JSON, or for a transcription as a form with r's clip.
func (d *Dialect) encode(o *object, r Request) (contentType string, body []byte, err error) {
	if d == Transcription {
		body, err = writeForm(fillerBoundary, o, r.clip())
		return formType + fillerBoundary, body, err
	}
	return "application/json", o.bytes(), nil
}

// promptObject begins a body with r's model and turns.
func (d *Dialect) promptObject(r Request) *object {
	o := parseObject("")
	if r.Model != "" {
		o.set("model", quote(r.Model))
	}
	d.write(o, r)
	return o
}

// promptsOf writes the value of an API that has no roles.
func promptsOf(r Request) string {
	prompt := func(t Turn) string {
		if len(t.Parts) > 0 && t.Parts[0].Kind == TokenIDs {
			return arrayOf(t.Parts[0].IDs, strconv.Itoa)
		}
		return quote(t.Text())
	}
	if len(r.Turns) == 1 && !r.Batch {
		return prompt(r.Turns[0])
	}
	return arrayOf(r.Turns, prompt)
}

// messageOf writes a turn, less its calls. Its content is a string if it is one
// text and asParts is not set, and otherwise a list of what part makes.
func messageOf(t Turn, asParts bool, part func(role string, p Part) string) *object {
	message := parseObject("").set("role", quote(t.Role))
	parts := slices.DeleteFunc(slices.Clone(t.Parts), func(p Part) bool { return p.Kind == Call })
	if asParts || len(parts) > 1 || len(parts) == 1 && parts[0].Kind != Text {
		return message.set("content", arrayOf(parts, func(p Part) string { return part(t.Role, p) }))
	}
	return message.set("content", quote(t.Text()))
}

func base64Of(p Part) string { return `"` + base64.StdEncoding.EncodeToString(p.Upload) + `"` }

// urlOf writes a data URL of an Upload, or else the link that the part holds.
func urlOf(p Part) string {
	if p.Upload == nil {
		return quote(p.Text)
	}
	return `"data:` + cmp.Or(p.MIME, http.DetectContentType(p.Upload)) + ";base64," + base64.StdEncoding.EncodeToString(p.Upload) + `"`
}
