package query

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// Where is a list of conditions that must all hold. The zero value keeps everything.
type Where []condition

type condition struct {
	field           Field
	operator, value string
	// order compares the exchange's value with the condition's, if it has one.
	order func(*capture.Exchange) (order int, has bool)
	// completed is the id that Bind found for a value which is only its ending.
	completed string
}

var conditionForm = regexp.MustCompile(`(?s)^\s*([^\s=!<>]+)\s*(!=|<=|>=|==?|<|>)\s*(.*?)\s*$`)

// Parse reads conditions such as "tenant=acme" and "ttft_ms > 500".
func Parse(texts []string) (Where, error) {
	var w Where
	for _, text := range texts {
		c, err := parseCondition(text)
		if err != nil {
			return nil, fmt.Errorf("--where %q: %w", text, err)
		}
		w = append(w, c)
	}
	return w, nil
}

func parseCondition(text string) (c condition, err error) {
	parts := conditionForm.FindStringSubmatch(text)
	if parts == nil || strings.IndexAny(parts[3], "=<>") == 0 {
		return c, errors.New("want a field, one of = != < <= > >= and a value, in quotes for the shell: 'tenant=acme' or 'ttft_ms>500'")
	}
	c = condition{field: FieldNamed(parts[1]), operator: strings.Replace(parts[2], "==", "=", 1), value: unquote(parts[3])}
	f, ordered := c.field, c.operator != "=" && c.operator != "!="
	switch {
	case ordered && (f.Name == idField || f.IsSession() || f.kind == switchKind):
		return c, fmt.Errorf("%s takes only = and !=", f.Name)
	case ordered && c.value == "":
		return c, fmt.Errorf("a value must follow %s", c.operator)
	case c.value == "":
		// "tenant=" asks for the exchanges that have none.
		c.order = func(x *capture.Exchange) (int, bool) { return 0, !f.isIn(x) }
	case f.IsSession():
		c.order = isOfSession(c.value)
	case f.number != nil:
		c.order, err = byNumber(f.number, c.value)
	case f.instant != nil:
		c.order, err = byTime(f, c.value)
	case f.kind == switchKind && !slices.Contains([]string{"true", "false"}, c.value):
		err = fmt.Errorf("%s is true or false", f.Name)
	case f.Name == "outcome" && !slices.Contains(measure.Outcomes, capture.Outcome(c.value)):
		err = fmt.Errorf("the outcomes are %v", measure.Outcomes)
	case f.kind == labelKind && ordered && isNumber(c.value):
		c.order, err = byNumber(func(x *capture.Exchange) (float64, bool) { return parseNumber(f.text(x)) }, c.value)
	default:
		c.order = byText(f, c.value)
	}
	return c, err
}

func unquote(value string) string {
	if last := len(value) - 1; last > 0 && value[0] == value[last] && (value[0] == '"' || value[0] == '\'') {
		return value[1:last]
	}
	return value
}

func parseNumber(text string) (float64, bool) {
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil && !math.IsNaN(n)
}

func isNumber(text string) bool {
	_, ok := parseNumber(text)
	return ok
}

func byText(f Field, want string) func(*capture.Exchange) (int, bool) {
	return func(x *capture.Exchange) (int, bool) {
		value := f.text(x)
		return strings.Compare(value, want), value != ""
	}
}

func byNumber(of func(*capture.Exchange) (float64, bool), text string) (func(*capture.Exchange) (int, bool), error) {
	want, ok := parseNumber(text)
	if !ok {
		return nil, fmt.Errorf("want a number without a unit, not %q; for several conditions, repeat --where", text)
	}
	return func(x *capture.Exchange) (int, bool) {
		value, has := of(x)
		return cmp.Compare(value, want), has
	}, nil
}

