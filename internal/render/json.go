package render

import (
	"maps"
	"slices"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/version"
)

// Summary gives the keys of vLLM's result file from "duration" on, in its
// order, and then ours.
func Summary(s *measure.Summary, o Options) Object {
	object := figureKeys(s, o)
	if s.By != "" {
		object.InsertAfter("lag_parts", Field{"by", s.By}, Field{"groups", objects(s.Groups, o.groupObject)})
	}
	if o.Tail != nil {
		object.InsertAfter("lag_parts", Field{"tail", tailObject(o.Tail)})
	}
	if o.Slowest != nil {
		object.InsertAfter("lag_parts", Field{"sort", o.Slowest.By.Name}, Field{"slowest", objects(o.Slowest.Requests, slowObject)})
	}
	return object
}

// groupObject is a summary without the keys that are about the runs as a whole.
func (o Options) groupObject(group measure.Group) Object {
	object := Object{{"value", OrNull(group.Value)}}
	if group.From != group.To {
		object = append(object, Field{"from", group.From}, Field{"to", group.To})
	}
	if group.Other {
		object.Set("other", true)
	}
	return append(object, slices.DeleteFunc(figureKeys(group.Summary, o), func(f Field) bool {
		return slices.Contains([]string{"tokentape_version", "runs", "dropped", "websockets"}, f.Key)
	})...)
}

func figureKeys(s *measure.Summary, o Options) Object {
	object := Object{
		{"duration", s.Seconds()},
		{"completed", s.Completed},
		{"failed", s.Failed},
		{"total_input_tokens", s.Input.Total()},
		{"total_output_tokens", s.Output.Total()},
		{"request_throughput", s.RequestThroughput()},
		{"request_goodput", s.Goodput()},
		{"output_throughput", s.OutputThroughput()},
		{"total_token_throughput", s.TotalThroughput()},
		{"max_output_tokens_per_s", s.PeakOutput},
		{"max_concurrent_requests", s.PeakConcurrency},
	}
	if o.Pooling && s.SpeechOutput.Requests == 0 {
		object = slices.DeleteFunc(object, func(f Field) bool { return slices.Contains(notPoolingKeys, f.Key) })
	}
	for _, figure := range o.shown(s) {
		object.addStatistics(string(figure), s.Latency[figure], o)
	}
	if s.Speech.Requests > 0 {
		object = append(object, Object{
			{"input_throughput", s.InputThroughput()},
			{"audio_seconds", s.Speech.Seconds()},
			{"rtfx", s.RTFx()},
			{"wer", s.Speech.WER()},
		}...)
	}
	object = append(object, wordErrorKeys(s.Speech)...)
	if s.Speech.Recorded > 0 {
		object = append(object, Object{{"wer_recorded_share", s.Speech.RecordedShare()}}...)
	}
	return slices.Concat(object, speechOutputKeys(s), ownKeys(s, o))
}

var notPoolingKeys = []string{
	"failed", "total_output_tokens", "request_goodput", "output_throughput",
	"max_output_tokens_per_s", "max_concurrent_requests",
}

func (o *Object) addStatistics(name string, d *measure.Distribution, options Options) {
	suffix := "_" + name + "_ms"
	o.Set("mean"+suffix, d.Mean())
	o.Set("median"+suffix, d.Median())
	o.Set("std"+suffix, d.Std())
	percentiles := options.percentiles()
	if options.Figures == nil {
		percentiles = slices.Concat(standardPercentiles, percentiles)
	}
	for _, p := range percentiles {
		o.Set("p"+percentileName(p)+suffix, d.Percentile(p))
	}
	if options.Figures == nil {
		o.Set("max"+suffix, d.Max())
	}
}

