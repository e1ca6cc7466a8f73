package datasets

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// An interval is two times since 1970.
type interval struct{ start, end time.Duration }

// instant returns, as the time since 1970, a field that holds a date or a number
// of units.
func (v value) instant(name string, unit time.Duration) (time.Duration, error) {
	if err := v.need(name); err != nil {
		return 0, err
	}
	text := v.get(name).label()
	n, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return sinceEpoch(name, text)
	}
	if whole, err := strconv.ParseInt(text, 10, 63); err == nil && unit == time.Nanosecond && whole >= 0 {
		return time.Duration(whole), nil // a float64 would round it
	}
	if inRange := n >= 0 && n*float64(unit) < 1<<62; !inRange {
		return 0, fmt.Errorf("%q is %.40q; it must be a date, or a count of %s since 1970", name, text, unitNames[unit])
	}
	// Past the microsecond, a float64 of seconds since 1970 holds only noise.
	return time.Duration(math.Round(n*(float64(unit)/1e3))) * time.Microsecond, nil
}

var unitNames = map[time.Duration]string{time.Nanosecond: "nanoseconds", time.Millisecond: "milliseconds", time.Second: "seconds"}

var dateSeparators = strings.NewReplacer("/", "-", "T", " ")

// sinceEpoch parses a date that begins with its year. Others are refused, since
// 01/02/2024 is either of two days.
func sinceEpoch(name, text string) (time.Duration, error) {
	plain := dateSeparators.Replace(strings.TrimSuffix(text, " UTC"))
	for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
		if t, err := time.Parse("2006-1-2 15:04:05"+zone, plain); err == nil && t.Year() >= 1970 && t.Year() < 2200 {
			return time.Duration(t.UnixNano()), nil
		}
	}
	return 0, fmt.Errorf(`%q is %.40q; write it with the year first and with seconds, like 2023-11-16 18:15:46.68`, name, text)
}

// interval reads when a call began and ended. Without an end it took no time.
func (v value) interval(start, end string, unit time.Duration) (t interval, err error) {
	if t.start, err = v.instant(start, unit); err == nil && !v.get(end).isEmpty() {
		t.end, err = v.instant(end, unit)
	}
	t.end = max(t.start, t.end)
	return t, err
}
