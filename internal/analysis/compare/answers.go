package compare

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/internal/analysis/answer"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// Answers set what the new side said against what the base did.
type Answers struct {
	Base, New SideAnswers
	// Drifts has a line for each way in which answers could be compared, any first.
	Drifts []Drift
	// PromptChange is set if the same prompts came to other counts of tokens.
	PromptChange string
	// Texts is nil but for greedy runs and transcripts.
	Texts *Texts
	// Worst are the requests whose answers changed most, the newly malformed first.
	Worst []AnswerPair
	// Sampled is the share of the requests whose bodies were read, 1 for all.
	Sampled float64
	// Notes say what could not be judged.
	Notes []string

	// runs is that of the side with fewer.
	runs int
}

// SideAnswers count one side's answers, over all its runs.
type SideAnswers struct {
	// Answers has FinishReasons in common words, of the judged and the cut alone. It
	// counts neither UnusableSchema nor CutInLoop.
	measure.Answers

	// malformed and cut have an entry for each run that has answers to count among.
	malformed, cut []badCount
}

// Skipped counts the answers that were not judged for a reason.
func (s *SideAnswers) Skipped(reason answer.Skip) int { return s.NotJudged[string(reason)] }

// Texts compare each new answer, word for word, with the base's that it is most like.
type Texts struct {
	Compared, Equal int
	// Parted counts the others by where they first part: within as many characters as
	// PartedWithin has at that index, or later.
	Parted [len(PartedWithin) + 1]int
}

// PartedWithin are the lengths of the beginnings that are kept as digests.
var PartedWithin = [...]int{1, 16, 64, 256, 1024}

// PartedLabel words an index of Texts.Parted.
func PartedLabel(i int) string {
	switch i {
	case 0:
		return "at the first character"
	case len(PartedWithin):
		return fmt.Sprintf("after character %d", PartedWithin[i-1])
	}
	return fmt.Sprintf("in characters %d to %d", PartedWithin[i-1]+1, PartedWithin[i])
}

// compareAnswers sorts the digests. session gives a request's, and id its id.
func compareAnswers(base, new []digest, session func(number int) uint32, id func(number int) string) *Answers {
	requests := byRequest(base, new)
	inClusters(requests, session)
	a := &Answers{
		Base: countAnswers(requests, func(r *answered) []digest { return r.base }),
		New:  countAnswers(requests, func(r *answered) []digest { return r.new }),
	}
	a.runs = min(len(a.Base.cut), len(a.New.cut))
	tallies := newDriftTallies()
	var worst worstAnswers
	var counts promptCounts
	for i := range requests {
		r := &requests[i]
		if len(r.base) == 0 || len(r.new) == 0 {
			continue
		}
		if !steadyCount(r.base) || !steadyCount(r.new) {
			r.slack = saltSlack
		}
		worst.add(r, tallies.add(r))
		counts.add(r)
		a.addTexts(r)
	}
	a.Drifts, a.Worst = tallies.drifts(a.runs), worst.pairs(id)
	// An engine whose own counts vary has to differ by more than that.
	if d := a.drift(promptTokensKind); d != nil && counts.changed > 0 && (!(d.Floor > 0) || d.Low > 0) {
		a.PromptChange = counts.text(d.Requests)
	}
	return a
}

func byRequest(base, new []digest) (requests []answered) {
	for _, side := range [][]digest{base, new} {
		slices.SortStableFunc(side, func(a, b digest) int { return cmp.Compare(a.request, b.request) })
	}
	take := func(side *[]digest, number int) (taken []digest) {
		n := 0
		for n < len(*side) && (*side)[n].request == number {
			n++
		}
		taken, *side = (*side)[:n], (*side)[n:]
		return taken
	}
	for len(base)+len(new) > 0 {
		next := base
		if len(base) == 0 || len(new) > 0 && new[0].request < base[0].request {
			next = new
		}
		number := next[0].request
		requests = append(requests, answered{number: number, base: take(&base, number), new: take(&new, number)})
	}
	return requests
}

func countAnswers(requests []answered, side func(*answered) []digest) SideAnswers {
	s := SideAnswers{Answers: measure.Answers{FinishReasons: map[string]int{}, NotJudged: map[string]int{}, Failed: map[string]int{}}}
	malformed, cut := runShares{}, runShares{}
	for i := range requests {
		r := &requests[i]
		for _, d := range side(r) {
			if s.Total++; d.skip == "" {
				s.Judged++
				s.Malformed += min(len(d.failed), 1)
				malformed.add(d.repeat, r.cluster, len(d.failed) > 0)
			} else {
				s.NotJudged[string(d.skip)]++
			}
			for _, check := range d.failed {
				s.Failed[check]++
			}
			if d.natural() && d.finish != "" {
				s.FinishReasons[d.finish]++
			}
			// Other requests have other caps, so only those of both sides count.
			if d.natural() && len(r.base) > 0 && len(r.new) > 0 {
				cut.add(d.repeat, r.cluster, d.skip == answer.Cut)
			}
		}
	}
	s.malformed, s.cut = malformed.counts(), cut.counts()
	return s
}

// runShares count the answers that are bad in one way, for each repeat.
type runShares map[int]*clustered

func (s runShares) add(repeat, cluster int, bad bool) {
	if s[repeat] == nil {
		s[repeat] = &clustered{}
	}
	value := 0.0
	if bad {
		value = 1
	}
	s[repeat].add(cluster, value)
}

func (s runShares) counts() (runs []badCount) {
	for _, repeat := range slices.Sorted(maps.Keys(s)) {
		run := s[repeat]
		runs = append(runs, badCount{count: int(run.sums.total()), requests: run.count(), sessionVariance: run.sumVariance()})
	}
	return runs
}

