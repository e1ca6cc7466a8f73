package tokenizer

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// A splitter cuts text into the pieces that no merge may cross. It is given no
// empty text and emits no empty piece. atStart says that text opens the input.
type splitter func(text string, atStart bool, emit func(piece string))

func (t *Tokenizer) addSplitter(c gjson.Result) error {
	if t.model.byteLevel {
		return errors.New("a step after ByteLevel is not supported")
	}
	var s splitter
	var err error
	switch c.Get("type").Str {
	case "Split":
		s, err = parseSplit(c)
	case "Digits":
		behavior := "Contiguous"
		if c.Get("individual_digits").Bool() {
			behavior = "Isolated"
		}
		s, err = splitOn(scanning(digits(1)), behavior)
	case "Metaspace":
		s, err = parseMetaspace(c).splitter()
	case "ByteLevel":
		t.model.useByteLevel()
		s = byteLevelSplitter(c.Get("add_prefix_space").Bool(), c.Get("use_regex").Type != gjson.False)
	default:
		err = unsupported(c)
	}
	t.splitters = append(t.splitters, s)
	return err
}

func parseSplit(c gjson.Result) (splitter, error) {
	find, err := parsePattern(c.Get("pattern"))
	if err != nil {
		return nil, err
	}
	if !c.Get("invert").Bool() {
		return splitOn(find, c.Get("behavior").Str)
	}
	return splitOn(func(text string, each func(string, bool)) {
		find(text, func(part string, matched bool) { each(part, !matched) })
	}, c.Get("behavior").Str)
}

// joins says, for each behavior of Split, whether a part stays in one piece
// with the part before it, given which of the two are matches.
var joins = map[string]func(previous, this bool) bool{
	"Isolated":           func(_, _ bool) bool { return false },
	"Removed":            func(_, _ bool) bool { return false },
	"Contiguous":         func(previous, this bool) bool { return previous == this },
	"MergedWithPrevious": func(previous, this bool) bool { return !previous && this },
	"MergedWithNext":     func(previous, this bool) bool { return previous && !this },
}

func splitOn(find pattern, behavior string) (splitter, error) {
	join, removes := joins[behavior], behavior == "Removed"
	if join == nil {
		return nil, fmt.Errorf("the behavior %q is not supported", behavior)
	}
	return func(text string, _ bool, emit func(string)) {
		start, end, previous := 0, 0, false
		flush := func() {
			if end > start && (!removes || !previous) {
				emit(text[start:end])
			}
			start = end
		}
		find(text, func(part string, matched bool) {
			if !join(previous, matched) {
				flush()
			}
			end, previous = end+len(part), matched
		})
		flush()
	}, nil
}

func byteLevelSplitter(addSpace, splitWords bool) splitter {
	return func(text string, _ bool, emit func(string)) {
		if addSpace && text[0] != ' ' {
			text = " " + text
		}
		for text != "" {
			n := len(text)
			if splitWords {
				n = gpt2Word(text)
			}
			emit(text[:n])
			text = text[n:]
		}
	}
}

// metaspace writes spaces as a mark, and may put one before the text.
type metaspace struct {
	mark    string
	prepend string // "always", "first" or "never"
	split   bool
}

func parseMetaspace(c gjson.Result) metaspace {
	m := metaspace{strings.Clone(c.Get("replacement").Str), "always", c.Get("split").Type != gjson.False}
	if scheme := c.Get("prepend_scheme"); scheme.Exists() {
		m.prepend = strings.Clone(scheme.Str)
	} else if c.Get("add_prefix_space").Type == gjson.False {
		m.prepend = "never"
	}
	return m
}

func (m metaspace) splitter() (splitter, error) {
	if m.mark == "" {
		return nil, errors.New("the Metaspace step has no replacement")
	}
	split, err := splitOn(literal(m.mark), "MergedWithNext")
	return func(text string, atStart bool, emit func(string)) {
		text = strings.ReplaceAll(text, " ", m.mark)
		if !strings.HasPrefix(text, m.mark) && (m.prepend == "always" || m.prepend == "first" && atStart) {
			text = m.mark + text
		}
		if m.split {
			split(text, atStart, emit)
		} else {
			emit(text)
		}
	}, err
}
