package replay

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/wire/observe"
)

// Progress says how far a run has come. With shards it covers this one's share.
type Progress struct {
	// Run counts from 1 to Runs.
	Run, Runs int
	Elapsed   time.Duration
	// Share is the part of the run that is done, from 0 to 1.
	Share float64
	// Sent counts requests, Ended those that are over, and Failed those of them
	// that were neither ok nor cancelled.
	Sent, Ended, Failed int
	// Over is set in the run's last report.
	Over bool
}

const (
	progressEvery = 200 * time.Millisecond
	// diskPatience outlasts a short fault, during which exchanges wait in memory.
	diskPatience = 10 * time.Second
)

// A pass is one run while it lasts.
type pass struct {
	*replayer
	number int
	// start is zero unless shards have agreed on one.
	start   time.Time
	builder *builder
	keys    keys
	// store takes each exchange, and update changes the run's record.
	store  func(*capture.Exchange)
	update func(func(*capture.Run))
	// diskFails is nil if nothing is written.
	diskFails func() bool

	mu     sync.Mutex
	failed int
	looped bool
}

func (r *replayer) newPass(d decision, store func(*capture.Exchange)) *pass {
	return &pass{
		replayer: r, start: d.Start, builder: newBuilder(r, d.Salt), keys: keysIn(r.Header),
		store: store, update: func(func(*capture.Run)) {},
	}
}

// send sends the entries and waits for their replies.
func (p *pass) send(outer context.Context, entries timetable) error {
	slots := p.MaxConcurrency
	if p.Shard != nil {
		slots = p.Shard.share(slots)
	}
	recorder := observe.NewRecorder(observe.Options{CountTokens: p.CountTokens, Sink: p.sink})
	defer recorder.Close()
	d, err := newDispatcher(p.pool, recorder, slots)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(outer)
	defer fail(nil)
	sending, stopSending := context.WithCancel(ctx)
	defer stopSending()
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()

	var feeding, watchers sync.WaitGroup
	f := newFeeder(p.builder, d, &p.Options)
	feeding.Go(func() {
		f.feed(sending, entries, fail)
		d.endFeed()
	})
	origin := p.begin(sending, f, d)
	if p.meter != nil {
		watchers.Go(func() { p.sampleEngine(watching, origin) })
	}
	if p.OnProgress != nil {
		watchers.Go(func() {
			for sleep(watching, progressEvery) {
				p.OnProgress(p.progress(d, false))
			}
		})
	}
	if p.diskFails != nil {
		watchers.Go(func() {
			if staysTrue(watching, p.diskFails, diskPatience) {
				fail(fmt.Errorf("the capture in %s could not be written for %s", p.Out, diskPatience))
			}
		})
	}
	if p.closedLoop(p.trace) {
		d.refusalPause = connectPause
		defer time.AfterFunc(time.Until(origin)+p.Duration, stopSending).Stop()
	}
	d.run(ctx, sending)

	stopSending()
	feeding.Wait()
	d.close()
	cause := context.Cause(ctx)
	recorder.Close()
	stopWatching()
	watchers.Wait()
	p.update(func(run *capture.Run) {
		run.Dropped += recorder.Dropped()
		run.Warnings = append(run.Warnings, p.warnings(d, cause)...)
	})
	if p.OnProgress != nil {
		last := p.progress(d, true)
		if cause == nil {
			last.Share = 1
		}
		p.OnProgress(last)
	}
	if cause != nil && outer.Err() != nil {
		return outer.Err()
	}
	return cause
}

// staysTrue asks every second, and reports whether holds was true for all of span
// before ctx ended.
func staysTrue(ctx context.Context, holds func() bool, span time.Duration) bool {
	for held := time.Duration(0); held < span; {
		if !sleep(ctx, time.Second) {
			return false
		}
		if held += time.Second; !holds() {
			held = 0
		}
	}
	return true
}

// begin starts the clock, once the first requests are built and have connections.
func (p *pass) begin(ctx context.Context, f *feeder, d *dispatcher) time.Time {
	origin := p.start
	var agreed <-chan time.Time
	if !origin.IsZero() {
		agreed = time.After(time.Until(origin) - 2*connectAhead)
	}
	select {
	case <-f.filled:
	case <-agreed:
	}
	if origin.IsZero() {
		d.prime(ctx)
		// The dispatcher needs a moment to get to its first write.
		origin = time.Now().Add(time.Millisecond)
	}
	d.origin = origin
	close(d.begun)
	return origin
}

func (p *pass) sink(x *capture.Exchange) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if measure.Failed(x) {
		p.failed++
		p.keys.mask(x)
	}
	p.looped = p.looped || x.Origin.Loop > 0
	if p.OnExchange != nil {
		p.OnExchange(x)
	}
	p.store(x)
}

func (p *pass) progress(d *dispatcher, over bool) Progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	sent := d.sent.Load()
	now := Progress{
		Run: p.number, Runs: p.Runs, Elapsed: max(0, time.Since(d.origin)), Over: over,
		Sent: int(sent), Ended: int(min(sent, d.ended.Load())), Failed: p.failed,
	}
	switch {
	case p.Duration > 0:
		now.Share = float64(now.Elapsed) / float64(p.Duration)
	case p.Shard != nil:
		now.Share = float64(now.Ended*p.Shard.Count) / float64(p.trace.Len())
	default:
		now.Share = float64(now.Ended) / float64(p.trace.Len())
	}
	// Only the end of the run knows that it is the end.
	now.Share = min(now.Share, 0.99)
	return now
}

// warnings returns what only the sender knows to make the figures misleading.
func (p *pass) warnings(d *dispatcher, stopped error) []string {
	sent := d.sent.Load()
	warnings := d.flaws.warnings(sent)
	if stopped != nil {
		why := stopped.Error()
		if errors.Is(stopped, context.Canceled) {
			why = "it was interrupted"
		}
		warnings = append(warnings, fmt.Sprintf("The run stopped early, after %d requests: %s. Those in flight count as cancelled, so the figures favour short requests.", sent, why))
	}
	if d.starved.Load() {
		warnings = append(warnings, "tokentape ran out of file descriptors or local ports, so some requests left late. "+
			"That is no fault of the engine's: raise ulimit -n, or spread the load with --shard.")
	}
	if p.looped && p.Cache != SaltCache {
		warnings = append(warnings, "The trace was looped, and its repeats can hit the prefix cache. --cache salt makes each loop cold.")
	}
	return warnings
}
