package replay_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/trace"
)

func ExampleRun() {
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"choices":[{"text":"a b","finish_reason":"stop"}],"usage":{"prompt_tokens":1,"completion_tokens":2}}`)
	}))
	defer engine.Close()
	out, err := os.MkdirTemp("", "replay")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(out)

	body := trace.NewBody(func() ([]byte, error) { return []byte(`{"model":"m","prompt":"Hello"}`), nil })
	t, err := trace.Of([]trace.Request{
		{ID: "first", Target: "/v1/completions", Body: body},
		{ID: "second", At: 50 * time.Millisecond, Target: "/v1/completions", Body: body},
	})
	if err != nil {
		log.Panic(err)
	}
	if _, err := replay.Run(context.Background(), t, replay.Options{BaseURL: engine.URL, Out: out}); err != nil {
		log.Panic(err)
	}

	r, err := capture.Open(out)
	if err != nil {
		log.Panic(err)
	}
	defer r.Close()
	for x, err := range r.Exchanges(capture.Query{}) {
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(x.Origin.ID, x.Outcome, x.Usage.Output.Tokens)
	}
	// Output:
	// first ok 2
	// second ok 2
}
