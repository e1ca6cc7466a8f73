package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/analysis/why"
	"github.com/tokentape/tokentape/internal/pause"
	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/internal/store/segment"
)

// A Watch measures the last minutes of live captures again and again. It keeps nothing
// from one frame to the next, and opens no segment that is older than its window.
type Watch struct {
	Folders []string
	// Selection's Since is set for each frame, to Window ago.
	Selection
	Window time.Duration
	// Every is the least time between frames.
	Every time.Duration
	// SummaryOptions must ask for some Slowest. Without By, the rows are periods of time.
	SummaryOptions
}

// Run passes each frame to draw until ctx ends, which is no error.
func (w Watch) Run(ctx context.Context, draw func(*render.Frame) error) error {
	for {
		began := time.Now()
		frame, err := w.frame(ctx, began)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		// The machine may be serving the traffic, so this takes at most a fifth of its time.
		rest := max(w.Every, 4*time.Since(began))
		if err := draw(frame); err != nil || !pause.For(ctx, rest) {
			return err
		}
	}
}

func (w Watch) frame(ctx context.Context, now time.Time) (*render.Frame, error) {
	w.Since = now.Add(-w.Window)
	frame := &render.Frame{Folders: w.Folders, From: w.Since, Until: now, Summary: measure.NewTally(nil, measure.Options{}).Summary()}
	frame.Summary.Warnings = nil
	c, err := openSince(ctx, w.Folders, w.Query)
	if c == nil {
		return frame, err
	}
	defer c.Close()
	err = w.fill(ctx, c, frame)
	// What the window lacks now may come with the next request.
	if unknown, ok := errors.AsType[*query.UnknownFieldError](err); ok {
		frame.Problem, err = "In this window "+unknown.Error()+".", nil
		frame.Summary.Warnings = []string{frame.Problem}
	}
	return frame, err
}

func (w Watch) fill(ctx context.Context, c *Capture, frame *render.Frame) (err error) {
	field := query.FieldNamed(w.By)
	selected := &Selected{Capture: c, selection: w.Selection, byContent: field.IsSession() || w.Where.NeedsSessions()}
	if selected.selection.Where, err = w.Where.Bind(selected.records(ctx)); err != nil {
		return fmt.Errorf("--where: %w", err)
	}
	periods := periodStarts(frame.From, frame.Until)
	o := measure.Options{Goodput: w.Goodput, Query: w.Query, By: byPeriod(periods)}
	if w.By != "" {
		if o.By, err = selected.group(ctx, field); err != nil {
			return fmt.Errorf("--by: %w", err)
		}
	}
	exchanges := selected.Read(ctx)
	if field.IsSession() {
		exchanges = selected.WithSessions(ctx)
	}
	ranking, err := selected.rank(ctx, w.Slowest, query.FieldNamed(cmp.Or(w.Sort, why.DefaultSort)))
	if err != nil {
		return fmt.Errorf("--sort: %w", err)
	}
	o.Measured = func(x *capture.Exchange, _ int) {
		ranking.Add(new(*x))
		x.Session = "" // a window cuts sessions, so they are not measured
	}
	runs := c.Runs()
	s, err := measure.Summarize(runs, exchanges, o)
	if err != nil {
		return err
	}
	if s.Exchanges() == 0 {
		s.Warnings = s.Warnings[min(1, len(s.Warnings)):] // the first says so, which is no fault in a quiet window
	}
	s.Warnings = slices.Concat(measure.DamageWarnings(c.Damage()), s.Warnings)
	if w.By == "" {
		frame.Periods = periodsOf(s, runs, append(periods, frame.Until))
		s.By, s.Groups = "", nil
	}
	// A hung engine has a queue and no request that ended, so the whole window counts.
	if peaks := measure.PeaksBetween(runs, frame.From, frame.Until); peaks.Known() {
		s.Engine = &peaks
	}
	frame.Summary = s
	frame.Slowest, err = ranking.Slowest(func(xs []*capture.Exchange) ([]why.Split, error) { return selected.Explain(ctx, xs) })
	return err
}

// periodStarts cuts a window at round times, so that a row keeps its figures as it ages.
func periodStarts(from, until time.Time) []time.Time {
	const most = 5
	step := until.Sub(from)/most/(24*time.Hour)*24*time.Hour + 24*time.Hour
	for _, seconds := range []time.Duration{1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 3 * 3600, 6 * 3600} {
		if until.Sub(from) <= most*seconds*time.Second {
			step = seconds * time.Second
			break
		}
	}
	starts := []time.Time{from}
	for at := from.Truncate(step).Add(step); at.Before(until); at = at.Add(step) {
		starts = append(starts, at)
	}
	return starts
}

func byPeriod(starts []time.Time) measure.Grouping {
	return measure.Grouping{Field: "start", Groups: make([]measure.Group, len(starts)), Of: func(x *capture.Exchange) int {
		i := len(starts) - 1
		for i > 0 && x.Start.Before(starts[i]) {
			i--
		}
		return i
	}}
}

// periodsOf also has the periods without a request, which s.Groups leaves out.
func periodsOf(s *measure.Summary, runs []capture.Run, bounds []time.Time) []render.Period {
	periods := make([]render.Period, len(bounds)-1)
	for i := range periods {
		periods[i] = render.Period{From: bounds[i], Engine: measure.PeaksBetween(runs, bounds[i], bounds[i+1])}
	}
	for _, group := range s.Groups {
		periods[group.Index].Totals = &group.Summary.Totals
	}
	return periods
}

// openSince opens the segments that were written to after q.Since, or returns nil if
// there are none. It starts over if one is sealed or deleted meanwhile.
func openSince(ctx context.Context, folders []string, q capture.Query) (*Capture, error) {
	const tries = 10
	for try := 1; ; try++ {
		paths, err := segmentsSince(folders, q.Since)
		if err != nil {
			return nil, err
		}
		var c *Capture
		if len(paths) > 0 {
			c, err = Open(ctx, paths, q)
		}
		if again, _ := segmentsSince(folders, q.Since); try == tries || slices.Equal(paths, again) {
			return c, err
		}
		if c != nil {
			c.Close()
		}
	}
}

func segmentsSince(folders []string, since time.Time) (recent []string, err error) {
	for _, folder := range folders {
		// A Watcher takes a folder that is not there for an empty one.
		if info, err := os.Stat(folder); err != nil {
			return nil, fmt.Errorf("opening the capture: %w", err)
		} else if !info.IsDir() {
			return nil, fmt.Errorf("%s is a file; watch the folder that it is recorded in", folder)
		}
		paths, _, err := (&segment.Watcher{Root: folder}).List()
		if err != nil {
			return nil, fmt.Errorf("opening the capture: %w", err)
		}
		recent = append(recent, slices.DeleteFunc(paths, func(path string) bool {
			name, sealed := segment.ParseName(filepath.Base(path))
			if !sealed || !name.Last.Before(since) {
				return false
			}
			// The name tells of exchanges only, and the engine's samples may be later.
			info, err := os.Stat(path)
			return errors.Is(err, fs.ErrNotExist) || err == nil && info.ModTime().Before(since)
		})...)
	}
	return recent, nil
}
