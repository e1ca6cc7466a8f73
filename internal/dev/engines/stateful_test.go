package engines

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"
)

// replayStateful replays three stateful turns that another engine answered, and checks
// by the engine's counts that each prompt holds the one before it.
func (e target) replayStateful(t *testing.T) result {
	var replies atomic.Int64
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"id":"resp_%d","status":"completed","output":[{"type":"message","id":"msg_1","content":[{"type":"output_text","text":"Noted."}]}]}`, replies.Add(1))
	}))
	defer other.Close()
	const words = 40
	replayed := e.send(t, "replay", target{e.binary, other.URL}.record(t, func(url string) {
		turn := object{"instructions": "Be brief.", "input": strings.Repeat(" river", words), "max_output_tokens": 16}
		for range 3 {
			turn["previous_response_id"] = gjson.GetBytes(post(t, url+"/v1/responses", turn).reply, "id").Str
		}
	}).dir)
	for i, x := range replayed.exchanges[1:] {
		if before := replayed.exchanges[i].Usage.Input.Tokens; x.Usage.Input.Tokens < before+words {
			t.Errorf("a prompt of %d tokens followed one of %d: %s", x.Usage.Input.Tokens, before, x.Request.Body)
		}
	}
	return replayed
}

func (e target) vllmStoring(t *testing.T) {
	replayed := e.replayStateful(t)
	for i, x := range replayed.exchanges[1:] {
		if want := gjson.GetBytes(replayed.exchanges[i].Reply.Body, "id").Str; gjson.GetBytes(x.Request.Body, "previous_response_id").Str != want {
			t.Errorf("%s does not continue %s; warnings: %s", x.Request.Body, want, replayed.warnings())
		}
	}
}

func (e target) checkRebuilt(t *testing.T, warning string) {
	if replayed := e.replayStateful(t); !strings.Contains(replayed.warnings(), warning) {
		t.Errorf("no warning says that the engine %s: %s", warning, replayed.warnings())
	}
}
