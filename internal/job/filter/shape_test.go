package filter

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/proxy"
)

// recordThroughProxy stores the same traffic each time: a chat, a stream, a refusal,
// a reply in an unknown encoding and an unknown API.
func recordThroughProxy(t *testing.T, shapeKey []byte) (dir string) {
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json")
		switch {
		case strings.Contains(string(body), "refuse"):
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, `{"error":{"type":"acme_error","message":"no acme"}}`)
		case strings.Contains(string(body), "encoded"):
			w.Header().Set("Content-Encoding", "acme")
			fmt.Fprint(w, "acme")
		case strings.Contains(string(body), "stream"):
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, `data: {"id":"acme-2","choices":[{"delta":{"content":"Dear acme, it is done."},"finish_reason":"acme"}]}`+"\n\ndata: [DONE]\n\n")
		default:
			fmt.Fprint(w, `{"id":"acme-1","choices":[{"message":{"content":"Dear acme, of course."},"finish_reason":"stop"}],"usage":{"prompt_tokens":19,"completion_tokens":6}}`)
		}
	}))
	defer engine.Close()
	dir = t.TempDir()
	p, err := proxy.New(proxy.Options{
		Upstream: engine.URL, Capture: dir, Drain: time.Minute, ShapeKey: shapeKey, Labels: []string{"tenant=header:X-Tenant", "site=text:eu"},
	})
	must(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	served := make(chan error, 1)
	go func() { served <- p.Serve(ctx, l) }()
	const chat = "/acme/v1/chat/completions"
	for _, r := range [][2]string{{chat, `"user":"acme"`}, {chat, `"stream":true`}, {chat, `"stop":"refuse"`}, {chat, `"stop":"encoded"`}, {"/acme/other", `"n":1`}} {
		request, err := http.NewRequest(http.MethodPost, "http://"+l.Addr().String()+r[0],
			strings.NewReader(`{"model":"m",`+r[1]+`,"messages":[{"role":"user","content":"Sum up the acme merger, in plain words."}]}`))
		must(t, err)
		request.Close = true
		request.Header = http.Header{"Content-Type": {"application/json"}, "X-Tenant": {"acme"}, "X-Request-Id": {"acme-id"}, "X-Session-Id": {"acme-session"}}
		reply, err := http.DefaultClient.Do(request)
		must(t, err)
		_, _ = io.Copy(io.Discard, reply.Body)
		reply.Body.Close()
	}
	stop()
	must(t, <-served)
	must(t, p.Close())
	return dir
}

func TestShapesAreThoseOfAProxyWithTheSameKey(t *testing.T) {
	key, out := []byte("0123456789abcdef"), filepath.Join(t.TempDir(), "out")
	_, err := Copy(t.Context(), []string{recordThroughProxy(t, nil)}, out, Options{ShapeKey: key})
	must(t, err)
	wantGone(t, out, secret)
	got, gotRuns := read(t, out)
	want, wantRuns := read(t, recordThroughProxy(t, key))
	if diff := cmp.Diff(want, got,
		cmpopts.IgnoreTypes(time.Time{}, time.Duration(0), []capture.Chunk(nil)),
		cmpopts.IgnoreFields(capture.Exchange{}, "Run", "KernelTimes")); diff != "" || len(got) != 5 || got[0].Request.Shape == nil {
		t.Errorf("%d exchanges (-proxy +filter):\n%s", len(got), diff)
	}
	if diff := cmp.Diff(wantRuns[0].Settings, gotRuns[0].Settings); diff != "" {
		t.Errorf("settings (-proxy +filter):\n%s", diff)
	}
}
