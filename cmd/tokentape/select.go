package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/job"
)

// captureHelp ends the description of each command that only reads a CAPTURE.
const captureHelp = `A CAPTURE is a folder, a segment file or an s3:// prefix, and may still be being
written. Several are read as one.`

// selectFlags choose a part of a capture.
type selectFlags struct {
	since, until timeFlag
	path, model  string
	where        whereFlag
}

func (s *selectFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	s.since.until, s.until.since = &s.until, &s.since
	flags.Var(&s.since, "since", "only exchanges that started at or after this time: 2026-03-01T14:00:00Z, '2026-03-01 14:00' in the local zone, or how long ago, such as 15m or 2d")
	flags.Var(&s.until, "until", "only exchanges that started before this time, written as for --since")
	flags.StringVar(&s.path, "path", "", "only requests to this `path` or one below it, such as /v1/audio")
	flags.StringVar(&s.model, "only-model", "", "only requests for the model of this `name`")
	flags.Var(&s.where, "where", "only exchanges that meet this `condition`: a label or a key of export, one of = != < <= > >=, and a value, such as tenant=acme or 'ttft_ms>500'; repeat it for several that must all hold")
}

// selection is for the commands that read captures themselves.
func (s *selectFlags) selection(sessions job.Sessions) job.Selection {
	return job.Selection{Query: s.query(), Where: s.where.parsed, Sessions: sessions}
}

// describe writes the flags that were given, for a page.
func (s *selectFlags) describe() string {
	var words []string
	add := func(flag, value string) {
		if value != "" {
			words = append(words, flag, value)
		}
	}
	add("--only-model", s.model)
	add("--path", s.path)
	add("--since", s.since.utc())
	add("--until", s.until.utc())
	for _, condition := range s.where.parsed.Redacted() {
		add("--where", condition)
	}
	return strings.Join(words, " ")
}

// addSessionFlags is for the commands that find sessions and send nothing.
func addSessionFlags(flags *pflag.FlagSet, s *job.Sessions) {
	flags.BoolVar(&s.Always, "find-sessions", false, "look for sessions that have no ids even in a large capture, which reads all its bodies")
	addSessionBy(flags, &s.Label)
}

func addSessionBy(flags *pflag.FlagSet, label *string) {
	flags.StringVar(label, "session-by", "", "take requests with the same value of this `label` as one session (default by their ids and content)")
}

// whereFlag collects conditions.
type whereFlag struct {
	texts  []string
	parsed query.Where
}

func (w *whereFlag) Type() string   { return "condition" }
func (w *whereFlag) String() string { return strings.Join(w.texts, " ") }

func (w *whereFlag) Set(text string) error {
	parsed, err := query.Parse([]string{text})
	w.texts, w.parsed = append(w.texts, text), append(w.parsed, parsed...)
	return errors.Unwrap(err) // the flag's own error quotes the text
}

func (s *selectFlags) query() capture.Query {
	q := capture.Query{Since: s.since.at, Until: s.until.at, Path: s.path, Model: s.model}
	if q.Path != "" && q.Path[0] != '/' {
		q.Path = "/" + q.Path
	}
	return q
}

// timeFlag is one end of a window: a date and time, or a duration before now.
type timeFlag struct {
	at time.Time
	// One of these is the window's other end.
	since, until *timeFlag
}

func (t *timeFlag) Type() string { return "time" }

func (t *timeFlag) String() string {
	if t.at.IsZero() {
		return ""
	}
	return t.at.Format(time.RFC3339Nano)
}

func (t *timeFlag) utc() string {
	if t.at.IsZero() {
		return ""
	}
	return t.at.UTC().Format(time.RFC3339)
}

func (t *timeFlag) Set(text string) (err error) {
	if t.at, err = parseTime(text, time.Now()); err != nil {
		return err
	}
	if t.since != nil && !t.since.at.Before(t.at) || t.until != nil && !t.until.at.IsZero() && !t.at.Before(t.until.at) {
		return errors.New("--since must be earlier than --until")
	}
	return nil
}

func parseTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	// A bare number could as well be a year or a Unix time.
	var ago durationFlag
	if strings.ContainsAny(text, "dhms") && ago.Set(strings.TrimSuffix(strings.TrimPrefix(text, "-"), " ago")) == nil {
		return now.Add(-time.Duration(ago)), nil
	}
	at, err := query.ParseTime(text, now.Location())
	if err != nil {
		return at, fmt.Errorf("%w, or how long ago, such as 15m or 2d", err)
	}
	return at, nil
}
