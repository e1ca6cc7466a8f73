package compare

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A Limit is a condition under which the new side is worse.
type Limit struct {
	figure figure
	text   string
	kind   limitKind
	amount float64
}

type limitKind int

const (
	onShare      limitKind = iota // >+10%: of the change, as a share of the base
	onDifference                  // >+50: of the change, in the figure's unit
	onValue                       // >800: of the new value
)

var limitForm = regexp.MustCompile(`^([\w.]+)([<>])([-+]?)(\d+\.?\d*|\.\d+)(%|ms)?$`)

// ParseLimit reads "p99_ttft_ms>+10%", "output_throughput<-5%", "p99_ttft_ms>800",
// "wer>+0.01" or "answer_drift>5%".
func ParseLimit(text string) (Limit, error) {
	limit, err := parseLimit(strings.ToLower(strings.Join(strings.Fields(text), "")))
	if err != nil {
		return Limit{}, fmt.Errorf("limit %q: %w", text, err)
	}
	return limit, nil
}

func parseLimit(text string) (Limit, error) {
	parts := limitForm.FindStringSubmatch(text)
	if parts == nil {
		return Limit{}, errors.New("want a figure, > or <, and an amount, in quotes for the shell: 'p99_ttft_ms>+10%', 'output_throughput<-5%' or 'p99_ttft_ms>800'")
	}
	key, operator, sign, digits, unit := parts[1], parts[2], parts[3], parts[4], parts[5]
	f, err := parseFigure(key)
	if err != nil {
		return Limit{}, err
	}
	worse := ">+"
	if f.worse() < 0 {
		worse = "<-"
	}
	limit := Limit{figure: f, text: operator + sign + digits + unit}
	limit.amount, err = strconv.ParseFloat(sign+digits, 64)
	switch {
	case err != nil:
		return Limit{}, errors.New("the amount is too large")
	case operator != worse[:1]:
		return Limit{}, fmt.Errorf("that would fail on an improvement; write it as '%s%s10%%'", f.key, worse)
	case unit == "ms" && f.latency == "":
		return Limit{}, fmt.Errorf("%s is not in milliseconds", f.key)
	case f.ofAnswers():
		return limit.inPoints(sign != "", unit == "%")
	case unit == "%" && sign == "":
		return Limit{}, fmt.Errorf("a percentage is a change and needs its sign, as in '%s%s%s%%'; a limit on the value itself has no %%", f.key, worse, digits)
	case unit == "%" && limit.amount <= -100:
		return Limit{}, errors.New("no figure can fall by 100% or more")
	case unit == "%":
		limit.amount /= 100
	case sign != "":
		limit.kind = onDifference
	default:
		limit.kind = onValue
	}
	return limit, nil
}

// inPoints reads the amount as a share of the answers. Those shares are often 0 in
// the base, so a percentage is not of the base's. Drift is a change already.
func (l Limit) inPoints(signed, percent bool) (Limit, error) {
	if percent {
		l.amount /= 100
	}
	if l.kind = onValue; signed && l.figure.key == malformedKey {
		l.kind = onDifference
	}
	if l.amount >= 1 || l.amount < 0 && l.kind == onValue {
		return Limit{}, fmt.Errorf("%s is a share of the answers, so its limit is from 0 to below 1, as in '%[1]s>0.05' or '%[1]s>5%%'", l.figure.key)
	}
	return l, nil
}

// OfSessions reports whether the limit is on a latency of sessions.
func (l Limit) OfSessions() bool { return l.figure.ofSessions() }

// usualChange is the worsening that counts where the user set no limit.
const usualChange = 0.1

func usualLimit(f figure) Limit {
	text := ">+10%"
	if f.worse() < 0 {
		text = "<-10%"
	}
	return Limit{figure: f, text: text, amount: f.worse() * usualChange}
}

// threshold is the value that the new side must not pass, given the base's.
func (l Limit) threshold(base float64) float64 {
	switch l.kind {
	case onShare:
		return base * (1 + l.amount)
	case onDifference:
		return base + l.amount
	default:
		return l.amount
	}
}

// judge compares an interval for the new value with the limit.
func (l Limit) judge(base float64, value interval) Verdict {
	best, worst := value.low, value.high
	if l.figure.worse() < 0 {
		best, worst = worst, best
	}
	// The allowance keeps rounding from deciding a figure that sits on its limit.
	threshold := l.threshold(base)
	beyond := func(v float64) float64 { return l.figure.worse()*(v-threshold) - 1e-9*threshold }
	switch {
	case beyond(best) > 0:
		return Worse
	case beyond(worst) <= 0:
		return NotWorse
	default:
		return Inconclusive
	}
}
