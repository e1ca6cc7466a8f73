// Package render writes figures as text, JSON and Markdown.
package render

import (
	"slices"
	"strconv"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/why"
)

// Options choose what is shown of a summary. The zero value is a full report.
type Options struct {
	// Figures limits the output to these, with vLLM's statistics only. Nil means
	// all. A run with audio always has e2el.
	Figures []measure.Figure
	// Percentiles are shown in the order given. Nil means 90 and 99, which the
	// JSON of a full report has in any case.
	Percentiles []float64
	// Pooling leaves out the lines and keys about output, as vLLM does for
	// embeddings and reranking.
	Pooling bool
	// MaxConcurrency and RequestRate get a line of the table if they are positive
	// and finite.
	MaxConcurrency int
	RequestRate    float64
	// ShowErrors puts engines' error messages, which may quote prompts, in JSON.
	// The table always has them.
	ShowErrors bool
	// Slowest, if set, is listed after the figures.
	Slowest *why.Slowest
	// Tail, if set, says where the time of the slowest went as a whole.
	Tail *why.Tail
}

var standardPercentiles = []float64{90, 99}

func (o Options) percentiles() []float64 {
	if o.Percentiles == nil {
		return standardPercentiles
	}
	return o.Percentiles
}

// shown returns the figures to show, in the order of a report.
func (o Options) shown(s *measure.Summary) []measure.Figure {
	return slices.DeleteFunc(slices.Concat(measure.SoundFigures, measure.Figures, measure.QueueFigures), func(figure measure.Figure) bool {
		wanted := o.Figures == nil || slices.Contains(o.Figures, figure) || figure == measure.FigureE2EL && s.Speech.Requests > 0
		return !wanted && !slices.Contains(measure.SoundFigures, figure) || s.Latency[figure] == nil
	})
}

// percentileName writes 99 as "99" and 99.9 as "99.9".
func percentileName(p float64) string { return strconv.FormatFloat(p, 'f', -1, 64) }
