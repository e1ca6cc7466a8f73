package steps

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// A Recording holds the steps and the requests of one engine, without their bodies.
// Its zero value is ready for Add. It is not safe for concurrent use.
type Recording struct {
	// origin is the first Start. Every time here is an offset from it.
	origin   time.Time
	requests []*request
	cutter   cutter
	// proxied says that some exchange was not a replay's.
	proxied bool

	// The rest is set by finish.
	finished       bool
	steps          []step
	tokensPerFrame float64
	// byFirst has the placed requests in the order in which their prompts ended.
	byFirst []*request
	// explained is kept from one Explain to the next.
	explained *explained
}

// A step is one round of the engine. One with no streams stands for all the rounds
// since the engine was idle, as no frame shows where those ended.
type step struct {
	// at is the time of its first frame.
	at time.Duration
	// streams ran through it, with context tokens behind them.
	context int64
	streams int32
	// watched counts the streams whose frames we have, and frames those that had one here.
	watched, frames int32
	// unplaced counts the open requests of which we cannot tell the steps.
	unplaced int32
	// tight says that its frames came together, well apart from the step before.
	tight bool
}

// A request is what the fit needs of an exchange.
type request struct {
	id         string
	start, end time.Duration
	// firstAt and lastAt are the times of its frames, if it is watched.
	firstAt, lastAt time.Duration
	size            int64
	// output and frames are those of one of its choices.
	input, cached, output, choices, frames int
	// lumped counts the frames that came together with the one before.
	lumped int
	// counted says that input is not a guess from size.
	counted bool
	// whole says that it ran until end and made output tokens, whatever its frames show.
	whole    bool
	streamed bool
	// first is the step that ended its prompt, and last the one of its last token.
	// They are valid if it is placed, and come from its own frames if it is watched.
	first, last     int
	placed, watched bool
	// index is its place in Recording.byFirst.
	index int
}

// prompt is the number of tokens that the engine computed. It computes the last even
// of a prompt that is cached whole.
func (q *request) prompt() float64 { return float64(max(1, q.input-q.cached)) }

func (q *request) depth() float64 { return depth(float64(q.cached), q.prompt()) }

// work is what the prompt adds to the steps, in ms.
func (q *request) work(c Costs) float64 { return c.Prompt*q.prompt() + c.Depth*q.depth() }

// Add takes the engine's next exchange, whatever its outcome, in order of Start.
// It keeps no part of x. Nothing may be added after Fit or Explain.
//
// A prompt counts as uncached but for Usage.Cached. Where the engine has a cache and
// gives no such count, the caller should put an estimate there.
func (r *Recording) Add(x *capture.Exchange) {
	if !Served(x) {
		return
	}
	if r.origin.IsZero() {
		r.origin = x.Start
	}
	start := x.Start.Sub(r.origin)
	q := &request{
		id: x.ID(), start: start, end: start + measure.End(x), size: x.Request.Size,
		input: x.Usage.Input.Tokens, cached: min(x.Usage.Cached.Tokens, x.Usage.Input.Tokens), counted: x.Usage.Input.Source != "",
		choices: 1, streamed: x.Reply.Streamed && !x.HeldBack && !x.Lost.Times,
		whole: x.Outcome == capture.OK && !x.HeldBack && x.Usage.Output.Source != "",
	}
	r.requests, r.proxied = append(r.requests, q), r.proxied || x.Origin == nil
	r.cutter.advance(start)
	var times []time.Duration
	if q.streamed {
		times = q.frameTimes(&x.Reply)
	}
	q.output = max(x.Usage.Output.Tokens/q.choices, q.frames+q.lumped)
	if len(times) > 0 && !x.Reply.HiddenReasoning && q.output <= mostTokensPerFrame*q.frames {
		q.watched, q.placed = true, true
		q.firstAt, q.lastAt = times[0], times[len(times)-1]
		r.cutter.open(q, times)
	}
}

// mostTokensPerFrame is more than speculative decoding gives. A reply with more was
// held back, as tool calls often are.
const mostTokensPerFrame = 8

// frameTimes returns when the frames of the reply's first choice came, and counts them.
func (q *request) frameTimes(reply *capture.Reply) []time.Duration {
	events := reply.Events
	if len(events) == 0 {
		return nil
	}
	times := make([]time.Duration, 0, len(events))
	// No step is this short against the time that the reply took for each frame.
	lump := min(time.Millisecond, events[len(events)-1].At/time.Duration(10*len(events)))
	for _, e := range events {
		q.choices = max(q.choices, int(e.Choice)+1)
		switch at := q.start + e.At; {
		case e.Choice != events[0].Choice:
		case len(times) > 0 && at-times[len(times)-1] <= lump:
			q.lumped++
		default:
			times = append(times, at)
		}
	}
	q.choices = min(q.choices, len(events))
	q.frames = len(times)
	return times
}

// finish cuts the last steps, and counts what ran in each.
func (r *Recording) finish() {
	if r.finished {
		return
	}
	r.finished = true
	r.steps = r.cutter.close()
	r.guessInputs()
	r.tokensPerFrame = r.meanTokensPerFrame()
	r.countStreams(func(q *request) bool { return q.watched })
	for k := range r.steps {
		r.steps[k].watched = r.steps[k].streams
	}
	r.placeUnwatched()
	r.countStreams(func(q *request) bool { return q.placed })
	for _, q := range r.requests {
		if q.placed {
			r.byFirst = append(r.byFirst, q)
		}
	}
	slices.SortStableFunc(r.byFirst, func(a, b *request) int { return cmp.Compare(a.first, b.first) })
	for i, q := range r.byFirst {
		q.index = i
	}
}

