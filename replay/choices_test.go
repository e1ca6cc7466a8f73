package replay

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/replay/trace"
)

func TestATraceKnowsHowManyChoicesCame(t *testing.T) {
	engine := script(t, func(w http.ResponseWriter, a arrived) {
		if !gjson.Get(a.body, "stream").Bool() {
			say(w, "one choice")
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for i := range gjson.Get(a.body, "came").Int() {
			fmt.Fprintf(w, `data: {"choices":[{"index":%d,"delta":{"content":"a"},"finish_reason":"stop"}]}`+"\n\n", i)
		}
	})
	out := t.TempDir()
	play(t, Options{BaseURL: engine.URL, Out: out, MaxConcurrency: 1}, recorded("a", 0, `{"n":1}`), recorded("b", 0, `{"n":2}`),
		recorded("c", 0, `{"n":3,"stream":true,"came":2}`), recorded("d", 0, `{"n":2,"stream":true,"came":2}`), recorded("e", 0, `{"n":4}`))
	for _, unlinked := range []bool{false, true} {
		tr, err := trace.Open(t.Context(), []string{out}, trace.Options{Unlinked: unlinked})
		if err != nil {
			t.Fatal(err)
		}
		defer tr.Close()
		var got []int
		for r := range tr.Requests() {
			got = append(got, r.Choices)
		}
		if want := []int{0, 1, 2, 0, 1}; !slices.Equal(got, want) {
			t.Errorf("unlinked %v: got %v, want %v", unlinked, got, want)
		}
	}
}
