package replay

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/api/engine"
	"github.com/tokentape/tokentape/replay/trace"
)

// Warm sends the first request of t n times at once, under o.MaxConcurrency. It
// records nothing, resets no cache and, with SaltCache, has a salt of its own.
// If none succeeds, the error wraps ErrFailed and says why.
func Warm(ctx context.Context, t *trace.Trace, o Options, n int) (succeeded int, err error) {
	o = o.withDefaults()
	o.Shard, o.Duration, o.EngineMetrics, o.OnProgress = nil, 0, false, nil
	o.Conversations, o.Sessions, o.Users = false, false, 0
	r, err := newReplayer(ctx, t, o)
	if err != nil {
		return 0, err
	}
	defer r.close()
	var failure error
	count := func(x *capture.Exchange) {
		if x.Outcome == capture.OK {
			succeeded++
		} else if failure == nil {
			failure = fmt.Errorf("%w: %s", ErrFailed, describeFailure(x))
		}
	}
	err = r.newRun(decision{Salt: newSalt()}, count).execute(ctx, func(f *feeder) { f.feed(repeatFirst(t, n)) })
	if err == nil && succeeded == 0 {
		err = failure
	}
	return succeeded, err
}

// ErrFailed marks an error of Warm that is a request's failure: the engine was reached.
var ErrFailed = errors.New("the request failed")

func describeFailure(x *capture.Exchange) string {
	text := fmt.Sprintf("%s %s ended as %s", x.Request.Method, x.Request.Target, x.Outcome)
	if x.Outcome == capture.HTTPError {
		text += " " + strconv.Itoa(x.Reply.Status)
	}
	if x.ErrorMessage != "" {
		text += fmt.Sprintf(": %.300s", x.ErrorMessage)
	}
	if remedy := engine.Remedy(x.Reply.Status); remedy != "" {
		text += "; " + remedy
	} else if measure.MayRefuseLanguage(x) {
		text += "; " + measure.LanguageRemedy
	}
	return text
}
