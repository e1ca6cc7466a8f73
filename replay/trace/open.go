package trace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/internal/api/shape"
	"github.com/tokentape/tokentape/internal/api/tokenizer"
)

// Open builds a trace from sources, each a capture, a trace file, a dataset as
// datasets.Open takes it, or "-". Captures are merged by the clock; every other
// source starts when the trace does.
//
// Open reads what it needs of the sources into temporary files, so a broken one
// is found before anything is sent, and later changes to them do no harm. The
// caller must close the Trace.
func Open(ctx context.Context, sources []string, o Options) (*Trace, error) {
	if len(sources) == 0 {
		return nil, errors.New("a trace needs a source")
	}
	if err := o.check(); err != nil {
		return nil, err
	}
	b := &builder{Options: o}
	var count func(string) int
	var err error
	if o.Tokenizer != "" {
		if b.tokenizer, err = tokenizer.Load(ctx, o.Tokenizer); err != nil {
			return nil, err
		}
		count = b.tokenizer.Count
	}
	b.taker = shape.NewTaker(o.ShapeKey, count)
	bodies := expander{shape.NewFiller(count)}
	if b.spool, err = newSpool(bodies.expand); err != nil {
		return nil, err
	}
	t, err := b.build(ctx, sources)
	if err != nil {
		return nil, errors.Join(err, b.spool.close())
	}
	t.spool, t.sources, t.repeats, t.count = b.spool, b.sources, b.repeats, count
	if o.EveryTurn {
		bodies.keepParentsWhole(t)
	}
	return t, nil
}

// A builder holds what one call of Open gathers.
type builder struct {
	Options
	tokenizer *tokenizer.Tokenizer
	taker     *shape.Taker
	spool     *spool

	sources   []Source
	warnings  []string
	repeats   int
	shortened struct{ prompts, tokens int }
}

func (b *builder) warnf(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(b.warnings, warning) {
		b.warnings = append(b.warnings, warning)
	}
}

func (b *builder) build(ctx context.Context, names []string) (*Trace, error) {
	list, err := b.readSources(ctx, names)
	if err != nil {
		return nil, err
	}
	if err := b.checkUse(b.sources); err != nil {
		return nil, err
	}
	if err := b.account(list); err != nil {
		return nil, err
	}
	if list, err = b.chooseLoad(ctx, list); err != nil {
		return nil, err
	}
	return survey(ctx, list, b.warnings)
}

// account says what the sources lost on the way, and fails if that is everything.
func (b *builder) account(list requests) error {
	skipped, total := map[string]int{}, 0
	for _, source := range b.sources {
		for reason, n := range source.Skipped {
			skipped[reason] += n
			total += n
		}
	}
	var reasons []string
	for _, reason := range slices.Sorted(maps.Keys(skipped)) {
		reasons = append(reasons, fmt.Sprintf("%s: %s", reason, humanize.Comma(int64(skipped[reason]))))
	}
	if total > 0 {
		b.warnf("Left out of the trace: %s (%s).", counted(total, "request"), strings.Join(reasons, "; "))
	}
	if b.shortened.prompts > 0 {
		b.warnf("--max-input-len %d shortened %s, by %s in all.", b.MaxInputLen, counted(b.shortened.prompts, "prompt"), counted(b.shortened.tokens, "token"))
	}
	for _, err := range list {
		return err
	}
	names := make([]string, len(b.sources))
	for i, source := range b.sources {
		names[i] = source.Name
	}
	if total == 0 {
		reasons = []string{"it is empty, or nothing in it was selected"}
	}
	return fmt.Errorf("%s has no request to send (%s)", strings.Join(names, ", "), strings.Join(reasons, "; "))
}

// chooseLoad decides which requests are sent, how often and when.
func (b *builder) chooseLoad(ctx context.Context, list requests) (_ requests, err error) {
	if b.Busiest > 0 {
		if list, err = busiest(list, b.Busiest); err != nil {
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
	t, err := survey(ctx, list, nil)
	if err != nil {
		return nil, err
	}
	if missing := b.NumPrompts - t.length; missing > 0 && b.NoOversample {
		b.warnf("The source has only %s of the %s asked for.", counted(t.length, "request"), humanize.Comma(int64(b.NumPrompts)))
	} else if missing > 0 {
		if list, err = oversample(t, b.NumPrompts, b.Seed); err != nil {
			return nil, err
		}
		b.repeats = missing
		b.warnf("Repeats make up %s of the %s, since the source has only %s. A repeat hits the prefix cache; --no-oversample sends none.",
			humanize.Comma(int64(missing)), counted(b.NumPrompts, "request"), humanize.Comma(int64(t.length)))
	}
	if b.Rate == 0 {
		return list, nil
	}
	return paced(list, t.length+b.repeats, b.arrivals())
}

func counted(n int, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, noun, "")
}
