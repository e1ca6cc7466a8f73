// Package job is the one way to send a load, keep and ship its capture,
// summarise it and be interrupted. Replay, bench, sweep and demo all go through it.
//
// It is also how commands read captures. [Open] finds one on disk or in object
// storage, [Select] narrows it to some exchanges, and [Summarize] measures those
// into the [Result] that package render prints.
package job

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/replay"
)

// A Job says where the capture of a load goes.
type Job struct {
	// Out is a folder or an s3:// prefix. Empty is a new folder under ./runs.
	Out string
	// Temporary makes an empty Out a folder that is removed at the end.
	Temporary bool
	// SkipAnswers makes Report leave the bodies unread.
	SkipAnswers bool
	// Notef, if set, is told how the job goes and where its capture is.
	Notef func(format string, args ...any)
}

var errInterrupted = errors.New("interrupted before anything was measured")

// Run opens Out and calls work with o set to record there. The folder o.Out lasts
// until work returns, so work also reports. Object storage gets each segment as
// it is sealed and the rest at the end, also after Ctrl-C.
func (j Job) Run(ctx context.Context, o replay.Options, work func(replay.Options) (measured bool, err error)) error {
	out, err := j.openOut(ctx, &o)
	if err != nil {
		return err
	}
	measured, err := work(o)
	if !measured && err != nil && ctx.Err() != nil {
		err = errInterrupted
	}
	if closeErr := out.close(ctx); closeErr != nil {
		return errors.Join(err, closeErr)
	}
	if measured {
		j.Note("The capture is in %s", out.location)
	} else if j.Out == "" {
		_ = os.Remove(out.dir) // only if it is empty
	}
	return err
}

// Report ends the work of Run: it summarises the runs that a send returned with
// sendErr, and passes the result to report. Ctrl-C is no error once something
// was measured. It is an error if no request succeeded.
func (j Job) Report(dir string, runs []capture.Run, sendErr error, goodput measure.Limits, report func(*Result) error) (measured bool, err error) {
	if len(runs) == 0 {
		return false, sendErr
	}
	result, err := summarizeRuns(dir, runs, goodput, !j.SkipAnswers)
	if err != nil {
		return true, errors.Join(sendErr, err)
	}
	sent := result.Summary.Exchanges()
	if errors.Is(sendErr, context.Canceled) {
		// An empty result must not overwrite an earlier file.
		if sent == 0 {
			return false, sendErr
		}
		j.Note("Interrupted; these are the figures so far")
		sendErr = nil
	}
	if sent > 0 && result.Summary.Completed == 0 {
		if err = fmt.Errorf("none of the %d requests succeeded", sent); sent == 1 {
			err = errors.New("the one request did not succeed")
		}
	}
	return true, errors.Join(sendErr, report(result), err)
}

// Note calls Notef if it is set.
func (j Job) Note(format string, args ...any) {
	if j.Notef != nil {
		j.Notef(format, args...)
	}
}
