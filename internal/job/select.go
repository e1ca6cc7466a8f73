package job

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/analysis/session"
)

// Finding sessions by content reads every body, so unless it is asked for, it is
// done only up to these sizes.
const (
	contentExchanges = 50_000
	contentBytes     = 256 << 20
)

// A Selection chooses exchanges, and says how their sessions are found.
type Selection struct {
	capture.Query
	Where query.Where
	Sessions
}

// Sessions says how sessions are found.
type Sessions struct {
	// Label names one whose value is the session.
	Label string
	// Always finds them by content in a capture of any size.
	Always bool
}

// around is the query for the selection and for all that may share a session with it.
func (s *Selection) around() capture.Query {
	q := capture.Query{Runs: s.Runs}
	if !s.Since.IsZero() {
		q.Since = s.Since.Add(-measure.SessionMargin)
	}
	if !s.Until.IsZero() {
		q.Until = s.Until.Add(measure.SessionMargin)
	}
	return q
}

// A Selected is an open capture with a Selection that was checked against it.
type Selected struct {
	*Capture
	selection Selection
	// byContent says that bodies are read to find sessions, and tooLarge that they
	// would be if there were fewer.
	byContent, tooLarge bool
}

// Select opens the locations. It fails if s names a field that no exchange has.
func Select(ctx context.Context, locations []string, s Selection) (*Selected, error) {
	c, err := Open(ctx, locations, s.around())
	if err != nil {
		return nil, err
	}
	selected, err := c.selectFrom(ctx, s)
	if err != nil {
		c.Close()
	}
	return selected, err
}

func (c *Capture) selectFrom(ctx context.Context, s Selection) (_ *Selected, err error) {
	selected := &Selected{Capture: c, selection: s}
	if selected.selection.Where, err = s.Where.Bind(selected.records(ctx)); err != nil {
		return nil, fmt.Errorf("--where: %w", err)
	}
	if err := selected.checkLabel(ctx); err != nil {
		return nil, err
	}
	small, unnamed, err := c.holdsAtMost(ctx, s.around(), contentExchanges, contentBytes)
	if err != nil {
		return nil, err
	}
	unnamed = unnamed || slices.ContainsFunc(c.Runs(), func(run capture.Run) bool { return run.Kind == capture.ProxyRun })
	selected.tooLarge = !small && !s.Always && !s.Where.NeedsSessions()
	selected.byContent = unnamed && !selected.tooLarge
	return selected, nil
}

func (c *Selected) checkLabel(ctx context.Context) error {
	if c.selection.Label == "" {
		return nil
	}
	if err := query.Check(c.records(ctx), query.Label(c.selection.Label)); err != nil {
		return fmt.Errorf("--session-by: %w", err)
	}
	return nil
}

// holdsAtMost reports whether q selects no more than that, and reads no further than it
// must. unnamed says that an exchange on the way had no stored session.
func (c *Capture) holdsAtMost(ctx context.Context, q capture.Query, exchanges int, bodyBytes int64) (within, unnamed bool, err error) {
	for x, err := range c.ExchangesContext(ctx, q) {
		if err != nil {
			return false, false, err
		}
		unnamed = unnamed || x.Session == ""
		if exchanges, bodyBytes = exchanges-1, bodyBytes-x.Request.Size-x.Reply.Size; exchanges < 0 || bodyBytes < 0 {
			return false, unnamed, nil
		}
	}
	return true, unnamed, nil
}

// records reads what the query selects, without bodies or sessions.
func (c *Selected) records(ctx context.Context) query.Exchanges {
	q := c.selection.Query
	q.RequestBodies, q.ReplyBodies = false, false
	return c.readAhead(ctx, q)
}

// Read reads the selected exchanges, which may lack their sessions.
func (c *Selected) Read(ctx context.Context) query.Exchanges {
	if c.selection.Where.NeedsSessions() {
		return c.WithSessions(ctx)
	}
	return query.Filter(c.readAhead(ctx, c.selection.Query), c.selection.Where.Keeps)
}

// WithSessions is Read with each Session filled in, but for those that SessionWarnings is about.
func (c *Selected) WithSessions(ctx context.Context) query.Exchanges {
	s, q := &c.selection, c.selection.around()
	if !c.byContent && (s.RequestBodies || s.ReplyBodies) {
		q = s.Query // ids need no context, and the bodies of the rest would go unused
	}
	return func(yield func(*capture.Exchange, error) bool) {
		for x, err := range c.found(ctx, q) {
			if (err != nil || s.Selects(x.Exchange) && s.Where.Keeps(x.Exchange)) && !yield(x.Exchange, err) {
				return
			}
		}
	}
}

// found reads all of q, selected or not, and finds the sessions.
func (c *Selected) found(ctx context.Context, q capture.Query) iter.Seq2[measure.Found, error] {
	s := &c.selection
	q.RequestBodies, q.ReplyBodies = c.byContent || s.RequestBodies, c.byContent || s.ReplyBodies
	return func(yield func(measure.Found, error) bool) {
		linker, namer := session.Linker{By: s.Label}, session.Namer{By: s.Label}
		for x, err := range c.readAhead(ctx, q) {
			if err != nil {
				yield(measure.Found{}, err)
				return
			}
			var evidence session.Evidence
			played := x.Session
			if c.byContent && x.Session == "" {
				link := linker.Link(x)
				x.Session, evidence = link.Session, link.Evidence
			} else {
				x.Session, evidence = namer.Name(x)
			}
			if evidence != session.ByLabel {
				played = ""
			}
			if !s.RequestBodies {
				x.Request.Body, x.Request.Shape = nil, nil
			}
			if !s.ReplyBodies {
				x.Reply.Body = nil
			}
			if !yield(measure.Found{Exchange: x, Evidence: evidence, Played: played}, nil) {
				return
			}
		}
	}
}

// SessionWarnings says why that many requests have no session, if any has none.
func (c *Selected) SessionWarnings(unknown int) []string {
	if unknown == 0 || !c.tooLarge {
		return nil
	}
	return []string{fmt.Sprintf("The sessions of %s without ids were not looked for, since that reads all bodies and there are over %d exchanges or %d MiB. Add --find-sessions to look.",
		english.Plural(unknown, "request", ""), contentExchanges, contentBytes>>20)}
}
