package observe

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

func TestWholeExchange(t *testing.T) {
	last := `data: {"choices":[{"delta":{"content":"!"},"finish_reason":"length"}],"usage":{"prompt_tokens":9,"completion_tokens":5}}` + "\n\n"
	reads := []read{
		{5 * ms, ": ping\n\n"},
		{10 * ms, delta(0, `"role":"assistant","content":""`)},
		{200 * ms, delta(0, `"reasoning_content":"hm"`)},
		{210 * ms, text("a")[:20]},
		{220 * ms, text("a")[20:]},
		{240 * ms, text("b")},
		{240 * ms, delta(1, `"content":"x"`) + finish(1) + text("c")},
		{260 * ms, last},
		{300 * ms, done},
	}
	var body string
	var chunks []capture.Chunk
	for _, r := range reads {
		body += r.data
		if n := len(chunks); n > 0 && chunks[n-1].At == r.at {
			chunks[n-1].Size += len(r.data)
		} else {
			chunks = append(chunks, capture.Chunk{At: r.at, Size: len(r.data)})
		}
	}
	want := &capture.Exchange{
		Due: epoch, Start: epoch, Dialect: "chat", Model: "m", Outcome: capture.OK, KernelTimes: true,
		Request: capture.Request{Method: "POST", Target: chatPath, Size: int64(len(question)), Body: []byte(question)},
		Reply: capture.Reply{
			Status: 200, Header: []capture.Header{{Name: "Content-Type", Value: "text/event-stream"}},
			Size: int64(len(body)), Body: []byte(body), Chunks: chunks, Streamed: true, FinishReason: "length",
			Head: ms, FirstFrame: 10 * ms, Finish: 260 * ms, End: time.Minute,
			Events: []capture.Event{
				{At: 200 * ms, Reasoning: true}, {At: 220 * ms}, {At: 240 * ms, Coalesced: true},
				{At: 240 * ms, Choice: 1}, {At: 240 * ms}, {At: 260 * ms},
			},
		},
		Usage: capture.Usage{Input: engine(9), Output: engine(5)},
	}
	if diff := cmp.Diff(want, script{body: question, reads: reads}.run(t)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestOutcome(t *testing.T) {
	failure := `data: {"error":{"message":"boom","type":"InternalServerError"}}` + "\n\n"
	const unfinished = "the reply's body ended before it was a whole answer of this API"
	two := `{"n":2,"messages":[]}`
	unknown, speech := Request{Target: "/other"}, Request{Target: "/v1/audio/transcriptions"}
	for name, c := range map[string]struct {
		script
		want    capture.Outcome
		message string
	}{
		"finish without done":          {script{reads: paced(text("a"), finish(0))}, capture.OK, ""},
		"hang-up after finish":         {script{reads: paced(text("a"), finish(0)), ending: ClientLeft}, capture.OK, ""},
		"break after done":             {script{reads: paced(text("a"), finish(0), done), ending: Broken}, capture.OK, ""},
		"break before done":            {script{reads: paced(text("a"), finish(0)), ending: Broken}, capture.Truncated, "our detail"},
		"clean end without finish":     {script{reads: paced(text("a"))}, capture.Truncated, unfinished},
		"empty stream":                 {script{}, capture.Truncated, unfinished},
		"hang-up midway":               {script{reads: paced(text("a")), ending: ClientLeft}, capture.Cancelled, ""},
		"hang-up before the head":      {script{status: -1, ending: ClientLeft}, capture.Cancelled, ""},
		"break before the head":        {script{status: -1, ending: Broken}, capture.Truncated, "our detail"},
		"one of two choices open":      {script{body: two, reads: paced(text("a"), delta(1, `"content":"b"`), finish(0)), ending: ClientLeft}, capture.Cancelled, ""},
		"one of two not begun":         {script{body: two, reads: paced(text("a"), finish(0)), ending: ClientLeft}, capture.Cancelled, ""},
		"both of two finished":         {script{body: two, reads: paced(finish(1), finish(0)), ending: ClientLeft}, capture.OK, ""},
		"n ignored by the engine":      {script{body: two, reads: paced(text("a"), finish(0))}, capture.OK, ""},
		"error, then done":             {script{reads: paced(text("a"), failure, done)}, capture.StreamError, "boom"},
		"hang-up after an error":       {script{reads: paced(failure), ending: ClientLeft}, capture.StreamError, "boom"},
		"silence":                      {script{reads: paced(text("a")), ending: TimedOut}, capture.Timeout, "our detail"},
		"no connection":                {script{status: -1, ending: Unreachable}, capture.Unreachable, "our detail"},
		"redirect":                     {script{status: 307, reads: paced("moved")}, capture.HTTPError, "moved"},
		"half a JSON body":             {script{header: jsonType, reads: paced(`{"choices":[{"text":"a"}`)}, capture.Truncated, unfinished},
		"a login page":                 {script{header: "Content-Type: text/html\r\n", reads: paced("<html>")}, capture.Truncated, unfinished},
		"half a plain transcript":      {script{request: speech, status: 200, reads: paced("hel"), ending: Broken}, capture.Truncated, "our detail"},
		"unknown API":                  {script{request: unknown, reads: paced(failure)}, capture.OK, ""},
		"unknown API at a known path":  {script{request: Request{Target: "/my/generate"}, reads: paced("data: {\"step\":1}\n\n")}, capture.OK, ""},
		"an image at a known path":     {script{request: Request{Target: "/generate"}, status: 200, reads: paced("\x89PNG")}, capture.OK, ""},
		"unknown API broken":           {script{request: unknown, reads: paced("a"), ending: Broken}, capture.Truncated, "our detail"},
		"an encoding that is not read": {script{header: sse + "Content-Encoding: compress\r\n", reads: paced("\x1b\x00")}, capture.OK, ""},
	} {
		if x := c.run(t); x.Outcome != c.want || x.ErrorMessage != c.message {
			t.Errorf("%s: got %s %q, want %s %q", name, x.Outcome, x.ErrorMessage, c.want, c.message)
		}
	}
}

func TestRepliesPastTheLargestFrame(t *testing.T) {
	large := strings.Repeat("x", dialect.MaxFrame+1)
	for name, c := range map[string]struct {
		script
		want string
	}{
		"a frame that ends":     {script{reads: paced(text(large), done)}, "ok "},
		"a frame that does not": {script{reads: paced("data: " + large)}, "truncated too_large"},
		"a body that ends":      {script{header: jsonType, reads: paced(`{"a":"` + large + `"}`)}, "ok "},
		"a body that does not":  {script{header: jsonType, reads: paced(`{"a":"` + large)}, "truncated too_large"},
	} {
		if x := c.run(t); string(x.Outcome)+" "+x.ErrorType != c.want {
			t.Errorf("%s: got %s %s", name, x.Outcome, x.ErrorType)
		}
	}
}

func TestUnstreamedIsTimedToItsLastByte(t *testing.T) {
	for _, s := range []script{
		{header: jsonType, reads: paced(`{"choices":[{"message":`, `{"content":"a"}}]}`)},
		{request: Request{Target: "/other"}, reads: paced(text("a"), done)},
	} {
		if r := s.run(t).Reply; r.Finish != 20*ms || r.FirstFrame != 0 || r.Events != nil {
			t.Errorf("%q: finish %v, first frame %v, events %v", s.request.Target, r.Finish, r.FirstFrame, r.Events)
		}
	}
}

func TestStart(t *testing.T) {
	var got []*capture.Exchange
	r := NewRecorder(Options{Sink: func(x *capture.Exchange) { got = append(got, x) }})
	early := r.Begin(Request{Method: "POST", Target: chatPath, Done: func(*capture.Exchange, dialect.Reply) {}})
	early.RequestBody([]byte(`{"model":`))
	early.Head(at(5*ms), 413, nil)
	early.Start(at(9*ms), capture.Lag{})
	early.End(at(10*ms), Complete, "")
	r.Close()
	if x := got[0]; !x.Start.Equal(at(5*ms)) || x.Reply.Head != time.Microsecond || x.Reply.End != 5*ms {
		t.Errorf("a reply during the upload: start %v, %+v", x.Start, x.Reply)
	}
	if x := got[0]; !x.Lost.RequestBody || x.Request.Body != nil || x.Request.Size != 9 {
		t.Errorf("part of a request was kept: %+v", x.Request)
	}

	r = NewRecorder(Options{Sink: func(x *capture.Exchange) { got = append(got, x) }})
	r.Begin(Request{}).End(at(7*ms), Unreachable, "")
	r.Close()
	if x := got[1]; !x.Start.Equal(at(7*ms)) || x.Reply.Head != 0 || x.Reply.Finish != 0 {
		t.Errorf("a request never written: start %v, %+v", x.Start, x.Reply)
	}
}

func TestGzip(t *testing.T) {
	z := zipped(text("a"), text("b")+text("c")[:9], text("c")[9:]+finish(0), done)
	// The second flush comes in two reads, and is of use only after both.
	reads := paced(z[0], z[1][:3], z[1][3:], z[2], z[3])
	x := script{
		request: Request{Header: []byte("content-encoding: gzip\r\n")}, body: zipped(question)[0],
		header: sse + "Content-Encoding: gzip\r\n", reads: reads,
	}.run(t)
	if diff := cmp.Diff([]capture.Event{{At: 10 * ms}, {At: 30 * ms}, {At: 40 * ms}}, x.Reply.Events); diff != "" {
		t.Errorf("events (-want +got):\n%s", diff)
	}
	if x.Outcome != capture.OK || x.Model != "m" || string(x.Reply.Body) != strings.Join(z, "") || string(x.Request.Body) != zipped(question)[0] {
		t.Errorf("got %+v", x)
	}

	members := paced(zipped(text("a"))[0], zipped(finish(0))[0])
	x = script{header: sse + "Content-Encoding: gzip\r\n", reads: members}.run(t)
	if x.Outcome != capture.OK || x.Reply.Events[0].At != 10*ms || x.Reply.Finish != 20*ms {
		t.Errorf("two members: %s %+v", x.Outcome, x.Reply)
	}
}

func TestTokenFallbacks(t *testing.T) {
	words := Options{CountTokens: func(s string) int { return len(strings.Fields(s)) }}
	stream := paced(delta(0, `"reasoning":"let me see"`), text("one tw"), delta(1, `"content":"other"`), text("o three"), finish(0), finish(1))
	image := `{"messages":[{"role":"user","content":[{"type":"text","text":"hi"},{"type":"image_url","image_url":{"url":"http://x"}}]}]}`
	whole := paced(`{"choices":[{"message":{"content":"twelve bytes"}}]}`)
	for name, c := range map[string]struct {
		script
		input, output capture.Count
	}{
		"estimates":       {script{body: question, reads: stream}, estimated(3), estimated(4)},
		"tokenizer":       {script{options: words, body: question, reads: stream}, counted(3), counted(7)},
		"trace's count":   {script{options: words, request: Request{Input: counted(11)}, body: question, reads: stream}, counted(11), counted(7)},
		"trace's guess":   {script{options: words, request: Request{Input: estimated(11)}, body: question, reads: stream}, counted(3), counted(7)},
		"an image":        {script{body: image, reads: stream}, capture.Count{}, estimated(4)},
		"unstreamed":      {script{body: question, header: jsonType, reads: whole}, estimated(3), estimated(2)},
		"token ids":       {script{request: Request{Target: "/v1/embeddings"}, body: `{"input":[1,2,3]}`, header: jsonType, reads: paced(`{}`)}, counted(3), capture.Count{}},
		"refused":         {script{body: question, status: 500, reads: whole}, estimated(3), capture.Count{}},
		"unknown API":     {script{request: Request{Target: "/x"}, body: question, reads: stream}, capture.Count{}, capture.Count{}},
		"unreadable":      {script{body: "{", header: sse + "Content-Encoding: compress\r\n", reads: stream}, capture.Count{}, capture.Count{}},
		"a foreign reply": {script{body: `{}`, request: Request{Target: "/generate"}, header: jsonType, reads: paced(`{"image":"x"}`)}, capture.Count{}, capture.Count{}},
	} {
		if u := c.run(t).Usage; u.Input != c.input || u.Output != c.output || u.Cached != (capture.Count{}) {
			t.Errorf("%s: got %+v, want %+v and %+v", name, u, c.input, c.output)
		}
	}
}

// uploadOf is a form with two seconds of 8 kHz WAV.
func uploadOf(reference string) script {
	wav := "RIFF\x24\x7d\x00\x00WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x40\x1f\x00\x00\x80\x3e\x00\x00\x02\x00\x10\x00data\x00\x7d\x00\x00"
	return script{
		request: Request{Target: "/v1/audio/transcriptions", Reference: reference, Header: []byte("Content-Type: multipart/form-data; boundary=b\r\n")},
		body: "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.wav\"\r\n\r\n" + wav + strings.Repeat("\x00", 32000) +
			"\r\n--b\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nwhisper\r\n--b--\r\n",
		header: jsonType, reads: paced(`{"text":"The cat sat.","usage":{"type":"duration","seconds":3}}`),
	}
}

func TestSpeech(t *testing.T) {
	x := uploadOf("the bat sat down").run(t)
	if want := (capture.Speech{
		Duration: 2 * time.Second, Edits: 2, Words: 4,
		Substitutions: 1, Deletions: 1, Normalizer: "basic", Reference: "the bat sat down", Transcript: "the cat sat", Clip: "a.wav",
	}); *x.Speech != want || x.Model != "whisper" || x.Usage.Input.Source != "" {
		t.Errorf("got %+v, model %q, %+v", x.Speech, x.Model, x.Usage)
	}
	failed := uploadOf("the bat sat down")
	failed.status = 500
	if got := *failed.run(t).Speech; got != (capture.Speech{Duration: 2 * time.Second}) {
		t.Errorf("a failure was scored: %+v", got)
	}
}

func TestNoCredentialIsKept(t *testing.T) {
	x := script{
		request: Request{
			Target: "http://user:SECRET@host/v1/messages?key=SECRET&api-version=2024-10-21&beta=true;token=SECRET#SECRET",
			Header: []byte("Authorization: Bearer SECRET\r\nx-api-key: SECRET\r\nCookie: SECRET\r\nX-New: SECRET\r\n" +
				"anthropic-version: 2023-06-01\r\ncontent-type:application/json\r\n Accept: SECRET\r\n"),
		},
		header: "Set-Cookie: SECRET\r\n" + sse,
	}.run(t)
	want := capture.Request{
		Method: "POST", Target: "/v1/messages?api-version=2024-10-21&beta=true",
		Header: []capture.Header{{Name: "Anthropic-Version", Value: "2023-06-01"}, {Name: "Content-Type", Value: "application/json"}},
	}
	if diff := cmp.Diff(want, x.Request); diff != "" || strings.Contains(fmt.Sprintf("%+v", x), "SECRET") {
		t.Errorf("got %+v\n%s", x, diff)
	}
}

func TestShapeOnly(t *testing.T) {
	header := []byte("Content-Type: application/json; note=SECRET\r\nAccept: SECRET\r\nAnthropic-Version: SECRET\r\n")
	body := `{"model":"m","user":"SECRET","messages":[{"role":"user","content":"SECRET"}]}`
	speech := uploadOf("")
	for name, s := range map[string]script{
		"ok":      {request: Request{Target: "/users/SECRET" + chatPath + "?alt=SECRET", Header: header}, body: body, reads: paced(text("SECRET"), strings.Replace(finish(0), "stop", "SECRET", 1))},
		"error":   {body: body, status: 400, header: "Content-Type: SECRET\r\n", reads: paced(`{"error":{"type":"SECRET","message":"SECRET"}}`)},
		"unknown": {request: Request{Target: "/users/SECRET"}, body: `{"model":"SECRET"}`, status: 400, reads: paced("SECRET")},
		"broken":  {body: `{"messages":"SECRET`, reads: paced(done)},
		"speech":  speech,
	} {
		s.options.ShapeKey = []byte("SECRET")
		x := s.run(t)
		if all := fmt.Sprintf("%+v %s", x, x.Request.Shape); strings.Contains(all, "SECRET") || x.Request.Body != nil || x.Reply.Body != nil {
			t.Errorf("%s: content was kept: %s", name, all)
		}
		if wanted := name != "unknown" && name != "broken"; wanted != (x.Request.Shape != nil) {
			t.Errorf("%s: the shape is %q", name, x.Request.Shape)
		}
		if x.Lost != (capture.Lost{}) || x.Request.Size != int64(len(s.body)) || len(x.Reply.Chunks) != len(s.reads) {
			t.Errorf("%s: sizes or times are missing: %+v", name, x)
		}
	}
}
