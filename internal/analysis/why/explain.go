package why

import (
	"cmp"
	"errors"
	"slices"
	"strings"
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
	id, run, model, upstream string
	start                    time.Time
	lasted                   time.Duration
	// split begins as what the engine reported. With a Reason, there is no more to be had.
	split Split
}

func newSubject(x *capture.Exchange) *subject {
	s := &subject{x.ID(), x.Run, x.Model, x.Upstream, x.Start, measure.End(x), Reported(x)}
	switch {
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
		s.split.Reason = cmp.Or(s.split.Reason, c.incomplete(s.run))
		return s.split.Reason != ""
	})
	slices.SortFunc(left, func(a, b *subject) int { return a.start.Compare(b.start) })
	for len(left) > 0 {
		first := left[0]
		// Runs at one time may share an engine, as shards do, or each have their own, as
		// sidecars do. Only in the first case do they have steps in common.
		runs := c.runsDuring(first)
		near, err := c.fitAround(first, runs)
		if err == nil && near.refusal != nil && len(runs) > 1 {
			near, err = c.fitAround(first, []string{first.run})
		}
		if err != nil {
			return err
		}
		left = slices.DeleteFunc(left, func(s *subject) bool {
			covered := s.model == first.model && s.upstream == first.upstream && s.run == first.run && near.reaches(s.end())
			if covered {
				s.split = near.complete(s)
			}
			return covered
		})
	}
	return nil
}

// incomplete says why a run lacks some of its engine's traffic, if it is known to.
func (c Capture) incomplete(id string) string {
	i := slices.IndexFunc(c.Runs, func(run capture.Run) bool { return run.ID == id })
	if i < 0 {
		return ""
	}
	const hidden = ", so the requests that shared the engine are not all known"
	run := c.Runs[i]
	switch {
	case settings.Parse(run.Settings).Sampled() < 1:
		return "the capture is a sample" + hidden
	case run.Dropped > 0:
		return "exchanges were dropped from the capture" + hidden
	case slices.ContainsFunc(run.Warnings, func(w string) bool { return strings.HasPrefix(w, "Exchanges were removed with filter") }):
		return "exchanges were removed with filter" + hidden
	case run.Shard != nil:
		if missing, _ := measure.LostShards(*run.Shard, c.Runs, capture.Query{}); len(missing) > 0 {
			return "a shard is missing" + hidden
		}
	}
	return ""
}

// runsDuring returns the subject's run, and the others that were at work while it lasted.
func (c Capture) runsDuring(s *subject) []string {
	ids := []string{s.run}
	for _, run := range c.Runs {
		if run.ID != s.run && !run.Began.After(s.end()) && (run.Ended.IsZero() || run.Ended.After(s.start)) {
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

func (c Capture) fitAround(s *subject, runs []string) (*neighbourhood, error) {
	w, err := c.windowAround(s, runs)
	if err != nil {
		return nil, err
	}
	n := &neighbourhood{window: w}
	for x, err := range c.Read(capture.Query{Since: w.since, Until: w.until, Runs: runs}) {
		if err != nil {
			return nil, err
		}
		if x.Model == s.model && x.Upstream == s.upstream {
			n.recording.Add(x)
		}
	}
	if n.profile, err = n.recording.Fit(steps.Limits{}, w.whole); err != nil && !errors.As(err, &n.refusal) {
		return nil, err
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
