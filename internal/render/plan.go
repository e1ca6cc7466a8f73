package render

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/steps"
	"github.com/tokentape/tokentape/internal/version"
)

// A Plan is what `plan` found.
type Plan struct {
	// Scale, Replicas and Route are what was asked about.
	Scale    float64
	Replicas int
	Route    string

	// Fits has one for each engine, the busiest first. Used is the one
	// that the rest is about, or nil.
	Fits []Fit
	Used *Fit
	// Refusal is set if something to fit was given, and Predicted is nil.
	Refusal *PlanRefusal

	Predicted *Prediction
	// Capacity is nil without --goodput.
	Capacity *Capacity
	// Searched is the length of the busiest stretch, if Capacity and Curve are only of that.
	Searched time.Duration
	// Curve is in order of scale. It is only made for a page.
	Curve []PlanPoint
	// Price is that of one replica for an hour, or 0.
	Price float64
	// Parts are what is told of any source, with no fit.
	Parts    []PlanPart
	Warnings []string
}

// A PlanPart is a finding with sections and JSON keys of its own.
type PlanPart interface {
	Sections() []Section
	Keys() Object
}

// A Fit is what was learned of one engine.
type Fit struct {
	Model, Upstream string
	// Run is the first that recorded it, if another engine has the same model and upstream.
	Run      string
	Requests int
	// Profile and Check are both nil if the steps could not be fitted.
	Profile *steps.Profile
	Check   *steps.Check
	// Refusal is nil if the check passed.
	Refusal *steps.Refusal
}

// A PlanRefusal says why nothing is predicted.
type PlanRefusal struct {
	steps.Refusal
	// Sweep is the command that would measure the answer.
	Sweep string
}

// A Range is an estimate, and the bounds within which the real value should lie.
type Range struct{ Value, Low, High measure.Number }

// A Prediction is the outcome of the load that was asked about.
type Prediction struct {
	Summary *measure.Summary
	// Ranges has the figures of PlanFigures, by their keys.
	Ranges map[string]Range
	// Beyond lists, as clauses, where the load leaves what the fit saw.
	Beyond []string
}

// Capacity is the most load within latency limits.
type Capacity struct {
	Limits     measure.Limits
	Attainment float64
	// MaxScale is for all the plan's replicas, and 0 if no load meets the limits.
	MaxScale Range
	// AtLeast says that the search ended without a load that failed.
	AtLeast bool
	// Rate and OutputRate are the requests and output tokens a second at MaxScale.
	Rate, OutputRate measure.Number
	// Replicas are needed for the plan's scale. A value is Absent if no number is enough.
	Replicas Range
	// Beyond is as in a Prediction, at MaxScale.
	Beyond []string
}

// A PlanPoint is the prediction at one scale.
type PlanPoint struct {
	Scale float64
	// Rate and OutputRate are the requests and output tokens offered in a second. Without
	// limits, OutputRate is no more than the replicas deliver.
	Rate, OutputRate measure.Number
	// Figures has those of PlanFigures, by their keys.
	Figures map[string]Range
	// Attainment is the share of requests within the limits, and Absent without any.
	Attainment measure.Number
	// Beyond is as in a Prediction.
	Beyond []string
}

// A PlanFigure is a statistic of a latency that is checked and given a range.
type PlanFigure struct {
	Figure measure.Figure
	// Statistic is "mean", "median" or "p99".
	Statistic string
}

// PlanFigures are in the order of a report.
var PlanFigures = []PlanFigure{
	{measure.FigureTTFT, "mean"}, {measure.FigureTTFT, "median"}, {measure.FigureTTFT, "p99"},
	{measure.FigureTPOT, "mean"}, {measure.FigureTPOT, "median"}, {measure.FigureTPOT, "p99"},
	{measure.FigureE2EL, "mean"}, {measure.FigureE2EL, "median"}, {measure.FigureE2EL, "p99"},
}

// Key is the figure's key in a summary.
func (f PlanFigure) Key() string { return f.Statistic + "_" + string(f.Figure) + "_ms" }

// Name is the figure's name for a person.
func (f PlanFigure) Name() string {
	return strings.ToUpper(f.Statistic[:1]) + f.Statistic[1:] + " " + strings.ToUpper(string(f.Figure))
}

// Of returns the statistic of a distribution.
func (f PlanFigure) Of(d *measure.Distribution) measure.Number {
	switch f.Statistic {
	case "mean":
		return d.Mean()
	case "median":
		return d.Median()
	}
	return d.Percentile(99)
}

// Cost is the price of a million output tokens at the load that was asked about.
func (p *Plan) Cost() measure.Number {
	if p.Predicted == nil {
		return measure.Absent
	}
	return p.CostAt(p.Predicted.Summary.OutputThroughput())
}