func ownKeys(s *measure.Summary, o Options) Object {
	outcomes := Object{}
	for _, outcome := range measure.Outcomes {
		outcomes.Set(string(outcome), s.Outcomes[outcome])
	}
	object := Object{
		{"tokentape_version", version.Number},
		{"outcomes", outcomes},
		{"failures", objects(s.Errors, o.failureObject)},
		{"gave_up", Object{{"count", s.GaveUp.Count()}, {"median_wait_ms", s.GaveUp.Median()}, {"max_wait_ms", s.GaveUp.Max()}}},
		{"other_requests", s.Other},
		{"one_piece", s.OnePiece},
		{"tokens_per_frame", s.TokensPerFrame()},
		{"cached_tokens", s.Cache.Total()},
		{"cached_share", s.Cache.Share()},
		{"cached_from_counters", s.Cache.FromCounters},
		{"token_sources", Object{{"input", tokenSources(s.Input)}, {"output", tokenSources(s.Output)}}},
		{"lag_parts", Object{
			{"mean_upload_ms", s.MeanLag(s.LagParts.Upload)},
			{"mean_slot_ms", s.MeanLag(s.LagParts.Slot)},
			{"mean_turn_ms", s.MeanLag(s.LagParts.Turn)},
			{"mean_connect_ms", s.MeanLag(s.LagParts.Connect)},
			{"mean_lateness_ms", s.Lateness.Mean()},
			{"p99_lateness_ms", s.Lateness.Percentile(99)},
		}},
	}
	if p := s.Pinned; p.Asked > 0 {
		object.Set("pinned", Object{{"asked", p.Asked}, {"obeyed", p.Obeyed}, {"unchecked", p.Unchecked}, {"estimated", p.Estimated}})
	}
	if s.Answers != nil {
		object.addAnswers(s.Answers)
	}
	if o.Figures == nil {
		object.addSessions(&s.Sessions, o)
	}
	if len(s.Breakdown) > 0 {
		object.Set("breakdown", objects(s.Breakdown, breakdownObject))
	}
	object.addEngine(s.Engine)
	object.Set("runs", objects(s.Runs, runObject))
	object.Set("dropped", s.Dropped)
	object.Set("lost", Object{{"request_bodies", s.Lost.RequestBodies}, {"reply_bodies", s.Lost.ReplyBodies}, {"times", s.Lost.Times}})
	object.Set("websockets", s.WebSockets)
	object.Set("warnings", append([]string{}, s.Warnings...))
	return object
}

func (o Options) failureObject(e measure.Error) Object {
	object := Object{{"outcome", e.Outcome}, {"status", OrNull(e.Status)}, {"type", OrNull(e.Type)}, {"count", e.Count}}
	if o.ShowErrors {
		object.Set("message", OrNull(e.Message))
	}
	return object
}

func tokenSources(t measure.Tokens) Object {
	return Object{
		{string(capture.FromEngine), t.FromEngine},
		{string(capture.FromTokenizer), t.FromTokenizer},
		{string(capture.Estimated), t.Estimated},
	}
}

func breakdownObject(g *measure.BreakdownRow) Object {
	object := Object{
		{"model", OrNull(g.Model)},
		{"endpoint", OrNull(g.Endpoint)},
		{"completed", g.Completed},
		{"failed", g.Failed},
		{"cancelled", g.Cancelled},
		{"total_input_tokens", g.Input.Total()},
		{"total_output_tokens", g.Output.Total()},
		{"request_throughput", g.RequestThroughput()},
		{"output_throughput", g.OutputThroughput()},
		{"cached_share", g.Cache.Share()},
	}
	for _, figure := range measure.Figures {
		if d := g.Latency[figure]; d != nil {
			object.addStatistics(string(figure), d, Options{})
		}
	}
	return object
}

func runObject(run capture.Run) Object {
	settings := Object{}
	for _, name := range slices.Sorted(maps.Keys(run.Settings)) {
		settings.Set(name, run.Settings[name])
	}
	object := Object{{"id", run.ID}, {"kind", run.Kind}, {"trace", OrNull(run.Trace)}, {"settings", settings}}
	if shard := run.Shard; shard != nil {
		object.Set("shard", Object{{"group", shard.Group}, {"index", shard.Index}, {"count", shard.Count}})
	}
	return object
}
