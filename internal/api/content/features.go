package content

import (
	"sync"
	"unicode/utf8"
)

// A byteClass is all that the features need to know of a byte.
type byteClass uint8

const (
	otherClass byteClass = iota // outside ASCII, or the end of the text
	lowerClass
	rareClass
	vowelClass
	upperClass
	digitClass
	breakClass
	spaceClass
	tabClass
	markClass
)

// Every class has a twin, for a byte that is the same as the one before.
const repeated byteClass = 16

const classCount = 32

func classOf(c byte) byteClass {
	switch {
	case c == 'j' || c == 'k' || c == 'q' || c == 'x' || c == 'z':
		return rareClass
	case c == 'a' || c == 'i' || c == 'o' || c == 'u':
		return vowelClass
	case isLower(c):
		return lowerClass
	case isUpper(c):
		return upperClass
	case isDigit(c):
		return digitClass
	case isBreak(c):
		return breakClass
	case c == ' ':
		return spaceClass
	case isBlank(c):
		return tabClass
	case isMark(c):
		return markClass
	}
	return otherClass
}

func (c byteClass) isLetter() bool { return lowerClass <= c && c <= upperClass }

// A scanState is what the bytes so far mean for the features of the next.
type scanState struct {
	last byteClass
	// length is that of the word, up to 10.
	length int
	// name is set in a word that has nameLetters, indented in blanks that were
	// counted, and mayJoin after a single mark with no space before it.
	name, indented, mayJoin bool
}

// step adds to f the features that one more byte settles.
func (s scanState) step(c byteClass, f *features) scanState {
	count := func(what feature, is bool) {
		if is {
			f[what]++
		}
	}
	same := c&repeated != 0
	c &^= repeated
	next, spaced := scanState{last: c}, s.last == spaceClass
	sameWord := s.last.isLetter() && c.isLetter() && (c != upperClass || s.last == upperClass)
	if s.last == vowelClass && s.length > 4 && !sameWord {
		f[rareLetter] += 4
	}
	count(joinMarks, s.mayJoin && c.isLetter())
	count(marks, s.mayJoin && !c.isLetter())
	switch {
	case sameWord:
		next.length, next.name = min(s.length+1, 10), s.name
		count(laterCapital, c == upperClass)
		count(lateLetter, next.length > 9)
		count(nameLetter, next.name && next.length > 4)
	case c.isLetter():
		next.length, next.name = 1, !spaced || c == upperClass
		f[word]++
	case c == digitClass:
		f[digit]++
		count(spacedDigit, spaced)
	case c == breakClass:
		count(lineBreaks, s.last != breakClass && s.last != markClass)
	case c == spaceClass || c == tabClass:
		next.indented = c == tabClass || spaced || s.last == tabClass
		count(indent, next.indented && !s.indented)
	case c == markClass && s.last == markClass:
		count(laterMark, !same)
	case c == markClass:
		next.mayJoin = !spaced
		count(marks, spaced)
	}
	count(rareLetter, c == rareClass)
	return next
}

// A scanTable is step for every state and class, so that a text is scanned with no
// branch to mispredict. A row is a state's number times classCount, plus the class.
type scanTable struct {
	classes [256]byteClass
	next    [maxRows]uint16
	// adds holds the counts of ASCII's twelve features, in ten bits each.
	adds [maxRows][2]uint64
}

const (
	maxRows   = 128 * classCount
	countBits = 10
	perWord   = 6
	// stretch is how many bytes cannot overflow a count.
	stretch = 200
)

var scanTables = sync.OnceValue(func() *scanTable {
	t := new(scanTable)
	for c := range t.classes {
		t.classes[c] = classOf(byte(c))
	}
	states, numbers := []scanState{{}}, map[scanState]int{{}: 0}
	for row := 0; row < len(states)*classCount; row++ {
		var f features
		class := byteClass(row % classCount)
		if class&^repeated > markClass {
			continue
		}
		next := states[row/classCount].step(class, &f)
		if _, known := numbers[next]; !known {
			numbers[next], states = len(states), append(states, next)
		}
		t.next[row] = uint16(numbers[next] * classCount)
		for i, n := range f[:accented] {
			t.adds[row][i/perWord] |= uint64(n) << (i % perWord * countBits)
		}
	}
	return t
})

func (f *features) unpack(a, b uint64) {
	for i := range perWord {
		f[i] += int(a & (1<<countBits - 1))
		f[perWord+i] += int(b & (1<<countBits - 1))
		a, b = a>>countBits, b>>countBits
	}
}

func featuresOf(s string) (f features) {
	t := scanTables()
	var state uint
	var before, all byte
	for rest := s; ; {
		piece := rest[:min(len(rest), stretch)]
		var a, b uint64
		for i := range len(piece) {
			c := piece[i]
			class := uint(t.classes[c]) | (uint(c^before)-1)>>8&uint(repeated)
			row := (state + class) % maxRows
			state, before, all = uint(t.next[row]), c, all|c
			a, b = a+t.adds[row][0], b+t.adds[row][1]
		}
		if rest = rest[len(piece):]; rest == "" {
			end := t.adds[state+uint(otherClass)]
			f.unpack(a+end[0], b+end[1])
			break
		}
		f.unpack(a, b)
	}
	if all >= utf8.RuneSelf {
		for _, r := range s {
			if r >= utf8.RuneSelf {
				f[featureOf(r)]++
			}
		}
	}
	return f
}
