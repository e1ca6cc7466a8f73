package plan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/steps"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/replay/trace"
)

// cachePlanned records prompts of 1,000 tokens, each named by a letter, of which those
// in capitals were cached. It plans their cache as if a fit had passed.
func cachePlanned(t *testing.T, letters string, asFit bool) *render.Plan {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	w, err := capture.Create(dir, capture.Run{Kind: capture.ProxyRun}, capture.WriterOptions{})
	check(err)
	for i, letter := range letters {
		at := time.Unix(1e9+int64(i), 0)
		body := fmt.Appendf(nil, `{"model":"m","prompt":%q}`, strings.Repeat(strings.ToLower(string(letter))+" ", 1000))
		usage := capture.Usage{Input: capture.Count{Tokens: 1000, Source: capture.FromEngine}, Cached: capture.Count{Source: capture.FromEngine}}
		if letter < 'a' {
			usage.Cached.Tokens = 1000
		}
		w.Write(&capture.Exchange{
			Number: uint64(i), Due: at, Start: at, Dialect: "completions", Model: "m", Outcome: capture.OK, Usage: usage,
			Request: capture.Request{Method: "POST", Target: "/v1/completions", Header: load.JSONHeader, Size: int64(len(body)), Body: body},
		})
	}
	check(w.Close())
	opened, err := trace.Open(t.Context(), []string{dir}, trace.Options{})
	check(err)
	defer opened.Close()
	p := &planner{
		Options: Options{Sources: []string{dir}, Scale: 1, Replicas: 1}, trace: (*load.Trace)(opened),
		result: &render.Plan{Used: &render.Fit{Profile: &steps.Profile{}}},
	}
	if asFit {
		p.Fit = p.Sources
	}
	p.prompts, err = p.trace.Prompts(t.Context())
	check(err)
	check(p.planCache(t.Context()))
	return p.result
}

func TestTheProfileGetsTheCacheThatTheEngineShowed(t *testing.T) {
	for _, asFit := range []bool{false, true} {
		// A prompt hits after two others, and not after three.
		result := cachePlanned(t, "abcABC"+strings.Repeat("dabcABC", 6), asFit)
		if got := result.Used.Profile.CacheTokens; got.Source != steps.Inferred || got.Value < 2900 || got.Value > 3100 || result.Refusal != nil {
			t.Errorf("got %+v and the refusal %+v, want 3,000 tokens", got, result.Refusal)
		}
	}
}

func TestAnEngineWhoseCacheIsOffIsRefused(t *testing.T) {
	result := cachePlanned(t, strings.Repeat("ab", 10), false)
	if result.Refusal == nil || result.Refusal.Kind != cacheDiffers || result.Used.Profile.CacheTokens.Value != 0 {
		t.Errorf("got the refusal %+v and %+v", result.Refusal, result.Used.Profile.CacheTokens)
	}
}
