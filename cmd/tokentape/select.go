package main

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/capture"
)

// selectFlags choose a part of a capture.
type selectFlags struct {
	since, until timeFlag
	path, model  string
}

func (s *selectFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	s.since.until, s.until.since = &s.until, &s.since
	flags.Var(&s.since, "since", "only exchanges that started at or after this time (2026-03-01T14:00:00Z; local without a zone) or this long ago (15m)")
	flags.Var(&s.until, "until", "only exchanges that started before this time, written as for --since")
	flags.StringVar(&s.path, "path", "", "only requests to this path or one below it, such as /v1/chat/completions")
	flags.StringVar(&s.model, "only-model", "", "only requests for this model")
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
	text = strings.NewReplacer("/", "-", " UTC", "Z", " +", "+", " -", "-", " ", "T").Replace(strings.ToUpper(text))
	// Parsing takes a fraction after the seconds without being told.
	for _, clock := range []string{"2006-1-2T15:04:05", "2006-1-2T15:04", "2006-1-2", "20060102T150405"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
			if at, err := time.ParseInLocation(clock+zone, text, now.Location()); err == nil {
				return at, nil
			}
		}
	}
	return time.Time{}, errors.New("want a time such as 2026-03-01T14:00:00Z, '2026-03-01 14:00' or 2026-03-01, or how long ago, such as 15m or 2d")
}
