package compare

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// A Drift is how often paired answers differ in one way. All are shares of Requests.
type Drift struct {
	// Kind is any, tool_call, tool_name, finish_reason, input_tokens or text.
	Kind     string
	Requests int
	// Differ is how often a new answer differs from one of the base, and Floor how
	// often two of the base do. Floor is absent if the base has one of each.
	Differ, Floor measure.Number
	// Drift is Differ less Floor, or the net shift to one outcome if that is more.
	// Low and High are its 95% interval. For generated answers without a Floor, Drift
	// is absent, and the interval holds whatever the floor may be.
	Drift, Low, High measure.Number

	// runVariance is the variance that Drift would have with one run a side.
	runVariance float64
}

// A difference between two answers is a set of these ways.
type ways uint8

const (
	inToolCall ways = 1 << iota
	inToolName
	inFinish
	inPromptTokens
	inText

	inAnswer = inToolCall | inToolName | inFinish | inText
)

const (
	anyKind          = "any"
	promptTokensKind = "input_tokens"
)

// A driftKind is a way to differ that has a line of its own.
type driftKind struct {
	name string
	// needs is what a pair must be comparable in, and counts what it must differ in.
	needs, counts ways
	// outcome, if set, sorts answers into those whose shares may shift.
	outcome func(*digest) uint64
}

var driftKinds = [...]driftKind{
	{anyKind, inAnswer, inAnswer | inPromptTokens, nil},
	{"tool_call", inToolCall, inToolCall, func(d *digest) uint64 { return min(d.tools, 1) }},
	{"tool_name", inToolName, inToolName, func(d *digest) uint64 { return d.tools }},
	{"finish_reason", inFinish, inFinish, func(d *digest) uint64 { return hashText(d.finish) }},
	{promptTokensKind, inPromptTokens, inPromptTokens, nil},
	{"text", inText, inText, nil},
}

// saltSlack is how many tokens two salts may differ by, with a tokenizer that
// merges digits unevenly.
const saltSlack = 4

// An answered request has the answers of every run of both sides.
type answered struct {
	number, cluster int
	base, new       []digest
	// slack is how far prompt counts may differ where only the salts do.
	slack int32
}

// steadyCount reports whether enough salts gave one count to show that they do not matter.
func steadyCount(answers []digest) bool {
	return len(answers) >= fewestRuns && !slices.ContainsFunc(answers, func(d digest) bool { return d.promptTokens != answers[0].promptTokens })
}

// compare says in which ways two answers can be compared, and in which they differ.
func (r *answered) compare(a, b *digest) (comparable, differ ways) {
	note := func(way ways, differs bool) {
		if comparable |= way; differs {
			differ |= way
		}
	}
	samePrompt := a.prompt != 0 && a.prompt == b.prompt
	if a.promptTokens > 0 && b.promptTokens > 0 && a.unsalted != 0 && a.unsalted == b.unsalted {
		gap := max(a.promptTokens-b.promptTokens, b.promptTokens-a.promptTokens)
		note(inPromptTokens, gap > r.slack || samePrompt && gap > 0)
	}
	exact := a.exact && b.exact
	// Another salt, or another reply earlier in the session, changes a greedy answer by itself.
	if !a.natural() || !b.natural() || exact && !samePrompt {
		return comparable, differ
	}
	if !a.transcript {
		note(inFinish, a.finish != b.finish)
		note(inToolCall, (a.tools == 0) != (b.tools == 0))
		note(inToolName, a.tools != 0 && b.tools != 0 && a.tools != b.tools)
	}
	if exact {
		note(inText, a.text != b.text)
	}
	return comparable, differ
}

// pairCounts has, for each of driftKinds, the pairs that were compared and those that differ.
type pairCounts [len(driftKinds)]struct{ pairs, differ int }

func (p *pairCounts) add(comparable, differ ways) {
	for i := range driftKinds {
		if kind := &driftKinds[i]; comparable&kind.needs != 0 {
			if p[i].pairs++; differ&kind.counts != 0 {
				p[i].differ++
			}
		}
	}
}

func (p *pairCounts) share(kind int) float64 { return float64(p[kind].differ) / float64(p[kind].pairs) }

// A driftTally gathers one kind of difference, request by request.
type driftTally struct {
	// differ is of all requests. excess and floor are of those with a floor, which
	// measured of them have from a second answer of the base.
	differ, excess clustered
	floor          float64
	measured       int
	// shifts has, for each outcome, the new side's share of it less the base's.
	shifts map[uint64]*clusterSums
}

func (t *driftTally) shift(cluster int, outcome uint64, by float64) {
	if t.shifts[outcome] == nil {
		t.shifts[outcome] = new(clusterSums)
	}
	t.shifts[outcome].add(cluster, by)
}

// driftTallies go by driftKinds.
type driftTallies [len(driftKinds)]driftTally

func newDriftTallies() *driftTallies {
	var tallies driftTallies
	for i := range tallies {
		tallies[i].shifts = map[uint64]*clusterSums{}
	}
	return &tallies
}

