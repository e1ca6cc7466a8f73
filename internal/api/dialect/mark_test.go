package dialect

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestMarkAddsOnlyItsWords(t *testing.T) {
	alphabet := []string{"a", " ", `\"`, `\\`, `\n`, "é", `\u00e9`, `\ud83d\ude00`, `\uD83D`, `\udc00\u0041`, "u", "😀"}
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		raw := "x"
		for range random.IntN(12) {
			raw += alphabet[random.IntN(len(alphabet))]
		}
		body := `{"messages": [{"role":"user", "content":"` + raw + `"}]}`
		var before, after string
		marked := Chat.Mark([]byte(body), "MARK", func(r Request) []Place {
			text := r.Turns[0].Text()
			at := random.IntN(len(text) + 1)
			for at < len(text) && !utf8.RuneStart(text[at]) {
				at++
			}
			before, after = text[:at], text[at:]
			return []Place{{At: at}}
		})
		r, err := Chat.ReadRequest("", marked)
		if err != nil || !json.Valid(marked) {
			t.Fatalf("%s: %v", marked, err)
		}
		if got := r.Turns[0].Text(); got != before+" MARK"+after && got != before+"MARK "+after {
			t.Errorf("%s: got %q, want the mark between %q and %q", raw, got, before, after)
		}
		if strings.NewReplacer(" MARK", "").Replace(string(marked)) != body && strings.Replace(string(marked), "MARK ", "", 1) != body {
			t.Errorf("%s became %s", body, marked)
		}
	}
}

func TestMarkChangesOnlyDescriptionsOfTools(t *testing.T) {
	const tools = `[{"name":"a b","description":"Say \"description\": \"x\" twice","parameters":{"description": {"description": ""}}}]`
	for at := range len(tools) {
		marked := Messages.Mark([]byte(`{"tools":`+tools+`,"messages":[]}`), "MARK", func(Request) []Place { return []Place{{Turn: InTools, At: at}} })
		var got struct {
			Tools []struct {
				Name, Description string
				Parameters        struct{ Description struct{ Description string } }
			}
		}
		if err := json.Unmarshal(marked, &got); err != nil {
			t.Fatalf("%s: %v", marked, err)
		}
		if tool := got.Tools[0]; tool.Name != "a b" || !strings.Contains(tool.Description+tool.Parameters.Description.Description, "MARK") {
			t.Errorf("at %d: %s", at, marked)
		}
	}
}
