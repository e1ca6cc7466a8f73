package dialect

import (
	"fmt"
	"slices"
	"strings"
)

// An Engine is a kind of server. They differ in the fields that they honour.
type Engine string

// The kinds of engine. An unknown one is taken to be like most: it is sent
// max_tokens and ignore_eos.
const (
	UnknownEngine      Engine = ""
	VLLMEngine         Engine = "vllm"
	SGLangEngine       Engine = "sglang"
	LlamaCppEngine     Engine = "llama.cpp"
	TRTLLMEngine       Engine = "trtllm"
	TGIEngine          Engine = "tgi"
	OllamaEngine       Engine = "ollama"
	TransformersEngine Engine = "transformers"
	OpenAIEngine       Engine = "openai"
)

var (
	ignoringEOS   = []Engine{UnknownEngine, VLLMEngine, SGLangEngine, LlamaCppEngine, TRTLLMEngine}
	withMinimum   = []Engine{VLLMEngine, SGLangEngine, TRTLLMEngine}
	withCacheSalt = []Engine{VLLMEngine, SGLangEngine, TRTLLMEngine}
)

const otherEngine = "other"

// EngineNames returns the names that ParseEngine takes.
func EngineNames() []string {
	return []string{
		string(VLLMEngine), string(SGLangEngine), string(LlamaCppEngine), string(TRTLLMEngine), string(TGIEngine),
		string(OllamaEngine), string(TransformersEngine), string(OpenAIEngine), otherEngine,
	}
}

// ParseEngine returns the kind of a name. "other" is UnknownEngine.
func ParseEngine(name string) (Engine, error) {
	switch {
	case name == otherEngine:
		return UnknownEngine, nil
	case slices.Contains(EngineNames(), name):
		return Engine(name), nil
	}
	return "", fmt.Errorf("the engine %q is not one of %s", name, strings.Join(EngineNames(), ", "))
}

// The fields that edits add, and that some engine refuses or ignores.
const (
	IgnoreEOSField = "ignore_eos"
	CacheSaltField = "cache_salt"
	// NewCapField and OldCapField are the two names of a chat's cap. OpenAI's
	// reasoning models refuse the old one, and Ollama ignores the new one.
	NewCapField = "max_completion_tokens"
	OldCapField = "max_tokens"

	streamOptionsField = "stream_options"
	streamUsageField   = "stream_include_usage"
)

// Support says which fields the edits may add to one API's requests.
type Support struct {
	Engine Engine
	// Without names the fields not to add, whatever the kind of engine.
	Without []string
}

func (s Support) allows(name string) bool { return !slices.Contains(s.Without, name) }

// OtherCapField returns the name of a chat's cap that is not name.
func OtherCapField(name string) string {
	if name == NewCapField {
		return OldCapField
	}
	return NewCapField
}

// CapField returns the name under which Pin sets the cap, or "" if the API has none.
func (d *Dialect) CapField(s Support) string {
	if d == nil || len(d.caps) == 0 {
		return ""
	}
	name := d.caps[len(d.caps)-1]
	if d == Chat && s.Engine == OpenAIEngine {
		name = NewCapField
	}
	if d == Chat && !s.allows(name) {
		return OtherCapField(name)
	}
	return name
}

// ForcingFields returns the fields that make a reply go on to a cap of so many tokens.
func (d *Dialect) ForcingFields(s Support, tokens int) (fields []Field) {
	if d == nil || !slices.Contains(d.ignoreEOS, s.Engine) {
		return nil
	}
	if s.allows(IgnoreEOSField) {
		fields = append(fields, Field{IgnoreEOSField, []byte("true")})
	}
	if d.minimum != "" && slices.Contains(withMinimum, s.Engine) && s.allows(d.minimum) {
		fields = append(fields, Field{d.minimum, fmt.Append(nil, tokens)})
	}
	return fields
}

// UsageFields returns what AskUsage adds to a streamed request of an API that
// several kinds of engine serve.
func (d *Dialect) UsageFields() []Field {
	switch d {
	case Chat, Completions:
		return []Field{{streamOptionsField, []byte(`{"include_usage":true}`)}}
	case Transcription:
		return []Field{{streamUsageField, []byte("true")}}
	}
	return nil
}

// TakesCacheSalt reports whether the engine has a cache_salt field in this API.
func (d *Dialect) TakesCacheSalt(s Support) bool {
	return (d == Chat || d == Completions || d == Responses || d == Messages) &&
		slices.Contains(withCacheSalt, s.Engine) && s.allows(CacheSaltField)
}