// add takes requests in the order of their clusters. It returns how much more often
// the sides differ on this one than the base does from itself.
func (tallies *driftTallies) add(r *answered) (excess float64) {
	var across, within pairCounts
	for i := range r.base {
		for j := range r.new {
			across.add(r.compare(&r.base[i], &r.new[j]))
		}
		for j := range i {
			within.add(r.compare(&r.base[i], &r.base[j]))
		}
	}
	for k := range driftKinds {
		kind := &driftKinds[k]
		if across[k].pairs == 0 {
			continue
		}
		t, differ, floor := &tallies[k], across.share(k), 0.0
		t.differ.add(r.cluster, differ)
		if within[k].pairs > 0 {
			floor = within.share(k)
			t.floor, t.measured = t.floor+floor, t.measured+1
		}
		// Counts and transcripts are taken to repeat themselves, until the base shows otherwise.
		// Greedy answers are not: an engine that batches changes many from run to run.
		if within[k].pairs > 0 || kind.name == promptTokensKind || r.base[0].transcript {
			t.excess.add(r.cluster, differ-floor)
		}
		if kind.name == anyKind || kind.name == promptTokensKind {
			excess = max(excess, differ-floor)
		}
		if kind.outcome != nil && differ > 0 {
			r.addShifts(t, kind, 1/float64(across[k].pairs))
		}
	}
	return excess
}

func (r *answered) addShifts(t *driftTally, kind *driftKind, weight float64) {
	for i := range r.base {
		for j := range r.new {
			if _, differ := r.compare(&r.base[i], &r.new[j]); differ&kind.counts != 0 {
				t.shift(r.cluster, kind.outcome(&r.base[i]), -weight)
				t.shift(r.cluster, kind.outcome(&r.new[j]), weight)
			}
		}
	}
}

// netShift is the largest move of answers to or from one outcome, as in McNemar's
// test. Sampling moves as many each way, so this needs no floor. It also shows a side
// that always gives one of the answers that the base varies between.
func (t *driftTally) netShift() share {
	var largest clustered
	for _, outcome := range slices.Sorted(maps.Keys(t.shifts)) {
		if sums := *t.shifts[outcome]; math.Abs(sums.total()) > math.Abs(largest.sums.total()) {
			largest.sums = sums
		}
	}
	largest.sizes = t.differ.sizes
	// Three kinds have outcomes, and the largest move of each was picked, in either direction.
	s := largest.estimate(3 * 2 * len(t.shifts))
	if s.value < 0 {
		s.value, s.interval = -s.value, interval{-s.high, -s.low}
	}
	return s
}

func (t *driftTally) drift(kind string, runs int) Drift {
	d := Drift{Kind: kind, Requests: t.differ.count(), Floor: measure.Absent, Drift: measure.Absent}
	if withFloor := t.excess.count(); 2*withFloor < d.Requests {
		all := t.differ.estimate(1)
		d.Differ, d.High = measure.Number(all.value), measure.Number(all.high)
		if all.value == 0 {
			d.Drift = 0
		}
	} else {
		excess, floor := t.excess.estimate(1), t.floor/float64(withFloor)
		d.Requests, d.Differ = withFloor, measure.Number(excess.value+floor)
		d.Drift, d.Low, d.High = measure.Number(excess.value), measure.Number(excess.low), measure.Number(excess.high)
		if d.runVariance = excess.variance * float64(runs); t.measured > 0 {
			d.Floor = measure.Number(floor)
		}
	}
	return d
}

// raise makes d no less than a part of it that is certain.
func (d *Drift) raise(part share) {
	if !(part.low > 0) || measure.Number(part.low) <= d.Low {
		return
	}
	d.Low = measure.Number(part.low)
	if measure.Number(part.value) > d.Drift {
		d.Drift, d.High = measure.Number(part.value), max(d.High, measure.Number(part.high))
	}
}

// drifts has a line for each kind in which anything was compared.
func (tallies *driftTallies) drifts(runs int) []Drift {
	var drifts []Drift
	for k, kind := range driftKinds {
		t := &tallies[k]
		if t.differ.count() == 0 {
			continue
		}
		d := t.drift(kind.name, runs)
		parts := []*driftTally{t}
		if kind.name == anyKind {
			parts = nil
			for i := range tallies {
				parts = append(parts, &tallies[i])
			}
		}
		for _, part := range parts {
			if len(part.shifts) > 0 {
				d.raise(part.netShift())
			}
		}
		drifts = append(drifts, d)
	}
	if len(drifts) > 0 && drifts[0].Kind == anyKind {
		// Counts that could be compared for only some requests speak for those alone.
		if i := slices.IndexFunc(drifts, func(d Drift) bool { return d.Kind == promptTokensKind }); i >= 0 {
			p, part := drifts[i], math.Min(float64(drifts[i].Requests)/float64(drifts[0].Requests), 1)
			drifts[0].raise(share{value: part * float64(p.Drift), interval: interval{float64(p.Low), float64(p.High)}.times(part)})
		}
	}
	return drifts
}

// inClusters orders the requests by session and numbers the clusters. Too few sessions
// show nothing of their noise, so blocks of consecutive requests then stand in.
func inClusters(requests []answered, session func(number int) uint32) {
	slices.SortFunc(requests, func(a, b answered) int {
		return cmp.Or(cmp.Compare(session(a.number), session(b.number)), cmp.Compare(a.number, b.number))
	})
	cluster := 0
	for i := range requests {
		if i > 0 && session(requests[i].number) != session(requests[i-1].number) {
			cluster++
		}
		requests[i].cluster = cluster
	}
	if cluster+1 < coarseBlocks {
		for i := range requests {
			requests[i].cluster = i * coarseBlocks / len(requests)
		}
	}
}
