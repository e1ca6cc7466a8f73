package measure

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/session"
)

const (
	// Model names and paths come from clients, and error types from engines, so
	// the rows of the breakdown and of the errors are capped.
	maxRows   = 32
	maxErrors = 20
	// exactGroupValues is the Distribution.Exact of a group or a row of the breakdown.
	// It keeps all of them together smaller than the totals.
	exactGroupValues = 50_000
)

// rowFigures are ttft, tpot, itl and e2el.
var rowFigures = Figures[:4]

// Options shape a summary. The zero value asks for no goodput.
type Options struct {
	Goodput Limits
	// Query is what selected the exchanges. The drops and warnings of runs that it
	// excludes are left out.
	Query capture.Query
	// Keep, if set, says which exchanges are measured. The others only show that
	// their sessions go beyond the selection.
	Keep func(*capture.Exchange) bool
	// By, if it has a field, gives the summary its Groups.
	By Grouping
	// Unbroken counts the time between the runs in the duration.
	Unbroken bool
	// Completed, if set, is called for each session that is in the session times.
	Completed func(Session)
	// Measured, if set, is called for each measured exchange, with its place in By.Groups.
	Measured func(x *capture.Exchange, group int)
}

// Summarize reads exchanges in order of start and keeps none of them.
func Summarize(runs []capture.Run, exchanges iter.Seq2[*capture.Exchange, error], o Options) (*Summary, error) {
	tally := NewTally(runs, o)
	for x, err := range exchanges {
		if err != nil {
			return nil, err
		}
		tally.Add(x)
	}
	return tally.Summary(), nil
}

// A Tally builds a Summary one exchange at a time.
type Tally struct {
	summary *Summary
	options Options
	spans   *spans
	peaks   peaks
	counts  warningCounts
	cache   cacheTally
	rows    map[rowKey]*BreakdownRow
	// last is the row of the exchange before.
	last *BreakdownRow
	// gaps holds the present exchange's ITLs, and is reused for the next.
	gaps []time.Duration
	// other takes the exchanges of unknown routes. It is nil until there is one.
	other *Tally
	// exact is each latency's Distribution.Exact. It is 0 except in a group.
	exact int
	// Only the tally of the whole has these two.
	sessions *sessionTally
	groups   []*Tally
}

type rowKey struct {
	model, endpoint string
	other           bool
}

// NewTally starts a summary of exchanges from the given runs.
func NewTally(runs []capture.Run, o Options) *Tally {
	t := newTally(runs, o, 0)
	t.sessions, t.groups = newSessionTally(runs, o), make([]*Tally, len(o.By.Groups))
	return t
}

func newTally(runs []capture.Run, o Options, exact int) *Tally {
	return &Tally{
		summary: &Summary{
			Totals: newTotals(Figures, exact), Runs: runs, Outcomes: map[capture.Outcome]int{}, Limits: o.Goodput,
			Lateness: Distribution{Exact: exact}, GaveUp: Distribution{Exact: exact},
		},
		exact:   exact,
		options: o,
		spans:   newSpans(runs),
		rows:    map[rowKey]*BreakdownRow{},
	}
}

func newTotals(figures []Figure, exact int) Totals {
	totals := Totals{Latency: map[Figure]*Distribution{}}
	for _, figure := range figures {
		d := &Distribution{Exact: exact}
		totals.Latency[figure], totals.inOrder = d, append(totals.inOrder, d)
	}
	return totals
}

// Add counts an exchange. Only the peaks and the sessions need them in order of start.
func (t *Tally) Add(x *capture.Exchange) { t.AddFound(Found{Exchange: x, Evidence: session.Stored}) }

// AddFound is Add for an exchange whose Session a reader has found.
func (t *Tally) AddFound(found Found) {
	x := found.Exchange
	if t.options.Keep != nil && !t.options.Keep(x) {
		t.Skip(found)
		return
	}
	group := 0
	if len(t.groups) > 0 {
		group = t.options.By.Of(x)
		t.addToGroup(group, x)
	}
	if t.options.Measured != nil {
		t.options.Measured(x, group)
	}
	t.sessions.add(found, group)
	t.addExchange(x)
}

// Skip takes an exchange that is not to be measured, and so cuts its session.
func (t *Tally) Skip(found Found) { t.sessions.add(found, notSelected) }

func (t *Tally) addExchange(x *capture.Exchange) {
	t.summary.Lost.Add(x)
	if x.Dialect != "" {
		t.add(x)
		return
	}
	if t.other == nil {
		t.other = newTally(t.summary.Runs, t.options, t.exact)
	}
	t.other.add(x)
}

