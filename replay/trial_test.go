package replay

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/replay/trace"
)

// quirks describe an engine whose model would stop after 5 tokens.
type quirks struct {
	refuses, ignores []string
	// complaint writes the error for a refused field. Nil names it.
	complaint func(a arrived) string
}

func (q quirks) serve(t *testing.T, owner string) *scripted {
	s := unstarted(t, func(w http.ResponseWriter, a arrived) {
		for _, name := range q.refuses {
			if !gjson.Get(a.body, name).Exists() {
				continue
			}
			complaint := fmt.Sprintf(`{"detail":"Unexpected fields in the request: {'%s'}"}`, name)
			if q.complaint != nil {
				complaint = q.complaint(a)
			}
			http.Error(w, complaint, http.StatusUnprocessableEntity)
			return
		}
		get := func(name string) gjson.Result {
			if slices.Contains(q.ignores, name) {
				return gjson.Result{}
			}
			return gjson.Get(a.body, name)
		}
		tokens := cmp.Or(get("max_completion_tokens").Int(), get("max_tokens").Int(), 200)
		if !get("ignore_eos").Bool() && !get("min_tokens").Exists() {
			tokens = min(tokens, 5)
		}
		sayTokens(w, tokens)
	})
	s.answersTrials = true
	s.Start()
	s.get("/v1/models", `{"data":[{"id":"m","owned_by":"`+owner+`"}]}`)
	return s
}

func recorded(id string, tokens int, body string) trace.Request {
	return trace.Request{ID: id, Target: chatPath, Output: capture.Count{Tokens: tokens, Source: capture.FromEngine}, Body: fixed(body)}
}

const streamedChat = `{"model":"m","stream":true,"messages":[{"role":"user","content":"measured"}]}`

func TestTrialFindsTheFieldsThatWork(t *testing.T) {
	const usage = `"stream_options":{"include_usage":true}`
	vague, echo := func(arrived) string { return "bad request" }, func(a arrived) string { return a.body }
	for name, c := range map[string]struct {
		quirks
		owner, kind, want, says string
		trials                  int
	}{
		"takes all":     {want: `"max_tokens":3,"ignore_eos":true,` + usage, trials: 1},
		"names a field": {quirks{refuses: []string{"ignore_eos"}}, "", "", `"max_tokens":3,` + usage, "refuses ignore_eos in chat", 2},
		"names none":    {quirks{refuses: []string{"stream_options"}, complaint: vague}, "", "", `"max_tokens":3,"ignore_eos":true`, "refuses stream_options in", 4},
		"names all":     {quirks{refuses: []string{"min_tokens"}, complaint: echo}, "vllm", "", `"max_tokens":3,"ignore_eos":true,` + usage, "refuses min_tokens in", 5},
		"OpenAI behind a gateway": {
			quirks{refuses: []string{"ignore_eos", "max_tokens"}}, "openai", "", `"max_completion_tokens":3,` + usage, "so max_completion_tokens was sent", 5,
		},
		"ignores the new cap": {quirks{ignores: []string{"max_completion_tokens"}}, "", "openai", `"max_tokens":3,` + usage, "ignores max_completion_tokens", 3},
		"ignores ignore_eos":  {quirks{ignores: []string{"ignore_eos"}}, "", "", `"max_tokens":3,"ignore_eos":true,` + usage, "ignores ignore_eos", 1},
		"named by the user":   {quirks{}, "vllm", "ollama", `"max_tokens":3,` + usage, "got only a cap", 1},
	} {
		t.Run(name, func(t *testing.T) {
			engine := c.serve(t, c.owner)
			p := play(t, Options{BaseURL: engine.URL, PinOutput: true, Engine: c.kind, Runs: 2, Cache: KeepCache}, recorded("a", 3, streamedChat))
			p.want(t, 2, capture.OK)
			if got, want := engine.arrivals()[0].body, streamedChat[:len(streamedChat)-1]+","+c.want+"}"; got != want {
				t.Errorf("\n got %s\nwant %s", got, want)
			}
			if p.wantWarning(t, c.says); c.says == "" && p.runs[0].Warnings != nil {
				t.Errorf("got the warnings %q", p.runs[0].Warnings)
			}
			tried := engine.tried()
			if len(tried) != c.trials || strings.Contains(tried[0].body, "measured") || gjson.Get(tried[0].body, "model").Str != "m" {
				t.Errorf("%d trials, want %d; the first is %s", len(tried), c.trials, tried[0].body)
			}
		})
	}
}

