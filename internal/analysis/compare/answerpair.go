package compare

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/answer"
)

// Bodies reads the exchanges of a capture that q selects, with the bodies that it asks for.
type Bodies func(q capture.Query) iter.Seq2[*capture.Exchange, error]

// WithBodies lets the answers of a capture be compared.
func (s Source) WithBodies(bodies Bodies) Source {
	s.bodies = bodies
	return s
}

// An AnswerPair is a request that the sides answered differently. It holds no text.
type AnswerPair struct {
	// ID is the request's.
	ID        string
	Base, New AnswerRef
	// Differences says in a few words each how the new answer differs.
	Differences []string
}

// An AnswerRef names the exchange that holds an answer.
type AnswerRef struct {
	// ID is the exchange's.
	ID string

	run    string
	bodies Bodies
	start  time.Time
}

// Read reads the exchange again, with its reply's body. The capture must still be open.
func (r AnswerRef) Read() (*capture.Exchange, error) {
	q := capture.Query{Runs: []string{r.run}, Since: r.start.Add(-time.Millisecond), Until: r.start.Add(time.Millisecond), ReplyBodies: true}
	for x, err := range r.bodies(q) {
		if err != nil || x.ID() == r.ID {
			return x, err
		}
	}
	return nil, fmt.Errorf("exchange %s is no longer in its capture", r.ID)
}

// A candidate is a request that may be among the worst, with the pair of answers that shows it best.
type candidate struct {
	request   *answered
	base, new *digest
	// malformed and cut are how much more often the new side's answers were so, excess how
	// much more they differ than the base's own, and severity ranks the way that they do.
	malformed, cut, excess float64
	severity               int
}

// worstAnswers has the worst first.
type worstAnswers []candidate

func shareOf(answers []digest, is func(*digest) bool) float64 {
	count := 0
	for i := range answers {
		if is(&answers[i]) {
			count++
		}
	}
	return float64(count) / float64(len(answers))
}

func (w *worstAnswers) add(r *answered, excess float64) {
	rise := func(is func(*digest) bool) float64 { return max(shareOf(r.new, is)-shareOf(r.base, is), 0) }
	s := candidate{request: r, excess: excess}
	if slices.ContainsFunc(r.base, func(d digest) bool { return d.natural() }) {
		s.malformed = rise(func(d *digest) bool { return len(d.failed) > 0 })
		s.cut = rise(func(d *digest) bool { return d.skip == answer.Cut })
	}
	if s.malformed+s.cut+s.excess <= 0 {
		return
	}
	for i := range r.base {
		for j := range r.new {
			if severity := r.severity(&r.base[i], &r.new[j]); severity > s.severity {
				s.base, s.new, s.severity = &r.base[i], &r.new[j], severity
			}
		}
	}
	at, _ := slices.BinarySearchFunc(*w, s, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.malformed, a.malformed), cmp.Compare(b.cut, a.cut), cmp.Compare(b.excess, a.excess),
			cmp.Compare(b.severity, a.severity), cmp.Compare(a.request.number, b.request.number))
	})
	if s.severity > 0 && at < worstShown {
		*w = slices.Insert(*w, at, s)[:min(len(*w)+1, worstShown)]
	}
}

// severity ranks how a new answer differs from one of the base. It is 0 if it does not.
func (r *answered) severity(base, new *digest) (severity int) {
	_, differ := r.compare(base, new)
	for _, is := range []bool{len(new.failed) > 0 && len(base.failed) == 0, differ&inToolCall != 0, differ&inToolName != 0, differ&inFinish != 0, differ&inPromptTokens != 0} {
		if severity *= 2; is {
			severity++
		}
	}
	if severity *= len(PartedWithin) + 2; differ&inText != 0 {
		severity += len(PartedWithin) + 1 - base.partsFrom(new)
	}
	return severity
}

func (w worstAnswers) pairs(id func(number int) string) (pairs []AnswerPair) {
	for _, s := range w {
		pairs = append(pairs, AnswerPair{ID: id(s.request.number), Base: s.base.ref, New: s.new.ref, Differences: s.differences()})
	}
	return pairs
}

func (s candidate) differences() (words []string) {
	_, differ := s.request.compare(s.base, s.new)
	add := func(is bool, format string, args ...any) {
		if is {
			words = append(words, fmt.Sprintf(format, args...))
		}
	}
	add(len(s.new.failed) > 0, "malformed (%s)", strings.Join(s.new.failed, ", "))
	add(differ&inToolCall != 0 && s.new.tools == 0, "no tool call")
	add(differ&inToolCall != 0 && s.new.tools != 0, "a tool call")
	add(differ&inToolName != 0, "another tool")
	add(differ&inFinish != 0, "finish %s, was %s", cmp.Or(s.new.finish, "none"), cmp.Or(s.base.finish, "none"))
	add(differ&inPromptTokens != 0, "%s, was %d", english.Plural(int(s.new.promptTokens), "prompt token", ""), s.base.promptTokens)
	add(differ&inText != 0, "text parts %s", PartedLabel(s.base.partsFrom(s.new)))
	return words
}
