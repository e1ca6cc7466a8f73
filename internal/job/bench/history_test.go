package bench

import (
	"testing"

	"github.com/tokentape/tokentape/internal/api/dialect"
)

func TestHistoryIsLeftOutWhereVLLMLeavesItOut(t *testing.T) {
	for row, want := range map[string]string{
		`{"prompt":"c","history":[["a","b"]]}`:                   "1",
		`{"instruction":"c","output":"d","history":[["a","b"]]}`: "3",
	} {
		o := options(Data{Dataset: Custom, Path: write(t, "p.jsonl", row)}, 1)
		o.Backend = dialect.ChatBackend
		if got := field(t, prepare(t, nil, o), "messages.#"); got != want {
			t.Errorf("%s: %s messages are sent, want %s", row, got, want)
		}
	}
}
