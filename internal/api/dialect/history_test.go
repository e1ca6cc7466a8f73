package dialect

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func FuzzReadLong(f *testing.F) {
	f.Add([]byte(`{"system":"s","messages":[{"role":"user", "content":"long enough a\n\"b\" \\"} ,{"role":"tool","tool_call_id":"1","content":"\u00e9"},{"content":[{"type":"text","text":"x"}]}],"n":2}`))
	f.Add([]byte("{\"messages\":[{\"role\":\"user\",\"content\":\"a raw \t tab in the text\"}]}"))
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, d := range []*Dialect{Chat, Messages, OllamaChat} {
			if got, ok := d.readLong(body); ok {
				want, err := d.read(string(body))
				if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Request{}, Part{})); err != nil || diff != "" {
					t.Fatalf("%s: %v\n%s", d.name, err, diff)
				}
			}
		}
	})
}
