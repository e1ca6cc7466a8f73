package observe

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tokentape/tokentape/capture"
)

// recordedReply loads a raw HTTP reply of llama.cpp build 9222, with net/http
// removing the transfer framing.
func recordedReply(t testing.TB, file string) script {
	raw, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	resp, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(raw)), nil)
	if err != nil {
		t.Fatal(err)
	}
	header, _, _ := strings.Cut(string(raw), "\r\n\r\n")
	s := script{status: resp.StatusCode, header: header}
	body, err := io.ReadAll(resp.Body)
	if s.reads = paced(string(body)); err != nil {
		s.ending = Broken
	}
	kind, _, _ := strings.Cut(strings.TrimSuffix(filepath.Base(file), ".http"), "-")
	s.request.Target = map[string]string{
		"chat": chatPath, "completions": "/v1/completions", "embeddings": "/v1/embeddings",
		"messages": "/v1/messages", "responses": "/v1/responses", "native": "/completion",
		"transcriptions": "/v1/audio/transcriptions", "tokenize": "/tokenize",
		"error": "/v1/nope", "health": "/health", "metrics": "/metrics", "models": "/v1/models",
	}[kind]
	return s
}

func TestRecordedReplies(t *testing.T) {
	type result struct {
		Outcome capture.Outcome
		Label   string // the finish reason or the error type
		Events  int
		Usage   capture.Usage
	}
	ok := func(reason string, events, input, output, cached int) result {
		return result{capture.OK, reason, events, capture.Usage{Input: engine(input), Output: engine(output), Cached: engine(cached)}}
	}
	refused := func(kind string) result { return result{Outcome: capture.HTTPError, Label: kind} }
	cut := func(events int) result {
		return result{capture.Truncated, "", events, capture.Usage{Output: estimated(events)}}
	}
	want := map[string]result{
		"chat-error-401":                   refused("authentication_error"),
		"chat-error-badjson":               refused("server_error"),
		"chat-error-context-stream":        refused("exceed_context_size_error"),
		"chat-error-missing":               refused("invalid_request_error"),
		"chat-nonstream":                   ok("length", 0, 24, 5, 23),
		"chat-stream":                      ok("length", 5, 24, 5, 6),
		"chat-stream-context-fills":        ok("length", 11, 2037, 11, 6),
		"chat-stream-empty-reply":          ok("stop", 0, 24, 1, 23),
		"chat-stream-invalid-utf8":         ok("length", 0, 24, 4, 23),
		"chat-stream-logprobs":             ok("length", 2, 24, 2, 23),
		"chat-stream-multibyte":            ok("stop", 3, 24, 9, 23),
		"chat-stream-n2":                   ok("length", 6, 24, 6, 23),
		"chat-stream-progress":             ok("length", 3, 24, 3, 0),
		"chat-stream-sigkill-midstream":    cut(5),
		"chat-stream-sigterm-midstream":    cut(8),
		"chat-stream-usage":                ok("length", 5, 24, 5, 23),
		"chat-unknown-model":               ok("length", 0, 18, 2, 6),
		"completions-error-context-stream": refused("exceed_context_size_error"),
		"completions-error-missing":        refused("invalid_request_error"),
		"completions-nonstream":            ok("length", 0, 4, 5, 3),
		"completions-stream":               ok("length", 5, 4, 5, 1),
		"completions-stream-usage":         ok("length", 5, 4, 5, 3),
		"completions-tokenids":             ok("length", 0, 3, 3, 0),
		"embeddings-base64":                ok("", 0, 4, -1, -1),
		"embeddings-error-missing":         refused("invalid_request_error"),
		"embeddings-error-toolong":         refused("server_error"),
		"embeddings-nonstream":             ok("", 0, 8, -1, -1),
		"error-404":                        refused("not_found_error"),
		"health":                           {Outcome: capture.OK},
		"messages-error-context-stream":    refused("exceed_context_size_error"),
		"messages-error-missing":           refused("server_error"),
		"messages-nonstream":               ok("max_tokens", 0, 24, 5, 23),
		"messages-stream":                  ok("max_tokens", 5, 24, 5, 23),
		"metrics":                          {Outcome: capture.OK},
		"models":                           {Outcome: capture.OK},
		"native-completion-stream":         ok("limit", 3, 4, 3, 3),
		"responses-error-missing":          refused("invalid_request_error"),
		"responses-error-previous-id":      refused("invalid_request_error"),
		"responses-nonstream":              ok("completed", 0, 20, 5, 19),
		"responses-stream":                 ok("completed", 5, 20, 5, 9),
		"tokenize":                         {Outcome: capture.OK},
		"tokenize-error-badjson":           refused("server_error"),
		"tokenize-vllm-style-prompt":       {Outcome: capture.OK},
		"transcriptions-error":             refused("not_supported_error"),
	}
	files, _ := filepath.Glob("testdata/llamacpp/*.http")
	if len(files) != len(want) {
		t.Fatalf("found %d replies, want %d", len(files), len(want))
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".http")
		t.Run(name, func(t *testing.T) {
			whole := recordedReply(t, file)
			body := whole.reads[0].data
			split := whole
			split.reads = bytewise(body)
			for _, s := range []script{whole, split} {
				x := s.run(t)
				got := result{x.Outcome, x.Reply.FinishReason + x.ErrorType, len(x.Reply.Events), x.Usage}
				if diff := cmp.Diff(want[name], got); diff != "" {
					t.Errorf("in %d reads (-want +got):\n%s", len(s.reads), diff)
				}
				if string(x.Reply.Body) != body || len(x.Reply.Chunks) != len(s.reads) {
					t.Errorf("kept %d bytes in %d chunks, want %d in %d", len(x.Reply.Body), len(x.Reply.Chunks), len(body), len(s.reads))
				}
			}
		})
	}
}

// FuzzReply checks what must hold of any bytes, under any dialect and encoding.
func FuzzReply(f *testing.F) {
	targets := []string{chatPath, "/v1/responses", "/v1/messages", "/v1/audio/transcriptions", "/api/chat", "/generate", "/x"}
	headers := []string{sse, jsonType, sse + "Content-Encoding: gzip\r\n", "Content-Type: application/x-ndjson\r\n"}
	f.Add(text("a")+finish(0)+done, uint8(0), uint8(0), uint8(7))
	f.Add(strings.Join(zipped(text("a"), done), ""), uint8(0), uint8(2), uint8(3))
	f.Fuzz(func(t *testing.T, body string, target, header, size uint8) {
		s := script{request: Request{Target: targets[int(target)%len(targets)]}, header: headers[int(header)%len(headers)]}
		var pieces []string
		for rest := body; rest != ""; {
			n := min(len(rest), int(size)+1)
			pieces, rest = append(pieces, rest[:n]), rest[n:]
		}
		s.reads = paced(pieces...)
		x := s.run(t)
		if string(x.Reply.Body) != body || len(x.Reply.Chunks) != len(pieces) {
			t.Errorf("kept %q in %d chunks", x.Reply.Body, len(x.Reply.Chunks))
		}
		last := x.Reply.FirstFrame
		for _, e := range x.Reply.Events {
			if last <= 0 || e.At < last || e.At > x.Reply.Finish || x.Reply.Finish > x.Reply.End {
				t.Fatalf("times out of order: %+v", x.Reply)
			}
			last = e.At
		}
	})
}
