package replay

import (
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
)

func TestGreedyReplaysSendTheSameBodies(t *testing.T) {
	const plain = `{"model":"m","stream":true,"messages":[{"role":"user","content":"measured"}],"temperature":0,"seed":1,"stream_options":{"include_usage":true}}`
	for _, cache := range []Cache{"", SaltCache} {
		engine := owned(t, "llamacpp")
		for _, runs := range []int{1, 2} {
			p := play(t, Options{BaseURL: engine.URL, Greedy: true, Cache: cache, Runs: runs}, recorded("a", 3, streamedChat))
			if warned := len(p.runs[0].Warnings) > 0; p.runs[0].Settings["greedy"] != "true" || warned != (cache == SaltCache) {
				t.Errorf("cache %q: the run is %+v", cache, p.runs[0])
			}
		}
		got := engine.arrivals()
		if len(got) != 3 || got[0].body != got[1].body || got[0].body != got[2].body || (got[0].body == plain) != (cache == "") {
			t.Errorf("cache %q: the engine got\n%s\n%s\n%s", cache, got[0].body, got[1].body, got[2].body)
		}
	}
}

func TestGreedyYields(t *testing.T) {
	const ollama = `{"model":"m","messages":[{"role":"user","content":"q"}]}`
	for name, c := range map[string]struct {
		refuses     []string
		extra, want string
		native      bool
		missed      bool
	}{
		"to a refused seed":        {refuses: []string{"seed"}, want: `[0]`},
		"to a refused temperature": {refuses: []string{"temperature"}, want: `[1]`, missed: true},
		"to the user's seed":       {extra: `{"seed":7}`, want: `[0,7]`},
		"to the user's 0":          {extra: `{"temperature":0.0}`, want: `[0.0,1]`},
		"to the user's heat":       {extra: `{"temperature":0.5}`, want: `[0.5,1]`, missed: true},
		"to the user's options":    {extra: `{"options":{"seed":7,"num_ctx":9}}`, want: `[0,7,9]`, native: true},
	} {
		engine, r := quirks{refuses: c.refuses}.serve(t, ""), recorded("a", 3, `{"temperature":0.9,`+streamedChat[1:])
		if c.native {
			r.Target, r.Body = "/v1/api/chat", fixed(ollama)
		}
		p := play(t, Options{BaseURL: engine.URL, Greedy: true, ExtraBody: []byte(c.extra)}, r)
		body := engine.arrivals()[0].body
		missed := slices.ContainsFunc(p.runs[0].Warnings, func(w string) bool { return strings.Contains(w, "1 of 1 request could not be made greedy") })
		if got := gjson.Get(body, "[temperature,seed,options.temperature,options.seed,options.num_ctx]").Raw; got != c.want || missed != c.missed {
			t.Errorf("%s: the engine got %s, and the warnings are %q", name, body, p.runs[0].Warnings)
		}
	}
}

func TestGreedyGoesWithAPin(t *testing.T) {
	engine := quirks{}.serve(t, "")
	p := play(t, Options{BaseURL: engine.URL, Greedy: true, PinOutput: true}, recorded("a", 30, streamedChat))
	p.want(t, 1, capture.OK)
	if body := engine.arrivals()[0].body; gjson.Get(body, "[temperature,max_tokens]").Raw != "[0,30]" || p.exchanges[0].Origin.Pinned.Tokens != 30 {
		t.Errorf("the engine got %s", body)
	}
}