// CostAt is the price of a million output tokens, if the replicas give so many a second.
func (p *Plan) CostAt(outputRate measure.Number) measure.Number {
	if p.Price == 0 {
		return measure.Absent
	}
	return measure.Ratio(measure.Number(p.Price*float64(p.Replicas)*1e6/3600), outputRate)
}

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
	for _, part := range p.Parts {
		for _, s := range part.Sections() {
			text.section(s)
		}
	}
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
		{"Seen", fmt.Sprintf("up to %s at once, prompts of up to %s tokens, busy %.0f%% of the time", english.Plural(seen.Streams, "stream", ""), humanize.Comma(int64(seen.Input)), 100*seen.Busy)},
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

// JSON has every key whatever was asked: one without an answer is null.
func (p *Plan) JSON() Object {
	object := Object{{"tokentape_version", version.Number}, {"check", nil}, {"profile", nil}, {"refusal", nil}}
	if p.Used != nil {
		p.Used.addTo(&object)
	}
	if r := p.Refusal; r != nil {
		object.Set("refusal", Object{{"kind", r.Kind}, {"reason", r.Reason}, {"sweep", r.Sweep}})
	}
	object = append(object, Object{{"scale", p.Scale}, {"replicas", p.Replicas}, {"route", p.Route}, {"predicted", nil}, {"range", nil}, {"beyond_seen", nil}}...)
	ranges := Object{}
	if p.Predicted != nil {
		ranges = rangeKeys(p.Predicted.Ranges)
		object.Set("predicted", Summary(p.Predicted.Summary, Options{}))
		object.Set("range", &ranges)
		object.Set("beyond_seen", append([]string{}, p.Predicted.Beyond...))
	}
	object = append(object, Object{{"goodput", nil}, {"attainment", nil}, {"max_scale", nil}, {"max_request_rate_per_replica", nil}, {"replicas_needed", nil},
		{"cost_per_million_output_tokens", p.Cost()}, {"cost_at_max_scale", nil}}...)
	if c := p.Capacity; c != nil {
		object.Set("goodput", c.Limits.String())
		object.Set("attainment", c.Attainment)
		object.Set("max_scale", c.MaxScale.Value)
		object.Set("max_request_rate_per_replica", c.Rate/measure.Number(p.Replicas))
		object.Set("replicas_needed", c.Replicas.Value)
		object.Set("cost_at_max_scale", p.CostAt(c.OutputRate))
		ranges.Set("max_scale", c.MaxScale.bounds())
		ranges.Set("replicas_needed", c.Replicas.bounds())
	}
	for _, part := range p.Parts {
		object = append(object, part.Keys()...)
	}
	object.Set("searched_busiest_seconds", OrNull(p.Searched.Seconds()))
	object.Set("curve", objects(p.Curve, pointObject))
	object.Set("fits", objects(p.Fits, fitObject))
	object.Set("warnings", append([]string{}, p.Warnings...))
	return object
}

func (r Range) bounds() Object { return Object{{"low", r.Low}, {"high", r.High}} }

func rangeKeys(ranges map[string]Range) (object Object) {
	for _, figure := range PlanFigures {
		object.Set(figure.Key(), ranges[figure.Key()].bounds())
	}
	return object
}

func (f *Fit) addTo(object *Object) {
	if f.Profile == nil {
		return
	}
	figures := Object{}
	for _, figure := range PlanFigures {
		if c, ok := f.Check.Figures[figure.Key()]; ok {
			figures.Set(figure.Key(), Object{{"real", c.Real}, {"predicted", c.Predicted}, {"error", measure.Number(c.Off())}})
		}
	}
	object.Set("check", Object{{"passed", f.Check.Failure() == ""}, {"requests", f.Check.Requests}, {"figures", figures}})
	object.Set("profile", f.Profile.Stored())
}

func fitObject(f Fit) Object {
	object := Object{{"model", OrNull(f.Model)}, {"upstream", OrNull(f.Upstream)}, {"run", OrNull(f.Run)}, {"requests", f.Requests}, {"check", nil}, {"profile", nil}, {"refusal", nil}}
	if f.addTo(&object); f.Refusal != nil {
		object.Set("refusal", Object{{"kind", f.Refusal.Kind}, {"reason", f.Refusal.Reason}})
	}
	return object
}

func pointObject(p PlanPoint) Object {
	object := Object{{"scale", p.Scale}, {"request_rate", p.Rate}, {"attainment", p.Attainment}, {"beyond_seen", append([]string{}, p.Beyond...)}}
	for _, figure := range PlanFigures {
		object.Set(figure.Key(), p.Figures[figure.Key()].Value)
	}
	return append(object, Field{"range", rangeKeys(p.Figures)})
}
