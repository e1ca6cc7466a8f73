package datasets

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/skip"
)

// Limits past which a row is refused.
const (
	maxRowBytes = 64 << 20
	maxTokens   = 1 << 24
	// maxValues is twice the hash ids of the longest prompt, in blocks of 16.
	maxValues = 1 << 21
	maxTurns  = 1 << 17
	// maxFields is more than a header that fits in unpack.Stream.Head can name.
	maxFields = 1 << 16
)

var (
	errLongRow    = fmt.Errorf("the row is longer than %d MiB, or a quote or bracket in it is never closed", maxRowBytes>>20)
	errManyValues = fmt.Errorf("the row has more than %d values", maxValues)
	errManyTurns  = fmt.Errorf("the row has more than %d turns", maxTurns)
	errManyFields = fmt.Errorf("the row has more than %d fields", maxFields)
	errNotUTF8    = errors.New("the text is not UTF-8; save the file in that encoding")
)

// row is one record of a file. It is valid until the next one is read.
type row struct {
	value
	file *file
	// line counts from 1. In a file without lines it is 0, and number counts rows.
	line, number int

	// raw is the text of a JSON row, and offset its place in the file, or -1 if
	// the file must be unpacked to reach it.
	raw    []byte
	offset int64

	// unpackedValues counts the values of the JSON found inside the row's strings.
	unpackedValues int
}

// wrap puts the row's place before an error.
func (r *row) wrap(err error) error {
	switch {
	case err == nil:
		return nil
	case r.line > 0:
		return fmt.Errorf("%s:%d: %w", r.file.name, r.line, err)
	case r.number > 0:
		return fmt.Errorf("%s: row %d: %w", r.file.name, r.number, err)
	}
	return fmt.Errorf("%s: %w", r.file.name, err)
}

// need fails if one of the fields is not there.
func (v value) need(names ...string) error {
	for _, name := range names {
		if !v.has(name) {
			return v.lacks(name)
		}
	}
	return nil
}

func (v value) lacks(name string) error {
	const most = 12
	keys := v.keys()
	found := []string{}
	for _, key := range keys[:min(len(keys), most)] {
		found = append(found, fmt.Sprintf("%.40q", key))
	}
	switch {
	case len(keys) == 0:
		found = append(found, "no fields")
	case len(keys) > most:
		found = append(found, "...")
	}
	return fmt.Errorf("no %q field (found %s)", name, strings.Join(found, ", "))
}

// checkText fails if the first of the fields that is not null holds no text.
func (v value) checkText(names ...string) error {
	for _, name := range names {
		if child := v.get(name); !child.isNull() {
			if _, ok := child.text(); !ok {
				return fmt.Errorf("%q is not text", name)
			}
			return nil
		}
	}
	return nil
}

// maybeThousands matches 1.000, which is one or a thousand by the writer's locale.
var maybeThousands = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)

// count returns a field that counts tokens or images.
func (v value) count(name string) (int, error) {
	if err := v.need(name); err != nil {
		return 0, err
	}
	s := v.get(name).label()
	n, err := strconv.ParseFloat(s, 64) // pandas writes 12.0 in a column with gaps
	if err != nil || n != math.Trunc(n) || n < 0 || n > maxTokens || strings.Contains(s, ".") && maybeThousands.MatchString(s) {
		return 0, fmt.Errorf("%q is %.40q; it must be a whole number from 0 to %d, without separators", name, s, maxTokens)
	}
	return int(n), nil
}

// time returns a field that gives a time as a number of units.
func (v value) time(name string, unit time.Duration) (time.Duration, error) {
	if err := v.need(name); err != nil {
		return 0, err
	}
	s := v.get(name).label()
	n, err := strconv.ParseFloat(s, 64)
	if inRange := n >= 0 && n*float64(unit) < 1<<62; err != nil || !inRange {
		return 0, fmt.Errorf("%q is %.40q; it must be a number of %s from the start, such as 12.5", name, s, unitNames[unit])
	}
	whole, fraction := math.Modf(n)
	return time.Duration(whole)*unit + time.Duration(math.Round(fraction*float64(unit))), nil
}

// lengths reads the token counts of a row of a production trace.
func (v value) lengths(input, output string, s *Sample) (err error) {
	if s.InputTokens, err = v.count(input); err != nil {
		return err
	}
	if s.OutputTokens, err = v.count(output); err != nil {
		return err
	}
	return checkLengths(s)
}

func checkLengths(s *Sample) error {
	switch {
	case s.OutputTokens == 0:
		return skip.For("no output tokens")
	case s.InputTokens == 0:
		return skip.For("no input tokens")
	}
	return nil
}

// anyCount returns the first of the counts that is there, and else 0.
func (v value) anyCount(names ...string) (int, error) {
	for _, name := range names {
		if !v.get(name).isEmpty() {
			return v.count(name)
		}
	}
	return 0, nil
}

// anyTime is time for a field that may be missing or null.
func (v value) anyTime(name string, unit time.Duration) (time.Duration, error) {
	if v.get(name).isEmpty() {
		return 0, nil
	}
	return v.time(name, unit)
}
