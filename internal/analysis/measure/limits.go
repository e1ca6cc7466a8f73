package measure

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
)

// Limits are what an exchange must meet to count towards goodput. The zero
// value sets none.
type Limits struct {
	// Max holds the highest allowed value of each of limitFigures.
	Max map[Figure]time.Duration
	// CountSlot counts the wait for a concurrency slot against the limits, as
	// the time spent connecting always is.
	CountSlot bool
}

var limitFigures = []Figure{FigureTTFT, FigureTPOT, FigureE2EL, FigureTTFS, FigureUnderrun}

// ParseLimits reads words such as "ttft:500". A bare number is milliseconds.
func ParseLimits(words []string) (Limits, error) {
	limits := Limits{Max: map[Figure]time.Duration{}}
	for word := range strings.FieldsSeq(strings.ReplaceAll(strings.Join(words, " "), ",", " ")) {
		name, amount, _ := strings.Cut(strings.ToLower(word), ":")
		figure := Figure(name)
		if !slices.Contains(limitFigures, figure) {
			return Limits{}, fmt.Errorf("goodput limit %q: want ttft, tpot or e2el and milliseconds, such as ttft:500; or for speech output ttfs or underrun", word)
		}
		if ms, err := strconv.ParseFloat(amount, 64); err == nil {
			amount = strconv.FormatFloat(ms, 'f', -1, 64) + "ms"
		}
		limit, err := time.ParseDuration(amount)
		if err != nil || limit < 0 {
			return Limits{}, fmt.Errorf("goodput limit %q: want milliseconds that are not negative, such as %s:500", word, name)
		}
		limits.Max[figure] = limit
	}
	return limits, nil
}

// Any reports whether there is a limit.
func (l Limits) Any() bool { return len(l.Max) > 0 }

// String writes the limits as ParseLimits reads them.
func (l Limits) String() string {
	var words []string
	for _, figure := range limitFigures {
		if limit, ok := l.Max[figure]; ok {
			words = append(words, fmt.Sprintf("%s:%g", figure, Milliseconds(limit)))
		}
	}
	return strings.Join(words, " ")
}

// Met reports whether the exchange is ok, has output and is within every limit.
// A reply that was not streamed gave its first output at its end, and one with no TPOT meets
// a limit on it. A held-back reply is judged by the times that its client saw.
// The first output of speech is its first sound.
func (l Limits) Met(x *capture.Exchange) bool {
	if x.Outcome != capture.OK || noOutput(x) {
		return false
	}
	waited := x.Lag.Connect
	if l.CountSlot {
		waited += x.Lag.Slot
	}
	end := finish(x)
	first, streamed := TTFT(x)
	if !streamed {
		first = end
	}
	if AsksForSpeech(x) {
		if sound, ok := TTFS(x); ok {
			first = sound
		}
		if underrun, _ := Underrun(x); !l.allows(FigureTTFS, waited+first) || !l.allows(FigureUnderrun, underrun) {
			return false
		}
	}
	perToken, _ := paceOf(x).perToken()
	return l.allows(FigureTTFT, waited+first) && l.allows(FigureTPOT, perToken) && l.allows(FigureE2EL, waited+end)
}

func (l Limits) allows(figure Figure, value time.Duration) bool {
	limit, ok := l.Max[figure]
	return !ok || value <= limit
}
