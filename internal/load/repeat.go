package load

import (
	"context"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

// RepeatMark stands between an original's ID and the number of its repeat.
const RepeatMark = "+"

const maxRepeats = 100_000_000

// Oversample returns t and then repeats of its requests, n in all. The repeats
// are made as they are read, and share their bodies with the originals. Draws
// makes, anew for each pass, the function that picks one of n sessions.
func Oversample(ctx context.Context, t *Trace, n int, draws func() func(n int) int) (Requests, error) {
	if n-t.length > maxRepeats {
		return nil, errors.New("--num-prompts asks for more than 100 million repeats; --no-oversample takes what there is, and --duration loops it")
	}
	taken, err := lastRepeat(ctx, t)
	if err != nil {
		return nil, err
	}
	if t.span > 0 {
		if float64(n/t.length+1)*float64(t.Period()) > math.MaxInt64/4 {
			return nil, errors.New("so many repeats would take decades; lower --num-prompts")
		}
		return first(looped(t, taken), n), nil
	}
	var sessions [][]*Request
	places := map[string]int{}
	for r, err := range interruptible(ctx, t.Requests()) {
		if err != nil {
			return nil, err
		}
		if r.Place == 0 {
			places[r.Session] = len(sessions)
			sessions = append(sessions, nil)
		}
		place := places[r.Session]
		sessions[place] = append(sessions[place], r)
	}
	return first(func(yield func(*Request, error) bool) {
		for r, err := range t.Requests() {
			if !yield(r, err) || err != nil {
				return
			}
		}
		draw := draws()
		copies := make([]int, len(sessions))
		for {
			drawn := draw(len(sessions))
			copies[drawn]++
			for _, r := range sessions[drawn] {
				if !yield(repeat(*r, taken+copies[drawn]), nil) {
					return
				}
			}
		}
	}, n), nil
}

// looped repeats a timed trace without end. Draws would destroy its rhythm.
func looped(t *Trace, taken int) Requests {
	return func(yield func(*Request, error) bool) {
		for pass := 0; ; pass++ {
			for r, err := range t.Requests() {
				if err == nil && pass > 0 {
					r = repeat(*r, taken+pass)
					r.At += time.Duration(pass) * t.Period()
				}
				if !yield(r, err) || err != nil {
					return
				}
			}
		}
	}
}

// lastRepeat returns the highest number that ends the ID of a repeat in t, which
// may have been oversampled before it was saved.
func lastRepeat(ctx context.Context, t *Trace) (last int, err error) {
	for r, err := range interruptible(ctx, t.source) {
		if err != nil {
			return 0, err
		}
		last = max(last, numberAfter(r.ID, RepeatMark))
	}
	return last, nil
}

// numberAfter returns the number that follows the last mark in id and ends it, or 0.
func numberAfter(id, mark string) int {
	i := strings.LastIndex(id, mark)
	if i < 0 {
		return 0
	}
	number, _ := strconv.ParseInt(id[i+len(mark):], 10, 32)
	return int(number)
}

func repeat(r Request, number int) *Request {
	suffix := RepeatMark + strconv.Itoa(number)
	r.rename(func(id string) string { return id + suffix })
	return &r
}
