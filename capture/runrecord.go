package capture

import (
	"maps"
	"math"
	"slices"
	"time"
)

// A runRecord is the state of a run as a segment stores it, in JSON. Every
// segment has at least one, and each is whole but for the engine's samples, so
// any subset of a run's segments gives the run's state as of the last of them.
// A field with no comment is that of Run.
type runRecord struct {
	ID      string    `json:"id"`
	Kind    RunKind   `json:"kind"`
	Version string    `json:"version"`
	Began   time.Time `json:"began"`
	Ended   time.Time `json:"ended,omitzero"`
	// Segment counts the run's segments from 1.
	Segment    int               `json:"segment"`
	Continues  bool              `json:"continues,omitempty"`
	Earlier    segmentTotals     `json:"earlier,omitzero"`
	Settings   map[string]string `json:"settings,omitempty"`
	Trace      string            `json:"trace,omitempty"`
	Shard      *shardRecord      `json:"shard,omitempty"`
	Dropped    int64             `json:"dropped,omitempty"`
	WebSockets int64             `json:"websockets,omitempty"`
	Warnings   []string          `json:"warnings,omitempty"`
	// Engine holds only the samples that no earlier record does.
	Engine        []sampleRecord  `json:"engine,omitempty"`
	CacheCounters *countersRecord `json:"cache_counters,omitempty"`
	Filtered      bool            `json:"filtered,omitempty"`
	// Removed is set if Rewrite wrote the segment. It counts the exchanges taken out that
	// later segments still count in Earlier; a copy corrects Earlier instead.
	Removed *int64 `json:"removed,omitempty"`
}

// segmentTotals sums some of a run's segments. Those of the earlier ones let a
// reader say what it lacks when they are gone.
type segmentTotals struct {
	Exchanges int64 `json:"exchanges"`
	// Last is the latest start.
	Last time.Time `json:"last"`
}

func (t segmentTotals) plus(exchanges int64, last time.Time) segmentTotals {
	if t.Exchanges += exchanges; last.After(t.Last) {
		t.Last = last
	}
	return t
}

type shardRecord struct {
	Group string `json:"group"`
	Index int    `json:"index"`
	Count int    `json:"count"`
}

type countersRecord struct {
	Cached int64 `json:"cached"`
	Prompt int64 `json:"prompt"`
}

type sampleRecord struct {
	At        time.Time `json:"at"`
	Waiting   *float64  `json:"waiting,omitempty"`
	Running   *float64  `json:"running,omitempty"`
	KVUse     *float64  `json:"kv_use,omitempty"`
	CacheHits *float64  `json:"cache_hits,omitempty"`
}

// maxSamples keeps a record small when samples piled up during a fault. The
// rest go into later records.
const maxSamples = 20_000

// newRunRecord describes run with the samples that were taken after since.
func newRunRecord(run *Run, since time.Time) runRecord {
	r := runRecord{
		ID: run.ID, Kind: run.Kind, Version: run.Version, Began: run.Began.UTC(), Ended: run.Ended.UTC(),
		Settings: maps.Clone(run.Settings), Trace: run.Trace, Dropped: run.Dropped, Warnings: slices.Clone(run.Warnings),
		WebSockets: run.WebSockets, Filtered: run.Filtered,
	}
	if run.Shard != nil {
		r.Shard = new(shardRecord(*run.Shard))
	}
	if run.CacheCounters != nil {
		r.CacheCounters = new(countersRecord(*run.CacheCounters))
	}
	first := len(run.Engine)
	for first > 0 && run.Engine[first-1].At.After(since) {
		first--
	}
	for _, s := range run.Engine[first:min(len(run.Engine), first+maxSamples)] {
		r.Engine = append(r.Engine, sampleRecord{s.At, finite(s.Waiting), finite(s.Running), finite(s.KVUse), finite(s.CacheHits)})
	}
	return r
}

// finite copies a value, unless it is one that JSON cannot hold.
func finite(v *float64) *float64 {
	if v == nil || math.IsNaN(*v) || math.IsInf(*v, 0) {
		return nil
	}
	return new(*v)
}

func (r *runRecord) removed() int64 {
	if r.Removed == nil {
		return 0
	}
	return *r.Removed
}

// markFiltered also stores a warning, which is all that release 0.1.0 can show of it.
func (r *runRecord) markFiltered() {
	const warning = "Exchanges were removed with filter. Counts, throughputs and peaks are those of the rest."
	if r.Filtered = true; !slices.Contains(r.Warnings, warning) {
		r.Warnings = append(slices.Clip(r.Warnings), warning)
	}
}

// merge folds in a record of the same run. Those of one segment come in order.
func (r *runRecord) merge(other runRecord) {
	samples := append(r.Engine, other.Engine...) //nolint:gocritic // assigned back below
	if other.Segment >= r.Segment {
		*r = other
	}
	r.Engine = samples
}

func (r *runRecord) run() Run {
	run := Run{
		ID: r.ID, Kind: r.Kind, Version: r.Version, Began: r.Began, Ended: r.Ended, Continues: r.Continues,
		Settings: r.Settings, Trace: r.Trace, Shard: (*Shard)(r.Shard), Dropped: r.Dropped, Warnings: r.Warnings,
		CacheCounters: (*CacheCounters)(r.CacheCounters), WebSockets: r.WebSockets, Filtered: r.Filtered,
	}
	for _, s := range r.Engine {
		s.At = s.At.UTC()
		run.Engine = append(run.Engine, EngineSample(s))
	}
	slices.SortStableFunc(run.Engine, func(a, b EngineSample) int { return a.At.Compare(b.At) })
	run.Engine = slices.CompactFunc(run.Engine, func(a, b EngineSample) bool { return a.At.Equal(b.At) })
	return run
}

// clone copies what an update could change in place.
func (r Run) clone() Run {
	r.Settings, r.Warnings, r.Engine = maps.Clone(r.Settings), slices.Clone(r.Warnings), slices.Clone(r.Engine)
	if r.Shard != nil {
		r.Shard = new(*r.Shard)
	}
	if r.CacheCounters != nil {
		r.CacheCounters = new(*r.CacheCounters)
	}
	return r
}
