package datasets

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/skip"
)

// liteLLMKind is what LiteLLM logs of each call: the standard logging payload that
// its callbacks get, or a row of its spend logs.
var liteLLMKind = &kind{
	name:  "litellm",
	timed: true,
	is: func(r *row) bool {
		log := liteLLMLog(r)
		return log.has("startTime") && (log.has("call_type") || log.has("endTime", "prompt_tokens", "completion_tokens"))
	},
	read: readLiteLLM,
}

func liteLLMLog(r *row) value {
	if r.hasAny("standard_logging_object") {
		return r.get("standard_logging_object")
	}
	return r.value
}

// liteLLMCalls gives the API of each call type. An asynchronous one has an "a" in front.
var liteLLMCalls = map[string]*dialect.Dialect{
	"": dialect.Chat, "completion": dialect.Chat, "text_completion": dialect.Completions, "embedding": dialect.Embeddings,
	"responses": dialect.Responses, "anthropic_messages": dialect.Messages,
}

func readLiteLLM(dec *rowDecoder, r *row, s *Sample) (err error) {
	log := liteLLMLog(r)
	c := call{header: []byte(jsonHeader), replyHeader: []byte(jsonHeader), status: http.StatusOK}
	var errs [3]error
	c.interval, errs[0] = log.interval("startTime", "endTime", time.Second)
	c.input, errs[1] = log.anyCount("prompt_tokens")
	c.output, errs[2] = log.anyCount("completion_tokens")
	callType := log.get("call_type").label()
	api := cmp.Or(liteLLMCalls[callType], liteLLMCalls[strings.TrimPrefix(callType, "a")])
	switch err := cmp.Or(errs[:]...); {
	case err != nil:
		return err
	case api == nil:
		return &skip.Error{Reason: "a call of another API", Detail: fmt.Sprintf("%.40q", callType)}
	case slices.Contains([]string{"true", "t"}, strings.ToLower(log.get("cache_hit").label())):
		return skip.For("answered from LiteLLM's cache")
	}
	metadata := r.unpacked(log.get("metadata"))
	s.Session = cmp.Or(hashed(log.get("session_id")), hashed(metadata.get("requester_metadata").get("session_id")),
		hashed(metadata.get("session_id")), hashed(log.get("trace_id")))
	s.Model = strings.TrimPrefix(log.get("model").label(), log.get("custom_llm_provider").label()+"/")

	if c.body, err = liteLLMBody(r, log, api, s.Model); err != nil {
		return err
	}
	if c.body == nil || isCensored(c.body) {
		return c.onlyLengths(s)
	}
	if log.get("status").label() == "failure" {
		c.status = http.StatusInternalServerError
	} else if response := r.unpacked(log.get("response")); len(response.keys()) > 0 && api.Generates() {
		// Whatever the API, the log may hold the reply as a chat completion.
		if c.reply, err = response.json(); err != nil || isCensored(c.reply) || response.has("choices") != (api == dialect.Chat || api == dialect.Completions) {
			c.reply = nil
		}
	}
	c.target = api.Path()
	dec.record(&c, s)
	return nil
}

// isCensored reports whether LiteLLM took text out of what it logged.
func isCensored(data []byte) bool {
	return slices.ContainsFunc([]string{`"redacted-by-litellm"`, "(litellm_truncated ", "[base64_data truncated: "}, func(mark string) bool {
		return bytes.Contains(data, []byte(mark))
	})
}

// liteLLMBody puts a request together again, or returns nil if its prompt was not
// logged. Only known fields are taken, as the others may be keys and addresses.
func liteLLMBody(r *row, log value, api *dialect.Dialect, model string) ([]byte, error) {
	sent := r.unpacked(log.get("proxy_server_request"))
	if len(sent.keys()) == 0 { // where earlier releases kept it
		sent = r.unpacked(r.unpacked(log.get("metadata")).get("proxy_server_request"))
	}
	if sent.has("body") {
		sent = sent.get("body")
	}
	parameters := r.unpacked(log.get("model_parameters"))
	promptField := cmp.Or(map[*dialect.Dialect]string{dialect.Completions: "prompt", dialect.Embeddings: "input", dialect.Responses: "input"}[api], "messages")
	prompt, system := sent.get(promptField), value{}
	if prompt.isNull() {
		prompt = r.unpacked(log.get("messages"))
		messages, isList := prompt.list()
		_, isText := prompt.text()
		switch {
		case prompt.isEmpty(), len(messages) == 0 && !isText:
			return nil, nil
		case isText && promptField == "messages":
			prompt = value{[]any{map[string]any{"role": "user", "content": prompt.label()}}}
		case isList && len(messages) == 1 && messages[0].has("content") && (api == dialect.Completions || api == dialect.Embeddings):
			prompt = messages[0].get("content")
		case isList && api == dialect.Messages && messages[0].get("role").label() == "system":
			// The log puts "system" among the messages, where this API refuses it.
			var rest []any
			for _, message := range messages[1:] {
				data, err := message.json()
				if err != nil {
					return nil, fmt.Errorf("a message is not valid JSON: %w", err)
				}
				rest = append(rest, data)
			}
			prompt, system = value{rest}, messages[0].get("content")
		}
	}
	var fields jsonFields
	if model != "" {
		fields.set("model", value{model})
	}
	fields.set(promptField, prompt)
	fields.set("system", system)
	for _, name := range requestFields {
		if !slices.Contains([]string{"model", "messages", "prompt", "input", "metadata", "stream", "stream_options"}, name) {
			for _, from := range []value{sent, parameters, parameters.get("extra_body")} {
				fields.set(name, from.get(name))
			}
		}
	}
	// A log that does not say gets a stream, which shows the time to the first token.
	streamed := !log.has("stream") && !parameters.has("stream") && len(sent.keys()) == 0
	for _, from := range []value{log, parameters, sent} {
		streamed = streamed || strings.EqualFold(from.get("stream").label(), "true")
	}
	if streamed && api.Generates() {
		fields.set("stream", value{true})
	}
	return fields.object()
}
