package render

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/analysis/session"
	"github.com/tokentape/tokentape/internal/analysis/why"
)

// Shown is what show prints: an exchange, a session, or both.
type Shown struct {
	// Exchange has its bodies. It is nil if only a session is shown.
	Exchange *capture.Exchange
	Why      why.Split

	// Session is empty if it was not looked for.
	Session string
	// Tree is nil if only an exchange is shown. Its exchanges have their replies' bodies.
	Tree  []session.Node
	Times measure.Session
	// Marked is the id of the exchange in Tree that was asked for.
	Marked string

	// Others answer to the same id, and Unlisted counts those beyond them.
	Others   []*capture.Exchange
	Unlisted int
	Warnings []string
}

const clockLayout = "2006-01-02 15:04:05.000 -07:00"

// plainID leaves an id long enough to be given to show.
func plainID(id string) string { return Plain(id, warningLength) }

// Text writes it for a terminal. Unless full, long texts lose their middles.
func (s *Shown) Text(w io.Writer, full bool) error {
	var p page
	if x := s.Exchange; x != nil {
		p.printf("Exchange %s\n\n%s", plainID(x.ID()), Columns(s.facts()))
		p.prompt(x, full)
		p.answer(x, full)
		p.alignment(x.Speech, full)
		p.section(timelineSection(x))
		p.printf("\n%s", Columns(s.figures()))
	}
	if s.Tree != nil {
		if s.Exchange != nil {
			p.printf("\n")
		}
		p.tree(s)
	}
	p.section(s.others())
	p.section(Section{Title: "Warnings", Notes: s.warnings()})
	return p.flush(w)
}

// facts are the rows that say what the exchange was, and who sent it.
func (s *Shown) facts() (rows [][]string) {
	x := s.Exchange
	add := func(name, value string) {
		if value != "" {
			rows = append(rows, []string{name, Plain(value, warningLength)})
		}
	}
	add("Started", x.Start.Local().Format(clockLayout))
	add("Request", x.Request.Method+" "+x.Request.Target)
	add("Model", x.Model)
	add("Upstream", x.Upstream)
	add("Outcome", outcomeWords(x))
	add("Error", joinPresent(": ", x.ErrorType, x.ErrorMessage))
	add("Tokens", joinPresent(", ", countWords(x.Usage.Input, "in"), countWords(x.Usage.Cached, "of them cached"), countWords(x.Usage.Output, "out")))
	if speech := x.Speech; speech != nil {
		if speech.Duration > 0 {
			add("Audio", fmt.Sprintf("%.2f s", speech.Duration.Seconds()))
		}
		add("Clip", speech.Clip)
		add("Word errors", wordErrorWords(x))
	}
	add("Speech output", speechOutputWords(x))
	for _, l := range x.Labels {
		add("Label", l.Name+"="+l.Value)
	}
	add("Request id", x.IDs.Request)
	add("Trace id", x.IDs.Trace)
	add("Reply id", x.IDs.Reply)
	add("Previous reply", x.IDs.PreviousReply)
	if x.Origin != nil {
		add("Replay of", query.RequestID(x))
	}
	add("Session", cmp.Or(s.Session, "not looked for; add --tree"))
	return rows
}

func joinPresent(separator string, texts ...string) string {
	var present []string
	for _, text := range texts {
		if text != "" {
			present = append(present, text)
		}
	}
	return strings.Join(present, separator)
}

func outcomeWords(x *capture.Exchange) string {
	words := string(x.Outcome)
	if x.Reply.Status != 0 {
		words += ", status " + strconv.Itoa(x.Reply.Status)
	}
	if x.Reply.FinishReason != "" {
		words += ", finish reason " + x.Reply.FinishReason
	}
	return words
}

func countWords(c capture.Count, what string) string {
	switch c.Source {
	case "":
		return ""
	case capture.Estimated:
		return fmt.Sprintf("about %d %s", c.Tokens, what)
	}
	return fmt.Sprintf("%d %s", c.Tokens, what)
}

