package capture

import "time"

// A Run is one proxy process from start to stop, or one repeat of a replay.
type Run struct {
	// ID is unique among all runs anywhere, and safe in a file name.
	ID   string
	Kind RunKind
	// Version is that of the program that wrote the run.
	Version string
	Began   time.Time
	// Ended is zero while the run lasts, and for good if its writer died.
	// Reader.Writing tells which.
	Ended time.Time
	// Continues says that the writer was alive when it sealed the last segment
	// that was read. Ended is then zero only because later segments were left
	// out, or are yet to come.
	Continues bool

	// Settings holds the options that shaped the load, by flag name. It holds no
	// credential.
	Settings map[string]string
	// Trace is the fingerprint of the trace that a replay sent.
	Trace string
	// Shard is nil unless the run sent one share of a trace.
	Shard *Shard

	// Dropped counts the exchanges that were served but could not be stored.
	Dropped int64
	// Filtered says that some of the run's exchanges were removed afterwards, by
	// Segment.Rewrite. The rest are then not all of the engine's traffic.
	Filtered bool
	// WebSockets counts the WebSocket connections that a proxy relayed. Nothing
	// that passed through them is recorded.
	WebSockets int64
	// Missing counts the exchanges that were stored before the run's last segment
	// here, in segments that are not: retention or someone else deleted those, or
	// they were not given to Open. None of them started after MissingUntil. Only a
	// Reader sets these two.
	Missing      int64
	MissingUntil time.Time
	// Warnings are what the writer knew to make the run's figures misleading, in
	// plain words. They quote no prompt.
	Warnings []string
	// Engine holds samples of the engine's own metrics, oldest first.
	Engine []EngineSample
	// CacheCounters is how much the engine's own counters grew during a replay, by
	// any client's requests. It is nil if they were not read, as in all shards
	// but the first.
	CacheCounters *CacheCounters
}

// CacheCounters are an engine's counts of tokens, from its metrics.
type CacheCounters struct {
	// Cached is the part of Prompt that its prefix cache held.
	Cached, Prompt int64
}

// RunKind says what wrote a run.
type RunKind string

// The kinds of run.
const (
	ProxyRun  RunKind = "proxy"
	ReplayRun RunKind = "replay"
)

// Shard places a run among those that together sent one repeat of a trace.
type Shard struct {
	// Group is the same for all shards of the repeat, and for no other run.
	Group string
	// Index counts from 0 to Count − 1.
	Index, Count int
}

// An EngineSample is one reading of the engine's metrics. A nil value is one
// that the engine does not publish.
type EngineSample struct {
	At               time.Time
	Waiting, Running *float64
	// KVUse and CacheHits are shares from 0 to 1.
	KVUse, CacheHits *float64
}
