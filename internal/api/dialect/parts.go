package dialect

import (
	"cmp"
	"encoding/base64"
	"strings"

	"github.com/tidwall/gjson"
)

// A PartKind says what a part of a turn is.
type PartKind string

// The kinds of part.
const (
	Text      PartKind = "text"      // also a tool's result
	Reasoning PartKind = "reasoning" // of an earlier reply
	Call      PartKind = "call"      // of a tool; Text holds the arguments
	Tools     PartKind = "tools"     // offered within the history; Text holds their JSON
	Item      PartKind = "item"      // of the Responses API, of a type that we do not know; Text holds its JSON
	TokenIDs  PartKind = "token_ids"
	Image     PartKind = "image"
	Audio     PartKind = "audio"
	Other     PartKind = "other" // such as a video or a document; Text holds its JSON
)

// IsText reports whether a part's Name and Text reach the model as text.
func (k PartKind) IsText() bool { return k == Text || k == Call || k == Tools || k == Item }

// A Part is one piece of a turn.
type Part struct {
	Kind PartKind
	// Text is, for an Image or Audio, a URL, a data URL or bare base64.
	Text string
	// Name is the tool of a Call, or the file name of an Upload.
	Name   string
	IDs    []int
	Upload []byte
	// CallID is a Call's, and MIME the type of an Upload if it is known. MIME is
	// written but not read.
	CallID, MIME string
	// Bare asks that an Audio be written as base64 without a URL, if its format allows.
	Bare bool

	// start and end place the JSON value of Text or IDs in the body.
	start, end int
}

// Media returns the bytes of an Image or Audio, or nil if it is only a link.
func (p Part) Media() []byte {
	if p.Upload != nil {
		return p.Upload
	}
	encoded := p.Text
	if strings.HasPrefix(encoded, "data:") {
		_, encoded, _ = strings.Cut(encoded, ",")
	}
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=\r\n"))
	if err != nil || len(data) == 0 {
		return nil
	}
	return data
}

// A part takes forty times the memory of the shortest JSON for one, so a request
// may have only so many turns and parts. So many token ids count as one.
const (
	maxItems   = 1 << 17
	idsPerItem = 16
)

// fits counts a turn, and reports whether the request is still within maxItems.
func (r *Request) fits(t Turn) bool {
	r.items++
	for _, p := range t.Parts {
		r.items += 1 + len(p.IDs)/idsPerItem
	}
	return r.items <= maxItems
}

func (r *Request) addTurn(t Turn) {
	if r.fits(t) {
		r.Turns = append(r.Turns, t)
	}
}

func (t *Turn) addPart(p Part) {
	if len(t.Parts) < maxItems {
		t.Parts = append(t.Parts, p)
	}
}

// add appends a string value as a part, and ignores any other.
func (t *Turn) add(kind PartKind, v gjson.Result) {
	if v.Type == gjson.String {
		t.addPart(Part{Kind: kind, Text: v.Str, start: v.Index, end: v.Index + len(v.Raw)})
	}
}

func (t *Turn) addCall(id, name, arguments gjson.Result) {
	t.addPart(Part{Kind: Call, CallID: id.Str, Name: name.Str, Text: arguments.String()})
}

// addContent reads a string or a list of parts. OpenAI's two APIs and
// Anthropic's give their parts different types, so one reader serves all three.
func (t *Turn) addContent(content gjson.Result, nested bool) {
	t.add(Text, content)
	each(content, func(_ int, part gjson.Result) {
		media := func(kind PartKind, paths ...string) {
			var source string
			for _, path := range paths {
				source = cmp.Or(source, part.Get(path).Str)
			}
			t.addPart(Part{Kind: kind, Text: source})
		}
		switch kind := part.Get("type").Str; {
		case !part.IsObject():
			t.add(Text, part)
		case kind == "text" || kind == "input_text" || kind == "output_text":
			t.add(Text, part.Get("text"))
		case kind == "refusal":
			t.add(Text, part.Get("refusal"))
		case kind == "encrypted_content": // Codex passes a sub-agent its task so
			t.add(Text, part.Get("encrypted_content"))
		case kind == "thinking":
			t.add(Reasoning, part.Get("thinking"))
		case kind == "reasoning_text" || kind == "summary_text":
			t.add(Reasoning, part.Get("text"))
		case kind == "tool_use":
			t.addCall(part.Get("id"), part.Get("name"), part.Get("input"))
		case kind == "tool_result" && !nested:
			t.addContent(part.Get("content"), true)
		case kind == "image_url" || kind == "input_image" || kind == "image":
			media(Image, "image_url.url", "image_url", "source.data", "source.url", "file_id")
		case kind == "input_audio" || kind == "audio_url":
			media(Audio, "input_audio.data", "audio_url.url", "audio_url")
		default:
			t.addPart(Part{Kind: Other, Text: part.Raw})
		}
	})
}

// addSystem reads a system prompt that stands apart from the messages.
func (r *Request) addSystem(v gjson.Result) {
	t := Turn{Role: "system"}
	if t.addContent(v, false); len(t.Parts) > 0 {
		r.addTurn(t)
	}
}

// addMessages reads a list of messages in OpenAI's, Anthropic's or Ollama's form.
func (r *Request) addMessages(messages gjson.Result) {
	each(messages, func(_ int, message gjson.Result) {
		var t Turn
		var content, calls, reasoning, images gjson.Result
		message.ForEach(func(key, v gjson.Result) bool {
			switch key.Str {
			case "role":
				t.Role = v.Str
			case "content":
				content = v
			case "tool_calls":
				calls = v
			case "images":
				images = v
			case "reasoning", "reasoning_content", "thinking":
				if v.Str != "" {
					reasoning = v
				}
			}
			return true
		})
		t.add(Reasoning, reasoning)
		t.addContent(content, false)
		each(images, func(_ int, v gjson.Result) { t.add(Image, v) })
		each(calls, func(_ int, v gjson.Result) {
			t.addCall(v.Get("id"), v.Get("function.name"), v.Get("function.arguments"))
		})
		r.addTurn(t)
	})
}

// addPrompts reads a string, a list of token ids, or a list of either.
func (r *Request) addPrompts(v gjson.Result) {
	if first := v.Get("0"); v.IsArray() && first.Exists() && first.Type != gjson.Number {
		r.Batch = true
		each(v, func(_ int, v gjson.Result) { r.addPrompt(v) })
	} else if v.Exists() && v.Type != gjson.Null {
		r.addPrompt(v)
	}
}

func (r *Request) addPrompt(v gjson.Result) {
	var t Turn
	switch {
	case v.IsArray():
		ids := Part{Kind: TokenIDs, start: v.Index, end: v.Index + len(v.Raw)}
		each(v, func(_ int, id gjson.Result) {
			if t.add(Text, id); id.Type == gjson.Number && len(ids.IDs) < maxItems*idsPerItem { // llama.cpp lets the two be mixed
				ids.IDs = append(ids.IDs, int(id.Int()))
			}
		})
		t.Parts = append([]Part{ids}, t.Parts...)
	case v.IsObject() && v.Get("text").Type == gjson.String:
		t.add(Text, v.Get("text"))
	case v.IsObject():
		t.addPart(Part{Kind: Other, Text: v.Raw})
	default:
		t.add(Text, v)
	}
	r.addTurn(t)
}
