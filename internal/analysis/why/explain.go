package why

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/analysis/settings"
	"github.com/tokentape/tokentape/internal/analysis/steps"
)

// A Capture is all that was recorded. It must not be narrowed by a selection, which
// would hide the prompts that stalled a request.
type Capture struct {
	Runs []capture.Run
	Read func(capture.Query) query.Exchanges
}

// A subject is the little that is kept of a request to be explained.
type subject struct {
	id     string
	source steps.Source
	start  time.Time
	lasted time.Duration
	// split begins as what the engine reported. With a Reason, there is no more to be had.
	split Split
}

func newSubject(x *capture.Exchange) *subject {
	s := &subject{x.ID(), steps.SourceOf(x), x.Start, measure.End(x), Reported(x)}
	switch {
	case measure.AsksForSpeech(x):
		s.split.Reason = "speech has no tokens to time"
	case x.Outcome == capture.OK && !x.Reply.Streamed:
		s.split.Reason = "the reply was not streamed"
	case len(x.Reply.Events) == 0:
		s.split.Reason = "the reply had no output"
	case x.HeldBack:
		s.split.Reason = "the client read slowly, so the times are not the engine's"
	case x.Lost.Times:
		s.split.Reason = "the capture lacks some of the reply's times"
	}
	return s
}

func (s *subject) end() time.Time { return s.start.Add(s.lasted) }

// Explain says where the time of each of xs went, in their order. It reads only the
// traffic around them.
func (c Capture) Explain(xs []*capture.Exchange) ([]Split, error) {
	subjects := make([]*subject, len(xs))
	for i, x := range xs {
		subjects[i] = newSubject(x)
	}
	if err := c.explain(subjects); err != nil {
		return nil, err
	}
	splits := make([]Split, len(xs))
	for i, s := range subjects {
		splits[i] = s.split
	}
	return splits, nil
}

// explain completes the split of each subject.
func (c Capture) explain(subjects []*subject) error {
	left := slices.DeleteFunc(slices.Clone(subjects), func(s *subject) bool {
		if refusal := Incomplete(c.Runs, s.source.Run); refusal != nil {
			s.split.Reason = cmp.Or(s.split.Reason, refusal.Reason)
		}
		return s.split.Reason != ""
	})
	slices.SortFunc(left, func(a, b *subject) int { return a.start.Compare(b.start) })
	for len(left) > 0 {
		first := left[0]
		near, err := c.fitAround(first)
		if err != nil {
			return err
		}
		left = slices.DeleteFunc(left, func(s *subject) bool {
			covered := s.source == first.source && near.reaches(s.end())
			if covered {
				s.split = near.complete(s)
			}
			return covered
		})
	}
	return nil
}

// Incomplete refuses the first of the runs with these IDs that is known to lack some of
// its engine's traffic. It returns nil if there is none.
func Incomplete(runs []capture.Run, ids ...string) *steps.Refusal {
	for _, run := range runs {
		if !slices.Contains(ids, run.ID) {
			continue
		}
		var missing []string
		if run.Shard != nil {
			missing, _ = measure.LostShards(*run.Shard, runs, capture.Query{})
		}
		kind, what := steps.Incomplete, ""
		switch {
		case settings.Parse(run.Settings).Sampled() < 1:
			kind, what = steps.Sampled, "the capture is a sample"
		case run.Dropped > 0:
			what = "exchanges were dropped from the capture"
		case run.Filtered:
			what = "exchanges were removed with filter"
		case len(missing) > 0:
			what = "a shard is missing"
		default:
			continue
		}
		return &steps.Refusal{Kind: kind, Reason: what + ", so the requests that shared the engine are not all known"}
	}
	return nil
}

// runsDuring returns the subject's run, and the others that were at work while it lasted.
func (c Capture) runsDuring(s *subject) []string {
	ids := []string{s.source.Run}
	for _, run := range c.Runs {
		if run.ID != s.source.Run && !run.Began.After(s.end()) && (run.Ended.IsZero() || run.Ended.After(s.start)) {
			ids = append(ids, run.ID)
		}
	}
	return ids
}

// A neighbourhood is the steps of one engine for a while, and their fit.
type neighbourhood struct {
	window
	recording steps.Recording
	profile   steps.Profile
	refusal   *steps.Refusal
}

// fitAround fits the subject's source, with the others that had steps in common with it.
func (c Capture) fitAround(s *subject) (*neighbourhood, error) {
	runs, sharing, sources := c.runsDuring(s), steps.NewSharing(c.Runs), map[steps.Source]bool{s.source: true}
	n, err := c.readAround(s, runs, func(x *capture.Exchange) bool {
		sharing.Add(x)
		sources[steps.SourceOf(x)] = true
		return steps.SourceOf(x) == s.source
	})
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(sources, func(other steps.Source, _ bool) bool { return sharing.Engine(other) != sharing.Engine(s.source) })
	if len(runs) > 1 || len(sources) > 1 {
		runs = nil
		for source := range sources {
			runs = append(runs, source.Run)
		}
		if n, err = c.readAround(s, runs, func(x *capture.Exchange) bool { return sources[steps.SourceOf(x)] }); err != nil {
			return nil, err
		}
	}
	if n.refusal = Incomplete(c.Runs, runs...); n.refusal != nil {
		return n, nil
	}
	if n.profile, err = n.recording.Fit(steps.Limits{}, n.whole); err != nil && !errors.As(err, &n.refusal) {
		return nil, err
	}
	return n, nil
}

func (c Capture) readAround(s *subject, runs []string, keep func(*capture.Exchange) bool) (*neighbourhood, error) {
	w, err := c.windowAround(s, runs)
	if err != nil {
		return nil, err
	}
	n := &neighbourhood{window: w}
	for x, err := range c.Read(capture.Query{Since: w.since, Until: w.until, Runs: runs}) {
		if err != nil {
			return nil, err
		}
		if keep(x) {
			n.recording.Add(x)
		}
	}
	return n, nil
}

// complete adds what the steps tell to what the engine reported.
func (n *neighbourhood) complete(s *subject) Split {
	split := s.split
	if n.refusal != nil {
		split.Reason = n.refusal.Reason
		return split
	}
	inferred, ok := n.recording.Explain(n.profile, s.id)
	if !ok {
		split.Reason = "the request's own steps were not seen"
		return split
	}
	return combine(split, inferred)
}

// combine prefers the engine's times. Its decode time runs on while other prompts are
// computed, so the inferred stalls are taken out of it, and the sum stays the engine's.
func combine(s Split, inferred steps.Split) Split {
	stalled := measure.Milliseconds(inferred.Stalled)
	switch {
	case s.Source == "":
		s.Source = Inferred
		s.Queue, s.Prefill, s.Decode = measure.Milliseconds(inferred.Queue), measure.Milliseconds(inferred.Prefill), measure.Milliseconds(inferred.Decode)
	case stalled > s.Decode:
		s.Reason = "the inferred stalls are longer than the decode time that the engine reported"
		return s
	default:
		s.Decode -= stalled
	}
	s.Stalled, s.StalledBy = stalled, append([]string{}, inferred.StalledBy...)
	return s
}
