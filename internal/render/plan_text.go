package render

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/steps"
)

// Text writes the check first, and the answers last.
func (p *Plan) Text(w io.Writer) error {
	var text page
	for _, s := range []Section{p.CheckSection(), p.FitsSection(), p.ProfileSection()} {
		text.section(s)
	}
	if p.Predicted != nil {
		text.printf("\n")
		text.predicted(p.Predicted.Summary)
	}
	text.section(p.RangeSection())
	text.section(p.Cache.Section())
	text.section(p.BreaksSection())
	text.section(Section{Title: "Warnings", Notes: p.Warnings})
	text.section(p.AnswerSection())
	if p.Refusal != nil {
		text.printf("  %s\n", Printable(p.Refusal.Sweep))
	}
	_, err := io.WriteString(w, strings.TrimPrefix(text.String(), "\n"))
	return err
}

// predicted is the usual table, without the rows that are about sending a real load.
func (p *page) predicted(s *measure.Summary) {
	p.banner(" Predicted Result ", '=')
	p.outcomes(s)
	p.totals(s, Options{})
	for _, figure := range []measure.Figure{measure.FigureTTFT, measure.FigureTPOT, measure.FigureITL, measure.FigureE2EL} {
		p.figure(figure, s.Latency[figure], Options{})
	}
	if s.Sessions.Linked > 0 {
		p.sessions(&s.Sessions, Options{})
	}
	p.banner("", '=')
	p.number("Cached share of prompt tokens (%)", 100*s.Cache.Share())
}

// CheckSection compares the held-out requests with their prediction.
func (p *Plan) CheckSection() Section {
	if p.Used == nil || p.Used.Check == nil {
		return Section{}
	}
	check, verdict := p.Used.Check, "passed"
	if check.Failure() != "" {
		verdict = "FAILED"
	}
	s := Section{
		Title: fmt.Sprintf("Check on %s held out from the fit (%s)", english.Plural(check.Requests, "request", ""), verdict),
		Rows:  [][]string{{"ms", "Real", "Predicted", "Error"}},
	}
	for _, figure := range PlanFigures {
		if c := check.Figures[figure.Key()]; c.Real > 0 && figure.Statistic != "median" {
			s.Rows = append(s.Rows, []string{figure.Name(), Decimal(measure.Number(c.Real), 1), Decimal(measure.Number(c.Predicted), 1), fmt.Sprintf("%+.1f%%", 100*c.Off())})
		}
	}
	return s
}

// Name names the model, and the upstream and the run if there are any.
func (f *Fit) Name() string {
	name := PlainName(f.Model)
	if name == "" {
		name = "the engine"
	}
	if f.Upstream != "" {
		name += " at " + PlainName(f.Upstream)
	}
	if f.Run != "" {
		name += " in run " + PlainName(f.Run)
	}
	return name
}

// FitsSection lists the fits, if there are several.
func (p *Plan) FitsSection() Section {
	if len(p.Fits) < 2 {
		return Section{}
	}
	s := Section{Title: "Fits", Rows: [][]string{{"Engine", "Requests", "Error of mean E2EL", "Verdict"}}}
	for _, f := range p.Fits {
		off, verdict := absent, "passed"
		if f.Check != nil && f.Check.Figures["mean_e2el_ms"].Real > 0 {
			off = fmt.Sprintf("%+.1f%%", 100*f.Check.Figures["mean_e2el_ms"].Off())
		}
		if f.Refusal != nil {
			verdict = strings.ReplaceAll(string(f.Refusal.Kind), "_", " ")
		}
		s.Rows = append(s.Rows, []string{f.Name(), strconv.Itoa(f.Requests), off, verdict})
	}
	return s
}

// ProfileSection gives the costs and limits of a fit that passed its check.
func (p *Plan) ProfileSection() Section {
	if p.Used == nil || p.Used.Refusal != nil {
		return Section{}
	}
	profile := p.Used.Profile
	c, seen := profile.Costs, profile.Seen
	s := Section{Title: "Profile of " + p.Used.Name(), Rows: [][]string{
		{"A step (ms)", fmt.Sprintf("%s + %s a stream + %s for 1,000 tokens of context", significant(c.Step), significant(c.Stream), significant(1000*c.Context))},
		{"1,000 prompt tokens (ms)", fmt.Sprintf("%s + %s for each 1,000 before them", significant(1000*c.Prompt), significant(1e6*c.Depth))},
		{"A request (ms)", fmt.Sprintf("%s + %s for 1,000 input tokens", significant(c.Request), significant(1000*c.RequestToken))},
		{"Drift of these costs", fmt.Sprintf("%+.0f%% to %+.0f%%", 100*(profile.Fast-1), 100*(profile.Slow-1))},
		{"Slots", describeLimit(profile.Slots, "--slots")},
		{"Tokens a step", describeLimit(profile.BatchTokens, "--batch-tokens")},
		{"Cache (tokens)", describeLimit(profile.CacheTokens, "--cache-tokens")},
		{"Seen", fmt.Sprintf("up to %s at once, prompts of up to %s tokens, with a request open %.0f%% of the time", english.Plural(seen.Streams, "stream", ""), humanize.Comma(int64(seen.Input)), 100*seen.Busy)},
	}}
	if profile.TokensPerFrame >= 1.05 {
		s.Rows = append(s.Rows, []string{"Tokens a frame", significant(profile.TokensPerFrame)})
	}
	return s
}

