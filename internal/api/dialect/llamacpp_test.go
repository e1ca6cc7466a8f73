package dialect

import (
	"bytes"
	"io"
	"net/http"
	"testing"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// A real engine must accept what WriteRequest builds and obey what Pin adds.
func TestRequestsOnLlamaCpp(t *testing.T) {
	url := testenv.Llama(t)
	text := func(role, text string) Turn { return Turn{Role: role, Parts: []Part{{Kind: Text, Text: text}}} }
	conversation := []Turn{text("system", "Be brief."), text("user", "Hi"), text("assistant", "Yes?"), text("user", "Go on")}
	for d, turns := range map[*Dialect][]Turn{
		Chat: conversation, Responses: conversation, Messages: conversation,
		Completions: {{Parts: []Part{{Kind: TokenIDs, IDs: []int{400, 401}}}}}, LlamaCpp: {text("", "Hi")},
	} {
		for _, stream := range []string{"true", "false"} {
			contentType, body, err := d.WriteRequest(Request{Model: "tiny", Turns: turns}, Settings{"stream": []byte(stream)})
			if err != nil {
				t.Fatal(err)
			}
			// Unpinned, this bias ends the reply at its first token.
			biased := parseObject(string(body)).set("logit_bias", `{"2":100}`).bytes()
			if _, pinned := d.Pin(biased, Length{Tokens: 7}, Support{Engine: LlamaCppEngine}); pinned.Forced {
				body = biased
			}
			body, _ = d.Pin(body, Length{Tokens: 7}, Support{Engine: LlamaCppEngine})
			body, _ = d.Salt(body, Salt{Tag: "tag "})

			req, _ := http.NewRequest(http.MethodPost, url+d.Path(), bytes.NewReader(body))
			req.Header.Set("Content-Type", contentType)
			req.Close = true // llama.cpp closes after a stream without saying so
			resp, err := http.DefaultClient.Do(req)
			if err != nil {
				t.Fatal(err)
			}
			answer, err := io.ReadAll(resp.Body)
			resp.Body.Close()
			r := d.ReadReply(resp.StatusCode, resp.Header.Get("Content-Type"), answer)
			if err != nil || r.Failed || !r.Closed || r.Output != tokens(7) || !known(r.Input) || r.Streamed != (stream == "true") {
				t.Errorf("%s gave %+v (%v)", body, r, err)
			}
		}
	}
}

// With fewer free slots than prompts, one answer ends before the next begins.
func TestLlamaCppGoesOnAfterAStop(t *testing.T) {
	d := LlamaCpp.NewWatcher(&capture.Reply{Status: http.StatusOK})
	d.Feed([]byte(`data: {"index":0,"content":"a","stop":false}` + "\n\n" + `data: {"index":0,"content":"","stop":true}` + "\n\n"))
	if d.Closed() {
		t.Error("a sender would hang up after the first answer")
	}
	d.Feed([]byte(`data: {"index":1,"content":"a","stop":false}` + "\n\n"))
	if r := d.Reply(); r.Closed || r.Finished {
		t.Errorf("the second answer is open, yet the reply is whole: %+v", r)
	}
}
