package replay

import (
	"context"

	"github.com/tokentape/tokentape/capture"
)

// markCacheCounters reads the engine's cache counters as a run begins. Of shards
// only the first does, since the counters cover them all.
func (r *replayer) markCacheCounters(ctx context.Context) {
	r.countersBefore = r.engines.CacheCounters(ctx)
}

// storeCacheCounters adds to the run how much the counters have grown since the
// mark, also after Ctrl-C.
func (a *activeRun) storeCacheCounters(ctx context.Context) {
	before := a.countersBefore
	if before == nil {
		return
	}
	after := a.engines.CacheCounters(context.WithoutCancel(ctx))
	if after == nil {
		return
	}
	grown := capture.CacheCounters{Cached: after.Cached - before.Cached, Prompt: after.Prompt - before.Prompt}
	// An engine that restarted counts from zero again.
	if 0 <= grown.Cached && grown.Cached <= grown.Prompt {
		a.update(func(run *capture.Run) { run.CacheCounters = &grown })
	}
}
