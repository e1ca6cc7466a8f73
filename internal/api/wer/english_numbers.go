package wer

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A role is what a word does in a spoken number.
type role int

const (
	noRole   role = iota
	zero          // "oh"
	unit          // "one" to "nineteen"
	tens          // "twenty" to "ninety"
	scale         // "hundred", whose value is its count of zeros
	sign          // "minus"
	currency      // "dollars"
	percent       // "percent", and the "per" of "per cent"
	repeat        // "double"
	point
	and
)

// A term is a word's part in a number.
type term struct {
	role  role
	value int
	// mark is a symbol, or the ending of a plural or an ordinal, which ends its number.
	mark string
}

// is reports whether the term has one of the roles, and leaves its number open.
func (t term) is(roles ...role) bool { return t.mark == "" && slices.Contains(roles, t.role) }

var terms = func() map[string]term {
	terms := map[string]term{
		"o": {role: zero}, "oh": {role: zero}, "zero": {role: zero}, "zeroth": {unit, 0, "th"},
		"minus": {sign, 0, "-"}, "negative": {sign, 0, "-"}, "plus": {sign, 0, "+"}, "positive": {sign, 0, "+"},
		"per": {role: percent}, "percent": {role: percent}, "point": {role: point}, "and": {role: and},
		"double": {repeat, 2, ""}, "triple": {repeat, 3, ""},
	}
	for name, symbol := range map[string]string{"cent": "¢", "dollar": "$", "euro": "€", "pound": "£"} {
		terms[name], terms[name+"s"] = term{currency, 0, symbol}, term{currency, 0, symbol}
	}
	// "nineth" is how Whisper's spells it, so "ninth" stays a word.
	ordinals := map[string]string{"one": "first", "two": "second", "three": "third", "five": "fifth", "eight": "eighth", "twelve": "twelfth"}
	add := func(r role, value, step int, names string) {
		for name := range strings.FieldsSeq(names) {
			stem := name
			if r == tens {
				stem = strings.TrimSuffix(name, "y") + "ie"
			}
			plural, ordinal := stem+"s", cmp.Or(ordinals[name], stem+"th")
			if name == "six" {
				plural = "sixes"
			}
			terms[name], terms[plural], terms[ordinal] = term{r, value, ""}, term{r, value, "s"}, term{r, value, ordinal[len(ordinal)-2:]}
			value += step
		}
	}
	add(unit, 1, 1, "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen")
	add(tens, 20, 10, "twenty thirty forty fifty sixty seventy eighty ninety")
	add(scale, 2, 0, "hundred")
	add(scale, 3, 3, "thousand million billion trillion quadrillion quintillion sextillion septillion octillion nonillion decillion")
	return terms
}()

var (
	andAHalf      = regexp.MustCompile(`(\S+)\s+and\s+a\s+half\b`)
	letterToDigit = regexp.MustCompile(`([a-z])(\d)`)
	digitToLetter = regexp.MustCompile(`(\d)([a-z])`)
	looseEnding   = regexp.MustCompile(`(\d)\s+(st|nd|rd|th|s)\b`)
	inDigits      = regexp.MustCompile(`^([$¢€£]?)(\d+(?:\.\d+)?)$`)
	withCents     = regexp.MustCompile(`([$€£]\d+) (?:and )?¢(\d\d?)\b`)
	onlyCents     = regexp.MustCompile(`[$€£]0.(?:0(\d)|(\d\d?))\b`)
)

// writeNumbers puts spoken numbers, sums of money and percentages into digits.
func writeNumbers(text string) string {
	text = replaceGroups(andAHalf, text, func(m []string) string {
		if terms[m[1]].is(zero, unit, tens, scale) {
			return m[1] + " point five"
		}
		return m[0]
	})
	text = digitToLetter.ReplaceAllString(letterToDigit.ReplaceAllString(text, "$1 $2"), "$1 $2")
	r := numberReader{rest: strings.Fields(looseEnding.ReplaceAllString(text, "$1$2"))}
	for len(r.rest) > 0 {
		r.read()
	}
	r.endNumber("")

	text = replaceGroups(withCents, strings.Join(r.out, " "), func(m []string) string {
		return m[1] + "." + strings.Repeat("0", 2-len(m[2])) + m[2]
	})
	text = onlyCents.ReplaceAllString(text, "¢$1$2")
	// A lone 1 is more often the pronoun.
	return wordRun.ReplaceAllStringFunc(text, func(word string) string {
		if word == "1" || word == "1s" {
			return "one" + word[1:]
		}
		return word
	})
}

func replaceGroups(pattern *regexp.Regexp, text string, by func(groups []string) string) string {
	return pattern.ReplaceAllStringFunc(text, func(match string) string { return by(pattern.FindStringSubmatch(match)) })
}

// A numberReader moves words from rest to out, and gathers those of a number on the way.
type numberReader struct {
	rest, out []string
	// last is the term of the word before rest.
	last   term
	number numeral
	// symbol goes before whatever is written next.
	symbol string
}

func (r *numberReader) take() string {
	word := r.rest[0]
	r.rest, r.last = r.rest[1:], terms[word]
	return word
}

func (r *numberReader) write(word string) {
	r.out, r.symbol = append(r.out, r.symbol+word), ""
}

func (r *numberReader) endNumber(ending string) {
	if !r.number.empty() {
		r.write(string(r.number.digits) + ending)
		r.number = numeral{}
	}
}

func (r *numberReader) read() {
	before := r.last
	word := r.take()
	switch t := r.last; {
	case t.role == unit || t.role == tens || t.role == scale:
		if t.role != scale {
			r.number.add(t.value, before)
		} else if !r.number.multiply(t.value) {
			r.endNumber("")
			r.number.multiply(t.value)
		}
		if t.mark != "" {
			r.endNumber(t.mark)
		}
	case t.role == zero:
		r.number.dictate("0")
	case r.readDigits(word), r.readModifier(word, t, before):
	default:
		r.endNumber("")
		r.write(word)
	}
}

// readDigits reports whether the word is a number in digits.
func (r *numberReader) readDigits(word string) bool {
	m := inDigits.FindStringSubmatch(word)
	switch {
	case m == nil:
		return false
	case r.number.awaitsDecimals():
		r.number.dictate(word)
	default:
		r.endNumber("")
		r.number, r.symbol = parseNumeral(m[2]), cmp.Or(m[1], r.symbol)
	}
	return true
}

// readModifier reports whether the word belongs to a number before or after it.
func (r *numberReader) readModifier(word string, t, before term) bool {
	var nextWord string
	if len(r.rest) > 0 {
		nextWord = r.rest[0]
	}
	next, open := terms[nextWord], !r.number.empty()
	digitsFollow := digitAt(nextWord, 0) && inDigits.MatchString(nextWord)
	numberFollows := digitsFollow || next.role != noRole
	switch {
	case t.role == currency && open:
		r.symbol = t.mark
		r.endNumber("")
	case t.role == percent && open && (word == "percent" || nextWord == "cent"):
		if r.endNumber("%"); word == "per" {
			r.take()
		}
	case t.role == sign && numberFollows:
		r.endNumber("")
		r.symbol = t.mark
	case t.role == repeat && next.is(zero, unit):
		r.number.dictate(strings.Repeat(strconv.Itoa(next.value), t.value))
		r.take()
	case t.role == point && numberFollows:
		if digitsFollow || next.is(zero, unit, tens) {
			r.number.dictate(".")
		}
	default:
		return t.role == and && numberFollows && before.is(scale)
	}
	return true
}
