package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/replay/trace"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const ms = time.Millisecond

// A model is an engine and its client on paper: slots that each serve a request
// in a fixed time, behind one queue. Its capacity is slots ÷ service.
type model struct {
	slots   int
	service time.Duration
	// sendTime is what the client needs for each request.
	sendTime time.Duration
	// status, if set, refuses every request.
	status int
	// sent holds the options of each run.
	sent []replay.Options
}

const firstToken = 20 * ms

func (m *model) sweep(t *testing.T, tr *trace.Trace, o Options) (*Result, error) {
	o.Replay.Out = t.TempDir()
	if o.Attainment == 0 {
		o.Attainment = 0.99
	}
	return sender{m.send, m.warm}.sweep(t.Context(), job.Job{}, tr, o)
}

func (m *model) warm(_ context.Context, _ *trace.Trace, o replay.Options, _ int) (int, error) {
	o.OnExchange(&capture.Exchange{Outcome: capture.OK, Reply: capture.Reply{End: m.service}})
	return 1, nil
}

func (m *model) send(ctx context.Context, t *trace.Trace, o replay.Options) ([]capture.Run, error) {
	m.sent = append(m.sent, o)
	w, err := capture.Create(o.Out, capture.Run{Kind: capture.ReplayRun}, capture.WriterOptions{})
	if err != nil {
		return nil, err
	}
	origin, engine, client := time.Now(), make([]time.Duration, m.slots), make([]time.Duration, max(o.MaxConcurrency, o.Users))
	var sent time.Duration
	var number uint64
	for loop, more := 0, true; more; loop++ {
		for r := range t.Requests() {
			due := time.Duration(float64(time.Duration(loop)*t.Period()+r.At) / o.Speed)
			allowed := due
			if len(client) > 0 {
				allowed = max(due, client[0])
			}
			if o.Users > 0 {
				due = allowed
			}
			if more = ctx.Err() == nil && due < o.Duration && (t.Span() > 0 || allowed < o.Duration); !more {
				break
			}
			sent = max(allowed, sent+m.sendTime)
			wait := max(0, engine[0]-sent)
			end := sent + wait + m.service
			if engine = append(engine[1:], end); len(client) > 0 {
				client = append(client[1:], end)
			}
			x := &capture.Exchange{
				Number: number, Due: origin.Add(due), Start: origin.Add(sent), Lag: capture.Lag{Slot: allowed - due}, Outcome: capture.OK,
				Usage: capture.Usage{Output: capture.Count{Tokens: 2, Source: capture.FromEngine}},
				Reply: capture.Reply{
					Status: 200, Streamed: true, Finish: wait + m.service, End: wait + m.service,
					Events: []capture.Event{{At: wait + firstToken}, {At: wait + m.service}},
				},
			}
			if m.status != 0 {
				x.Outcome, x.Reply, x.ErrorMessage = capture.HTTPError, capture.Reply{Status: m.status, End: ms}, "no such key"
			}
			o.OnExchange(x)
			w.Write(x)
			number++
		}
	}
	err = errors.Join(w.Close(), ctx.Err())
	return []capture.Run{w.Run()}, err
}

// requests returns a trace of n requests, a gap apart.
func requests(t *testing.T, n int, gap time.Duration) *trace.Trace {
	body := trace.NewBody(func() ([]byte, error) {
		return []byte(`{"model":"m","prompt":"hello","max_tokens":2,"stream":true}`), nil
	})
	list := slices.Repeat([]trace.Request{{Target: "/v1/completions", Body: body}}, n)
	for i := range list {
		list[i].ID, list[i].At = fmt.Sprint(i), time.Duration(i)*gap
	}
	tr, err := trace.Of(list)
	if err != nil {
		t.Fatal(err)
	}
	return tr
}

func limit(figure measure.Figure, d time.Duration) measure.Limits {
	return measure.Limits{Max: map[measure.Figure]time.Duration{figure: d}}
}
