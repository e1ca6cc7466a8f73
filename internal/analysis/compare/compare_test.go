package compare

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

func failIf(t testing.TB, texts ...string) Options {
	t.Helper()
	var o Options
	for _, text := range texts {
		limit, err := ParseLimit(text)
		if err != nil {
			t.Fatal(err)
		}
		o.Limits = append(o.Limits, limit)
	}
	return o
}

func mustCompare(t testing.TB, base, new Source, o Options) *Comparison {
	t.Helper()
	c, err := Compare(base, new, o)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func (c *Comparison) row(key string) Row {
	return c.Rows[slices.IndexFunc(c.Rows, func(r Row) bool { return r.Figure == key })]
}

func near(got measure.Number, want float64) bool { return math.Abs(float64(got)-want) < 1e-3 }

// A load describes a capture. Its zero value is one replay of 100 requests of the
// production run "prod", ten a second, each with a TTFT of about 100 ms and ten
// tokens 10 ms apart.
type load struct {
	production             bool
	runs, shards, requests int
	trace                  string
	slowness, speed        float64
	tokens, cached         int
	settings               map[string]string
	edit                   func(i int, x *capture.Exchange)
}

func (l load) source() Source {
	or := func(value, usual float64) float64 {
		if value == 0 {
			return usual
		}
		return value
	}
	var runs []capture.Run
	var exchanges []*capture.Exchange
	for pass := range max(l.runs, 1) {
		began := resultEpoch.Add(time.Duration(pass+1) * time.Hour)
		for shard := range max(l.shards, 1) {
			run := capture.Run{ID: fmt.Sprint("run", pass, shard), Kind: capture.ReplayRun, Trace: "t" + l.trace, Ended: began, Settings: l.settings}
			if l.shards > 0 {
				run.Shard = &capture.Shard{Group: fmt.Sprint("group", pass), Index: shard, Count: l.shards}
			}
			if l.production {
				run = capture.Run{ID: "prod" + l.trace, Kind: capture.ProxyRun, Ended: began}
			}
			runs = append(runs, run)
		}
		for i := range int(or(float64(l.requests), 100)) {
			x := &capture.Exchange{
				Run: runs[len(runs)-1-i%max(l.shards, 1)].ID, Number: uint64(i), Model: "m", Dialect: "chat", Outcome: capture.OK, KernelTimes: true,
				Due: began.Add(seconds(float64(i) / 10 / or(l.speed, 1))), Reply: capture.Reply{Status: 200, Streamed: true},
			}
			x.Start = x.Due
			if !l.production {
				x.Origin = &capture.Origin{ID: fmt.Sprint("prod/", i)}
			}
			tokens := int(or(float64(l.tokens), 10))
			x.Usage.Input = capture.Count{Tokens: 100 + i%4*100, Source: capture.FromEngine}
			x.Usage.Output = capture.Count{Tokens: tokens, Source: capture.FromEngine}
			x.Usage.Cached = capture.Count{Tokens: x.Usage.Input.Tokens * l.cached / 100, Source: capture.FromEngine}
			first := (0.1 + float64((i*7+pass)%5)/1000 + float64(pass)/2000) * or(l.slowness, 1)
			for token := range tokens {
				x.Reply.Events = append(x.Reply.Events, capture.Event{At: seconds(first + float64(token)/100)})
			}
			x.Reply.Finish = x.Reply.Events[tokens-1].At
			x.Reply.End = x.Reply.Finish
			if l.edit != nil {
				l.edit(i, x)
			}
			exchanges = append(exchanges, x)
		}
	}
	return FromCapture("capture", runs, func(yield func(*capture.Exchange, error) bool) {
		for _, x := range exchanges {
			if !yield(x, nil) {
				return
			}
		}
	})
}

func delay(x *capture.Exchange, by time.Duration) {
	for i := range x.Reply.Events {
		x.Reply.Events[i].At += by
	}
	x.Reply.Finish, x.Reply.End = x.Reply.Finish+by, x.Reply.End+by
}

func every(n int, outcome capture.Outcome) func(int, *capture.Exchange) {
	return func(i int, x *capture.Exchange) {
		if i%n == 0 {
			x.Outcome, x.Reply.Events = outcome, nil
		}
	}
}

func TestVerdicts(t *testing.T) {
	const ttft = "p99_ttft_ms>+10%"
	late := func(_ int, x *capture.Exchange) { x.Start = x.Due.Add(80 * time.Millisecond) }
	readLate := func(i int, x *capture.Exchange) {
		late(i, x)
		x.Reply.Events[4].At = x.Reply.Events[5].At
	}
	errors := func(edits int) func(int, *capture.Exchange) {
		return func(_ int, x *capture.Exchange) {
			x.Speech = &capture.Speech{Duration: time.Second, Edits: edits, Words: 100}
		}
	}
	stall := func(i int, x *capture.Exchange) {
		if i == 50 {
			delay(x, 5*time.Second)
		}
	}
	queueGrows := func(i int, x *capture.Exchange) { delay(x, time.Duration(i*i)*30*time.Microsecond) }
	minute := map[string]string{"duration": "1m0s"}
	salted, pinned := map[string]string{"cache": "salt"}, map[string]string{"pin-output": "true"}
	capped := func(n string) map[string]string { return map[string]string{"max-concurrency": n} }
	for name, test := range map[string]struct {
		base, new load
		limit     string
		want      Verdict
		reason    string
	}{
		"the same":                   {load{}, load{}, ttft, NotWorse, ""},
		"the same, no limit":         {load{}, load{}, "", NotWorse, "10%"},
		"slower":                     {load{}, load{slowness: 1.3}, ttft, Worse, "p99_ttft_ms (+30.0%)"},
		"slower, no limit":           {load{}, load{slowness: 1.3}, "", Worse, "mean_ttft_ms"},
		"slower within the limit":    {load{runs: 3}, load{runs: 3, slowness: 1.05}, ttft, NotWorse, ""},
		"on the limit":               {load{runs: 3}, load{runs: 3, slowness: 1.105}, ttft, Inconclusive, "runs a side would decide"},
		"faster":                     {load{}, load{slowness: 0.5}, ttft, NotWorse, ""},
		"a gain that was demanded":   {load{}, load{slowness: 0.95}, "p99_ttft_ms>-10%", Worse, ""},
		"above a value":              {load{slowness: 9}, load{slowness: 9}, "p99_ttft_ms>800", Worse, "(936)"},
		"below a value":              {load{}, load{slowness: 5}, "p99_ttft_ms>800", NotWorse, ""},
		"above a difference":         {load{}, load{slowness: 1.3}, "mean_ttft_ms>+20ms", Worse, ""},
		"slower, and a queue grows":  {load{}, load{slowness: 1.5, edit: queueGrows}, ttft, Worse, ""},
		"one stall":                  {load{}, load{edit: stall}, ttft, Inconclusive, "within the noise"},
		"too few requests":           {load{requests: 5}, load{requests: 5, slowness: 2}, ttft, Inconclusive, "Nothing is known of the noise"},
		"a figure that is not there": {load{}, load{}, "wer>+2%", Inconclusive, "Not measured"},
		"hears worse":                {load{edit: errors(5)}, load{edit: errors(6)}, "wer>+2%", Worse, "wer (+20.0%)"},
		"heard perfectly before":     {load{edit: errors(0)}, load{edit: errors(1)}, "wer>+2%", Worse, "wer (0.01)"},
		"hears perfectly still":      {load{edit: errors(0)}, load{edit: errors(0)}, "wer>+2%", NotWorse, ""},

		"faster by failing":       {load{}, load{slowness: 0.5, edit: every(10, capture.HTTPError)}, ttft, Worse, "failed: 10 of 100, up from 0"},
		"faster with one failure": {load{}, load{slowness: 0.5, edit: every(100, capture.HTTPError)}, ttft, Inconclusive, "failed: 1 of 100, up from 0"},
		"faster by being left":    {load{}, load{slowness: 0.5, edit: every(10, capture.Cancelled)}, ttft, Worse, "gave up"},
		"all failed":              {load{}, load{edit: every(1, capture.Unreachable)}, ttft, Worse, "100 of 100"},
		"the base all failed":     {load{edit: every(1, capture.Unreachable)}, load{}, "p99_ttft_ms>800", Invalid, "Every request"},
		"fewer failures":          {load{edit: every(25, capture.Timeout)}, load{}, ttft, NotWorse, ""},
		"failures by chance": {
			load{requests: 1000, edit: every(100, capture.Timeout)}, load{requests: 1000, edit: every(91, capture.Timeout)}, ttft, NotWorse, "",
		},

		"faster by a warm cache":    {load{}, load{cached: 95, slowness: 0.2}, ttft, Invalid, "--cache salt"},
		"level with a warm cache":   {load{}, load{cached: 95}, ttft, Invalid, "--cache salt"},
		"slower than a warm base":   {load{cached: 95}, load{slowness: 5}, ttft, Invalid, "--cache salt"},
		"slower despite the cache":  {load{}, load{cached: 95, slowness: 2}, ttft, Worse, ""},
		"level with a warm base":    {load{cached: 95}, load{}, ttft, NotWorse, ""},
		"too slow for that cache":   {load{cached: 30}, load{cached: 22, slowness: 3}, ttft, Worse, ""},
		"a release broke the cache": {load{cached: 80, settings: salted}, load{settings: salted, slowness: 3}, ttft, Worse, ""},
		"a release with a cache":    {load{settings: salted}, load{cached: 80, settings: salted, slowness: 0.3}, ttft, NotWorse, ""},
		"only one side salted":      {load{cached: 80}, load{settings: salted, slowness: 3}, ttft, Invalid, "--cache salt"},
		"production's warm cache":   {load{production: true, cached: 80}, load{settings: salted, slowness: 3}, ttft, Invalid, "compare the replays"},
		"pins that were ignored":    {load{settings: pinned}, load{settings: pinned, tokens: 30}, "mean_e2el_ms>+10%", Invalid, "not obeyed"},
		"longer replies":            {load{}, load{tokens: 30}, "mean_e2el_ms>+10%", Invalid, "--pin-output"},
		"shorter replies":           {load{tokens: 30}, load{}, "", Invalid, "--pin-output"},
		"less output to put out":    {load{tokens: 30}, load{}, "output_throughput<-5%", Invalid, "--pin-output"},
		"lengths that did nothing":  {load{}, load{tokens: 30}, ttft, NotWorse, ""},
		"we were late":              {load{}, load{edit: late, slowness: 1.5}, ttft, Invalid, "more CPU"},
		"we read late too":          {load{}, load{edit: readLate}, "p99_itl_ms>+10%", Invalid, "more CPU"},
		"too slow for our lateness": {load{}, load{edit: late, slowness: 5}, ttft, Worse, ""},
		"another speed":             {load{}, load{speed: 2, slowness: 2}, ttft, Invalid, "--speed"},
		"another cap":               {load{settings: capped("1")}, load{settings: capped("2"), slowness: 2}, ttft, Invalid, "--max-concurrency"},
		"another trace":             {load{}, load{trace: "2", requests: 96}, ttft, Invalid, "The traces differ"},
		"only another fingerprint":  {load{}, load{trace: "2"}, ttft, NotWorse, ""},
		"flat out for a minute": {
			load{speed: 1e12, settings: minute}, load{speed: 1e12, settings: minute, requests: 50, slowness: 2}, ttft, Worse, "",
		},
		"a run cut short": {load{}, load{requests: 40}, ttft, Invalid, "100 requests a run against 40"},

		"production and its replay": {load{production: true}, load{runs: 3, slowness: 1.5}, ttft, Worse, ""},
		"a replay and production":   {load{}, load{production: true}, ttft, NotWorse, ""},
		"a replay of a part":        {load{production: true, requests: 400}, load{}, ttft, NotWorse, ""},
		"two days of production":    {load{production: true}, load{production: true, trace: "2", requests: 200, slowness: 2}, ttft, Worse, ""},
		"a busier day":              {load{production: true}, load{production: true, trace: "2", speed: 3, slowness: 2}, ttft, Invalid, "30.00 requests/s. Replay one capture"},
	} {
		t.Run(name, func(t *testing.T) {
			c := mustCompare(t, test.base.source(), test.new.source(), failIf(t, strings.Fields(test.limit)...))
			if c.Verdict != test.want || !strings.Contains(c.Reason, test.reason) {
				t.Errorf("%s: %s\nwant %s with %q", c.Verdict, c.Reason, test.want, test.reason)
			}
		})
	}
}

func TestSavedSummariesKeepTheirSettings(t *testing.T) {
	saved := func(speed string, ttft int) Source {
		return resultFile(t, strings.Repeat(fmt.Sprintf(`{"tokentape_version": "1", "duration": 9, "completed": 9, "p99_ttft_ms": %d,
			"runs": [{"kind": "replay", "trace": "t", "settings": {"speed": %q}}]}`, ttft, speed), 2))
	}
	for speed, want := range map[string]Verdict{"1": Worse, "2": Invalid} {
		if c := mustCompare(t, saved("1", 100), saved(speed, 200), Options{}); c.Verdict != want {
			t.Errorf("at speed %s: %s: %s", speed, c.Verdict, c.Reason)
		}
	}
}

func TestBenchMayDrawEachRunFromAnotherSeed(t *testing.T) {
	saved := func(ttft, prompt int, seeds ...int) Source {
		var text string
		for _, seed := range seeds {
			text += fmt.Sprintf(`{"tokentape_version": "1", "duration": 9, "completed": 1, "p99_ttft_ms": %d, "total_input_tokens": %d, "ttfts": [1],
				"runs": [{"kind": "replay", "trace": "t%d", "settings": {"dataset-name": "random", "seed": "%[3]d"}}]}`, ttft, prompt+seed, seed)
		}
		return resultFile(t, text)
	}
	for name, test := range map[string]struct {
		new  Source
		want Verdict
	}{
		"the same seeds": {saved(200, 1000, 3, 2, 1), Worse},
		"other seeds":    {saved(100, 1000, 4, 5, 6), NotWorse},
		"longer prompts": {saved(200, 2000, 4, 5, 6), Invalid},
	} {
		if c := mustCompare(t, saved(100, 1000, 1, 2, 3), test.new, Options{}); c.Verdict != test.want || c.Pairs != nil {
			t.Errorf("%s: %s: %s, pairs %v", name, c.Verdict, c.Reason, c.Pairs)
		}
	}
}

func TestASummaryOfSeveralRunsIsOfTheSameTrace(t *testing.T) {
	pooled := resultFile(t, `{"tokentape_version": "1", "duration": 20, "completed": 200, "p99_ttft_ms": 104, "runs": [{"id": "a", "trace": "t"},
		{"id": "b", "trace": "t", "shard": {"group": "g"}}, {"id": "c", "trace": "t", "shard": {"group": "g"}}]}`)
	if c := mustCompare(t, pooled, load{}.source(), Options{}); len(c.Concerns) > 0 {
		t.Error(c.Concerns[0].Text)
	}
}

func TestASideReadsAgainOnlyWhatWasCompared(t *testing.T) {
	count := 0
	for range mustCompare(t, load{production: true, requests: 400}.source(), load{}.source(), Options{}).Base.Exchanges {
		count++
	}
	if count != 100 {
		t.Errorf("%d exchanges, want the 100 that were replayed", count)
	}
}

func TestOnlyInferenceIsCompared(t *testing.T) {
	// Three in four of production's exchanges count tokens, in 1 ms, and some of those fail.
	counting := func(i int, x *capture.Exchange) {
		if i%4 == 3 {
			return
		}
		x.Dialect, x.Usage, x.Reply = "", capture.Usage{}, capture.Reply{Status: 200, End: time.Millisecond}
		if i%4 == 0 {
			x.Outcome = capture.HTTPError
		}
	}
	production := load{production: true, requests: 400, speed: 4, edit: counting}.source()
	replay := load{edit: func(i int, x *capture.Exchange) { x.Origin.ID, x.Usage.Input.Tokens = fmt.Sprint("prod/", 4*i+3), 400 }}.source()
	for name, sides := range map[string][2]Source{
		"production and its replay": {production, replay},
		"a replay and production":   {replay, production},
		"production and itself":     {production, production},
		"a replay of every route":   {production, load{requests: 400, speed: 4, edit: counting}.source()},
	} {
		c := mustCompare(t, sides[0], sides[1], Options{})
		row, notes := c.row("median_e2el_ms"), strings.Join(c.Notes, " ")
		if c.Verdict != NotWorse || len(c.Concerns) > 0 || !near(row.Base, 192) || !near(row.New, 192) || row.High > 0.02 {
			t.Errorf("%s: %s: %s; %d concerns; %+v", name, c.Verdict, c.Reason, len(c.Concerns), row)
		}
		if c.Base.Requests != 100 || c.New.Requests != 100 || c.Base.Failed+c.New.Failed > 0 || c.Pairs.Count != 100 {
			t.Errorf("%s: base %+v, new %+v, %d pairs", name, c.Base, c.New, c.Pairs.Count)
		}
		if !strings.Contains(notes, "300 exchanges of capture are not inference") || strings.Contains(notes, "were not replayed") {
			t.Errorf("%s: notes: %s", name, notes)
		}
	}
}

func TestUnknownRoutesAloneAreCompared(t *testing.T) {
	unknown := func(_ int, x *capture.Exchange) { x.Dialect = "" }
	c := mustCompare(t, load{edit: unknown}.source(), load{edit: unknown, slowness: 2}.source(), failIf(t, "mean_e2el_ms>+10%"))
	if c.Verdict != Worse || c.New.Requests != 100 {
		t.Errorf("%s of %d requests: %s", c.Verdict, c.New.Requests, c.Reason)
	}
}

func TestABodyLeftOpenAddsNoNoiseToARate(t *testing.T) {
	leftOpen := func(i int, x *capture.Exchange) {
		if i >= 90 {
			x.Reply.End += 4 * time.Second
		}
	}
	if row := mustCompare(t, load{}.source(), load{edit: leftOpen}.source(), Options{}).row("request_throughput"); !near(row.Low, 0) || !near(row.High, 0) {
		t.Errorf("%+v", row)
	}
}

func TestShardsAreOneRun(t *testing.T) {
	c := mustCompare(t, load{shards: 3}.source(), load{shards: 2, runs: 2}.source(), Options{})
	if c.Base.Runs != 1 || c.New.Runs != 2 || c.Method != ByRunsBlocks || c.Verdict != NotWorse {
		t.Errorf("%d and %d runs, %s, %s", c.Base.Runs, c.New.Runs, c.Method, c.Verdict)
	}
}

func TestALostShardIsInvalid(t *testing.T) {
	died := load{shards: 20}.source()
	died.runs[7].Ended = time.Time{}
	if c := mustCompare(t, load{}.source(), died, Options{}); c.Verdict != Invalid {
		t.Errorf("%s: %s", c.Verdict, c.Reason)
	}
}

func TestPairsShowWhereTheChangeSits(t *testing.T) {
	models := func(i int, x *capture.Exchange) { x.Model = fmt.Sprint("m", i%2) }
	longAndLate := func(i int, x *capture.Exchange) {
		models(i, x)
		if x.Usage.Input.Tokens == 400 && i >= 75 {
			delay(x, time.Duration(i)*time.Millisecond)
		}
		if i == 2 {
			x.Outcome = capture.Timeout
		}
	}
	p := mustCompare(t, load{production: true, edit: models}.source(), load{edit: longAndLate}.source(), Options{}).Pairs
	changed := func(parts []Slice) (labels []string) {
		for _, s := range parts {
			if !near(s.Change, 0) {
				labels = append(labels, s.Label)
			}
		}
		return labels
	}
	got := slices.Concat(changed(p.ByPromptLength), changed(p.ByModel), changed(p.ByTime))
	for _, pair := range p.Worst[:3] {
		got = append(got, pair.ID)
	}
	want := []string{"400 tokens", "m1", "7.50 to 9.90 s", "prod/2", "prod/99", "prod/95"}
	if p.Figure != measure.FigureTTFT || p.Count != 99 || !slices.Equal(got, want) || !near(p.Worst[1].New-p.Worst[1].Base, 99) {
		t.Errorf("%s of %d pairs: %q, want %q; worst %+v", p.Figure, p.Count, got, want, p.Worst)
	}
}

func TestLimitsThatAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"p99_ttft_ms":             "in quotes",
		"p99_ttft_ms>=5":          "in quotes",
		"p99_tft_ms>+10%":         "no figure",
		"p999_ttft_ms>+10%":       "p99.9",
		"p99_ttft_ms>10%":         "'p99_ttft_ms>+10%'",
		"p99_ttft_ms<+10%":        "improvement",
		"output_throughput>+5%":   "'output_throughput<-10%'",
		"output_throughput<5ms":   "not in milliseconds",
		"output_throughput<-100%": "100%",
	} {
		if _, err := ParseLimit(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
}

func FuzzLimit(f *testing.F) {
	for _, seed := range []string{"p99_ttft_ms>+10%", " P99.9_ITL > 80ms", "rtfx<-.5", "wer>+0.01", "std_lag>-3"} {
		f.Add(seed)
	}
	base, new := load{requests: 20}.source(), load{requests: 20, slowness: 2}.source()
	f.Fuzz(func(t *testing.T, text string) {
		limit, err := ParseLimit(text)
		if err != nil {
			return
		}
		if again, err := ParseLimit(limit.figure.key + limit.text); err != nil || again != limit {
			t.Fatalf("%q is read back as %+v, %v; want %+v", text, again, err, limit)
		}
		if row := mustCompare(t, base, new, Options{Limits: []Limit{limit}}).row(limit.figure.key); row.Verdict == "" {
			t.Errorf("%q was not judged", text)
		}
	})
}

func TestDamageFoundInReadingIsAWarningOfItsSide(t *testing.T) {
	var found []capture.Damage
	whole := load{}.source()
	damaged := FromCapture("damaged", whole.runs, func(yield func(*capture.Exchange, error) bool) {
		whole.exchanges(yield)
		found = []capture.Damage{{File: "a.tape", Cause: "it is empty", Lost: "1 exchange"}}
	}).WithDamage(func() []capture.Damage { return found })
	c := mustCompare(t, whole, damaged, Options{})
	if len(c.Base.Warnings) != 0 || len(c.New.Warnings) != 1 || !strings.Contains(c.New.Warnings[0], "Damaged segment a.tape") {
		t.Errorf("base: %q, new: %q", c.Base.Warnings, c.New.Warnings)
	}
}
