package observe

import (
	"net/http"
	"testing"

	"github.com/tokentape/tokentape/internal/api/dialect"
)

func TestWatcherFollowsTheRequestsAPIAtAnyTarget(t *testing.T) {
	for _, target := range []string{"/v1/messages", "/custom", "/v1/chat/completions"} {
		r := &Request{Method: http.MethodPost, Target: target, API: dialect.Messages}
		w := Watch(r, http.StatusOK, []byte("Content-Type: text/event-stream\r\n"))
		if !w.Feed([]byte(`data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"Hi"}}` + "\n\n")) {
			t.Errorf("%s: text was taken for a ping", target)
		}
		if w.Feed([]byte(`data: {"type":"ping"}`+"\n\n")) || w.Done() {
			t.Errorf("%s: a ping was taken for work, or for the end", target)
		}
		if w.Feed([]byte(`data: {"type":"message_stop"}` + "\n\n")); !w.Done() {
			t.Errorf("%s: the last frame was missed", target)
		}
		w.Close()
	}
}
