package job

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/analysis/why"
	"github.com/tokentape/tokentape/internal/render"
)

const (
	// In a scripted engine a step takes stepTime, streamTime for each stream and tokenTime
	// for each prompt token.
	stepTime, streamTime, tokenTime = 8 * time.Millisecond, time.Millisecond, 100 * time.Microsecond
	// plantedTokens is the length of every 50th prompt, which is the tenant "batch"'s.
	plantedTokens = 8000
)

// A scripted is an exchange, and what the script knows of it.
type scripted struct {
	*capture.Exchange
	queue, prefill, stalled time.Duration
	// planted is the number of the long prompt that stalled it, or 0.
	planted uint64
}

// script plays n requests on an engine that takes a whole prompt in one step.
func script(n int, seed uint64) []*scripted {
	random, at := rand.New(rand.NewPCG(seed, 0)), epoch
	all := make([]*scripted, n)
	for i := range all {
		at = at.Add(time.Duration(50+random.IntN(300)) * time.Millisecond)
		input, tenant := 20+random.IntN(100), "chat"
		if i%50 == 25 {
			input, tenant = plantedTokens, "batch"
		}
		all[i] = &scripted{Exchange: &capture.Exchange{
			Number: uint64(i), Due: at, Start: at, Dialect: "chat", Model: "m", Outcome: capture.OK,
			Labels:  []capture.Label{{Name: "tenant", Value: tenant}},
			Request: capture.Request{Method: "POST", Target: "/v1/chat/completions"},
			Reply:   capture.Reply{Status: 200, Streamed: true},
			Usage: capture.Usage{
				Input:  capture.Count{Tokens: input, Source: capture.FromEngine},
				Output: capture.Count{Tokens: 30 + random.IntN(30), Source: capture.FromEngine},
			},
		}}
	}
	var running []*scripted
	for now, waiting := epoch, all; len(waiting)+len(running) > 0; {
		if len(running) == 0 && waiting[0].Start.After(now) {
			now = waiting[0].Start
		}
		decoding, took := running, stepTime+time.Duration(len(running))*streamTime
		for ; len(waiting) > 0 && !waiting[0].Start.After(now); waiting = waiting[1:] {
			next := waiting[0]
			cost := time.Duration(next.Usage.Input.Tokens) * tokenTime
			for _, s := range decoding {
				if s.stalled += cost; next.Usage.Input.Tokens == plantedTokens {
					s.planted = next.Number
				}
			}
			next.queue, took, running = now.Sub(next.Start), took+cost, append(running, next)
		}
		now = now.Add(took)
		running = slices.DeleteFunc(running, func(s *scripted) bool {
			r, at := &s.Reply, now.Sub(s.Start)
			r.Events, r.Finish, r.End = append(r.Events, capture.Event{At: at}), at, at
			s.prefill = r.Events[0].At - s.queue
			return len(r.Events) == s.Usage.Output.Tokens
		})
	}
	return all
}

