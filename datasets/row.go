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
func (r *row) need(names ...string) error {
	for _, name := range names {
		if !r.has(name) {
			return r.lacks(name)
		}
	}
	return nil
}

func (r *row) lacks(name string) error {
	const most = 12
	keys := r.keys()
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

// textOf returns the text in the first of the fields that is not null.
func (v value) textOf(names ...string) (string, error) {
	for _, name := range names {
		if child := v.get(name); !child.isNull() {
			s, ok := child.text()
			if !ok {
				return "", fmt.Errorf("%q is not text", name)
			}
			return s, nil
		}
	}
	return "", nil
}

// maybeThousands matches 1.000, which is one or a thousand by the writer's locale.
var maybeThousands = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)

// count returns a field that counts tokens or images.
func (r *row) count(name string) (int, error) {
	if err := r.need(name); err != nil {
		return 0, err
	}
	s := r.get(name).label()
	n, err := strconv.ParseFloat(s, 64) // pandas writes 12.0 in a column with gaps
	if err != nil || n != math.Trunc(n) || n < 0 || n > maxTokens || strings.Contains(s, ".") && maybeThousands.MatchString(s) {
		return 0, fmt.Errorf("%q is %.40q; it must be a whole number from 0 to %d, without separators", name, s, maxTokens)
	}
	return int(n), nil
}

// time returns a field that gives a time as a number of units.
func (r *row) time(name string, unit time.Duration) (time.Duration, error) {
	if err := r.need(name); err != nil {
		return 0, err
	}
	s := r.get(name).label()
	n, err := strconv.ParseFloat(s, 64)
	if inRange := n >= 0 && n*float64(unit) < 1<<62; err != nil || !inRange {
		units := map[time.Duration]string{time.Millisecond: "milliseconds", time.Second: "seconds"}[unit]
		return 0, fmt.Errorf("%q is %.40q; it must be a number of %s from the start, such as 12.5", name, s, units)
	}
	whole, fraction := math.Modf(n)
	return time.Duration(whole)*unit + time.Duration(math.Round(fraction*float64(unit))), nil
}

// lengths reads the token counts of a row of a production trace.
func (r *row) lengths(input, output string, s *Sample) (err error) {
	if s.InputTokens, err = r.count(input); err != nil {
		return err
	}
	if s.OutputTokens, err = r.count(output); err != nil {
		return err
	}
	switch {
	case s.OutputTokens == 0:
		return skip.For("no output tokens")
	case s.InputTokens == 0:
		return skip.For("no input tokens")
	}
	return nil
}
