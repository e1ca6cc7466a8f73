//go:build linux

package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/replay/trace"
)

// agentTrace returns sessions that begin within two seconds, and were recorded on an
// engine that took a minute for each request. Each has rounds of a turn that spawns
// two sub-agents, and a turn that joins them and carries the first one's reply. A
// reply takes half a second. A quarter of the gaps are zero, and the rest up to 3 s.
func agentTrace(sessions, rounds int) []trace.Request {
	const recorded = time.Minute
	var all []trace.Request
	for s := range sessions {
		rng := rand.New(rand.NewPCG(uint64(s), 4))
		body := fmt.Appendf(nil, `{"model":"clock","messages":[{"role":"user","content":"%s"},{"role":"assistant","content":"old"},`+
			`{"role":"user","content":"Go on."}],"stream":true,"max_tokens":10,"gap_ms":50}`, prose(rng, 8000))
		shared := trace.NewBody(func() ([]byte, error) { return body, nil })
		add := func(after time.Duration, r trace.Request) trace.Request {
			if rng.IntN(4) > 0 && r.Parent+r.SpawnedBy != "" {
				r.Think = time.Duration(rng.IntN(3000)) * time.Millisecond
			}
			r.ID, r.At, r.Target, r.Header, r.Body = fmt.Sprint(len(all)), after+r.Think, "/v1/chat/completions", jsonHeader, shared
			all = append(all, r)
			return r
		}
		turn := add(2*time.Second*time.Duration(s)/time.Duration(sessions), trace.Request{})
		for range rounds {
			left := add(turn.At+recorded, trace.Request{SpawnedBy: turn.ID})
			right := add(turn.At+recorded, trace.Request{SpawnedBy: turn.ID})
			turn = add(max(left.At, right.At)+recorded, trace.Request{Parent: turn.ID, ReplyTurn: 1, Joins: []string{left.ID, right.ID}})
		}
	}
	slices.SortStableFunc(all, func(a, b trace.Request) int { return cmp.Compare(a.At, b.At) })
	return all
}

var jsonHeader = []capture.Header{{Name: "Content-Type", Value: "application/json"}}

// served is when the engine's kernel received a request, and when the engine wrote
// the last of its reply, in Unix nanoseconds.
type served struct{ from, to int64 }

// gapErrors returns by how many milliseconds each gap was too long at the engine.
// One that was too short is an error.
func gapErrors(requests []trace.Request, times map[string]served) (errs []float64, _ error) {
	for _, r := range requests {
		var last int64
		for _, link := range append([]string{r.Parent, r.SpawnedBy}, r.Joins...) {
			last = max(last, times[link].to)
		}
		if last == 0 {
			continue
		}
		late := times[r.ID].from - last - r.Think.Nanoseconds()
		// A capture keeps a reply's times to the microsecond.
		if late < -1000 {
			return nil, fmt.Errorf("request %s came %v too soon", r.ID, time.Duration(-late))
		}
		errs = append(errs, millis(late))
	}
	return errs, nil
}

// mostAtOnce counts the spans that overlap.
func mostAtOnce(spans map[string]served) (most int) {
	for _, s := range spans {
		open := 0
		for _, other := range spans {
			if other.from <= s.from && s.from < other.to {
				open++
			}
		}
		most = max(most, open)
	}
	return most
}

func (r *rig) sessions() error {
	n := r.scaled(1000)
	requests, file := agentTrace(n, max(1, r.scaled(5))), r.fresh("sessions.jsonl")
	t, err := trace.Of(requests)
	if err != nil {
		return err
	}
	if err := t.WriteFile(r.ctx, file); err != nil {
		return err
	}
	return r.contest(fmt.Sprintf("Keeping the gaps of %d sessions", n),
		[]string{"Live sessions", "Gap error p50, ms", "Gap error p99, ms", "Peak memory, MiB"},
		contender{"tokentape replay --sessions", func() ([]float64, error) {
			out := r.fresh("replayed")
			used, err := r.command(nil, r.tokentape, "replay", file, "--sessions", "--base-url", "http://"+r.engine, "--out", out)
			if err != nil {
				return nil, err
			}
			times, sessions := map[string]served{}, map[string]served{}
			err = readWhole(out, len(requests), func(x *capture.Exchange) {
				truth := clocks(x.Reply.Body)
				s, session := served{truth[0], truth[len(truth)-1]}, sessions[x.Session]
				times[x.Origin.ID], sessions[x.Session] = s, served{cmp.Or(session.from, s.from), max(session.to, s.to)}
			})
			if err != nil {
				return nil, err
			}
			errs, err := gapErrors(requests, times)
			if err != nil {
				return nil, err
			}
			return []float64{float64(mostAtOnce(sessions)), percentile(errs, 50), percentile(errs, 99), used.peakMiB}, nil
		}})
}
