package observe

import (
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
)

func TestUsageUnderOtherNames(t *testing.T) {
	for name, frame := range map[string]string{
		"DeepSeek":     `{"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":2,"prompt_cache_hit_tokens":4,"prompt_cache_miss_tokens":5}}`,
		"in a choice":  `{"choices":[{"index":0,"delta":{},"usage":{"prompt_tokens":9,"completion_tokens":2,"cached_tokens":4}}]}`,
		"Groq":         `{"choices":[],"x_groq":{"usage":{"prompt_tokens":9,"completion_tokens":2,"prompt_tokens_details":{"cached_tokens":4}}}}`,
		"Gemini":       `{"usageMetadata":{"promptTokenCount":9,"candidatesTokenCount":1,"thoughtsTokenCount":1,"totalTokenCount":11,"cachedContentTokenCount":4}}`,
		"a 0 beside":   `{"usage":{"prompt_tokens":9,"completion_tokens":2,"input_tokens":0,"output_tokens":0,"cache_read_input_tokens":4,"prompt_tokens_details":{"cached_tokens":0}}}`,
		"cached apart": `{"usage":{"prompt_tokens":5,"completion_tokens":2,"total_tokens":11,"cache_read_input_tokens":4}}`,
	} {
		x := script{reads: paced(text("a"), text("b"), finish(0), data(frame), done)}.run(t)
		if u := x.Usage; u.Input != engine(9) || u.Output != engine(2) || u.Cached != engine(4) || x.Reply.Unread != 0 || x.Outcome != capture.OK {
			t.Errorf("%s: %s, %+v and %d unread frames", name, x.Outcome, u, x.Reply.Unread)
		}
	}
}

func TestOutputInOtherForms(t *testing.T) {
	for name, c := range map[string]struct{ frames, reasoning string }{
		"parts":            {delta(0, `"content":[{"type":"text","text":"a"},"b"]`), ""},
		"thinking in them": {delta(0, `"content":[{"type":"thinking","thinking":[{"type":"text","text":"hm"}]}]`) + text("ab"), "hm"},
		"details":          {delta(0, `"reasoning_details":[{"type":"reasoning.text","text":"hm"}]`) + text("ab"), "hm"},
		"details twice":    {delta(0, `"reasoning":"hm","reasoning_details":[{"type":"reasoning.text","text":"hm"}]`) + text("ab"), "hm"},
		"text and a delta": {data(`{"choices":[{"delta":{},"text":"ab"}]}`), ""},
		"another index":    {delta(1, `"content":"a"`) + delta(1, `"content":"b"`), ""},
		"no empty line":    {strings.TrimSuffix(text("a"), "\n") + text("b"), ""},
		"no data:":         {strings.TrimPrefix(text("ab"), "data: "), ""},
	} {
		x := script{body: question, reads: paced(c.frames, finish(0))}.run(t)
		if r := content.Answer(x); x.Outcome != capture.OK || r.Text != "ab" || r.Reasoning != c.reasoning || x.Reply.Unread != 0 || x.Reply.Events[0].Choice != 0 {
			t.Errorf("%s: %s, %+v", name, x.Outcome, r)
		}
	}
	asksForTwo := strings.Replace(question, "{", `{"n":2,`, 1)
	if x := (script{body: asksForTwo, reads: paced(text("a"), delta(1, `"content":"b"`), finish(1))}).run(t); x.Outcome != capture.Truncated {
		t.Errorf("one of two choices never ended, and the outcome is %s", x.Outcome)
	}
}

