package dialect

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestParallelCallsThatTakeTurnsKeepTheirArguments(t *testing.T) {
	for _, form := range []struct {
		api *Dialect
		// Both take the call's index first. begin then takes its id and name, and more a piece of its arguments.
		begin, more string
	}{
		{
			Chat, `{"choices":[{"delta":{"tool_calls":[{"index":%d,"id":%q,"function":{"name":%q}}]}}]}`,
			`{"choices":[{"delta":{"tool_calls":[{"index":%d,"function":{"arguments":%q}}]}}]}`,
		},
		{
			Messages, `{"type":"content_block_start","index":%d,"content_block":{"type":"tool_use","id":%q,"name":%q,"input":{}}}`,
			`{"type":"content_block_delta","index":%d,"delta":{"type":"input_json_delta","partial_json":%q}}`,
		},
		{
			Responses, `{"type":"response.output_item.added","output_index":%d,"item":{"type":"function_call","call_id":%q,"name":%q}}`,
			`{"type":"response.function_call_arguments.delta","output_index":%d,"delta":%q}`,
		},
	} {
		d := form.api.NewDecoder(headOf(200, eventStream), true)
		feed := func(format string, args ...any) { d.Feed([]byte(sse(fmt.Sprintf(format, args...)))) }
		feed(form.begin, 0, "a", "weather")
		feed(form.more, 0, `{"city"`)
		feed(form.begin, 1, "b", "time")
		feed(form.more, 0, `:`)
		feed(form.more, 1, `{"zone":`)
		feed(form.more, 0, `"Os`)
		feed(form.more, 0, `lo"}`)
		feed(form.more, 1, `"UTC"}`)
		r := d.Reply()
		want := []string{"weather", "time", "a", "b", `{"city":"Oslo"}`, `{"zone":"UTC"}`}
		if got := slices.Concat(r.Calls, r.CallIDs, r.Arguments); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", form.api.Name(), got, want)
		}

		const long = 100_000
		feed(form.more, 1, strings.Repeat("x", long))
		before := d.Held()
		if d.DropText(); before-d.Held() < 2*long {
			t.Errorf("%s: dropping the text freed %d bytes of the count, though it was held twice", form.api.Name(), before-d.Held())
		}
	}
}
