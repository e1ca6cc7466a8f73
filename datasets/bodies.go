package datasets

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/sjson"

	"github.com/tokentape/tokentape/internal/api/dialect"
)

// requestBodiesKind is the body of a request in each row, with nothing round it.
var requestBodiesKind = &kind{
	name: "request-bodies",
	is:   isRequestBody,
	read: readRequestBody,
}

var (
	// settingFields shape a reply. A request has them, and a conversation does not.
	settingFields = strings.Fields(`max_tokens max_completion_tokens max_output_tokens min_tokens temperature top_p top_k min_p
		frequency_penalty presence_penalty repetition_penalty stop_sequences stream stream_options response_format tool_choice
		reasoning_effort logprobs top_logprobs logit_bias ignore_eos chat_template_kwargs`)
	// requestFields are those and the other fields of the APIs that we know.
	requestFields = append(strings.Fields(`model messages prompt input system instructions tools functions function_call
		parallel_tool_calls n seed stop echo suffix best_of user metadata store service_tier prompt_cache_key safety_identifier
		modalities prediction verbosity thinking reasoning include text truncation previous_response_id anthropic_version
		encoding_format dimensions query documents top_n options keep_alive format think`), settingFields...)
)

// isRequestBody tells a request from a row of a dataset, which may name a model or
// a temperature too, but ends in a reply or has fields of its own.
func isRequestBody(r *row) bool {
	if r.raw == nil {
		return false
	}
	plain := r.hasAny("model") && !slices.ContainsFunc(r.keys(), func(key string) bool {
		return !slices.Contains(requestFields, key) && !slices.Contains(timeFields, key)
	})
	messages, _ := r.get("messages").list()
	if len(messages) == 0 {
		return plain && r.hasAny("prompt", "input", "documents")
	}
	role, settings := messages[len(messages)-1].get("role").label(), r.hasAny(settingFields...)
	if role == "assistant" {
		return plain && settings
	}
	return role != "" && (plain || settings && !r.has("output_length"))
}

func readRequestBody(_ *rowDecoder, r *row, s *Sample) (err error) {
	if r.raw == nil || r.raw[0] != '{' || !json.Valid(r.raw) {
		return errors.New("the row is not a valid JSON object")
	}
	api, err := apiOfBody(r.value)
	if err != nil {
		return err
	}
	s.Path, s.Body, s.Model = api.Path(), bytes.Clone(r.raw), r.get("model").label()
	for _, name := range timeFields {
		if r.has(name) && err == nil {
			s.Body, err = sjson.DeleteBytes(s.Body, name) // OpenAI refuses a field that it does not know
		}
	}
	return err
}

var embeddingModel = regexp.MustCompile(`(?i)embed|minilm|\b(bge|gte|e5)\b`)

// apiOfBody tells the API by the fields that only it has.
func apiOfBody(body value) (*dialect.Dialect, error) {
	ollama, input := body.hasAny("options", "keep_alive", "think"), body.get("input").items()
	switch {
	case body.hasAny("messages") && ollama:
		return dialect.OllamaChat, nil
	case body.hasAny("messages") && isAnthropic(body):
		return dialect.Messages, nil
	case body.hasAny("messages"):
		return dialect.Chat, nil
	case body.has("query", "documents"):
		return dialect.Rerank, nil
	case len(input) == 0 && !body.hasAny("prompt"):
		return nil, body.lacks("messages")
	case len(input) == 0 && ollama:
		return dialect.OllamaGenerate, nil
	case len(input) == 0:
		return dialect.Completions, nil
	case input[0].keys() != nil, body.hasAny(settingFields...), body.hasAny("instructions", "tools", "reasoning", "text", "store", "previous_response_id"):
		return dialect.Responses, nil
	case body.hasAny("encoding_format", "dimensions"), embeddingModel.MatchString(body.get("model").label()):
		return dialect.Embeddings, nil
	}
	if _, isList := body.get("input").list(); isList {
		return dialect.Embeddings, nil
	}
	return nil, errors.New(`the body suits both /v1/responses and /v1/embeddings; write each row as {"url": PATH, "body": BODY}`)
}

func isAnthropic(body value) bool {
	has := slices.ContainsFunc[[]value]
	return body.hasAny("system", "stop_sequences", "anthropic_version") || body.get("thinking").has("budget_tokens") ||
		has(body.get("tools").items(), func(tool value) bool { return tool.has("input_schema") }) ||
		has(body.get("messages").items(), func(message value) bool {
			return has(message.get("content").items(), func(part value) bool { return part.hasAny("tool_use_id", "source") })
		})
}