func (t *Tally) add(x *capture.Exchange) {
	s, row := t.summary, t.row(x)
	if x.Outcome != capture.OK {
		s.Outcomes[x.Outcome]++
	}
	good := s.Limits.Any() && s.Limits.Met(x)
	s.count(x, good)
	row.count(x, good)
	t.spans.add(x)
	t.cache.add(x)
	t.counts.addUnread(x)
	t.peaks.add(x)
	if AsksForSpeech(x) {
		t.addSpeechOutput(x)
	} else if x.Speech != nil {
		s.Speech.add(x)
	}
	if Failed(x) {
		s.addError(x)
		if MayRefuseLanguage(x) {
			t.counts.languageSuspected = true
			t.counts.languageBlamed = t.counts.languageBlamed || blamesLanguage(x)
		}
		return
	}
	t.addLatencies(x, row)
	t.counts.add(x, len(t.gaps))
	if wait, ok := GaveUp(x); ok {
		s.GaveUp.Add(wait)
	}
	if x.Outcome != capture.OK {
		return
	}
	row.addCached(x.Usage)
	s.Pinned.add(x)
	stream := paceOf(x)
	t.peaks.addOutput(x.Start, stream)
	if source := x.Usage.Output.Source; (source == capture.FromEngine || source == capture.FromTokenizer) && !stream.unknown && !x.Lost.Times && !stream.onePiece() {
		s.Frames += int64(len(stream.events))
		s.FrameTokens += int64(stream.shown)
	}
	if OnePiece(x) {
		s.OnePiece++
	}
}

func (t *Tally) addLatencies(x *capture.Exchange, row *BreakdownRow) {
	s := t.summary
	t.gaps = AppendGaps(t.gaps[:0], x)
	for i, figure := range Figures {
		values := t.gaps
		if figure != FigureITL {
			value, ok := figure.Of(x)
			if !ok {
				continue
			}
			values = []time.Duration{value}
		}
		s.inOrder[i].Add(values...)
		// A lone row's latencies are the summary's until a second one comes.
		if len(s.Breakdown) > 1 && t.exact == 0 && i < len(rowFigures) {
			row.inOrder[i].Add(values...)
		}
	}

	s.LagParts.Upload += x.Lag.Upload
	s.LagParts.Slot += x.Lag.Slot
	s.LagParts.Turn += x.Lag.Turn
	s.LagParts.Connect += x.Lag.Connect
	if late, ok := Lateness(x); ok {
		s.Lateness.Add(late)
	}
}

func (t *Tally) row(x *capture.Exchange) *BreakdownRow {
	endpoint, _, _ := strings.Cut(x.Request.Target, "?")
	if t.last != nil && !t.last.Other && t.last.Model == x.Model && t.last.Endpoint == endpoint {
		return t.last
	}
	key := rowKey{model: x.Model, endpoint: endpoint}
	row := t.rows[key]
	if row == nil && len(t.rows) >= maxRows {
		key = rowKey{other: true}
		row = t.rows[key]
	}
	if row == nil {
		t.fillLoneRow()
		row = &BreakdownRow{Model: key.model, Endpoint: key.endpoint, Other: key.other, Totals: newTotals(rowFigures, exactGroupValues)}
		t.rows[key] = row
		t.summary.Breakdown = append(t.summary.Breakdown, row)
	}
	t.last = row
	return row
}

// fillLoneRow gives the only row its latencies, which were kept just once.
func (t *Tally) fillLoneRow() {
	if len(t.rows) == 1 && t.exact == 0 {
		for i, d := range t.last.inOrder {
			*d = *t.summary.inOrder[i].clone(exactGroupValues)
		}
	}
}

// Summary ends the tally.
func (t *Tally) Summary() *Summary {
	var s *Summary
	onlyOther := t.other != nil && t.summary.Exchanges() == 0
	if onlyOther {
		t.other.summary.Lost = t.summary.Lost
		s = t.other.finish()
	} else {
		s = t.finish()
	}
	if t.sessions != nil {
		s.Sessions = t.sessions.finish()
		s.Warnings = append(s.Warnings, s.Sessions.warnings()...)
		t.fillGroups(s, onlyOther)
		s.addEngine(t.spans)
	}
	return s
}

