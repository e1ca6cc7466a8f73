package engine

import (
	"context"

	"github.com/tokentape/tokentape/capture"
)

// Replicas are one or more engines that share a load, read as if they were one.
type Replicas []*Client

// CacheCounters returns the sums, or nil unless every replica has counters.
func (r Replicas) CacheCounters(ctx context.Context) *capture.CacheCounters {
	var sum capture.CacheCounters
	for _, c := range r {
		one := c.CacheCounters(ctx)
		if one == nil {
			return nil
		}
		sum.Cached, sum.Prompt = sum.Cached+one.Cached, sum.Prompt+one.Prompt
	}
	return &sum
}

// Meters has the Meter of each replica.
type Meters []*Meter

// Meters finds the metrics of every replica.
func (r Replicas) Meters(ctx context.Context) (Meters, error) {
	meters := make(Meters, len(r))
	for i, c := range r {
		var err error
		if meters[i], err = c.Meter(ctx); err != nil {
			return nil, err
		}
	}
	return meters, nil
}

// Read sums the replicas' queues, and takes the mean of their shares.
func (m Meters) Read(ctx context.Context) (capture.EngineSample, error) {
	all := series{}
	for _, meter := range m {
		one, err := meter.Read(ctx)
		if err != nil {
			return one, err
		}
		for name, value := range map[string]*float64{"waiting": one.Waiting, "running": one.Running, "kv": one.KVUse, "hits": one.CacheHits} {
			if value != nil {
				all[name] = append(all[name], *value)
			}
		}
	}
	return capture.EngineSample{Waiting: all.sum("waiting"), Running: all.sum("running"), KVUse: all.mean("kv"), CacheHits: all.mean("hits")}, nil
}
