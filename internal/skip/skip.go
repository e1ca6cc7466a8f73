// Package skip says why a row or an exchange makes no request.
package skip

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// Err matches every Error.
var Err = errors.New("row skipped")

// An Error is for a row that is well formed but of no use.
type Error struct {
	// Reason is the same for all rows of the case, and Detail tells of this one.
	Reason, Detail string
}

// For returns an Error with no detail.
func For(reason string) error { return &Error{Reason: reason} }

func (e *Error) Is(target error) bool { return target == Err }

func (e *Error) Error() string {
	if e.Detail == "" {
		return e.Reason
	}
	return e.Reason + ": " + e.Detail
}

// Counts holds the number of skipped rows, by reason.
type Counts map[string]int

// Add counts err if it is an Error, and reports whether it was.
func (c Counts) Add(err error) bool {
	e, ok := errors.AsType[*Error](err)
	if ok {
		c[e.Reason]++
	}
	return ok
}

// Merge adds other counts.
func (c Counts) Merge(other Counts) {
	for reason, n := range other {
		c[reason] += n
	}
}

// String lists the reasons with their counts.
func (c Counts) String() string {
	var reasons []string
	for _, reason := range slices.Sorted(maps.Keys(c)) {
		reasons = append(reasons, reason+": "+humanize.Comma(int64(c[reason])))
	}
	return strings.Join(reasons, "; ")
}
