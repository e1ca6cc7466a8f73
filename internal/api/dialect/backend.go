package dialect

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// A Backend is an API to send a dataset to, under the name that
// `vllm bench serve` has for it.
type Backend string

// The backends.
const (
	CompletionsBackend    Backend = "openai"
	ChatBackend           Backend = "openai-chat"
	AudioBackend          Backend = "openai-audio"
	SpeechBackend         Backend = "openai-audio-speech"
	EmbeddingsBackend     Backend = "openai-embeddings"
	EmbeddingsChatBackend Backend = "openai-embeddings-chat"
	RerankBackend         Backend = "vllm-rerank"
)

var backends = map[Backend]*Dialect{
	CompletionsBackend: Completions, ChatBackend: Chat, AudioBackend: Transcription, SpeechBackend: Speech,
	EmbeddingsBackend: Embeddings, EmbeddingsChatBackend: Embeddings, RerankBackend: Rerank,
}

// BackendNames returns the names that ParseBackend takes.
func BackendNames() []string {
	return []string{"openai-chat", "openai", "vllm", "openai-audio", "openai-audio-speech", "openai-embeddings", "openai-embeddings-chat", "vllm-rerank"}
}

// ParseBackend returns the backend of a name. "vllm" is another name for "openai".
func ParseBackend(name string) (Backend, error) {
	if name == "vllm" {
		return CompletionsBackend, nil
	}
	if backends[Backend(name)] == nil {
		return "", fmt.Errorf("the backend %q is not one of %s", name, strings.Join(BackendNames(), ", "))
	}
	return Backend(name), nil
}

// Dialect returns the backend's API.
func (b Backend) Dialect() *Dialect { return backends[b] }

// Chats reports whether the backend takes messages, and so has the engine apply
// its chat template.
func (b Backend) Chats() bool { return b == ChatBackend || b == EmbeddingsChatBackend }

// ContentType is that of the backend's bodies.
func (b Backend) ContentType() string {
	if b == AudioBackend {
		return formType + clipBoundary
	}
	return "application/json"
}

// A Style holds what is the same for all bodies of a trace. The zero Style gives
// bodies that any OpenAI-compatible engine takes, once they name a model.
type Style struct {
	// Model is left out of the body if it is empty.
	Model string
	// VLLM gives the fields and spellings of `vllm bench serve`, some of which other
	// engines refuse.
	VLLM bool
	// Extra fields are set last. Each replaces the field of its name, if there is one.
	Extra []Field
}

// A Field is a top-level field of a body. In a form, a string is written
// without its quotes.
type Field struct {
	Name string
	// Value is JSON. If it is nil, the field is left out.
	Value json.RawMessage
}

// ParseFields returns the members of a JSON object. One that is null has no Value.
func ParseFields(object []byte) (fields []Field, err error) {
	_, root, err := Chat.parse(string(object))
	if err != nil {
		return nil, errors.New(`not a JSON object, such as '{"name": 1}'`)
	}
	for key, value := range root.ForEach {
		field := Field{Name: key.Str}
		if value.Type != gjson.Null {
			field.Value = []byte(value.Raw)
		}
		fields = append(fields, field)
	}
	return fields, nil
}

// HasField reports whether one of fields has that name.
func HasField(fields []Field, name string) bool {
	return slices.ContainsFunc(fields, func(f Field) bool { return f.Name == name })
}

func (o *object) setFields(fields []Field) *object {
	for _, field := range fields {
		if field.Value == nil {
			o.remove(field.Name)
		} else {
			o.set(field.Name, string(field.Value))
		}
	}
	return o
}

// VLLMFields returns the fields of the VLLM Style that a request can do without,
// or has another name for, as they are beside a cap of so many tokens.
func (b Backend) VLLMFields(tokens int) (fields []Field) {
	o := parseObject("")
	b.Dialect().benchFields(o, Request{Cap: tokens}, true)
	o.remove("stream", "language", OldCapField)
	for _, m := range o.members {
		fields = append(fields, Field{m.key, []byte(m.value)})
	}
	return fields
}

// Body returns the request for r's turns, tools and cap, streamed where the API
// can be. It is the same at each call.
func (b Backend) Body(r Request, s Style) ([]byte, error) {
	d := b.Dialect()
	r.Model, r.userParts = s.Model, s.VLLM
	o := d.promptObject(r)
	d.benchFields(o, r, s.VLLM)
	o.setFields(s.Extra)
	if d == Transcription {
		return writeForm(clipBoundary, o, r.clip())
	}
	return o.bytes(), nil
}

// setCap sets the output limit, if r has one.
func (o *object) setCap(name string, r Request) *object {
	if r.Cap > 0 {
		o.set(name, strconv.Itoa(r.Cap))
	}
	return o
}
