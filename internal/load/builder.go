package load

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/shape"
	"github.com/tokentape/tokentape/internal/api/tokenizer"
	"github.com/tokentape/tokentape/internal/skip"
)

// A Builder gathers sources into one trace. Unless Trace succeeds, its Spool must
// be closed.
type Builder struct {
	Options
	Spool *Spool
	// Merges says that there will be several sources.
	Merges bool

	tokenizer *tokenizer.Tokenizer
	count     content.Counter
	taker     *shape.Taker

	sources  []Source
	lists    []Requests
	warnings []string
	warned   map[string]bool
	repeats  int
	// saved is what the head of a trace file asks for, and the Builder has yet to do.
	saved     Scaling
	shortened struct{ prompts, tokens int }
}

// A Source is something that a Builder read.
type Source struct {
	Name, Kind string
	Skipped    skip.Counts

	namesModels, untimed bool
	// transcribed says that its rows are clips for a transcription API.
	transcribed bool
	// recorded marks a file of exchanges, which is treated as a capture is.
	recorded bool
	// runs are those of a capture.
	runs []capture.Run
}

// The kinds of source other than datasets.Kinds.
const (
	CaptureKind = "capture"
	TraceKind   = "trace"
)

func (s *Source) isDataset() bool { return s.Kind != CaptureKind && s.Kind != TraceKind && !s.recorded }

// NewBuilder checks the options and loads their tokenizer.
func NewBuilder(ctx context.Context, o Options) (b *Builder, err error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	b = &Builder{Options: o, warned: map[string]bool{}}
	if o.Scale != 0 || o.Users != 0 {
		b.playSessions()
	}
	if o.Tokenizer != "" {
		if b.tokenizer, err = tokenizer.Load(ctx, o.Tokenizer); err != nil {
			return nil, err
		}
		b.count = b.tokenizer.Count
	}
	b.taker = shape.NewTaker(o.ShapeKey, b.count)
	b.Spool, err = NewSpool(b.count)
	return b, err
}

// Warnf adds a warning to the trace, unless it has it.
func (b *Builder) Warnf(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !b.warned[warning] {
		b.warned[warning] = true
		b.warnings = append(b.warnings, warning)
	}
}

func (b *Builder) playSessions() { b.Unlinked, b.EveryTurn = false, true }

