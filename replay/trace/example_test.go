package trace_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"os"
	"strings"
	"time"

	"github.com/tokentape/tokentape/replay/trace"
)

func ExampleOpen() {
	rows := strings.NewReader(`{"prompt": "Name a river."}` + "\n" + `{"prompt": "Name a lake."}`)
	t, err := trace.Open(context.Background(), []string{"-"}, trace.Options{
		Stdin: rows, Backend: "openai", Model: "tiny", OutputLen: 8, Rate: 2, Burstiness: math.Inf(1),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer t.Close()
	for r, err := range t.Requests() {
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Println(r.At, r.Target, r.Output.Tokens)
	}
	// Output:
	// 500ms /v1/completions 8
	// 1s /v1/completions 8
}

func ExampleOf() {
	body := trace.NewBody(func() ([]byte, error) { return []byte(`{"model":"tiny","prompt":"Hi"}`), nil })
	t, err := trace.Of([]trace.Request{{ID: "greeting", At: 250 * time.Millisecond, Target: "/v1/completions", Body: body}})
	if err != nil {
		log.Fatal(err)
	}
	if err := t.Write(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
	// Output:
	// {"tokentape_trace":1}
	// {"id":"greeting","at":0.25,"target":"/v1/completions","headers":[],"body":"{\"model\":\"tiny\",\"prompt\":\"Hi\"}"}
	// {"end":true}
}
