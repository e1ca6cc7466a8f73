package load

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/arrival"
)

// Transform returns source with each request changed by a function that begin
// makes anew for each pass. The function says whether to keep the request.
func Transform(source Requests, begin func() func(*Request) (keep bool)) Requests {
	return func(yield func(*Request, error) bool) {
		change := begin()
		for r, err := range source {
			if (err != nil || change(r)) && !yield(r, err) {
				return
			}
		}
	}
}

// interruptible returns source, which fails once ctx ends. It is for a pass that
// is made while ctx lasts: a trace outlives the context that built it.
func interruptible(ctx context.Context, source Requests) Requests {
	return func(yield func(*Request, error) bool) {
		for r, err := range source {
			if err = cmp.Or(err, context.Cause(ctx)); !yield(r, err) || err != nil {
				return
			}
		}
	}
}

// first returns the first n requests, and reads no further.
func first(source Requests, n int) Requests {
	return func(yield func(*Request, error) bool) {
		left := n
		for r, err := range source {
			if left--; !yield(r, err) || left == 0 {
				return
			}
		}
	}
}

// fromZero moves the requests so that the first is due at once.
func fromZero(source Requests) Requests {
	return Transform(source, func() func(*Request) bool {
		var origin *time.Duration
		return func(r *Request) bool {
			if origin == nil {
				origin = new(r.At)
			}
			r.At -= *origin
			return true
		}
	})
}

// busiest returns the window of the given length in which the most requests are
// due, the earliest of equals.
func busiest(ctx context.Context, source Requests, length time.Duration) (Requests, error) {
	// With their sessions filled in, two agents stay in one when its root is cut off.
	t, err := New(ctx, source, nil)
	if err != nil {
		return nil, err
	}
	source = interruptible(ctx, t.Requests())
	var window []time.Duration
	var start time.Duration
	most := 0
	for r, err := range source {
		if err != nil {
			return nil, err
		}
		window = append(window, r.At)
		for r.At-window[0] >= length {
			window = window[1:]
		}
		if len(window) > most {
			start, most = window[0], len(window)
		}
	}
	return fromZero(first(Transform(source, func() func(*Request) bool {
		// A session that is named after a request before the window takes the name of
		// its first within it.
		names := map[string]string{}
		return func(r *Request) bool {
			if r.At < start && r.Session == r.ID && r.SessionLen > 1 {
				names[r.Session] = ""
			} else if name, cut := names[r.Session]; cut && r.At >= start {
				name = cmp.Or(name, r.ID)
				names[r.Session], r.Session = name, name
			}
			return r.At >= start
		}
	}), most)), nil
}

// shortenGaps lets at most limit pass between two requests. What it takes out
// of the timeline it also takes out of the think times that span it.
func shortenGaps(source Requests, limit time.Duration) Requests {
	// A cut is time that is taken out just before end. Total includes earlier cuts.
	type cut struct{ end, length, total time.Duration }
	return Transform(source, func() func(*Request) bool {
		cuts := []cut{{}}
		var previous time.Duration
		return func(r *Request) bool {
			total := cuts[len(cuts)-1].total
			if excess := r.At - previous - limit; excess > 0 {
				total += excess
				cuts = append(cuts, cut{r.At, excess, total})
			}
			began := r.At - r.Think
			if i, _ := slices.BinarySearchFunc(cuts, began, func(c cut, at time.Duration) int { return cmp.Compare(c.end, at) }); i < len(cuts) {
				r.Think -= total - cuts[i].total + min(cuts[i].length, cuts[i].end-began)
			}
			previous = r.At
			r.At -= total
			return true
		}
	})
}

// Paced gives the length requests of source the times of a pattern.
func Paced(ctx context.Context, source Requests, length int, pattern arrival.Pattern) (Requests, error) {
	times, err := pattern.Times(ctx, length)
	return func(yield func(*Request, error) bool) {
		next, stop := iter.Pull(times)
		defer stop()
		for r, err := range source {
			if err == nil {
				r.At, _ = next()
			}
			if !yield(r, err) {
				return
			}
		}
	}, err
}

// Paced returns at most so many of t's first requests, at the times of a pattern.
func (t *Trace) Paced(ctx context.Context, most int, pattern arrival.Pattern) (*Trace, error) {
	list, err := Paced(ctx, first(t.Requests(), most), min(most, t.length), pattern)
	if err != nil {
		return nil, err
	}
	return New(ctx, list, t.warnings)
}
