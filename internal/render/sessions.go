package render

import (
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/session"
)

var evidenceLabels = map[session.Evidence]string{
	session.Stored:    "named by the trace",
	session.ByLabel:   "found by a label",
	session.ByID:      "found by the client's ids",
	session.ByReplyID: "found by previous_response_id",
	session.ByHistory: "found by their history",
	session.ByQuote:   "found by a quoted tool call",
	session.Alone:     "lone requests",
}

func (p *page) sessions(s *measure.Sessions, o Options) {
	p.banner("Sessions", '-')
	p.count("Sessions", s.Count())
	for i, count := range s.Found {
		if count > 0 {
			p.count("  "+evidenceLabels[measure.Evidence[i]], count)
		}
	}
	p.count("Completed sessions", s.Completed)
	p.count("Sessions with a failed request", s.Failed)
	if s.Cut > 0 {
		p.count("Sessions cut short", s.Cut)
	}
	for _, figure := range measure.SessionFigures {
		p.figure(figure, s.Latency(figure), o)
	}
}

func (o *Object) addSessions(s *measure.Sessions, options Options) {
	o.Set("sessions", sessionCounts(s))
	for _, figure := range measure.SessionFigures {
		o.addStatistics(string(figure), s.Latency(figure), options)
	}
}

// sessionCounts is nil where the sessions were not looked for.
func sessionCounts(s *measure.Sessions) *Object {
	if s.Count() == 0 && s.Unknown > 0 {
		return nil
	}
	found := Object{}
	for i, count := range s.Found {
		found.Set(string(measure.Evidence[i]), count)
	}
	return &Object{{"count", s.Count()}, {"completed", s.Completed}, {"failed", s.Failed}, {"cut", s.Cut}, {"found_by", found}}
}
