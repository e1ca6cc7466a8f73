package render

import (
	"github.com/tokentape/tokentape/internal/analysis/compare"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/version"
)

// Comparison gives a comparison's JSON. Changes and shares are fractions.
func Comparison(c *compare.Comparison) Object {
	return Object{
		{"verdict", c.Verdict},
		{"reason", c.Reason},
		{"runs_needed", OrNull(c.RunsNeeded)},
		{"method", c.Method},
		{"base", sideObject(c.Base)},
		{"new", sideObject(c.New)},
		{"differences", objects(c.Concerns, func(d *compare.Concern) Object {
			return Object{{"kind", d.Kind}, {"text", d.Text}, {"mend", d.Remedy}, {"invalidates", d.Invalidates}}
		})},
		{"rises", objects(c.Rises, func(r compare.Rise) Object {
			return Object{{"kind", r.Kind}, {"change", r.Change}, {"interval", ends(r.Low, r.High)}, {"verdict", r.Verdict}, {"runs_needed", OrNull(r.RunsNeeded)}}
		})},
		{"figures", objects(c.Rows, rowObject)},
		{"pairs", pairsObject(c.Pairs)},
		{"answers", comparedAnswersObject(c.Answers)},
		{"paired_sessions", OrNull(c.PairedSessions)},
		{"warnings", append([]string{}, c.Notes...)},
		{"tokentape_version", version.Number},
	}
}

func sideObject(s *compare.Side) Object {
	var sessions *Object
	if s.Summary != nil {
		sessions = sessionCounts(&s.Summary.Sessions)
	}
	return Object{
		{"source", s.Name},
		{"trace", OrNull(s.Trace)},
		{"runs", s.Runs},
		{"requests", s.Requests},
		{"failed", s.Failed},
		{"gave_up", s.GaveUp},
		{"sessions", sessions},
		{"mean_input_tokens", s.InputTokens},
		{"mean_output_tokens", s.OutputTokens},
		{"cached_share", s.CachedShare},
		{"p99_lateness_ms", s.Lateness},
		{"warnings", append([]string{}, s.Warnings...)},
	}
}

func rowObject(r compare.Row) Object {
	return Object{
		{"figure", r.Figure},
		{"base", r.Base},
		{"new", r.New},
		{"change", r.Change},
		{"interval", ends(r.Low, r.High)},
		{"new_interval", ends(r.NewLow, r.NewHigh)},
		{"limit", OrNull(r.Limit)},
		{"verdict", OrNull(r.Verdict)},
		{"runs_needed", OrNull(r.RunsNeeded)},
	}
}

func ends(low, high measure.Number) []measure.Number {
	if !low.Known() {
		return nil
	}
	return []measure.Number{low, high}
}

func pairsObject(p *compare.Pairs) *Object {
	if p == nil {
		return nil
	}
	slice := func(s compare.Slice) Object {
		return Object{{"label", s.Label}, {"requests", s.Count}, {"base_ms", s.Base}, {"new_ms", s.New}, {"change", s.Change}}
	}
	return &Object{
		{"figure", p.Figure},
		{"requests", p.Count},
		{"by_prompt_length", objects(p.ByPromptLength, slice)},
		{"by_model", objects(p.ByModel, slice)},
		{"by_time", objects(p.ByTime, slice)},
		{"worst", objects(p.Worst, func(w compare.Pair) Object {
			return Object{
				{"id", w.ID}, {"model", OrNull(w.Model)}, {"at", w.At.Seconds()}, {"input_tokens", OrNull(w.InputTokens)},
				{"base_ms", w.Base}, {"new_ms", w.New}, {"unserved", w.Unserved},
			}
		})},
	}
}