func (a *Answers) addTexts(r *answered) {
	const equal = len(PartedWithin) + 1
	for j := range r.new {
		if !r.new[j].exact {
			continue
		}
		latest := -1
		for i := range r.base {
			if comparable, differ := r.compare(&r.base[i], &r.new[j]); differ&inText != 0 {
				latest = max(latest, r.base[i].partsFrom(&r.new[j]))
			} else if comparable&inText != 0 {
				latest = equal
			}
		}
		if latest < 0 {
			continue
		}
		if a.Texts == nil {
			a.Texts = &Texts{}
		}
		if a.Texts.Compared++; latest == equal {
			a.Texts.Equal++
		} else {
			a.Texts.Parted[latest]++
		}
	}
}

// promptCounts gather the requests whose prompts came to another count on the new side.
type promptCounts struct {
	changed     int
	least, most int32
}

func (p *promptCounts) add(r *answered) {
	var by int32
	for i := range r.base {
		for j := range r.new {
			if comparable, differ := r.compare(&r.base[i], &r.new[j]); differ&inPromptTokens != 0 {
				by = r.new[j].promptTokens - r.base[i].promptTokens
			} else if comparable&inPromptTokens != 0 {
				return
			}
		}
	}
	if by == 0 {
		return
	}
	if p.changed++; p.changed == 1 {
		p.least, p.most = by, by
	}
	p.least, p.most = min(p.least, by), max(p.most, by)
}

func (p *promptCounts) text(compared int) string {
	by := fmt.Sprintf("%+d", p.least)
	if p.most != p.least {
		by += fmt.Sprintf(" to %+d", p.most)
	}
	return fmt.Sprintf("The chat template or the tokenizer changed: the same prompt came to another count of tokens (%s) in %d of %s.", by, p.changed, english.Plural(compared, "request", ""))
}

// drift is nil if nothing was compared in that way.
func (a *Answers) drift(kind string) *Drift {
	if i := slices.IndexFunc(a.Drifts, func(d Drift) bool { return d.Kind == kind }); i >= 0 {
		return &a.Drifts[i]
	}
	return nil
}

func (a *Answers) lacksFloor() bool {
	d := a.drift(anyKind)
	return d != nil && !d.Floor.Known()
}

// obstacle says why no answers could be paired, and how to get some that can.
func (a *Answers) obstacle() (text, remedy string) {
	const (
		cannot  = "Answers cannot be judged: "
		command = "tokentape replay TRACE --base-url URL --greedy --runs 3 --out DIR"
	)
	sides := func(is func(*SideAnswers) bool) string {
		var names []string
		if is(&a.Base) {
			names = append(names, "the base")
		}
		if is(&a.New) {
			names = append(names, "the new side")
		}
		return strings.Join(names, " and ")
	}
	if which := sides(func(s *SideAnswers) bool { return s.Judged+s.Skipped(answer.Cut) == 0 && s.Skipped(answer.Pinned) > 0 }); which != "" {
		return cannot + "every run of " + which + " was pinned, which forces a reply past its own end.", "Make a pass on each engine without --pin-output, and compare those: " + command
	}
	if which := sides(func(s *SideAnswers) bool { return s.Judged+s.Skipped(answer.Cut) == 0 }); which != "" {
		return cannot + which + " kept no text of any.", "Replay a full capture on each engine, and compare those: " + command
	}
	if which := sides(func(s *SideAnswers) bool { return s.Judged == 0 }); which != "" && a.drift(anyKind) != nil {
		return "No answer of " + which + " can be checked, since each was cut by its cap.", "Raise the requests' cap on output tokens, or set a limit on answer_drift alone."
	}
	return cannot + "the sides have no prompt in common.", "Replay one trace on each engine with the same flags: " + command
}

// explain fills in the notes. obstacleGiven says that a Concern has the obstacle already.
func (a *Answers) explain(obstacleGiven, follows bool) {
	repeat := "replay the base with --runs 3"
	if follows {
		repeat = withoutFollow(fewestRuns)
	}
	note := func(format string, args ...any) { a.Notes = append(a.Notes, fmt.Sprintf(format, args...)) }
	if a.PromptChange != "" {
		note("%s", a.PromptChange)
	}
	paired := a.drift(anyKind)
	switch {
	case paired == nil && !obstacleGiven:
		text, remedy := a.obstacle()
		note("%s %s", text, remedy)
	case !a.lacksFloor():
	case a.Texts != nil && paired.Differ > 0 && paired.Drift.Known():
		note("The base has one answer to each request, and is taken to repeat it word for word. A busy engine may not: to measure that, %s.", repeat)
	case paired.Differ > 0:
		note("The base has one answer to each request, so how often it differs from itself is unknown. "+
			"The drift is at least the net shift, which chance does not cause, and at most the share that differs. To measure it, %s.", repeat)
	}
	if paired != nil && a.drift(promptTokensKind) == nil && a.Texts == nil {
		note("Prompt tokens were not compared: that takes the engine's count of the same prompt on both sides, with the same --cache and --extra-body.")
	}
	if a.Sampled < 1 {
		note("The answers are those of %.3g%% of the requests, the same on both sides, since a side has over %d requests or %d MiB of bodies.",
			100*a.Sampled, mostAnswers, mostAnswerBytes>>20)
	}
}

// Drift is that of answers which differ in any way, or absent.
func (a *Answers) Drift() measure.Number {
	if d := a.drift(anyKind); d != nil {
		return d.Drift
	}
	return measure.Absent
}
