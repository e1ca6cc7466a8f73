// This program stands for a user's: from another module, it records, reads and
// replays through the public packages alone.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/datasets"
	"github.com/tokentape/tokentape/proxy"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/trace"
)

func main() {
	ctx := context.Background()
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, `data: {"choices":[{"text":"Hi","finish_reason":"stop"}],"usage":{"prompt_tokens":2,"completion_tokens":1}}`+"\n\ndata: [DONE]\n\n")
	}))
	defer engine.Close()

	check(os.WriteFile("prompts.jsonl", []byte(`{"prompt":"one"}`+"\n"+`{"prompt":"two"}`+"\n"), 0o600))
	record(ctx, engine.URL, must(datasets.Open(ctx, "prompts.jsonl", datasets.Options{})))
	t := must(trace.Open(ctx, []string{"recorded"}, trace.Options{}))
	defer t.Close()
	must(replay.Run(ctx, t, replay.Options{BaseURL: engine.URL, Out: "replayed"}))

	for _, dir := range []string{"recorded", "replayed"} {
		reader := must(capture.Open(dir))
		for x, err := range reader.Exchanges(capture.Query{RequestBodies: true}) {
			check(err)
			fmt.Println(dir, x.Outcome, x.Usage.Output.Tokens, string(x.Request.Body))
		}
		check(reader.Close())
	}
}

func record(ctx context.Context, engineURL string, prompts *datasets.Dataset) {
	defer prompts.Close()
	p := must(proxy.New(proxy.Options{Upstream: engineURL, Capture: "recorded", Drain: time.Minute}))
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, stop := context.WithCancel(ctx)
	served := make(chan error)
	go func() { served <- p.Serve(ctx, l) }()
	for sample, err := range prompts.Samples() {
		check(err)
		body := fmt.Sprintf(`{"model":"m","prompt":%q}`, sample.Turns[0].Text)
		resp := must(http.Post("http://"+l.Addr().String()+"/v1/completions", "application/json", strings.NewReader(body)))
		must(io.Copy(io.Discard, resp.Body))
		check(resp.Body.Close())
	}
	stop()
	check(errors.Join(<-served, p.Close()))
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
