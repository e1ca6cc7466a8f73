package content

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// FuzzSkimming holds the two shortcuts through a request to what parsing it gives.
func FuzzSkimming(f *testing.F) {
	for _, seed := range []string{
		`{"messages":[{"role":"user","content":"a \"b\" \\"} , {"role":"assistant","tool_calls":[{"function":{"name":"f","arguments":"{}"}}]}],"tools":[{"a":1}],"model":"m\u00e9"}`,
		`{"system":"be brief","messages":[{"role":"user","content":[{"type":"text","text":"x]"},{"type":"image"}]}],"a":{"model":"no"}}`,
		`{"instructions":"i","input":[{"type":"reasoning","summary":[]},{"type":"function_call","name":"f","arguments":"1"},{"type":"function_call_output","output":"o"},{"role":"user","content":"hi"},{"type":"item_reference"}]}`,
		`{"messages":[{}],"model":1}`, `{"messages":[{"role":"user"},],"mod\u0065l":"m"}`, `{"messages":[{"role":"user","content":"x"}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, api := range []*dialect.Dialect{dialect.Chat, dialect.Messages, dialect.Responses, dialect.OllamaChat} {
			p, want := NewPrompts(nil), Counter(nil).Prompt(Open(api, nil, body))
			for range 2 {
				if sum, ok := p.sum(api, body); ok && p.count.total(sum) != want {
					t.Fatalf("%s: got %+v, want %+v", api.Name(), p.count.total(sum), want)
				}
			}
		}
		got := dialect.Chat.Model("", body)
		if want := gjson.GetBytes(body, "model").Str; json.Valid(body) && len(want) < 100 && got != want {
			t.Fatalf("got the model %q, want %q", got, want)
		}
	})
}

func TestAHistoryIsCountedOnce(t *testing.T) {
	seen := 0
	p := NewPrompts(func(text string) int {
		seen += len(text)
		return len(text)
	})
	history := `{"role":"user","content":"` + strings.Repeat("x", minRemembered) + `"}`
	for turn, want := range []int{minRemembered, minRemembered + 3} {
		body := `{"messages":[` + history + strings.Repeat(`,{"role":"user","content":"new"}`, turn) + `]}`
		if got := p.Count(Open(dialect.Chat, nil, []byte(body))); got.Tokens != want || seen != want {
			t.Errorf("turn %d: %d tokens after reading %d bytes, want %d", turn, got.Tokens, seen, want)
		}
	}
}

func TestZstdRequestsInflateWithinTheLimit(t *testing.T) {
	plain := bytes.Repeat([]byte("0123456789"), 100_000)
	z, _ := zstd.NewWriter(nil)
	packed, header := z.EncodeAll(plain, nil), []capture.Header{{Name: "Content-Encoding", Value: "zstd"}}
	if r := OpenWithin(nil, header, packed, int64(len(plain))-1); !errors.Is(r.Err, ErrTooLarge) {
		t.Errorf("past the limit: %v", r.Err)
	}
	if r := Open(nil, header, packed[:len(packed)-1]); r.Err == nil {
		t.Error("a body that is cut short was read")
	}
	if r := OpenWithin(nil, header, packed, int64(len(plain))); !bytes.Equal(r.Body, plain) {
		t.Errorf("at the limit: %v", r.Err)
	}
}
