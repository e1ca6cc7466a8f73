package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/settings"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/pause"
	"github.com/tokentape/tokentape/replay/trace"
)

const (
	// liveSlots is Follow's limit on the requests in flight, where the options have none.
	// Behind an engine that cannot keep up, the rest wait in the followed capture.
	liveSlots     = 4096
	liveSealEvery = time.Minute
	pollEvery     = 100 * time.Millisecond
	// readAhead is how long before its time a request is read, if it is stored by then.
	readAhead = time.Second
	// buildTime is left to build and connect a request that is to go at once.
	buildTime = 50 * time.Millisecond
	// storeTime is how long a healthy proxy may take to store an exchange that has ended.
	storeTime = time.Second
	// warnEvery is how often the run's stored warnings are brought up to date.
	warnEvery = 5 * time.Second
)

// Follow sends the requests that proxies record in the folder dir, each delay after it
// started, until ctx or o.Duration ends. It begins with those whose time is still to
// come. One that is stored after its time is sent at once, and the run's warnings count
// it. Otherwise Follow is like [Run], with one run.
//
// Of source, only the options that select or edit single requests of a capture apply.
// Options that change the times or repeat the load are an error, and without
// o.MaxConcurrency at most 4,096 requests are in flight.
func Follow(ctx context.Context, dir string, delay time.Duration, source trace.Options, o Options) ([]capture.Run, error) {
	if err := cmp.Or(o.checkFollow(delay), load.CheckFollowed(dir, o.Out)); err != nil {
		return nil, err
	}
	requests, err := load.NewFollower(ctx, dir, delay, load.Options(source))
	if err != nil {
		return nil, err
	}
	defer requests.Close()
	empty := (*trace.Trace)(requests.Trace())
	if o.CountTokens == nil {
		o.CountTokens = empty.TokenCounter()
	}
	stored := settings.Parse(o.Settings)
	stored.Follow, stored.Delay = true, delay
	o.Settings, o.SealEvery = stored.Map(), cmp.Or(o.SealEvery, liveSealEvery)
	// These two would be checked against the trace's requests.
	duration, endpoint := o.Duration, o.Endpoint
	o.Duration, o.Endpoint = 0, ""
	r, err := newReplayer(ctx, empty, o)
	if err != nil {
		return nil, err
	}
	defer r.close()
	r.live, r.Duration, r.Endpoint, r.moved = true, duration, endpoint, dialect.ByPath(endpoint)
	run, err := r.record(ctx, 1, func(f *feeder) {
		(&follower{feeder: f, requests: requests, delay: delay, planned: map[*dialect.Dialect]bool{}}).follow()
	})
	if run.ID == "" {
		return nil, err
	}
	return []capture.Run{run}, err
}

func (o Options) checkFollow(delay time.Duration) error {
	switch o = o.withDefaults(); {
	case o.Out == "":
		return errNoOut
	case min(delay, o.Duration) < 0 || max(delay, o.Duration) > longestRun:
		return errors.New("--delay and --duration must be from 0 to 100 years")
	case o.Speed != 1 || o.Runs != 1 || o.Shard != nil || o.followsLinks():
		return errors.New("--follow sends each request once and at its own time, so it goes with none of --speed, --runs, --shard, --sessions, --conversations and --users")
	case o.Endpoint != "" && (dialect.ByPath(o.Endpoint) == nil || !isPath(o.Endpoint)):
		return errors.New("with --follow, --endpoint must be the path of a known API, such as /v1/chat/completions")
	}
	return nil
}

// A follower gives a feeder the requests of a live capture. It reads and builds them in
// one goroutine, which waits while the sender has no room.
type follower struct {
	*feeder
	requests *load.Follower
	delay    time.Duration
	// planned has the APIs whose edits were tried, and says whether that was with a
	// request that the recorded engine answered.
	planned map[*dialect.Dialect]bool
	// ready is when the first request was read, or the last trial was over. Nothing is due before.
	ready time.Time

	// late counts the requests that were stored after their time, and latest is the most by which.
	late   int
	latest time.Duration
	// behind is how long the request that was waiting for room as the run ended was overdue.
	behind time.Duration
	// warned are the follower's warnings in the run, as of warnedAt.
	warned   []string
	warnedAt time.Time
}

