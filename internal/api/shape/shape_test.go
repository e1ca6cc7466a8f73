package shape

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tokentape/tokentape/internal/api/audio"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

func chat(messages ...message) Source {
	body, _ := json.Marshal(map[string]any{"model": "tiny", "max_tokens": 1, "messages": messages})
	return Source{Request: content.Open(dialect.Chat, nil, body)}
}

func messagesOf(t testing.TB, body []byte) []message {
	t.Helper()
	var r struct{ Messages []message }
	if err := json.Unmarshal(body, &r); err != nil {
		t.Fatal(err)
	}
	return r.Messages
}

// stored takes a shape as a reader of a capture would find it.
func stored(t testing.TB, taker *Taker, src Source) *Shape {
	t.Helper()
	s, err := taker.Take(src)
	if err == nil {
		s, err = Parse(s.JSON())
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func filled(t testing.TB, f *Filler, s *Shape) []byte {
	t.Helper()
	_, body, err := f.Fill(s)
	if err != nil {
		t.Fatal(err)
	}
	return body
}

var (
	key   = []byte("key")
	plain = NewFiller(nil)
)

const number = "7733551199"

// secretive has the word SECRET, or number, wherever a request can have content.
var secretive = map[*dialect.Dialect]string{
	dialect.Chat: `{"messages":[{"role":"SECRET","name":"SECRET","content":[{"type":"text","text":"SECRET","SECRET":1},{"type":"SECRET","SECRET":"SECRET"},
		{"type":"image_url","image_url":{"url":"https://SECRET/a.png"}},{"type":"image_url","image_url":{"url":"data:image/SECRET;base64,SECRETSECRET"}},
		{"type":"input_audio","input_audio":{"data":"SECRETSECRET","format":"SECRET"}}]},
		{"role":"assistant","reasoning":"SECRET","tool_calls":[{"id":"SECRET","function":{"name":"SECRET","arguments":"SECRET"}}]},{"role":"tool","tool_call_id":"SECRET","content":"SECRET"}],
		"tools":[{"function":{"name":"SECRET"}}],"response_format":{"json_schema":{"SECRET":{"maximum":` + number + `}}}`,
	dialect.Completions:    `{"prompt":["SECRET",[` + number + `]],"suffix":"SECRET"`,
	dialect.Responses:      `{"instructions":"SECRET","input":[{"type":"SECRET"},{"role":"user","content":"SECRET"}],"previous_response_id":"SECRET"`,
	dialect.Messages:       `{"system":"SECRET","messages":[{"role":"user","content":[{"type":"document","title":"SECRET"}]}],"thinking":{"type":"SECRET"}`,
	dialect.Embeddings:     `{"input":"SECRET"`,
	dialect.Rerank:         `{"query":"SECRET","documents":[{"SECRET":1}]`,
	dialect.OllamaChat:     `{"messages":[{"role":"user","content":"SECRET","images":["SECRETSECRET"]}],"format":{"SECRET":true}`,
	dialect.OllamaGenerate: `{"system":"SECRET","prompt":"SECRET","context":[` + number + `]`,
	dialect.SGLang:         `{"text":"SECRET","image_data":"SECRET"`,
	dialect.TGI:            `{"inputs":"SECRET"`,
	dialect.LlamaCpp:       `{"prompt":"SECRET","grammar":"SECRET"`,
}

const secretiveRest = `,"model":"m","stream":true,"temperature":0.5,"top_p":"SECRET","seed":{"SECRET":1},"stop":["SECRET"],"user":` + number +
	`,"user_id":` + number + `,"SECRET":true,"SECRET.n":1,"metadata":{"n":` + number + `},"logit_bias":{"` + number + `":1},` +
	`"options":{"SECRET":1,"stop":"SECRET","top_k":3},"chat_template_kwargs":{"SECRET":false}}`

func TestNoContentSurvives(t *testing.T) {
	sources := []Source{{Request: &content.Request{Dialect: dialect.Transcription, ContentType: "multipart/form-data; boundary=SECRET", Body: []byte(form("SECRET",
		`"file"; filename="SECRET.wav"`, "SECRET", "prompt", "SECRET", "language", "SECRET", "SECRET", "1", "user", number, "model", "m"))}}}
	for d, body := range secretive {
		sources = append(sources, Source{Request: content.Open(d, nil, []byte(body+secretiveRest))})
	}
	for _, src := range sources {
		src.Reply = dialect.Reply{HasText: true, Text: "SECRET", Reasoning: "SECRET", Calls: []string{"SECRET"}}
		s := stored(t, NewTaker([]byte("SECRET"), nil), src)
		contentType, body, err := plain.Fill(s)
		if err != nil {
			t.Fatal(err)
		}
		if all := strings.ToUpper(string(s.JSON()) + contentType + string(body)); strings.Contains(all, "SECRET") || strings.Contains(all, number) {
			t.Errorf("%s: content survives in %s", src.Dialect.Name(), s.JSON())
		}
		r, err := src.Dialect.ReadRequest(contentType, body)
		if err != nil || r.Model != "m" || len(r.Turns) != len(s.Turns) {
			t.Errorf("%s: the fill is not a request of the same turns: %.300s (%v)", src.Dialect.Name(), body, err)
		}
		want := dialect.Settings{"stream": []byte("true"), "temperature": []byte("0.5"), "options.top_k": []byte("3")}
		if diff := cmp.Diff(want, src.Dialect.Settings(contentType, body)); diff != "" && src.Dialect != dialect.Transcription {
			t.Errorf("%s: settings (-want +got):\n%s", src.Dialect.Name(), diff)
		}
	}
}

func form(boundary string, fields ...string) (body string) {
	for i := 0; i < len(fields); i += 2 {
		body += fmt.Sprintf("--%s\r\nContent-Disposition: form-data; name=%s\r\n\r\n%s\r\n", boundary, fields[i], fields[i+1])
	}
	return body + "--" + boundary + "--\r\n"
}

func sharedPrefix(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

func TestSharedPrefixes(t *testing.T) {
	document := strings.Repeat("The quick brown fox jumps over the lazy dog. ", 40)
	fill := func(key, text string, engineCount int) string {
		src := chat(message{"user", text})
		src.PromptTokens = engineCount
		// A Taker for each request stands for several pods.
		return messagesOf(t, filled(t, plain, stored(t, NewTaker([]byte(key), nil), src)))[0].Content
	}
	first := fill("k", document+"Why?", 0)
	if len(first) < len(document)-20 || len(first) > len(document)+20 || first != fill("k", document+"Why?", 0) {
		t.Errorf("the fill of %d bytes has %d, or is not always the same", len(document), len(first))
	}
	for name, c := range map[string]struct {
		fill        string
		least, most int
	}{
		"another question":    {fill("k", document+"And where did it go?", 0), len(document) - 100, len(document) + 10},
		"another token count": {fill("k", document+"How?", 480), len(document) - 200, len(document) + 10},
		"another middle":      {fill("k", document[:900]+"X"+document[901:], 0), 800, 910},
		"another beginning":   {fill("k", "X"+document[1:], 0), 0, 10},
		"another key":         {fill("other", document+"Why?", 0), 0, 10},
	} {
		if n := sharedPrefix(first, c.fill); n < c.least || n > c.most {
			t.Errorf("%s: %d bytes are shared, want %d to %d", name, n, c.least, c.most)
		}
	}
}

func TestConversationsCanBeFound(t *testing.T) {
	taker := NewTaker(key, nil)
	opening := []message{{"system", "Be brief."}, {"user", "Hello"}}
	src := chat(opening...)
	src.Reply = dialect.Reply{HasText: true, Text: "<think>Hm</think>\n\nHi there. "}
	parent := stored(t, taker, src)
	for reply, follows := range map[string]bool{"Hi there.": true, " Hi there.\n": true, "Hi there!": false} {
		child := stored(t, taker, chat(opening[0], opening[1], message{"assistant", reply}, message{"user", "More"}))
		if got := child.Turns[2].Key == parent.Next; got != follows {
			t.Errorf("after %q: follows is %v", reply, got)
		}
		if diff := cmp.Diff(messagesOf(t, filled(t, plain, parent)), messagesOf(t, filled(t, plain, child))[:2]); diff != "" {
			t.Errorf("the later turn does not begin as the earlier:\n%s", diff)
		}
	}
	if stranger := stored(t, taker, chat(opening[0], message{"user", "Bye"}, message{"assistant", "Hi there."})); stranger.Turns[2].Key == parent.Next {
		t.Error("the same reply to another question was taken for the same conversation")
	}
}

func TestImages(t *testing.T) {
	fill := func(shade byte) (original, filler []byte) {
		picture := image.NewGray(image.Rect(0, 0, 301, 200))
		for i := range picture.Pix {
			picture.Pix[i] = byte(i*i) + shade
		}
		var b bytes.Buffer
		_ = jpeg.Encode(&b, picture, nil)
		body := `{"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/jpeg;base64,` + base64.StdEncoding.EncodeToString(b.Bytes()) + `"}}]}]}`
		r, err := dialect.Chat.ReadRequest("", filled(t, plain, stored(t, NewTaker(key, nil), Source{Request: content.Open(dialect.Chat, nil, []byte(body))})))
		if err != nil {
			t.Fatal(err)
		}
		return b.Bytes(), r.Turns[0].Parts[0].Media()
	}
	pixels := func(data []byte) *image.Gray {
		picture, err := png.Decode(bytes.NewReader(data))
		if err != nil {
			t.Fatal(err)
		}
		return picture.(*image.Gray)
	}
	original, a := fill(0)
	_, again := fill(0)
	_, b := fill(9)
	if size := pixels(a).Bounds().Size(); size != image.Pt(301, 200) || len(a) != len(original) {
		t.Errorf("the filler has %v pixels and %d bytes, for %d", size, len(a), len(original))
	}
	if !bytes.Equal(a, again) || bytes.Equal(pixels(a).Pix, pixels(b).Pix) {
		t.Error("fillers are not equal exactly where the images were")
	}
}

func TestAudio(t *testing.T) {
	// 1.5 s at 48 kHz, which is larger than the filler's own samples.
	wav := "RIFF\xa4\x32\x02\x00WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x80\xbb\x00\x00\x00\x77\x01\x00\x02\x00\x10\x00data\x80\x32\x02\x00" + strings.Repeat("\x01", 144000)
	s := stored(t, NewTaker(key, nil), Source{Request: &content.Request{
		Dialect: dialect.Transcription, ContentType: "multipart/form-data; boundary=b", Body: []byte(form("b", `file; filename=a`, wav, "stream", "true")),
	}})
	contentType, body, _ := plain.Fill(s)
	r, err := dialect.Transcription.ReadRequest(contentType, body)
	if err != nil {
		t.Fatal(err)
	}
	if info, err := audio.Probe(r.Audio()); err != nil || info.Duration != 1500*time.Millisecond || len(r.Audio()) != len(wav) || !r.Stream {
		t.Errorf("the filler lasts %v and has %d bytes, for %d (%v)", info.Duration, len(r.Audio()), len(wav), err)
	}
}

func TestTokenIDs(t *testing.T) {
	body := `{"prompt":[` + strings.Repeat("50000,", 39) + `1]}`
	var r struct{ Prompt []int }
	if err := json.Unmarshal(filled(t, plain, stored(t, NewTaker(key, nil), Source{Request: content.Open(dialect.Completions, nil, []byte(body))})), &r); err != nil || len(r.Prompt) != 40 {
		t.Errorf("got %v (%v)", r.Prompt, err)
	}
}

func TestNoPromptHasNoShape(t *testing.T) {
	if s, err := NewTaker(nil, nil).Take(Source{Request: content.Open(dialect.SGLang, nil, []byte(`{"prompt":"a cat"}`))}); err == nil {
		t.Errorf("got %s", s.JSON())
	}
}

func TestParseRefuses(t *testing.T) {
	for _, part := range []string{
		`{"kind":"text","blocks":[[1,1,18446744073709551615]]}`, `{"kind":"image","bytes":-1}`, `{"kind":"image","width":1000000,"height":1000000}`,
		`{"kind":"audio","seconds":1e300}`, `{"kind":"text","blocks":[[1,-1,1]]}`,
		`{"kind":"token_ids","blocks":[[1,0,10000000]]}`, strings.Repeat(`{"kind":"audio"},`, 10000) + "{}",
	} {
		if _, err := Parse([]byte(`{"dialect":"chat","turns":[{"parts":[` + part + `]}]}`)); err == nil {
			t.Errorf("%s was accepted", part)
		}
	}
	if _, err := Parse([]byte(`{"dialect":"new"}`)); err == nil {
		t.Error("an unknown API was accepted")
	}
}

func FuzzTake(f *testing.F) {
	for d, body := range secretive {
		f.Add(d.Name(), []byte(body+secretiveRest), uint16(30))
	}
	taker := NewTaker(key, nil)
	f.Fuzz(func(t *testing.T, name string, body []byte, count uint16) {
		s, err := taker.Take(Source{Request: content.Open(dialect.ByName(name), nil, body), PromptTokens: int(count)})
		if err != nil {
			return
		}
		if s.Model = ""; bytes.Contains(s.JSON(), []byte("SECRET")) {
			t.Errorf("content survives in %s", s.JSON())
		}
		if fill := filled(t, plain, s); !json.Valid(fill) {
			t.Errorf("the fill is %q", fill)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"dialect":"chat","adjust":-3,"settings":{"n":1},"turns":[{"role":"user","parts":[{"kind":"text","blocks":[[1,30,9]]},{"kind":"image","width":2,"height":3}]}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if s, err := Parse(data); err == nil && s.Dialect != dialect.Transcription.Name() && !json.Valid(filled(t, plain, s)) {
			t.Errorf("the fill of %s is not JSON", data)
		}
	})
}

func BenchmarkTake(b *testing.B) {
	taker, src := NewTaker(key, nil), chat(message{"user", strings.Repeat("Some words, and more. ", 100)})
	b.SetBytes(int64(len(src.Body)))
	for b.Loop() {
		_, _ = taker.Take(src)
	}
}
