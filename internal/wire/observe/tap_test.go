package observe

import (
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
)

// The benchmarks include the workers: run them with -cpu 1 for the whole cost.

func keepUp(r *Recorder) {
	for r.Held() > defaultBuffer/4 || r.waiting.Load() > 1000 {
		runtime.Gosched()
	}
}

// BenchmarkChunk is one chunk of 1,000 interleaved streams of 500 tokens.
func BenchmarkChunk(b *testing.B) {
	const streams, tokens = 1000, 500
	frames := make([][]byte, tokens)
	for i := range frames {
		frames[i] = []byte(token(i))
	}
	var lost atomic.Bool
	r := NewRecorder(Options{Sink: func(x *capture.Exchange) {
		if x.Lost != (capture.Lost{}) {
			lost.Store(true)
		}
	}})
	taps := make([]*Tap, streams)
	b.ReportAllocs()
	for i := range b.N {
		stream, n := i%streams, i/streams%tokens
		if n == 0 {
			taps[stream].End(at(time.Minute), Complete, "")
			taps[stream] = script{body: question}.begin(r)
		}
		taps[stream].Body(at(time.Duration(n)*50*ms), true, frames[n])
		if stream == 0 {
			keepUp(r)
		}
	}
	for _, tap := range taps {
		tap.End(at(time.Minute), Complete, "")
	}
	r.Close()
	if lost.Load() {
		b.Error("not everything was kept, so not all the work was timed")
	}
}

// BenchmarkUnstreamed is a whole exchange with a request of 2 KB.
func BenchmarkUnstreamed(b *testing.B) {
	body := []byte(`{"messages":[{"role":"user","content":"` + strings.Repeat("some words ", 180) + `"}],"model":"Qwen/Qwen3-8B","max_tokens":64}`)
	header := fmt.Appendf(nil, "Host: engine\r\nUser-Agent: OpenAI/Python\r\nAuthorization: Bearer k\r\nAccept: application/json\r\n%sContent-Length: %d\r\n", jsonType, len(body))
	replyHeader := []byte("date: Thu, 01 Jan 2026 00:00:00 GMT\r\nserver: uvicorn\r\ncontent-length: 500\r\n" + jsonType)
	reply := []byte(`{"id":"chatcmpl-7f3a9c0e5b1d4e8f","object":"chat.completion","created":1767225600,"model":"Qwen/Qwen3-8B","choices":[{"index":0,` +
		`"message":{"role":"assistant","content":"` + strings.Repeat("word ", 50) + `"},"finish_reason":"stop"}],"usage":{"prompt_tokens":370,"completion_tokens":50}}`)
	r := NewRecorder(Options{})
	b.ReportAllocs()
	for range b.N {
		tap := r.Begin(Request{Due: epoch, Method: "POST", Target: chatPath, Header: header})
		tap.RequestBody(body)
		tap.RequestDone()
		tap.Start(epoch, capture.Lag{})
		tap.Head(at(ms), 200, replyHeader)
		tap.Body(at(ms), true, reply)
		tap.End(at(ms), Complete, "")
		keepUp(r)
	}
	r.Close()
}