func latencyOf(x *capture.Exchange, figure measure.Figure) measure.Number {
	if d, ok := figure.Of(x); ok {
		return measure.Milliseconds(d)
	}
	return measure.Absent
}

func (s *Shown) figures() (rows [][]string) {
	for _, figure := range []measure.Figure{measure.FigureTTFT, measure.FigureTPOT, measure.FigureE2EL} {
		if ms := latencyOf(s.Exchange, figure); ms.Known() {
			rows = append(rows, []string{strings.ToUpper(string(figure)), Decimal(ms, 1) + " ms"})
		}
	}
	words, joint := Why(s.Why)+" (source: "+whySource(s.Why)+")", "; stalls are not known: "
	if s.Why.Source == "" {
		words, joint = "not known: the engine reported no times for it", ", and "
	}
	if s.Why.Reason != "" {
		words += joint + PlainWarning(s.Why.Reason)
	}
	return append(rows, []string{"Why", words})
}

func (s *Shown) others() Section {
	if len(s.Others) == 0 {
		return Section{}
	}
	out := Section{Title: "The same id also leads to", Rows: [][]string{{"Id", "Started", "Outcome", "TTFT (ms)", "E2EL (ms)"}}}
	for _, x := range s.Others {
		out.Rows = append(out.Rows, []string{
			plainID(x.ID()), x.Start.Local().Format(clockLayout), PlainName(string(x.Outcome)),
			Decimal(latencyOf(x, measure.FigureTTFT), 1), Decimal(latencyOf(x, measure.FigureE2EL), 1),
		})
	}
	if s.Unlisted > 0 {
		out.Notes = []string{fmt.Sprintf("And %d more.", s.Unlisted)}
	}
	return out
}

func (s *Shown) warnings() []string {
	all := append([]string{}, s.Warnings...)
	add := func(holds bool, text string) {
		if holds {
			all = append(all, text)
		}
	}
	if x := s.Exchange; x != nil {
		add(x.HeldBack, "The client read so slowly that the proxy stopped reading the engine. The later times are the client's pace.")
		add(x.Lost.Times, "The times of the reply's later pieces were not kept.")
		add(x.Masked.Request || x.Masked.Reply, "A credential was masked in this copy.")
	}
	return all
}

// Object is it as JSON, with every text whole.
func (s *Shown) Object() Object {
	var o Object
	if x := s.Exchange; x != nil {
		o = shownObject(x, s.Session)
		o.Set("prompt", promptObject(x))
		o.Set("answer", answerObject(x))
		o.Set("timeline", objects(timelineOf(x), func(m moment) Object {
			return Object{{"event", m.event}, {"at_ms", measure.Milliseconds(m.at)}}
		}))
		o.Set("why", WhyObject(s.Why))
	}
	if s.Tree != nil {
		o.addTree(s)
	}
	o.Set("others", objects(s.Others, func(x *capture.Exchange) Object { return shownObject(x, x.Session) }))
	o.Set("others_unlisted", s.Unlisted)
	o.Set("warnings", s.warnings())
	return o
}

// shownObject adds to an exchange's keys those that say who sent it and how it failed.
func shownObject(x *capture.Exchange, sessionName string) Object {
	o := exchangeObject(x)
	o.Set("session", OrNull(sessionName))
	o.Set("ids", Object{
		{"request", OrNull(x.IDs.Request)}, {"trace", OrNull(x.IDs.Trace)},
		{"reply", OrNull(x.IDs.Reply)}, {"previous_reply", OrNull(x.IDs.PreviousReply)},
	})
	if x.ErrorType+x.ErrorMessage != "" {
		o.Set("error", Object{{"type", OrNull(x.ErrorType)}, {"message", OrNull(x.ErrorMessage)}})
	}
	if x.Origin != nil {
		o.Set("origin", Object{{"id", x.Origin.ID}, {"loop", x.Origin.Loop}})
	}
	return o
}
