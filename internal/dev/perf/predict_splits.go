//go:build linux

package main

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/why"
)

const stallTarget, queueTarget = 0.95, 0.15

// An explained request has the split that was inferred without the engine's times.
type explained struct {
	*capture.Exchange
	// queue is in milliseconds, and NaN if it was not inferred.
	queue     float64
	stalledBy []string
}

func (x explained) first() time.Time { return x.Start.Add(x.Reply.Events[0].At) }
func (x explained) last() time.Time  { return x.Start.Add(x.Reply.Events[len(x.Reply.Events)-1].At) }

// explain has report split the time of every request, with all runs as one capture.
// It returns those that had output, by run.
func (r *rig) explain(rec *engineRecord) (map[string][]explained, error) {
	report, err := r.figures("report", r.hidden(rec), "--slowest", "10000")
	if err != nil {
		return nil, err
	}
	splits := map[string]gjson.Result{}
	for _, request := range report.Get("slowest").Array() {
		if request.Get("why.source").Str == why.FromEngine {
			return nil, fmt.Errorf("the engine's times of %s were not hidden", request.Get("id"))
		}
		splits[request.Get("id").Str] = request.Get("why")
	}
	runs := map[string][]explained{}
	for _, run := range rec.Runs {
		_, exchanges, err := readRun(filepath.Join(rec.dir, run.Name))
		if err != nil {
			return nil, err
		}
		for _, x := range exchanges {
			split, ok := splits[x.ID()]
			if !ok {
				return nil, fmt.Errorf("report does not list %s", x.ID())
			}
			request := explained{Exchange: x, queue: numberOf(split.Get("queue_ms"))}
			for _, id := range split.Get("stalled_by").Array() {
				request.stalledBy = append(request.stalledBy, id.Str)
			}
			if len(x.Reply.Events) > 0 {
				runs[run.Name] = append(runs[run.Name], request)
			}
		}
	}
	return runs, nil
}

func (r *rig) judgeSplits(recordings []*engineRecord) error {
	runs := make([]map[string][]explained, len(recordings))
	for i, rec := range recordings {
		var err error
		if runs[i], err = r.explain(rec); err != nil {
			return fmt.Errorf("%s: %w", rec.Engine, err)
		}
	}
	printHead("Planted long prompts, and the streams that ran through them (target: "+percent(stallTarget)+" name it)",
		"Engine", "Prompts", "Streams that name it", "In each run", "That name it first", "Refused", "Named with no overlap", "")
	for i, rec := range recordings {
		var all stalls
		var each []float64
		for _, run := range rec.Runs {
			if run.Kind == plantedKind {
				var s stalls
				s.add(runs[i][run.Name], run.Planted)
				all.add(runs[i][run.Name], run.Planted)
				each = append(each, s.share())
			}
		}
		printRow(rec.Engine, fmt.Sprint(all.prompts), outOf(all.named, all.streams), listed(each, percent), fmt.Sprint(all.first),
			fmt.Sprint(all.refused), fmt.Sprint(all.wrong), verdict(all.share() >= stallTarget, all.streams-all.refused, all.refused))
	}

	printHead("Inferred queue time against the engine's own, as a share of the mean TTFT (target: "+percent(queueTarget)+")",
		"Engine", "Against", "Load", "Engine's mean, ms", "Inferred", "Errors", "Median", "Between repeats", "Refused requests", "")
	for i, rec := range recordings {
		for _, truth := range queueTruths {
			printQueues(rec, runs[i], truth)
		}
	}
	return nil
}

// stalls counts the streams that were running when a planted prompt was sent and
// still at its first token. Its whole prefill stalled them, whatever the engine's order.
type stalls struct {
	prompts, streams, named, first, refused int
	// wrong counts the requests that name a planted prompt which was not pending in their time.
	wrong int
}

func (s *stalls) share() float64 { return float64(s.named) / float64(s.streams) }

