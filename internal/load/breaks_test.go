package load

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/api/shape"
	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// prose returns so many bytes of made-up words, the same for a seed.
func prose(seed, size int) string {
	random := rand.New(rand.NewPCG(uint64(seed), 17))
	var text []byte
	for len(text) < size {
		for range 1 + random.IntN(9) {
			text = append(text, byte('a'+random.IntN(26)))
		}
		text = append(text, ' ')
	}
	return string(text[:size])
}

// messagesOf takes roles and texts in turn.
func messagesOf(pairs ...string) string {
	var list []string
	for pair := range slices.Chunk(pairs, 2) {
		list = append(list, fmt.Sprintf(`{"role":%q,"content":%q}`, pair[0], pair[1]))
	}
	return "[" + strings.Join(list, ",") + "]"
}

func chatOf(pairs ...string) string { return `{"model":"m","messages":` + messagesOf(pairs...) + `}` }

// traceOfBodies counts a token for four bytes of a body.
func traceOfBodies(t testing.TB, form Form, target string, n int, body func(i int) string) *Trace {
	t.Helper()
	requests := make([]*Request, n)
	taker := shape.NewTaker(nil, nil)
	for i := range requests {
		r, data := &Request{Fields: Fields{ID: fmt.Sprint("r", i), Target: target, Header: JSONHeader}}, []byte(body(i))
		r.Input.Tokens = len(data) / 4
		if form == Shaped {
			s, err := taker.Take(shape.Source{Request: r.open(data)})
			if err != nil {
				t.Fatal(err)
			}
			data, _ = json.Marshal(s)
		}
		r.Body, requests[i] = HeldBody(form, data), r
	}
	trace, err := New(t.Context(), func(yield func(*Request, error) bool) {
		for _, r := range requests {
			if !yield(r, nil) {
				return
			}
		}
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return trace
}

func breaksOf(t *testing.T, form Form, target string, n int, body func(i int) string) []prefix.Break {
	t.Helper()
	found, err := traceOfBodies(t, form, target, n, body).PrefixBreaks(t.Context(), false)
	if err != nil {
		t.Fatal(err)
	}
	return found.Places
}

func placesOf(breaks []prefix.Break) string {
	var places []string
	for _, b := range breaks {
		place := fmt.Sprint(b.Cause, " ", b.Path)
		if b.Byte >= 0 && !b.ByLengths {
			place += fmt.Sprint(" ", b.Byte)
		}
		places = append(places, place+b.Example.Text+b.Earlier.Text)
	}
	return strings.Join(places, "; ")
}

const chatPath = "/v1/chat/completions"

// stamped is a system prompt whose minutes begin at byte 212, and count up.
func stamped(i int) string {
	return prose(1, 197) + fmt.Sprintf(" 2026-03-01 12:%02d:00 ", i) + prose(2, 2000)
}

// history is that of the i-th request of four interleaved conversations.
func history(i int) (pairs []string) {
	for turn := range 2*(i/4) + 1 {
		seed := 1000*(1+i%4) + turn
		pairs = append(pairs, []string{"user", "assistant"}[turn%2], prose(seed, 200+seed*37%400))
	}
	return pairs
}

func TestPrefixBreaks(t *testing.T) {
	question := func(i int) string { return prose(100+i, 80+i*7%90) }
	withSystem := func(system func(int) string) func(int) string {
		return func(i int) string { return chatOf("system", system(i), "user", question(i)) }
	}
	withTools := func(shuffleTools, shuffleKeys bool, comma func(int) string) func(int) string {
		return func(i int) string {
			random := rand.New(rand.NewPCG(uint64(i), 1))
			var tools []string
			for j := range 8 {
				keys := []string{`"path":{"type":"string"}`, `"line":{"type":"integer"}`, `"all":{"type":"boolean"}`}
				if shuffleKeys {
					random.Shuffle(len(keys), func(a, b int) { keys[a], keys[b] = keys[b], keys[a] })
				}
				tools = append(tools, fmt.Sprintf(`{"type":"function","function":{"name":"t%d","description":%q,"parameters":{"properties":{%s}}}}`,
					j, prose(50+j, 100+20*j), strings.Join(keys, ",")))
			}
			if shuffleTools {
				random.Shuffle(len(tools), func(a, b int) { tools[a], tools[b] = tools[b], tools[a] })
			}
			return `{"tools":[` + strings.Join(tools, comma(i)) + `],"messages":` + messagesOf("system", prose(1, 300), "user", question(i)) + `}`
		}
	}
	comma := func(int) string { return "," }
	inAPI := func(format string) func(int) string {
		return func(i int) string { return fmt.Sprintf(format, stamped(i), question(i)) }
	}
	const first = "changed messages[0].content"
	for _, c := range []struct {
		name, target  string
		body          func(int) string
		exact, shaped string // "-" is not tried
	}{
		{"timestamp", chatPath, withSystem(stamped), first + " 212", first},
		{"timestamp in a short prompt", chatPath, withSystem(func(i int) string { return stamped(i)[200:450] }), first + " 12", first},
		{"timestamp in text that repeats", chatPath, withSystem(func(i int) string { return stamped(i)[200:218] + strings.Repeat("Be brief and kind. ", 80) }), first + " 12", first},
		{"timestamp in Chinese", chatPath, withSystem(func(i int) string { return stamped(i)[200:218] + strings.Repeat("请简短地回答问题。", 80) }), first + " 12", first},
		{"user name", chatPath, withSystem(func(i int) string { return "User: " + prose(i, 4+i%13) + ". " + prose(2, 3000) }), first + " 6", first},
		{"timestamp before a history", chatPath, func(i int) string {
			return chatOf(append([]string{"system", stamped(i)[:218]}, history(i)...)...)
		}, first + " 212", first},
		{"two applications", chatPath, withSystem(func(i int) string {
			return []string{stamped(i), prose(3, 700) + fmt.Sprintf("%02d", i) + prose(4, 900)}[i%2]
		}), first + " 212; " + first + " 700", first + "; " + first},
		{"tool order", chatPath, withTools(true, false, comma), "tool_order tools", "changed tools or messages[0].content"},
		{"key order", chatPath, withTools(false, true, comma), "key_order tools", "changed tools or messages[0].content"},
		{"trimmed history", chatPath, func(i int) string {
			h := history(i)
			return chatOf(append([]string{"system", prose(1, 300)}, h[max(0, len(h)-18):]...)...)
		}, "trimmed messages[1].content", "trimmed messages[1].content"},
		{"rewritten history", chatPath, func(i int) string {
			h := history(i)
			for j := 3; j < len(h)-16; j += 4 {
				h[j] = "[left out]"
			}
			return chatOf(h...)
		}, "changed messages[*].content 0", "changed messages[*].content"},
		{"parts", chatPath, inAPI(`{"messages":[{"role":"system","content":[{"type":"text","text":"Hi."},{"type":"text","text":%q}]},{"role":"user","content":%q}]}`),
			"changed messages[0].content[1].text 212", first},
		{"Messages", "/v1/messages", inAPI(`{"system":[{"type":"text","text":%q}],"messages":[{"role":"user","content":%q}]}`), "changed system[0].text 212", "changed system"},
		{"Responses", "/v1/responses", inAPI(`{"instructions":%q,"input":%q}`), "changed instructions 212", "changed instructions"},
		{"Responses items", "/v1/responses", inAPI(`{"input":[{"role":"developer","content":%q},{"role":"user","content":%q}]}`), "changed input[0].content 212", "changed input[*]"},
		{"stateful", "/v1/responses", inAPI(`{"previous_response_id":"p","instructions":%q,"input":%q}`), "changed instructions 212", "changed instructions"},
		{"Ollama chat", "/api/chat", withSystem(stamped), first + " 212", first},
		{"Ollama generate", "/api/generate", inAPI(`{"system":%q,"prompt":%q}`), "changed system 212", "changed system"},
		{"completions", "/v1/completions", inAPI(`{"prompt":"%s%s"}`), "changed prompt 212", "changed prompt"},
		{"TGI", "/generate", inAPI(`{"inputs":"%s%s"}`), "changed inputs 212", "changed prompt"},

		{"other questions", chatPath, withSystem(func(int) string { return stamped(0) }), "", ""},
		{"timestamp last", chatPath, withSystem(func(i int) string { return stamped(i)[:218] }), "", ""},
		{"other system prompts", chatPath, withSystem(func(i int) string { return prose(i, 400+i*7%23) }), "", ""},
		{"conversations", chatPath, func(i int) string { return chatOf(history(i)...) }, "", ""},
		{"one closing line", chatPath, func(i int) string { return chatOf("user", prose(i, 900)+prose(-1, 200)) }, "", ""},
		{"other models", chatPath, func(i int) string { return strings.Replace(withSystem(stamped)(i), `"m"`, fmt.Sprintf(`"m%d"`, i), 1) }, "", ""},
		{"spacing of tools", chatPath, withTools(false, false, func(i int) string { return "," + strings.Repeat(" ", i) }), "", "-"},
		{"Claude Code's billing line", "/v1/messages", func(i int) string {
			return fmt.Sprintf(`{"system":"x-anthropic-billing-header: cch=%d;\n%s","messages":[]}`, i, prose(1, 900))
		}, "", "-"},
	} {
		for form, want := range map[Form]string{Exact: c.exact, Shaped: c.shaped} {
			if want == "-" {
				continue
			}
			if got := placesOf(breaksOf(t, form, c.target, 40, c.body)); got != want {
				t.Errorf("%s, form %d: got %q, want %q", c.name, form, got, want)
			}
		}
	}
}

func TestABreakCostsWhatFollowsIt(t *testing.T) {
	body := func(i int) string { return chatOf("system", stamped(i), "user", prose(100+i, 2218)) }
	for _, form := range []Form{Exact, Shaped} {
		// All but the first request lose 2,000 of their 4,436 bytes.
		b, want := breaksOf(t, form, chatPath, 40, body)[0], 39.0/40*2000/4436
		if b.Requests != 39 || math.Abs(b.Share-want) > 0.015 || b.Byte > 212 || b.Byte < 112 || b.Example.ID != "r1" || b.Earlier.ID != "r0" {
			t.Errorf("form %d: got %+v, want a share of %.3f", form, b, want)
		}
		// With only two values, each is cached after its first time.
		if got := breaksOf(t, form, chatPath, 40, func(i int) string { return chatOf("system", stamped(i%2), "user", prose(100+i, 99)) }); got != nil {
			t.Errorf("form %d: two values gave %+v", form, got)
		}
	}
}

func TestBreaksInTokens(t *testing.T) {
	ids := func(i int) string {
		list := rand.New(rand.NewPCG(1, 1)).Perm(200)
		list[5] = 1000 + i
		text, _ := json.Marshal(list)
		return string(text)
	}
	inIDs := breaksOf(t, Exact, "/v1/completions", 10, func(i int) string { return `{"prompt":` + ids(i) + `}` })
	inFiller := breaksOf(t, Filled, "/v1/completions", 10, func(i int) string {
		return `{"backend":"openai","tokens":3200,"block_tokens":16,"hash_ids":` + ids(i) + `}`
	})
	if len(inIDs) != 1 || inIDs[0].Token != 5 || len(inFiller) != 1 || inFiller[0].Token != 80 || inFiller[0].Tokens != 9*194*16 {
		t.Errorf("got %+v in token ids, and %+v in filler", inIDs, inFiller)
	}
}

func TestBreaksQuoteOnRequestAndStopAtTheBudget(t *testing.T) {
	trace := traceOfBodies(t, Exact, chatPath, 40, func(i int) string { return chatOf("system", stamped(i)) })
	found, err := trace.prefixBreaks(t.Context(), true, 20_000)
	if err != nil || !found.Partial || found.Requests > 9 || len(found.Places) != 1 {
		t.Fatalf("got %+v, %v", found, err)
	}
	if b := found.Places[0]; !strings.Contains(b.Example.Text, "12:01:00") || !strings.Contains(b.Earlier.Text, "12:00:00") {
		t.Errorf("got %+v", b)
	}
}

func TestBreaksInPublishedData(t *testing.T) {
	open := func(name string) *Trace {
		b, err := NewBuilder(t.Context(), Options{EveryTurn: true, Model: "m", Backend: "openai-chat", NumPrompts: 600, NoOversample: true})
		if err == nil {
			err = b.AddDataset(t.Context(), name, testenv.Data(t, name))
		}
		if err != nil {
			t.Fatal(err)
		}
		trace, err := b.Trace(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { trace.Close() })
		return trace
	}
	if found, err := open("traces/mooncake/conversation_trace.jsonl").PrefixBreaks(t.Context(), false); err != nil || found.Places != nil || found.Requests == 0 || !found.Filler {
		t.Errorf("Mooncake: got %+v, %v", found, err)
	}
	for _, name := range []string{"sharegpt/derived/sharegpt_v3_500.json", "prompts/mt_bench_question.jsonl"} {
		var bodies []string
		if err := open(name).Each(t.Context(), func(r *Request) error {
			body, err := r.Body.Bytes()
			bodies = append(bodies, string(body))
			return err
		}); err != nil {
			t.Fatal(err)
		}
		for _, form := range []Form{Exact, Shaped} {
			if got := breaksOf(t, form, chatPath, len(bodies), func(i int) string { return bodies[i] }); got != nil {
				t.Errorf("%s, form %d: got %+v", name, form, got)
			}
			got := breaksOf(t, form, chatPath, len(bodies), func(i int) string {
				system := fmt.Sprintf(`"messages":[{"role":"system","content":"%s%05d %s"},`, prose(1, 100), i, prose(2, 600))
				return strings.Replace(bodies[i], `"messages":[`, system, 1)
			})
			if len(got) != 1 || got[0].Path != "messages[0].content" || got[0].Requests < len(bodies)*95/100 {
				t.Errorf("%s with an id, form %d: got %+v in %d requests", name, form, got, len(bodies))
			}
		}
	}
}

// FuzzPrefixBreaks checks that no prompts lose more than they have.
func FuzzPrefixBreaks(f *testing.F) {
	for seed := range 30 {
		f.Add(prose(seed, seed*seed), prose(seed+1, seed%7), prose(seed+2, 60*seed), uint8(seed))
	}
	f.Fuzz(func(t *testing.T, a, b, c string, order uint8) {
		random := rand.New(rand.NewPCG(uint64(order), 0))
		texts := []string{a, b, c, "", a + c, b + c}
		body := func(int) string {
			var list []map[string]string
			for range 1 + random.IntN(5) {
				list = append(list, map[string]string{"role": []string{"system", "user"}[random.IntN(2)], "content": texts[random.IntN(len(texts))]})
			}
			text, _ := json.Marshal(map[string]any{"messages": list})
			return string(text)
		}
		for _, form := range []Form{Exact, Shaped} {
			share := 0.0
			for _, b := range breaksOf(t, form, chatPath, 30, body) {
				share += b.Share
			}
			if !(share >= 0 && share < 1) {
				t.Errorf("form %d lost a share of %v", form, share)
			}
		}
	})
}

func BenchmarkPrefixBreaks(b *testing.B) {
	body := func(i int) string { return chatOf("system", stamped(i), "user", prose(100+i, 2000)) }
	trace := traceOfBodies(b, Exact, chatPath, 1000, body)
	b.SetBytes(int64(1000 * len(body(0))))
	for b.Loop() {
		if _, err := trace.PrefixBreaks(b.Context(), false); err != nil {
			b.Fatal(err)
		}
	}
}
