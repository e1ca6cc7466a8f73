package observe

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// every gives each frame a read of its own, from 100 ms on.
func every(gap time.Duration, frames ...[]string) (reads []read) {
	for i, frame := range slices.Concat(frames...) {
		reads = append(reads, read{100*ms + time.Duration(i)*gap, frame})
	}
	return reads
}

// then adds frames to the last read, after a wait.
func then(reads []read, wait time.Duration, frames ...string) []read {
	return append(reads, read{reads[len(reads)-1].at + wait, strings.Join(frames, "")})
}

func times(n int, frames ...string) []string { return slices.Repeat(frames, n) }
func data(json string) string                { return "data: " + json + "\n\n" }
func usage(members string) string {
	return data(`{"choices":[],"usage":{"prompt_tokens":7,`+members+`}}`) + done
}

func summaryOf(t *testing.T, scripts ...script) *measure.Summary {
	t.Helper()
	limits, _ := measure.ParseLimits([]string{"tpot:20"})
	tally := measure.NewTally(nil, measure.Options{Goodput: limits})
	for _, s := range scripts {
		tally.Add(s.run(t))
	}
	return tally.Summary()
}

func warned(s *measure.Summary, text string) bool {
	return slices.ContainsFunc(s.Warnings, func(w string) bool { return strings.Contains(w, text) })
}

func TestTPOTDividesATimeByTheTokensThatTookIt(t *testing.T) {
	const none = 0
	word, blank, thought := text("a"), text(""), delta(0, `"reasoning_content":"hm"`)
	role, capped := delta(0, `"role":"assistant","content":""`), strings.Replace(finish(0), "stop", "length", 1)
	twenty := usage(`"completion_tokens":20`)
	at := func(target, header string, reads []read) script {
		return script{request: Request{Target: target}, header: header, reads: reads}
	}
	ollama := func(text string) string { return `{"response":"` + text + `","done":false}` + "\n" }
	block := func(delta string) string { return data(`{"type":"content_block_delta","delta":` + delta + `}`) }
	stop := data(`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":20}}`) + data(`{"type":"message_stop"}`)
	event := func(kind, text string) string {
		return data(`{"type":"response.` + kind + `.delta","delta":"` + text + `"}`)
	}
	completed := data(`{"type":"response.completed","response":{"status":"completed","usage":{"input_tokens":7,"output_tokens":205,"output_tokens_details":{"reasoning_tokens":200}}}}`)
	tgi := func(special bool) string { return data(fmt.Sprintf(`{"token":{"text":"a","special":%v}}`, special)) }
	for name, c := range map[string]struct {
		script
		tpot   time.Duration
		tokens int64
	}{
		"the last 15 empty":                  {script{reads: then(every(50*ms, times(5, word), times(15, blank)), 0, finish(0), twenty)}, 50 * ms, 20},
		"the same, and a late finish":        {script{reads: then(every(50*ms, times(5, word), times(15, blank)), time.Second, capped, twenty)}, 50 * ms, 20},
		"the last has the finish":            {script{reads: then(every(50*ms, times(5, word), times(14, blank), times(1, capped)), 0, twenty)}, 50 * ms, 20},
		"the last 15 without frames":         {script{reads: then(every(50*ms, times(5, word)), 750*ms, capped, twenty)}, 50 * ms, 20},
		"only the first has text":            {script{reads: then(every(50*ms, times(1, word), times(19, blank)), 0, capped, twenty)}, 50 * ms, 20},
		"the first 15 empty":                 {script{reads: then(every(50*ms, times(1, role), times(15, blank), times(5, word)), 0, finish(0), twenty)}, 50 * ms, 20},
		"the first of those has the role":    {script{reads: then(every(50*ms, times(1, role), times(14, blank), times(5, word)), 0, finish(0), twenty)}, 50 * ms, 20},
		"4 a frame, then the end token":      {script{reads: then(every(100*ms, times(10, word)), 100*ms, finish(0), usage(`"completion_tokens":41`))}, 25 * ms, 41},
		"every other one empty":              {script{reads: then(every(50*ms, times(10, word, blank)), 0, finish(0), twenty)}, 50 * ms, 20},
		"keep-alives are no tokens":          {script{reads: then(every(50*ms, times(30, blank), times(20, word), times(9, blank)), 0, finish(0), twenty)}, 50 * ms, 20},
		"the token that ends the reply":      {script{reads: then(every(50*ms, times(19, word)), 50*ms, finish(0), twenty)}, 50 * ms, 20},
		"buffered, then an empty frame":      {script{reads: then(every(50*ms, times(1, word), times(1, blank)), 50*ms, capped, twenty)}, none, 20},
		"Ollama's empty tokens":              {at("/api/generate", "Content-Type: application/x-ndjson\r\n", then(every(50*ms, times(15, ollama("")), times(5, ollama("a"))), 0, `{"done":true,"eval_count":20}`+"\n")), 50 * ms, 20},
		"Anthropic's empty tokens":           {at("/v1/messages", sse, then(every(50*ms, times(5, block(`{"type":"text_delta","text":"a"}`)), times(15, block(`{"type":"text_delta","text":""}`))), 0, stop)), 50 * ms, 20},
		"TGI's special tokens":               {at("/generate_stream", sse, then(every(50*ms, times(5, tgi(false)), times(15, tgi(true))), 0, data(`{"generated_text":"","details":{"generated_tokens":20}}`))), 50 * ms, 20},
		"reasoning that is not streamed":     {script{reads: then(every(100*ms, times(5, word)), 0, finish(0), usage(`"completion_tokens":205,"completion_tokens_details":{"reasoning_tokens":200}`))}, 100 * ms, 205},
		"that only the total shows":          {script{reads: then(every(100*ms, times(5, word)), 0, finish(0), usage(`"completion_tokens":5,"total_tokens":212`))}, 100 * ms, 205},
		"that is streamed as text":           {script{reads: then(every(100*ms, times(20, word)), 0, finish(0), usage(`"completion_tokens":20,"reasoning_tokens":15`))}, 100 * ms, 20},
		"of which a summary is streamed":     {at("/v1/responses", sse, then(every(100*ms, times(3, event("reasoning_summary_text", "hm")), times(5, event("output_text", "a"))), 0, completed)), 100 * ms, 205},
		"that is neither sent nor counted":   {at("/v1/messages", sse, then(every(50*ms, times(1, block(`{"type":"signature_delta","signature":"x"}`)), times(5, block(`{"type":"text_delta","text":"a"}`))), 0, stop)), none, 20},
		"reasoning beside completion_tokens": {script{reads: then(every(50*ms, times(10, thought), times(2, word)), 0, finish(0), usage(`"completion_tokens":2,"total_tokens":19,"completion_tokens_details":{"reasoning_tokens":10}`))}, 50 * ms, 12},
		"two choices that alternate":         {script{reads: then(every(100*ms, times(3, word, delta(1, `"content":"b"`))), 0, finish(0), finish(1), usage(`"completion_tokens":6`))}, 200 * ms, 6},
		"two choices in a row":               {script{reads: then(every(100*ms, times(3, word), []string{finish(0)}, times(3, delta(1, `"content":"b"`))), 0, finish(1), usage(`"completion_tokens":6`))}, 100 * ms, 6},
		"an index that counts the tokens":    {script{reads: then(every(100*ms, []string{word, delta(1, `"content":"b"`), delta(2, `"content":"c"`)}), 0, finish(2))}, 100 * ms, 3},
	} {
		s := summaryOf(t, c.script)
		got := s.Latency[measure.FigureTPOT].Mean()
		if s.Completed != 1 || s.Output.Sum != c.tokens || got.Known() != (c.tpot != none) || got.Known() && got != measure.Milliseconds(c.tpot) {
			t.Errorf("%s: %v, a TPOT of %v ms and %d tokens, want %v and %d", name, s.Outcomes, got, s.Output.Sum, c.tpot, c.tokens)
		}
		if s.Good > 0 != (c.tpot == none) || c.tpot == none && !warned(s, "untested") || warned(s, "did not parse") {
			t.Errorf("%s: %d met tpot:20, with the warnings %q", name, s.Good, s.Warnings)
		}
	}
}

