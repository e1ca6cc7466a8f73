package job

import (
	"context"
	"time"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/trace"
)

// Follow sends the live capture in dir, delay later, and passes what was measured to report.
func (j Job) Follow(ctx context.Context, dir string, delay time.Duration, source trace.Options, o replay.Options, goodput measure.Limits, report func(*Result) error) error {
	return j.Run(ctx, o, func(o replay.Options) (bool, error) {
		end := "until Ctrl-C"
		if o.Duration > 0 {
			end = "for " + o.Duration.String()
		}
		j.Note("Following %s %s: sending its requests to %s, %s later, and recording in %s", dir, end, Engines(o), delay, o.Out)
		runs, err := replay.Follow(ctx, dir, delay, source, o)
		return j.Report(o.Out, runs, err, goodput, report)
	})
}
