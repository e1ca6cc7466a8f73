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

	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/shape"
	"github.com/tokentape/tokentape/internal/api/tokenizer"
	"github.com/tokentape/tokentape/internal/skip"
)

// A Builder gathers sources into one trace. Unless Trace succeeds, its Spool must
// be closed.
type Builder struct {
	Options
	Spool     *Spool
	tokenizer *tokenizer.Tokenizer
	count     content.Counter
	taker     *shape.Taker

	sources   []Source
	lists     []Requests
	warnings  []string
	warned    map[string]bool
	repeats   int
	shortened struct{ prompts, tokens int }
}

// A Source is something that a Builder read.
type Source struct {
	Name, Kind string
	Skipped    skip.Counts

	namesModels, untimed bool
}

// The kinds of source other than datasets.Kinds.
const (
	CaptureKind = "capture"
	TraceKind   = "trace"
)

func (s *Source) isDataset() bool { return s.Kind != CaptureKind && s.Kind != TraceKind }

// NewBuilder checks the options and loads their tokenizer.
func NewBuilder(ctx context.Context, o Options) (b *Builder, err error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	b = &Builder{Options: o, warned: map[string]bool{}}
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

// AddTrace reads the requests of a trace file.
func (b *Builder) AddTrace(ctx context.Context, name string, list Requests) error {
	source := &Source{Name: name, Kind: TraceKind, Skipped: skip.Counts{}}
	kept, err := b.Spool.keep(ctx, b.edit(ctx, list, source))
	b.add(source, kept)
	return err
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
	return t, nil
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
		b.Warnf("Left out of the trace: %s (%s).", counted(total, "request"), skipped)
	}
	if b.shortened.prompts > 0 {
		b.Warnf("--max-input-len %d shortened %s, by %s in all.", b.MaxInputLen, counted(b.shortened.prompts, "prompt"), counted(b.shortened.tokens, "token"))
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
		if list, err = busiest(interruptible(ctx, list), b.Busiest); err != nil {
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
		b.Warnf("The source has only %s of the %s asked for.", counted(t.length, "request"), humanize.Comma(int64(b.NumPrompts)))
	} else if missing > 0 {
		if list, err = Oversample(ctx, t, b.NumPrompts, b.draws); err != nil {
			return nil, err
		}
		b.repeats = missing
		b.Warnf("Repeats make up %s of the %s, since the source has only %s. A repeat hits the prefix cache; --no-oversample sends none.",
			humanize.Comma(int64(missing)), counted(b.NumPrompts, "request"), humanize.Comma(int64(t.length)))
	}
	if b.Rate == 0 {
		return list, nil
	}
	return Paced(ctx, list, t.length+b.repeats, b.arrivals())
}

func counted(n int, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, noun, "")
}

func (b *Builder) draws() func(n int) int { return rand.New(rand.NewPCG(uint64(b.Seed), 0)).IntN }
