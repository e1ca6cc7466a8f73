package wer

import "slices"

// An Edit is what became of one word on the way from reference to transcript.
type Edit byte

// The edits. A Deletion has no word in the transcript, and an Insertion none in the reference.
const (
	Match        Edit = ' '
	Substitution Edit = 'S'
	Deletion     Edit = 'D'
	Insertion    Edit = 'I'
)

const (
	// maxCells bounds one exact comparison: about a second.
	maxCells = 1 << 32
	// tableCells bounds a table that is held whole.
	tableCells = 1 << 16
)

// Align returns an edit for each word or pair of words, in order, with the fewest
// that are no Match.
//
// That is exact up to 65,536 words a side. Longer texts are compared in
// matching parts, which keeps the time linear and can only count too many.
func Align(reference, transcript []string) []Edit {
	return alignWithin(reference, transcript, maxCells)
}

func alignWithin(reference, transcript []string, exactCells int64) []Edit {
	ids := map[string]int32{}
	number := func(words []string) []int32 {
		numbers := make([]int32, len(words))
		for i, word := range words {
			if ids[word] == 0 {
				ids[word] = int32(len(ids) + 1)
			}
			numbers[i] = ids[word]
		}
		return numbers
	}
	a, b := number(reference), number(transcript)
	al := aligner{matches: make([]uint64, len(ids)+1), exactCells: exactCells}
	al.align(a, b)
	return al.edits
}

type aligner struct {
	edits      []Edit
	matches    []uint64
	exactCells int64
}

// align halves a large table where a best path crosses its middle row (Hirschberg's method).
func (al *aligner) align(a, b []int32) {
	cells := int64(len(a)) * int64(len(b))
	if cells <= tableCells || len(a) == 1 {
		al.alignByTable(a, b)
		return
	}
	i, j := len(a)/2, len(b)/2
	if cells <= al.exactCells {
		above, below := lastRow(a[:i], b, al.matches), lastRow(reversed(a[i:]), reversed(b), al.matches)
		for k := range above {
			if above[k]+below[len(b)-k] < above[j]+below[len(b)-j] {
				j = k
			}
		}
	}
	al.align(a[:i], b[:j])
	al.align(a[i:], b[j:])
}

func reversed(ids []int32) []int32 {
	ids = slices.Clone(ids)
	slices.Reverse(ids)
	return ids
}

func (al *aligner) alignByTable(a, b []int32) {
	// cost[i*width+j] is the distance of a[i:] from b[j:].
	width := len(b) + 1
	cost := make([]int32, (len(a)+1)*width)
	for i := len(a); i >= 0; i-- {
		for j := len(b); j >= 0; j-- {
			switch at := i*width + j; {
			case i == len(a) || j == len(b):
				cost[at] = int32(len(a) - i + len(b) - j)
			case a[i] == b[j]:
				cost[at] = cost[at+width+1]
			default:
				cost[at] = 1 + min(cost[at+width+1], cost[at+width], cost[at+1])
			}
		}
	}
	for i, j := 0, 0; i < len(a) || j < len(b); {
		edit := Insertion
		switch at, both := i*width+j, i < len(a) && j < len(b); {
		case both && a[i] == b[j]:
			edit = Match
		case both && cost[at] == cost[at+width+1]+1:
			edit = Substitution
		case i < len(a) && cost[at] == cost[at+width]+1:
			edit = Deletion
		}
		al.edits = append(al.edits, edit)
		if edit != Insertion {
			i++
		}
		if edit != Deletion {
			j++
		}
	}
}