// guessInputs gives a request with no count, as a cancelled one often is, the tokens
// per byte and the cached share of the others.
func (r *Recording) guessInputs() {
	var size, input, cached float64
	for _, q := range r.requests {
		if q.counted {
			size, input, cached = size+float64(q.size), input+float64(q.input), cached+float64(q.cached)
		}
	}
	for _, q := range r.requests {
		if !q.counted && size > 0 {
			q.input, q.cached = int(float64(q.size)*input/size), int(float64(q.size)*cached/size)
		}
	}
}

// meanTokensPerFrame is 1 unless most replies gained more than a token a step. Some
// tokens have no frame, and some replies hold back a part, on any engine.
func (r *Recording) meanTokensPerFrame() float64 {
	var ratios []float64
	var tokens, steps float64
	for _, q := range r.requests {
		if q.watched && q.whole && q.last-q.first >= 4 {
			ratios = append(ratios, float64(q.output-1)/float64(q.last-q.first))
			tokens, steps = tokens+float64(q.output-1), steps+float64(q.last-q.first)
		}
	}
	if quantile(ratios, 0.5) < 1.08 {
		return 1
	}
	return max(1, tokens/steps)
}

// countStreams sets the streams and the context of every step.
func (r *Recording) countStreams(include func(*request) bool) {
	// Each request adds a line, base + slope*k, to the context of steps first+1 to last.
	type change struct {
		streams     int32
		base, slope float64
	}
	changes := make([]change, len(r.steps)+1)
	for _, q := range r.requests {
		if !include(q) || q.last == q.first {
			continue
		}
		n := float64(q.choices)
		slope := n * float64(q.output-1) / float64(q.last-q.first)
		base := n*float64(q.input) - slope*float64(q.first)
		from, to := &changes[q.first+1], &changes[q.last+1]
		from.streams, from.base, from.slope = from.streams+int32(q.choices), from.base+base, from.slope+slope
		to.streams, to.base, to.slope = to.streams-int32(q.choices), to.base-base, to.slope-slope
	}
	var sum change
	for k := range r.steps {
		c := changes[k]
		sum = change{sum.streams + c.streams, sum.base + c.base, sum.slope + c.slope}
		if sum.streams == 0 {
			sum = change{} // drops the rounding errors
		}
		r.steps[k].streams, r.steps[k].context = sum.streams, int64(sum.base+sum.slope*float64(k)+0.5)
	}
}

// placeUnwatched finds the steps of the replies that were not streamed, by counting
// back from their end through the steps that other streams show.
func (r *Recording) placeUnwatched() {
	// since[k] is the first step from which all are seen up to k.
	since := make([]int, len(r.steps))
	for k := 1; k < len(since); k++ {
		since[k] = k
		if r.steps[k].watched > 0 {
			since[k] = since[k-1]
		}
	}
	changes := make([]int32, len(r.steps)+2)
	for _, q := range r.requests {
		if q.watched {
			continue
		}
		last := r.stepAfter(q.end) - 1
		if last >= 0 && last+1 < len(r.steps) && r.steps[last+1].at-q.end < (q.end-r.steps[last].at)/4 {
			last++ // its reply came just ahead of the step's frames
		}
		first := last - int(float64(max(0, q.output-1))/r.tokensPerFrame+0.5)
		if q.whole && first >= 0 && last+1 < len(r.steps) && since[last+1] <= first && r.steps[first].at > q.start {
			q.first, q.last, q.placed = first, last, true
			continue
		}
		changes[r.stepAfter(q.start)]++
		changes[r.stepAfter(q.end)+1]--
	}
	var open int32
	for k := range r.steps {
		open += changes[k]
		r.steps[k].unplaced = open
	}
}

// stepAfter returns the first step that ended after t.
func (r *Recording) stepAfter(t time.Duration) int {
	return sort.Search(len(r.steps), func(k int) bool { return r.steps[k].at > t })
}

// seen reports whether step k began when the one before it ended.
func (r *Recording) seen(k int) bool { return k > 0 && r.steps[k].streams > 0 }

// length is how long a seen step took, in ms.
func (r *Recording) length(k int) float64 { return millis(r.steps[k].at - r.steps[k-1].at) }

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// A window tells the times that a fit may use.
type window func(time.Duration) bool

func (r *Recording) window(in func(time.Time) bool) window {
	return func(t time.Duration) bool { return in == nil || in(r.origin.Add(t)) }
}

// withoutEdges leaves out the first and the last moments of a proxy's traffic. Their steps
// may have served requests that began before the recording or had not ended with it.
func (r *Recording) withoutEdges(in window) window {
	if !r.proxied {
		return in
	}
	lasted := make([]float64, len(r.requests))
	var lastStart, lastEnd time.Duration
	for i, q := range r.requests {
		lasted[i], lastStart, lastEnd = millis(q.end-q.start), max(lastStart, q.start), max(lastEnd, q.end)
	}
	edge := duration(quantile(lasted, 0.95))
	from, to := min(edge, lastEnd/4), max(min(lastStart, lastEnd-edge), lastEnd*3/4)
	return func(t time.Duration) bool { return t >= from && t <= to && in(t) }
}
