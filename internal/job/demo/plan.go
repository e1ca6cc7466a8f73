package demo

import (
	"context"
	"io"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/steps"
	"github.com/tokentape/tokentape/internal/job/plan"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/replay/trace"
)

// growth is the scale that the demo plans for.
const growth = 3

// planGrowth prints the check and the answer of a plan for the recorded traffic. On a
// machine too busy to keep the engine's times, that is a refusal.
func planGrowth(ctx context.Context, w io.Writer, notef func(format string, args ...any), recorded string) error {
	goodput, err := measure.ParseLimits([]string{"ttft:200", "tpot:25"})
	if err != nil {
		return err
	}
	notef("4/4 Planning, as this would: tokentape plan %s --scale %d --goodput %s --slots %d", recorded, growth, goodput, slots)
	t, err := trace.Open(ctx, []string{recorded}, trace.Options{})
	if err != nil {
		return err
	}
	defer t.Close()
	result, err := plan.Run(ctx, (*load.Trace)(t), plan.Options{
		Sources: []string{recorded}, Limits: steps.Limits{Slots: slots}, Scale: growth, Goodput: goodput, Attainment: 0.99,
	})
	if err != nil {
		return err
	}
	answer := result.AnswerSection()
	if result.Refusal != nil {
		answer.Notes = answer.Notes[:1] // the rest is about load tests of a real engine
	}
	return render.Sections(w, result.CheckSection(), answer)
}
