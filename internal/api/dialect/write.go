package dialect

import (
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
)

// WriteRequest builds a request from r's model and turns and from settings that
// Settings returned. Of the parts it takes Text, TokenIDs, and media with an
// Upload, where the API has a place for them.
func (d *Dialect) WriteRequest(r Request, settings Settings) (contentType string, body []byte, err error) {
	switch d {
	case nil:
		return "", nil, errUnknown
	case Transcription:
		return writeUpload(r, settings)
	}
	o := parseObject("")
	if r.Model != "" {
		o.set("model", quote(r.Model))
	}
	_, r.thinks = settings["thinking.budget_tokens"]
	d.write(o, r)
	for path, value := range settings.sorted {
		dot := strings.LastIndexByte(path, '.')
		o.within(path[:max(dot, 0)], func(o *object) { o.set(path[dot+1:], value) })
	}
	return "application/json", o.bytes(), nil
}

// promptsOf writes the value of an API that has no roles.
func promptsOf(r Request) string {
	var prompts []string
	for _, t := range r.Turns {
		prompt := quote(t.Text())
		if len(t.Parts) > 0 && t.Parts[0].Kind == TokenIDs {
			ids := make([]string, len(t.Parts[0].IDs))
			for i, id := range t.Parts[0].IDs {
				ids[i] = strconv.Itoa(id)
			}
			prompt = arrayOf(ids)
		}
		prompts = append(prompts, prompt)
	}
	if len(prompts) == 1 && !r.Batch {
		return prompts[0]
	}
	return arrayOf(prompts)
}

// messagesOf writes turns as messages, each with the given members too. One that
// is only text gets a string for its content, and any other a list of what part
// makes, leaving out "".
func messagesOf(turns []Turn, part func(role string, p Part) string, members ...string) string {
	var messages []string
	for _, t := range turns {
		content := quote(t.Text())
		if len(t.Parts) > 1 || len(t.Parts) == 1 && t.Parts[0].Kind != Text {
			var parts []string
			for _, p := range t.Parts {
				if written := part(t.Role, p); written != "" {
					parts = append(parts, written)
				}
			}
			content = arrayOf(parts)
		}
		messages = append(messages, objectOf(append([]string{"role", quote(t.Role), "content", content}, members...)...))
	}
	return arrayOf(messages)
}

func base64Of(p Part) string { return `"` + base64.StdEncoding.EncodeToString(p.Upload) + `"` }

func dataURLOf(p Part) string {
	return `"data:` + http.DetectContentType(p.Upload) + ";base64," + base64Of(p)[1:]
}

func imagesOf(t Turn) []string {
	var images []string
	for _, p := range t.Parts {
		if p.Kind == Image {
			images = append(images, base64Of(p))
		}
	}
	return images
}
