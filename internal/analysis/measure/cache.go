package measure

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/settings"
)

const (
	// warmShare is the cached share from which a report warns.
	warmShare = 0.25
	// counterTolerance is how far an engine's count of prompt tokens may be from
	// ours. It bounds the error that other traffic can bring into the share.
	counterTolerance = 0.05

	cacheFlags = "vLLM reports cached tokens with --enable-prompt-tokens-details, and SGLang with --enable-cache-report."
)

// A cacheTally finds the cached share from the engine's counters, where its
// replies give none. Those count every client, so they are used only if they grew
// by as many prompt tokens as the measured requests had.
type cacheTally struct {
	byRun map[string]promptTokens
	// generated is set once a text prompt has had a reply.
	generated bool
	// unknown says why the counters gave no share.
	unknown string
}

// promptTokens are those that an engine must have counted, and those that it may
// have: it counts a request that broke off only if that got far enough.
type promptTokens struct{ completed, brokenOff int64 }

func (c *cacheTally) add(x *capture.Exchange) {
	if c.byRun == nil {
		c.byRun = map[string]promptTokens{}
	}
	prompts := c.byRun[x.Run]
	switch {
	case x.Outcome == capture.OK:
		prompts.completed += int64(x.Usage.Input.Tokens)
		c.generated = c.generated || x.Dialect != "" && x.Speech == nil && !pooling(x)
	case x.Outcome != capture.Unreachable && x.Reply.Status < http.StatusBadRequest:
		prompts.brokenOff += int64(x.Usage.Input.Tokens)
	}
	c.byRun[x.Run] = prompts
}

// fill sets s.Cache from the counters of s.Runs, if no reply gave a count and the
// counters of every repeat fit its requests.
func (c *cacheTally) fill(s *Summary) {
	if s.Cache.Reported > 0 {
		return
	}
	var order []string
	prompts, counters := map[string]promptTokens{}, map[string]*capture.CacheCounters{}
	for _, run := range s.Runs {
		repeat, own := Repeat(run), c.byRun[run.ID]
		sum, seen := prompts[repeat]
		if !seen {
			order = append(order, repeat)
		}
		prompts[repeat] = promptTokens{sum.completed + own.completed, sum.brokenOff + own.brokenOff}
		if run.CacheCounters != nil {
			counters[repeat] = run.CacheCounters
		}
	}
	total := Cache{FromCounters: true}
	for _, repeat := range order {
		ours, theirs := prompts[repeat], counters[repeat]
		switch {
		case ours.completed == 0 && theirs == nil:
			continue
		case theirs == nil || theirs.Prompt == 0:
			c.unknown = "the engine's replies gave none, and no counters of its cache were read"
			return
		case !ours.fit(theirs.Prompt):
			c.unknown = fmt.Sprintf("the engine's replies gave none, and its counters took in %d prompt tokens (%.0f%% cached) where these requests had %d, as with other clients, shards or replicas, or estimated lengths",
				theirs.Prompt, 100*Ratio(theirs.Cached, theirs.Prompt), ours.completed)
			return
		}
		total.Tokens += theirs.Cached
		total.Prompts += theirs.Prompt
	}
	if total.Prompts > 0 {
		s.Cache = total
	}
}

func (p promptTokens) fit(counted int64) bool {
	return float64(counted) >= (1-counterTolerance)*float64(p.completed) &&
		float64(counted) <= (1+counterTolerance)*float64(p.completed+p.brokenOff)
}

func (c *cacheTally) warnings(s *Summary) []string {
	// What production's cache held is a fact about production, and no flaw.
	if len(s.Runs) > 0 && !slices.ContainsFunc(s.Runs, func(run capture.Run) bool { return run.Kind != capture.ProxyRun }) {
		return nil
	}
	var w warnings
	share := s.Cache.Share()
	w.add(share >= warmShare && !startedCold(s.Runs),
		"The prefix cache held %.0f%% of the prompt tokens, so TTFT is lower than on a cold engine.%s", 100*share, cacheAdvice(s.Runs))
	w.add(s.Cache.FromCounters, "The cached share comes from the engine's counters, since its replies gave none.")
	covered := Ratio(s.Cache.Prompts, s.Input.Sum)
	w.add(share.Known() && covered < 0.9,
		"The cached share is of only %.0f%% of the prompt tokens. The engine said nothing of its cache for the rest; the JSON's breakdown has the share of each model.", 100*covered)
	if c.unknown != "" && c.generated {
		risk := " A warm cache may have lowered TTFT."
		if startedCold(s.Runs) {
			risk = ""
		}
		w.add(true, "The cached share is unknown: %s.%s %s", c.unknown, risk, cacheFlags)
	}
	return w
}

// cacheAdvice is conditional, since the turns of a conversation and prompts with a
// common beginning hit the cache however a run starts.
func cacheAdvice(runs []capture.Run) string {
	for _, run := range runs {
		switch s := settings.Parse(run.Settings); {
		case run.Kind != capture.ReplayRun || s.StartedCold():
		case s.Greedy:
			return " If an earlier run left them there, replay with --cache reset."
		case s.Dataset != "":
			return " If an earlier run left them there, restart the engine or use another --seed."
		default:
			return " If an earlier run left them there, replay with --cache salt."
		}
	}
	return ""
}

func startedCold(runs []capture.Run) bool {
	return len(runs) > 0 && !slices.ContainsFunc(runs, func(run capture.Run) bool { return !settings.Parse(run.Settings).StartedCold() })
}
