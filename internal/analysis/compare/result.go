package compare

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"strconv"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

func (s Source) readResults(index *requestIndex) (*input, error) {
	first := s.results[0]
	side := &input{
		Side{Name: s.name, Runs: len(s.results)},
		conditions{byVLLM: first.Version == "", rate: first.rate(), concurrency: first.MaxConcurrency, peak: float64(first.number("max_concurrent_requests"))},
		observations{first: first.exchanges(s.ctx), firstCount: first.detailed(), untimed: len(first.StartTimes) == 0},
	}
	workloads, warned := map[string]bool{}, map[string]bool{}
	var runs []capture.Run
	for _, r := range s.results {
		repeats := map[string]bool{}
		for _, saved := range r.Runs {
			run := capture.Run{ID: saved.ID, Kind: saved.Kind, Trace: saved.Trace, Settings: saved.Settings}
			if saved.Shard != nil {
				run.Shard = &capture.Shard{Group: saved.Shard.Group}
			}
			runs, repeats[repeatName(run)] = append(runs, run), true
		}
		side.repeats += max(len(repeats), 1)
		workloads[fmt.Sprint(r.Version == "", r.Model, r.rate(), r.MaxConcurrency, r.numbers["num_prompts"])] = true
		requests := int(r.numbers["completed"]) + r.failed() + r.Outcomes[string(capture.Cancelled)]
		side.Requests += requests
		side.Failed += r.failed()
		side.GaveUp += r.GaveUp.Count
		for _, warning := range r.Warnings {
			if !warned[warning] {
				warned[warning] = true
				side.Warnings = append(side.Warnings, warning)
			}
		}
		tally := measure.NewTally(nil, measure.Options{})
		var failed badCount
		for x, err := range r.exchanges(s.ctx) {
			if err != nil {
				return nil, err
			}
			tally.Add(x)
			failed.add(measure.Failed(x))
			side.addRequest(index, x, resultEpoch)
		}
		// The arrays may be absent, and they show a cancelled request as a failed one.
		if failed.count != r.failed() || failed.requests != requests {
			failed = badCount{count: r.failed(), requests: requests}
		}
		side.failed = append(side.failed, failed)
		side.gaveUp = append(side.gaveUp, badCount{count: r.GaveUp.Count, requests: requests})
		details := tally.Summary()
		side.values = append(side.values, func(f figure) measure.Number { return r.value(f, details) })
	}
	side.workloads = max(len(workloads), measure.CountWorkloads(runs))
	if len(runs) > 0 {
		side.describeRuns(runs)
	}

	overRuns := func(of func(*result) measure.Number) measure.Number {
		var sum, count measure.Number
		for _, r := range s.results {
			if v := of(r); v.Known() {
				sum, count = sum+v, count+1
			}
		}
		return measure.Ratio(sum, count)
	}
	side.InputTokens = overRuns(func(r *result) measure.Number { return r.number("total_input_tokens") / r.number("completed") })
	side.OutputTokens = overRuns(func(r *result) measure.Number { return r.number("total_output_tokens") / r.number("completed") })
	side.speech = speechOfResult(first, side.OutputTokens)
	side.CachedShare = overRuns(func(r *result) measure.Number { return r.number("cached_share") })
	side.MeanLateness = overRuns(func(r *result) measure.Number { return orAbsent(r.LagParts.Mean) })
	side.Lateness = overRuns(func(r *result) measure.Number { return orAbsent(r.LagParts.P99) })
	side.seconds = float64(overRuns(func(r *result) measure.Number { return r.number("duration") })) * float64(side.Runs) / float64(side.repeats)
	return side, nil
}

func orAbsent(value *float64) measure.Number {
	if value == nil {
		return measure.Absent
	}
	return measure.Number(*value)
}

func (r *result) number(key string) measure.Number {
	if value, ok := r.numbers[key]; ok {
		return measure.Number(value)
	}
	return measure.Absent
}

// value prefers the file's own number to one worked out from its arrays.
func (r *result) value(f figure, details *measure.Summary) measure.Number {
	value := r.number(f.key)
	// vLLM writes 0 for a latency that it never observed.
	unobserved := r.Version == "" && f.latency != "" && r.number("mean_"+string(f.latency)+"_ms") == 0
	switch {
	case unobserved:
		return measure.Absent
	case !value.Known() && (f.latency == measure.FigureTTFT || f.latency == measure.FigureTPOT ||
		f.latency == measure.FigureITL || f.latency == measure.FigureE2EL):
		return f.of(details)
	default:
		return value
	}
}

func (r *result) rate() float64 {
	rate, err := strconv.ParseFloat(fmt.Sprint(r.RequestRate), 64)
	if err != nil {
		return math.NaN()
	}
	return rate
}

// failed makes do with what there is: older files, and those of embeddings,
// have no count of failures.
func (r *result) failed() int {
	if failed, ok := r.numbers["failed"]; ok {
		return int(failed)
	}
	sent := 0
	for outcome, count := range r.Outcomes {
		if outcome != string(capture.Cancelled) {
			sent += count
		}
	}
	return max(cmp.Or(sent, len(r.Errors), int(r.numbers["num_prompts"]))-int(r.numbers["completed"]), 0)
}

// resultEpoch stands for the start of a result's run.
var resultEpoch = time.Unix(0, 0)

// exchanges rebuilds the requests from the arrays, in the order of sending.
func (r *result) exchanges(ctx context.Context) iter.Seq2[*capture.Exchange, error] {
	return func(yield func(*capture.Exchange, error) bool) {
		for i := range r.detailed() {
			if ctx.Err() != nil {
				yield(nil, context.Cause(ctx))
				return
			}
			if !yield(r.exchange(i), nil) {
				return
			}
		}
	}
}

func (r *result) exchange(i int) *capture.Exchange {
	x := &capture.Exchange{Outcome: capture.OK, Model: r.Model, Origin: &capture.Origin{ID: "#" + strconv.Itoa(i)}}
	x.Start = resultEpoch.Add(seconds(entry(r.StartTimes, i) - entry(r.StartTimes, 0)))
	x.Due = x.Start
	if tokens := entry(r.InputLens, i); tokens > 0 {
		x.Usage.Input = capture.Count{Tokens: tokens, Source: capture.FromEngine}
	}
	if tokens := entry(r.OutputLens, i); tokens > 0 {
		x.Usage.Output = capture.Count{Tokens: tokens, Source: capture.FromEngine}
	}
	reply := &x.Reply
	if reply.Finish = seconds(entry(r.TTFTs, i)); reply.Finish > 0 {
		reply.Streamed = true
		reply.Events = append(reply.Events, capture.Event{At: reply.Finish})
		for _, gap := range entry(r.ITLs, i) {
			reply.Finish += seconds(gap)
			reply.Events = append(reply.Events, capture.Event{At: reply.Finish})
		}
	}
	reply.Finish = cmp.Or(seconds(entry(r.Latencies, i)), reply.Finish)
	reply.End = reply.Finish
	if entry(r.Errors, i) != "" || reply.End == 0 && x.Usage.Output.Tokens == 0 {
		// The file does not say which way it failed.
		x.Outcome = capture.HTTPError
	}
	return x
}

// entry is the zero value for an array that the file leaves out.
func entry[T any](array []T, i int) (value T) {
	if len(array) == 0 {
		return value
	}
	return array[i]
}

// seconds keeps a time from a file within what sums of durations can hold.
func seconds(s float64) time.Duration {
	const longest = 30 * 24 * 60 * 60
	return time.Duration(math.Round(min(max(s, 0), longest) * float64(time.Second)))
}
