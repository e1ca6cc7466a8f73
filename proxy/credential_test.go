package proxy

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/capture"
)

func TestCredentialsAreRelayedButNotStored(t *testing.T) {
	const (
		body = `{"model":"m","api_key":"hush-1","messages":[{"role":"user","content":"my api_key"}],` +
			`"tools":[{"type":"mcp","authorization":"hush-2","headers":{"X-A":"hush-3"}}]}`
		refusal = `{"error":{"message":"bad key hush-4-abcdef","type":"hush-4-abcdef"}}`
	)
	request := strings.Replace(post(chatPath+"?api-version=2024-10-21%26k=hush-5", body), "\r\n\r\n", "\r\nX-Odd: hush-4-abcdef\r\n\r\n", 1)
	for name, c := range map[string]struct {
		Options
		masked bool
	}{"full": {masked: true}, "shape": {Options: Options{ShapeKey: []byte("key")}}, "kept": {Options: Options{KeepCredentials: true}}} {
		t.Run(name, func(t *testing.T) {
			r := start(t, c.Options)
			client, engine := r.open(request)
			r.pass(engine, client, fmt.Sprintf("HTTP/1.1 401 No\r\nContent-Length: %d\r\n\r\n%s", len(refusal), refusal))
			x := r.only(capture.HTTPError)
			stored := fmt.Sprintf("%+v %s %s %s", x, x.Request.Body, x.Request.Shape, x.Reply.Body)
			if strings.Contains(stored, "hush") != c.KeepCredentials || x.Masked != (capture.Masked{Request: c.masked, Reply: c.masked}) {
				t.Errorf("stored %s", stored)
			}
			if c.masked && (!json.Valid(x.Request.Body) || !strings.Contains(string(x.Request.Body), "my api_key")) {
				t.Errorf("stored %s", x.Request.Body)
			}
		})
	}
}
