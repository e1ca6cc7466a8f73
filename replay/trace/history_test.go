package trace

import (
	"testing"

	"github.com/tidwall/gjson"
)

func TestHistoryIsSentWithItsPrompt(t *testing.T) {
	rows := file(t, "rows", `{"system":"s","instruction":"c","output":"d","history":[["a","b"]]}`)
	equal(t, column(open(t, Options{}, rows), func(r *Request) string {
		return gjson.Get(textOf(r), "messages.#.content").Raw
	}), []string{`["s","a","b","c"]`})
}

func TestReasoningCountsTowardsAReply(t *testing.T) {
	const question = `{"messages":[{"role":"user","content":"Name a river."},{"role":"assistant",`
	caps := column(open(t, Options{}, file(t, "rows",
		question+`"reasoning_content":"There are a great many of them to choose from. ","content":"The Nile."}]}`,
		question+`"content":"There are a great many of them to choose from. The Nile."}]}`)), capOf)
	equal(t, caps[0], caps[1])
}
