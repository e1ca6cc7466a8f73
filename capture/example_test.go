package capture_test

import (
	"fmt"
	"os"
	"time"

	"github.com/tokentape/tokentape/capture"
)

func ExampleCreate() {
	dir, err := os.MkdirTemp("", "capture")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)

	w, err := capture.Create(dir, capture.Run{Kind: capture.ProxyRun}, capture.WriterOptions{MaxSize: 1 << 30})
	if err != nil {
		panic(err)
	}
	w.Write(&capture.Exchange{
		Start:   time.Now(),
		Request: capture.Request{Method: "POST", Target: "/v1/completions", Body: []byte(`{"prompt":"Hello"}`)},
		Outcome: capture.OK,
	})
	if err := w.Close(); err != nil {
		panic(err)
	}
	fmt.Println("written:", w.Stats().Written)
	// Output: written: 1
}

func ExampleOpen() {
	r, err := capture.Open("testdata/format1")
	if err != nil {
		panic(err)
	}
	defer r.Close()
	for x, err := range r.Exchanges(capture.Query{Path: "/v1/chat/completions", RequestBodies: true}) {
		if err != nil {
			panic(err)
		}
		fmt.Printf("%s: first output after %v\n", x.Request.Body, x.Reply.Events[0].At)
	}
	for _, damage := range r.Damage() {
		fmt.Println(damage)
	}
	// Output: {"model":"small"}: first output after 20ms
}
