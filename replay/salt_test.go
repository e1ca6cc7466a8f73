package replay

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/replay/trace"
)

const withTools = `{"model":"m","tools":[{"type":"function"}],"messages":[{"role":"user","content":"q"}]}`

func owned(t *testing.T, owner string) *scripted {
	engine := script(t, sayHello)
	engine.get("/v1/models", `{"data":[{"id":"m","owned_by":"`+owner+`","max_model_len":4096}]}`)
	return engine
}

func TestVLLMGetsCacheSaltAndTheSamePrompt(t *testing.T) {
	engine := owned(t, "vllm")
	full := recorded("full", 37, withTools)
	full.Input = capture.Count{Tokens: 4059, Source: capture.FromEngine}
	p := play(t, Options{BaseURL: engine.URL, PinOutput: true, Runs: 2, MaxConcurrency: 1},
		full, recorded("same", 37, withTools), recorded("tenant", 37, `{"cache_salt":"t",`+withTools[1:]))
	var salts []string
	for _, a := range engine.arrivals() {
		if salts = append(salts, gjson.Get(a.body, "cache_salt").Str); texts(a.body) != `["q"]` || gjson.Get(a.body, "max_tokens").Int() != 37 {
			t.Errorf("the engine got %s", a.body)
		}
	}
	if salts[0] == "" || salts[0] != salts[1] || salts[0] == salts[2] || salts[0] == salts[3] || salts[2] == salts[5] || p.runs[0].Warnings != nil {
		t.Errorf("the salts are %q, and the warnings %q", salts, p.runs[0].Warnings)
	}
}

func TestWhatTheSaltLeavesWarmIsNamed(t *testing.T) {
	const image = `{"messages":[{"role":"user","content":[{"type":"image_url"},{"type":"text","text":"q"}]}]}`
	for _, c := range []struct {
		engine     *scripted
		body, says string
		field      bool
	}{
		{owned(t, "llamacpp"), withTools, "could not cover the tools of 1 of 1 request:", false},
		{owned(t, "llamacpp"), image, "audio or an image came first", false},
		{owned(t, "sglang"), withTools, "only cache_salt covers the tools", true},
		{quirks{refuses: []string{"cache_salt"}}.serve(t, "vllm"), withTools, "could not cover the tools", false},
	} {
		play(t, Options{BaseURL: c.engine.URL, Cache: SaltCache}, recorded("a", 0, c.body)).wantWarning(t, c.says)
		if got := c.engine.arrivals()[0].body; !strings.Contains(got, ` q"`) || strings.Contains(got, "cache_salt") != c.field {
			t.Errorf("%s: the engine got %s", c.says, got)
		}
	}
}

func TestTheTagStaysWithinTheContext(t *testing.T) {
	engine := owned(t, "other")
	var requests []trace.Request
	for _, lengths := range [][2]int{{4000, 37}, {4059, 37}, {4090, 6}} {
		r := recorded(fmt.Sprint(lengths), lengths[1], streamedChat)
		r.Input = capture.Count{Tokens: lengths[0], Source: capture.FromEngine}
		requests = append(requests, r)
	}
	p := play(t, Options{BaseURL: engine.URL, PinOutput: true, Cache: SaltCache, MaxConcurrency: 1}, requests...)
	for i, want := range []string{"cap 37, pinned 37, tagged true", "cap 25, pinned 0, tagged true", "cap 6, pinned 6, tagged false"} {
		a := engine.arrivals()[i]
		got := fmt.Sprintf("cap %s, pinned %d, tagged %v", gjson.Get(a.body, "max_tokens"), p.exchanges[i].Origin.Pinned.Tokens, lastTurn(a) != "measured")
		if got != want {
			t.Errorf("%s: got %s, want %s", requests[i].ID, got, want)
		}
	}
	p.wantWarning(t, "1 of 3 requests got a cap a few tokens lower")
	p.wantWarning(t, "1 of 3 requests, for lack of room")
}

func TestInFillerTheSaltTakesThePlaceOfTokens(t *testing.T) {
	const lengths = `{"timestamp":0,"input_length":40,"output_length":2,"hash_ids":[1]}`
	for name, c := range map[string]struct {
		source string
		trace.Options
	}{
		"lengths":       {"-", trace.Options{Stdin: strings.NewReader(lengths)}},
		"random words":  {"random", trace.Options{NumPrompts: 1}},
		"random tokens": {"random", trace.Options{NumPrompts: 1, Tokenizer: "../internal/api/tokenizer/testdata/bytelevel"}},
	} {
		tr, err := trace.Open(t.Context(), []string{c.source}, c.Options)
		if err != nil {
			t.Fatal(err)
		}
		defer tr.Close()
		engine, count := owned(t, "other"), tr.TokenCounter()
		for _, o := range []Options{{}, {Runs: 2}} {
			o.BaseURL, o.CountTokens = engine.URL, count
			if _, err := playUntil(t.Context(), t, o, tr); err != nil {
				t.Fatal(err)
			}
		}
		if count == nil {
			count = func(text string) int { return len(strings.Fields(text)) }
		}
		got := engine.arrivals()
		plain, a, b := lastTurn(got[0]), lastTurn(got[1]), lastTurn(got[2])
		if count(a) != count(plain) || count(b) != count(plain) || a[:40] == b[:40] || a[:40] == plain[:40] || !strings.HasSuffix(a, plain[60:]) {
			t.Errorf("%s: %d tokens became %d and %d:\n%.80q\n%.80q\n%.80q", name, count(plain), count(a), count(b), plain, a, b)
		}
	}
}
