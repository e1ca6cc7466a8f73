package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/analysis/session"
	"github.com/tokentape/tokentape/internal/analysis/settings"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
	"github.com/tokentape/tokentape/internal/skip"
)

// AddCaptures reads paths as one capture.
func (b *Builder) AddCaptures(ctx context.Context, paths []string) error {
	source := &Source{Name: strings.Join(paths, ", "), Kind: CaptureKind, Skipped: skip.Counts{}}
	reader, err := capture.Open(paths...)
	if err != nil {
		return err
	}
	defer reader.Close()
	source.runs = reader.Runs()
	kept, err := b.Spool.keep(ctx, b.edit(ctx, b.ofExchanges(ctx, reader, source), source))
	if err != nil {
		return err
	}
	dropped := 0
	for _, run := range reader.Runs() {
		dropped += int(run.Dropped)
		if share := settings.Parse(run.Settings).Sampled(); share < 1 {
			b.Warnf("The proxy recorded only %.3g%% of its traffic, so the trace is lighter than that was.", 100*share)
		}
	}
	if dropped > 0 {
		b.Warnf("The recording dropped %s, so the trace is lighter than the traffic was.", english.Plural(dropped, "exchange", ""))
	}
	if missing := measure.Missing(reader.Runs(), b.Select); missing > 0 {
		b.Warnf("The trace lacks %s of segments that were deleted, by retention or by hand, or left out.", english.Plural(int(missing), "exchange", ""))
	}
	if damage := reader.Damage(); len(damage) > 0 {
		b.Warnf("The capture is damaged in %s, and what was lost is not in the trace; `tokentape verify` says more.", english.Plural(len(damage), "place", ""))
	}
	b.add(source, fromZero(kept))
	return nil
}

func (b *Builder) bindWhere(ctx context.Context, reader exchangeReader) (query.Where, error) {
	where, err := query.Parse(b.Where)
	if err != nil {
		return nil, err
	}
	q := b.Select
	q.RequestBodies, q.ReplyBodies = false, false
	if where, err = where.Bind(reader.ExchangesContext(ctx, q)); err != nil {
		return nil, fmt.Errorf("--where: %w", err)
	}
	return where, nil
}

func (b *Builder) ofExchanges(ctx context.Context, reader exchangeReader, source *Source) Requests {
	return func(yield func(*Request, error) bool) {
		where, err := b.bindWhere(ctx, reader)
		if err != nil {
			yield(nil, err)
			return
		}
		query := b.Select
		query.RequestBodies, query.ReplyBodies = true, !b.Unlinked || where.NeedsSessions()
		linkers := newLinkers(b.SessionBy)
		var origin time.Time
		var masked bool
		replies := replyReader{reader: reader, query: query}
		defer replies.close()
		stored := storedReplies{replyReader: replies}
		defer stored.close()
		for x, err := range reader.ExchangesContext(ctx, query) {
			if err != nil {
				yield(nil, err)
				return
			}
			r := ofExchange(x)
			run := runOf(x)
			b.link(linkers.of(run), x, r, query.ReplyBodies)
			x.Session, r.Session = r.Session, linkers.distinct(run, r.Session)
			partial, err := b.rebuild(ctx, &stored, x, r)
			switch {
			case err != nil && !errors.Is(err, skip.Err):
				yield(nil, err)
				return
			case !where.Keeps(x):
				continue
			case source.Skipped.Add(cmp.Or(b.unsendable(x, r), err)):
				continue
			case origin.IsZero():
				origin = x.Due
			}
			if partial {
				b.Warnf(noHistory)
			}
			if x.Masked.Request && !masked {
				masked = true
				b.Warnf(wasMasked)
			}
			r.At = x.Due.Sub(origin)
			replies.describeReply(ctx, x, r)
			if !yield(r, nil) {
				return
			}
		}
		if err := linkers.check(); err != nil {
			yield(nil, optionsError(err.Error()))
		}
	}
}

const wasMasked = "Credentials were masked in some recorded requests, so the engine may refuse them. To replay them, record with `proxy --keep-credentials`."

// unsendable returns the reason to skip r, the request of x, if there is one.
func (b *Builder) unsendable(x *capture.Exchange, r *Request) error {
	switch {
	case x.Dialect == "" && !b.AllRequests:
		return skip.For(notInference)
	case x.Lost.RequestBody || x.Request.Size > 0 && x.Request.Body == nil && x.Request.Shape == nil:
		return skip.For(notWhole)
	case r.Check() != nil:
		return skip.For(notValid)
	}
	return nil
}

// link gives r the session and the links of x. It must see the exchanges that are
// left out too, or a session would fall apart at each.
func (b *Builder) link(linker *session.Linker, x *capture.Exchange, r *Request, byContent bool) {
	if !b.Unlinked {
		l := linker.Link(x)
		r.Session, r.Parent, r.SpawnedBy, r.Joins = l.Session, l.Parent, l.SpawnedBy, l.Joins
		r.Think, r.ReplyTurn = l.Think, l.ReplyTurn
		return
	}
	// Ids and labels name a session at no cost.
	bare := *x
	if !byContent {
		bare.Request.Body, bare.Request.Shape = nil, nil
	}
	r.Session = linker.Link(&bare).Session
}

func ofExchange(x *capture.Exchange) *Request {
	r := &Request{Fields{ID: x.ID(), Method: x.Request.Method, Target: x.Request.Target, Input: x.Usage.Input}, HeldBody(Exact, x.Request.Body)}
	r.Labels, r.ClientIDs = x.Labels, x.IDs.Client
	for _, h := range x.Request.Header {
		if !isSendersHeader(h.Name) {
			r.Header = append(r.Header, h)
		}
	}
	if x.Request.Shape != nil {
		r.Body, r.Header = HeldBody(Shaped, shape.WithoutLinks(x.Request.Shape)), recordedShapeHeader(dialect.ByName(x.Dialect), r.Header)
	}
	switch x.Outcome {
	case capture.Cancelled:
		r.HangUp = max(x.Reply.End, time.Microsecond)
		r.Output = x.Usage.Output
	case capture.OK:
		r.Output = x.Usage.Output
	}
	if x.Speech != nil {
		r.Audio = x.Speech.Duration
	}
	return r
}
