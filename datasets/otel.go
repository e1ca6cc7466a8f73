package datasets

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/skip"
)

// otelKind is OpenTelemetry's spans with the GenAI conventions: in OTLP's JSON, in a
// flat list under "spans", or one in each row. Log records are not read.
var otelKind = &kind{
	name:     "otel",
	timed:    true,
	is:       func(r *row) bool { return isSpan(r.value) || r.has("resourceSpans") || hasSpans(r) },
	readMany: readOTel,
}

func readOTel(dec *rowDecoder, r *row, add addSample) error {
	spans, err := spansOf(r)
	for i, v := range spans {
		sp := spanOf(r, v)
		if !sp.callsModel() {
			continue
		}
		more := add(func(s *Sample) error {
			if err := dec.readSpan(sp, s); err != nil {
				return fmt.Errorf("span %d: %w", i+1, err)
			}
			return nil
		})
		if !more {
			break
		}
	}
	return err
}

var (
	otelInputTokens  = []string{"gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"}
	otelOutputTokens = []string{"gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"}
)

// callsModel is false for the spans of agents and tools, which repeat the messages
// and add up the counts of the calls inside them.
func (sp *span) callsModel() bool {
	named, _, _ := strings.Cut(sp.get("name").label(), " ")
	switch operation := sp.attribute("gen_ai.operation.name", "llm.request.type").label(); {
	case operation != "":
		return slices.Contains([]string{"chat", "text_completion", "generate_content", "completion", "acompletion", "embeddings", "embedding"}, operation)
	case slices.Contains([]string{"invoke_agent", "create_agent", "execute_tool"}, named):
		return false
	case !sp.attribute("gen_ai.agent.name", "agent_name").isNull() && sp.attribute("gen_ai.request.model", "gen_ai.response.model").isNull():
		return false // Pydantic AI's "agent run"
	}
	return !sp.attribute(slices.Concat(otelInputTokens, []string{"gen_ai.input.messages", "gen_ai.prompt", "gen_ai.prompt.0.content"})...).isNull()
}

func (dec *rowDecoder) readSpan(sp *span, s *Sample) error {
	if strings.HasPrefix(sp.attribute("gen_ai.operation.name", "llm.request.type").label(), "embedding") {
		return skip.For("a call of another API")
	}
	c := call{target: dialect.Chat.Path(), header: []byte(jsonHeader), replyHeader: []byte(jsonHeader), status: http.StatusOK}
	var errs [4]error
	var request dialect.Request
	c.interval, errs[0] = sp.times()
	c.input, errs[1] = sp.inputTokens()
	c.output, errs[2] = sp.count(otelOutputTokens...)
	request.Cap, errs[3] = sp.count("gen_ai.request.max_tokens")
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	if dec.isRepeat(sp, &c) {
		return skip.For("a call that two spans record")
	}
	s.Model = sp.attribute("gen_ai.request.model", "gen_ai.response.model").label()
	s.Session = cmp.Or(hashed(sp.attribute("gen_ai.conversation.id", "session.id")), hashed(sp.id("trace_id")))

	var answer []dialect.Turn
	request.Turns, errs[0] = sp.prompt()
	answer, errs[1] = sp.answer()
	request.Tools, errs[2] = sp.tools()
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	if !slices.ContainsFunc(request.Turns, func(t dialect.Turn) bool { return t.Role != string(System) && len(t.Parts) > 0 }) {
		return c.onlyLengths(s)
	}
	var settings jsonFields
	for _, name := range []string{"temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty", "seed"} {
		settings.set(name, sp.attribute("gen_ai.request."+name))
	}
	settings.set("stop", sp.row.unpacked(sp.attribute("gen_ai.request.stop_sequences")))
	c.body, errs[0] = dialect.ChatBackend.Body(request, dialect.Style{Model: s.Model, Extra: settings.list})
	if sp.failed() {
		c.status = http.StatusInternalServerError
	} else if len(answer) > 0 {
		c.reply, errs[1] = completionOf(answer[0])
	}
	if err := cmp.Or(errs[0], errs[1], settings.err); err != nil {
		return err
	}
	dec.record(&c, s)
	return nil
}

// inputTokens returns the length of the whole prompt. Some libraries pass on
// Anthropic's count, which leaves out what was cached, and so is less than that.
func (sp *span) inputTokens() (int, error) {
	var errs [3]error
	var input, read, written int
	input, errs[0] = sp.count(otelInputTokens...)
	read, errs[1] = sp.count("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens")
	written, errs[2] = sp.count("gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_creation_input_tokens", "gen_ai.usage.cache_write_input_tokens")
	if input < read+written {
		input = min(input+read+written, maxTokens)
	}
	return input, cmp.Or(errs[:]...)
}

// isRepeat finds a span that was exported twice, or that a second library opened
// round the same call. The id of a reply is not enough: some servers repeat one.
func (dec *rowDecoder) isRepeat(sp *span, c *call) bool {
	if dec.lastOfReply == nil {
		dec.lastOfReply = map[string]interval{}
	}
	key := fmt.Sprint(sp.id("trace_id").label(), " ", cmp.Or(sp.attribute("gen_ai.response.id").label(), sp.id("span_id").label()))
	if strings.HasSuffix(key, " ") {
		return false
	}
	key += fmt.Sprint(" ", c.input, " ", c.output)
	other, seen := dec.lastOfReply[key]
	dec.lastOfReply[key] = c.interval
	return seen && (other.start <= c.start && c.end <= other.end || c.start <= other.start && other.end <= c.end)
}