// AddTrace reads the requests of a trace file, whose head has the given scaling.
func (b *Builder) AddTrace(ctx context.Context, name string, list Requests, saved Scaling) error {
	if saved.Scale != 0 || saved.Users != 0 {
		b.playSessions()
	}
	source := &Source{Name: name, Kind: TraceKind, Skipped: skip.Counts{}}
	kept, err := b.Spool.keep(ctx, b.edit(ctx, list, source))
	if err != nil {
		return err
	}
	if saved.Scale != 0 && b.Users == 0 && (b.Merges || b.Busiest+b.MaxGap > 0 || b.NumPrompts > 0 || b.Rate != 0) {
		// What comes next has to see the copies as requests of the source.
		t, err := New(ctx, kept, nil)
		if err == nil {
			t, err = t.Scaled(ctx, saved.Scale, saved.Seed)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		for _, warning := range t.warnings {
			b.Warnf("%s", warning)
		}
		kept, saved = t.Requests(), Scaling{Scale: 1}
	}
	b.saved = Scaling{max(b.saved.Scale, saved.Scale), saved.Seed, b.saved.Users + saved.Users}
	b.add(source, kept)
	return nil
}

// add keeps the IDs of each later source apart from the others'.
func (b *Builder) add(source *Source, list Requests) {
	if tag := strconv.Itoa(len(b.lists)+1) + ":"; len(b.lists) > 0 {
		list = Transform(list, func() func(*Request) bool {
			return func(r *Request) bool {
				r.rename(func(id string) string { return tag + id })
				return true
			}
		})
	}
	b.sources, b.lists = append(b.sources, *source), append(b.lists, list)
}

// Trace merges the sources. The result owns the Spool.
func (b *Builder) Trace(ctx context.Context) (*Trace, error) {
	list := merge(b.lists)
	if err := b.checkUse(b.sources); err != nil {
		return nil, err
	}
	if err := b.account(list); err != nil {
		return nil, err
	}
	list, err := b.chooseLoad(ctx, list)
	if err != nil {
		return nil, err
	}
	t, err := New(ctx, list, b.warnings)
	if err != nil {
		return nil, err
	}
	t.spool, t.sources, t.repeats, t.count = b.Spool, b.sources, b.repeats, b.count
	if b.EveryTurn {
		b.Spool.keepParentsWhole(t)
	}
	return b.scale(ctx, t)
}

// scale applies the options' scale or users, else those of the trace files.
func (b *Builder) scale(ctx context.Context, t *Trace) (*Trace, error) {
	if b.Users != 0 || b.Scale == 0 && b.saved.Users != 0 {
		t.scaling.Users = cmp.Or(b.Users, b.saved.Users)
		return t, nil
	}
	if b.Scale == 0 && b.saved.Scale == 0 {
		return t, nil
	}
	t, err := t.Scaled(ctx, cmp.Or(b.Scale, 1)*cmp.Or(b.saved.Scale, 1), cmp.Or(b.Seed, b.saved.Seed))
	if err == nil {
		t.spool = b.Spool
	}
	return t, err
}

// account says what the sources lost on the way, and fails if that is everything.
func (b *Builder) account(list Requests) error {
	skipped, total := skip.Counts{}, 0
	for _, source := range b.sources {
		skipped.Merge(source.Skipped)
	}
	for _, n := range skipped {
		total += n
	}
	if total > 0 {
		b.Warnf("Left out of the trace: %s (%s).", english.Plural(total, "request", ""), skipped)
	}
	if b.shrinks() {
		b.Warnf("--input-scale made the prompts %g times as long as they were.", b.InputScale)
	}
	if b.shortened.prompts > 0 {
		b.Warnf("--max-input-len %d shortened %s, by %s in all.", b.MaxInputLen, english.Plural(b.shortened.prompts, "prompt", ""), english.Plural(b.shortened.tokens, "token", ""))
	}
	for _, err := range list {
		return err
	}
	names := make([]string, len(b.sources))
	for i, source := range b.sources {
		names[i] = source.Name
	}
	return fmt.Errorf("%s has no request to send (%s)", strings.Join(names, ", "), cmp.Or(skipped.String(), "it is empty, or nothing in it was selected"))
}

// chooseLoad decides which requests are sent, how often and when.
func (b *Builder) chooseLoad(ctx context.Context, list Requests) (_ Requests, err error) {
	if b.Busiest > 0 {
		if list, err = busiest(ctx, list, b.Busiest); err != nil {
			return nil, err
		}
		// Otherwise every pass would first skip all that is before the window.
		if list, err = b.Spool.keep(ctx, list); err != nil {
			return nil, err
		}
	}
	if b.MaxGap > 0 {
		list = shortenGaps(list, b.MaxGap)
	}
	if b.NumPrompts > 0 {
		list = first(list, b.NumPrompts)
	} else if b.Rate == 0 {
		return list, nil
	}
	t, err := New(ctx, list, nil)
	if err != nil {
		return nil, err
	}
	if missing := b.NumPrompts - t.length; missing > 0 && b.NoOversample {
		b.Warnf("The source has only %s of the %s asked for.", english.Plural(t.length, "request", ""), humanize.Comma(int64(b.NumPrompts)))
	} else if missing > 0 {
		if list, err = Oversample(ctx, t, b.NumPrompts, b.draws); err != nil {
			return nil, err
		}
		b.repeats = missing
		b.Warnf("Repeats make up %s of the %s, since the source has only %s. A repeat hits the prefix cache; --no-oversample sends none.",
			humanize.Comma(int64(missing)), english.Plural(b.NumPrompts, "request", ""), humanize.Comma(int64(t.length)))
	}
	if b.Rate == 0 {
		return list, nil
	}
	return Paced(ctx, list, t.length+b.repeats, b.arrivals())
}

func (b *Builder) draws() func(n int) int { return rand.New(rand.NewPCG(uint64(b.Seed), 0)).IntN }
