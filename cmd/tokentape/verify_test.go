package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
)

func TestCommandsTellWhatTheCaptureLacks(t *testing.T) {
	dir := t.TempDir()
	w, err := capture.Create(dir, capture.Run{Kind: capture.ProxyRun, WebSockets: 3}, capture.WriterOptions{})
	if err != nil {
		t.Fatal(err)
	}
	request := capture.Request{Method: "POST", Target: "/v1/completions", Body: []byte(`{"prompt":"a","api_key":"***"}`)}
	for i, x := range []*capture.Exchange{
		{Dialect: "completions", Lost: capture.Lost{RequestBody: true, ReplyBody: true}},
		{Lost: capture.Lost{RequestBody: true}},
		{Dialect: "completions", Model: "m\u009b", Request: request, Masked: capture.Masked{Request: true}},
	} {
		x.Number, x.Start, x.Due, x.Outcome = uint64(i), time.Now(), time.Now(), capture.OK
		w.Write(x)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	page := t.TempDir() + "/page.html"
	for command, wanted := range map[string][]string{
		"verify":                {"2 request bodies, 1 reply body", "incomplete: 3 exchanges", "3 WebSockets"},
		"report":                {"lacks the bodies of 2 requests and 1 reply", "3 WebSocket connections"},
		"report --json -":       {`"request_bodies": 2`, `"reply_bodies": 1`, `"websockets": 3`},
		"report --html " + page: {"lacks the bodies of 2 requests", "3 WebSocket connections"},
		"export":                {`"masked":["request"]`, `"model":"m\u009b"`},
		"import --out " + t.TempDir() + "/trace.jsonl": {"the engine may refuse them"},
	} {
		out, err := exec.Command("tokentape", append(strings.Fields(command), dir)...).CombinedOutput()
		if strings.HasSuffix(command, page) {
			out, _ = os.ReadFile(page)
		}
		for _, want := range wanted {
			if err != nil || !strings.Contains(strings.Join(strings.Fields(string(out)), " "), want) {
				t.Errorf("%s does not say %q (%v):\n%.2000s", command, want, err, out)
			}
		}
	}
}
