package prefix

import (
	"slices"

	"github.com/tokentape/tokentape/internal/recent"
)

// What a BreakFinder remembers, at the least: some four million distinct tokens. It
// has fewer anchors than links, so that a prompt that it finds is still known as cached.
const (
	keptLinks   = 1 << 18
	keptAnchors = 1 << 16
	keptPrompts = 1 << 15
)

// A BreakFinder compares each prompt with the earlier one that is most like it, in
// bounded memory. The zero value is empty.
type BreakFinder struct {
	// ShowText keeps an excerpt of the prompts at each break.
	ShowText bool

	// links and anchors hold the number of the last prompt that had each.
	links, anchors recent.Map[uint64, int]
	// prompts is a ring, by number.
	prompts  []earlierPrompt
	requests int
	tokens   float64
	tallies  tallies
}

type earlierPrompt struct {
	units int
	again func() (*Layout, error)
}

// Add takes the next prompt. again must return the same one.
func (f *BreakFinder) Add(l *Layout, again func() (*Layout, error)) error {
	if len(l.units) == 0 {
		return nil
	}
	f.links.Limit, f.anchors.Limit = keptLinks, keptAnchors
	cached, longest, scope := 0, -1, fixedHash([]byte(l.Model))
	missed := false
	for end, hash := range l.links {
		if !missed {
			last, held := f.links.Get(hash)
			if missed = !held; held {
				cached, longest = end, last
			}
		}
		f.links.Put(hash, f.requests)
	}
	anchors := l.anchors()
	for i := range anchors {
		anchors[i].hash = Chain(scope, anchors[i].hash)
	}
	if err := f.examine(l, cached, f.candidates(anchors, cached, longest)); err != nil {
		return err
	}
	for _, a := range anchors {
		f.anchors.Put(a.hash, f.requests)
	}
	if p := (earlierPrompt{len(l.units), again}); len(f.prompts) < keptPrompts {
		f.prompts = append(f.prompts, p)
	} else {
		f.prompts[f.requests%keptPrompts] = p
	}
	f.requests++
	f.tokens += l.tokens(0, len(l.units))
	return nil
}

// candidates returns the numbers of the prompts to compare with: the one that shares
// the longest beginning, and the one that has most of the anchors after that. There
// are none if what follows the cached units is mostly new.
func (f *BreakFinder) candidates(anchors []anchor, cached, longest int) (numbers []int) {
	votes := map[int]int{}
	best, looked, found, promising := -1, 0, 0, false
	for _, a := range anchors {
		if a.at < cached {
			continue
		}
		looked++
		number, held := f.anchors.Get(a.hash)
		if !held {
			continue
		}
		found++
		promising = promising || 4*found >= looked
		// Of a conversation's turns, the latest has the most in common with the next.
		if votes[number]++; votes[number] >= votes[best] {
			best = number
		}
	}
	for _, number := range slices.Compact([]int{longest, best}) {
		if promising && number >= max(0, f.requests-keptPrompts) {
			numbers = append(numbers, number)
		}
	}
	// The one with the longest beginning says nothing new if it is all but contained.
	if len(numbers) == 2 && f.prompts[longest%keptPrompts].units == cached {
		return numbers[1:]
	}
	return numbers
}

// examine counts the costliest difference between l and the numbered prompts.
func (f *BreakFinder) examine(l *Layout, cached int, numbers []int) error {
	var differences []difference
	for _, number := range numbers {
		e, err := f.prompts[number%keptPrompts].again()
		if err != nil {
			return err
		}
		if e.shaped() == l.shaped() {
			d := compare(l, e)
			differences, cached = append(differences, d), max(cached, d.at)
		}
	}
	var worst difference
	most := 0.0
	for _, d := range differences {
		lost := 0.0
		for _, s := range d.alike {
			lost += l.tokens(max(s.from, cached), s.to)
		}
		// At about the same cost the first wins, which differs later.
		if lost > 1.05*most {
			worst, most = d, lost
		}
	}
	// Less than this is within a block of most caches.
	const leastTokens = 12
	if most >= leastTokens {
		f.tallies.add(l, worst, most, f.ShowText)
	}
	return nil
}

// Breaks returns what was found in the prompts so far.
func (f *BreakFinder) Breaks() Breaks {
	return Breaks{Places: f.tallies.ranked(f.requests, f.tokens), Requests: f.requests}
}
