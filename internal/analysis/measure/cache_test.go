package measure

import (
	"strings"
	"testing"

	"github.com/tokentape/tokentape/capture"
)

func counted(id string, cached, prompt int64) capture.Run {
	run := ended(id)
	run.CacheCounters = &capture.CacheCounters{Cached: cached, Prompt: prompt}
	return run
}

func TestCachedShareFromCounters(t *testing.T) {
	type exchanges = []*capture.Exchange
	a, b := with(stream(0, 1), inRun("a")), with(stream(0, 1), inRun("b"))
	first, second := counted("a", 16, 20), ended("b")
	first.Shard, second.Shard = &capture.Shard{Group: "g", Count: 2}, &capture.Shard{Group: "g", Index: 1, Count: 2}
	production := ended("a")
	production.Kind = capture.ProxyRun
	for name, c := range map[string]struct {
		runs      []capture.Run
		exchanges exchanges
		share     Number
		warning   string
	}{
		"warm":          {[]capture.Run{counted("a", 8, 10)}, exchanges{a}, 0.8, "held 80%"},
		"cold":          {[]capture.Run{counted("a", 0, 10)}, exchanges{a}, 0, "from the engine's counters"},
		"repeats":       {[]capture.Run{counted("a", 0, 10), counted("b", 8, 10)}, exchanges{a, b}, 0.4, "from the engine's counters"},
		"shards":        {[]capture.Run{second, first}, exchanges{a, b}, 0.8, "from the engine's counters"},
		"a client left": {[]capture.Run{counted("a", 2, 20)}, exchanges{a, with(stream(0, 1), inRun("a"), outcome(capture.Cancelled))}, 0.1, "from the engine's counters"},
		"replies first": {[]capture.Run{counted("a", 8, 10)}, exchanges{with(stream(0, 1), inRun("a"), cached(1))}, 0.1, ""},

		"other traffic":   {[]capture.Run{counted("a", 9, 12)}, exchanges{a}, Absent, "12 prompt tokens (75% cached) where these requests had 10"},
		"one replica":     {[]capture.Run{counted("a", 0, 5)}, exchanges{a}, Absent, "unknown"},
		"one shard":       {[]capture.Run{first}, exchanges{a}, Absent, "unknown"},
		"a repeat unread": {[]capture.Run{counted("a", 8, 10), ended("b")}, exchanges{a, b}, Absent, "unknown"},
		"no metrics":      {[]capture.Run{ended("a")}, exchanges{a}, Absent, "--enable-prompt-tokens-details"},
		"speech":          {[]capture.Run{ended("a")}, exchanges{with(stream(0, 1), inRun("a"), speech(capture.Speech{Duration: ms}))}, Absent, ""},

		"production":         {[]capture.Run{production}, exchanges{with(stream(0, 1), inRun("a"), cached(9))}, 0.9, ""},
		"production, silent": {[]capture.Run{production}, exchanges{a}, Absent, ""},
	} {
		s := summarize(c.runs, Options{}, c.exchanges...)
		if got := s.Cache.Share(); got != c.share && (got.Known() || c.share.Known()) {
			t.Errorf("%s: the share is %v, want %v", name, got, c.share)
		}
		if got := strings.Join(s.Warnings, "\n"); !strings.Contains(got, c.warning) || c.warning == "" && strings.Contains(got, "cache") {
			t.Errorf("%s: the warnings are %q", name, got)
		}
	}
}
