package compare

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// A single run is cut into consecutive blocks with equal numbers of requests,
// twice. The few long blocks are nearly independent even behind a queue; the many
// short ones show how long the queue remembers.
const (
	coarseBlocks = 5
	fineBlocks   = 20
	// exactBlockValues keeps all the blocks together the size of one summary.
	exactBlockValues = 50_000
)

type blocks struct {
	total, added int
	goodput      measure.Limits
	coarse, fine []block
	gaps         []time.Duration
	// Rates go by when requests ended, since all may have started at once.
	began, lastStart time.Time
	completions      []completion
	// sentAudio says that RTFx is of the requests' audio, and not of the replies'.
	sentAudio bool
}

type block struct {
	// latencies has one entry for each kind of latency that is compared.
	latencies    []blockLatency
	edits, words float64
}

type blockLatency struct {
	figure measure.Figure
	values *measure.Distribution
}

func (b *block) latency(figure measure.Figure) *measure.Distribution {
	for _, latency := range b.latencies {
		if latency.figure == figure {
			return latency.values
		}
	}
	return nil
}

// A completion is what an ok request adds to the rates.
type completion struct {
	at                         time.Duration
	input, output, audio, good float32
}

// cut makes the side's blocks, if its first run has enough requests.
func (s *input) cut(figures []figure, goodput measure.Limits) error {
	if s.firstCount < fineBlocks {
		return nil
	}
	s.blocks = newBlocks(s.firstCount, figures, goodput)
	for x, err := range s.first {
		if err != nil {
			return fmt.Errorf("reading %s: %w", s.Name, err)
		}
		s.blocks.add(x)
	}
	if s.untimed {
		s.blocks.completions = nil
	}
	return nil
}

func newBlocks(requests int, figures []figure, goodput measure.Limits) *blocks {
	all := make([]block, coarseBlocks+fineBlocks)
	for i := range all {
		for _, f := range figures {
			if f.latency != "" && !f.ofSessions() && all[i].latency(f.latency) == nil {
				all[i].latencies = append(all[i].latencies, blockLatency{f.latency, &measure.Distribution{Exact: exactBlockValues}})
			}
		}
	}
	return &blocks{
		total: requests, goodput: goodput, coarse: all[:coarseBlocks], fine: all[coarseBlocks:],
		completions: make([]completion, 0, requests),
	}
}

func (b *blocks) add(x *capture.Exchange) {
	if b.added == 0 {
		b.began = x.Start
	}
	position := min(b.added, b.total-1)
	b.added, b.lastStart = b.added+1, x.Start
	b.gaps = measure.AppendGaps(b.gaps[:0], x)
	b.coarse[position*coarseBlocks/b.total].add(x, b.gaps)
	b.fine[position*fineBlocks/b.total].add(x, b.gaps)
	if x.Outcome != capture.OK {
		return
	}
	done := completion{at: x.Start.Sub(b.began) + measure.End(x), input: float32(x.Usage.Input.Tokens), output: float32(x.Usage.Output.Tokens)}
	if x.Speech != nil && !measure.AsksForSpeech(x) && !b.sentAudio {
		b.sentAudio = true
		for i := range b.completions {
			b.completions[i].audio = 0
		}
	}
	if x.Speech != nil && b.sentAudio {
		done.audio = float32(x.Speech.Duration.Seconds())
	} else if x.Speech != nil {
		done.audio = float32(x.Speech.Output.Seconds())
	}
	if b.goodput.Any() && b.goodput.Met(x) {
		done.good = 1
	}
	b.completions = append(b.completions, done)
}

func (b *block) add(x *capture.Exchange, gaps []time.Duration) {
	for _, latency := range b.latencies {
		if latency.figure == measure.FigureITL {
			latency.values.Add(gaps...)
		} else if value, ok := latency.figure.Of(x); ok {
			latency.values.Add(value)
		}
	}
	if x.Outcome == capture.OK && x.Speech != nil {
		b.edits += float64(x.Speech.Edits)
		b.words += float64(x.Speech.Words)
	}
}

// backlog is the share of the run that came after its last request was sent.
func (b *blocks) backlog() float64 {
	last := slices.MaxFunc(b.completions, byTimeOfEnd)
	return 1 - float64(b.lastStart.Sub(b.began))/float64(last.at)
}

func byTimeOfEnd(a, b completion) int { return cmp.Compare(a.at, b.at) }

// deviations say how far each block lies from the whole run's value, in the
// figure's unit. A block that has no say is NaN.
type deviations struct {
	coarse, fine []float64
	// levels has, for a latency, the logarithm of each short block's own value over
	// the whole run's.
	levels []float64
}

func (d deviations) minus(base deviations) deviations {
	return deviations{coarse: difference(base.coarse, d.coarse), fine: difference(base.fine, d.fine)}
}

// piledUp reports whether a latency ends the run at over three times what it began.
func (d deviations) piledUp() bool {
	return len(d.levels) > 0 && d.levels[len(d.levels)-1]-d.levels[0] > math.Log(3)
}

func (b *blocks) deviations(f figure, whole float64) deviations {
	d := deviations{coarse: b.deviate(b.coarse, f, whole), fine: b.deviate(b.fine, f, whole)}
	if f.latency != "" {
		for _, block := range b.fine {
			d.levels = append(d.levels, math.Log(float64(f.ofValues(block.latency(f.latency)))/whole))
		}
	}
	return d
}

func (b *blocks) deviate(cut []block, f figure, whole float64) []float64 {
	parts := make([]fraction, len(cut))
	switch {
	case f.rate != nil:
		b.cutCompletions(parts, f.rate)
	case f.key == werKey:
		for i, block := range cut {
			parts[i] = fraction{block.edits, block.words}
		}
	case f.statistic == "mean" || f.statistic == "p" && f.percentile < 100:
		return latencyDeviations(cut, f, whole)
	}
	return fractionDeviations(parts, whole)
}

// latencyDeviations measures from the whole run's value and not from the
// blocks' mean, so that the bias of a small block widens the interval.
func latencyDeviations(cut []block, f figure, whole float64) []float64 {
	result := make([]float64, len(cut))
	for i, block := range cut {
		value := float64(f.ofValues(block.latency(f.latency)))
		result[i] = value - whole
		if value > 0 && whole > 0 {
			result[i] = whole * math.Log(value/whole)
		}
	}
	return result
}

// A fraction is a block's part of a figure that is one sum over another.
type fraction struct{ amount, per float64 }

func fractionDeviations(parts []fraction, whole float64) []float64 {
	var total fraction
	for _, part := range parts {
		total.amount, total.per = total.amount+part.amount, total.per+part.per
	}
	// A result file can hold a figure whose parts its arrays lack.
	if total.per <= 0 || total.amount == 0 && whole != 0 {
		return nil
	}
	result := make([]float64, len(parts))
	for i, part := range parts {
		if total.amount > 0 {
			result[i] = whole * float64(len(parts)) * (part.amount/total.amount - part.per/total.per)
		}
		if part == (fraction{}) {
			result[i] = math.NaN()
		}
	}
	return result
}

func (b *blocks) cutCompletions(parts []fraction, r *rate) {
	slices.SortFunc(b.completions, byTimeOfEnd)
	var before time.Duration
	for i, done := range b.completions {
		part := &parts[i*len(parts)/len(b.completions)]
		part.amount += r.amount(done)
		part.per += (done.at - before).Seconds()
		before = done.at
	}
}
