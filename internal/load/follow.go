package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/analysis/session"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/skip"
)

// A Follower makes requests of a live capture's exchanges. They have no links: a
// stateful turn carries the history that the recorded engine had.
type Follower struct {
	builder *Builder
	tail    *capture.Tail
	where   query.Where
	namer   session.Namer
	skipped skip.Counts
	// read counts the exchanges, and selected those that --where kept.
	read, selected int

	// The histories that turns may name are in the builder's Spool and in older. When
	// the first is full it takes the place of the second, whose histories are forgotten.
	stored         storedReplies
	older          *Spool
	turns, written int64
}

// A Spool of histories is full at either of these. The bytes are counted before the
// Spool shares those that repeat.
const (
	spoolTurns = 1 << 14
	spoolBytes = 1 << 30
)

const noState = "a stateful turn whose history was not seen, or is in a conversation or an item that only the recorded engine has"

// CheckFollowed refuses a dir that cannot be followed into the folder out.
func CheckFollowed(dir, out string) error {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return fmt.Errorf("--follow needs the local folder that a proxy records in, which may be empty, and %s is no folder", dir)
	}
	if rel, err := filepath.Rel(resolved(dir), resolved(out)); err == nil && filepath.IsLocal(rel) {
		return fmt.Errorf("the replay's capture would be inside %s, so --follow would send its own requests again; name another --out", dir)
	}
	return nil
}

// resolved makes a path absolute, and follows the links in as much of it as exists.
func resolved(path string) string {
	path, _ = filepath.Abs(path)
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolved(parent), filepath.Base(path))
	}
	return path
}

// NewFollower follows the exchanges in dir that started at most delay ago. It must be closed.
func NewFollower(ctx context.Context, dir string, delay time.Duration, o Options) (f *Follower, err error) {
	if o.Busiest+o.MaxGap != 0 || o.NumPrompts+o.Users != 0 || o.Rate+o.Scale != 0 || o.EveryTurn || o.ShapeKey != nil || !o.Select.Since.IsZero() || !o.Select.Until.IsZero() {
		return nil, optionsError("a capture is followed at its own times and from now on, so only the options that select or edit single requests apply")
	}
	if err := o.checkUse([]Source{{Kind: CaptureKind}}); err != nil {
		return nil, err
	}
	f = &Follower{namer: session.Namer{By: o.SessionBy}, skipped: skip.Counts{}}
	if f.builder, err = NewBuilder(ctx, o); err != nil {
		return nil, err
	}
	if f.where, err = query.Parse(o.Where); err == nil && f.where != nil {
		// Fields can only be checked against what is there already.
		if reader, openErr := capture.Open(dir); openErr == nil {
			f.where, err = f.builder.bindWhere(ctx, reader)
			_ = reader.Close() // it was only read
		}
	}
	if err != nil {
		return nil, errors.Join(err, f.builder.Spool.Close())
	}
	// A turn that is not selected may still be in the history of one that is.
	q := capture.Query{Since: time.Now().Add(-delay), RequestBodies: true, ReplyBodies: true}
	f.tail, f.stored = capture.NewTail(dir, q), storedReplies{replyReader: replyReader{query: q}, byID: map[string]storedReply{}, live: true}
	return f, nil
}

// Trace returns a trace with no requests, which stands for those to come.
func (f *Follower) Trace() *Trace {
	return &Trace{source: func(func(*Request, error) bool) {}, fingerprint: "live", count: f.builder.count, scaled: scaled{cache: new(scaleCache)}}
}

// Read passes to visit the requests that started before until and are new, each with
// when it started and ended. A body lasts until visit returns, which says whether to go on.
func (f *Follower) Read(ctx context.Context, until time.Time, visit func(r *Request, start, end time.Time) bool) error {
	for x, err := range f.tail.Read(ctx, until) {
		if err = cmp.Or(err, f.rotate()); err != nil {
			return err
		}
		r, err := f.request(ctx, x)
		if err != nil && !f.skipped.Add(err) {
			return err
		}
		if r != nil && !visit(r, x.Start, x.Start.Add(x.Reply.End)) {
			break
		}
	}
	return nil
}

