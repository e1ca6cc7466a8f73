package sim

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokentape/tokentape/capture"
)

// recorded has a chunk every 30 ms.
func recorded(body string, outcome capture.Outcome, chunks ...string) *capture.Exchange {
	x := &capture.Exchange{
		Outcome: outcome,
		Request: capture.Request{Method: http.MethodPost, Target: "/v1/x", Body: []byte(body), Size: int64(len(body))},
		Reply:   capture.Reply{Status: http.StatusOK, Head: ms, Header: []capture.Header{{Name: "Content-Type", Value: "text/event-stream"}}},
	}
	for _, chunk := range chunks {
		x.Reply.End += 30 * ms
		x.Reply.Chunks = append(x.Reply.Chunks, capture.Chunk{At: x.Reply.End, Size: len(chunk)})
		x.Reply.Body, x.Reply.Size = append(x.Reply.Body, chunk...), x.Reply.Size+int64(len(chunk))
	}
	return x
}

func playbackOf(exchanges ...*capture.Exchange) (*Playback, error) {
	return NewPlayback(func(yield func(*capture.Exchange, error) bool) {
		for _, x := range exchanges {
			if !yield(x, nil) {
				return
			}
		}
	})
}

func TestPlayback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		partial := recorded(`{"a":3}`, capture.OK, "half")
		partial.Lost.ReplyBody = true
		unfinished := recorded(`{"a":5}`, capture.Truncated, "early")
		unfinished.ErrorType = "unfinished"
		p, err := playbackOf(
			unfinished,
			recorded(`{"a":1,"b":"é"}`, capture.OK, "one\xff", "two"),
			recorded(`{"a":1,"b":"é"}`, capture.OK, "again"),
			recorded(`{"a":2}`, capture.Truncated, "cut"),
			partial,
		)
		if err != nil {
			t.Fatal(err)
		}
		defer p.Close()

		r := post(t.Context(), p, "/v1/x?key=1", `{"b": "\u00e9", "a": 1}`)
		if !slices.Equal(r.writes, []string{"one\xff", "two"}) || !slices.Equal(r.times, []time.Duration{30 * ms, 60 * ms}) ||
			r.cut || r.Header().Get("Content-Type") != "text/event-stream" {
			t.Errorf("played %q at %v with %v", r.writes, r.times, r.Header())
		}
		if r := post(t.Context(), p, "/v1/x", `{"a":1,"b":"é"}`); r.Body.String() != "again" {
			t.Errorf("the repeat got %q", r.Body)
		}
		if r := post(t.Context(), p, "/v1/x", `{"a":2}`); r.Body.String() != "cut" || !r.cut {
			t.Errorf("a truncated reply gave %q, broken: %v", r.Body, r.cut)
		}
		if r := post(t.Context(), p, "/v1/x", `{"a":5}`); r.Body.String() != "early" || r.cut || r.Header().Get("Content-Length") != "5" {
			t.Errorf("a body that ended cleanly gave %q with %v, broken: %v", r.Body, r.Header(), r.cut)
		}
		for unknown, why := range map[string]string{`{"a":3}`: "not all of its reply", `{"a":4}`: "the capture holds no POST /v1/x"} {
			if r := post(t.Context(), p, "/v1/x", unknown); r.Code != http.StatusNotFound || !strings.Contains(r.Body.String(), why) {
				t.Errorf("%s gave %d: %s", unknown, r.Code, r.Body)
			}
		}
	})
}

func TestUploadsMatchWhateverTheirBoundary(t *testing.T) {
	key := func(boundary, clip string) [32]byte {
		body := "--" + boundary + "\r\nContent-Disposition: form-data; name=file\r\n\r\n" + clip + "\r\n--" + boundary + "--\r\n"
		return requestKey("POST", "/v1/audio/transcriptions", "multipart/form-data; boundary="+boundary, []byte(body))
	}
	if key("abc", "clip") != key("wxyz", "clip") || key("abc", "clip") == key("abc", "other") {
		t.Error("the key must depend on the clip and not on the boundary")
	}
}

func TestShapesCannotBePlayed(t *testing.T) {
	x := recorded(`{}`, capture.OK, "text")
	x.Request.Body, x.Reply.Body = nil, nil
	if _, err := playbackOf(x); err == nil || !strings.Contains(err.Error(), "--record full") {
		t.Errorf("got %v", err)
	}
}