func TestARefusedFieldLeavesRecordedBodiesToo(t *testing.T) {
	engine := quirks{refuses: []string{"ignore_eos", "stream_options"}}.serve(t, "")
	body := `{"ignore_eos":true,"stream_options":{"include_usage":true},` + streamedChat[1:]
	p := play(t, Options{BaseURL: engine.URL, PinOutput: true}, recorded("a", 3, body))
	p.want(t, 1, capture.OK)
	if got, want := engine.arrivals()[0].body, streamedChat[:len(streamedChat)-1]+`,"max_tokens":3}`; got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestAFaultThatIsNotOursDropsNoField(t *testing.T) {
	engine := quirks{refuses: []string{"model"}}.serve(t, "")
	p := play(t, Options{BaseURL: engine.URL, PinOutput: true}, recorded("a", 3, streamedChat))
	if body := engine.arrivals()[0].body; !strings.Contains(body, "ignore_eos") || p.runs[0].Warnings != nil {
		t.Errorf("the engine got %s, with the warnings %q", body, p.runs[0].Warnings)
	}
}

func TestTrialsAreSentOnlyForAddedFieldsAndOnlyOnce(t *testing.T) {
	engine := quirks{}.serve(t, "vllm")
	play(t, Options{BaseURL: engine.URL}, recorded("a", 3, streamedChat))
	if len(engine.tried()) != 0 || engine.arrivals()[0].body != streamedChat {
		t.Errorf("without options there were %d trials, and the engine got %s", len(engine.tried()), engine.arrivals()[0].body)
	}
	o := Options{BaseURL: engine.URL, PinOutput: true, Trial: new(Trial)}
	play(t, o, recorded("a", 3, streamedChat))
	if play(t, o, recorded("a", 3, streamedChat)); len(engine.tried()) != 1 {
		t.Errorf("%d trials for two calls that share one", len(engine.tried()))
	}
}

func TestRequestsWhoseCapIsNotTheirLengthAreNotPinned(t *testing.T) {
	engine := script(t, sayHello)
	fewer := recorded("fewer", 6, `{"messages":[],"n":2}`)
	fewer.Choices = 1
	p := play(t, Options{BaseURL: engine.URL, PinOutput: true, MaxConcurrency: 1}, fewer, recorded("thinks", 6, `{"messages":[],"thinking":{"budget_tokens":1024}}`))
	for i, want := range []int64{6, 1025} {
		if got := gjson.Get(engine.arrivals()[i].body, "max_tokens").Int(); got != want || p.exchanges[i].Origin.Pinned != (capture.Count{}) {
			t.Errorf("the cap is %d and the pin %v, want %d and none", got, p.exchanges[i].Origin.Pinned, want)
		}
	}
	p.wantWarning(t, "1 of 2 requests could not be pinned, since the recorded reply had fewer choices")
	p.wantWarning(t, "1 of 2 requests could not be pinned, and got the lowest valid cap")
}

func TestAnIgnoredCapIsWarnedOf(t *testing.T) {
	engine := script(t, func(w http.ResponseWriter, _ arrived) { sayTokens(w, 20) })
	play(t, Options{BaseURL: engine.URL}, recorded("over", 0, `{"max_completion_tokens":10}`), recorded("two choices", 0, `{"max_tokens":10,"n":2}`),
		recorded("newer name wins", 0, `{"max_tokens":10,"max_completion_tokens":20}`), recorded("none", 0, `{}`),
	).wantWarning(t, "ignored the cap of 1 of 4 requests")
}

func TestExtraBodyHasTheLastWord(t *testing.T) {
	engine := quirks{}.serve(t, "vllm")
	extra := `{"ignore_eos":null,"stream_options":null,"cache_salt":null,"seed":null,"stop":["x"],"n":2}`
	p := play(t, Options{BaseURL: engine.URL, PinOutput: true, Cache: SaltCache, ExtraBody: []byte(extra)}, recorded("a", 6, `{"stream":true,"seed":1,"messages":[]}`))
	if got, want := engine.arrivals()[0].body, `{"stream":true,"messages":[],"n":2,"max_tokens":3,"min_tokens":3,"stop":["x"]}`; got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
	if stored := p.runs[0].Settings["extra-body"]; stored == "" || strings.Contains(stored, "stop") {
		t.Errorf("the setting is %q", stored)
	}
	p = play(t, Options{BaseURL: engine.URL, PinOutput: true, ExtraBody: []byte(`{"max_completion_tokens":9}`)}, recorded("a", 6, streamedChat))
	p.wantWarning(t, "since --extra-body sets or removes the cap")
	wantError(t, Options{ExtraBody: []byte("[1]")}.Check(traceOf(t, spaced(1, 0)...)), "not a JSON object")
}

func TestEndpointMovesTheRequestsOfItsAPI(t *testing.T) {
	talk, embed := chat("talk", 0, "q"), trace.Request{ID: "embed", Target: "/v1/embeddings", Body: fixed(`{"input":"a"}`)}
	talk.Target += "?api-version=1"
	engine := script(t, sayHello)
	play(t, Options{BaseURL: engine.URL, Endpoint: "/team/v1/chat/completions", MaxConcurrency: 1}, talk, embed)
	p := play(t, Options{BaseURL: engine.URL, Endpoint: "/v1/invoke?x=y", PinOutput: true}, talk)
	var got []string
	for _, a := range append(engine.arrivals(), engine.tried()...) {
		got = append(got, a.RequestURI)
	}
	if want := []string{"/team/v1/chat/completions?api-version=1", "/v1/embeddings", "/v1/invoke?x=y", "/v1/invoke?x=y"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if x := p.exchanges[0]; x.Dialect != "chat" || x.Usage.Output.Tokens != 2 {
		t.Errorf("the reply at a path of no known API was read as %q, with %v", x.Dialect, x.Usage)
	}
	for endpoint, want := range map[string]string{"/v1/invoke": "choose one with --path", "/v1/completions": "--backend chooses", "/a b": "must be a path"} {
		wantError(t, Options{Endpoint: endpoint}.Check(traceOf(t, talk, embed)), want)
	}
}
