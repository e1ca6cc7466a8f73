package dialect

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// A Request is what a request's body asks for.
type Request struct {
	Model  string
	Stream bool
	// Cap is the most tokens that a choice may have, or 0.
	Cap int
	// Choices is how many answers the reply will hold: n for each prompt.
	Choices int
	// Turns is the prompt, a system prompt first. An API without roles has one
	// turn with no role, and an upload is the Audio part of such a turn.
	Turns []Turn
	// Batch says that each turn is a prompt of its own.
	Batch bool
	// Tools is the JSON of the tools on offer, which engines add to the prompt.
	Tools string
	// Stateful says that the turns follow a history that the engine has stored.
	// Instructed then says that the first holds instructions, which it does not store.
	Stateful, Instructed bool

	items int
	// For writing: thinks turns on Anthropic's thinking, and userParts gives even a
	// user's plain text as a list of parts.
	thinks, userParts bool
}

// A Turn is one message of a prompt.
type Turn struct {
	Role  string
	Parts []Part
	// CallID is the call that a tool's turn answers. It is written but not read.
	CallID string
}

// Text joins the turn's Text parts.
func (t Turn) Text() string {
	var texts []string
	for _, p := range t.Parts {
		if p.Kind == Text {
			texts = append(texts, p.Text)
		}
	}
	return strings.Join(texts, "")
}

// Calls returns the names of the tools that the turn called, as Reply.Calls does.
func (t Turn) Calls() []string {
	var names []string
	for _, p := range t.Parts {
		if p.Kind == Call {
			names = append(names, p.Name)
		}
	}
	return names
}

// Audio returns the file of a transcription request, or nil.
func (r Request) Audio() []byte { return r.clip().Upload }

func (r Request) clip() Part {
	for _, t := range r.Turns {
		for _, p := range t.Parts {
			if p.Kind == Audio && p.Upload != nil {
				return p
			}
		}
	}
	return Part{}
}

// A grammar says where an API's requests keep each thing. Paths are dotted.
type grammar struct {
	// prompt reads the turns.
	prompt func(*Request, gjson.Result)
	// write is its reverse: it sets the members that hold r's turns.
	write func(o *object, r Request)
	// benchFields, if the API is a Backend, sets the members that follow a dataset's prompt.
	benchFields func(o *object, r Request, vllm bool)
	// settings is the object that holds the keys below, or "" for the body.
	settings string
	// caps holds the names of the output limit, the one that wins first. The last
	// is the one that every engine knows.
	caps []string
	// ignoreEOS lists the engines that can be told to go on to the cap.
	ignoreEOS []Engine
	// minimum is the name of the lower limit, for the engines that have one.
	minimum string
	// askUsage, if not nil, edits a request whose reply would hold no counts.
	askUsage func(*object)
	// streams says that a reply is streamed unless the request says otherwise.
	streams bool
}

var (
	errUnknown = errors.New("the request is of no known API")
	errTooMany = fmt.Errorf("the request has more than %d turns and parts", maxItems)
	errNotJSON = errors.New("the request's body is not a JSON object")
)

// ReadRequest reads a body that has no Content-Encoding. Only the Upload of a
// part points into it.
func (d *Dialect) ReadRequest(contentType string, body []byte) (Request, error) {
	if d == Transcription {
		return readUpload(contentType, body)
	}
	if len(body) >= longRequest {
		if r, ok := d.readLong(body); ok {
			return r, nil
		}
	}
	return d.read(string(body))
}

// read returns a request whose texts point into body.
func (d *Dialect) read(body string) (Request, error) {
	g, root, err := d.parse(body)
	if err != nil {
		return Request{}, err
	}
	return g.read(root)
}

func (g *grammar) read(root gjson.Result) (Request, error) {
	r := Request{Model: strings.Clone(root.Get("model").Str), Stream: g.streams}
	if stream := root.Get("stream"); stream.IsBool() {
		r.Stream = stream.Bool()
	}
	settings := g.settingsOf(root)
	for _, name := range g.caps {
		if r.Cap == 0 {
			r.Cap = countOf(settings.Get(name)).Tokens
		}
	}
	if tools := root.Get("tools"); tools.IsArray() && tools.Get("0").Exists() {
		r.Tools = tools.Raw
	}
	if g.prompt(&r, root); r.items > maxItems {
		return Request{}, errTooMany
	}
	r.Choices = min(max(1, countOf(settings.Get("n")).Tokens), maxChoices)
	if r.Batch {
		r.Choices *= max(1, len(r.Turns))
	}
	return r, nil
}

func (g *grammar) settingsOf(root gjson.Result) gjson.Result {
	if g.settings == "" {
		return root
	}
	return root.Get(g.settings)
}

// parse checks a JSON body, and finds the grammar that it follows.
func (d *Dialect) parse(body string) (*grammar, gjson.Result, error) {
	if d == nil {
		return nil, gjson.Result{}, errUnknown
	}
	root := gjson.Parse(body)
	if d == Transcription || !root.IsObject() || !valid(body) {
		return nil, gjson.Result{}, errNotJSON
	}
	return &d.of(body).grammar, root, nil
}

// Model returns the model that a request names, or "". It is far cheaper than
// ReadRequest.
func (d *Dialect) Model(contentType string, body []byte) string {
	var model string
	if d != Transcription {
		model = StringMember(view(body), "model")
	} else if f, err := readForm(contentType, body); err == nil {
		model = view(f.value("model"))
	}
	if len(model) > maxModel {
		return ""
	}
	return strings.Clone(model)
}

// WithoutReasoning returns an assistant's text as it is compared with a recorded
// reply: without reasoning that was left inline, and without the space around it.
func WithoutReasoning(text string) string {
	if _, answer, ok := strings.Cut(text, "</think>"); ok {
		text = answer
	}
	return strings.TrimSpace(text)
}
