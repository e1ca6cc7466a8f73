package prefix

import (
	"bytes"
	"slices"

	"github.com/tidwall/gjson"
)

// A difference is where a prompt leaves an earlier one that it is otherwise like.
type difference struct {
	earlier *Layout
	// at is the first unit that differs, and field the span of the prompt to blame.
	at    int
	field span
	cause Cause
	// alike holds the later stretches that the earlier prompt has too.
	alike []match
	// onlySize, if not 0, is the size of a field of two shapes that have no more in common.
	onlySize int
}

// A match is a range of units that an earlier prompt has too.
type match struct{ from, to int }

func commonLength[T comparable](a, b []T) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// compare finds no alike stretches if l continues e, or just differs from it.
func compare(l, e *Layout) difference {
	d := difference{earlier: e, cause: Changed}
	if !l.shaped() {
		d.at = commonLength(l.units, e.units)
	}
	for d.at < len(l.blocks) && d.at < len(e.blocks) && l.blocks[d.at].Hash() == e.blocks[d.at].Hash() {
		d.at++
	}
	if d.at == len(l.units) || d.at == len(e.units) {
		return d
	}
	own, other := l.spanAt(d.at), e.spanAt(d.at)
	if own.start == d.at && other.start < d.at {
		own = l.spanAt(d.at - 1) // its field ends where the other's goes on
	}
	d.field = own
	from, earlierFrom := d.at, d.at
	switch {
	case own.Field != other.Field:
	case l.shaped():
		if alike, onlySize := alikeFields(l, e, own, other, d.at); alike {
			d.alike, d.onlySize = []match{{d.at + 1, own.end}}, onlySize
			from, earlierFrom = own.end, other.end
		}
	case own.Form == ToolList || own.Form == Arguments:
		if d.cause = reordering(l.units[own.text:own.end], e.units[other.text:other.end]); d.cause != Changed {
			d.alike, from, earlierFrom = []match{{d.at, own.end}}, own.end, other.end
		}
	}
	later, firstSource := alikeStretches(l, e, from, earlierFrom, from-d.at)
	if len(later) == 0 {
		return d
	}
	// The middle of a short stretch is surely in the turn that matched; its ends may not be.
	if step := min(later[0].to-later[0].from, minAlikeBytes) / 2; d.alike == nil && !own.opensPrompt() &&
		e.spanAt(firstSource+step).Turn > l.spanAt(later[0].from+step).Turn {
		d.cause = Trimmed
	}
	d.alike, d.onlySize = append(d.alike, later...), 0
	return d
}

const (
	// minAlikeBytes is more than unrelated texts share by way of a stock phrase.
	minAlikeBytes = 48
	// minAlikeBits is the evidence that two shapes must give, as bitsOf counts it.
	minAlikeBits = 22
	// differentWeight is how many alike units make up for one that differs.
	differentWeight = 2
)

// alikeStretches returns the stretches of l from a unit on that e has from another
// on, as far as they outweigh what lies between them, and where e has the first.
// credit counts the units already found alike.
func alikeStretches(l, e *Layout, from, earlierFrom, credit int) (found []match, firstSource int) {
	a, b := l.units, e.units
	gram, stride := 24, 24 // any stretch of minAlikeBytes holds a whole gram
	if l.shaped() {
		gram, stride = 6, 1
	}
	var grams map[string]int
	find := func(at int) (int, bool) {
		if grams == nil {
			grams = make(map[string]int, (len(b)-earlierFrom)/stride)
			text := string(b)
			for i := len(b) - gram; i >= earlierFrom; i -= stride {
				grams[text[i:i+gram]] = i
			}
		}
		source, ok := grams[string(a[at:at+gram])]
		return source, ok
	}
	score, best, kept := credit, credit, 0
	left, shift, end := len(b)-earlierFrom, earlierFrom-from, from
	for at := from; at+gram <= len(a) && score-differentWeight*(at-end-2*gram)+min(left, len(a)-at+2*gram) > best; at++ {
		source, ok := at+shift, true
		if source+gram > len(b) || !bytes.Equal(a[at:at+gram], b[source:source+gram]) {
			source, ok = find(at)
		}
		if !ok {
			continue
		}
		s := match{at, at + commonLength(a[at:], b[source:])}
		for s.from > end && source > earlierFrom && a[s.from-1] == b[source-1] {
			s.from, source = s.from-1, source-1
		}
		s.to = min(s.to, s.from+left) // a text that repeats itself is no more alike for that
		if l.shaped() && bitsOf(a[s.from:s.to]) < minAlikeBits || !l.shaped() && s.to-s.from < minAlikeBytes {
			at = max(at, s.to-gram)
			continue
		}
		if found = append(found, s); len(found) == 1 {
			firstSource = source
		}
		if score += s.to - s.from - differentWeight*(s.from-end); score > best {
			best, kept = score, len(found)
		}
		left, shift, end, at = left-(s.to-s.from), source-s.from, s.to, s.to-1
	}
	return found[:kept], firstSource
}

// bitsOf says how unlikely it is that unrelated texts have these sizes of blocks. It
// errs low. Text without spaces is cut at one size, which shows nothing.
func bitsOf(sizes []byte) (bits int) {
	const cutAnywhere = 96
	for i, size := range sizes {
		switch {
		case slices.Contains(sizes[max(0, i-2):i], size):
		case size > lastOfField:
			bits += 5
		case 0 < size && size < cutAnywhere:
			bits += 2
		}
	}
	return bits
}

// alikeFields reports whether the tools or system prompts of two shapes seem to
// differ in a detail only, and their size if that is all that says so.
func alikeFields(l, e *Layout, own, other span, at int) (alike bool, onlySize int) {
	const detailBytes, leastBlocks = 96, 3
	size, otherSize := l.size(own.start, own.end), e.size(other.start, other.end)
	if !own.opensPrompt() || own.end-at < leastBlocks || max(size-otherSize, otherSize-size) > detailBytes {
		return false, 0
	}
	// A detail of another length moves the cuts after it, until they happen to meet again.
	n := 0
	for n < min(own.end, other.end)-at && l.units[own.end-1-n] == e.units[other.end-1-n] {
		n++
	}
	if bitsOf(l.units[own.end-n:own.end]) >= minAlikeBits {
		return true, 0
	}
	return size == otherSize && size > 0, size
}

// reordering returns Changed unless two JSON texts differ in order alone.
func reordering(a, b []byte) Cause {
	if len(a) != len(b) || unordered(a) != unordered(b) {
		return Changed
	}
	if own, other := gjson.ParseBytes(a), gjson.ParseBytes(b); own.IsArray() &&
		!slices.EqualFunc(own.Array(), other.Array(), func(x, y gjson.Result) bool { return unordered([]byte(x.Raw)) == unordered([]byte(y.Raw)) }) {
		return ToolOrder
	}
	return KeyOrder
}

// unordered hashes JSON whatever the order of its members and elements.
func unordered(text []byte) (sum uint64) {
	start := 0
	for i, c := range text {
		if c == ',' || c == '{' || c == '}' || c == '[' || c == ']' {
			sum, start = sum+fixedHash(bytes.TrimSpace(text[start:i])), i+1
		}
	}
	return sum + fixedHash(text[start:])
}