func (s *stalls) add(requests []explained, planted []string) {
	for _, long := range requests {
		if !slices.Contains(planted, long.Origin.ID) {
			continue
		}
		s.prompts++
		for _, x := range requests {
			place := slices.Index(x.stalledBy, long.ID())
			if place >= 0 && (x.last().Before(long.Start) || x.Start.After(long.first())) {
				s.wrong++
			}
			if !x.first().Before(long.Start) || x.last().Before(long.first()) {
				continue
			}
			s.streams++
			switch {
			case place == 0:
				s.first++
				s.named++
			case place > 0:
				s.named++
			case math.IsNaN(x.queue) && len(x.stalledBy) == 0:
				s.refused++
			}
		}
	}
}

// A queueTruth is one way in which an engine tells its queue time.
type queueTruth struct {
	name string
	// histograms says that only the sum over a run is known.
	histograms bool
	// of returns milliseconds: the request's own, or the mean of its run of n requests.
	of func(x explained, sums *engineSeconds, n float64) float64
}

// vLLM's queue time begins only when the step that was running at the arrival has ended.
// Its prefill time gives the whole wait, as llama.cpp's does.
var queueTruths = []queueTruth{
	{"time before prefill, of each request", false, func(x explained, _ *engineSeconds, _ float64) float64 {
		return float64(why.Reported(x.Exchange).Queue)
	}},
	{"queue time, of each run", true, func(_ explained, sums *engineSeconds, n float64) float64 { return 1000 * sums.Queue / n }},
	{"time before prefill, of each run", true, func(x explained, sums *engineSeconds, n float64) float64 {
		return millis(int64(x.Reply.Events[0].At)) - 1000*sums.Prefill/n
	}},
}

// A queueRun has the means of one run in milliseconds, over the requests with both times.
type queueRun struct {
	own, inferred, ttft float64
	// off is the error as a share of ttft. Where each request's time is known, errors do not cancel.
	off               float64
	answered, refused int
}

func queueOf(requests []explained, sums *engineSeconds, truth queueTruth) (q queueRun) {
	var distance float64
	for _, x := range requests {
		if math.IsNaN(x.queue) {
			q.refused++
		} else if own := truth.of(x, sums, float64(len(requests))); !math.IsNaN(own) {
			q.answered++
			q.own, q.inferred, q.ttft = q.own+own, q.inferred+x.queue, q.ttft+millis(int64(x.Reply.Events[0].At))
			distance += math.Abs(x.queue - own)
		}
	}
	if truth.histograms {
		distance = math.Abs(q.inferred - q.own)
	}
	n := float64(q.answered)
	q.off = distance / q.ttft
	q.own, q.inferred, q.ttft = q.own/n, q.inferred/n, q.ttft/n
	return q
}

func printQueues(rec *engineRecord, requests map[string][]explained, truth queueTruth) {
	if truth.histograms != (rec.Runs[0].Histograms != nil) {
		return
	}
	for _, kind := range []string{lightKind, heavyKind, otherKind, plantedKind} {
		var runs []queueRun
		var repeats []float64
		var answered, refused int
		for _, run := range rec.Runs {
			if run.Kind != kind {
				continue
			}
			q := queueOf(requests[run.Name], run.Histograms, truth)
			if kind == heavyKind || kind == otherKind { // the others' runs are not of one trace
				repeats = append(repeats, column(runs, func(earlier queueRun) float64 { return (earlier.own - q.own) / q.ttft })...)
			}
			runs, answered, refused = append(runs, q), answered+q.answered, refused+q.refused
		}
		off := column(runs, func(q queueRun) float64 { return q.off })
		printRow(rec.Engine, truth.name, kind, listed(column(runs, func(q queueRun) float64 { return q.own }), figure),
			listed(column(runs, func(q queueRun) float64 { return q.inferred }), figure), listed(off, percent), percent(middle(off)),
			percent(medianSize(repeats)), outOf(refused, answered+refused), verdict(middle(off) <= queueTarget, answered, refused))
	}
}
