package credential

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
)

// In the cases, what must be masked is between « and ».
var marked = regexp.MustCompile(`«[^»]*»`)

func sentAndStored(c string) (sent, stored string) {
	bare := strings.NewReplacer("«", "", "»", "")
	return bare.Replace(c), marked.ReplaceAllStringFunc(c, func(s string) string { return strings.Repeat("*", len(bare.Replace(s))) })
}

func header(name, value string) []capture.Header { return []capture.Header{{Name: name, Value: value}} }

func mask(x *capture.Exchange, target, rawHeader string) {
	SentIn(target, []byte(rawHeader)).Mask(x, content.RequestOf(x).Body, nil)
}

var jsonBodies = []string{
	`{"model":"m","api_key":"«a\"b\\»","messages":[]}`,
	`{"api\u005fkey" : "«k»", "extra_body":{"apiKey":"«k»","aws_secret_access_key":"«k»","azure_ad_token":"«k»"}}`,
	`{"tools":[{"type":"mcp","authorization":"«t»","headers":{"X-Any":"«v»","Accept":"a/b"},"server_label":"l"}]}`,
	`{"tools":[{"server_url":"https:\/\/«u:p»@h\/mcp?a=1\u0026api_key=«k%26k»\u0026b=2"}]}`,
	`{"input":[{"type":"additional_tools","tools":[{"authorization":"«t»"}]},{"api_key":"text"}]}`,
	`{"mcp_servers":[{"name":"n","authorization_token":"«t»"}]}`,
	`{"data_sources":[{"parameters":{"index_name":"i","authentication":{"type":"api_key","key":"«k»"},"embedding_dependency":{"authentication":{"connection_string":"«c»"}}}}]}`,
	`{"dataSources":[{"parameters":{"key":"«k»","embeddingKey":"«k»"}}]}`,
	`{"user":"u","password":"«p»","token":"«0123456789abcdef»","metadata":{"key":"colour"}}`,
	`{"messages":[{"content":"x"}],"api_key":"«cut off»`,
	`{"messages":[{"content":"set \"api_key\": \"sk-0123456789abcdefghijk\""},{"content":[{"input":{"api_key":"v"}}]}]}`,
	`{"tools":[{"function":{"parameters":{"properties":{"api_key":{"type":"string","default":"x"},"headers":{"description":"d"}},"required":["api_key"]}}},{"input_schema":{"examples":[{"password":"p"}]}}]}`,
	`{"tools":[{"parameter_definitions":{"api_key":{"description":"d"}}},{"parametersJsonSchema":{"default":{"password":"p"}}}],"api_key":"«k»"}`,
	`{"chat_history":[{"password":"p"}],"tool_results":[{"call":{"parameters":{"headers":"h"}}}],"tool_calls":[{"parameters":{"secret":"s"}}]}`,
	`{"response_format":{"json_schema":{"api_key":"x"}},"prompt_cache_key":"0123456789abcdef","pad_token":"p","api_key":null,"stop":["api_key","x"],"secret":""}`,
}

func TestRequestBodies(t *testing.T) {
	part := func(name, value string) string {
		return "--b\r\nContent-Disposition: form-data; name=\"" + name + "\"\r\n\r\n" + value + "\r\n"
	}
	for contentType, cases := range map[string][]string{
		"application/json":                  jsonBodies,
		"application/x-www-form-urlencoded": {"a=1&client%5Fsecret=«s%20s»&prompt=api_key", `{"api_key":"«k»"}`},
		"text/plain":                        {"password=text"},
		"multipart/form-data; boundary=b": {
			part("api_key", "«k»") + part("prompt", `{"api_key":"text"}`) + part("config", `{"api_key":"«k»"}`) + "--b--",
			part("api_key", "«k»") + "--b\r\nunended",
		},
	} {
		for _, c := range cases {
			sent, want := sentAndStored(c)
			body := []byte(sent)
			x := &capture.Exchange{Request: capture.Request{Header: header("Content-Type", contentType), Body: body}}
			mask(x, "", "")
			if string(x.Request.Body) != want || x.Masked != (capture.Masked{Request: sent != want}) || string(body) != sent {
				t.Errorf("stored %s (%+v)\nwant   %s", x.Request.Body, x.Masked, want)
			}
		}
	}
}

func TestTargets(t *testing.T) {
	for _, c := range []string{
		"/v1/chat/completions;jsessionid=«AB12;x=y»",
		"/app%3Bjsessionid%3D«AB12»/v1/messages?beta=true",
		"/«sk-0123456789abcdefghijk»/v1/messages",
		"/x?api-version=2024-10-21«%26api-key=k»&alt=«k3y»&stream=1",
		"/x?api-version=2024-10-21«?api-key=k»",
		"/openai/deployments/gpt-4o-2024-08-06-production/chat/completions?api-version=2025-04-01-preview&alt=sse&beta",
	} {
		sent, want := sentAndStored(c)
		x := &capture.Exchange{Request: capture.Request{Target: sent}}
		if mask(x, sent, ""); x.Request.Target != want || x.Masked.Request != (sent != want) {
			t.Errorf("stored %s, want %s", x.Request.Target, want)
		}
	}
}

const sentHeader = "Authorization: Bearer sk-Ab3dEf6hIj9/Lm+pQr5t\r\nX-Odd: my-authentication-word\r\nCookie: a=1; s=cookievalue\r\n" +
	"X-Api-Key: null\r\nProxy-Authorization: Basic dTpodW50ZXIy\r\nContent-Type: application/json\r\n"

