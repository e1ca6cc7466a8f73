package trace

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/arrival"
)

// transform returns source with each request changed by a function that begin
// makes anew for each pass. The function says whether to keep the request.
func transform(source requests, begin func() func(*Request) (keep bool)) requests {
	return func(yield func(*Request, error) bool) {
		change := begin()
		for r, err := range source {
			if (err != nil || change(r)) && !yield(r, err) {
				return
			}
		}
	}
}

// first returns the first n requests, and reads no further.
func first(source requests, n int) requests {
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
func fromZero(source requests) requests {
	return transform(source, func() func(*Request) bool {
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
func busiest(source requests, length time.Duration) (requests, error) {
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
	return fromZero(first(transform(source, func() func(*Request) bool {
		return func(r *Request) bool { return r.At >= start }
	}), most)), nil
}

// shortenGaps lets at most limit pass between two requests. What it takes out
// of the timeline it also takes out of the think times that span it.
func shortenGaps(source requests, limit time.Duration) requests {
	// A cut is time that is taken out just before end. Total includes earlier cuts.
	type cut struct{ end, length, total time.Duration }
	return transform(source, func() func(*Request) bool {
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

// Paced returns the same requests at new times: rate a second on average, with
// gaps from a gamma distribution whose shape is burstiness. A burstiness of 1 (or
// 0) is a Poisson process and +Inf is constant; a rate of +Inf is all at once.
// The result is valid until t is closed.
func (t *Trace) Paced(rate, burstiness float64, seed uint32) (*Trace, error) {
	source, err := paced(t.Requests(), t.length, arrival.Pattern{Rate: rate, Burstiness: burstiness, Seed: seed})
	if err != nil {
		return nil, err
	}
	return New(source, t.warnings...)
}

func paced(source requests, length int, pattern arrival.Pattern) (requests, error) {
	times, err := pattern.Times(length)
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