func TestThePeakIsOfTokens(t *testing.T) {
	s := summaryOf(t, script{reads: then(every(100*ms, times(50, text("a b c d"))), 100*ms, strings.Replace(finish(0), "stop", "length", 1), usage(`"completion_tokens":200`))})
	if s.PeakOutput != 40 || s.TokensPerFrame() != 4 {
		t.Errorf("four tokens a frame: a peak of %v, and %v a frame", s.PeakOutput, s.TokensPerFrame())
	}
	s = summaryOf(t, script{reads: then(every(50*ms, times(5, text("a")), times(195, text(""))), 0, finish(0), usage(`"completion_tokens":200`))})
	if s.PeakOutput != 20 || s.TokensPerFrame() != 1 {
		t.Errorf("special tokens: a peak of %v, and %v a frame", s.PeakOutput, s.TokensPerFrame())
	}
}

func TestOnlyInferenceCounts(t *testing.T) {
	counting := script{request: Request{Target: "/v1/messages/count_tokens"}, header: jsonType, reads: []read{{ms, `{"input_tokens":9}`}}}
	reply := script{reads: []read{{530 * ms, text("a")}, {540 * ms, text("b") + finish(0) + done}}}
	s := summaryOf(t, counting, counting, reply, counting)
	if e2el := s.Latency[measure.FigureE2EL].Median(); e2el != 540 || s.Completed != 1 || s.Other != 3 || s.Duration != 540*ms {
		t.Errorf("a median E2EL of %v over %d requests and %v, with %d others", e2el, s.Completed, s.Duration, s.Other)
	}
	if len(s.Breakdown) != 2 || s.Breakdown[0].Latency[measure.FigureE2EL].Median() != 1 || s.Breakdown[1].Latency[measure.FigureE2EL].Median() != 540 {
		t.Errorf("the breakdown is %+v", s.Breakdown)
	}
	if s := summaryOf(t, counting, counting); s.Completed != 2 || s.Other != 0 {
		t.Errorf("with nothing beside them, %d are completed and %d are others", s.Completed, s.Other)
	}

	s = summaryOf(t, reply,
		script{reads: paced(text(""), finish(0), usage(`"completion_tokens":1`))},
		script{header: jsonType, reads: paced(`{"choices":[{"message":{"content":""},"finish_reason":"stop"}],"usage":{"prompt_tokens":7,"completion_tokens":1}}`)},
		script{request: Request{Target: "/v1/embeddings"}, header: jsonType, reads: paced(`{"data":[]}`)})
	if s.Completed != 4 || s.Good != 2 || !warned(s, "2 of 4 replies ended well but held no output") {
		t.Errorf("%d of %d are goodput, with the warnings %q", s.Good, s.Completed, s.Warnings)
	}
}

func TestTokensWithoutTextEndAReplyThatHasNoFinishFrame(t *testing.T) {
	x := script{reads: then(every(50*ms, times(5, text("a")), times(15, text(""))), 0, usage(`"completion_tokens":20`))}.run(t)
	if got, want := measure.End(x), 1050*ms; got != want {
		t.Errorf("it ended at %v, want %v", got, want)
	}
}
