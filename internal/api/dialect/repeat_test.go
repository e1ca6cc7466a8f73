package dialect

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Each stream is of frames that are mostly alike, and now and then differ in
// something that the shortcut must not take for text.
func TestRepeatsAreReadAsIfParsed(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	mostly := func(usual string, others ...string) string {
		if r.IntN(8) > 0 {
			return usual
		}
		return others[r.IntN(len(others))]
	}
	frame := func() string {
		text := mostly(fmt.Sprint("w", r.IntN(3)), "", `\"`, `\\`, `a\n\u00e9`, `\`, `\\","x":"`, `a","reasoning":"b`, `a"},"finish_reason":"stop","x":{"y":"`)
		return fmt.Sprintf(`{"choices":[{"index":%s,"delta":{"%s":"%s"},"finish_reason":%s}%s],"usage":%s%s}`,
			mostly("0", "1", "2"), mostly("content", "reasoning", "role"), text, mostly("null", `"stop"`, `"abort"`),
			mostly("", `,{"index":1,"delta":{"content":"x"}}`),
			mostly("null", `{"prompt_tokens":3,"completion_tokens":2}`, `{"prompt_tokens":4,"completion_tokens":5}`, `{"prompt_tokens":6}`),
			mostly("", `,"error":{"message":"x"}`, `,"timings":{"predicted_n":7}`, `,"timings":{"cache_n":1,"prompt_n":1}`))
	}
	testRepeats(t, Chat, frame)
	testRepeats(t, Chat, func() string {
		return fmt.Sprintf(`{"choices":[{"delta":{"tool_calls":[{"function":{%s"arguments":"%s"}}]}}]}`,
			mostly("", `"name":"f",`), mostly(fmt.Sprint(r.IntN(3)), "", `\"`, `a","name":"g`))
	})
	testRepeats(t, Messages, func() string {
		return fmt.Sprintf(`{"type":"content_block_delta","delta":{%s:"%s"}}`,
			mostly(`"type":"text_delta","text"`, `"type":"thinking_delta","thinking"`, `"type":"input_json_delta","partial_json"`),
			mostly(fmt.Sprint(r.IntN(3)), "", `\t`, `a","name":"g`))
	})
}

func testRepeats(t *testing.T, api *Dialect, frame func() string) {
	t.Helper()
	head, shortcuts := headOf(200, eventStream), 0
	for range 300 {
		short, parsing := api.NewDecoder(head, true), api.NewDecoder(head, true)
		for range 20 {
			f := frame()
			if _, ok := short.repeat.match(f); ok {
				shortcuts++
			}
			parsing.repeat = repeat{}
			got := fmt.Sprint(short.Feed([]byte(sse(f))), short.Reply())
			if want := fmt.Sprint(parsing.Feed([]byte(sse(f))), parsing.Reply()); got != want {
				t.Fatalf("after %s:\n%s", f, cmp.Diff(want, got))
			}
		}
	}
	if shortcuts < 1000 {
		t.Errorf("only %d frames took the shortcut", shortcuts)
	}
}