func byTime(f Field, text string) (func(*capture.Exchange) (int, bool), error) {
	if hour, err := strconv.Atoi(text); err == nil && f.kind == hourKind && hour >= 0 && hour <= 24 {
		return func(x *capture.Exchange) (int, bool) { return cmp.Compare(x.Start.Local().Hour(), hour), true }, nil
	}
	want, err := ParseTime(text, time.Local)
	if err != nil && f.kind == hourKind {
		err = fmt.Errorf("%w, or an hour of the day from 0 to 23", err)
	}
	return func(x *capture.Exchange) (int, bool) {
		// A time that is copied from export has no more than microseconds.
		at := f.instant(x).Truncate(time.Microsecond)
		return at.Compare(want), !at.IsZero()
	}, err
}

// ParseTime reads a date with or without a time of day, which is in the given zone
// unless it names one.
func ParseTime(text string, in *time.Location) (time.Time, error) {
	text = strings.NewReplacer("/", "-", " UTC", "Z", " +", "+", " -", "-", " ", "T").Replace(strings.ToUpper(text))
	// Parsing takes a fraction after the seconds without being told.
	for _, clock := range []string{"2006-1-2T15:04:05", "2006-1-2T15:04", "2006-1-2", "20060102T150405"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
			if at, err := time.ParseInLocation(clock+zone, text, in); err == nil {
				return at, nil
			}
		}
	}
	return time.Time{}, errors.New("want a time such as 2026-03-01T14:00:00Z, '2026-03-01 14:00' or 2026-03-01")
}

func (c *condition) holds(x *capture.Exchange) bool {
	order, has := c.order(x)
	switch c.operator {
	case "=":
		return has && order == 0
	case "!=":
		return !has || order != 0
	case "<":
		return has && order < 0
	case "<=":
		return has && order <= 0
	case ">":
		return has && order > 0
	default:
		return has && order >= 0
	}
}

// Redacted writes each condition, but not the id of a session, which may be a secret.
func (w Where) Redacted() (conditions []string) {
	for _, c := range w {
		if c.field.IsSession() && c.value != "" {
			c.value = "(hidden)"
		}
		conditions = append(conditions, c.field.Name+c.operator+c.value)
	}
	return conditions
}

// NeedsSessions reports whether Keeps must be given exchanges with their Session found.
func (w Where) NeedsSessions() bool {
	return slices.ContainsFunc(w, func(c condition) bool { return c.field.IsSession() })
}

// Bind returns the conditions for use on these exchanges, which need no bodies and
// no sessions. It checks that their fields are there, and finds what each id means.
func (w Where) Bind(exchanges Exchanges) (bound Where, err error) {
	var wanted []Field
	for _, c := range w {
		if c.field.Name == idField && c.value != "" {
			means, err := ID(exchanges, c.value)
			if err != nil {
				return nil, err
			}
			c.order, c.completed = func(x *capture.Exchange) (int, bool) { return 0, means.Is(x) }, means.Completed
		}
		wanted, bound = append(wanted, c.field), append(bound, c)
	}
	return bound, Check(exchanges, wanted...)
}

// Ending returns a value that Bind took for the ending of an id, and that id, or "" twice.
func (w Where) Ending() (ending, id string) {
	for _, c := range w {
		if c.completed != "" {
			return c.value, c.completed
		}
	}
	return "", ""
}

// NamesSessionAfter reports whether a condition is about a session that has the id of x for its name.
func (w Where) NamesSessionAfter(x *capture.Exchange) bool {
	return slices.ContainsFunc(w, func(c condition) bool { return c.field.IsSession() && c.value == x.ID() })
}

// Keeps reports whether every condition holds. Before Bind, an id must be given whole.
func (w Where) Keeps(x *capture.Exchange) bool {
	for i := range w {
		if !w[i].holds(x) {
			return false
		}
	}
	return true
}

// Filter yields the exchanges for which keep holds.
func Filter(exchanges Exchanges, keep func(*capture.Exchange) bool) Exchanges {
	return func(yield func(*capture.Exchange, error) bool) {
		for x, err := range exchanges {
			if (err != nil || keep(x)) && !yield(x, err) {
				return
			}
		}
	}
}
