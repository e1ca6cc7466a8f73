package answer

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// A loop is one piece of at most maxPeriod bytes, said minRepeats times in a row.
// It takes minLoop bytes and half of the text, or longLoop bytes of any text.
const (
	maxPeriod  = 2048
	minRepeats = 8
	minLoop    = 200
	longLoop   = 1000
	// A text that is nothing else needs only shortLoop bytes, with twice the repeats.
	shortLoop = 32
	// Tables, lists of numbers and rules repeat by nature, so they need dataLoop bytes.
	dataLoop = 16 << 10
)

// loops reports whether a text is stuck on one piece. JSON that parses, and code
// blocks that close, have come to an end by themselves.
func loops(text string, p *prompt) bool {
	if len(text) < shortLoop || isJSON(text) {
		return false
	}
	whole := len(strings.TrimSpace(text))
	text = strings.TrimSpace(withoutCode(text))
	// Every loop has one of these places in its first half.
	step := max(1, min(len(text), longLoop)/5)
	const maxExcused = 16 // each costs a pass over the prompt
	for at, excused := 0, 0; at < len(text) && excused < maxExcused; at += step {
		start, end, period := repetitionAt(text, at)
		if period == 0 {
			continue
		}
		size, piece := end-start, text[start:start+period]
		long := size >= longLoop || size >= minLoop && 2*size >= whole || size == whole && size >= 2*minRepeats*period
		if long && (size >= dataLoop || !isData(piece+piece)) {
			if !p.asksFor(piece, size/period) {
				return true
			}
			excused++
		}
		at = max(at, end-step)
	}
	return false
}

// repetitionAt finds a stretch around text[at] that repeats at least minRepeats
// times. The period is 0 if there is none.
func repetitionAt(text string, at int) (start, end, period int) {
	const probeSize, maxTries = 16, 16
	if at+probeSize >= len(text) {
		return 0, 0, 0
	}
	probe, window := text[at:at+probeSize], text[at:min(len(text), at+maxPeriod+probeSize)]
	// The probe may also recur within the piece.
	for range maxTries {
		i := strings.Index(window[period+1:], probe)
		if i < 0 {
			break
		}
		period += i + 1
		for start = at; start > 0 && text[start-1] == text[start-1+period]; {
			start--
		}
		for end = at + period; end < len(text) && text[end] == text[end-period]; {
			end++
		}
		// The last repeat may lack the space after it.
		if end-start+1 >= minRepeats*period {
			return start, end, period
		}
	}
	return 0, 0, 0
}

// data matches rows of a table or of JSON, and text with nothing but numbers or drawing.
var data = regexp.MustCompile(`\|\s*\n|":|</t[dr]>|,.*,.*\d\r?\n|^[\s\d,.;:|+*#=_~"'(){}\[\]\x{2500}-\x{25FF}-]+$`)

func isData(pieces string) bool { return data.MatchString(pieces) }

// asksFor reports whether the prompt has the repetition itself, or its last turn
// has the piece and a word or number that asks for repeats.
func (p *prompt) asksFor(piece string, repeats int) bool {
	if p.mentions(strings.Repeat(piece, minRepeats/2)) {
		return true
	}
	last := strings.ToLower(p.last().Text())
	words := strings.TrimFunc(strings.ToLower(piece), func(r rune) bool { return !unicode.IsLetter(r) })
	has := func(s string) bool { return strings.Contains(last, s) }
	return words != "" && has(words) && (has("repeat") || has(" times") || has(strconv.Itoa(repeats)) || has(strconv.Itoa(repeats+1)))
}
