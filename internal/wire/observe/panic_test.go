package observe

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
)

func TestPanicCostsOnlyItsExchange(t *testing.T) {
	panics, models := make(chan error, 3), make(chan string, 4)
	r := NewRecorder(Options{
		Panicked: func(err error) { panics <- err },
		CountTokens: func(text string) int {
			if strings.Contains(text, "counting") {
				panic("in counting")
			}
			return 1
		},
		Sink: func(x *capture.Exchange) {
			if x.Model == "sink" {
				panic("in the sink")
			}
			models <- x.Model
		},
	})
	for _, name := range []string{"decoding", "counting", "sink", "sound"} {
		tap := r.Begin(Request{Method: http.MethodPost, Target: "/v1/completions"})
		tap.RequestBody([]byte(`{"model":"` + name + `"}`))
		tap.RequestDone()
		tap.Head(time.Now(), http.StatusOK, nil)
		if name == "decoding" {
			tap.working.Lock()
			tap.Body(time.Now(), false, make([]byte, 3*pageSize))
			tap.unread.first.used = 1 // the page can no longer be read
			tap.working.Unlock()
			if err := <-panics; !strings.Contains(err.Error(), "pages.go") {
				t.Errorf("no stack in %v", err)
			}
		}
		tap.Body(time.Now(), false, []byte(`{"choices":[{"text":"`+name+`","finish_reason":"stop"}]}`))
		tap.End(time.Now(), Complete, "")
	}
	r.Close()
	if len(panics) != 2 || len(models) != 1 || <-models != "sound" || r.Held() != 0 || r.waiting.Load() != 0 {
		t.Errorf("%d further panics, %d bytes held, %d taps waiting", len(panics), r.Held(), r.waiting.Load())
	}
}
