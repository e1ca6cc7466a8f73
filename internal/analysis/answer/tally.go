package answer

import (
	"cmp"
	"container/heap"
	"hash/fnv"
	"iter"
	"math"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/settings"
)

// A Tally reads at most this many answers, and bytes of their bodies.
const (
	SampleAnswers = 5000
	SampleBytes   = 128 << 20
)

// NotSampled is the reason that a Tally gives for the answers past its limits.
const NotSampled Skip = "not_sampled"

// Skips lists the reasons that a Tally counts, in the order of a report.
var Skips = []Skip{Cut, Pinned, ShapeOnly, Unreadable, NotSampled}

// A Tally counts finish reasons and malformed answers in two passes. Add takes
// every exchange without its bodies, and draws the sample that Judge then reads.
type Tally struct {
	// Whole counts all answers, and Parts those of each part of a grouping.
	Whole *measure.Answers
	Parts []*measure.Answers

	shapeOnly map[string]bool
	// sample holds the exchanges whose rank is below bound, so that it depends on
	// their ids alone and not on their order.
	sample drawHeap
	bound  uint64
	bytes  int64
}

type draw struct {
	exchangeID
	rank        uint64
	start, size int64
	part        int
}

type exchangeID struct {
	run    string
	number uint64
}

// drawHeap has the highest rank at its top.
type drawHeap []draw

func (h drawHeap) Len() int           { return len(h) }
func (h drawHeap) Less(i, j int) bool { return h[i].rank > h[j].rank }
func (h drawHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *drawHeap) Push(d any)        { *h = append(*h, d.(draw)) }

func (h *drawHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// NewTally starts a tally of exchanges from the given runs, in so many parts or none.
func NewTally(runs []capture.Run, parts int) *Tally {
	counts := func() *measure.Answers {
		return &measure.Answers{FinishReasons: map[string]int{}, NotJudged: map[string]int{}, Failed: map[string]int{}}
	}
	t := &Tally{Whole: counts(), shapeOnly: map[string]bool{}, bound: math.MaxUint64}
	for range parts {
		t.Parts = append(t.Parts, counts())
	}
	for _, run := range runs {
		t.shapeOnly[run.ID] = settings.Parse(run.Settings).Record == "shape"
	}
	return t
}

func (t *Tally) update(part int, change func(*measure.Answers)) {
	if change(t.Whole); len(t.Parts) > 0 {
		change(t.Parts[part])
	}
}

// Add counts an exchange in the first pass.
func (t *Tally) Add(x *capture.Exchange, part int) {
	skip := SkipOf(x)
	switch {
	case skip == Failed || skip == NoAnswer:
		return
	case skip == "" && t.shapeOnly[x.Run]:
		skip = ShapeOnly
	case skip == "":
		skip = NotSampled // until Judge has read it
		t.draw(x, part)
	}
	t.update(part, func(a *measure.Answers) {
		const maxReasons = 20 // engines choose them
		reason := cmp.Or(x.Reply.FinishReason, "none")
		if len(a.FinishReasons) >= maxReasons && a.FinishReasons[reason] == 0 {
			reason = "other"
		}
		a.Total++
		a.FinishReasons[reason]++
		a.NotJudged[string(skip)]++
	})
}

func (t *Tally) draw(x *capture.Exchange, part int) {
	rank := rankOf(x)
	if rank >= t.bound {
		return
	}
	// A few huge bodies must not crowd out the sample.
	const maxCounted = SampleBytes / 128
	size := min(x.Request.Size+x.Reply.Size, maxCounted)
	heap.Push(&t.sample, draw{exchangeID{x.Run, x.Number}, rank, x.Start.UnixMicro(), size, part})
	for t.bytes += size; len(t.sample) > SampleAnswers || t.bytes > SampleBytes; {
		out := heap.Pop(&t.sample).(draw)
		t.bound, t.bytes = out.rank, t.bytes-out.size
	}
}

// rankOf mixes an exchange's id with SplitMix64, so that no rhythm of the traffic shows in
// a sample. Neighbours are drawn together, as their bodies are unpacked together.
func rankOf(x *capture.Exchange) uint64 {
	const neighbours = 8
	h := fnv.New64a()
	_, _ = h.Write([]byte(x.Run)) // it never fails
	z := h.Sum64() + (x.Number/neighbours+1)*0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return (z^z>>31)/neighbours*neighbours + x.Number%neighbours
}

// Judge is the second pass. It calls read, unless there is nothing to judge, with q
// narrowed to the sample and its bodies.
func (t *Tally) Judge(q capture.Query, read func(capture.Query) iter.Seq2[*capture.Exchange, error]) error {
	if len(t.sample) == 0 {
		return nil
	}
	parts, starts := map[exchangeID]int{}, map[int64]bool{}
	for _, d := range t.sample {
		parts[d.exchangeID], starts[d.start] = d.part, true
	}
	q.RequestBodies, q.ReplyBodies, q.StartsAt = true, true, func(start time.Time) bool { return starts[start.UnixMicro()] }
	var checker Checker
	for x, err := range read(q) {
		if err != nil {
			return err
		}
		id := exchangeID{x.Run, x.Number}
		if part, ok := parts[id]; ok {
			delete(parts, id)
			a := Of(x)
			t.count(part, a.Skip, checker.Check(a))
		}
	}
	// Retention has deleted these since the first pass.
	for _, part := range parts {
		t.count(part, Unreadable, Findings{})
	}
	return nil
}

func (t *Tally) count(part int, skip Skip, f Findings) {
	t.update(part, func(a *measure.Answers) {
		if a.NotJudged[string(NotSampled)]--; skip == "" {
			a.Judged++
		} else {
			a.NotJudged[string(skip)]++
		}
		for _, check := range f.Failed {
			a.Failed[string(check)]++
		}
		if f.Malformed() {
			a.Malformed++
		}
		if f.UnusableSchema {
			a.UnusableSchema++
		}
		if f.CutInLoop {
			a.CutInLoop++
		}
	})
}
