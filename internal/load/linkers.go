package load

import (
	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/session"
)

// linkers keeps apart the runs of a replay's capture, which play sessions of the same
// names.
type linkers struct {
	by    string
	byRun map[string]*session.Linker
	// firstRun holds the first run of a replay that had each session.
	firstRun map[string]string
}

func newLinkers(by string) *linkers {
	return &linkers{by, map[string]*session.Linker{}, map[string]string{}}
}

// runOf returns the key in byRun. Only sessions that a replay stored recur in other runs.
func runOf(x *capture.Exchange) string {
	if x.Session == "" {
		return ""
	}
	return session.ReplayOf(x)
}

func (l *linkers) of(run string) *session.Linker {
	if l.byRun[run] == nil {
		l.byRun[run] = &session.Linker{By: l.by}
	}
	return l.byRun[run]
}

// distinct returns a name for a run's session that no other run's has.
func (l *linkers) distinct(run, name string) string {
	if run == "" {
		return name
	}
	if l.firstRun[name] == "" {
		l.firstRun[name] = run
	}
	if l.firstRun[name] == run {
		return name
	}
	return run + "/" + name
}

// check returns an error if no run had the label.
func (l *linkers) check() (err error) {
	for _, linker := range l.byRun {
		if err = linker.Check(); err == nil {
			break
		}
	}
	return err
}
