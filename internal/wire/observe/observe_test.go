package observe

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tokentape/tokentape/capture"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	ms       = time.Millisecond
	chatPath = "/v1/chat/completions"
	sse      = "Content-Type: text/event-stream\r\n"
	jsonType = "Content-Type: application/json\r\n"
	done     = "data: [DONE]\n\n"
	question = `{"model":"m","messages":[{"role":"user","content":"three plain words"}]}`
)

var epoch = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

func at(d time.Duration) time.Time { return epoch.Add(d) }

// A script is an exchange with known times. It starts at 0, has its head at
// 1 ms, and by default is a streamed chat that ends well after a minute.
type script struct {
	options Options
	request Request
	body    string
	status  int // -1 for no head
	header  string
	reads   []read
	ending  Ending
}

type read struct {
	at   time.Duration
	data string
}

func (s script) run(t testing.TB) *capture.Exchange {
	t.Helper()
	var got []*capture.Exchange
	s.options.Sink = func(x *capture.Exchange) { got = append(got, x) }
	r := NewRecorder(s.options)
	s.play(r)
	r.Close()
	if len(got) != 1 || r.Held() != 0 {
		t.Fatalf("got %d exchanges, and %d bytes are still held", len(got), r.Held())
	}
	return got[0]
}

func (s script) play(r *Recorder) {
	tap := s.begin(r)
	for _, read := range s.reads {
		tap.Body(at(read.at), true, []byte(read.data))
	}
	tap.End(at(time.Minute), s.ending, "our detail")
}

func (s script) begin(r *Recorder) *Tap {
	req := s.request
	if req.Method == "" {
		req.Method = "POST"
	}
	if req.Target == "" {
		req.Target = chatPath
	}
	req.Due = epoch
	tap := r.Begin(req)
	tap.RequestBody([]byte(s.body))
	tap.RequestDone()
	tap.Start(epoch, capture.Lag{})
	switch {
	case s.status == 0 && s.header == "":
		tap.Head(at(ms), 200, []byte(sse))
	case s.status >= 0:
		tap.Head(at(ms), max(s.status, 200), []byte(s.header))
	}
	return tap
}

// paced gives each piece a read of its own, 10 ms after the last.
func paced(pieces ...string) []read {
	reads := make([]read, len(pieces))
	for i, p := range pieces {
		reads[i] = read{time.Duration(i+1) * 10 * ms, p}
	}
	return reads
}

func bytewise(s string) []read {
	var reads []read
	for b := range slices.Chunk([]byte(s), 1) {
		reads = append(reads, read{2*ms + time.Duration(len(reads))*time.Microsecond, string(b)})
	}
	return reads
}

func delta(choice int, members string) string {
	return fmt.Sprintf(`data: {"choices":[{"index":%d,"delta":{%s},"finish_reason":null}]}`+"\n\n", choice, members)
}

func text(s string) string { return delta(0, fmt.Sprintf(`"content":%q`, s)) }

func finish(choice int) string {
	return fmt.Sprintf(`data: {"choices":[{"index":%d,"delta":{},"finish_reason":"stop"}]}`+"\n\n", choice)
}

// token is a frame of the size and variety of vLLM's.
func token(i int) string {
	return fmt.Sprintf(`data: {"id":"chatcmpl-7f3a9c0e5b1d4e8fa2c6d9b07e41f358","object":"chat.completion.chunk",`+
		`"created":1767225600,"model":"Qwen/Qwen3-8B","choices":[{"index":0,"delta":{"content":" w%x"},`+
		`"logprobs":null,"finish_reason":null}]}`+"\n\n", uint16(i*40503))
}

// zipped returns one gzip stream, flushed after each piece.
func zipped(pieces ...string) []string {
	var b bytes.Buffer
	z := gzip.NewWriter(&b)
	var out []string
	for i, p := range pieces {
		_, _ = z.Write([]byte(p))
		if i == len(pieces)-1 {
			_ = z.Close()
		} else {
			_ = z.Flush()
		}
		out = append(out, b.String())
		b.Reset()
	}
	return out
}

func engine(n int) capture.Count {
	if n < 0 {
		return capture.Count{}
	}
	return capture.Count{Tokens: n, Source: capture.FromEngine}
}

func estimated(n int) capture.Count { return capture.Count{Tokens: n, Source: capture.Estimated} }
func counted(n int) capture.Count   { return capture.Count{Tokens: n, Source: capture.FromTokenizer} }