// A poll is one look at the capture.
type poll struct {
	// until bounds the starts that it asked for. It began, and then had looked.
	until, began, looked time.Time
}

// storedBy returns when an exchange that p found was there to be read. That is when p
// looked, unless the follower was held up after the poll before.
func (p poll) storedBy(before poll, start, end time.Time) time.Time {
	if start.Before(before.until) && end.Before(before.began) {
		end = before.began // it was asked for then, and was not there
	}
	if by := end.Add(storeTime); by.Before(p.looked) {
		return by
	}
	return p.looked
}

func (f *follower) follow() {
	// The run adds the missed edits itself as it ends.
	defer f.warn(nil)
	for before := (poll{}); ; {
		now := poll{began: time.Now()}
		now.until = now.began.Add(readAhead - f.delay)
		err := f.requests.Read(f.ctx, now.until, func(r *load.Request, start, end time.Time) bool {
			if now.looked.IsZero() {
				now.looked = time.Now()
			}
			return f.send(r, start.Add(f.delay), now.storedBy(before, start, end))
		})
		if err != nil {
			f.fail(err)
		}
		if f.warnIfDue(); !pause.For(f.ctx, pollEvery) {
			return
		}
		before = now
	}
}

// send moves the time of a request that could not have left at it, so that only our own
// lateness and the wait for a slot are in its lag. It reports whether sending goes on.
func (f *follower) send(r *load.Request, due, stored time.Time) bool {
	if err := f.plan(r); err != nil {
		f.fail(err)
		return false
	}
	if late := stored.Add(buildTime).Sub(due); late > 0 {
		f.late, f.latest, due = f.late+1, max(f.latest, late), due.Add(late)
	}
	// Recorded times are the wall clock's, from which the run's drifts over days.
	now := time.Now()
	if f.ready.IsZero() {
		f.ready = now
	}
	at := max(now.Sub(f.origin)+due.Round(0).Sub(now), f.ready.Sub(f.origin)+buildTime)
	f.warnIfDue()
	goesOn := f.add(linked{entry: entry{Request: r, due: at}})
	if !goesOn {
		f.behind = time.Since(f.origin) - at
	}
	return goesOn
}

// plan tries the edits of an API at its first request, as a trace's are before its run.
// If the recorded engine refused that request, the first that it answered tries again.
func (f *follower) plan(r *load.Request) error {
	api := dialect.ByPath(r.Target)
	if good, tried := f.planned[api]; api == nil || r.Body == nil || good || tried && !answered(r) {
		return nil
	}
	example, err := load.New(f.ctx, func(yield func(*load.Request, error) bool) { yield(r, nil) }, nil)
	if err != nil {
		return err
	}
	planner := *f.replayer
	planner.trace, planner.live, planner.trialWarnings = (*trace.Trace)(example), false, nil
	if err := planner.planEdits(f.ctx); err != nil {
		return err
	}
	maps.Copy(f.apis, planner.apis)
	f.planned[api], f.trialWarnings = answered(r), append(f.trialWarnings, planner.trialWarnings...)
	f.ready = time.Now()
	return nil
}

func (f *follower) warnIfDue() {
	if time.Since(f.warnedAt) >= warnEvery {
		sent, _ := f.sender.Counts()
		f.warn(f.missed.warnings(sent))
	}
}

// warn replaces the follower's warnings in the run, where a reader of the growing
// capture finds them.
func (f *follower) warn(others []string) {
	warnings := slices.Concat(f.requests.Warnings(), f.trialWarnings, others)
	if f.late > 0 {
		warnings = append(warnings, fmt.Sprintf("%s came too late from the followed capture, by up to %s, and left at once. "+
			"An exchange is stored when it ends, so --delay must outlast the longest replies.", english.Plural(f.late, "request", ""), f.latest.Round(time.Millisecond)))
	}
	if f.behind > 0 {
		warnings = append(warnings, fmt.Sprintf("The run ended %s behind the followed capture. That backlog was not sent, and is in no count.", f.behind.Round(time.Millisecond)))
	}
	f.update(func(run *capture.Run) {
		run.Warnings = append(slices.DeleteFunc(run.Warnings, func(w string) bool { return slices.Contains(f.warned, w) }), warnings...)
	})
	f.warned, f.warnedAt = warnings, time.Now()
}
