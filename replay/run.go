package replay

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/pause"
	"github.com/tokentape/tokentape/internal/store/spool"
	"github.com/tokentape/tokentape/internal/wire/observe"
	"github.com/tokentape/tokentape/internal/wire/send"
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
	// diskFailureTimeout outlasts a short fault, during which exchanges wait in memory.
	diskFailureTimeout = 10 * time.Second
)

// An activeRun is the state of one run in progress.
type activeRun struct {
	*replayer
	number int
	// origin is time zero. Until the run starts it is unset, unless shards agreed on it.
	origin time.Time
	salt   string
	sender *send.Sender
	missed missedEditCounts
	links  linkCounts
	// onScheduled sees each entry before it is built, from several goroutines.
	onScheduled func(entry)
	// store takes each exchange, and update changes the run's record.
	store  func(*capture.Exchange)
	update func(func(*capture.Run))
	// diskFailing is nil if nothing is written.
	diskFailing func() bool
	// spill is nil likewise.
	spill func() (spool.Disk, error)

	mu     sync.Mutex
	failed int
	looped bool
}

func (r *replayer) newRun(d decision, store func(*capture.Exchange)) *activeRun {
	return &activeRun{
		replayer: r, origin: d.Start, salt: d.Salt,
		store: store, update: func(func(*capture.Run)) {}, onScheduled: func(entry) {},
	}
}

// A workload gives a feeder all that a run sends.
type workload func(*feeder)

// wholeTrace is the workload that the options ask for.
func wholeTrace(f *feeder) {
	if f.Users > 0 {
		playUsers(f)
	} else {
		f.feed(newSchedule(f.ctx, f.trace, &f.Options))
	}
}

// execute sends a workload and waits for the replies.
func (a *activeRun) execute(outer context.Context, work workload) (err error) {
	slots := a.MaxConcurrency
	if a.Shard != nil {
		slots = a.Shard.share(slots)
	} else if a.live && slots == 0 {
		slots = liveSlots
	}
	recorder := observe.NewRecorder(observe.Options{CountTokens: a.CountTokens, Normalizer: a.normalizer(), Spill: a.spill, Sink: a.sink})
	defer recorder.Close()
	a.sender, err = send.New(send.Options{Upstreams: a.pools, Route: a.router(a.Route), Recorder: recorder, Slots: slots, PauseOnRefusal: a.closedLoop(a.trace)})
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
	f := &feeder{activeRun: a, ctx: sending, fail: func(err error) {
		// Reading the trace fails once sending has ended.
		if sending.Err() == nil {
			fail(err)
		}
	}}
	feeding.Go(func() {
		defer a.sender.EndInput()
		work(f)
	})
	// The workload may be reading an origin that was set beforehand.
	if origin := a.sender.Start(sending, a.origin); a.origin.IsZero() {
		a.origin = origin
	}
	if a.meter != nil {
		watchers.Go(func() { a.sampleEngine(watching) })
	}
	if a.OnProgress != nil {
		watchers.Go(func() {
			for pause.For(watching, progressEvery) {
				a.OnProgress(a.progress(false))
			}
		})
	}
	if a.diskFailing != nil {
		watchers.Go(func() {
			if staysTrue(watching, a.diskFailing, diskFailureTimeout) {
				fail(fmt.Errorf("the capture in %s could not be written for %s", a.Out, diskFailureTimeout))
			}
		})
	}
	if a.closedLoop(a.trace) || a.live && a.Duration > 0 {
		defer time.AfterFunc(time.Until(a.origin)+a.Duration, stopSending).Stop()
	}
	a.sender.Run(ctx, sending)

	stopSending()
	feeding.Wait()
	a.sender.Close()
	cause := context.Cause(ctx)
	recorder.Close()
	f.builders.Wait()
	stopWatching()
	watchers.Wait()
	a.update(func(run *capture.Run) {
		run.Dropped += recorder.Dropped()
		run.Warnings = append(run.Warnings, a.warnings(cause)...)
	})
	if a.OnProgress != nil {
		last := a.progress(true)
		if cause == nil {
			last.Share = 1
		}
		a.OnProgress(last)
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
		if !pause.For(ctx, time.Second) {
			return false
		}
		if held += time.Second; !holds() {
			held = 0
		}
	}
	return true
}

func (a *activeRun) sink(x *capture.Exchange) {
	if x.Origin.Resumed {
		a.links.resumed.Add(1)
	}
	if overranCap(x) {
		a.missed.add(capIgnored)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if measure.Failed(x) {
		a.failed++
	}
	a.looped = a.looped || x.Origin.Loop > 0
	if a.OnExchange != nil {
		a.OnExchange(x)
	}
	a.store(x)
}

func (a *activeRun) progress(over bool) Progress {
	a.mu.Lock()
	defer a.mu.Unlock()
	sent, ended := a.sender.Counts()
	now := Progress{
		Run: a.number, Runs: a.Runs, Elapsed: max(0, time.Since(a.origin)), Over: over,
		Sent: sent, Ended: ended, Failed: a.failed,
	}
	switch {
	case a.Duration > 0:
		now.Share = float64(now.Elapsed) / float64(a.Duration)
	case a.live: // it has no end to measure by
	case a.Shard != nil:
		now.Share = float64(now.Ended*a.Shard.Count) / float64(a.trace.Len())
	default:
		now.Share = float64(now.Ended) / float64(a.trace.Len())
	}
	// These are estimates, so only the last report may say 1.
	now.Share = min(now.Share, 0.99)
	return now
}

// warnings returns the caveats on the figures that the exchanges do not show.
func (a *activeRun) warnings(stopped error) []string {
	sent, _ := a.sender.Counts()
	warnings := append(a.missed.warnings(sent), a.links.warnings(sent)...)
	if stopped != nil {
		warnings = append(warnings, stoppedWarning(stopped, sent))
	}
	if a.sender.OutOfSockets() {
		warnings = append(warnings, "tokentape ran out of file descriptors or local ports, so some requests left late. "+
			"That is no fault of the engine's: raise ulimit -n, or spread the load with --shard.")
	}
	if a.looped && a.Cache != SaltCache {
		warnings = append(warnings, "The trace was looped, and its repeats can hit the prefix cache. --cache salt makes each loop cold.")
	}
	return warnings
}

func stoppedWarning(cause error, sent int) string {
	why := cause.Error()
	if errors.Is(cause, context.Canceled) {
		why = "it was interrupted"
	}
	return fmt.Sprintf("The run stopped early, after %s: %s. Those in flight count as cancelled, so the figures favour short requests.",
		english.Plural(sent, "request", ""), why)
}