func store(t testing.TB, run capture.Run, all []*scripted) string {
	t.Helper()
	dir := t.TempDir()
	run.Kind, run.Began = capture.ProxyRun, epoch
	w, err := capture.Create(dir, run, capture.WriterOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range all {
		w.Write(new(*s.Exchange))
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return dir
}

func slowestOf(t *testing.T, s Selection, dirs ...string) (result *Result) {
	t.Helper()
	if err := Summarize(t.Context(), dirs, s, SummaryOptions{Slowest: 5}, func(r *Result) error { result = r; return nil }); err != nil {
		t.Fatal(err)
	}
	if len(result.Slowest.Requests) != 5 {
		t.Fatalf("%d requests are listed", len(result.Slowest.Requests))
	}
	return result
}

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }

// wantSplit allows each part to be off by 3% of the request's time.
func wantSplit(t *testing.T, got why.Split, source, run string, s *scripted) {
	t.Helper()
	whole := s.Reply.End
	want := []float64{ms(s.queue), ms(s.prefill), ms(whole - s.queue - s.prefill - s.stalled), ms(s.stalled)}
	parts := []float64{float64(got.Queue), float64(got.Prefill), float64(got.Decode), float64(got.Stalled)}
	near := slices.EqualFunc(parts, want, func(a, b float64) bool { return math.Abs(a-b) <= 0.03*ms(whole) })
	named := s.planted == 0 || len(got.StalledBy) > 0 && got.StalledBy[0] == fmt.Sprint(run, "/", s.planted)
	if !near || !named || got.Source != source || got.Reason != "" {
		t.Errorf("request %d: got %+v, want %v from %s, stalled by %d", s.Number, got, want, source, s.planted)
	}
}

func TestASelectionHidesNoNeighbour(t *testing.T) {
	all := script(200, 1)
	dir := store(t, capture.Run{ID: "run"}, all)
	where, err := query.Parse([]string{"tenant=chat"})
	if err != nil {
		t.Fatal(err)
	}
	// These five all start before the prompt that stalls the last of them.
	window := capture.Query{Since: all[70].Start, Until: all[75].Start}
	for name, selection := range map[string]Selection{"where": {Where: where}, "until": {Query: window}} {
		stalled := false
		for _, r := range slowestOf(t, selection, dir).Slowest.Requests {
			wantSplit(t, r.Why, why.Inferred, "run", all[r.Number])
			stalled = stalled || all[r.Number].planted > 0
		}
		if !stalled {
			t.Errorf("%s: the script stalled none of the slowest", name)
		}
	}
}

func TestStallsComeOutOfTheEnginesDecodeTime(t *testing.T) {
	all := script(200, 1)
	for _, s := range all {
		s.Reply.EngineTimes = capture.EngineTimes{Prefill: s.prefill, Decode: s.Reply.End - s.queue - s.prefill}
	}
	for _, r := range slowestOf(t, Selection{}, store(t, capture.Run{ID: "run"}, all)).Slowest.Requests {
		wantSplit(t, r.Why, why.FromEngine, "run", all[r.Number])
		if sum := float64(r.Why.Decode + r.Why.Stalled); math.Abs(sum-ms(r.Reply.EngineTimes.Decode)) > 1e-6 {
			t.Errorf("decode and stalls are %v ms, and the engine said %v", sum, r.Reply.EngineTimes.Decode)
		}
	}
}

func TestEachSidecarHasItsOwnEngine(t *testing.T) {
	pods := map[string][]*scripted{"a": script(200, 1), "b": script(200, 2)}
	for _, r := range slowestOf(t, Selection{}, store(t, capture.Run{ID: "a"}, pods["a"]), store(t, capture.Run{ID: "b"}, pods["b"])).Slowest.Requests {
		wantSplit(t, r.Why, why.Inferred, r.Run, pods[r.Run][r.Number])
	}
}

func TestAPromptStallsThoseOfAnotherProxyOrModelOnItsEngine(t *testing.T) {
	for _, other := range []struct{ run, model string }{{"b", "m"}, {"a", "adapter"}} {
		all, byRun := script(200, 1), map[string][]*scripted{}
		for i, s := range all {
			run := "a"
			if i%2 == 1 { // as the planted prompts are
				run, s.Model = other.run, other.model
			}
			byRun[run] = append(byRun[run], s)
		}
		var dirs []string
		for id, own := range byRun {
			dirs = append(dirs, store(t, capture.Run{ID: id}, own))
		}
		for _, r := range slowestOf(t, Selection{}, dirs...).Slowest.Requests {
			wantSplit(t, r.Why, why.Inferred, other.run, all[r.Number])
		}
	}
}

func TestWhatCannotBeSeenIsNullWithAReason(t *testing.T) {
	unstreamed, twoEngines := script(200, 1), script(200, 1)
	for _, s := range unstreamed {
		s.Reply.Streamed, s.Reply.Events = false, nil
	}
	for _, s := range script(200, 2) {
		s.Number += 200
		twoEngines = append(twoEngines, s)
	}
	for reason, dir := range map[string]string{
		"is a sample":  store(t, capture.Run{ID: "run", Settings: map[string]string{"sample": "0.5"}}, script(200, 1)),
		"not streamed": store(t, capture.Run{ID: "run"}, unstreamed),
		"engines":      store(t, capture.Run{ID: "run"}, twoEngines),
	} {
		result := slowestOf(t, Selection{}, dir)
		for _, split := range []why.Split{result.Slowest.Requests[0].Why, result.Tail.Mean} {
			var text strings.Builder
			if err := render.JSON(&text, render.WhyObject(split)); err != nil {
				t.Fatal(err)
			}
			if strings.Count(text.String(), "null") != 7 || !strings.Contains(split.Reason, reason) {
				t.Errorf("got %s, want nulls because of %q", &text, reason)
			}
		}
	}
}

func TestTheTailAndShowInALongCapture(t *testing.T) {
	all := script(3000, 3)
	dir := store(t, capture.Run{ID: "run"}, all)
	tail := slowestOf(t, Selection{}, dir).Tail

	slices.SortFunc(all, func(a, b *scripted) int { return int(b.Reply.End - a.Reply.End) })
	var stalled, whole float64
	for _, s := range all[:30] {
		stalled, whole = stalled+ms(s.stalled), whole+ms(s.Reply.End)
	}
	share := float64(tail.Mean.Stalled / tail.E2EL)
	if tail.Requests != 30 || tail.Explained != 20 || tail.From != all[29].Reply.End || !(math.Abs(share-stalled/whole) < 0.08) {
		t.Errorf("got %+v, want 30 requests from %v, stalled for %.2f of their time", tail, all[29].Reply.End, stalled/whole)
	}
	for _, s := range all[:3] {
		shown, err := Show(t.Context(), []string{dir}, fmt.Sprint("run/", s.Number), ShowOptions{})
		if err != nil {
			t.Fatal(err)
		}
		wantSplit(t, shown.Why, why.Inferred, "run", s)
	}
}
