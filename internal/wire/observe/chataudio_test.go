package observe

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// encodedWAV is so many seconds at 8 kHz, as written to a pipe.
func encodedWAV(seconds int) string {
	const head = "RIFF\xff\xff\xff\xffWAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x40\x1f\x00\x00\x80\x3e\x00\x00\x02\x00\x10\x00data\xff\xff\xff\xff"
	return base64.StdEncoding.EncodeToString([]byte(head + strings.Repeat("\xff", 16000*seconds)))
}

func inputAudio(seconds int) string {
	return `{"type":"input_audio","input_audio":{"data":"` + encodedWAV(seconds) + `","format":"wav"}}`
}

func audioURL(url string) string { return `{"audio_url": {"url": "` + url + `"}, "type": "audio_url"}` }

func chatOf(parts ...string) string {
	return `{"model":"m","messages":[{"role":"user","content":[` + strings.Join(parts, `]},{"role":"user","content":[`) + `]}]}`
}

func TestAudioInAChat(t *testing.T) {
	linked := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a link was fetched") }))
	defer linked.Close()
	const none = -1
	for name, c := range map[string]struct {
		request Request
		body    string
		seconds time.Duration
	}{
		"input_audio":     {body: chatOf(inputAudio(2)), seconds: 2},
		"a large one":     {body: chatOf(inputAudio(30)), seconds: 30},
		"escaped slashes": {body: strings.ReplaceAll(chatOf(inputAudio(1)), "/", `\/`), seconds: 1},
		"two turns":       {body: chatOf(inputAudio(1), audioURL("data:audio/wav;base64,"+encodedWAV(2))), seconds: 3},
		"a link":          {body: chatOf(audioURL(linked.URL))},
		"a link and more": {body: chatOf(inputAudio(1), audioURL(linked.URL))},
		"not audio":       {body: chatOf(audioURL("data:audio/wav;base64,AAAA"))},
		"gzip":            {Request{Header: []byte("Content-Encoding: gzip\r\n")}, zipped(chatOf(inputAudio(2)))[0], 2},
		"responses":       {Request{Target: "/v1/responses"}, strings.Replace(chatOf(inputAudio(2)), "messages", "input", 1), 2},
		"only the word":   {body: chatOf(`{"type":"text","text":"audio_url"}`), seconds: none},
		"text":            {body: question, seconds: none},
	} {
		for mode, options := range map[string]Options{"full": {}, "unmasked": {KeepCredentials: true}, "shape": {ShapeKey: []byte("key")}} {
			reads := paced(text("Hi"), finish(0), done)
			if c.request.Target != "" {
				reads = paced(`data: {"type":"response.completed","response":{"status":"completed"}}` + "\n\n")
			}
			x := script{options: options, request: c.request, body: c.body, reads: reads}.run(t)
			if (x.Speech == nil) != (c.seconds == none) || x.Speech != nil && x.Speech.Duration != c.seconds*time.Second {
				t.Errorf("%s, %s: got %+v, want %d s", name, mode, x.Speech, c.seconds)
			}
		}
	}
}

// agentRequest is 400 KB of source code in 200 messages, with a tool that speaks of audio.
func agentRequest() []byte {
	code := fmt.Sprintf("%q", strings.Repeat("if part[\"type\"] == \"input_audio\":\n\treturn decode_audio(part, sample_rate) # as is\n", 23))
	return []byte(`{"model":"m","messages":[` + strings.Repeat(`{"role":"user","content":[{"type":"text","text":`+code+`}]},`, 200) +
		`{"role":"user","content":"Go on."}],"tools":[{"type":"function","function":{"name":"play","parameters":{"required":["audio_url"]}}}]}`)
}

func TestTextIsNotParsedForAudio(t *testing.T) {
	r := NewRecorder(Options{})
	defer r.Close()
	tap := &Tap{recorder: r, x: new(capture.Exchange), identity: r.options.Identity.Begin(nil)}
	if _, may := tap.maskAndIdentify(openRequest{Request: content.Open(dialect.Chat, nil, agentRequest())}); may {
		t.Error("an agent's text would be parsed")
	}
}

// BenchmarkAgentRequest is a whole exchange, less its storing.
func BenchmarkAgentRequest(b *testing.B) {
	body := agentRequest()
	reply := []byte(text("Hi") + finish(0) + `data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":1}}` + "\n\n" + done)
	header := fmt.Appendf(nil, "Content-Length: %d\r\n", len(body))
	built := make(chan struct{})
	r := NewRecorder(Options{Sink: func(*capture.Exchange) { built <- struct{}{} }})
	defer r.Close()
	b.ReportAllocs()
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		tap := r.Begin(Request{Due: epoch, Method: "POST", Target: chatPath, Header: header})
		tap.RequestBody(body)
		tap.RequestDone()
		tap.Start(epoch, capture.Lag{})
		tap.Head(at(ms), 200, []byte(sse))
		tap.Body(at(ms), true, reply)
		tap.End(at(ms), Complete, "")
		<-built
	}
}
