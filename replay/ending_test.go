package replay

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/pause"
)

// stream writes the pieces of an event stream, and then the ping every 20 ms until
// the client leaves.
func stream(w http.ResponseWriter, a arrived, ping string, pieces ...string) {
	w.Header().Set("Content-Type", cmp.Or(w.Header().Get("Content-Type"), "text/event-stream"))
	var out interface {
		io.Writer
		Flush() error
	} = bufio.NewWriter(w)
	if w.Header().Get("Content-Encoding") != "" {
		out = gzip.NewWriter(w)
	}
	for next := pieces; pause.For(a.Context(), 20*ms); next = []string{ping} {
		for _, piece := range next {
			fmt.Fprint(out, piece)
			_ = out.Flush()
			_ = http.NewResponseController(w).Flush()
		}
	}
}

const oneToken = `data: {"choices":[{"delta":{"content":"a"}}]}` + "\n\n"

// These bodies never end, so a replay that waited for them would not either.
func TestTheAPIEndsARequest(t *testing.T) {
	for _, c := range []struct{ target, encoding, body string }{
		{chatPath, "", oneToken + "data: [DO|NE]\n\n"},
		{chatPath, "gzip", oneToken + "|data: [DONE]\n\n"},
		{"/v1/messages", "", `data: {"type":"content_block_delta","delta":{"text":"a"}}` + "\n\n" + `data: {"type":"message_stop"}` + "\n\n"},
		{"/v1/responses", "", `data: {"type":"response.completed","response":{}}` + "\n\n"},
	} {
		engine := script(t, func(w http.ResponseWriter, a arrived) {
			if c.encoding != "" {
				w.Header().Set("Content-Encoding", c.encoding)
			}
			stream(w, a, ": ping\n\n", strings.Split(c.body, "|")...)
		})
		requests := spaced(3, 0)
		for i := range requests {
			requests[i].Target = c.target
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		p, err := playUntil(ctx, t, Options{BaseURL: engine.URL, MaxConcurrency: 1}, traceOf(t, requests...))
		if cancel(); err != nil {
			t.Fatalf("%s: %v", c.target, err)
		}
		p.want(t, 3, capture.OK)
		// The slot was free from the last frame on, and not from when we hung up.
		if first, second := p.exchanges[0], p.exchanges[1]; second.Due.Add(second.Lag.Slot).Sub(first.Start) >= first.Reply.End {
			t.Errorf("%s: a wait of %v for the slot of a request that was cut off after %v", c.target, second.Lag.Slot, first.Reply.End)
		}
	}
}

func TestPingsDoNotHoldOffTheTimeout(t *testing.T) {
	for _, c := range []struct{ contentType, first, ping string }{
		{"", oneToken, ": keep-alive\n\n"},
		{"", oneToken, "event: ping\ndata: {}\n\n"},
		{"", oneToken, `data: {"choices":[]}` + "\n\n"},
		{"", "", `data: {"choices":[{"delta":{"content":""}}]}` + "\n\n"},
		{"application/json", "", "\n"},
	} {
		t.Run(c.ping, func(t *testing.T) {
			t.Parallel()
			engine := script(t, func(w http.ResponseWriter, a arrived) {
				w.Header().Set("Content-Type", c.contentType)
				stream(w, a, c.ping, c.first)
			})
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			p, err := playUntil(ctx, t, Options{BaseURL: engine.URL, Timeout: 300 * ms}, traceOf(t, spaced(1, 0)...))
			if err != nil {
				t.Fatal(err)
			}
			p.want(t, 1, capture.Timeout)
		})
	}
}

func TestTokensHoldOffTheTimeout(t *testing.T) {
	engine := script(t, func(w http.ResponseWriter, a arrived) { stream(w, a, oneToken) })
	request := spaced(1, 0)[0]
	request.HangUp = 2500 * ms
	play(t, Options{BaseURL: engine.URL, Timeout: 2 * time.Second}, request).want(t, 1, capture.Cancelled)
}