func TestQuotedKeys(t *testing.T) {
	for _, c := range []string{
		`bad Bearer «sk-Ab3dEf6hIj9/Lm+pQr5t».`,
		`{"error":"\n«sk-Ab3dEf6hIj9\/Lm\u002bpQr5t» or «sk-Ab3dEf6hIj9%2FLm%2BpQr5t»"}`,
		`Incorrect API key provided: «sk-Ab3dE»********«Qr5t».`,
		`sk-...«Qr5t», «sk-Ab»…, «3dEf6hIj9»`,
		`«my-authentication-word» «cookievalue» «hunter2» «queryvalue» «bodyvalue»`,
		`{"param":null,"message":"«null» is no key"}`,
		`the gateway's own «sk-zzzzzzzzzzzzzzzzzzzz9»`,
		`authentication failed for application/json`,
	} {
		sent, want := sentAndStored(c)
		x := &capture.Exchange{Dialect: "chat", ErrorMessage: sent, Request: capture.Request{Body: []byte(`{"api_key":"bodyvalue"}`)}, Reply: capture.Reply{Status: 401, Body: []byte(sent)}}
		mask(x, "/?key=queryvalue", sentHeader)
		if x.ErrorMessage != want || string(x.Reply.Body) != want || x.Masked.Reply != (sent != want) {
			t.Errorf("stored %s and %s\nwant   %s", x.ErrorMessage, x.Reply.Body, want)
		}
	}
}

func TestRepliesThatSucceed(t *testing.T) {
	for dialect, c := range map[string]string{
		"responses": "event: x\ndata: " + `{"response":{"tools":[{"authorization":"«t»"}],"output":[{"api_key":"my-authentication-word"}]}}` + "\n\n",
		"":          `{"access_token":"«t»","token":"word"}`,
	} {
		sent, want := sentAndStored(c)
		x := &capture.Exchange{Dialect: dialect, Reply: capture.Reply{Status: 200, Streamed: dialect != "", Body: []byte(sent)}}
		x.Request.Body = []byte(`{"tools":[{"authorization":"t"}]}`)
		if mask(x, "", sentHeader); string(x.Reply.Body) != want {
			t.Errorf("stored %s, want %s", x.Reply.Body, want)
		}
	}
}

func TestEncodedBodies(t *testing.T) {
	zip := func(s string) []byte {
		var b bytes.Buffer
		w := gzip.NewWriter(&b)
		_, _ = w.Write([]byte(s))
		_ = w.Close()
		return b.Bytes()
	}
	exchange := func(request, reply string) *capture.Exchange {
		gzipped := header("Content-Encoding", "gzip")
		x := &capture.Exchange{Request: capture.Request{Header: gzipped, Body: zip(request)}, Reply: capture.Reply{Status: 401, Header: gzipped, Body: zip(reply)}}
		mask(x, "", sentHeader)
		return x
	}
	if x := exchange(`{"api_key":"k"}`, "no cookievalue"); string(x.Request.Body) != `{"api_key":"*"}` || len(x.Request.Header) > 0 || x.Reply.Body != nil || !x.Lost.ReplyBody {
		t.Errorf("stored %+v", x)
	}
	if x := exchange("{}", "no"); !bytes.Equal(x.Request.Body, zip("{}")) || !bytes.Equal(x.Reply.Body, zip("no")) {
		t.Errorf("stored %+v", x)
	}
}

func FuzzMask(f *testing.F) {
	for _, c := range jsonBodies {
		sent, _ := sentAndStored(c)
		f.Add([]byte(sent), "/a;b=c?alt=d", sentHeader, "multipart/form-data; boundary=b")
	}
	f.Fuzz(func(t *testing.T, body []byte, target, rawHeader, contentType string) {
		x := &capture.Exchange{
			Request: capture.Request{Target: target, Header: header("Content-Type", contentType), Body: body},
			Reply:   capture.Reply{Status: 401, Body: body},
		}
		mask(x, target, rawHeader)
		for _, stored := range [][]byte{x.Request.Body, x.Reply.Body} {
			if len(stored) != len(body) || isJSON(body) && json.Valid(body) && !json.Valid(stored) {
				t.Errorf("stored %q for %q", stored, body)
			}
		}
	})
}

func BenchmarkMaskAgentRequest(b *testing.B) {
	code := strings.Repeat(`\tif err := run(ctx, options); err != nil {\n\t\treturn err\n\t}\n`, 3) + `\tlog.Print(\"done\")\n`
	message := `{"role":"user","content":"` + strings.Repeat(code, 18) + `"},`
	body := []byte(`{"model":"m","stream":true,"messages":[` + strings.Repeat(message, 100) + `{}]}`)
	x := &capture.Exchange{Dialect: "chat", Request: capture.Request{Target: "/v1/chat/completions", Body: body}}
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		SentIn(x.Request.Target, []byte(sentHeader)).Mask(x, body, nil)
	}
}

func TestEchoOfARequestThatWasLost(t *testing.T) {
	sent, want := sentAndStored(`{"tools":[{"authorization":"«t»"}]}`)
	x := &capture.Exchange{Dialect: "responses", Lost: capture.Lost{RequestBody: true}, Reply: capture.Reply{Status: 200, Body: []byte(sent)}}
	if mask(x, "", ""); string(x.Reply.Body) != want {
		t.Errorf("stored %s", x.Reply.Body)
	}
}
