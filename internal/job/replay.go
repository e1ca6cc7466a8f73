package job

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/trace"
)

// Replay sends t, and passes what was measured to report.
func (j Job) Replay(ctx context.Context, t *trace.Trace, o replay.Options, goodput measure.Limits, report func(*Result) error) error {
	return j.Run(ctx, o, func(o replay.Options) (bool, error) {
		if s := o.Shard; s != nil {
			j.Note("Shard %d of %d: waiting for the others as %s in %s", s.Index, s.Count, s.RunID, j.Out)
		}
		j.Note("Sending %s to %s", describeLoad(t, o), Engines(o))
		runs, err := replay.Run(ctx, t, o)
		if o.Shard != nil && len(runs) > 0 {
			j.Note("These figures are of this shard alone. For all of them: tokentape report %s", j.Out)
		}
		return j.Report(o.Out, runs, err, goodput, report)
	})
}

// Engines names where a load goes.
func Engines(o replay.Options) string {
	urls := []string{o.BaseURL}
	for _, url := range o.Replicas {
		if !slices.Contains(urls, url) {
			urls = append(urls, url)
		}
	}
	if len(urls) == 1 {
		return o.BaseURL
	}
	return fmt.Sprintf("%s (%s)", strings.Join(urls, ", "), cmp.Or(o.Route, replay.RoundRobin))
}

func describeLoad(t *trace.Trace, o replay.Options) string {
	text := english.Plural(t.Len(), "request", "")
	switch seconds := t.Span().Seconds() / o.Speed; {
	case o.Users > 0:
		text = fmt.Sprintf("the sessions of %s for %s", english.Plural(o.Users, "user", ""), o.Duration)
	case o.Duration > 0:
		text += ", looped or cut to " + o.Duration.String() + ","
	case o.Sessions:
		text += ", as sessions,"
	case seconds > 0:
		text += fmt.Sprintf(" over %.1f s", seconds)
	case o.MaxConcurrency == 0:
		text += " at once"
	}
	if o.MaxConcurrency > 0 {
		text += fmt.Sprintf(" (at most %d at a time)", o.MaxConcurrency)
	}
	return text
}