func TestErrorsInOtherWrappers(t *testing.T) {
	for _, body := range []string{
		`{"detail":"boom"}`, `{"code":503,"message":"boom"}`, `[{"error":{"code":429,"message":"boom"}}]`, `{"errors":[{"message":"boom"}]}`,
		`{"errors":["boom"]}`, `{"choices":null,"base_resp":{"status_code":1002,"status_msg":"boom"}}`, `{"status":"error","message":"boom"}`,
		`{"error":{"message":"boom"}}`,
	} {
		for _, target := range []string{chatPath, "/v1/messages", "/v1/responses", "/api/chat", "/v1/audio/transcriptions"} {
			r := Request{Target: target}
			for name, s := range map[string]script{
				"a frame":     {request: r, reads: paced(data(body), done)},
				"a bare line": {request: r, reads: paced(body)},
				"bare lines":  {request: r, reads: paced(strings.ReplaceAll(body, "{", "{\n  "))},
				"a body":      {request: r, header: jsonType, reads: paced(body)},
			} {
				if x := s.run(t); x.Outcome != capture.StreamError || x.ErrorMessage != "boom" {
					t.Errorf("%s as %s of %s: %s %q", body, name, target, x.Outcome, x.ErrorMessage)
				}
			}
		}
	}
	if x := (script{reads: paced(text("a"), data(`{"choices":[{"delta":{},"error":{"message":"boom"}}]}`), done)}).run(t); x.Outcome != capture.StreamError {
		t.Errorf("an error in a choice: %s", x.Outcome)
	}
}

func TestNoFrameVanishesInSilence(t *testing.T) {
	for frame, unread := range map[string]int{
		data(`{"choices":[{"delta":{"content":"cut`): 2,
		data(`not JSON`):                                    2,
		data(`{"token":"a"}`):                               2,
		delta(0, `"utterance":"a"`):                         2,
		delta(0, `"content":[{"type":"hologram"}]`):         2,
		"<html>\n\n":                                        2,
		data(`{"choices":[],"prompt_filter_results":[{}]}`): 0,
		delta(0, `"content":null,"tool_calls":[],"x":null`): 0,
		": ping\n\nid: 4\nretry: 9\ndata: keep-alive\n\n":   0,
	} {
		s := script{reads: paced(text("a"), frame, frame, text("b"), finish(0), done)}
		if got := s.run(t).Reply.Unread; got != unread || warned(summaryOf(t, s), "2 frames in 1 of 1 reply did not parse") != (unread > 0) {
			t.Errorf("%q: %d unread, want %d", frame, got, unread)
		}
	}
	for _, target := range []string{chatPath, "/v1/messages", "/v1/responses", "/api/chat", "/generate_stream"} {
		r := Request{Target: target}
		stream, whole := script{request: r, reads: paced(data(`{"type":"news"}`))}, script{request: r, header: jsonType, reads: paced(`{"news":1}`)}
		if a, b := stream.run(t).Reply.Unread, whole.run(t).Reply.Unread; a != 1 || b != 1 {
			t.Errorf("%s: %d unread frames, and %d of a whole reply", target, a, b)
		}
	}
}

func TestTranscriptsInPieces(t *testing.T) {
	for name, frames := range map[string][]string{
		"segments":             {data(`{"text":"one two"}`), data(`{"text":"three five"}`)},
		"segments with spaces": {data(`{"text":" one two"}`), data(`{"text":" three five"}`), done},
		"plain segments":       {data("one two"), data("three five")},
		"plain tokens":         {data(" one"), data(" tw"), data("o"), data(" "), data("three"), "data:  five"},
	} {
		for _, target := range []string{"/v1/audio/transcriptions", "/inference"} {
			s := script{request: Request{Target: target, Reference: "one two three four", Audio: time.Second}, reads: paced(frames...)}
			if x := s.run(t); x.Outcome != capture.OK || x.Speech.Edits != 1 || x.Speech.Words != 4 || x.Reply.Events[0].At != 10*ms {
				t.Errorf("%s at %s: %s %+v", name, target, x.Outcome, x.Speech)
			}
			if s.ending, s.reads = ClientLeft, s.reads[:1]; s.run(t).Outcome != capture.Cancelled {
				t.Errorf("%s at %s: a client that left is not cancelled", name, target)
			}
		}
	}
}
