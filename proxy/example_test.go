package proxy_test

import (
	"context"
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
	"github.com/tokentape/tokentape/proxy"
)

func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"choices":[{"text":"Paris","finish_reason":"stop"}],"usage":{"prompt_tokens":6,"completion_tokens":1}}`)
	}))
	defer engine.Close()
	dir, err := os.MkdirTemp("", "capture")
	check(err)
	defer os.RemoveAll(dir)

	p, err := proxy.New(proxy.Options{Upstream: engine.URL, Capture: dir, Drain: 10 * time.Second})
	check(err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- p.Serve(ctx, l) }()

	resp, err := http.Post("http://"+l.Addr().String()+"/v1/completions", "application/json",
		strings.NewReader(`{"model":"tiny","prompt":"The capital of France is"}`))
	check(err)
	_, _ = io.Copy(io.Discard, resp.Body)
	resp.Body.Close()

	stop()
	check(<-served)
	check(p.Close())

	recorded, err := capture.Open(dir)
	check(err)
	defer recorded.Close()
	for x, err := range recorded.Exchanges(capture.Query{}) {
		check(err)
		fmt.Println(x.Model, x.Outcome, x.Usage.Input.Tokens, x.Usage.Output.Tokens)
	}
	// Output: tiny ok 6 1
}
