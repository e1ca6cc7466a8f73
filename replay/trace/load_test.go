package trace

import (
	"math"
	"strconv"
	"testing"
	"time"
)

func atSeconds(t *testing.T, seconds ...int) string {
	list := make([]Request, len(seconds))
	for i, s := range seconds {
		list[i] = Request{ID: strconv.Itoa(i), At: time.Duration(s) * time.Second}
	}
	return timed(t, list...)
}

func wholeSeconds(trace *Trace) []int {
	return column(trace, func(r *Request) int { return int(r.At / time.Second) })
}

func TestBusiest(t *testing.T) {
	path := atSeconds(t, 0, 5, 10, 30, 31, 39, 40, 60, 61, 62)
	trace := open(t, Options{Busiest: 10 * time.Second}, path)
	equal(t, ids(trace), []string{"3", "4", "5"})
	equal(t, wholeSeconds(trace), []int{0, 1, 9})
	equal(t, open(t, Options{Busiest: time.Hour}, path).Len(), 10)
}

func TestMaxGap(t *testing.T) {
	const s = time.Second
	trace := open(t, Options{MaxGap: 10 * s}, timed(t,
		Request{ID: "a"},
		Request{ID: "b", At: 100 * s, Parent: "a", Think: 98 * s},
		Request{ID: "c", At: 108 * s},
		Request{ID: "d", At: 116 * s, Parent: "b", Think: 15 * s},
		Request{ID: "e", At: 200 * s, Parent: "d", Think: 4 * s},
		Request{ID: "f", At: 201 * s, Parent: "c", Think: 92 * s},
	))
	equal(t, wholeSeconds(trace), []int{0, 10, 18, 26, 36, 37})
	equal(t, column(trace, func(r *Request) time.Duration { return r.Think }), []time.Duration{0, 8 * s, 0, 15 * s, 0, 18 * s})
}

func TestATimedSourceIsRepeatedInItsRhythm(t *testing.T) {
	trace := open(t, Options{NumPrompts: 7}, atSeconds(t, 0, 1, 4))
	equal(t, ids(trace), []string{"0", "1", "2", "0+1", "1+1", "2+1", "0+2"})
	equal(t, wholeSeconds(trace), []int{0, 1, 4, 6, 7, 10, 12})
}

func TestARateReplacesTheSourcesTimes(t *testing.T) {
	path := atSeconds(t, 0, 1, 40)
	equal(t, wholeSeconds(open(t, Options{Rate: 0.5, Burstiness: math.Inf(1), NumPrompts: 4}, path)), []int{2, 4, 6, 8})
	equal(t, wholeSeconds(open(t, Options{Rate: math.Inf(1)}, path)), []int{0, 0, 0})
}
