//go:build linux

package main

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
)

func near(a, b float64) bool { return math.Abs(a-b) < 1e-9 }

func TestARefusalIsNeitherAnErrorNorInsideTheRange(t *testing.T) {
	nan := math.NaN()
	s := scoreOf([]trial{
		{load: "a", real: 100, predicted: 110, low: 105, high: 120},
		{load: "a", real: 125, predicted: 100, low: 90, high: 130},
		{load: "b", real: 50, predicted: nan, low: nan, high: nan},
		{load: "b", real: nan, predicted: 7, low: 1, high: 9},
	}, func(trial) bool { return true })
	if !near(medianSize(s.errors), 0.15) || !near(medianSize(s.repeats), 0.225) || s.refused != 1 || s.inside != 1 || len(s.errors) != 2 {
		t.Errorf("the score is %+v", s)
	}
	if verdict(true, 2, 1) == verdict(true, 2, 0) || verdict(true, 0, 1) != "**refused**" {
		t.Error("a refusal passes for a target that was met")
	}
}

// stream is a request with output from first to last, in milliseconds after a common time.
func stream(id string, number uint64, start, first, last time.Duration, queue float64, stalledBy ...string) explained {
	x := &capture.Exchange{Run: "r", Number: number, Start: time.Unix(0, 0).Add(start * time.Millisecond), Origin: &capture.Origin{ID: id}}
	x.Reply.Events = []capture.Event{{At: (first - start) * time.Millisecond}, {At: (last - start) * time.Millisecond}}
	return explained{x, queue, stalledBy}
}

func TestStallsCountOnlyStreamsThatRanThrough(t *testing.T) {
	var got stalls
	got.add([]explained{
		stream("long", 0, 100, 200, 300, 0),
		stream("first", 1, 0, 10, 250, 0, "r/0"),
		stream("second", 2, 0, 10, 250, 0, "r/9", "r/0"),
		stream("silent", 3, 0, 10, 250, 0),
		stream("refused", 4, 0, 10, 250, math.NaN()),
		stream("ended part-way", 5, 0, 10, 150, 0, "r/0"),
		stream("came later", 6, 210, 220, 250, 0, "r/0"),
	}, []string{"long"})
	if want := (stalls{prompts: 1, streams: 4, named: 2, first: 1, refused: 1, wrong: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestQueueErrorsCancelOnlyInAHistogram(t *testing.T) {
	requests := []explained{stream("a", 0, 0, 100, 200, 10), stream("b", 1, 0, 100, 200, 40)}
	each := queueTruth{of: func(explained, *engineSeconds, float64) float64 { return 20 }}
	sums := &engineSeconds{Queue: 0.040, Prefill: 0.130}
	got := []float64{queueOf(requests, nil, each).off, queueOf(requests, sums, queueTruths[1]).off, queueOf(requests, sums, queueTruths[2]).off}
	if want := []float64{0.15, 0.05, 0.10}; !slices.EqualFunc(got, want, near) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBisectEndsWithinFivePercent(t *testing.T) {
	for limit := 1.2; limit < 2.3; limit += 0.07 {
		var best float64
		tries := 0
		err := bisect(1.6, func(load float64) (bool, error) {
			if tries++; load <= limit {
				best = max(best, load)
			}
			return load <= limit, nil
		})
		if err != nil || best < limit/1.05 || tries > 5 {
			t.Errorf("for a limit of %g: %g after %d tries, %v", limit, best, tries, err)
		}
	}
}
