package trace

import (
	"strings"
	"testing"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/load"
)

// hits returns what each request finds in a cache with no limit.
func hits(t *testing.T, trace *Trace) (tokens []int) {
	t.Helper()
	prompts, cache := must((*load.Trace)(trace).Prompts(t.Context())), prefix.LRU{}
	for r, err := range (*load.Trace)(trace).Requests() {
		p := prompts.Of(must(r, err))
		tokens = append(tokens, cache.Hit(p))
		cache.Add(p, r.Output.Tokens)
	}
	return tokens
}

func TestAReplyThatTheNextTurnCarriesIsCached(t *testing.T) {
	question, answer := "user: "+strings.Repeat("why ", 100), strings.Repeat("so ", 200)+"so"
	call := `{"role":"assistant","content":null,"tool_calls":[{"id":"c1","type":"function","function":{"name":"f","arguments":"` + answer + `"}}]}`
	for name, c := range map[string]struct {
		reply, next  string
		output, want int
	}{
		"text":                       {"assistant: " + answer, "user: " + strings.Repeat("and ", 100), 200, 300},
		"a tool call":                {call, `{"role":"tool","tool_call_id":"c1","content":"` + strings.Repeat("and ", 100) + `"}`, 200, 300},
		"without its long reasoning": {"assistant: " + answer, "user: " + strings.Repeat("and ", 100), 1000, 100},
	} {
		for _, change := range []func(*capture.Exchange){func(*capture.Exchange) {}, shapeOnly} {
			first, second := chat(0, strings.TrimPrefix(c.reply, "assistant: "), question), chat(5, "x", question, c.reply, c.next)
			first.Usage.Input.Tokens, first.Usage.Output.Tokens, second.Usage.Input.Tokens = 100, c.output, 400
			got := hits(t, open(t, Options{}, recorded(t, capture.Run{}, with(first, change), with(second, change))))
			near(t, name, got[1], c.want, 10)
		}
	}
}

// CachedShare of a paced trace reads the bodies that a replay would send of each copy.
func TestPromptsOfCopiesShareWhatTheirBodiesDo(t *testing.T) {
	for _, sessions := range []int{1, 3} {
		eachForm(t, sessions, func(t *testing.T, path string) {
			scaled := open(t, Options{Scale: 4}, path)
			prompts, curve := must((*load.Trace)(scaled).Prompts(t.Context())), prefix.NewCurve([]int{prefix.Unlimited}, 1)
			for r, err := range (*load.Trace)(scaled).Requests() {
				curve.Add(0, prompts.Of(must(r, err)), 0)
			}
			near(t, "the cached share", curve.Shares()[0], must(must(scaled.Paced(1, 1, 0)).CachedShare(t.Context())), 0.02)
		})
	}
}