func (t *Tally) finish() *Summary {
	s := t.summary
	if s.Completed > 0 {
		s.Outcomes[capture.OK] = s.Completed
	}
	s.Duration = t.spans.union(t.options.Unbroken)
	s.PeakOutput, s.PeakConcurrency = t.peaks.result()
	for _, row := range s.Breakdown {
		row.Duration = s.Duration
		// vLLM leaves out a cached count of 0. So where an endpoint gives the count
		// at all, usage without it means that nothing was cached.
		if row.Cache.Reported > 0 {
			row.Cache.Prompts = row.promptsWithUsage
		}
		s.Cache.Tokens += row.Cache.Tokens
		s.Cache.Prompts += row.Cache.Prompts
		s.Cache.Reported += row.Cache.Reported
	}
	if t.other != nil {
		t.fillLoneRow()
		t.other.fillLoneRow()
		s.Other = t.other.summary.Exchanges()
		for _, row := range t.other.summary.Breakdown {
			row.Duration, s.Breakdown = s.Duration, append(s.Breakdown, row)
		}
	}
	if len(s.Breakdown) == 1 {
		s.Breakdown = nil
	}
	slices.SortStableFunc(s.Breakdown, func(a, b *BreakdownRow) int { return cmp.Compare(b.Exchanges(), a.Exchanges()) })
	slices.SortStableFunc(s.Errors, func(a, b Error) int { return cmp.Compare(b.Count, a.Count) })

	stored := s.Runs
	s.Runs = slices.DeleteFunc(slices.Clone(stored), func(run capture.Run) bool {
		return !t.spans.saw(run.ID) && (t.options.Keep != nil || excludes(t.options.Query, run))
	})
	for _, run := range s.Runs {
		s.Dropped += run.Dropped
		s.WebSockets += run.WebSockets
	}
	t.cache.fill(s)
	s.Warnings = slices.Concat(selectionWarnings(s, stored, t.options), runWarnings(s, stored, t.options.Query), figureWarnings(s, t.counts, t.spans.paced()), t.cache.warnings(s))
	return s
}

func excludes(q capture.Query, run capture.Run) bool {
	return len(q.Runs) > 0 && !slices.Contains(q.Runs, run.ID) ||
		!q.Until.IsZero() && run.Began.After(q.Until) ||
		!run.Ended.IsZero() && run.Ended.Before(q.Since)
}

func (t *Totals) count(x *capture.Exchange, good bool) {
	switch x.Outcome {
	case capture.OK:
		t.Completed++
		t.Input.add(x.Usage.Input)
		t.Output.add(x.Usage.Output)
	case capture.Cancelled:
		t.Cancelled++
	default:
		t.Failed++
	}
	if good {
		t.Good++
	}
}

func (t *Tokens) add(count capture.Count) {
	switch count.Source {
	case capture.FromEngine:
		t.FromEngine++
	case capture.FromTokenizer:
		t.FromTokenizer++
	case capture.Estimated:
		t.Estimated++
	default:
		return
	}
	t.Sum += int64(count.Tokens)
}

func (r *BreakdownRow) addCached(usage capture.Usage) {
	if usage.Input.Source != capture.FromEngine {
		return
	}
	r.promptsWithUsage += int64(usage.Input.Tokens)
	if usage.Cached.Source != "" {
		r.Cache.Reported++
		r.Cache.Tokens += int64(min(usage.Cached.Tokens, usage.Input.Tokens))
	}
}

func (p *Pinned) add(x *capture.Exchange) {
	if x.Origin == nil || x.Origin.Pinned.Source == "" {
		return
	}
	p.Asked++
	if x.Origin.Pinned.Source == capture.Estimated {
		p.Estimated++
	}
	switch {
	case x.Usage.Output.Source != capture.FromEngine:
		p.Unchecked++
	case x.Usage.Output.Tokens == x.Origin.Pinned.Tokens:
		p.Obeyed++
	}
}

func (s *Summary) addError(x *capture.Exchange) {
	kind := Error{Outcome: x.Outcome, Status: x.Reply.Status, Type: x.ErrorType, Message: x.ErrorMessage}
	same := func(e Error) bool { return e.Outcome == kind.Outcome && e.Status == kind.Status && e.Type == kind.Type }
	i := slices.IndexFunc(s.Errors, same)
	if i < 0 && len(s.Errors) >= maxErrors {
		kind.Status, kind.Type = 0, "other"
		i = slices.IndexFunc(s.Errors, same)
	}
	if i < 0 {
		i, s.Errors = len(s.Errors), append(s.Errors, kind)
	}
	s.Errors[i].Count++
	s.Errors[i].Message = cmp.Or(s.Errors[i].Message, x.ErrorMessage)
}
