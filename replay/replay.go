// Package replay sends a trace to an inference engine on time and records the
// replies in a capture.
//
// The load is an open loop: each request leaves when it is due, whether or not
// the engine keeps up. With Options.Sessions that holds for the first request of
// each session. No request is sent twice and no redirect is followed.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/settings"
	"github.com/tokentape/tokentape/internal/api/engine"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/store/spool"
	"github.com/tokentape/tokentape/replay/trace"
)

var errNoOut = errors.New("a replay needs a folder for its capture: set Options.Out")

// Run sends t and returns the runs that it added to the capture in o.Out.
// Requests that fail are part of the result and no error, unless the first ones
// all get 401, 403 or 404: that ends the run.
//
// When ctx ends, Run stops sending, hangs up on the requests in flight and
// keeps what was measured. It then returns the runs so far with ctx's error, as
// it does with any other error that ends a run early.
func Run(ctx context.Context, t *trace.Trace, o Options) ([]capture.Run, error) {
	if o.Out == "" {
		return nil, errNoOut
	}
	r, err := newReplayer(ctx, t, o)
	if err != nil {
		return nil, err
	}
	defer r.close()
	var runs []capture.Run
	for number := 1; number <= r.Runs && err == nil; number++ {
		var run capture.Run
		if run, err = r.record(ctx, number, wholeTrace); run.ID != "" {
			runs = append(runs, run)
		}
	}
	return runs, err
}

// A replayer holds what all runs of one call share.
type replayer struct {
	Options
	trace      *trace.Trace
	userHeader userHeader
	// live says that the requests come from Follow, and that the trace is empty.
	live bool
	replicas
	// engine is the first replica, which speaks for all.
	engine *engine.Client
	editPlan
	// sessions is nil without Users.
	sessions *load.Sessions
	// listedModel is for the requests that name none.
	listedModel string
	// meter is nil unless this process samples the engine's metrics.
	meter engine.Meters
	// countersBefore is nil unless this process read them as the current run began.
	countersBefore *capture.CacheCounters
}

// newReplayer checks the options and the engine, before anything is sent.
func newReplayer(ctx context.Context, t *trace.Trace, o Options) (*replayer, error) {
	if err := o.Check(t); err != nil {
		return nil, err
	}
	r := &replayer{Options: o.withDefaults(), trace: t, userHeader: newUserHeader(o.Header)}
	if err := r.inspect(ctx); err != nil {
		r.close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return r, nil
}

func (r *replayer) inspect(ctx context.Context) error {
	err := r.connect(ctx, &r.Options, r.userHeader.names.Get("Host"))
	if err != nil {
		return err
	}
	r.engine = r.engines[0]
	if r.Model == "" && r.trace.NeedsModel() {
		model, err := r.engine.FirstModel(ctx)
		if err != nil {
			return err
		}
		r.listedModel = model.ID
	}
	if r.Users > 0 {
		if r.sessions, err = (*load.Trace)(r.trace).Sessions(ctx); err != nil {
			return err
		}
	}
	if err := r.planEdits(ctx); err != nil {
		return err
	}
	if r.EngineMetrics && (r.Shard == nil || r.Shard.Index == 0) {
		r.meter, err = r.engines.Meters(ctx)
	}
	return err
}

// writerBuffer bounds the exchanges that wait for the disk; past it their bodies are dropped.
const writerBuffer = 64 << 20

// record does one run, with a capture.Run of its own.
func (r *replayer) record(ctx context.Context, number int, work workload) (capture.Run, error) {
	if err := ctx.Err(); err != nil {
		return capture.Run{}, err
	}
	run := capture.Run{Kind: capture.ReplayRun, Settings: r.settings(), Trace: r.trace.Fingerprint()}
	run.Warnings = slices.Concat(r.trace.Warnings(), r.trialWarnings)
	if r.sessions != nil {
		run.Warnings = append(run.Warnings, r.sessions.Warnings()...)
	}
	start, err := r.prepareRun(ctx, number, &run)
	if err != nil {
		return capture.Run{}, err
	}
	writer, err := capture.Create(r.Out, run, capture.WriterOptions{Buffer: writerBuffer, SealEvery: r.SealEvery, Shipper: r.Shipper})
	if err != nil {
		return capture.Run{}, err
	}
	if r.live {
		start.Start = time.Now()
	}
	a := r.newRun(start, writer.Write)
	a.number, a.update, a.spill = number, writer.Update, spool.In(r.Out)
	a.diskFailing = func() bool { return writer.Stats().Failing }
	err = a.executeUnlessRefused(ctx, work)
	a.storeCacheCounters(ctx)
	err = cmp.Or(writer.Close(), err)
	return writer.Run(), err
}

// settings returns what shaped the load, by flag name.
func (r *replayer) settings() map[string]string {
	stored := settings.Settings{
		Load:  settings.Load{Speed: r.Speed, MaxConcurrency: r.MaxConcurrency, Duration: r.Duration, Model: r.Model, Sessions: r.Sessions, Scale: r.trace.Scale(), Users: r.Users},
		Cache: string(r.Cache), PinOutput: r.PinOutput, Greedy: r.Greedy, Conversations: r.Conversations,
		Engine: r.Engine, Endpoint: withoutQuery(r.Endpoint), ExtraBody: digest(r.ExtraBody),
	}.Map()
	if r.Normalizer != "" {
		maps.Copy(stored, settings.Settings{Normalizer: r.normalizer().Name()}.Map())
	}
	if len(r.pools) > 1 {
		maps.Copy(stored, settings.Settings{Replicas: len(r.pools), Route: string(r.Route)}.Map())
	}
	if r.live {
		// It does not shape a live load, which a later run may go on with.
		delete(stored, "duration")
	}
	maps.Copy(stored, r.Settings)
	maps.Copy(stored, settings.Settings{Load: settings.Load{Model: r.listedModel}}.Map())
	return stored
}

// prepareRun resets the engine's cache if asked, and picks the salt and, with shards, the start.
func (r *replayer) prepareRun(ctx context.Context, number int, run *capture.Run) (decision, error) {
	prepare := func() error {
		defer r.markCacheCounters(ctx)
		if r.Cache != ResetCache {
			return nil
		}
		for _, replica := range r.engines {
			caveat, err := replica.ResetCache(ctx, r.kind)
			if caveat != "" && !slices.Contains(run.Warnings, caveat) {
				run.Warnings = append(run.Warnings, caveat)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	if r.Shard == nil {
		return decision{Salt: newSalt()}, prepare()
	}
	rv := rendezvous{Shard: *r.Shard, number: number, plan: maps.Clone(run.Settings), prepare: prepare}
	rv.plan["trace"], rv.plan["shards"], rv.plan["runs"] = run.Trace, strconv.Itoa(rv.Count), strconv.Itoa(r.Runs)
	if rv.Meeting == nil {
		rv.Meeting = folderMeeting(r.Out)
	}
	if rv.Timeout = cmp.Or(rv.Timeout, defaultShardTimeout); number > 1 {
		// Another shard may still be waiting for a reply of the run before.
		rv.Timeout += r.Timeout
	}
	d, err := rv.meet(ctx)
	// The other machines' clocks can only be compared with our wall clock, but
	// our own times must not jump when that is set.
	d.Start = time.Now().Add(time.Until(d.Start))
	run.Shard = &capture.Shard{Group: fmt.Sprintf("%s-%d-%s", rv.RunID, number, d.Salt), Index: rv.Index, Count: rv.Count}
	return d, err
}
