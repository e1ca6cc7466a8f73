// Package backend writes a prompt as the request body of an OpenAI-style API.
package backend

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/datasets"
)

// A Backend is an API, under the name that `vllm bench serve` has for it.
type Backend string

// The backends.
const (
	Completions    Backend = "openai"
	Chat           Backend = "openai-chat"
	Audio          Backend = "openai-audio"
	Embeddings     Backend = "openai-embeddings"
	EmbeddingsChat Backend = "openai-embeddings-chat"
	Rerank         Backend = "vllm-rerank"
)

// Names returns the names that Parse takes.
func Names() []string {
	return []string{string(Chat), string(Completions), "vllm", string(Audio), string(Embeddings), string(EmbeddingsChat), string(Rerank)}
}

// Parse returns the backend of a name. "vllm" is another name for Completions.
func Parse(name string) (Backend, error) {
	if name == "vllm" {
		return Completions, nil
	}
	if !slices.Contains(Names(), name) {
		return "", fmt.Errorf("the backend %q is not one of %s", name, strings.Join(Names(), ", "))
	}
	return Backend(name), nil
}

// Path returns the usual endpoint.
func (b Backend) Path() string {
	switch b {
	case Completions:
		return "/v1/completions"
	case Audio:
		return "/v1/audio/transcriptions"
	case Embeddings, EmbeddingsChat:
		return "/v1/embeddings"
	case Rerank:
		return "/v1/rerank"
	}
	return "/v1/chat/completions"
}

// Generates reports whether the reply is text whose length can be capped.
func (b Backend) Generates() bool { return b == Completions || b == Chat || b == Audio }

// Header returns the header lines that describe the backend's bodies.
func (b Backend) Header() []capture.Header {
	if b == Audio {
		return []capture.Header{{Name: "Content-Type", Value: "multipart/form-data; boundary=" + boundary}}
	}
	return []capture.Header{{Name: "Content-Type", Value: "application/json"}}
}

// A Prompt is what one request asks.
type Prompt struct {
	// Turns are the messages. A backend that takes plain text gets their texts,
	// with an empty line between them.
	Turns []datasets.Turn
	// Tools is the JSON array of the tools that a chat may call, or nil.
	Tools json.RawMessage
	// Batch is the inputs of Embeddings, in place of Turns, or the documents of Rerank.
	Batch []string
	// Audio is the clip to transcribe.
	Audio *datasets.Audio
	// MaxTokens caps the reply. With 0 the body has no cap.
	MaxTokens int
}

// Text returns the prompt of one user turn.
func Text(text string, images ...*datasets.Media) Prompt {
	return Prompt{Turns: []datasets.Turn{{Role: datasets.User, Text: text, Images: images}}}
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

// Check says why the backend cannot carry p, without building anything.
func (b Backend) Check(p Prompt) error {
	hasImages := slices.ContainsFunc(p.Turns, func(t datasets.Turn) bool { return len(t.Images) > 0 })
	switch {
	case b == Audio && p.Audio == nil:
		return errors.New("it has no audio, which --backend openai-audio needs")
	case b != Audio && b != Chat && p.Audio != nil:
		return fmt.Errorf("--backend %s cannot carry its audio; use openai-audio", b)
	case hasImages && b != Chat && b != EmbeddingsChat:
		return fmt.Errorf("--backend %s cannot carry its images; use openai-chat", b)
	}
	return nil
}

// Body returns the body that asks p. It reads the prompt's media, and is the
// same at each call.
func (b Backend) Body(p Prompt, s Style) ([]byte, error) {
	if err := b.Check(p); err != nil {
		return nil, err
	}
	var body object
	if s.Model != "" {
		body.set("model", quote(s.Model))
	}
	if err := b.fill(&body, p, s.VLLM); err != nil {
		return nil, err
	}
	for _, field := range s.Extra {
		body.set(field.Name, field.Value)
	}
	if b == Audio {
		return body.form(p.Audio)
	}
	return body.json(), nil
}

func (b Backend) fill(body *object, p Prompt, vllm bool) error {
	switch b {
	case Completions:
		fillCompletion(body, p, vllm)
	case Audio:
		fillTranscription(body, p, vllm)
	case Chat:
		return fillChat(body, p, vllm)
	default:
		return b.fillPooling(body, p, vllm)
	}
	return nil
}

func fillCompletion(body *object, p Prompt, vllm bool) {
	body.set("prompt", quote(plainText(p.Turns)))
	if vllm {
		body.set("repetition_penalty", []byte("1.0"))
	}
	body.setCap("max_tokens", p.MaxTokens)
	if vllm {
		body.set("logprobs", []byte("null"))
	}
	body.setStream()
}

func fillChat(body *object, p Prompt, vllm bool) error {
	list, err := messages(p, vllm)
	body.set("messages", list)
	body.set("tools", p.Tools)
	if vllm {
		body.setCap("max_completion_tokens", p.MaxTokens)
	} else {
		// Ollama ignores the newer name.
		body.setCap("max_tokens", p.MaxTokens)
	}
	body.setStream()
	return err
}

func fillTranscription(body *object, p Prompt, vllm bool) {
	body.setCap("max_completion_tokens", p.MaxTokens)
	if !vllm {
		body.set("stream", []byte("true"))
		return
	}
	pythonTrue := quote("True")
	body.set("stream", pythonTrue)
	body.set("language", quote("en"))
	body.set("stream_include_usage", pythonTrue)
	body.set("stream_continuous_usage_stats", pythonTrue)
}

func (b Backend) fillPooling(body *object, p Prompt, vllm bool) error {
	switch text := plainText(p.Turns); {
	case b == EmbeddingsChat:
		list, err := messages(p, vllm)
		if err != nil {
			return err
		}
		body.set("messages", list)
	case b == Rerank:
		documents := p.Batch
		if documents == nil {
			documents = []string{text}
		}
		body.set("query", quote(text))
		body.set("documents", quoteAll(documents))
	case p.Batch != nil:
		body.set("input", quoteAll(p.Batch))
	default:
		body.set("input", quote(text))
	}
	if vllm {
		body.set("truncate_prompt_tokens", []byte("-1"))
	}
	return nil
}

func plainText(turns []datasets.Turn) string {
	texts := make([]string, len(turns))
	for i, turn := range turns {
		texts[i] = turn.Text
	}
	return strings.Join(texts, "\n\n")
}