func describeLimit(l steps.Limit, flag string) string {
	value := humanize.Comma(int64(l.Value))
	if l.Value == 0 {
		value = "no limit"
	}
	switch l.Source {
	case steps.Inferred:
		return value + ", inferred"
	case steps.Unreported:
		return "ASSUMED to save as much as in the fit: no reply gave its cached tokens"
	case steps.FromFlag:
		return value + ", from " + flag
	}
	return value + ", ASSUMED: the traffic did not show it; give " + flag
}

// significant keeps three digits, and writes no exponent.
func significant[T ~float64](value T) string {
	if !measure.Number(value).Known() {
		return absent
	}
	return strconv.FormatFloat(ThreeDigits(float64(value)), 'f', -1, 64)
}

// ThreeDigits rounds to three significant digits. Searches round their loads with it,
// so that a load can be typed again.
func ThreeDigits(value float64) float64 {
	value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return value
}

func (p *Plan) describeReplicas() string {
	if p.Replicas == 1 {
		return "1 replica"
	}
	return fmt.Sprintf("%d replicas (%s)", p.Replicas, p.Route)
}

// RangeSection gives the predicted latencies with their ranges.
func (p *Plan) RangeSection() Section {
	if p.Predicted == nil {
		return Section{}
	}
	s := Section{Title: fmt.Sprintf("At scale %g on %s", p.Scale, p.describeReplicas()), Rows: [][]string{{"ms", "Predicted", "Range"}}}
	for _, figure := range PlanFigures {
		if r := p.Predicted.Ranges[figure.Key()]; r.Value.Known() {
			s.Rows = append(s.Rows, []string{figure.Name(), Decimal(r.Value, 1), significant(r.Low) + " to " + significant(r.High)})
		}
	}
	return s
}

// AnswerSection gives the capacity and the cost, or the reason for giving nothing.
// The refusal's command is not in it, as it must not be wrapped.
func (p *Plan) AnswerSection() Section {
	if p.Refusal != nil {
		return Section{Title: "No prediction", Notes: []string{"The reason: " + p.Refusal.Reason + ".", "A load test would answer:"}}
	}
	s := Section{Title: "Answer"}
	if p.Capacity != nil {
		s.Notes = p.capacityNotes()
	}
	if p.Cost().Known() {
		note := fmt.Sprintf("A million output tokens cost %s at scale %g on %s", significant(p.Cost()), p.Scale, p.describeReplicas())
		if c := p.Capacity; c != nil && !c.AtLeast && measure.Number(p.Scale) > c.MaxScale.Value {
			note += ", which is more load than meets the limits"
		}
		if p.Capacity != nil && p.CostAt(p.Capacity.OutputRate).Known() {
			note += ", and " + significant(p.CostAt(p.Capacity.OutputRate)) + " at the highest load"
		}
		s.Notes = append(s.Notes, note+".")
	}
	return s
}

func (p *Plan) capacityNotes() []string {
	c := p.Capacity
	goal := fmt.Sprintf("%.6g%% of requests meet %s", 100*c.Attainment, c.Limits)
	if p.Searched > 0 {
		goal += fmt.Sprintf(" in the busiest %.0f minutes", p.Searched.Minutes())
	}
	most := fmt.Sprintf("No load was found at which %s on %s.", goal, p.describeReplicas())
	if c.MaxScale.Value > 0 {
		scale := significant(c.MaxScale.Value)
		if c.AtLeast {
			scale = "at least " + scale
		}
		most = fmt.Sprintf("Highest load at which %s on %s: scale %s (range %s to %s), or %s req/s a replica.", goal, p.describeReplicas(),
			scale, significant(c.MaxScale.Low), significant(c.MaxScale.High), significant(c.Rate/measure.Number(p.Replicas)))
		if p.Searched > 0 {
			most += " That rate is the mean over the whole source, and the busiest minutes have more."
		}
	}
	needed := fmt.Sprintf("No number of replicas meets the limits at scale %g: requests miss them even on an idle engine.", p.Scale)
	if r := c.Replicas; r.Value.Known() {
		bounds := fmt.Sprintf("range %s to %s", Decimal(r.Low, 0), Decimal(r.High, 0))
		if !r.High.Known() {
			bounds = "at the slow end of the range, no number is enough"
		}
		needed = fmt.Sprintf("Replicas needed for scale %g: %s (%s).", p.Scale, Decimal(r.Value, 0), bounds)
	}
	return []string{most, needed}
}
