package trace

import (
	"context"
	"strconv"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/settings"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// readCaptures reads paths as one capture.
func (b *builder) readCaptures(ctx context.Context, paths []string, source *Source) (requests, error) {
	reader, err := capture.Open(paths...)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	kept, err := b.spool.keep(ctx, b.edit(b.ofExchanges(reader, source), source))
	if err != nil {
		return nil, err
	}
	dropped := 0
	for _, run := range reader.Runs() {
		dropped += int(run.Dropped)
		if share := settings.Parse(run.Settings).Sampled(); share < 1 {
			b.warnf("The proxy recorded only %.3g%% of its traffic, so the trace is lighter than that was.", 100*share)
		}
	}
	if dropped > 0 {
		b.warnf("The recording dropped %s, so the trace is lighter than the traffic was.", counted(dropped, "exchange"))
	}
	if missing := measure.Missing(reader.Runs(), b.Select); missing > 0 {
		b.warnf("The trace lacks %s of segments that were deleted, by retention or by hand, or left out.", counted(int(missing), "exchange"))
	}
	if damage := reader.Damage(); len(damage) > 0 {
		b.warnf("The capture is damaged in %s, and what was lost is not in the trace; `tokentape verify` says more.", counted(len(damage), "place"))
	}
	return fromZero(kept), nil
}

func (b *builder) ofExchanges(reader *capture.Reader, source *Source) requests {
	return func(yield func(*Request, error) bool) {
		query := b.Select
		query.RequestBodies, query.ReplyBodies = true, !b.Unlinked
		links := linker{ended: map[digest]parent{}}
		var origin time.Time
		for x, err := range reader.Exchanges(query) {
			if err != nil {
				yield(nil, err)
				return
			}
			r := ofExchange(x)
			switch {
			case x.Dialect == "" && !b.AllRequests:
				source.Skipped[string(notInference)]++
				continue
			case x.Lost.RequestBody || x.Request.Size > 0 && x.Request.Body == nil && x.Request.Shape == nil:
				source.Skipped[string(notWhole)]++
				continue
			case r.check() != nil:
				source.Skipped[string(notValid)]++
				continue
			case origin.IsZero():
				origin = x.Due
			}
			r.At = x.Due.Sub(origin)
			if !b.Unlinked {
				links.link(r, x)
			}
			if !yield(r, nil) {
				return
			}
		}
	}
}

func ofExchange(x *capture.Exchange) *Request {
	r := &Request{
		ID: exchangeID(x.Run, x.Number), Method: x.Request.Method, Target: x.Request.Target,
		Body: heldBody(exact, x.Request.Body), Input: x.Usage.Input,
	}
	for _, h := range x.Request.Header {
		if !isSendersHeader(h.Name) {
			r.Header = append(r.Header, h)
		}
	}
	if x.Request.Shape != nil {
		r.Body, r.Header = heldBody(shaped, x.Request.Shape), filledHeader(dialect.ByName(x.Dialect), r.Header)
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

func exchangeID(run string, number uint64) string { return run + "/" + strconv.FormatUint(number, 10) }

// plainBody undoes a body's Content-Encoding.
func plainBody(header []capture.Header, body []byte) ([]byte, error) {
	return dialect.Unzip(capture.HeaderValue(header, "Content-Encoding"), body, maxBody)
}