// request returns nil for an exchange that is not selected.
func (f *Follower) request(ctx context.Context, x *capture.Exchange) (*Request, error) {
	b, r := f.builder, ofExchange(x)
	r.Session, _ = f.namer.Name(x)
	err := f.addHistory(ctx, x, r)
	if err != nil && !errors.Is(err, skip.Err) {
		return nil, err
	}
	x.Session = r.Session
	if f.read++; !b.Select.Selects(x) || !f.where.Keeps(x) {
		return nil, nil
	}
	f.selected++
	if err := cmp.Or(b.unsendable(x, r), err); err != nil {
		return nil, err
	}
	if err := cmp.Or(b.recount(r), b.editOne(r)); err != nil {
		return nil, err
	}
	if x.Masked.Request {
		b.Warnf(wasMasked)
	}
	f.stored.describeReply(ctx, x, r)
	if r.Body.IsFiller() {
		r.Body.expand = func(data []byte) ([]byte, error) { return b.Spool.expand(Shaped, data) }
	}
	return r, nil
}

// addHistory makes a stateful turn one that any engine can answer. One whose history
// is not known is skipped: with the id it would get a 404, and without it another
// answer, and either would be held against the engine.
func (f *Follower) addHistory(ctx context.Context, x *capture.Exchange, r *Request) error {
	if x.Dialect != dialect.Responses.Name() || r.Body == nil {
		return nil
	}
	previous, body := x.IDs.PreviousReply, content.RequestOf(x).Body
	if r.Body.form == Exact {
		previous, _ = dialect.StoredState(body)
	}
	parent, known := f.stored.byID[previous]
	if previous != "" && (!known || parent.request.form != r.Body.form) || dialect.NamesStoredItems(body) {
		return skip.For(noState)
	}
	_, err := f.builder.rebuild(ctx, &f.stored, x, r)
	r.Stateful, r.Parent = false, ""
	if err != nil {
		return err
	}
	whole, err := r.Body.load()
	f.turns, f.written = f.turns+1, f.written+int64(len(whole))+x.Reply.Size
	return err
}

func (f *Follower) rotate() error {
	if f.turns < spoolTurns && f.written < spoolBytes {
		return nil
	}
	fresh, err := NewSpool(f.builder.count)
	if err != nil {
		return err
	}
	if f.older != nil {
		maps.DeleteFunc(f.stored.byID, func(_ string, r storedReply) bool { return r.spool == f.older })
		_ = f.older.Close() // nothing in it is needed any more
	}
	f.builder.Spool, f.older, f.turns, f.written = fresh, f.builder.Spool, 0, 0
	return nil
}

// Warnings says what has been left out or lost so far.
func (f *Follower) Warnings() []string {
	deleted, damage := f.tail.Missing(), f.tail.Damage()
	warnings := slices.Concat(f.builder.warnings, measure.DamageWarnings(damage))
	if deleted > 0 {
		warnings = append(warnings, fmt.Sprintf("Deleted from the followed capture before it was read, and so not sent: %s. "+
			"Its retention must outlast --delay and any backlog.", english.Plural(int(deleted), "exchange", "")))
	}
	if len(f.skipped) > 0 {
		warnings = append(warnings, fmt.Sprintf("Left out of the followed requests: %s.", f.skipped))
	}
	if f.read > 0 && f.selected == 0 {
		warnings = append(warnings, fmt.Sprintf("--where, --path and --only-model selected nothing of %s.", english.Plural(f.read, "exchange", "")))
	}
	return warnings
}

// Close releases the capture and removes the temporary files.
func (f *Follower) Close() {
	f.tail.Close()
	_ = f.builder.Spool.Close() // nothing in them is needed any more
	if f.older != nil {
		_ = f.older.Close()
	}
}
